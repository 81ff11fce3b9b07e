"""Topics as other systems write them, through a real broker to the daemon's model."""

import json
from base64 import b64decode
from contextlib import closing

import pytest
from kafka import KafkaProducer

from billhook.cli import main
from tests.daemon.embedded import running
from tests.faults.oracle import SMALL_MODEL, make_records, undisturbed, until
from tests.inputs.test_agreement import write_csv
from tests.registry import MockRegistry, avro_record, framed, serving

RECORDS = make_records(200)
TEXTS = [json.dumps(record).encode() for record in RECORDS]


def produce(broker, topic, values, **options):
    with closing(KafkaProducer(bootstrap_servers=broker.address, linger_ms=50, **options)) as out:
        for value in values:
            out.send(topic, value, b"key")


def has_learned(client, records=RECORDS, settings=SMALL_MODEL):
    expected = undisturbed(records, settings)
    return until(lambda: client.outcome() == expected, explain=lambda: str(client.outcome()))


def counted(client, outcome):
    lines = client.get("/metrics").text.splitlines()
    [line] = (x for x in lines if x.startswith("billhook_records_total") and f'"{outcome}"' in x)
    return float(line.split()[-1])


def test_every_codec_is_read(broker, tmp_path):
    topic = broker.create_topic("codecs")
    for n, codec in enumerate(("gzip", "snappy", "lz4", "zstd")):
        produce(broker, topic, TEXTS[50 * n : 50 * (n + 1)], compression_type=codec)
    with running(tmp_path, kafka=broker.address, topic=topic) as client:
        assert has_learned(client)


def test_tombstones_are_counted_and_bad_messages_kept_with_their_place(broker, tmp_path):
    bad = [b"{oops", b'{"a": "\xff"}', b"42", b'{"a":' * 99 + b"1" + b"}" * 99, b"\0\0\0\0\1avro"]
    bad.append(b'{"schema": {}, "payload": %s}' % TEXTS[0])
    topic = broker.create_topic("untidy")
    produce(broker, topic, [*TEXTS[:100], *bad, None, b"", *TEXTS[100:]])
    with running(tmp_path, kafka=broker.address, topic=topic) as client:
        assert has_learned(client)
        letters = client.get("/v1/dead-letters").json()
        assert {x["offset"]: b64decode(x["payload"]) for x in letters} == dict(enumerate(bad, 100))
        assert counted(client, "skipped") == 2


@pytest.mark.parametrize("wrapper", ["connect", "debezium"])
def test_a_wrapper_is_one_setting(broker, tmp_path, wrapper):
    rows = [*RECORDS[:9], None, *RECORDS[9:]]
    if wrapper == "debezium":
        rows = [{"before": None, "after": row, "op": "c" if row else "d"} for row in rows]
    topic = broker.create_topic(wrapper)
    produce(broker, topic, [json.dumps({"schema": {}, "payload": row}).encode() for row in rows])
    with running(tmp_path, kafka=broker.address, topic=topic, wrapper=wrapper) as client:
        assert has_learned(client)
        assert counted(client, "skipped") == 1


def test_avro_waits_for_its_registry_and_loses_nothing(broker, tmp_path):
    schema = avro_record(
        "Row", id=["null", "long"], tenant="string", x="double", y="double", label="string"
    )
    registry, topic = MockRegistry(), broker.create_topic("avro")
    registry.register(7, schema)
    registry.outage = (503, {}, {})
    produce(broker, topic, TEXTS[:50] + [framed(7, schema, record) for record in RECORDS[50:]])
    with (
        serving(registry) as url,
        running(tmp_path, False, kafka=broker.address, topic=topic, schema_registry=url) as client,
    ):
        until(lambda: "Schema Registry" in client.get("/readyz").text)
        registry.outage = None
        assert has_learned(client)
        assert client.get("/v1/dead-letters").json() == []


def test_the_paper_s_preset_learns_a_sent_file_as_the_library_does(broker, tmp_path):
    records, topic = make_records(1200), broker.create_topic("paper", 2)
    write_csv(records, tmp_path / "data.csv")
    destination = ["--kafka", broker.address, "--topic", topic]
    assert main(["send", str(tmp_path / "data.csv"), *destination]) == 0
    flags = {"kafka": broker.address, "topic": topic, "preset": "paper", "threshold": 0.5}
    with running(tmp_path / "state", **flags) as client:
        assert has_learned(client, records, SMALL_MODEL | {"preset": "paper"})
        answers = client.post("/v1/predict", json=[{"x": 0.9, "y": 0.9}, {"x": 0.1, "y": 0.1}])
        assert [each["label"] for each in answers.json()] == ["spam", "ham"]
