"""Generated traffic for the daemon's benchmarks: ten numbers and a drifting label."""

import threading
from contextlib import closing, contextmanager
from itertools import cycle

import numpy as np
import orjson
from kafka import KafkaProducer

FEATURES = [f"f{number}" for number in range(10)]


def messages(count, tenants, per_message):
    """Yield `count` records as Kafka messages. The rule turns slowly, and 5% of labels flip."""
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
    tuned = {"linger_ms": 50, "batch_size": 2**18, "compression_type": "lz4"}
    return closing(KafkaProducer(bootstrap_servers=broker.address, **tuned, **options))


def fill(producer, topic, values, partitions):
    for number, (value, partition) in enumerate(zip(values, cycle(range(partitions)))):
        producer.send(topic, value, partition=partition)
        if number % 2_000 == 0:  # The producer's own queue has no bound.
            producer.flush()
    producer.flush()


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
