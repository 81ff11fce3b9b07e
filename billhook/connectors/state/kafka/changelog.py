"""A shard's pages on Kafka: a compacted topic, and a local copy that is rebuilt from it.

A message's key is a page's journal and last entry, and which of the page's pieces it is. Its value
starts with the number of pieces.
The copy outlives a claim, so a renewed claim reads only what is new.
"""

import struct
from collections.abc import Sequence
from functools import partial
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, OffsetSpec, TopicPartition

from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.kafka.internals import close_quietly
from billhook.connectors.kafka.topics import PIECE_BYTES, pieces_of
from billhook.connectors.kafka.transactions import Transactor
from billhook.connectors.state.checkpoints import WRITE_BYTES
from billhook.connectors.state.pages import Page, Pages

_KEY, _PIECES = struct.Struct(">qqI"), struct.Struct(">I")
_LOAD_KEYS, _LOAD_BYTES = 200_000, 32 * 2**20
"""Pages are indexed together up to this much, since keys go in far quicker in order."""

_MESSAGE_BYTES = 1_024
"""Sending a message takes about as long as sending this much more."""

Place = tuple[int, int]


class ChangelogPages(Pages):
    def __init__(self, cluster: Cluster, at: TopicPartition, topic_id: str) -> None:
        super().__init__()
        self.topic_id, self._cluster, self._at = topic_id, cluster, at
        self._offset = self._end = self._sent_to = 0
        self._consumer: KafkaConsumer | None = None
        self._changed: dict[Place, int] = {}
        """The pages to send, with how many pieces each had on the topic before."""

    def resume(self, transactor: Transactor) -> None:
        """Begin a claim, whose `transactor` has fenced out every earlier writer."""
        self.pause()
        self._transactor, self._pieces, self._sent_to = transactor, list[Any](), 0
        self._end = self._cluster.offsets([self._at], OffsetSpec.LATEST)[self._at]

    def pause(self) -> None:
        """End a claim."""
        if self._consumer:
            close_quietly(self._consumer)
        self._consumer, self._changed = None, {}
        self.roll_back()

    def catch_up(self) -> bool:
        if self._offset >= self._end:
            return True
        if self._consumer is None:
            options = {"auto_offset_reset": "earliest", "max_partition_fetch_bytes": 8 * 2**20}
            self._consumer = self._cluster.consumer(**options, max_poll_records=20_000)
            self._consumer.assign([self._at])
            self._consumer.seek(self._at, self._offset)
        loaded, position = self._read(self._consumer)
        replaced = (self.between(journal, last, last + 1) for journal, last in loaded)
        super().delete([page for found in replaced for page in found])
        super().put([page for page in loaded.values() if page])
        super().commit()
        if not self._pieces:
            self._offset = position
        if self._offset >= self._end:
            self.pause()
        return self._offset >= self._end

    def _read(self, consumer: KafkaConsumer) -> tuple[dict[Place, Page | None], int]:
        """Return the next pages, with None for one that was deleted, and the offset after them."""
        loaded, n_keys, n_bytes, position = dict[Place, Page | None](), 0, 0, self._offset
        while position < self._end and n_keys < _LOAD_KEYS and n_bytes < _LOAD_BYTES:
            messages = consumer.poll(200).get(self._at, ())
            for message in messages:
                journal, last, piece = _KEY.unpack(message.key)
                if page := self._assemble((journal, last), piece, message.value):
                    loaded[journal, last] = page
                    n_keys, n_bytes = n_keys + len(page.keys), n_bytes + len(page.body)
                elif not piece and message.value is None:
                    loaded[journal, last] = None
            position = consumer.position(self._at, 1000) or position
            if not messages:
                break
        return loaded, position

    def _assemble(self, place: Place, piece: int, value: bytes | None) -> Page | None:
        """Compaction can leave stray pieces of a page that was later written again."""
        if (
            not piece
            or value is None
            or self._pieces[:1] != [place]
            or piece != len(self._pieces) - 1
        ):
            self._pieces = [place] * (value is not None and not piece)
        if not (self._pieces and value):
            return None
        self._pieces.append(value[_PIECES.size :])
        if piece + 1 < _PIECES.unpack_from(value)[0]:
            return None
        data, self._pieces = b"".join(self._pieces[1:]), []
        return Page.from_bytes(data)

    def put(self, pages: Sequence[Page]) -> None:
        self._note(pages)
        super().put(pages)

    def delete(self, pages: Sequence[Page]) -> None:
        self._note(pages)
        super().delete(pages)

    def _note(self, pages: Sequence[Page]) -> None:
        for page in pages:  # No page is ever larger than its first `size`.
            place, most = (page.journal, page.last), -(-page.size // PIECE_BYTES)
            self._changed[place] = max(most, self._changed.get(place, 1))

    def commit(self) -> None:
        messages, size = list[tuple[bytes, bytes | None]](), 0
        for (journal, last), most in self._changed.items():
            found = self.between(journal, last, last + 1)
            pieces = pieces_of(found[0].to_bytes()) if found else []
            values = [_PIECES.pack(len(pieces)) + each for each in pieces]
            for piece, value in enumerate([*values, *[None] * (most - len(values))]):
                messages.append((_KEY.pack(journal, last, piece), value))
            if (size := size + sum(map(len, pieces)) + _MESSAGE_BYTES) >= WRITE_BYTES:
                self._transactor.commit(partial(self._send, messages), size)
                messages, size = [], 0
        if messages:
            self._transactor.commit(partial(self._send, messages), size)
        super().commit()
        self._changed, self._offset = {}, max(self._offset, self._sent_to)

    def _send(self, messages: list[tuple[bytes, bytes | None]], producer: KafkaProducer) -> None:
        topic, shard = self._at
        sent = [producer.send(topic, value, key, partition=shard) for key, value in messages]
        self._sent_to = [each.get().offset for each in sent][-1] + 1
