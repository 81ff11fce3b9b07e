"""Reads a share of the input partitions as one stream, in order of timestamp."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
from kafka import OffsetAndMetadata, OffsetSpec, TopicPartition
from kafka.errors import LogTruncationError, OffsetOutOfRangeError

from billhook.connectors.kafka.batches import Message, unpack
from billhook.connectors.kafka.cluster import Cluster, Patience
from billhook.connectors.kafka.internals import close_quietly, set_fetch_wait
from billhook.connectors.kafka.positions import Position, Positions
from billhook.errors import Unavailable

BATCH_MESSAGES = 5_000
BATCH_BYTES = 8 * 2**20
POLL_MESSAGES = 20_000
QUEUE_MESSAGES = 1_000
QUEUE_BYTES = 2**20
"""A partition is paused while this much of it waits to be merged."""
FETCH_WAIT_MS, IDLE_FETCH_WAIT_MS = 100, 1000
"""One request serves all of a broker's partitions, so a wait on idle ones holds up a busy one."""

_time, _size = attrgetter("timestamp"), attrgetter("serialized_value_size")


def merge_by_time(
    queues: Mapping[TopicPartition, list[Message]], behind: Collection[TopicPartition]
) -> list[Message]:
    """Merge the queues' fronts for as long as no unfetched one could be earlier.

    `behind` are the partitions that have more on the broker than their queues hold.
    """
    if not all(queues[partition] for partition in behind):
        return []
    fronts = {at: queue[:BATCH_MESSAGES] for at, queue in queues.items() if queue}
    if not fronts:
        return []
    # A message is never earlier than one before it in its partition.
    times = np.concatenate([np.maximum.accumulate([*map(_time, e)]) for e in fronts.values()])
    is_last = np.zeros(len(times), bool)
    is_last[np.cumsum([*map(len, fronts.values())]) - 1] = [at in behind for at in fronts]
    order, known = times.argsort(kind="stable")[:BATCH_MESSAGES], [*chain(*fronts.values())]
    merged = [*map(known.__getitem__, order.tolist())]
    stops = (is_last[order] | (np.cumsum([*map(_size, merged)]) >= BATCH_BYTES)).nonzero()[0]
    return merged[: stops[0] + 1] if len(stops) else merged


def _is_full(queue: list[Message]) -> bool:
    return len(queue) >= QUEUE_MESSAGES or sum(map(_size, queue)) >= QUEUE_BYTES


class InputReader:
    def __init__(self, cluster: Cluster, positions: Positions) -> None:
        self._cluster = cluster
        self._queues: dict[TopicPartition, list[Message]] = {at: [] for at in sorted(positions)}
        self._inside = dict(positions)
        """The latest place in each partition that may lie inside a message."""
        self._patience = Patience()
        self._refresh_ends()
        self._consumer = cluster.consumer(
            unpack,
            max_partition_fetch_bytes=2 * 2**20,
            max_poll_records=POLL_MESSAGES,
        )
        if positions:
            self._consumer.assign(list(positions))
        for partition, position in positions.items():
            self._consumer.seek(partition, position.offset)

    def _refresh_ends(self) -> None:
        self._ends = self._cluster.offsets(self._queues, OffsetSpec.LATEST)

    def advance(self, messages: list[Message]) -> None:
        """Move past the first messages that `poll` gave. It will give the others again."""
        for partition, count in Counter(map(itemgetter(0, 1), messages)).items():
            del self._queues[partition][:count]

    def poll(self) -> list[Message]:
        full = {at for at, queue in self._queues.items() if _is_full(queue)}
        self._consumer.pause(*full)
        self._consumer.resume(*self._queues.keys() - full)
        idle = self._patience.idle and not any(self._queues.values())
        wait_ms = IDLE_FETCH_WAIT_MS if idle else FETCH_WAIT_MS
        set_fetch_wait(self._consumer, wait_ms)
        try:
            waiting = any(self._queues.values()) and not self._starved()
            fetched = self._consumer.poll(0) if waiting else self._patience.poll(self._consumer)
        except (OffsetOutOfRangeError, LogTruncationError) as error:
            raise Unavailable(f"the input's offsets changed under the reader: {error}") from None
        for partition, records in fetched.items():
            self._queues[partition] += records
        if fetched and len(self._queues) > 1:
            self._refresh_ends()
        return merge_by_time(self._queues, self._behind())

    def _starved(self) -> bool:
        return not all(self._queues[partition] for partition in self._behind())

    def _behind(self) -> list[TopicPartition]:
        return [at for at, end in self._ends.items() if self._fetched_to(at) < end]

    def _fetched_to(self, partition: TopicPartition) -> int:
        offset = self._consumer.position(partition, timeout_ms=5000)
        if offset is None:
            raise Unavailable(f"the position in topic {partition.topic!r} is unknown")
        return offset

    def first_item(self, topic: str, partition: int, offset: int) -> int:
        """Return how many of a message's records have been moved past."""
        inside = self._inside[topic, partition]
        return inside.item if inside.offset == offset else 0

    def advance_inside(self, message: Message, item: int) -> None:
        """Move past the records of a message that come before `item`."""
        at = TopicPartition(message.topic, message.partition)
        self._inside[at] = self._inside[at]._replace(offset=message.offset, item=item)

    def positions(self) -> dict[TopicPartition, Position]:
        """Where to resume so as to get exactly the records that have not been moved past."""
        found = {}
        for at, queue in self._queues.items():
            offset = queue[0].offset if queue else self._fetched_to(at)
            item = self.first_item(at.topic, at.partition, offset)
            found[at] = Position(self._inside[at].topic_id, offset, item)
        return found

    def close(self) -> None:
        close_quietly(self._consumer)


def as_commits(positions: Mapping[TopicPartition, Position]) -> dict[TopicPartition, Any]:
    return {at: OffsetAndMetadata(to.offset, "", -1) for at, to in positions.items()}
