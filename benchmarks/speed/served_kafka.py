"""From Kafka to a model: the daemon, and a plain consumer loop around River's forest."""

import json
import time
from collections import defaultdict
from contextlib import closing
from typing import NamedTuple

import psutil
from kafka import KafkaConsumer, TopicPartition
from river.forest import ARFClassifier

from benchmarks.daemon_load import daemons_for, messages, own_broker, withheld
from tests.faults.harness import balanced

MANY = 32
HEADER = [
    "Tenants",
    "Records a message",
    "Learner",
    "Records a second",
    "Times the loop",
    "Per CPU second",
    "Times the loop",
]


class Timing(NamedTuple):
    records: int
    wall_s: float
    cpu_s: float

    def rates(self):
        return self.records / self.wall_s, self.records / self.cpu_s


def kafka(options):
    records, rows = 40_000 if getattr(options, "quick", False) else 150_000, []
    with own_broker() as broker:
        # The broker's code is cold at first, which would count against whoever went first.
        time_daemon(broker, "kafka", list(messages(10_000, 1, 1)), 10_000)
        for tenants, per_message in [(1, 1), (1, 500), (MANY, 1), (MANY, 500)]:
            values = list(messages(records, tenants, per_message))
            timings = {
                "River loop": time_loop(broker, values, records),
                "billhook, folder": time_daemon(broker, "folder", values, records),
                "billhook, `--state kafka`": time_daemon(broker, "kafka", values, records),
            }
            rows += [
                [tenants, per_message, name, *_cells(timing, timings["River loop"])]
                for name, timing in timings.items()
            ]
    yield "kafka", HEADER, rows


def _cells(timing, peer):
    for rate, peer_rate in zip(timing.rates(), peer.rates(), strict=True):
        yield f"{round(rate, -2):,.0f}"
        yield f"{rate / peer_rate:.1f}"


def time_daemon(broker, state, values, records):
    """Records are durable in the log before they are learned, and checkpoints fall as usual."""

    def cpu_s():
        return sum(psutil.Process(daemon.pid).cpu_times()[:2])

    with (
        withheld(broker, values) as (topic, reveal),
        daemons_for(broker, topic, state) as [daemon],
    ):
        daemon.start()
        balanced([daemon]) if state == "kafka" else daemon.ready()
        reveal()
        started, cpu_before_s = time.monotonic(), cpu_s()
        while sum(each["learned"] for each in daemon.get("/v1/models?digest=false")) < records:
            time.sleep(0.05)
        return Timing(records, time.monotonic() - started, cpu_s() - cpu_before_s)


def time_loop(broker, values, records):
    """One forest for each tenant. It stores nothing, and commits no offsets."""
    forests = defaultdict(lambda: ARFClassifier(n_models=10, seed=0))
    options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
    with (
        withheld(broker, values) as (topic, reveal),
        closing(KafkaConsumer(bootstrap_servers=broker.address, **options)) as consumer,
    ):
        consumer.assign([TopicPartition(topic, 0)])
        consumer.poll(200)
        reveal()
        started, cpu_before_s, learned = time.monotonic(), time.process_time(), 0
        for message in consumer:
            parsed = json.loads(message.value)
            for record in parsed if isinstance(parsed, list) else [parsed]:
                forest, label = forests[record.pop("tenant")], record.pop("label")
                forest.predict_one(record)
                forest.learn_one(record, label)
                learned += 1
            if learned == records:
                break
        return Timing(records, time.monotonic() - started, time.process_time() - cpu_before_s)
