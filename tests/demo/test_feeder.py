import threading
from contextlib import closing

import orjson
import pytest
from kafka import KafkaConsumer, TopicPartition

from billhook.connectors.kafka.access import KafkaAccess
from billhook.connectors.senders import KafkaSender, SendFailed
from billhook.demo.feeder import feed_kafka
from tests.faults.harness import unique


class OneTick(threading.Event):
    def wait(self, timeout=None):
        self.set()


def messages_in(broker, topic):
    with closing(KafkaConsumer(bootstrap_servers=broker.address, consumer_timeout_ms=30_000)) as c:
        partition = TopicPartition(topic, 0)
        c.assign([partition])
        c.seek(partition, 0)
        return [next(c) for _ in range(c.end_offsets([partition])[partition])]


def test_a_restarted_feeder_repeats_nothing_even_after_an_unconfirmed_send(broker, monkeypatch):
    topic, send = unique("demo"), KafkaSender.send

    def feed():
        feed_kafka(KafkaAccess(kafka=broker.address), topic, 160, OneTick(), print)

    def send_unconfirmed(sender, batch):
        send(sender, batch)
        raise SendFailed("no answer")

    feed()
    with monkeypatch.context() as patch, pytest.raises(SendFailed):
        patch.setattr(KafkaSender, "send", send_unconfirmed)
        feed()
    feed()

    messages = messages_in(broker, topic)
    assert len({message.value for message in messages}) == len(messages) == 50 + 40 + 50
    assert all(orjson.loads(each.value)["tenant"] == each.key.decode() for each in messages)
    assert {message.key for message in messages} == {b"generated-mail", b"spambase"}
