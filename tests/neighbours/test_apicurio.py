"""Avro whose schemas are in a real registry."""

import json

import httpx
import pytest

from tests.faults.harness import assert_exactly_once, produce, unique
from tests.faults.oracle import make_records, until
from tests.neighbours.servers import apicurio
from tests.registry import avro_record, framed

pytestmark = pytest.mark.chaos


def register(url, subject, schema, **more):
    body = {"schema": json.dumps(schema), **more}
    answer = httpx.post(
        f"{url}/subjects/{subject}/versions", json=body, trust_env=False, timeout=60
    )
    assert answer.is_success, answer.text
    return answer.json()["id"]


def test_evolved_and_referring_schemas_are_read_and_an_unknown_id_is_set_aside(
    fleet, broker, tmp_path
):
    topic, records = broker.create_topic(unique("input")), make_records(150)
    label = {"type": "enum", "name": "Label", "symbols": ["ham", "spam"]}
    fields = {"id": ["null", "long"], "tenant": "string", "x": "double", "y": "double"}
    first = avro_record("Point", **fields, label="string")
    second = avro_record("Point", label="string", **fields)
    third = avro_record("Point", **fields, label="Label")
    whole = avro_record("Point", **fields, label=label)
    with apicurio(tmp_path) as url:
        register(url, "label", label)
        reference = {"name": "Label", "subject": "label", "version": 1}
        ids = [
            register(url, f"{topic}-value", first),
            register(url, f"{topic}-value", second),
            register(url, "referring", third, references=[reference]),
        ]
        writers = [*zip(ids, (first, second, whole), strict=True)]
        messages = [framed(*writers[n % 3], each) for n, each in enumerate(records)]
        produce(broker, topic, [*messages[:70], framed(999, first, records[0]), *messages[70:]])
        daemon = fleet.one(kafka=broker.address, topic=topic, schema_registry=url).start()
        assert_exactly_once([daemon], records)
        [letter] = until(lambda: daemon.get("/v1/dead-letters"))
        assert letter["offset"] == 70 and "has nothing at schemas/ids/999" in letter["reason"]
