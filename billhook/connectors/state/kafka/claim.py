"""One shard on Kafka, as its owner sees it, and how entries are cut into the log's messages."""

import os
import struct
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from kafka import KafkaProducer, OffsetSpec, TopicPartition

from billhook.connectors.kafka.cluster import Cluster, Patience
from billhook.connectors.kafka.internals import close_quietly
from billhook.connectors.kafka.topics import pieces_of
from billhook.connectors.kafka.transactions import Transactor
from billhook.connectors.state.kafka.changelog import ChangelogPages
from billhook.connectors.state.kafka.mirror import (
    BLOB,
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

_KEY = struct.Struct(">8sI")
"""A log message's key: a random name for its entry, and how many of its pieces are to come."""


def send_entry(producer: KafkaProducer, topic: str, shard: int, data: bytes) -> Any:
    """Send an entry in pieces. Return the future of the last, whose offset is its position."""
    name, pieces = os.urandom(8), pieces_of(data)
    return [
        producer.send(topic, piece, _KEY.pack(name, len(pieces) - number), partition=shard)
        for number, piece in enumerate(pieces, 1)
    ][-1]


def send_mark(producer: KafkaProducer, mirror: Mirror, shard: int) -> int:
    sent = producer.send(mirror.topics.state, state_value(), MARK.encode(), partition=shard)
    return sent.get().offset


class Assembler:
    """Joins pieces into entries. Several daemons append at once, so pieces may interleave."""

    def __init__(self) -> None:
        self._open: dict[bytes, list[bytes]] = defaultdict(list)
        self._whole: list[tuple[int, bytes]] = []

    def add(self, offset: int, key: bytes, piece: bytes) -> None:
        name, to_come = _KEY.unpack(key)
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
        self.log_id = f"{self._topics.described[self._topics.log].id}/{self._topics.shards}"
        self._assembler, self._patience = Assembler(), Patience()
        with ExitStack() as opened:
            self._transactor = Transactor(cluster, f"{group}-shard-{shard}")
            opened.callback(self._transactor.close)
            self.write({})  # Once its mark is read back, so is all that earlier owners wrote.
            pages.resume(self._transactor)
            opened.callback(pages.pause)
            # The broker answers as soon as there is an entry, so a long wait delays nothing.
            self._consumer = cluster.consumer(fetch_max_wait_ms=10_000)
            opened.callback(close_quietly, self._consumer)
            self._opened = opened.pop_all()

    def first_position(self) -> int:
        return self._cluster.offsets([self._log], OffsetSpec.EARLIEST)[self._log]

    def read(self, position: int) -> Stretch:
        if self._mirror.closed:
            raise Unavailable("the connection to the state topic was renewed")
        if not self._consumer.assignment():
            self._consumer.assign([self._log])
            self._consumer.seek(self._log, position)
        for message in self._patience.poll(self._consumer).get(self._log, ()):
            self._assembler.add(message.offset, message.key, message.value)
        end = self._consumer.position(self._log, 1000)
        if end is None or not self._assembler.between_entries:
            return Stretch([], position, is_cut_short=True)
        log_end = self._consumer.highwater(self._log)
        return Stretch(self._assembler.take(), end, log_end is None or end < log_end)

    def write(self, put: Mapping[str, bytes], drop: Collection[str] = ()) -> None:
        def work(producer: KafkaProducer) -> int:
            def send(topic: str, key: bytes, value: bytes | None) -> Any:
                return producer.send(topic, value, key, partition=self._shard)

            state, blobs = self._topics.state, self._topics.blobs
            sent = {
                name: [send(blobs, piece_key(name, n), p) for n, p in enumerate(pieces_of(blob))]
                for name, blob in put.items()
            }
            for name, pieces in sent.items():
                place = state_value(pieces[0].get().offset, len(pieces))
                send(state, (BLOB + name).encode(), place)
            for name in drop:
                send(state, (BLOB + name).encode(), None)
                _, count = self._mirror.place(self._shard, name) or (0, 0)
                for number in range(count):
                    send(blobs, piece_key(name, number), None)
            return send_mark(producer, self._mirror, self._shard)

        mark = self._transactor.commit(work, sum(map(len, put.values())))
        self._mirror.wait_past(self._shard, mark)

    def announce(self, receipts: Sequence[Receipt]) -> None:
        def work(producer: KafkaProducer) -> None:
            for each in receipts:
                value = state_value(*each)
                producer.send(self._topics.state, value, RECEIPT.encode(), partition=self._shard)

        self._transactor.commit(work)

    def trim(self, position: int) -> None:
        self._cluster.administer(lambda admin: admin.delete_records({self._log: position}))

    def wipe(self) -> None:
        """The broker frees the space, when it compacts and deletes segments."""

    def close(self) -> None:
        self._opened.close()
