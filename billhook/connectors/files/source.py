"""An open file of records, and the options that say how it is written."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from billhook.config import check_settings, setting
from billhook.connectors.files.compression import READ_ERRORS, decompressed
from billhook.connectors.records import Layout
from billhook.errors import BillhookError, ConfigError

SUFFIXES = {
    "csv": (".csv", ".tsv", ".tab", ".txt", ".data"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "parquet": (".parquet", ".pq"),
    "mail": (".mbox", ".mbx", ".eml"),
}
QUOTES = ("csv", "none")
DECIMAL_MARKS = {"auto": "", "point": ".", "comma": ","}
ARFF_REMEDY = "save the rows under @data as CSV, and give their names with --columns"
_UNREAD = {
    ARFF_REMEDY: (".arff",),
    "save the sheet as CSV": (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"),
    "unpack it first": (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z"),
    "export the mail as mbox": (".pst", ".ost", ".msg", ".emlx"),
}


class BadFile(BillhookError, ValueError):
    """A file cannot be read at all, or cannot be read any further."""


@dataclass(frozen=True)
class FileOptions:
    format: str = setting("auto", "format; auto goes by name", choices=("auto", *SUFFIXES))
    encoding: str = setting("utf-8", "text encoding of a CSV file, such as cp1252 or utf-16")
    columns: str = setting("", "column names, comma-separated, for a CSV with no header")
    decimal: str = setting("auto", "decimal mark of a CSV file", choices=tuple(DECIMAL_MARKS))
    quotes: str = setting("csv", 'with none, " is plain text in a CSV file', choices=QUOTES)
    label_as: str = setting("", "read the file or folder as raw mail, all with this label")
    tenant_as: str = setting("", "give every record this tenant")

    def __post_init__(self) -> None:
        check_settings(self)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ConfigError(f"encoding={self.encoding!r} is not a known encoding") from None


class Mailbox(NamedTuple):
    path: Path
    label: str
    """Empty if names of folders give the labels."""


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
    mailboxes: Sequence[Mailbox] = ()
    """For mail, in place of `stream`."""
    skipped: int = 0
    """Deleted messages, and files among the mail that are not mail."""

    def counted[T](self, items: Iterable[T], total: int) -> Iterator[T]:
        """Measure progress by `items` from now on."""
        done = 0
        self.share_read = lambda: done / max(1, total)
        for item in items:
            done += 1
            yield item

    def lines(self, encoding: str, newline: str | None) -> TextIOWrapper:
        """Bytes that do not decode become lone surrogates, so only their own row is lost."""
        # It is kept, because a wrapper that is let go closes the file under it.
        self._text = TextIOWrapper(cast(Any, self.stream), encoding, "surrogateescape", newline)
        return self._text


@contextmanager
def open_source(
    path: str | Path, layout: Layout, options: FileOptions, reject: Callable[[int, str], None]
) -> Iterator[Source]:
    """Open a file, plain or gzipped. Failures to read it leave as a `BadFile` that names it."""
    with _named_failures(path):
        os.stat(path)
        is_mail = options.label_as or os.path.isdir(path)
        kind = options.format
        if kind == "auto":
            kind = "mail" if is_mail else _format_of(Path(path))
        if kind == "mail" or is_mail:
            yield mail_source([Mailbox(Path(path), options.label_as)], layout, options, reject)
            return
        with open(path, "rb") as raw:
            size = os.fstat(raw.fileno()).st_size
            yield Source(
                decompressed(raw),
                kind,
                layout,
                options,
                reject,
                lambda: raw.tell() / size if size and raw.seekable() else 0.0,
            )


def mail_source(
    mailboxes: Sequence[Mailbox],
    layout: Layout,
    options: FileOptions,
    reject: Callable[[int, str], None],
) -> Source:
    if options.format not in ("auto", "mail"):
        raise ConfigError(f"folders and labelled mailboxes hold mail, not {options.format}")
    # A message has no reserved fields of its own for the layout to point at.
    standard = Layout(mail_headers=layout.mail_headers)
    return Source(BytesIO(), "mail", standard, options, reject, lambda: 0.0, mailboxes)


@contextmanager
def _named_failures(path: str | Path) -> Iterator[None]:
    try:
        yield
    except (*READ_ERRORS, UnicodeError, BadFile) as error:
        raise BadFile(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _format_of(path: Path) -> str:
    name = path.name.lower().removesuffix(".gz").removesuffix(".gzip")
    for kind, suffixes in SUFFIXES.items():
        if name.endswith(suffixes):
            return kind
    for remedy, unread in _UNREAD.items():
        if name.endswith(unread):
            raise BadFile(f"{Path(name).suffix} files are not read; {remedy}")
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
