"""All that billhook uses of kafka-python beyond its documented interface, and why.

Each target is checked on import, and pyproject.toml holds kafka-python to one minor version.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from billhook.private import require

POLL_BYTES = 16 * 2**20
"""A poll ends with the batch that brings one partition's messages to this much."""
_FAILED_BOOTSTRAP = "Bootstrap connection to %s failed: %s (backoff %.2f secs)"

_require = partial(require, "kafka-python")
_FETCHER, _RECORDS = "kafka.consumer.fetcher:Fetcher", "kafka.record.default_records"

RecordBatch: Any = _require(f"{_RECORDS}:DefaultRecordBatch")
decode_varint = _require("kafka.record.util:decode_varint")
_Record = _require(f"{_RECORDS}:DefaultRecord")
_NetClient = _require("kafka.net.compat:KafkaNetClient")
_PartitionRecords: Any = _require(f"{_FETCHER}.PartitionRecords")
_require(f"{_RECORDS}:DefaultRecordBatch.__init__", "_buffer", "_pos")
_require(f"{_FETCHER}.PartitionRecords.__init__", "_unpack_records", "fetch_offset")
_require(f"{_FETCHER}.PartitionRecords._unpack_records", "next_batch", "_contains_abort_marker")
_require(f"{_FETCHER}.PartitionRecords.take")
_require(f"{_FETCHER}.fetched_records", "_append")
_require(f"{_FETCHER}._parse_fetched_data", "PartitionRecords")
_require(f"{_FETCHER}._create_fetch_requests", "config", "fetch_max_wait_ms")
_require("kafka:KafkaConsumer.__init__", "_fetcher", "_coordinator", "kafka_client")
_require("kafka:KafkaProducer.__init__", "_sender", "kafka_client")
_require("kafka:KafkaAdminClient.api_versions", "_manager", "broker_version_data")
_require("kafka.producer.sender:Sender.force_close")
_require("kafka.coordinator.consumer:ConsumerCoordinator.poll")
_require("kafka.cluster:ClusterMetadata.metadata_request", "config", "allow_auto_create_topics")
_require("kafka.net.manager:KafkaConnectionManager._do_bootstrap", _FAILED_BOOTSTRAP)


def connect[T](kind: Callable[..., T], options: dict[str, Any]) -> T:
    """Make a client that never creates topics, and that leaves nothing open if it fails."""
    networks = []

    def network(**config: Any) -> Any:
        networks.append(_NetClient(**config))
        # kafka-python takes this as a client's option, but does not pass it on.
        networks[-1].cluster.config["allow_auto_create_topics"] = False
        return networks[-1]

    try:
        return kind(**options, kafka_client=network)
    except KafkaError:
        for each in networks:
            each.close()
        raise


@contextmanager
def connection_failures() -> Iterator[list[str]]:
    """Collect why each first connection failed, such as a bad password or certificate.

    kafka-python logs these, and raises only a timeout.
    """
    causes: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        if record.msg == _FAILED_BOOTSTRAP and isinstance(record.args, tuple):
            causes.append(str(record.args[1]))
        return True

    log = logging.getLogger("kafka.net.manager")
    log.addFilter(collect)
    try:
        yield causes
    finally:
        log.removeFilter(collect)


def close_quietly(client: KafkaAdminClient | KafkaConsumer | KafkaProducer) -> None:
    """Let go of a client whatever state it is in, without waiting long for the broker."""
    with suppress(Exception):
        if isinstance(client, KafkaProducer):
            client._sender.force_close()  # `close` alone gives up if a batch is still in flight.
            client.close(timeout=1)
        elif isinstance(client, KafkaConsumer):
            client.close(autocommit=False, timeout_ms=2000)
        else:
            client.close()


def newest_version(admin: KafkaAdminClient, api_key: int) -> int:
    """Return the brokers' newest version of a request, or -1 if they lack it.

    The client's own `api_versions` raises if they have a request that it does not know.
    """
    return max(admin._manager.broker_version_data.api_versions.get(api_key, [-1]))


def set_fetch_wait(consumer: KafkaConsumer, wait_ms: int) -> None:
    consumer._fetcher.config["fetch_max_wait_ms"] = wait_ms


def poll_group(consumer: KafkaConsumer, timeout_ms: float) -> bool:
    """Take part in the group without fetching, and return whether the consumer is a member.

    A consumer's own poll has one timeout for fetching and joining, and loses a slower join.
    """
    return consumer._coordinator.poll(timeout_ms)


def body_of(batch: RecordBatch) -> bytes:
    """Return what follows a batch's header, still compressed."""
    return bytes(memoryview(batch._buffer)[batch._pos :])


Unpack = Callable[[RecordBatch, TopicPartition, int], tuple[list[Any], int]]
"""Gives a batch's messages from an offset on, and their size."""


def read_batches_with(consumer: KafkaConsumer, unpack: Unpack | None) -> None:
    fetcher = consumer._fetcher
    if unpack is None:
        fetcher.PartitionRecords = _MendedRecords
        return
    append = fetcher._append

    def append_until_full(polled: Any, fetch: WholeBatches, wanted: int, *more: Any) -> int:
        """A poll goes on until it has counted enough messages, however large they are."""
        count = append(polled, fetch, wanted, *more)
        return wanted if fetch.taken_bytes >= POLL_BYTES else count

    fetcher.PartitionRecords, fetcher._append = partial(WholeBatches, unpack), append_until_full


class _MendedRecords(_PartitionRecords):
    """kafka-python raises on a transaction marker that compaction has emptied."""

    def _contains_abort_marker(self, batch: Any) -> bool:
        try:
            return super()._contains_abort_marker(batch)
        except StopIteration:
            return False


class CheckedBatch(RecordBatch):
    """A damaged batch is passed on like any other. kafka-python would raise, and name no offset."""

    contents: Callable[[RecordBatch], Any]

    def __init__(self, buffer: bytes) -> None:
        super().__init__(buffer)
        self.is_whole = super().validate_crc()

    def validate_crc(self) -> bool:
        return True

    # Its header cannot be trusted to say that it was aborted, or is only a marker.
    def has_producer_id(self) -> bool:
        return self.is_whole and super().has_producer_id()

    @property
    def is_control_batch(self) -> bool:
        return self.is_whole and super().is_control_batch

    def __iter__(self) -> Iterator[Any]:
        return iter([_Record(0, self.last_offset, 0, 0, None, self.contents(self), [])])


class WholeBatches(_MendedRecords):
    """kafka-python still fetches the batches, and leaves out aborted ones. For each it is then
    shown a single record, whose value is what `unpack` made of the batch."""

    def __init__(self, unpack: Unpack, *arguments: Any, **options: Any) -> None:
        self._unpack, self.taken_bytes = unpack, 0
        super().__init__(*arguments, **options)

    def _unpack_records(self, at: TopicPartition, records: Any, *deserializers: None) -> Any:
        def contents(batch: RecordBatch) -> Any:
            return self._unpack(batch, at, self.fetch_offset)

        def next_batch() -> Any:
            if type(batch := records.next_batch()) is RecordBatch:
                batch = CheckedBatch(batch._buffer)
                batch.contents = contents
            return batch

        return super()._unpack_records(at, SimpleNamespace(next_batch=next_batch), *deserializers)

    def take(self, n: int) -> list[Any]:
        """Give messages, not batches, so that a poll's limits bound how much is decompressed."""
        messages, self.taken_bytes = list[Any](), 0
        while len(messages) < n and self.taken_bytes < POLL_BYTES and self:
            for record in super().take(1):
                is_batch = type(record.value) is tuple  # Or it is in a format from before 0.11.
                more, size = record.value if is_batch else ([record], record.serialized_value_size)
                messages += more
                self.taken_bytes += size
        return messages
