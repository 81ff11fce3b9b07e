"""Copies a group's state to a file. It only reads, and the group's daemons may be running.

Each shard's checkpoint is copied with the pages that it counts on, whenever its turn comes.
Meanwhile every log is followed, so that nothing after those checkpoints is missed. At the end, the
logs and the input positions are cut so that they agree.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kafka import KafkaConsumer, OffsetSpec, TopicPartition
from kafka.errors import KafkaError

from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.kafka.internals import close_quietly
from billhook.connectors.kafka.topics import find_topics, internal_names
from billhook.connectors.kafka.transactions import TRANSACTION_TIMEOUT_MS
from billhook.connectors.state.backup import replacing
from billhook.connectors.state.checkpoints import (
    HEAD,
    Checkpoint,
    newest_head,
    read_blob,
    read_head,
)
from billhook.connectors.state.kafka.archive import SCHEMA, Archive, ArchivedBlobs, verify_archive
from billhook.connectors.state.kafka.changelog import PageAssembler
from billhook.connectors.state.kafka.log_copier import FETCH, LogCopier
from billhook.connectors.state.kafka.mirror import RESTORING, Mirror
from billhook.connectors.state.log import now_ms
from billhook.connectors.state.receipts import Receipts
from billhook.errors import BillhookError, ConfigError, Lost, Unavailable

TRIES = 20
"""For each shard, to copy a checkpoint before the daemons have replaced it."""
STALLED_S = TRANSACTION_TIMEOUT_MS / 1000 + 30
"""A transaction that a dead daemon left open holds up readers until the broker ends it."""
_DRAFT = "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; PRAGMA secure_delete = ON;"


def back_up_group(cluster: Cluster, group: str, path: Path) -> None:
    if (topics := find_topics(cluster, group)) is None:
        needed = ", ".join(internal_names(group))
        raise ConfigError(f"group={group!r} holds no state: it lacks some of the topics {needed}")
    with replacing(path) as draft:
        with ExitStack() as opened:
            archive = opened.enter_context(closing(Archive(draft)))
            with archive.transaction() as connection:
                connection.executescript(f"{_DRAFT} {SCHEMA}")
            mirror = opened.enter_context(closing(Mirror(cluster, topics, Receipts())))
            consumer = cluster.consumer(**FETCH, auto_offset_reset="earliest")
            opened.callback(close_quietly, consumer)
            try:
                _Copy(cluster, mirror, consumer, archive).make()
            except KafkaError as error:
                raise Unavailable(f"cannot read group {group!r}: {error}") from None
        verify_archive(draft, f"the state of group {group!r}")


class _LiveBlobs(NamedTuple):
    mirror: Mirror
    shard: int

    def names(self, prefix: str = "") -> list[str]:
        return self.mirror.names(self.shard, prefix)

    def get(self, name: str) -> bytes | None:
        return self.mirror.get(self.shard, name)


class _Copy:
    def __init__(
        self, cluster: Cluster, mirror: Mirror, consumer: KafkaConsumer, archive: Archive
    ) -> None:
        self._cluster, self._mirror, self._archive = cluster, mirror, archive
        self._consumer, self._assemblers = consumer, defaultdict[int, PageAssembler](PageAssembler)
        self._topics, self._shards = mirror.topics, range(mirror.topics.shards)
        self._pages_read_to = dict.fromkeys(self._shards, 0)
        self._starts: dict[int, int] = {}
        """The position of each checkpoint that has been copied."""

    def make(self) -> None:
        for shard in self._shards:
            self._read_state(shard)
        if self._mirror.value(0, RESTORING) is not None:
            raise BillhookError("a restore into this group has not finished")
        for shard in self._shards:  # Most of the work, done before any log has to be kept.
            self._copy_pages(shard)
        logs = LogCopier(self._cluster, self._mirror, self._archive)
        with logs.running() as self._wait_for_logs:
            for _ in range(TRIES):
                for shard in self._behind(logs):
                    self._copy_checkpoint(shard)
                if self._behind(logs):
                    continue
                logs.is_near_the_end = True
                taken_ms, ends = now_ms(), self._read_logs(logs)
                self._read_state(0)
                inputs, later_ends = self._mirror.positions(), self._read_logs(logs)
                if not self._behind(logs):
                    break
            else:
                raise Lost(
                    f"shard {self._behind(logs)[0]} has no whole checkpoint that its log reaches",
                    "its daemon says whether it is damaged; if it is only busy, try again",
                )
        if self._mirror.format == 1 and later_ends != ends:
            raise BillhookError("stop the daemons of release 0.1.0 before backing up their group")
        logs.cut(self._starts, ends, inputs)
        self._archive.rows("INSERT INTO about VALUES (?, ?)", len(self._shards), taken_ms)

    def _behind(self, logs: LogCopier) -> list[int]:
        """Return the shards for which a checkpoint has yet to be copied."""
        starts = self._starts
        return [n for n in self._shards if n not in starts or not logs.has_all_from(n, starts[n])]

    def _end_of(self, at: TopicPartition) -> int:
        """Open transactions count, since one that has been confirmed may still look open."""
        return self._cluster.offsets([at], OffsetSpec.LATEST, committed=False)[at]

    def _read_state(self, shard: int) -> None:
        end = self._end_of(TopicPartition(self._topics.state, shard))
        _read_up_to(end, lambda: self._mirror.read_to(shard), self._mirror.poll)

    def _read_logs(self, logs: LogCopier) -> list[int]:
        """Wait until all that the logs hold now is copied. Return the position where each ends."""
        ends = self._cluster.offsets(logs.partitions, OffsetSpec.LATEST, committed=False)
        for at, end in ends.items():
            _read_up_to(end, partial(logs.read_to.__getitem__, at), self._wait_for_logs)
        return [self._mirror.base(at.partition) + ends[at] for at in logs.partitions]

    def _copy_pages(self, shard: int) -> None:
        """Bring the copy of a shard's pages up to now."""
        at, consumer = TopicPartition(self._topics.records, shard), self._consumer
        if at.topic not in self._topics.described:
            return

        def copy_some() -> None:
            messages = consumer.poll(20).get(at, ())
            changes = (self._assemblers[shard].add(each.key, each.value) for each in messages)
            self._archive.change_pages(shard, filter(None, changes))
            self._pages_read_to[shard] = consumer.position(at, 1000) or self._pages_read_to[shard]

        consumer.assign([at])
        consumer.seek(at, self._pages_read_to[shard])
        _read_up_to(self._end_of(at), partial(self._pages_read_to.__getitem__, shard), copy_some)

    def _copy_checkpoint(self, shard: int) -> None:
        """Copy the newest, unless the daemons get too far ahead."""
        live, copied = _LiveBlobs(self._mirror, shard), ArchivedBlobs(self._archive, shard)
        self._starts.pop(shard, None)
        self._read_state(shard)
        head = newest_head(live)
        self._copy_pages(shard)
        self._read_state(shard)
        if head and head not in live.names(HEAD):  # Pages that it needs may have gone with it.
            return
        with suppress(Lost):
            checkpoint = read_head(live, head) if head else Checkpoint()
            names, had = checkpoint.blob_names() - {""}, set(copied.names())
            for name in sorted(names - had, key=lambda each: self._mirror.place(shard, each) or ()):
                blob = read_blob(live, name, "part of the checkpoint")
                self._archive.rows("INSERT INTO blobs VALUES (?, ?, ?)", shard, name, blob)
            for name in had - names:
                self._archive.rows("DELETE FROM blobs WHERE shard = ? AND name = ?", shard, name)
            self._starts[shard] = checkpoint.position


def _read_up_to(end: int, read_to: Callable[[], int], read_some: Callable[[], None]) -> None:
    reached, deadline = -1, 0.0
    while (now_at := read_to()) < end:
        if now_at != reached:
            reached, deadline = now_at, time.monotonic() + STALLED_S
        if time.monotonic() > deadline:
            raise Unavailable(f"nothing more of the state could be read in {STALLED_S:.0f} s")
        read_some()
