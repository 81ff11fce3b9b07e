"""kafka-python clients with the settings that exactly-once needs, and calls that cannot hang."""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError, UnknownTopicOrPartitionError, for_code

from billhook.connectors.kafka.access import KafkaAccess
from billhook.connectors.kafka.internals import (
    Unpack,
    close_quietly,
    connect,
    connection_failures,
    read_batches_with,
)
from billhook.errors import Unavailable

TIMEOUT_S = 15.0
T = TypeVar("T")


class Topic(NamedTuple):
    id: str
    partitions: int


class Patience:
    """Polls that last longer once nothing has come for a while, so that idling costs little."""

    def __init__(self) -> None:
        self._empty_polls = 0

    @property
    def idle(self) -> bool:
        return self._empty_polls >= 10

    def poll(self, consumer: KafkaConsumer) -> dict[TopicPartition, list[Any]]:
        fetched = consumer.poll(1000 if self.idle else 200)
        self._empty_polls = 0 if fetched else self._empty_polls + 1
        return fetched


class Cluster:
    def __init__(self, access: KafkaAccess) -> None:
        self._access = access
        self._admin: KafkaAdminClient | None = None
        self._admin_lock = threading.Lock()

    def consumer(self, unpack: Unpack | None = None, /, **options: Any) -> KafkaConsumer:
        exact = {
            "isolation_level": "read_committed",
            "enable_auto_commit": False,
            "auto_offset_reset": "none",
            "metrics_enabled": False,
        }
        consumer = self._connect(KafkaConsumer, exact | options)
        read_batches_with(consumer, unpack)
        return consumer

    def producer(self, **options: Any) -> KafkaProducer:
        exact = {
            "enable_idempotence": True,
            "metrics_enabled": False,
            "compression_type": "lz4",
            "max_block_ms": 1000 * TIMEOUT_S,
        }
        return self._connect(KafkaProducer, exact | options)

    def _connect(self, kind: Callable[..., T], options: dict[str, Any]) -> T:
        common = {
            "client_id": "billhook",
            "bootstrap_timeout_ms": 5000,
            "reconnect_backoff_max_ms": 1000,
        }
        try:
            with connection_failures() as causes:
                return connect(kind, self._access.client_options() | common | options)
        except KafkaError as error:
            raise self._unavailable(causes[0] if causes else error) from None

    def within_time(self, work: Callable[[], T], timeout_s: float = TIMEOUT_S) -> T:
        """Run `work` on a thread of its own, since several client calls take no timeout."""
        result: Future[T] = Future()

        def run() -> None:
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        try:
            return result.result(timeout_s)
        except TimeoutError:
            raise self._unavailable(f"no answer in {timeout_s:.0f} s") from None
        except KafkaError as error:
            raise self._unavailable(error) from None

    def _unavailable(self, cause: object) -> Unavailable:
        return Unavailable(f"Kafka at {self._access.kafka}: {cause}")

    def administer(self, work: Callable[[KafkaAdminClient], T]) -> T:
        """Call `work` with the shared admin client, which is replaced after any failure."""
        with self._admin_lock:
            if self._admin is None:
                self._admin = self._connect(KafkaAdminClient, {})
            admin = self._admin
        try:
            return self.within_time(lambda: work(admin))
        except Unavailable:
            with self._admin_lock:
                if self._admin is admin:
                    self._admin = None
            close_quietly(admin)
            raise

    def describe(self, names: Collection[str]) -> dict[str, Topic]:
        """Describe those of the topics that exist."""
        found = {}
        for topic in self.administer(lambda admin: admin.describe_topics(list(names))):
            if topic["error_code"] == 0:
                found[topic["name"]] = Topic(str(topic.get("topic_id")), len(topic["partitions"]))
            elif topic["error_code"] != UnknownTopicOrPartitionError.errno:
                cause = for_code(topic["error_code"]).__name__
                raise self._unavailable(f"{cause} on topic {topic['name']!r}")
        return found

    def offsets(self, partitions: Collection[TopicPartition], at: int) -> dict[TopicPartition, int]:
        """Look up committed data by `OffsetSpec` or by time; -1 means that none is so late."""
        wanted = dict.fromkeys(partitions, at)
        if not wanted:
            return {}
        found = self.administer(
            lambda admin: admin.list_partition_offsets(wanted, "read_committed")
        )
        return {partition: each.offset for partition, each in found.items()}

    def group_offsets(self, group: str) -> dict[TopicPartition, int]:
        found = self.administer(lambda admin: admin.list_group_offsets(group))[group]
        return {partition: each.offset for partition, each in found.items() if each.offset >= 0}

    def close(self) -> None:
        if self._admin:
            close_quietly(self._admin)
