"""One shard on Kafka, as its owner sees it, and how entries are cut into the log's messages."""

import os
import struct
import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import orjson
from kafka import KafkaProducer, OffsetSpec, TopicPartition

from billhook.connectors.kafka.cluster import Cluster, Patience
from billhook.connectors.kafka.internals import close_quietly
from billhook.connectors.kafka.positions import Positions, is_same_topic
from billhook.connectors.kafka.topics import Internal, pieces_of
from billhook.connectors.kafka.transactions import Commit, Transactor
from billhook.connectors.state.kafka.changelog import ChangelogPages
from billhook.connectors.state.kafka.mirror import (
    BLOB,
    CLAIM,
    MARK,
    RECEIPT,
    Mirror,
    piece_key,
    state_value,
)
from billhook.connectors.state.log import Stretch
from billhook.connectors.state.pages import Pages
from billhook.connectors.state.receipts import Receipt
from billhook.errors import Unavailable

LOG_KEY = struct.Struct(">8sI")
"""A log message's key: a random name for its entry, and how many of its pieces are to come.

A message with no key only takes up an offset, in a log that was restored.
"""
MOVED = "moved"
"""The header of a log message whose transaction moved input positions. It lists them, so that a
backup can tell which entries go with the positions that it has read."""


def send_entry(
    producer: KafkaProducer, topic: str, shard: int, data: bytes, moved: Positions | None = None
) -> Any:
    """Send an entry in pieces. Return the future of the last, whose offset gives its position."""
    name, pieces = os.urandom(8), pieces_of(data)
    headers = [(MOVED, orjson.dumps([(*at, *to) for at, to in moved.items()]))] if moved else []
    for number, piece in enumerate(pieces[:-1], 1):
        producer.send(topic, piece, LOG_KEY.pack(name, len(pieces) - number), partition=shard)
    return producer.send(topic, pieces[-1], LOG_KEY.pack(name, 0), headers, shard)


def send_mark(
    producer: KafkaProducer, mirror: Mirror, shard: int, key: str = MARK, *values: object
) -> int:
    sent = producer.send(mirror.topics.state, state_value(*values), key.encode(), partition=shard)
    return sent.get().offset


def send_blobs(
    producer: KafkaProducer, topics: Internal, shard: int, blobs: Mapping[str, bytes]
) -> None:
    def send(name: str, number: int, piece: bytes) -> Any:
        return producer.send(topics.blobs, piece, piece_key(name, number), partition=shard)

    sent = {
        name: [send(name, *each) for each in enumerate(pieces_of(blob))]
        for name, blob in blobs.items()
    }
    places = []
    for name, pieces in sent.items():
        offsets = [each.get().offset for each in pieces]
        key, value = (BLOB + name).encode(), state_value(offsets[0], len(offsets))
        places.append(producer.send(topics.state, value, key, partition=shard))
    for each in places:
        each.get()


def log_id_of(topics: Internal) -> str:
    return f"{topics.described[topics.log].id}/{topics.shards}"


class Assembler:
    """Joins pieces into entries. Several daemons append at once, so pieces may interleave."""

    def __init__(self) -> None:
        self._open: dict[bytes, list[bytes]] = defaultdict(list)
        self._whole: list[tuple[int, bytes]] = []

    def add(self, offset: int, key: bytes | None, piece: bytes) -> None:
        if key is None:
            return
        name, to_come = LOG_KEY.unpack(key)
        self._open[name].append(piece)
        if not to_come:
            self._whole.append((offset, b"".join(self._open.pop(name))))

    @property
    def between_entries(self) -> bool:
        """Only here can a reader stop, and later resume from a single offset."""
        return not self._open

    def take(self) -> list[tuple[int, bytes]]:
        whole, self._whole = self._whole, []
        return whole


class KafkaClaim:
    def __init__(
        self, cluster: Cluster, mirror: Mirror, group: str, shard: int, pages: ChangelogPages
    ) -> None:
        self.pages: Pages = pages
        self._cluster, self._mirror, self._topics = cluster, mirror, mirror.topics
        self._shard, self._log = shard, TopicPartition(mirror.topics.log, shard)
        self.log_id = log_id_of(self._topics)
        self._name, self._base = uuid.uuid4().hex, mirror.base(shard)
        self._assembler, self._patience = Assembler(), Patience()
        with ExitStack() as opened:
            self._transactor = Transactor(cluster, f"{group}-shard-{shard}", self._confirm)
            opened.callback(self._transactor.close)
            # Once this is read back, so is all that earlier owners wrote.
            self._mark(self._transactor.commit, CLAIM, self._name)
            pages.resume(self._transactor)
            opened.callback(pages.pause)
            # The broker answers as soon as there is an entry, so a long wait delays nothing.
            self._consumer = cluster.consumer(fetch_max_wait_ms=10_000)
            opened.callback(close_quietly, self._consumer)
            self._opened = opened.pop_all()

    def _mark(self, commit: Commit, *mark: str) -> None:
        offset = commit(lambda producer: send_mark(producer, self._mirror, self._shard, *mark))
        self._mirror.wait_past(self._shard, offset)

    def _confirm(self, commit: Commit) -> None:
        """Check that nobody claimed the shard while its transactional id was not held."""
        self._mark(commit)
        if self._mirror.value(self._shard, CLAIM) != [self._name]:
            raise Unavailable("it went to another daemon")

    def continues(self, log_id: str) -> bool:
        (topic_id, _, shards), mine = log_id.partition("/"), self.log_id.partition("/")
        return is_same_topic(topic_id, mine[0]) and shards == mine[2]

    def first_position(self) -> int:
        return self._base + self._cluster.offsets([self._log], OffsetSpec.EARLIEST)[self._log]

    def read(self, position: int) -> Stretch:
        if self._mirror.closed:
            raise Unavailable("the connection to the state topic was renewed")
        if not self._consumer.assignment():
            self._consumer.assign([self._log])
            self._consumer.seek(self._log, position - self._base)
        for message in self._patience.poll(self._consumer).get(self._log, ()):
            self._assembler.add(self._base + message.offset, message.key, message.value)
        end = self._consumer.position(self._log, 1000)
        if end is None or not self._assembler.between_entries:
            return Stretch([], position, is_cut_short=True)
        log_end = self._consumer.highwater(self._log)
        return Stretch(self._assembler.take(), self._base + end, log_end is None or end < log_end)

    def write(self, put: Mapping[str, bytes], drop: Collection[str] = ()) -> None:
        def work(producer: KafkaProducer) -> int:
            def delete(topic: str, key: bytes) -> None:
                producer.send(topic, None, key, partition=self._shard)

            send_blobs(producer, self._topics, self._shard, put)
            for name in drop:
                delete(self._topics.state, (BLOB + name).encode())
                _, count = self._mirror.place(self._shard, name) or (0, 0)
                for number in range(count):
                    delete(self._topics.blobs, piece_key(name, number))
            return send_mark(producer, self._mirror, self._shard)

        self._mirror.wait_past(self._shard, self._transactor.commit(work))

    def announce(self, receipts: Sequence[Receipt]) -> None:
        def work(producer: KafkaProducer) -> None:
            topic, key = self._topics.state, RECEIPT.encode()
            values = (state_value(*each) for each in receipts)
            for sent in [producer.send(topic, each, key, partition=self._shard) for each in values]:
                sent.get()

        self._transactor.commit(work)

    def trim(self, position: int) -> None:
        offset = max(0, position - self._base)
        self._cluster.administer(lambda admin: admin.delete_records({self._log: offset}))

    def wipe(self) -> None:
        """The broker frees the space, when it compacts and deletes segments."""

    def close(self) -> None:
        self._opened.close()
