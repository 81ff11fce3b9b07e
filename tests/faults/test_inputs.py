"""Input topics as they really are: absent, growing, expiring, aborted and faster than learning."""

import random
import time
from base64 import b64decode
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

import orjson
import pytest
from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import NoError

from billhook.connectors.kafka.batches import MAX_BATCH_BYTES
from tests.faults.harness import assert_exactly_once, produce, read_topic, unique
from tests.faults.oracle import make_records, until
from tests.registry import MockRegistry, avro_record, framed, serving


@pytest.mark.parametrize("reader", ["folder", "kafka"], indirect=True)
def test_an_absent_topic_is_named_awaited_and_never_created(reader, broker, topic):
    late, records = unique("late"), make_records(400, tenants=2)
    produce(broker, topic, records[:200])
    reader.start(topic=f"{topic},{late}").complains(f"waiting for topic '{late}'")
    until(lambda: reader.learned() == 200, explain=reader.log)
    with closing(broker.admin()) as admin:
        assert late not in admin.list_topics() and late in reader.log()
    produce(broker, broker.create_topic(late), records[200:])
    assert_exactly_once([reader], records)


def test_aborted_upstream_transactions_are_not_learned_and_added_partitions_are(
    reader, broker, topic
):
    records = make_records(300)
    upstream = KafkaProducer(bootstrap_servers=broker.address, transactional_id=unique("up"))
    with closing(upstream):
        upstream.init_transactions()
        reader.start()
        for part, commit in [(records[:100], True), (records, False), (records[100:200], True)]:
            upstream.begin_transaction()
            for record in part:
                upstream.send(topic, orjson.dumps(record), partition=0)
            upstream.flush()
            upstream.commit_transaction() if commit else upstream.abort_transaction()
    assert_exactly_once([reader], records[:200])
    with closing(broker.admin()) as admin:
        admin.create_partitions({topic: 4})
        until(lambda: len(admin.describe_topics([topic])[0]["partitions"]) == 4)
        produce(broker, topic, records[200:], partition=3)
        assert_exactly_once([reader], records)
        group, last = reader.settings["group"], TopicPartition(topic, 3)
        until(lambda: admin.list_group_offsets(group)[group].get(last, [0])[0] == 100)
    until(lambda: reader.metric("billhook_consumer_lag") == 0)


def test_catching_up_merges_partitions_by_time_from_the_start_time(fleet, broker, topic):
    records, now_ms = make_records(6_000), int(time.time()) * 1000
    with closing(KafkaProducer(bootstrap_servers=broker.address, linger_ms=50)) as producer:
        for number, record in enumerate(records):
            # Padding makes one partition take several fetches.
            partition = 0 if number % 5 else 1 + number % 2
            value = orjson.dumps(record) + b" " * 1000 * (partition == 0)
            producer.send(topic, value, partition=partition, timestamp_ms=now_ms - 7_000 + number)
    start = datetime.fromtimestamp(now_ms / 1000 - 6, UTC).isoformat()
    daemon = fleet.one(kafka=broker.address, topic=topic, start=start).start()
    assert_exactly_once([daemon], records[1_000:])


@pytest.mark.parametrize("loss", ["expired", "created again"])
def test_lost_input_stops_the_reader_until_the_loss_is_accepted(loss, reader, broker, topic):
    records = make_records(500)
    produce(broker, topic, records[:100], partition=0)
    assert_exactly_once([reader.start()], records[:100])
    with closing(broker.admin()) as admin:
        if loss == "expired":
            reader.stop()
            produce(broker, topic, records[100:], partition=0)
            admin.delete_records({TopicPartition(topic, 0): 200})
            reader.start()
        else:
            admin.delete_topics([topic])
            until(lambda: topic not in admin.list_topics())
            produce(broker, broker.create_topic(topic, 3), records[200:], partition=0)
    reader.complains(loss)
    assert "--accept-loss" in reader.log()
    until(lambda: reader.learned() == 100, explain=reader.log)
    reader.stop()
    assert_exactly_once([reader.start(accept_loss=True)], records[:100] + records[200:])


def test_bad_messages_become_dead_letters_once_with_position_and_bytes(reader, broker, topic):
    good, letters_topic = make_records(3), unique("letters")
    chunk = b"[%s, 7]" % orjson.dumps(good[1])
    messages = [good[0], b"\xff{", None, chunk, b'{"x":  1}', good[2]]
    produce(broker, topic, messages, partition=1)
    assert_exactly_once([reader.start(dead_letter_topic=letters_topic)], good)
    assert reader.metric("billhook_records_total", outcome="skipped") == 1
    reader.stop()
    letters = reader.start(dead_letter_topic=letters_topic).ready().get("/v1/dead-letters")
    found = [(e["source"], e["offset"], e["item"], b64decode(e["payload"])) for e in letters]
    source = f"kafka:{topic}/1"
    assert found == [(source, 1, 0, b"\xff{"), (source, 3, 1, b"7"), (source, 4, 0, b'{"x":  1}')]
    assert "no label" in letters[2]["reason"]
    copies = read_topic(broker, letters_topic)
    sent = [(m.key.decode(), m.value, dict(m.headers)["billhook.reason"]) for m in copies]
    assert sent == [(e["id"], b64decode(e["payload"]), e["reason"].encode()) for e in letters]


def test_a_fast_topic_is_paused_and_leaves_room_for_requests(reader, broker, topic):
    records = make_records(30_000)
    chunks = [orjson.dumps(records[at : at + 100]) for at in range(0, len(records), 100)]
    reader.start(("delay", "daemon.tenants.tenant:Tenant.learn", 600), max_backlog=20_000).ready()
    produce(broker, topic, chunks)
    until(lambda: reader.metric("billhook_backlog_records") >= 5_000)
    until(lambda: reader.metric("billhook_consumer_lag") > 0)
    time.sleep(1)
    assert reader.metric("billhook_backlog_records") <= 10_000
    statuses = [reader.post(records[:5_000]).status_code for _ in range(4)]
    assert statuses[:2] == [200, 200] and statuses[-1] == 429


def grow(broker, topic, partitions):
    with closing(broker.admin()) as admin:
        admin.create_partitions({topic: partitions})
        until(lambda: len(admin.describe_topics([topic])[0]["partitions"]) == partitions)


def test_start_places_a_topic_once_and_a_partition_added_later_is_read_whole(reader, broker, topic):
    records = make_records(130)
    produce(broker, topic, records[:20], partition=1)
    reader.start(start="latest").ready()
    produce(broker, topic, records[20:80], partition=0)
    assert_exactly_once([reader], records[20:80])
    reader.stop()
    grow(broker, topic, 4)
    produce(broker, topic, records[80:], partition=3)
    assert_exactly_once([reader.start(start="latest")], records[20:])


def test_a_groups_offset_that_has_expired_is_a_loss_and_shows_as_lag(reader, broker, topic):
    records, at = make_records(90), TopicPartition(topic, 1)
    produce(broker, topic, records, partition=1)
    with closing(broker.admin()) as admin:
        commit = partial(admin.alter_group_offsets, reader.settings["group"])
        until(lambda: commit({at: OffsetAndMetadata(10, "", -1)})[at] is NoError)
        admin.delete_records({at: 30})
    reader.start(start="group").complains(f"offsets 10 to 29 of topic '{topic}' partition 1")
    until(lambda: reader.metric("billhook_consumer_lag") == 80)


def test_a_topic_created_again_with_fewer_partitions_may_grow_back(reader, broker, topic):
    records = make_records(150)
    produce(broker, topic, records[:50], partition=2)
    assert_exactly_once([reader.start()], records[:50])
    reader.stop()
    with closing(broker.admin()) as admin:
        admin.delete_topics([topic])
        until(lambda: topic not in admin.list_topics())
    produce(broker, broker.create_topic(topic, 1), records[50:100])
    assert_exactly_once([reader.start(accept_loss=True)], records[:100])
    reader.stop()
    grow(broker, topic, 3)
    produce(broker, topic, records[100:], partition=2)
    assert_exactly_once([reader.start()], records)


class NotUtf8(str):
    def encode(self, *options):
        return b"\xff" * len(self)


def test_no_header_name_or_compressed_size_stops_the_input(reader, broker, topic):
    records = make_records(20)
    produce(broker, topic, records[:1], partition=0, headers=[(NotUtf8("name"), b"value")])
    options = {"compression_type": "zstd", "max_request_size": 2**28}
    with closing(KafkaProducer(bootstrap_servers=broker.address, **options)) as producer:
        producer.send(topic, b" " * (MAX_BATCH_BYTES + 1), partition=0).get()
    produce(broker, topic, records[1:], partition=0, headers=[(NotUtf8("name"), b"value")])
    assert_exactly_once([reader.start()], records)
    [letter] = until(lambda: reader.get("/v1/dead-letters"))
    assert letter["offset"] == 1 and "more than 128 MiB once decompressed" in letter["reason"]


def test_stuck_input_names_its_offset_and_an_operator_can_skip_it(reader, broker, topic):
    records, registry = make_records(9), MockRegistry()
    schema = avro_record("Row", x="double", y="double", label="string")
    stuck = framed(1, schema, records[4])
    produce(broker, topic, [*records[:4], stuck, *records[5:]], partition=1)
    registry.outage = (500, {}, {})
    with serving(registry) as reader.settings["schema_registry"]:
        reader.start().complains(f"start with --skip-offset {topic}/1@4")
        until(lambda: reader.learned() == 4)
        until(lambda: reader.metric("billhook_consumer_lag") == 5)
        produce(broker, topic, [b""] * 10, partition=2)
        until(lambda: reader.metric("billhook_consumer_lag") == 15)
        reader.stop()
        reader.start(skip_offset=f"{topic}/1@4,{topic}/1@6")
        learned = records[:4] + records[5:6] + records[7:]
        assert_exactly_once([reader], learned)
        letters = reader.get("/v1/dead-letters")
        assert [each["offset"] for each in letters] == [4, 6]
        assert b64decode(letters[0]["payload"]) == stuck and "operator" in letters[0]["reason"]
        registry.outage = None
        registry.register(1, schema)
        assert reader.http.post("/v1/dead-letters/resend", json={"ids": None}).json()["resent"] == 2
        assert_exactly_once([reader], [*learned, records[4], records[6]])


def test_a_batch_that_the_brokers_disk_damaged_is_named_and_can_be_skipped(fleet, broker, topic):
    records = make_records(3)
    for record in records:
        produce(broker, topic, [record], partition=0)
    [segment] = (broker.folder / "data" / f"{topic}-0").glob("*.log")
    with segment.open("r+b") as file:
        file.seek(file.read().index(orjson.dumps(records[1])) + 2)
        file.write(b"!")
    daemon = fleet.one(kafka=broker.address, topic=topic).start()
    daemon.complains("offsets 1 to 1 does not match its checksum; to set it aside, start with")
    daemon.stop()
    assert_exactly_once([daemon.start(skip_offset=f"{topic}/0@1")], records[::2])


def test_a_dead_letter_is_cut_to_what_its_topic_takes(fleet, broker, topic):
    letters = broker.create_topic(unique("letters"), configs={"max.message.bytes": "3000"})
    noise = random.Random(0).randbytes(50_000)
    produce(broker, topic, [b"x" + noise] * 5, partition=0, headers=[("id", noise)])
    daemon = fleet.one(kafka=broker.address, topic=topic, dead_letter_topic=letters).start()
    until(lambda: len(read_topic(broker, letters)) >= 5, explain=daemon.log)
    for copy in read_topic(broker, letters):
        assert 2_000 < len(copy.value) < 3_000 and ("billhook.size", b"50001") in copy.headers
