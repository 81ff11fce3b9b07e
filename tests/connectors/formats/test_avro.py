import json
import logging
from base64 import b64encode
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from billhook.connectors.formats.decoder import Decoder, RegistryUnavailable
from billhook.connectors.records import Layout, Record
from tests.registry import MockRegistry, avro_record, framed, serving

MAIL = avro_record("Mail", text="string", links=["null", "double"], label="string")
LUNCH = {"text": "lunch", "links": None, "label": "ham"}


@pytest.fixture
def registry():
    mock = MockRegistry()
    mock.register(1, MAIL)
    with serving(mock) as mock.url:
        mock.decode = Decoder(Layout(schema_registry=mock.url)).decode
        yield mock


def test_avro_gives_the_same_record_as_json_and_fetches_its_schema_once(registry):
    for _ in range(3):
        assert registry.decode(framed(1, MAIL, LUNCH)) == registry.decode(
            json.dumps(LUNCH).encode()
        )
    assert len(registry.requests) == 1


def test_without_a_registry_the_reason_names_the_format_and_the_setting():
    [(_, reason, _)] = Decoder(Layout()).decode(framed(1, MAIL, LUNCH)).rejected
    assert "Avro" in reason and "schema_registry" in reason


def test_logical_types_become_plain_values(registry):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}
    at = {"type": "long", "logicalType": "timestamp-millis"}
    schema = avro_record("Sale", price=price, at=at, raw="bytes", score="double")
    registry.register(2, schema)
    sale = {"price": Decimal("9.50"), "at": datetime(2024, 5, 1, tzinfo=UTC), "raw": b"ok"}
    [(_, record)] = registry.decode(framed(2, schema, sale | {"score": float("nan")})).records
    expected = {"price": 9.5, "at": "2024-05-01T00:00:00+00:00", "raw": "ok", "score": None}
    assert record.features == expected


def test_debezium_in_avro_with_a_referenced_schema(registry):
    envelope = avro_record("Envelope", before=["null", "Mail"], after=["null", "Mail"], op="string")
    registry.entries["/subjects/a%2Fmail/versions/3"] = {"schema": json.dumps(MAIL)}
    registry.register(2, envelope, references=[{"subject": "a/mail", "version": 3}])
    inline = avro_record("Envelope", before=["null", MAIL], after=["null", "Mail"], op="string")
    decode = Decoder(Layout(wrapper="debezium", schema_registry=registry.url)).decode
    created = decode(framed(2, inline, {"before": None, "after": LUNCH, "op": "c"}))
    features = {"text": "lunch", "links": None}
    assert created.records == [(0, Record("default", features, "ham", None, 1.0))]
    assert decode(framed(2, inline, {"before": LUNCH, "after": None, "op": "d"})).skipped == 1


def test_json_schema_framing_is_read(registry):
    registry.register(2, {}, schemaType="JSON")
    assert registry.decode(b'\0\0\0\0\2{"a": 1}').records[0][1].features == {"a": 1}


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (framed(1, MAIL, LUNCH)[:-2], "does not match Avro schema 1"),
        (framed(1, MAIL, LUNCH) + b"more", "does not match Avro schema 1"),
        (b"\0\0\0\0\1" + b"\xfe" * 7 + b"\x01", "does not match Avro schema 1"),
        (framed(9, MAIL, LUNCH), "has nothing at schemas/ids/9"),
        (b"\0\0\0\0\2\0", "PROTOBUF"),
        (b"\0\0\0\0\3\0", "not a valid Avro schema"),
        (b"\0\0\0\0\4" + b"\2" * 200_000 + b"\0", "Avro schema 4"),
    ],
    ids=["short", "long", "huge length", "unknown id", "protobuf", "bad schema", "endless nesting"],
)
def test_a_message_that_can_never_be_read_is_set_aside_whole(registry, payload, reason):
    registry.register(2, "", schemaType="PROTOBUF")
    registry.register(3, {"type": "nonsense"})
    registry.register(4, avro_record("Chain", next=["null", "Chain"]))
    [(_, given, original)] = registry.decode(payload).rejected
    assert reason in given and original == payload


@pytest.mark.parametrize("status", [500, 401, 404, 200])
def test_a_registry_in_trouble_or_a_wrong_url_loses_no_message(registry, status):
    registry.outage = (status, {"message": "no"}, {})
    with pytest.raises(RegistryUnavailable):
        registry.decode(framed(1, MAIL, LUNCH))
    registry.outage = None
    assert len(registry.decode(framed(1, MAIL, LUNCH)).records) == 1


def test_the_password_reaches_the_registry_and_nothing_else(caplog):
    caplog.set_level(logging.DEBUG)
    seen = []
    with serving(lambda request, body: seen.append(request.headers["Authorization"])) as url:
        layout = Layout(schema_registry=url.replace("//", "//ann:hunter2@"))
        with pytest.raises(RegistryUnavailable) as failure:
            Decoder(layout).decode(framed(1, MAIL, LUNCH))
    assert seen == [f"Basic {b64encode(b'ann:hunter2').decode()}"]
    assert "hunter2" not in f"{layout} {failure.value} {caplog.text}"
