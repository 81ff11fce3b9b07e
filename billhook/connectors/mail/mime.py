"""Parse a mail message within limits. Damage costs the damaged piece, never the message."""

import re
from codecs import BOM_UTF8
from contextlib import suppress
from email.errors import HeaderParseError
from email.feedparser import BytesFeedParser
from email.header import decode_header
from email.message import Message
from email.policy import Compat32
from encodings.aliases import aliases
from typing import Any

from billhook.errors import BadRecord

MAIL_TYPE = "message/rfc822"

MAX_BYTES = 8 * 2**20
MAX_LINES = 100_000
MAX_PARTS = 500
MAX_NESTING = 16
MAX_HEADER_CHARS = 2_048
MAX_PARAMETERS = 32
MAX_RAW_BYTES = 2 * MAX_BYTES
"""How much of a stored message is needed, with room for CRLF and mbox escapes."""

_ESCAPED_FROM = re.compile(rb"\n>+From ")
_ENVELOPE = re.compile(rb"\n*(?:>*From (?! *:)[^\n]*\n)*")
_USUAL_HEADERS = ("from", "to", "subject", "date", "message-id", "received", "content-type")

# Mailers name a character set and write its superset.
_WIDER = {
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
    "latin_1": "cp1252",
    "tis_620": "cp874",
    "windows_874": "cp874",
}
# Not any codec that Python has: some are slow, and it remembers every name that it was asked for.
_CHARSETS = {*aliases.values(), "koi8_u", "cp874"} - {"ascii"}


class NotMail(BadRecord):
    """Such as an index file in a mail folder."""


class _PastLimit(Exception):
    pass


class _RawHeaders(Compat32):
    """The modern policies raise on damaged headers that real mail has."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        value = value[:MAX_HEADER_CHARS].strip()
        if name.lower().startswith("content-"):  # Parameters are split in quadratic time.
            return ";".join(value.split(";")[: 1 + MAX_PARAMETERS])
        return value


class Part(Message):
    depth = 0
    is_alternative = False
    """Whether it lies within a multipart/alternative."""

    def __init__(self, policy: Any) -> None:
        super().__init__(policy)
        self._first: dict[str, str] = {}

    # `Message` looks through every header for each one that it is asked for.
    def set_raw(self, name: str, value: str) -> None:
        super().set_raw(name, value)
        self._first.setdefault(name.lower(), value)

    def get(self, name: str, failobj: Any = None) -> Any:
        value = self._first.get(name.lower())
        return failobj if value is None else self.policy.header_fetch_parse(name, value)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._first

    def attach(self, payload: Any) -> None:
        if self.depth == MAX_NESTING:
            raise _PastLimit
        payload.depth = self.depth + 1
        offers_choice = self.get_content_type() == "multipart/alternative"
        payload.is_alternative = self.is_alternative or offers_choice
        super().attach(payload)

    def get_param(self, param: str, failobj: Any = None, *more: Any, **named: Any) -> Any:
        try:
            value = super().get_param(param, failobj, *more, **named)
        except (TypeError, ValueError):  # RFC 2231 continuations that contradict each other.
            return failobj
        if isinstance(value, tuple):
            return to_text(value[2].encode("latin-1", "replace"), value[0])
        return value


def parse(raw: bytes) -> list[Part]:
    """Return the message and then each part within the limits, or raise `NotMail`."""
    parts: list[Part] = []

    def new_part(policy: Any) -> Part:
        if len(parts) == MAX_PARTS:
            raise _PastLimit
        parts.append(Part(policy))
        return parts[-1]

    parser = BytesFeedParser(policy=_RawHeaders(message_factory=new_part))
    with suppress(_PastLimit):
        parser.feed(canonical(raw))
        parser.close()
    if not any(name in parts[0] for name in _USUAL_HEADERS):
        raise NotMail("this is not a mail message: it has no From, Subject, Date or the like")
    return parts


def canonical(raw: bytes) -> bytes:
    """Undo what transport and storage add. Mbox escapes cannot be told from quoting, so both go."""
    text = raw[:MAX_RAW_BYTES].removeprefix(BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = _ESCAPED_FROM.sub(b"\nFrom ", _ENVELOPE.sub(b"", text, count=1))[:MAX_BYTES]
    if text.count(b"\n") >= MAX_LINES:
        text = b"\n".join(text.split(b"\n", MAX_LINES)[:MAX_LINES])
    return text.rstrip(b"\n") + b"\n"


def to_text(data: bytes, charset: str | None) -> str:
    """Decode as declared; with no usable declaration, as UTF-8 or else as Windows-1252.

    >>> to_text(b"caf\\xe9", "invented"), to_text("café".encode(), "us-ascii")
    ('café', 'café')
    """
    name = re.sub("[^a-z0-9]+", "_", (charset or "").lower())
    name = aliases.get(name, name)
    if (name := _WIDER.get(name, name)) in _CHARSETS or name in _WIDER.values():
        with suppress(LookupError):  # Codecs such as base64 are not for text.
            # UTF-7 can spell half of a surrogate pair, which JSON cannot hold.
            return data.decode(name, "replace").encode(errors="replace").decode()
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def header_text(value: str, charset: str | None) -> str:
    """Unfold and decode a header. `charset` is the body's, for bytes that nobody encoded.

    >>> header_text("=?koi8-r?b?8NLJ18XU?=\\n  there", None)
    'Привет there'
    """
    if value.isascii() and "=?" not in value:
        return " ".join(value.split())
    data = b" ".join(value.encode(errors="surrogateescape").split())
    pieces: list[tuple[Any, str | None]] = [(data, None)]
    if b"=?" in data:
        with suppress(HeaderParseError, ValueError):
            pieces = decode_header(data.decode("latin-1"))
    texts = (_piece_text(piece, declared, charset) for piece, declared in pieces)
    return " ".join("".join(texts).split())


def _piece_text(piece: bytes | str, declared: str | None, charset: str | None) -> str:
    data = piece if isinstance(piece, bytes) else piece.encode("latin-1")
    if declared:
        return to_text(data, declared.partition("*")[0])  # A language may follow the star.
    try:
        return data.decode()
    except UnicodeDecodeError:
        return to_text(data, charset)


def body_text(part: Part, max_bytes: int) -> str:
    try:
        data = part.get_payload(decode=True)
    except ValueError:  # Damaged uuencoding.
        return ""
    if not isinstance(data, bytes):
        return ""
    return to_text(data[:max_bytes], part.get_content_charset())
