"""Messages from mbox files, Maildirs and folders, each with the label that its place gives it."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from io import TextIOWrapper
from pathlib import Path
from typing import IO, Any

from billhook.connectors.files.compression import COMPRESSED_SUFFIX, READ_ERRORS, decompressed
from billhook.connectors.files.deleted_mail import (
    is_deleted_file,
    is_deleted_in_mbox,
    is_folder_data,
)
from billhook.connectors.files.source import BadFile, Mailbox, Source
from billhook.connectors.mail import MAX_RAW_BYTES
from billhook.connectors.mail.features import read_mail
from billhook.connectors.mail.mime import NotMail, top_headers

# A body line may start with "From " too, where the writer escapes nothing.
_SEPARATOR = re.compile(rb"From (?:\S*\s*$|.{0,400}\d:\d\d)")
_FIRST_LINE_BYTES = 500
_ENDS_IN_CR = re.compile(rb"[^\r\n]*\r[^\r\n]")
_HEADER = re.compile(rb"[!-9;-~]+ ?:|>From ")
_MBOX_NAME = re.compile(r".*\.(?:mbox|mbx)|(?!\d+\b)[^.]+", re.IGNORECASE)
_HOW = "give each mailbox with --ham or --spam, or one with --label-as"


def folder_label(name: str) -> str | None:
    """Return "spam" or "ham" if a folder's name says which it holds.

    >>> [folder_label(name) for name in ("INBOX.Junk", "easy_ham_2", "Not spam", "Hamburg")]
    ['spam', 'ham', 'ham', None]
    """
    words = set(re.findall("[a-z]+", re.sub(r"\bno[nt][ _-]?(spam|junk)", "ham", name.lower())))
    if words & {"spam", "junk"}:
        return None if "ham" in words else "spam"
    return "ham" if words & {"ham", "inbox"} else None


def arrival_time(headers: dict[str, list[str]]) -> float:
    """Go by the last server's clock, as senders' dates are often false. 0 if neither is given."""
    for name in ("received", "date"):
        with suppress(ValueError, OverflowError, IndexError):
            if name in headers and (parsed := parsedate_tz(headers[name][0].rpartition(";")[2])):
                return float(mktime_tz((*parsed[:9], parsed[9] or 0)))
    return 0.0


def dated_mail(source: Source) -> Iterator[tuple[float, dict[str, Any]]]:
    """Yield (time, labelled object). An undated message takes the time of the one before it."""
    # A mailbox that is named by itself is no part of one that holds it.
    seen = {mailbox.path.resolve() for mailbox in source.mailboxes}
    if len(seen) < len(source.mailboxes):
        raise BadFile("the same mailbox is given twice")
    for mailbox in source.mailboxes:
        with _named_failures(mailbox.path):
            yield from _read_mailbox(mailbox, seen, source)


@contextmanager
def _named_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        where = getattr(error, "filename", None) or path
        raise BadFile(f"cannot read {where}: {getattr(error, 'strerror', '') or error}") from None


def _read_mailbox(
    mailbox: Mailbox, seen: set[Path], source: Source
) -> Iterator[tuple[float, dict[str, Any]]]:
    labeller, time, found, skipped = _Labeller(mailbox), 0.0, False, source.skipped
    for path, names, is_mbox in _files(mailbox.path, seen):
        for raw in _messages(path, is_mbox):
            headers = top_headers(raw)
            is_marked = is_mbox and (is_deleted_in_mbox(headers) or is_folder_data(headers))
            if is_marked or is_deleted_file(path):
                source.skipped, found = source.skipped + 1, True
                continue
            try:
                mail = read_mail(raw, source.layout.mail_headers, is_report=True)
            except NotMail:
                source.skipped += 1
                continue
            time, found = arrival_time(headers) or time, True
            yield time, mail.features | {"label": labeller(names), "id": mail.id}
    if not found and source.skipped > skipped and not _is_maildir(mailbox.path):
        raise BadFile(f"nothing in {mailbox.path} is a mail message")


class _Labeller:
    """Stops at a label that is in doubt, since the model would learn it wrong without a sign."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._path, self._given = mailbox
        self._own = folder_label(self._path.absolute().name)
        self._sorts_spam, self._other = bool(self._own), ""

    def __call__(self, names: tuple[str, ...]) -> str:
        """`names` are the folders and the mbox between the mailbox and the message."""
        said = next(filter(None, map(folder_label, reversed(names))), None)
        if self._given:
            if said and folder_label(self._given) not in (said, None):
                inner = self._path.joinpath(*names)
                raise BadFile(f"{inner} looks like {said}; give it by itself with --ham or --spam")
            return self._given
        if not names and not self._own:
            raise BadFile(f"no folder's name gives the messages a label; {_HOW}")
        if said:
            self._sorts_spam = True
        elif names:
            self._other = COMPRESSED_SUFFIX.sub("", names[0]).removesuffix(".mbox")
        if self._sorts_spam and self._other:
            raise BadFile(f"the name {self._other!r} says neither ham nor spam; {_HOW}")
        return said or self._other or str(self._own)


Found = tuple[Path, tuple[str, ...], bool]
"""A file, the names that may label it, and whether it may hold several messages."""


def _files(path: Path, seen: set[Path]) -> Iterator[Found]:
    if path.is_dir():
        return _walk(path, (), seen)
    return iter([(path, (), ".eml" not in path.name.lower())])


def _is_maildir(folder: Path) -> bool:
    return (folder / "cur").is_dir() or ((folder / "new").is_dir() and (folder / "tmp").is_dir())


def _walk(folder: Path, names: tuple[str, ...], seen: set[Path]) -> Iterator[Found]:
    if _is_maildir(folder):
        inner = (folder / "cur", folder / "new")
        files = [path for each in inner if each.is_dir() for path in each.iterdir()]
        files += folder.iterdir()
        yield from ((path, names, False) for path in sorted(files) if path.is_file())
        return
    for path in sorted(folder.iterdir()):
        if (real := path.resolve()) in seen:
            continue
        if path.is_dir() and not path.name.startswith("."):
            seen.add(real)
            yield from _walk(path, (*names, path.name), seen)
        elif path.is_file():
            is_mbox = _is_mbox(path)
            yield path, (*names, path.name) if is_mbox else names, is_mbox


def _is_mbox(path: Path) -> bool:
    if not _MBOX_NAME.fullmatch(COMPRESSED_SUFFIX.sub("", path.name)):
        return False
    with _named_failures(path), open(path, "rb") as raw:
        return _starts_mbox(decompressed(raw).read(8))


def _starts_mbox(start: bytes) -> bool:
    return start.removeprefix(BOM_UTF8).startswith(b"From ")


def _messages(path: Path, is_mbox: bool) -> Iterator[bytes]:
    with _named_failures(path), open(path, "rb") as raw:
        stream = decompressed(raw)
        yield from _split_mbox(stream) if is_mbox else [stream.read(MAX_RAW_BYTES)]


def _split_mbox(stream: IO[bytes]) -> Iterator[bytes]:
    """Not `mailbox.mbox`, which reads no pipe or compressed file, and holds a message of any
    size."""
    lines = _lines(stream)
    message, held = bytearray(), next((line for line in lines if line.strip()), b"")
    is_mbox = _starts_mbox(held)
    for line in lines:
        if is_mbox and message and _SEPARATOR.match(held) and _HEADER.match(line):
            yield bytes(message)
            message.clear()
        if len(message) < MAX_RAW_BYTES:
            message += held
        held = line
    if message or held:
        yield bytes(message + held)


def _lines(stream: Any) -> Iterator[bytes]:
    """A lone CR ends a line only if it ends the first. Else a sender could start a message so."""
    newline = "\r" if _ENDS_IN_CR.match(stream.peek(_FIRST_LINE_BYTES)) else "\n"
    with TextIOWrapper(stream, "latin-1", newline=newline) as text:
        while line := text.readline(MAX_RAW_BYTES):
            yield line.encode("latin-1")
