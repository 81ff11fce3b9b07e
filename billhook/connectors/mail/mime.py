"""Cut a mail message into its parts, within limits. Damage costs only the damaged piece.

Not `email.parser`, which ends the headers at the first odd line, forgets which bytes an attached
message had, and takes a Python call for every line.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from email.message import Message

from billhook.connectors.mail import MAIL_TYPE
from billhook.connectors.mail.encodings import to_text, transfer_decoded
from billhook.errors import BadRecord

MAX_PARTS = 500
MAX_NESTING = 16
MAX_LINES = 100_000
"""In the message's own header, and again in its parts' headers and boundaries together."""
MAX_HEAD_BYTES = 8 * 2**20
MAX_HEADER_CHARS = 2_048
MAX_PARAMETERS = 32
_TOP_BYTES = 2**17

_USUAL_HEADERS = ("from", "to", "subject", "date", "message-id", "received", "content-type")
_ESCAPED_FROM = re.compile(rb"\n>+From ")
_ENVELOPE = re.compile(rb"(?:%s)?(?:>*From (?! *:)[^\n]*\n(?:%s)?){0,9}" % (BOM_UTF8, BOM_UTF8))

# These read a header block that has a newline before each line.
_NAME = r"([!-9;-~]{1,200})[ \t]{0,200}:(?!//)"
_ODD = rf"\n(?![ \t]|{_NAME})"
_FIELD = re.compile(rf"\n{_NAME}(.*(?:\n[ \t].*)*)")
_ODD_LINE = re.compile(_ODD)
_TWO_ODD_LINES = re.compile(rf"{_ODD}.*{_ODD}")
_UP_TO_LAST_KNOWN = re.compile(
    rf"(?is).*\n(?:{'|'.join(_USUAL_HEADERS)}|content-[a-z-]{{1,30}})[ \t]*:"
)
_NO_HEADER_START = re.compile(r"\n(?:\d+ *\n|.*[\0-\x08])")
"""A byte count or binary data, as in a mail store's own files, which may quote headers."""


class NotMail(BadRecord):
    """Such as an index file in a mail folder."""


class Part:
    """A message, or a part of one. Its body is not copied until it is asked for."""

    def __init__(self, headers: dict[str, list[str]], body: memoryview, default_type: str) -> None:
        self.headers = headers
        """Every value of each header, as written, by its name in lower case."""
        self.body = body
        self.children: list[Part] = []
        """The parts of a multipart, or the one message that this part holds."""
        stated = self.header("content-type") if "content-type" in headers else default_type
        kind = stated.partition(";")[0].strip().lower()
        self.content_type = kind if kind.count("/") == 1 else "text/plain"
        self.parameters = _parameters(stated)
        self.charset = self.parameters.get("charset")
        disposition = _parameters(self.header("content-disposition"))
        self.filename = disposition.get("filename", self.parameters.get("name", ""))
        self.encoding = self.header("content-transfer-encoding").lower()

    def header(self, name: str) -> str:
        """Return the first header of this name, unfolded but not decoded, or ""."""
        return unfolded(self.headers[name][0]) if name in self.headers else ""

    def decoded(self, max_bytes: int | None = None) -> bytes:
        return transfer_decoded(bytes(self.body[:max_bytes]), self.encoding)

    def walk(self) -> Iterator[Part]:
        yield self
        for child in self.children:
            yield from child.walk()

    def first_charset(self) -> str | None:
        """The likeliest character set of header bytes that nobody encoded."""
        return next((part.charset for part in self.walk() if part.charset), None)

    @property
    def holds_message(self) -> bool:
        if self.content_type == "application/octet-stream":
            return self.filename.lower().endswith(".eml")
        return self.content_type in (MAIL_TYPE, "message/global", "message/news", "message/partial")

    @property
    def is_mail(self) -> bool:
        return any(name in self.headers for name in _USUAL_HEADERS)


def unfolded(value: str) -> str:
    return " ".join(value.split())[:MAX_HEADER_CHARS]


def parse(raw: bytes) -> Part:
    """Return the message with those of its parts that are within the limits, or raise `NotMail`."""
    data = canonical(raw)
    headers, start, _ = _read_head(data, _after_envelope(data, 0), len(data), MAX_LINES)
    message = Part(headers, memoryview(data)[start:], "text/plain")
    if not message.is_mail:
        raise NotMail("this is not a mail message: it has no From, Subject, Date or the like")
    _Splitter(len(message.body)).split(message, data, start, len(data), 0)
    return message


def top_headers(raw: bytes) -> dict[str, list[str]]:
    """Return the headers near the message's start, as `Part` has them, and parse no more."""
    data = canonical(raw[:_TOP_BYTES])
    return _read_head(data, _after_envelope(data, 0), len(data), MAX_LINES)[0]


def canonical(raw: bytes) -> bytes:
    """Undo what transport and storage add. Mbox escapes cannot be told from quoting, so both go."""
    if b"\r" in raw:
        raw = raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return _ESCAPED_FROM.sub(b"\nFrom ", raw.removeprefix(BOM_UTF8).lstrip(b"\n").rstrip())


def _after_envelope(data: bytes, start: int) -> int:
    found = _ENVELOPE.match(data, start)
    assert found
    return found.end()


def _read_head(
    data: bytes, start: int, end: int, max_lines: int
) -> tuple[dict[str, list[str]], int, int]:
    """Return the headers, where the body starts, and how many lines were looked at."""
    if start >= end or data.startswith(b"\n", start):
        return {}, min(start + 1, end), 0
    limit = min(end, start + MAX_HEAD_BYTES)
    blank = data.find(b"\n\n", start, limit)
    head = "\n" + data[start : limit if blank < 0 else blank].decode("ascii", "surrogateescape")
    if (lines := head.count("\n")) > max_lines:
        head, blank = "\n".join(head.split("\n", max_lines + 1)[:-1]), -1
    body = start + len(head) + (blank >= 0)
    if _ODD_LINE.search(head) and (text := _start_of_text(head, blank >= 0)) is not None:
        head, body = head[:text], start + text
    headers: dict[str, list[str]] = {}
    for name, value in _FIELD.findall(head):
        headers.setdefault(name.lower(), []).append(value)
    return headers, min(body, end), min(lines, max_lines)


def _start_of_text(head: str, ends_in_blank_line: bool) -> int | None:
    """Tell odd lines among the headers, which are passed over, from a body with no blank line."""
    if _ODD_LINE.match(head) and (_TWO_ODD_LINES.match(head) or _NO_HEADER_START.match(head)):
        return 0
    known = _UP_TO_LAST_KNOWN.match(head)
    is_text = _TWO_ODD_LINES if known and ends_in_blank_line else _ODD_LINE
    found = is_text.search(head, known.end() if known else 0)
    return found.start() if found else None


class _Splitter:
    """Finds the parts of one message, and counts the work against the limits."""

    def __init__(self, size: int) -> None:
        self._parts_left, self._lines_left = MAX_PARTS - 1, MAX_LINES
        self._bytes_to_decode = size

    def split(self, part: Part, data: bytes, start: int, end: int, depth: int) -> None:
        """Give `part`, whose body is `data[start:end]`, its children."""
        if depth == MAX_NESTING:
            return
        if part.holds_message:
            if part.encoding in ("base64", "quoted-printable"):
                self._bytes_to_decode -= end - start
                if self._bytes_to_decode < 0:
                    return
                data = canonical(part.decoded())
                start, end = 0, len(data)
            spans = iter([(_after_envelope(data, start), end)])
        elif part.content_type.startswith("multipart/") and "boundary" in part.parameters:
            spans = self._between(part.parameters["boundary"], data, start, end)
        else:
            return
        default_type = MAIL_TYPE if part.content_type == "multipart/digest" else "text/plain"
        for first, last in spans:
            if not self._parts_left:
                return
            headers, body, lines = _read_head(data, first, last, self._lines_left)
            self._parts_left -= 1
            self._lines_left -= lines
            part.children.append(Part(headers, memoryview(data)[body:last], default_type))
            self.split(part.children[-1], data, body, last, depth + 1)

    def _between(
        self, boundary: str, data: bytes, start: int, end: int
    ) -> Iterator[tuple[int, int]]:
        """Runs of spaces in a boundary are all alike, since refolding its header changes them."""
        opening = f"--{boundary}".rstrip().encode(errors="surrogateescape")
        words, closing_words = opening.split(), (opening + b"--").split()
        opened, at = None, start - 1  # A body follows a newline.
        while self._lines_left and (line := data.find(b"\n" + words[0], at, end)) >= 0:
            self._lines_left -= 1
            if (at := data.find(b"\n", line + 1, end)) < 0:
                at = end
            found = data[line:at].split(None, len(words))
            if found in (words, closing_words):
                if opened is not None and opened <= line:
                    yield opened, line
                if found != words:
                    return
                opened = at + 1
        if opened is not None:
            yield min(opened, end), end


def _parameters(value: str) -> dict[str, str]:
    """
    >>> _parameters("text/plain; Charset=\\"utf-8\\"; name*=utf-8''%C3%A9")
    {'name': 'é', 'charset': 'utf-8'}
    """
    if ";" not in value:
        return {}
    holder = Message()
    # The library splits parameters in quadratic time, and takes no bytes outside ASCII.
    data = ";".join(value.split(";")[: 1 + MAX_PARAMETERS]).encode(errors="surrogateescape")
    holder["Content-Type"] = data.decode("latin-1")
    try:
        pairs = holder.get_params([])[1:]
    except TypeError, ValueError:  # RFC 2231 continuations that contradict each other.
        return {}
    return {name.lower(): _parameter_text(stated) for name, stated in reversed(pairs)}


def _parameter_text(value: str | tuple[str | None, str | None, str]) -> str:
    if isinstance(value, tuple):
        return " ".join(to_text(value[2].encode("latin-1", "replace"), value[0]).split())
    return value.encode("latin-1").decode("ascii", "surrogateescape").strip()
