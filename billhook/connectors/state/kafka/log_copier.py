"""The logs' part of a backup: follows them all, and then cuts them to fit the input positions."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import orjson
from kafka import KafkaConsumer, OffsetSpec, TopicPartition
from kafka.errors import OffsetOutOfRangeError

from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.kafka.internals import close_quietly
from billhook.connectors.kafka.positions import Position, Positions, is_same_topic
from billhook.connectors.state.kafka.archive import Archive
from billhook.connectors.state.kafka.claim import LOG_KEY, MOVED
from billhook.connectors.state.kafka.mirror import Mirror

FETCH = {"max_partition_fetch_bytes": 8 * 2**20, "fetch_max_wait_ms": 20}


class LogCopier:
    """Copies the logs as they grow, since the daemons trim them within seconds."""

    def __init__(self, cluster: Cluster, mirror: Mirror, archive: Archive) -> None:
        self._cluster, self._mirror, self._archive = cluster, mirror, archive
        self.partitions = [
            TopicPartition(mirror.topics.log, n) for n in range(mirror.topics.shards)
        ]
        self._bases = [mirror.base(at.partition) for at in self.partitions]
        self._whole_from = cluster.offsets(self.partitions, OffsetSpec.EARLIEST)
        self.read_to = dict(self._whole_from)
        self._moved: dict[tuple[int, int], bytes] = {}
        """By shard and position, the input positions that were logged with an entry."""
        self.is_near_the_end = False

    @contextmanager
    def running(self) -> Iterator[Callable[[], None]]:
        """Yield a function that waits a moment, or raises what stopped the copying."""
        stopping = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            job = thread.submit(self._follow, stopping)
            try:
                yield lambda: job.result() if job.done() else time.sleep(0.01)
            finally:
                stopping.set()

    def _follow(self, stopping: threading.Event) -> None:
        consumer = self._cluster.consumer(**FETCH)
        try:
            consumer.assign(self.partitions)
            for at, offset in self.read_to.items():
                consumer.seek(at, offset)
            while not stopping.is_set():
                try:
                    fetched = consumer.poll(20)
                except OffsetOutOfRangeError:
                    self._skip_trimmed(consumer)
                    continue
                for at, messages in fetched.items():
                    self._store(at.partition, messages)
                for at in self.partitions:
                    self.read_to[at] = consumer.position(at, 1000) or self.read_to[at]
        finally:
            close_quietly(consumer)

    def _skip_trimmed(self, consumer: KafkaConsumer) -> None:
        for at, first in self._cluster.offsets(self.partitions, OffsetSpec.EARLIEST).items():
            if first > self.read_to[at]:
                self._whole_from[at] = self.read_to[at] = first
                consumer.seek(at, first)

    def _store(self, shard: int, messages: list[Any]) -> None:
        base = self._bases[shard]
        rows = [(shard, base + each.offset, each.key, each.value) for each in messages if each.key]
        with self._archive.transaction() as connection:
            connection.executemany("INSERT INTO log_messages VALUES (?, ?, ?, ?)", rows)
        for each in messages if self.is_near_the_end else ():
            if moved := dict(each.headers).get(MOVED):
                self._moved[shard, base + each.offset] = moved

    def has_all_from(self, shard: int, position: int) -> bool:
        return self._bases[shard] + self._whole_from[self.partitions[shard]] <= position

    def cut(self, starts: Mapping[int, int], ends: list[int], inputs: Positions) -> None:
        """Keep the entries from `starts` to `ends`, and later ones that `inputs` has moved past.

        The positions were read after `ends`, perhaps in the middle of a transaction. So if they
        include one move of a transaction, it is taken whole.
        """
        kept, final = set(), dict(inputs)
        for place, listed in self._moved.items():
            moved = {TopicPartition(*e[:2]): Position(*e[2:]) for e in orjson.loads(listed)}
            if any(_has_reached(inputs.get(at), to) for at, to in moved.items()):
                kept.add(place)
                final |= {at: to for at, to in moved.items() if not _has_reached(final.get(at), to)}
        with self._archive.transaction() as connection:
            for shard, end in enumerate(ends):
                query = "SELECT position, key FROM log_messages WHERE shard = ? AND position >= ?"
                keys = dict(connection.execute(query, (shard, starts[shard])))
                pieces = {position: LOG_KEY.unpack(key) for position, key in keys.items()}
                names = {
                    name
                    for position, (name, to_come) in pieces.items()
                    if not to_come and (position < end or (shard, position) in kept)
                }
                drop = "DELETE FROM log_messages WHERE shard = ? AND position"
                connection.execute(f"{drop} < ?", (shard, starts[shard]))
                unwanted = [(shard, at) for at, (name, _) in pieces.items() if name not in names]
                connection.executemany(f"{drop} = ?", unwanted)
            rows = [(*at, *to) for at, to in final.items()]
            connection.executemany("INSERT INTO inputs VALUES (?, ?, ?, ?, ?)", rows)


def _has_reached(logged: Position | None, position: Position) -> bool:
    if logged is None or not is_same_topic(logged.topic_id, position.topic_id):
        return False
    return logged[1:] >= position[1:]
