"""Writes a backup into a group that has no state yet, on any cluster.

Dead letters are named after their entries' positions, so every entry keeps its position. The new
log starts at offset 0 all the same, and the state topic says which position that is.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, starmap
from pathlib import Path
from typing import Any

from kafka import OffsetSpec, TopicPartition

from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.kafka.internals import close_quietly
from billhook.connectors.kafka.positions import Position, Positions, is_same_topic
from billhook.connectors.kafka.topics import Internal, internal_names, open_topics, partitions_of
from billhook.connectors.state.backup import check_readable
from billhook.connectors.state.checkpoints import WRITE_BYTES, moved_head
from billhook.connectors.state.kafka.archive import Archive, ArchivedBlobs, verify_archive
from billhook.connectors.state.kafka.changelog import messages_of
from billhook.connectors.state.kafka.claim import log_id_of, send_blobs
from billhook.connectors.state.kafka.mirror import BASE, RESTORING, input_key, state_value
from billhook.errors import BillhookError, ConfigError

WRITE_MESSAGES = 10_000


def restore_group(path: Path, cluster: Cluster, group: str, forget_positions: bool) -> int:
    """Return when the backup was taken, in milliseconds."""
    check_readable(path)
    verify_archive(path, str(path))
    with closing(Archive(path)) as archive:
        rows = archive.rows("SELECT topic, partition, topic_id, offset, item FROM inputs")
        inputs = {TopicPartition(*e[:2]): Position(*e[2:]) for e in rows if not forget_positions}
        _check_inputs(cluster, inputs)
        topics = _empty_topics(cluster, group, archive.shards)
        with closing(_Writer(cluster, topics)) as writer:
            writer.write(topics.state, 0, [(RESTORING.encode(), state_value())])
            for shard in range(archive.shards):
                writer.restore_shard(archive, shard)
            positions = [(input_key(at).encode(), state_value(*to)) for at, to in inputs.items()]
            writer.write(topics.state, 0, positions)
            writer.write(topics.state, 0, [(RESTORING.encode(), None)])
        return archive.rows("SELECT taken_ms FROM about")[0][0]


def _check_inputs(cluster: Cluster, inputs: Positions) -> None:
    """Refuse positions that say nothing about this cluster's topics of the same names."""
    found = cluster.describe({at.topic for at in inputs}) if inputs else {}
    for (name, partition), position in inputs.items():
        if not partition and name in found and not is_same_topic(position.topic_id, found[name].id):
            raise ConfigError(
                f"topic {name!r} is not the one that the backup's daemons read, so their offsets "
                "do not apply; give --forget-positions, and then run with a --start of your choice"
            )


def _empty_topics(cluster: Cluster, group: str, shards: int) -> Internal:
    present = cluster.describe(names := internal_names(group))
    if any(cluster.offsets(partitions_of(present), OffsetSpec.LATEST, committed=False).values()):
        raise ConfigError(
            f"group={group!r} already holds state; use a new group, or delete {', '.join(names)}"
        )
    if any(topic.partitions != shards for topic in present.values()):
        raise ConfigError(f"the backup needs {shards} partitions in each of {', '.join(names)}")
    return open_topics(cluster, group, shards, tolerate=lambda loss: None)  # Nothing was in them.


class _Writer:
    """It uses no transactions, whose markers would take up offsets."""

    def __init__(self, cluster: Cluster, topics: Internal) -> None:
        self._cluster, self._topics = cluster, topics
        self._producer = cluster.producer(compression_type=None)  # No broker refuses that.

    def close(self) -> None:
        close_quietly(self._producer)

    def restore_shard(self, archive: Archive, shard: int) -> None:
        topics, checkpoint = self._topics, archive.checkpoint(shard)
        blobs = ArchivedBlobs(archive, shard)
        named = (
            (name, blobs.get(name) or b"") for name in blobs.names() if name != checkpoint.head
        )
        head = [moved_head(blobs, checkpoint, log_id_of(topics))] if checkpoint.head else []
        for some in _batches(chain(named, head)):
            work = partial(send_blobs, self._producer, topics, shard, dict(some))
            self._cluster.within_time(work, self._producer)
        self.write(topics.state, shard, [(BASE.encode(), state_value(checkpoint.position))])
        with closing(archive.pages(shard)) as pages:
            self.write(topics.records, shard, chain.from_iterable(starmap(messages_of, pages)))
        with closing(archive.log_messages(shard)) as messages:
            self.write(topics.log, shard, _padded(messages, checkpoint.position))

    def write(self, topic: str, shard: int, messages: Iterable[tuple[Any, Any]]) -> None:
        def send(some: list[tuple[Any, Any]]) -> int:
            sent = [self._producer.send(topic, value, key, partition=shard) for key, value in some]
            return [each.get().offset for each in sent][-1] + 1

        count = 0
        for some in _batches(messages):
            count += len(some)
            end = self._cluster.within_time(partial(send, some), self._producer)
            if topic == self._topics.log and end != count:
                raise BillhookError(f"something else wrote to {topic!r}; restore into a new group")


def _padded(messages: Iterable[Any], position: int) -> Iterator[tuple[bytes | None, bytes]]:
    """Yield a key and a value for every position from this one on."""
    for at, key, value in messages:
        yield from [(None, b"")] * (at - position)
        yield key, value
        position = at + 1


def _batches[T: tuple[Any, Any]](pairs: Iterable[T]) -> Iterator[list[T]]:
    batch, size = list[T](), 0
    for pair in pairs:
        batch.append(pair)
        if (size := size + len(pair[1] or b"")) >= WRITE_BYTES or len(batch) >= WRITE_MESSAGES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
