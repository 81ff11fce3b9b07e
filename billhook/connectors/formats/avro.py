"""Reads Avro with any schema that a registry accepts, and its values as JSON has them."""

from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any

import fastavro
import orjson
from fastavro.read import LOGICAL_READERS

from billhook.connectors.connect_values import TIMES, VARIABLE_DECIMAL, decimal_of
from billhook.connectors.json_text import to_json
from billhook.errors import BadRecord

_OWN = "billhook"
"""A logical type, whose schemas hold the function that converts their values."""
_LAYOUT = ("type", "name", "namespace", "size", "logicalType")
_NAMED = ("record", "error", "enum", "fixed")
_KINDS = (*_NAMED, "array", "map", "int", "long", "bytes", "string")
_AVRO_TIMES = {
    "date": "io.debezium.time.Date",
    "timestamp-millis": "io.debezium.time.Timestamp",
    "timestamp-micros": "io.debezium.time.MicroTimestamp",
    "timestamp-nanos": "io.debezium.time.NanoTimestamp",
}
"""fastavro would refuse a whole message for one time that lies past the year 9999."""


def _convert(value: Any, schema: Any, reader_schema: Any) -> Any:
    return schema[_OWN](value)


for _kind in ("int", "long", "bytes", "fixed", "record"):
    LOGICAL_READERS[f"{_kind}-{_OWN}"] = _convert


class AvroReader:
    def __init__(self, name: str, texts: Sequence[str]) -> None:
        """`texts` are the schemas that the last of them refers to, and then that one."""
        self._name, named = name, dict[str, Any]()
        try:
            for text in texts:
                layout = _layout_of(orjson.loads(text), "", set())
                self._schema = fastavro.parse_schema(layout, named)
        except Exception:  # fastavro has no base class for its errors.
            raise BadRecord(f"schema {name} is not a valid Avro schema") from None

    def __call__(self, body: bytes) -> bytes:
        stream = BytesIO(body)
        mismatch = f"the message does not match Avro schema {self._name}"
        try:
            value = fastavro.schemaless_reader(stream, self._schema, None)
        except Exception:  # Damaged bytes raise anything from EOFError to IndexError.
            raise BadRecord(mismatch) from None
        if stream.read(1):
            raise BadRecord(mismatch)
        return to_json(value)


def _layout_of(schema: Any, namespace: str, defined: set[str]) -> Any:
    """Keep only what says how values are laid out.

    fastavro also checks defaults, aliases and precisions. Registries need not, and a reader that
    has the writer's own schema uses none of them.
    """
    if isinstance(schema, list):
        return [_layout_of(each, namespace, defined) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if not isinstance(kind := schema["type"], str) or kind not in _KINDS:
        return _layout_of(kind, namespace, defined)  # It only wraps another schema, or names one.
    layout = {key: schema[key] for key in _LAYOUT if key in schema}
    if kind in _NAMED:
        outer, _, short = schema["name"].rpartition(".")
        namespace = outer or schema.get("namespace", namespace) or ""
        if (name := f"{namespace}.{short}".lstrip(".")) in defined:
            return name
        defined.add(name)
    for key in schema.keys() & {"items", "values"}:
        layout[key] = _layout_of(schema[key], namespace, defined)
    if kind in ("record", "error"):
        layout["fields"] = [
            {"name": each["name"], "type": _layout_of(each["type"], namespace, defined)}
            for each in schema["fields"]
        ]
    if kind == "enum":
        layout["symbols"] = schema["symbols"]
    if convert := _converter(schema):
        layout |= {"logicalType": _OWN, _OWN: convert}
    return layout


def _converter(schema: dict[str, Any]) -> Callable[[Any], Any] | None:
    if schema.get("logicalType") == "decimal" and schema["type"] in ("bytes", "fixed"):
        scale = int(schema.get("scale", 0))
        return lambda unscaled: decimal_of(unscaled, scale)
    if (name := schema.get("connect.name")) == VARIABLE_DECIMAL:
        return lambda fields: decimal_of(fields["value"], fields["scale"])
    return TIMES.get(_AVRO_TIMES.get(schema.get("logicalType", ""), name or ""))
