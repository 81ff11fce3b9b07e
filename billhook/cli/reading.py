"""What the commands that read a file share: their flags, progress bar and rejections."""

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields

from tqdm import tqdm

from billhook.cli.flags import add_flags
from billhook.connectors.records import Layout
from billhook.connectors.sources import BadFile, FileOptions, Source, open_source

_REJECTIONS_SHOWN = 20


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="CSV, JSON Lines or Parquet, plain or gzipped")
    parser.add_argument(
        "--shuffle", action="store_true", help="mix the whole file first, as --seed decides"
    )
    add_flags(parser, "file", fields(FileOptions))
    add_flags(parser, "records", [f for f in fields(Layout) if f.name != "schema_registry"])


def at_least(least: float, kind: type = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return kind(text)

    return number


def say(message: str) -> None:
    tqdm.write(f"billhook: {message}", file=sys.stderr)


class Rejections:
    """Counts rejected records, and tells of the first few as they come."""

    def __init__(self, path: str, *, quiet: bool = False) -> None:
        self.count = 0
        self._path, self._quiet = path, quiet

    def __call__(self, line: int, reason: str) -> None:
        self.count += 1
        if self._quiet:
            return
        if self.count <= _REJECTIONS_SHOWN:
            say(f"{self._path}:{line}: {reason}")
        elif self.count == _REJECTIONS_SHOWN + 1:
            say("further rejected records are only counted")


@contextmanager
def reading(
    arguments: argparse.Namespace, layout: Layout, rejections: Rejections, title: str
) -> Iterator[tuple[Source, Callable[[int], None]]]:
    """Open the file. Yields it, and a function that moves the bar on by some records."""
    given = {f.name: getattr(arguments, f.name) for f in fields(FileOptions)}
    options = FileOptions(**{name: value for name, value in given.items() if value is not None})
    form = "{desc}: {percentage:3.0f}%|{bar}| {n:,} records [{elapsed}<{remaining}]"
    with (
        open_source(arguments.file, layout, options, rejections) as source,
        tqdm(desc=title, total=1, bar_format=form, disable=None, leave=False) as bar,
    ):
        done = 0

        def advance(records: int) -> None:
            nonlocal done
            done += records
            bar.total = done / (source.share_read() or 1)
            bar.update(records)

        yield source, advance
        if not done:
            raise BadFile(
                f"no record has a label in the field {layout.label!r} and can be used; see --label"
                if rejections.count
                else "the file holds no records"
            )
