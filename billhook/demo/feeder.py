"""Feeds the demo's data to a Kafka topic, going on where the last feeder stopped."""

import threading
from collections.abc import Callable
from contextlib import closing

from billhook.connectors.json_text import to_json
from billhook.connectors.kafka.access import KafkaAccess
from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.records import Layout, Record, write_record
from billhook.connectors.senders import KafkaSender, Outgoing, SendFailed
from billhook.demo.feeds import builtin_feeds, play
from billhook.demo.progress import Progress

TIMEOUT_S = 30


def feed_kafka(
    access: KafkaAccess,
    topic: str,
    rate: float,
    stopping: threading.Event,
    tell: Callable[[str], None],
) -> None:
    wire = Layout()

    def deliver(batch: list[Record]) -> None:
        progress.count(record.tenant for record in batch)
        messages = [Outgoing(0, each.tenant, to_json(write_record(each, wire))) for each in batch]
        if refused := sender.send(messages):
            raise SendFailed(refused[0][1])

    with (
        closing(KafkaSender(access, topic, create=True, timeout_s=TIMEOUT_S)) as sender,
        closing(Cluster(access)) as cluster,
        closing(Progress(cluster, topic)) as progress,
    ):
        tell(f"feeding topic {topic!r}, which has had {progress.played.total():,} demo records")
        play(builtin_feeds(progress.played), deliver, rate, stopping, tell)
