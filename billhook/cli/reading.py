"""What the commands that read a file share: their flags, progress bar and rejections."""

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path

from tqdm import tqdm

from billhook.cli.flags import add_flags, given
from billhook.connectors.files.source import (
    BadFile,
    FileOptions,
    Mailbox,
    Source,
    mail_source,
    open_source,
)
from billhook.connectors.records import Layout
from billhook.errors import ConfigError

FILE_USAGE = "%(prog)s [options] (FILE | --ham MAILBOX --spam MAILBOX)"
LAYOUT_FLAGS = [f for f in fields(Layout) if f.name not in ("schema_registry", "content_type")]
"""The two that are left out describe Kafka messages."""
_REJECTIONS_SHOWN = 20


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = "CSV, JSON Lines, Parquet or mbox, plain or gzipped, or a folder of mail"
    parser.add_argument("file", nargs="?", metavar="FILE", help=kinds)
    for label in ("ham", "spam"):
        text = f"mbox, Maildir or folder of {label}, in place of the file; repeat it for several"
        parser.add_argument(f"--{label}", action="append", default=[], metavar="MAILBOX", help=text)
    add_format_flags(parser)


def add_format_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shuffle", action="store_true", help="mix the whole file first, as --seed decides"
    )
    add_flags(parser, "file", fields(FileOptions))
    add_flags(parser, "records", LAYOUT_FLAGS)


def file_options(arguments: argparse.Namespace) -> FileOptions:
    return FileOptions(**given(arguments, fields(FileOptions)))


def input_paths(arguments: argparse.Namespace) -> list[str]:
    mailboxes = arguments.ham + arguments.spam
    if bool(mailboxes) == bool(arguments.file) or (mailboxes and arguments.label_as):
        raise ConfigError("give either one file or folder, or mailboxes with --ham and --spam")
    return mailboxes or [arguments.file]


def input_name(arguments: argparse.Namespace) -> str:
    paths = input_paths(arguments)
    return paths[0] if len(paths) == 1 else "mail"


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
        self.skipped = 0
        """Deleted messages, and files among the mail that are not mail. They are no failure."""
        self._path, self._quiet = path, quiet

    def __call__(self, line: int, reason: str) -> None:
        self.count += 1
        if self._quiet:
            return
        if self.count <= _REJECTIONS_SHOWN:
            say(f"{self._path}:{line}: {reason}")
        elif self.count == _REJECTIONS_SHOWN + 1:
            say("further rejected records are only counted")


def _open(
    arguments: argparse.Namespace, layout: Layout, rejections: Rejections
) -> AbstractContextManager[Source]:
    options = file_options(arguments)
    if arguments.file:
        return open_source(arguments.file, layout, options, rejections)
    labelled = {"ham": arguments.ham, "spam": arguments.spam}
    mailboxes = [Mailbox(Path(path), label) for label in labelled for path in labelled[label]]
    return nullcontext(mail_source(mailboxes, layout, options, rejections))


@contextmanager
def reading(
    arguments: argparse.Namespace, layout: Layout, rejections: Rejections, title: str
) -> Iterator[tuple[Source, Callable[[int], None]]]:
    """Open the file. Yields it, and a function that moves the bar on by some records."""
    form = "{desc}: {percentage:3.0f}%|{bar}| {n:,} records [{elapsed}<{remaining}]"
    with (
        _open(arguments, layout, rejections) as source,
        tqdm(desc=title, total=1, bar_format=form, disable=None, leave=False) as bar,
    ):
        done = 0

        def advance(records: int) -> None:
            nonlocal done
            done += records
            bar.total = done / (source.share_read() or 1)
            bar.update(records)

        yield source, advance
        rejections.skipped = source.skipped
        if not done:
            raise BadFile(
                f"no record has a label in the field {layout.label!r} and can be used; see --label"
                if rejections.count
                else "the file holds no records"
            )
