"""JSON as producers write it, and how to cut a damaged chunk into its records."""

import re
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from typing import Any

import orjson

from billhook.core.data.limits import MAX_DEPTH
from billhook.errors import BadRecord

MAX_RECORD_BYTES = 4 * 2**20
TOO_LARGE = f"the record is larger than {MAX_RECORD_BYTES // 2**20} MiB"
_DEEPEST_SCAN = 100_000

# The closing quote is optional, so that an unclosed string is scanned only once.
_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?'
_NOT_FINITE = re.compile(rb"(%s)|NaN|-?Infinity" % _STRING, re.DOTALL)
_ESCAPE = re.compile(rb"(\\ud[89ab]..\\ud[c-f]..|\\\\)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)
_TO_BRACKET = re.compile(rb'(?:%s|[^"\[\]{}]++)*+(.?)' % _STRING, re.DOTALL)
_TO_BRACKET_OR_COMMA = re.compile(rb'(?:%s|[^"\[\]{},]++)*+(.?)' % _STRING, re.DOTALL)
_BETWEEN_OBJECTS = re.compile(rb"\}[ \t\r\n]*,[ \t\r\n]*\{")


def parse_json(text: bytes) -> Any:
    """Parse one JSON value, or raise `BadRecord`.

    Python's bare NaN and Infinity become null. Half a surrogate pair, which JavaScript and Java
    leave when they shorten a text, becomes U+FFFD.

    >>> parse_json(b'{"NaN": -Infinity}')
    {'NaN': None}
    """
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        mended = _mend(text)
        if mended == text:
            raise _explain(error) from None
    try:
        return orjson.loads(mended)
    except orjson.JSONDecodeError as error:
        raise _explain(error) from None


def _mend(text: bytes) -> bytes:
    if b"NaN" in text or b"Infinity" in text:
        text = _NOT_FINITE.sub(lambda found: found[1] or b"null", text)
    return _ESCAPE.sub(lambda found: found[1] or rb"\ufffd", text)


def parse_record(text: bytes) -> Any:
    """Parse the text of a single record, within the limit on its size."""
    check_size(text)
    return parse_json(text)


def check_size(text: bytes) -> None:
    if len(text) > MAX_RECORD_BYTES:
        raise BadRecord(TOO_LARGE)


def _explain(error: orjson.JSONDecodeError) -> BadRecord:
    if "UTF-8" in error.msg:
        return BadRecord("the text is not valid UTF-8")
    if "depth" in error.msg:
        return BadRecord(f"the record is nested more than {MAX_DEPTH} levels deep")
    return BadRecord(f"not valid JSON: {error.msg} at character {error.pos + 1}")


def array_elements(text: bytes) -> Iterator[bytes]:
    """Yield the text of each element of an array, without parsing any.

    `text` starts with its bracket. Raises `BadRecord` unless the array closes just as it ends.

    >>> list(array_elements(b'[{"a": [1, "],"]}, oops]'))
    [b'{"a": [1, "],"]}', b'oops']
    """
    depth = start = at = 1
    while 0 < depth < _DEEPEST_SCAN and at < len(text):
        found = (_TO_BRACKET if depth > 1 else _TO_BRACKET_OR_COMMA).match(text, at)
        assert found
        mark, at = found[1], found.end()
        depth += (mark in (b"[", b"{")) - (mark in (b"]", b"}"))
        if depth == 0 or mark == b",":
            if (element := text[start : at - 1].strip()) or mark == b",":
                yield element
            start = at
    if depth or at < len(text):
        raise BadRecord("not valid JSON: the array's brackets do not match")


def likely_pieces(text: bytes, max_cuts: int) -> list[bytes]:
    """Cut an array of objects, or lines, quickly. The cuts are right if every piece is JSON.

    >>> likely_pieces(b'[{"a": 1}, {"a": "},{"}]', 9)
    [b'{"a": 1}', b'{"a": "}', b'{"}']
    """
    if text.startswith(b"[") and text.endswith(b"]") and b"\0" not in text:
        marked = _BETWEEN_OBJECTS.sub(b"}\0{", text[1:-1].strip(b" \t\r\n"), max_cuts)
        return marked.split(b"\0")
    return text.split(b"\n", max_cuts)


def to_json(value: Any) -> bytes:
    """Write values from Avro or Parquet as JSON. Times become ISO 8601 strings."""
    try:
        return orjson.dumps(value, _plain, orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError:
        raise BadRecord("the record is nested too deeply, or has no JSON form") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value == int(value) and abs(value) < 2**63 else float(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.isoformat()  # pandas' subclasses of datetime.
