"""A shard's pages on Kafka: a compacted topic, and a local copy that is rebuilt from it.

A message's key is a page's journal and last entry, and which of the page's pieces it is. Its value
starts with the number of pieces.
The copy outlives a claim, so a renewed claim reads only what is new.
"""

import struct
from collections.abc import Sequence
from functools import partial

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
Change = tuple[Place, bytes | None]
"""A page, or None if it was deleted."""


def messages_of(place: Place, page: bytes | None, had: int = 1) -> list[tuple[bytes, bytes | None]]:
    """Return the keys and values that put a page in the place of one that `had` so many pieces."""
    pieces = pieces_of(page) if page else []
    values = [_PIECES.pack(len(pieces)) + each for each in pieces]
    padded = enumerate([*values, *[None] * (had - len(values))])
    return [(_KEY.pack(*place, piece), value) for piece, value in padded]


class PageAssembler:
    """Joins pieces into pages. Compaction can leave stray pieces of one that was written again."""

    def __init__(self) -> None:
        self._place: Place | None = None
        self._pieces: list[bytes] = []

    @property
    def between_pages(self) -> bool:
        return not self._pieces

    def add(self, key: bytes, value: bytes | None) -> Change | None:
        """Return the change that this message completes, if any."""
        journal, last, piece = _KEY.unpack(key)
        if value is None or (self._place, len(self._pieces)) != ((journal, last), piece):
            self._place, self._pieces = (journal, last), []
        if value is None:
            return None if piece else ((journal, last), None)
        if piece == len(self._pieces):
            self._pieces.append(value[_PIECES.size :])
            if len(self._pieces) == _PIECES.unpack_from(value)[0]:
                page, self._pieces = b"".join(self._pieces), []
                return (journal, last), page
        return None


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
        self._transactor, self._assembler, self._sent_to = transactor, PageAssembler(), 0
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
        if self._assembler.between_pages:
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
                if change := self._assembler.add(message.key, message.value):
                    place, data = change
                    page = loaded[place] = Page.from_bytes(data) if data else None
                    if page:
                        n_keys, n_bytes = n_keys + len(page.keys), n_bytes + len(page.body)
            position = consumer.position(self._at, 1000) or position
            if not messages:
                break
        return loaded, position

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
            page = found[0].to_bytes() if found else b""
            messages += messages_of((journal, last), page, most)
            if (size := size + len(page) + _MESSAGE_BYTES) >= WRITE_BYTES:
                self._transactor.commit(partial(self._send, messages))
                messages, size = [], 0
        if messages:
            self._transactor.commit(partial(self._send, messages))
        super().commit()
        self._changed, self._offset = {}, max(self._offset, self._sent_to)

    def _send(self, messages: list[tuple[bytes, bytes | None]], producer: KafkaProducer) -> None:
        topic, shard = self._at
        sent = [producer.send(topic, value, key, partition=shard) for key, value in messages]
        self._sent_to = [each.get().offset for each in sent][-1] + 1
