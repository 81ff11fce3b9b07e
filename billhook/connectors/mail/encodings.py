"""Character sets, encoded words and transfer encodings, as mailers really write them."""

import binascii
import re
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from encodings.aliases import aliases
from typing import Any

import webencodings

# Mailers name a character set and write its superset.
_WIDER = {
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
    "iso2022_jp": "iso2022_jp_ext",
    "latin_1": "cp1252",
    "tis_620": "cp874",
}
# Not any codec that Python has: some are slow, and it remembers every name that it was asked for.
_CODECS = {*aliases.values(), "cp874"}
_SAYS_NOTHING = ("ascii", "replacement", "x-user-defined")
_UUENCODED = ("x-uuencode", "uuencode", "uue", "x-uue")

_NOT_BASE64 = bytes(byte for byte in range(256) if not re.match(rb"[A-Za-z0-9+/=]", bytes([byte])))
_BASE64_LINE = re.compile(rb"[A-Za-z0-9+/]{60}")
_FOOTER = re.compile(
    rb"\n(?:(?<=[=\n]\n)(?![A-Za-z0-9+/=]*[ \t]*$)|(?=--|__))",
    re.MULTILINE,
)
"""Where a line that is not base64 follows padding or a blank line, or draws a rule."""


def to_text(data: bytes, charset: str | None) -> str:
    """Decode as declared; with no usable declaration, as UTF-8 or else as Windows-1252.

    >>> to_text(b"caf\\xe9", "invented"), to_text("café".encode(), "us-ascii")
    ('café', 'café')
    """
    if codec := charset and _codec(charset):
        with suppress(LookupError):  # Codecs such as base64 are not for text.
            # UTF-7 can spell half of a surrogate pair, which JSON cannot hold.
            return data.decode(codec, "replace").encode(errors="replace").decode()
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _codec(label: str) -> str | None:
    """Python knows IANA's names, and the WHATWG's table has the others that programs write."""
    name = re.sub("[^a-z0-9]+", "_", label.lower())
    name = aliases.get(name, name)
    if name not in _CODECS:
        if not (known := label.isascii() and webencodings.lookup(label)):
            return None
        name = known.codec_info.name
    return None if name in _SAYS_NOTHING else _WIDER.get(name, name)


def header_text(value: str, charset: str | None) -> str:
    """Decode an unfolded header. `charset` is the body's, for bytes that nobody encoded.

    >>> header_text("=?koi8-r?b?8NLJ18XU?= there", None)
    'Привет there'
    """
    if value.isascii() and "=?" not in value:
        return value
    data = value.encode(errors="surrogateescape")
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


def transfer_decoded(body: bytes, encoding: str) -> bytes:
    r"""Undo a Content-Transfer-Encoding.

    >>> transfer_decoded(b"SGk=\nIHRoZXJl\n-- \nA list's footer", "base64")
    b"Hi there\n-- \nA list's footer"
    """
    if encoding == "quoted-printable":
        return binascii.a2b_qp(body)
    if encoding == "base64":
        return _from_base64(body)
    if encoding in _UUENCODED:
        holder = Message()
        holder["Content-Transfer-Encoding"] = encoding
        holder.set_payload(body.decode("ascii", "surrogateescape"))
        decoded: Any = holder.get_payload(decode=True)
        return decoded
    return body


def _from_base64(body: bytes) -> bytes:
    """Lists and gateways append to an encoded body, in base64 of their own or in plain text."""
    footer = _FOOTER.search(body)
    end = footer.start() if footer and not _BASE64_LINE.search(body, footer.end()) else len(body)
    decoded = bytearray()
    for run in re.finditer(rb"[^=]{2,}", body[:end].translate(None, _NOT_BASE64)):
        digits = run[0][:-1] if len(run[0]) % 4 == 1 else run[0]  # One digit is not yet a byte.
        decoded += binascii.a2b_base64(digits + b"==")
    return bytes(decoded) + body[end:]
