"""Add headers to a raw message and remove forged ones, leaving every other byte as it is.

`billhook classify` uses this, so it loads only the standard library.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping

# Lines that start with a space would otherwise continue the last added header.
_BEFORE_HEADERS = re.compile(
    rb"(?:%s)?(From (?![ \t]*:).*\n|)(?:%s)?((?:[ \t].*\n)*)" % (BOM_UTF8, BOM_UTF8)
)


def with_headers(raw: bytes, added: Mapping[str, str], *, removed: Iterable[str] = ()) -> bytes:
    r"""Put `added` first among the headers, in place of any that came with those names.

    `removed` names more to take out. Case does not count, and `*` stands for any characters.
    A value of several lines is folded. A byte order mark is dropped, since it would end up inside.

    >>> raw = b"To: a\nx-spam-level: *\n\nX-Spam-Level: text\n"
    >>> with_headers(raw, {"X-Spam-Flag": "YES"}, removed=["X-Spam-*"])
    b'X-Spam-Flag: YES\nTo: a\n\nX-Spam-Level: text\n'
    """
    before = _BEFORE_HEADERS.match(raw)
    assert before
    message = raw[before.end() :]
    newline, end = _newline(message), _end_of_headers(message)
    lines = b"".join(_header(name, value, newline) for name, value in added.items())
    kept = _named([*added, *removed]).sub(b"", message[:end])
    return b"".join((before[1], before[2], lines, kept, message[end:]))


def _newline(message: bytes) -> bytes:
    return b"\r\n" if message[: message.find(b"\n") + 1].endswith(b"\r\n") else b"\n"


def _end_of_headers(message: bytes) -> int:
    # Among LF lines, a lone CR does not end the headers for every reader.
    blank = re.search(rb"(?m)^\r?\n" if _newline(message) == b"\r\n" else rb"(?m)^\n", message)
    return blank.start() if blank else len(message)


def _header(name: str, value: str, newline: bytes) -> bytes:
    lines = filter(None, map(bytes.strip, value.encode().splitlines()))
    return b"%s: %s%s" % (name.encode(), (newline + b"\t").join(lines), newline)


def _named(patterns: list[str]) -> re.Pattern[bytes]:
    names = b"|".join(re.escape(each.encode()).replace(rb"\*", rb"[!-9;-~]*") for each in patterns)
    return re.compile(rb"^(?:%s)[ \t]*:.*\n?(?:[ \t].*\n?)*" % names, re.IGNORECASE | re.MULTILINE)
