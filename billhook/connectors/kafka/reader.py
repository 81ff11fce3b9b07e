"""Reads a share of the input partitions as one stream, in order of timestamp."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
from kafka import OffsetAndMetadata, OffsetSpec, TopicPartition
from kafka.errors import LogTruncationError, OffsetOutOfRangeError

from billhook.connectors.kafka.batches import Message, unpack
from billhook.connectors.kafka.cluster import Cluster, Patience, Topic
from billhook.connectors.kafka.internals import close_quietly, set_fetch_wait
from billhook.connectors.kafka.positions import Position, Share
from billhook.errors import Lost, Unavailable

BATCH_MESSAGES = 5_000
BATCH_BYTES = 8 * 2**20
POLL_MESSAGES = 20_000
QUEUE_MESSAGES = 1_000
QUEUE_BYTES = 2**20
"""A partition is paused while this much of it waits to be merged."""
FETCH_WAIT_MS, IDLE_FETCH_WAIT_MS = 100, 1000
"""One request serves all of a broker's partitions, so a wait on idle ones holds up a busy one."""
WAY_OUT = "start with {} to read on from the oldest message that it has"

log = logging.getLogger("billhook")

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
    def __init__(self, cluster: Cluster, topics: Mapping[str, Topic], share: Share) -> None:
        self._cluster, self._topics, self._share = cluster, topics, share
        self._queues: dict[TopicPartition, list[Message]] = {
            partition: [] for partition in sorted(share.partitions)
        }
        self._ends: dict[TopicPartition, int] = {}
        self._patience = Patience()
        self._consumer = cluster.consumer(
            unpack,
            max_partition_fetch_bytes=2 * 2**20,
            max_poll_records=POLL_MESSAGES,
        )

    def seek(self, start: str | datetime, group: str, tolerate: Callable[[Lost], None]) -> None:
        """Go to the logged positions; `start` places the partitions that have none."""
        firsts = self._cluster.offsets(self._queues, OffsetSpec.EARLIEST)
        self.refresh_ends()
        fresh = self._share.partitions - self._share.positions.keys()
        offsets = firsts | self._starting_offsets(fresh, start, group, firsts)
        for partition in self._share.partitions - fresh:
            if not (loss := self._loss(partition, firsts[partition])):
                offsets[partition] = self._share.positions[partition].offset
            else:
                tolerate(Lost(loss, WAY_OUT, which=(partition, self._share.positions[partition])))
        if offsets:
            self._consumer.assign(list(offsets))
        for partition, offset in offsets.items():
            self._consumer.seek(partition, offset)

    def _starting_offsets(
        self,
        fresh: Collection[TopicPartition],
        start: str | datetime,
        group: str,
        firsts: Mapping[TopicPartition, int],
    ) -> dict[TopicPartition, int]:
        if isinstance(start, datetime):
            found = self._cluster.offsets(fresh, max(0, int(start.timestamp() * 1000)))
            return {at: offset if offset >= 0 else self._ends[at] for at, offset in found.items()}
        if start == "group" and fresh:
            found = self._cluster.group_offsets(group)
            return {at: max(found[at], firsts[at]) for at in fresh if at in found}
        return {}

    def _loss(self, partition: TopicPartition, first: int) -> str | None:
        topic_id, offset = self._share.positions[partition]
        where = f"topic {partition.topic!r} partition {partition.partition}"
        if topic_id != self._topics[partition.topic].id:
            return f"topic {partition.topic!r} was deleted and created again"
        if offset < first:
            return f"offsets {offset} to {first - 1} of {where} expired before they were read"
        if offset > self._ends[partition]:
            return f"{where} ends before offset {offset}, which was already read"
        return None

    def refresh_ends(self) -> None:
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
            self.refresh_ends()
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

    def positions(self) -> dict[TopicPartition, Position]:
        """Where to resume so as to get exactly the messages that have not been moved past."""
        return {
            at: Position(
                self._topics[at.topic].id, queue[0].offset if queue else self._fetched_to(at)
            )
            for at, queue in self._queues.items()
        }

    def lag(self) -> int:
        return sum(max(0, self._ends[at] - to.offset) for at, to in self.positions().items())

    def close(self) -> None:
        close_quietly(self._consumer)


def as_commits(positions: Mapping[TopicPartition, Position]) -> dict[TopicPartition, Any]:
    return {at: OffsetAndMetadata(to.offset, "", -1) for at, to in positions.items()}
