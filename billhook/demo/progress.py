"""How much of the demo's data a topic has been sent, kept in Kafka beside that topic."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import orjson
from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import TopicAlreadyExistsError

from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.kafka.internals import close_quietly
from billhook.errors import BillhookError

FORMAT = 1


class Progress:
    """Records are counted before they are sent, so a crash may skip a batch but repeats none."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster = cluster
        self._topic = f"{topic}.demo-progress"
        cluster.administer(self._create)
        self.played = Counter(self._read_last())
        self._producer = cluster.producer()

    def _create(self, admin: KafkaAdminClient) -> None:
        # Compacted, so the last count outlives the records that it counts.
        configs = {"cleanup.policy": "compact", "segment.bytes": str(2**24)}
        with suppress(TopicAlreadyExistsError):
            topic = {"num_partitions": 1, "configs": configs}
            admin.create_topics({self._topic: topic}, wait_for_metadata=True)

    def _read_last(self) -> dict[str, int]:
        partition = TopicPartition(self._topic, 0)
        consumer = self._cluster.consumer()

        def read() -> bytes | None:
            consumer.assign([partition])
            if not (end := consumer.end_offsets([partition])[partition]):
                return None
            consumer.seek(partition, end - 1)
            return next(consumer).value or b""

        try:
            stored = self._cluster.within_time(read)
        finally:
            close_quietly(consumer)
        return {} if stored is None else self._parse(stored)

    def _parse(self, stored: bytes) -> dict[str, int]:
        with suppress(orjson.JSONDecodeError):
            match orjson.loads(stored):
                case {"format": found, "played": dict(played)} if found == FORMAT:
                    return played
        raise BillhookError(f"this release did not write {self._topic!r}; feed another --topic")

    def count(self, tenants: Iterable[str]) -> None:
        """Add one record for each name, and return once Kafka has the new counts."""
        self.played.update(tenants)
        value = orjson.dumps({"format": FORMAT, "played": self.played})

        def write() -> None:
            sent = self._producer.send(self._topic, value, b"progress")
            self._producer.flush()
            sent.get()

        self._cluster.within_time(write)

    def close(self) -> None:
        close_quietly(self._producer)
