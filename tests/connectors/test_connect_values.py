"""What Connect's JSON converter and Debezium write. `tests/neighbours` has the real ones."""

import pytest

from billhook.connectors.records import Layout, read_record
from billhook.errors import BadRecord

DEBEZIUM, LEFT_OUT = Layout(wrapper="debezium"), "__debezium_unavailable_value"
PRICE = {
    "type": "bytes",
    "name": "org.apache.kafka.connect.data.Decimal",
    "parameters": {"scale": "2"},
}
FREE = {"type": "struct", "name": "io.debezium.data.VariableScaleDecimal"}


def struct(**fields):
    return {"type": "struct", "fields": [each | {"field": name} for name, each in fields.items()]}


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        (PRICE, "C7c=", 29.99),
        (PRICE, 29.99, 29.99),
        (PRICE, None, None),
        (FREE, {"scale": 3, "value": "88s="}, -3.125),
        (FREE, {"scale": -(10**9), "value": "AQ=="}, None),
        ({"type": "array", "items": PRICE}, ["ZA=="], [1]),
        ({"type": "map", "values": PRICE}, {"a": "ZA=="}, {"a": 1}),
        ({"type": "bytes"}, "b2s=", "ok"),
        ({"type": "string"}, "b2s=", "b2s="),
        ({"name": "io.debezium.time.MicroTimestamp"}, 3600 * 10**6, "1970-01-01T01:00:00+00:00"),
        ({"name": "io.debezium.time.Timestamp"}, 9223372036825200000, None),
    ],
)
def test_a_value_is_read_as_its_schema_says(schema, written, value):
    row, described = {"a": written}, struct(a=schema)
    change = {"schema": struct(after=described), "payload": {"op": "c", "after": row}}
    assert read_record(change, DEBEZIUM).features == {"a": value}
    flat = {"schema": described, "payload": row}
    assert read_record(flat, Layout(wrapper="connect")).features == {"a": value}


@pytest.mark.parametrize(
    "schema", [struct(a=PRICE), struct(a=FREE), {"type": "struct", "fields": 7}]
)
def test_a_payload_that_does_not_match_its_schema_is_refused(schema):
    with pytest.raises(BadRecord, match="does not match its Connect schema"):
        read_record({"schema": schema, "payload": {"a": "!"}}, DEBEZIUM)


def test_a_value_that_an_update_left_out_is_never_a_feature():
    row = {"id": 7, "text": LEFT_OUT, "links": 2, "label": "spam"}
    record = read_record({"op": "u", "before": None, "after": row}, DEBEZIUM)
    assert (record.id, record.label, record.features) == ("7", "spam", {})
    full = read_record({"op": "u", "before": row | {"text": "Hi"}, "after": row}, DEBEZIUM)
    assert full.features == {"text": "Hi", "links": 2}
    for change in ({"id": None}, {"label": LEFT_OUT}):
        with pytest.raises(BadRecord, match="REPLICA IDENTITY FULL"):
            read_record({"op": "u", "after": row | change}, DEBEZIUM)
    assert read_record(row, Layout()).features["text"] == LEFT_OUT
