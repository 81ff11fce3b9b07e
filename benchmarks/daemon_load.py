"""What the daemon's benchmarks share: a broker, daemons, and generated traffic for them."""

import tempfile
import threading
from contextlib import closing, contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np
import orjson
from kafka import KafkaProducer

from billhook.daemon.settings import Settings
from tests.broker import Broker
from tests.faults.harness import Fleet, unique

PARTITIONS = 4
FEATURES = [f"f{number}" for number in range(10)]


@contextmanager
def own_broker(settings=None):
    with tempfile.TemporaryDirectory() as folder, Broker(folder, settings=settings) as broker:
        yield broker


@contextmanager
def daemons_for(broker, topic, state, count=1, **settings):
    """Daemons with default settings, not yet started."""
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder), settings) as fleet:
        if state == "kafka":
            yield fleet.group(count, broker, topic=topic, shards=Settings.shards)
        else:
            yield [fleet.one(kafka=broker.address, topic=topic)]


def messages(count, tenants, per_message):
    """Yield `count` records of ten numbers as messages. The rule drifts, and 5% of labels flip."""
    rng, rule = np.random.default_rng(0), np.ones(len(FEATURES))
    for start in range(0, count, 500):
        rule += rng.normal(0, 0.05, rule.shape)
        table = rng.normal(size=(min(500, count - start), len(FEATURES))).round(3)
        labels = (table @ rule > 0) ^ (rng.random(len(table)) < 0.05)
        owners = rng.integers(tenants, size=len(table)).tolist()
        records = [
            dict(zip(FEATURES, row, strict=True), tenant=f"t{owner}", label=label)
            for row, owner, label in zip(table.tolist(), owners, labels.tolist(), strict=True)
        ]
        for at in range(0, len(records), per_message):
            yield orjson.dumps(records[at : at + per_message] if per_message > 1 else records[at])


def producer_for(broker, **options):
    tuned = {"linger_ms": 50, "compression_type": "lz4"}
    return closing(KafkaProducer(bootstrap_servers=broker.address, **tuned, **options))


def fill(producer, topic, values, partitions):
    for number, (value, partition) in enumerate(zip(values, cycle(range(partitions)))):
        producer.send(topic, value, partition=partition)
        if number % 2_000 == 0:  # The producer's own queue has no bound.
            producer.flush()
    producer.flush()


@contextmanager
def withheld(broker, values):
    """Yield a topic and what reveals all its messages at once, so that no producer is timed.

    It has one partition, so that every reader meets the records in the same order.
    """
    topic = broker.create_topic(unique("speed"))
    with producer_for(broker, transactional_id=topic, transaction_timeout_ms=600_000) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        fill(producer, topic, values, 1)
        yield topic, producer.commit_transaction


@contextmanager
def steady_traffic(broker, topic, tenants, per_second):
    done = threading.Event()

    def feed():
        with producer_for(broker) as producer:
            for value in messages(10**9, tenants, 500):
                producer.send(topic, value)
                if done.wait(500 / per_second):
                    return

    thread = threading.Thread(target=feed)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
