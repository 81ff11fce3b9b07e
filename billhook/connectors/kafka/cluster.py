"""kafka-python clients with the settings that exactly-once needs, and calls that cannot hang."""

import logging
import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import (
    InvalidProducerIdMappingError,
    KafkaError,
    UnknownTopicOrPartitionError,
    UnsupportedCompressionTypeError,
    UnsupportedForMessageFormatError,
    for_code,
)

from billhook.connectors.kafka.access import CODECS, KafkaAccess
from billhook.connectors.kafka.internals import (
    Unpack,
    close_quietly,
    connect,
    connection_failures,
    read_batches_with,
)
from billhook.connectors.kafka.positions import NO_ID
from billhook.connectors.kafka.producer import Producer
from billhook.errors import Unavailable

TIMEOUT_S = 15
"""How long the broker may be silent."""
USUAL_MESSAGE_BYTES = 2**20

_COMMON: dict[str, Any] = {
    "client_id": "billhook",
    "bootstrap_timeout_ms": 5000,
    "reconnect_backoff_max_ms": 1000,
}
_REFUSED_CODEC = UnsupportedCompressionTypeError, UnsupportedForMessageFormatError

log = logging.getLogger("billhook")


class NeedsNewProducer(Unavailable):
    """The broker refused a producer for a reason that will not apply to the next one."""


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
        self._access, self._codec = access, access.kafka_compression
        self._answered = ""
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

    def producer(self, **options: Any) -> Producer:
        exact = {
            "enable_idempotence": True,
            "metrics_enabled": False,
            "compression_type": None if self._codec == "none" else self._codec,
            "max_block_ms": 1000 * TIMEOUT_S,
        }
        return self._connect(Producer, exact | options)

    def _connect[T](self, kind: Callable[..., T], options: dict[str, Any]) -> T:
        """Try the bootstrap servers in turn, from the one that last answered.

        Given several, kafka-python picks one at random, and a silent one takes all of its time.
        """
        options = self._access.client_options() | _COMMON | options
        servers, failures = options["bootstrap_servers"], []
        first = servers.index(self._answered) if self._answered in servers else 0
        for server in servers[first:] + servers[:first]:
            try:
                with connection_failures() as causes:
                    client = connect(kind, options | {"bootstrap_servers": [server]})
            except KafkaError as error:
                failures.append(causes[0] if causes else error)
            else:
                self._answered = server
                return client
        raise self._unavailable(failures[0])

    def within_time[T](self, work: Callable[[], T], producer: Producer | None = None) -> T:
        """Run `work` on a thread of its own, since several client calls take no timeout.

        It may go on for as long as `producer` makes progress.
        """
        result: Future[T] = Future()

        def run() -> None:
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

        def progress() -> int:
            return producer.sent + producer.answered if producer else 0

        threading.Thread(target=run, daemon=True).start()
        # Waits are counted, and no clock is read, so a pause of this process is not the broker's.
        silent_s, seen = 0, progress()
        while not wait([result], 1).done:
            silent_s, seen = silent_s + 1 if seen == progress() else 0, progress()
            if silent_s >= TIMEOUT_S:
                owed = producer.sent - producer.answered if producer else 0
                about = f"; {owed:,} messages are unconfirmed" if owed else ""
                raise self._unavailable(f"no answer in {TIMEOUT_S} s{about}")
        try:
            return result.result()
        except KafkaError as error:
            raise self._explained(error, producer) from None

    def _explained(self, error: KafkaError, producer: Producer | None) -> Unavailable:
        """kafka-python wraps some errors in the text of others, so they are known by name."""
        failure, codec = self._unavailable(error), producer and producer.config["compression_type"]
        if codec and any(each.__name__ in str(error) for each in _REFUSED_CODEC):
            self._codec = CODECS[CODECS.index(codec) + 1]
            log.warning("%s; changing kafka_compression from %s to %s", failure, codec, self._codec)
            return NeedsNewProducer(str(failure))
        if InvalidProducerIdMappingError.__name__ in str(error):
            return NeedsNewProducer(f"{failure}; the transactional id has expired")
        return failure

    def _unavailable(self, cause: object) -> Unavailable:
        return Unavailable(f"Kafka at {self._access.kafka}: {cause}")

    def administer[T](self, work: Callable[[KafkaAdminClient], T]) -> T:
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
                topic_id = str(topic.get("topic_id") or NO_ID)
                found[topic["name"]] = Topic(topic_id, len(topic["partitions"]))
            elif topic["error_code"] != UnknownTopicOrPartitionError.errno:
                cause = for_code(topic["error_code"]).__name__
                raise self._unavailable(f"{cause} on topic {topic['name']!r}")
        return found

    def offsets(
        self, partitions: Collection[TopicPartition], at: int, *, committed: bool = True
    ) -> dict[TopicPartition, int]:
        """Look up offsets by `OffsetSpec` or by time; -1 means that none is so late.

        What is `committed` ends where the oldest open transaction begins.
        """
        wanted = dict.fromkeys(partitions, at)
        if not wanted:
            return {}
        isolation = "read_committed" if committed else "read_uncommitted"
        found = self.administer(lambda admin: admin.list_partition_offsets(wanted, isolation))
        return {partition: each.offset for partition, each in found.items()}

    def group_offsets(self, group: str) -> dict[TopicPartition, int]:
        found = self.administer(lambda admin: admin.list_group_offsets(group))[group]
        return {partition: each.offset for partition, each in found.items() if each.offset >= 0}

    def close(self) -> None:
        if self._admin:
            close_quietly(self._admin)


def message_limit(admin: KafkaAdminClient, topic: str) -> int:
    """Return the bytes that a topic takes in one message."""
    name = "max.message.bytes"
    with suppress(KafkaError, KeyError):  # The user may lack DescribeConfigs.
        wanted = ConfigResource("TOPIC", topic, [name])
        found = admin.describe_configs([wanted], config_filter="all")
        return int(found["topic"][topic][name]["value"])
    return USUAL_MESSAGE_BYTES
