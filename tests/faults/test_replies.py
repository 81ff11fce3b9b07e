"""Replies on the prediction topic, however many and large they are, and however slow the broker."""

import signal
import time
from collections import Counter
from contextlib import closing
from functools import partial

import orjson
import pytest
from kafka.protocol.api_key import ApiKey

from billhook.connectors.kafka import cluster as cluster_module
from billhook.connectors.kafka.access import KafkaAccess
from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.kafka.internals import close_quietly
from billhook.connectors.kafka.positions import Output
from billhook.errors import Unavailable
from tests.faults.harness import produce, read_topic, settle, unique
from tests.faults.oracle import make_records, undisturbed, until
from tests.proxies import Gateway


def replied_ids(broker, topic):
    found = read_topic(broker, topic, isolation_level="read_committed")
    return [orjson.loads(each.value)["id"] for each in found]


def with_classes(reader, count):
    reader.settings["prediction_topic"] = unique("replies")
    labels = [{"x": n % count, "label": f"class {n % count}"} for n in range(2 * count)]
    reader.start().ready().post(labels)
    settle([reader], len(labels))
    return reader


def test_a_kill_inside_one_message_loses_and_repeats_nothing(reader, broker, topic):
    labelled = [each | {"tenant": "other"} for each in make_records(300)]
    mixed = [{"id": n, "x": n % 256} for n in range(3_000)]
    mixed[::10] = labelled
    asked = [str(each["id"]) for each in mixed if "label" not in each]
    with_classes(reader, 256).stop()
    produce(broker, topic, [orjson.dumps([*mixed, 7])], partition=0)
    reader.start(("signal_at", "daemon.ingest.replies:Questions.answer", "after", 8))
    assert reader.wait() == -signal.SIGKILL
    replies = reader.settings["prediction_topic"]
    assert 0 < len(replied_ids(broker, replies)) < len(asked)
    outcome = settle([reader.start()], 512 + 300)
    assert outcome["other"] == undisturbed(labelled)["other"]
    until(lambda: reader.get("/v1/feedback")["late"]["kept"] == len(asked))
    assert replied_ids(broker, replies) == asked
    assert [each["item"] for each in reader.get("/v1/dead-letters")] == [3_000]


def test_a_reply_that_its_topic_cannot_take_is_a_dead_letter(reader, broker, topic):
    replies = broker.create_topic(unique("replies"), configs={"max.message.bytes": "1000"})
    asked = [{"id": f"{n}" * (1_000 if n == 2 else 1), "tenant": "a", "x": n} for n in range(400)]
    produce(broker, topic, asked)
    reader.start(prediction_topic=replies).ready()
    [letter] = until(lambda: reader.get("/v1/dead-letters"), explain=reader.log)
    assert letter["offset"] == 2 and "more than the prediction topic takes" in letter["reason"]
    until(lambda: len(replied_ids(broker, replies)) >= 399, explain=reader.log)
    assert replied_ids(broker, replies) == [each["id"] for each in asked[:2] + asked[3:]]


@pytest.mark.parametrize("wait_s", [0.4, 3])
def test_only_silence_is_a_failure_and_the_error_says_what_is_owed(wait_s, broker, monkeypatch):
    def slowly(kind, request):
        time.sleep(wait_s * (kind == ApiKey.Produce))

    outputs = [Output(broker.create_topic(unique("replies")), b"x" * 200_000, b"key")] * 8
    with (
        Gateway(broker, slowly) as gateway,
        closing(Cluster(KafkaAccess(gateway.address))) as cluster,
    ):
        producer, started = cluster.producer(), time.monotonic()
        monkeypatch.setattr(cluster_module, "TIMEOUT_S", 1)
        send = partial(cluster.within_time, partial(producer.send_all, outputs), producer)
        try:
            if wait_s < 1:
                send()
                assert time.monotonic() - started > 3
            else:
                with pytest.raises(Unavailable, match="in 1 s; 8 messages are unconfirmed"):
                    send()
        finally:
            close_quietly(producer)


@pytest.mark.chaos
@pytest.mark.parametrize("reader", ["folder", "kafka"], indirect=True)
def test_one_message_of_many_questions_on_many_classes_is_answered_once(reader, broker, topic):
    with_classes(reader, 256)
    produce(broker, topic, [b"\n".join(b'{"id":%d,"x":1}' % n for n in range(20_000))])
    until(lambda: reader.get("/v1/feedback")["late"]["kept"] == 20_000, 300, reader.log)
    counts = Counter(replied_ids(broker, reader.settings["prediction_topic"]))
    assert (len(counts), max(counts.values())) == (20_000, 1)
    assert "input:" not in reader.log()
