import json
import logging
import time
import uuid
from base64 import b64encode
from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest

from billhook.connectors.connect_values import VARIABLE_DECIMAL as VARIABLE
from billhook.connectors.formats import schema_registry
from billhook.connectors.formats.decoder import Decoder, RegistryUnavailable
from billhook.connectors.formats.schema_registry import ABSENT_S, ID_HEADER, with_prefix
from billhook.connectors.records import Layout, Record
from billhook.errors import BadRecord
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


def reason_for(registry, payload):
    [(_, reason, _)] = registry.decode(payload).rejected
    return reason


def test_an_id_that_no_registry_can_have_is_not_asked_for(registry):
    assert "as large as 2147483648" in reason_for(registry, framed(2**31, MAIL, LUNCH))
    assert not registry.requests


def test_an_unknown_id_is_asked_for_once_in_a_while(registry, monkeypatch):
    for _ in range(50):
        assert "nothing at" in reason_for(registry, framed(9, MAIL, LUNCH))
    assert len(registry.requests) == 1
    registry.register(9, MAIL)
    later = time.monotonic() + ABSENT_S + 1
    monkeypatch.setattr(schema_registry, "time", SimpleNamespace(monotonic=lambda: later))
    assert registry.decode(framed(9, MAIL, LUNCH)).records


def test_a_reference_is_found_after_a_soft_delete_and_missed_after_a_hard_one(registry):
    registry.entries["/subjects/mail/versions/1?deleted=true"] = {"schema": json.dumps(MAIL)}
    for version in (1, 2):
        references = [{"subject": "mail", "version": version}]
        registry.register(1 + version, avro_record("Box", mail="Mail"), references=references)
    assert registry.decode(framed(2, MAIL, LUNCH)).records[0][1].features == {"mail": LUNCH}
    assert "nothing at subjects/mail/versions/2" in reason_for(registry, framed(3, MAIL, LUNCH))


def test_a_topics_subject_finds_its_schema_and_references_in_another_context(registry):
    other, references = avro_record("Note", n="long"), [{"subject": "note", "version": 1}]
    registry.entries["/subjects/%3A.team%3Anote/versions/1"] = {"schema": json.dumps(other)}
    registry.entries["/schemas/ids/1?subject=notes-value"] = {
        "schema": json.dumps(avro_record("Box", note="Note")),
        "subject": ":.team:notes-value",
        "references": references,
    }
    [(_, record)] = registry.decode(framed(1, other, {"n": 7}), None, "notes").records
    assert record.features == {"note": {"n": 7}}
    assert registry.decode(framed(1, MAIL, LUNCH), None, "mail").records[0][1].label == "ham"


def test_a_schema_may_be_named_in_a_header(registry):
    guid, body = uuid.UUID(int=7), framed(1, MAIL, LUNCH)[5:]
    registry.entries[f"/schemas/guids/{guid}"] = {"schema": json.dumps(MAIL)}
    for value in (b"\0\0\0\0\1", b"\1" + guid.bytes):
        assert registry.decode(with_prefix(body, [(ID_HEADER, value)])).records[0][1].label == "ham"
        assert with_prefix(b'{"a": 1}', [(ID_HEADER, value)]) == b'{"a": 1}'
    assert "nothing at schemas/guids/" in reason_for(registry, b"\1" + bytes(16) + body)
    for name, words in [(ID_HEADER, "no schema id"), ("apicurio.value.globalId", "Apicurio")]:
        with pytest.raises(BadRecord, match=words):
            with_prefix(body, [(name, b"\7" * 8)])
    registry.outage = (404, {}, {})
    with pytest.raises(RegistryUnavailable):
        registry.decode(b"\1" + b"\2" * 16 + body)


PAIR = avro_record("Pair", n="int")


@pytest.mark.parametrize(
    ("field", "body", "value"),
    [
        ({"type": "string", "default": None}, b"\2a", "a"),
        ({"type": ["null", "int"], "default": "none", "aliases": "b"}, b"\2\4", 2),
        ({"type": {"type": "bytes", "logicalType": "decimal", "scale": 1}}, b"\2\x0f", 1.5),
        ({"type": {"type": "enum", "name": "E", "symbols": ["A"], "default": "Z"}}, b"\0", "A"),
        ({"type": {"type": {"type": "array", "items": "int"}}}, b"\2\2\0", [1]),
        ({"type": avro_record("Two", a=PAIR, b=PAIR)}, b"\2\4", {"a": {"n": 1}, "b": {"n": 2}}),
        ({"type": {"type": "long", "logicalType": "timestamp-millis"}}, b"\xfe" * 8 + b"\1", None),
        ({"type": {"type": "int", "connect.name": "io.debezium.time.Date"}}, b"\2", "1970-01-02"),
        (
            {"type": avro_record("V", scale="int", value="bytes") | {"connect.name": VARIABLE}},
            b"\4\4\x0b\xb7",
            29.99,
        ),
    ],
)
def test_a_schema_needs_only_to_say_how_its_values_are_laid_out(registry, field, body, value):
    registry.register(2, {"type": "record", "name": "R", "fields": [{"name": "a", **field}]})
    assert registry.decode(b"\0\0\0\0\2" + body).records[0][1].features == {"a": value}
