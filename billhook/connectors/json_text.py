"""JSON as producers write it."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Any

import orjson

from billhook.core.data.limits import MAX_DEPTH
from billhook.errors import BadRecord

MAX_RECORD_BYTES = 4 * 2**20
TOO_LARGE = f"the record is larger than {MAX_RECORD_BYTES // 2**20} MiB"

# The closing quote is optional, so that an unclosed string is scanned only once.
_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?'
_NOT_FINITE = re.compile(rb"(%s)|NaN|-?Infinity" % _STRING, re.DOTALL)
_ESCAPE = re.compile(rb"(\\ud[89ab]..\\ud[c-f]..|\\\\)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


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
