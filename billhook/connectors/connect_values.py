"""Values that Kafka Connect and Debezium write in a code of their own."""

import hashlib
import uuid
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from billhook.errors import BadRecord

MAX_DIGITS = 600
"""A decimal with more is missing. No float could hold its size or its precision."""
VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_MARK = "__debezium_unavailable_value"
_LEFT_OUT = (
    _MARK,
    b64encode(_MARK.encode()).decode(),
    f'{{"{_MARK}":"{_MARK}"}}',
    {_MARK: _MARK},
    [_MARK],
    list(_MARK.encode()),
    [str(uuid.UUID(bytes=hashlib.md5(_MARK.encode(), usedforsecurity=False).digest(), version=3))],
)
"""What stands for a column of text, bytes, hstore, or an array of text, integers or UUIDs."""


def is_left_out(value: Any) -> bool:
    """Postgres does not repeat a large value that an UPDATE left as it was."""
    return value in _LEFT_OUT


def decimal_of(unscaled: bytes, scale: int) -> int | float | None:
    """
    >>> decimal_of(b64decode("C7c="), 2), decimal_of(b"\\xff", -3)
    (29.99, -1000)
    """
    if max(2 * len(unscaled), abs(scale)) > MAX_DIGITS:
        return None
    top, bottom = int.from_bytes(unscaled, signed=True) * 10 ** max(0, -scale), 10 ** max(0, scale)
    if not top % bottom and abs(top // bottom) < 2**63:
        return top // bottom
    try:
        return top / bottom
    except OverflowError:
        return None


def _timestamp(per_second: int, count: int) -> str | None:
    try:
        return (_EPOCH + timedelta(microseconds=count * 10**6 // per_second)).isoformat()
    except OverflowError:  # As for Postgres' infinity.
        return None


def _date(days: int) -> str | None:
    return (moment := _timestamp(1, days * 86_400)) and moment.partition("T")[0]


TIMES: dict[str, Callable[[int], str | None]] = {
    "org.apache.kafka.connect.data.Date": _date,
    "org.apache.kafka.connect.data.Timestamp": partial(_timestamp, 10**3),
    "io.debezium.time.Date": _date,
    "io.debezium.time.Timestamp": partial(_timestamp, 10**3),
    "io.debezium.time.MicroTimestamp": partial(_timestamp, 10**6),
    "io.debezium.time.NanoTimestamp": partial(_timestamp, 10**9),
}
"""By the name of its schema, how to write a count since 1970 in ISO 8601."""


def plain_values(value: Any, schema: Any) -> Any:
    """Return a payload with its decimals as numbers, its times in ISO 8601 and its bytes as text.

    >>> plain_values([19844], {"type": "array", "items": {"name": "io.debezium.time.Date"}})
    ['2024-05-01']
    """
    try:
        return _plain(value, schema)
    except AttributeError, LookupError, RecursionError, TypeError, ValueError:
        raise BadRecord("the payload does not match its Connect schema") from None


def field_schema(schema: Any, name: str) -> Any:
    fields = schema.get("fields") if isinstance(schema, dict) else None
    described = [e for e in fields if isinstance(e, dict)] if isinstance(fields, list) else []
    return next((each for each in described if each.get("field") == name), None)


def _plain(value: Any, schema: Any) -> Any:
    if value is None or not isinstance(schema, dict):
        return value
    kind, name = schema.get("type"), schema.get("name")
    if name == VARIABLE_DECIMAL:
        return decimal_of(b64decode(value["value"], validate=True), int(value["scale"]))
    if kind == "bytes" and isinstance(value, str):  # With decimal.format=NUMERIC it is a number.
        data = b64decode(value, validate=True)
        if name == _DECIMAL:
            return decimal_of(data, int(schema["parameters"]["scale"]))
        return data.decode(errors="replace")
    if name in TIMES and type(value) is int:
        return TIMES[name](value)
    if kind == "array" and isinstance(value, list):
        return [_plain(each, schema.get("items")) for each in value]
    if kind == "map" and isinstance(value, dict):
        return {key: _plain(each, schema.get("values")) for key, each in value.items()}
    if kind == "map":  # Its keys are not strings, so it is written as pairs.
        return [[_plain(k, schema.get("keys")), _plain(v, schema.get("values"))] for k, v in value]
    if kind == "struct" and isinstance(value, dict):
        fields = {each["field"]: each for each in schema.get("fields", ())}
        return {key: _plain(each, fields.get(key)) for key, each in value.items()}
    return value
