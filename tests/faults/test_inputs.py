"""Input topics as they really are: absent, growing, expiring, aborted and faster than learning."""

import time
from base64 import b64decode
from contextlib import closing
from datetime import UTC, datetime

import orjson
import pytest
from kafka import KafkaProducer, TopicPartition

from tests.faults.harness import assert_exactly_once, produce, read_topic, unique
from tests.faults.oracle import make_records, until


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
