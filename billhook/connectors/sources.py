"""An open file of records, and the options that say how it is written."""

import codecs
import gzip
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BufferedReader, TextIOWrapper
from pathlib import Path
from typing import IO, Any, TypeVar, cast

from billhook.connectors.records import Layout, check_text_settings, text_setting
from billhook.errors import BillhookError, ConfigError

T = TypeVar("T")

SUFFIXES = {
    "csv": (".csv", ".tsv", ".tab", ".txt", ".data"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "parquet": (".parquet", ".pq"),
}
DECIMAL_MARKS = {"auto": "", "point": ".", "comma": ","}


class BadFile(BillhookError, ValueError):
    """A file cannot be read at all, or cannot be read any further."""


@dataclass(frozen=True)
class FileOptions:
    format: str = text_setting("auto", "format; auto goes by name", choices=("auto", *SUFFIXES))
    encoding: str = text_setting("utf-8", "text encoding of a CSV file, such as cp1252 or utf-16")
    columns: str = text_setting("", "column names, comma-separated, for a CSV with no header")
    decimal: str = text_setting("auto", "decimal mark of a CSV file", choices=tuple(DECIMAL_MARKS))

    def __post_init__(self) -> None:
        check_text_settings(self)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ConfigError(f"encoding={self.encoding!r} is not a known encoding") from None


@dataclass
class Source:
    """What a format's reader is given."""

    stream: IO[bytes]
    """The file's bytes, decompressed."""
    format: str
    layout: Layout
    options: FileOptions
    reject: Callable[[int, str], None]
    """Sets aside the record at a line (in Parquet or a JSON array, a row), with the reason."""
    share_read: Callable[[], float]
    """From 0 to 1. A reader that takes in the whole file first puts its own measure here."""

    def counted(self, items: Iterable[T], total: int) -> Iterator[T]:
        """Measure progress by `items` from now on."""
        done = 0
        self.share_read = lambda: done / max(1, total)
        for item in items:
            done += 1
            yield item

    @cached_property  # A wrapper that is let go closes the file under it.
    def text(self) -> TextIOWrapper:
        """Bytes that do not decode become lone surrogates, so only their own row is lost."""
        encoding = codecs.lookup(self.options.encoding).name
        encoding = "utf-8-sig" if encoding == "utf-8" else encoding
        return TextIOWrapper(cast(Any, self.stream), encoding, "surrogateescape", newline="")


@contextmanager
def open_source(
    path: str | Path, layout: Layout, options: FileOptions, reject: Callable[[int, str], None]
) -> Iterator[Source]:
    """Open a file, plain or gzipped. Failures to read it leave as a `BadFile` that names it."""
    try:
        with open(path, "rb") as raw:
            size = os.fstat(raw.fileno()).st_size
            yield Source(
                _decompressed(raw),
                _format_of(Path(path)) if options.format == "auto" else options.format,
                layout,
                options,
                reject,
                lambda: raw.tell() / size if size and raw.seekable() else 0.0,
            )
    except (OSError, EOFError, UnicodeError, zlib.error, BadFile) as error:
        raise BadFile(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _decompressed(raw: BufferedReader) -> IO[bytes]:
    # Not by name: pandas calls plain Parquet with gzipped pages ".parquet.gz".
    return cast(IO[bytes], gzip.open(raw)) if raw.peek(2).startswith(b"\x1f\x8b") else raw


def _format_of(path: Path) -> str:
    name = path.name.lower().removesuffix(".gz").removesuffix(".gzip")
    for kind, suffixes in SUFFIXES.items():
        if name.endswith(suffixes):
            return kind
    raise BadFile(f"the name does not tell the format; give --format ({', '.join(SUFFIXES)})")


def match_reserved(names: list[str], layout: Layout) -> list[str]:
    """Respell columns such as `Label` and `ID` as the layout has them.

    >>> match_reserved(["Links", "LABEL", "id", "ID"], Layout())
    ['Links', 'label', 'id', 'ID']
    """
    wanted = {name.casefold(): name for name in layout.reserved() if name not in names}
    return [wanted.get(name.casefold(), name) for name in names]


def list_names(names: list[str]) -> str:
    shown = ", ".join(repr(name[:30]) for name in names[:12])
    return f"{shown}, ..." if names[12:] else shown
