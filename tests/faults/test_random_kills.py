"""kill -9 at random moments, while records arrive by Kafka and by HTTP."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import orjson
import pytest
from kafka import KafkaProducer

from tests.faults.harness import assert_exactly_once, post_until_accepted
from tests.faults.oracle import make_records, until


@contextmanager
def traffic(broker, topic, daemons):
    """Yield the list of all that is sent. Each tenant has one source, so its order is known."""
    sent, done = [], threading.Event()

    def by_kafka():
        with closing(KafkaProducer(bootstrap_servers=broker.address, linger_ms=5)) as producer:
            while not done.wait(0.05):
                for record in make_records(25, tenants=24, first=len(sent)):
                    producer.send(topic, orjson.dumps(record), record["tenant"].encode())
                    sent.append(record)

    def by_http():
        while not done.wait(0.05):
            batch = make_records(25, tenants=3, seed=1, first=len(sent))
            batch = [each | {"tenant": f"http-{each['tenant']}"} for each in batch]
            post_until_accepted(daemons, batch)
            sent.extend(batch)

    with ThreadPoolExecutor(2) as threads:
        feeders = [threads.submit(by_kafka), threads.submit(by_http)]
        try:
            yield sent
        finally:
            done.set()
    for feeder in feeders:
        feeder.result()


def has_learned(daemon):
    return daemon.get("/healthz") and daemon.metric("billhook_records_total", outcome="learned")


@pytest.mark.parametrize("kills", [4, pytest.param(200, marks=pytest.mark.chaos)])
def test_random_kills_on_one_machine(kills, fleet, broker, topic):
    rng = random.Random(kills)
    daemon = fleet.one(kafka=broker.address, topic=topic, checkpoint_interval_s=0.1).start()
    with traffic(broker, topic, [daemon]) as sent:
        for _ in range(kills):
            if rng.random() < 0.8:  # The other kills fall during start-up and restore.
                until(lambda: has_learned(daemon), explain=daemon.log)
            time.sleep(rng.uniform(0, 0.6))
            daemon.kill()
            daemon.start()
    assert_exactly_once([daemon], sent)
    print(f"{kills} kills, {len(sent):,} records")


@pytest.mark.chaos
def test_random_kills_in_a_group_of_three(fleet, broker, topic, kills=50):
    rng = random.Random(kills)
    daemons = [each.start() for each in fleet.group(3, broker, topic=topic, shards=6)]
    with traffic(broker, topic, daemons) as sent:
        for _ in range(kills):
            victim = rng.choice(daemons)
            if rng.random() < 0.8:  # The other kills may fall during a rebalance.
                until(lambda victim=victim: has_learned(victim), 120, victim.log)
            time.sleep(rng.uniform(0, 1))
            victim.kill()
            time.sleep(rng.choice([0, 0, 4]))
            victim.start()
    assert_exactly_once(daemons, sent)
    print(f"{kills} kills, {len(sent):,} records")
