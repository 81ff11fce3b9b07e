"""This daemon's copy of the state topic, and the blobs that it points to."""

import threading
import time
from collections import defaultdict

import orjson
from kafka import KafkaConsumer, OffsetSpec, TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from billhook.connectors.kafka.cluster import TIMEOUT_S, Cluster
from billhook.connectors.kafka.internals import close_quietly
from billhook.connectors.kafka.positions import Position
from billhook.connectors.kafka.topics import Internal
from billhook.connectors.state.receipts import Receipts
from billhook.errors import NewerState, Unavailable

FORMAT = 2

# Keys on the state topic. A value is a JSON array that starts with FORMAT.
BLOB = "blob/"
"""Then the blob's name. The value gives its first offset on the blob topic, and its pieces."""
INPUT = "input/"
"""Then TOPIC/PARTITION, in partition 0. The value is a `Position`."""
RECEIPT = "receipt"
"""The value is a receipt's name and contents, for whichever daemon awaits it."""
CLAIM = "claim"
"""The value is a random name for the shard's latest claim."""
BASE = "base"
"""The value is the position of the log's offset 0. Only a restored log has one."""
RESTORING = "restoring"
"""In partition 0, from the start of a restore until it is whole."""
MARK = "mark"
"""Says nothing. Whoever reads up to their own mark has seen every earlier transaction."""


def state_value(*values: object) -> bytes:
    return orjson.dumps([FORMAT, *values])


def input_key(partition: TopicPartition) -> str:
    return f"{INPUT}{partition.topic}/{partition.partition}"


def piece_key(name: str, number: int) -> bytes:
    return f"{name}/{number}".encode()


class Mirror:
    def __init__(self, cluster: Cluster, topics: Internal, receipts: Receipts) -> None:
        self.topics, self._receipts = topics, receipts
        self.closed = False
        self.format = 0
        """The newest that any record is in."""
        self._cluster = cluster
        self._partitions = [TopicPartition(topics.state, n) for n in range(topics.shards)]
        self._ends = cluster.offsets(self._partitions, OffsetSpec.LATEST)
        self._records: dict[int, dict[str, list]] = defaultdict(dict)
        self._read_to = dict.fromkeys(range(topics.shards), 0)
        self._changed = threading.Condition()
        self._fetch_lock = threading.Lock()
        self._fetcher: KafkaConsumer | None = None
        self._consumer = cluster.consumer(auto_offset_reset="earliest", max_poll_records=10_000)
        self._consumer.assign(self._partitions)

    def poll(self) -> None:
        fetched = self._consumer.poll(200)
        positions = {at.partition: self._consumer.position(at, 1000) for at in self._partitions}
        with self._changed:
            for at, messages in fetched.items():
                for message in messages:
                    self._note(at.partition, message.key.decode(), message.value)
            self._read_to.update({shard: to for shard, to in positions.items() if to is not None})
            self._changed.notify_all()

    def _note(self, shard: int, key: str, value: bytes | None) -> None:
        if value is None:
            self._records[shard].pop(key, None)
            return
        version, *values = orjson.loads(value)
        if version > FORMAT:
            raise NewerState(f"topic {self.topics.state!r}")
        self.format = max(self.format, version)
        if key == RECEIPT:
            self._receipts.deliver(*values)
        else:
            self._records[shard][key] = values

    def caught_up(self) -> bool:
        """Whether it has read all that the topic held when it began."""
        return all(self._read_to[at.partition] >= end for at, end in self._ends.items())

    def wait_past(self, shard: int, offset: int) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._read_to[shard] > offset, TIMEOUT_S):
                raise Unavailable(f"an open transaction holds up topic {self.topics.state!r}")

    def read_to(self, shard: int) -> int:
        return self._read_to[shard]

    def value(self, shard: int, key: str) -> list | None:
        return self._records[shard].get(key)

    def base(self, shard: int) -> int:
        """Return what to add to an offset of the shard's log, to get a position."""
        return (self.value(shard, BASE) or [0])[0]

    def positions(self) -> dict[TopicPartition, Position]:
        with self._changed:
            found = [each for each in self._records[0].items() if each[0].startswith(INPUT)]
        places = [(key.removeprefix(INPUT).split("/"), to) for key, to in found]
        return {TopicPartition(topic, int(number)): Position(*to) for (topic, number), to in places}

    def names(self, shard: int, prefix: str) -> list[str]:
        with self._changed:
            keys, wanted = list(self._records[shard]), BLOB + prefix
        return [key.removeprefix(BLOB) for key in keys if key.startswith(wanted)]

    def place(self, shard: int, name: str) -> tuple[int, int] | None:
        """Return a blob's first offset and its number of pieces."""
        found = self._records[shard].get(BLOB + name)
        return (found[0], found[1]) if found else None

    def get(self, shard: int, name: str) -> bytes | None:
        if not (place := self.place(shard, name)):
            return None
        with self._fetch_lock:
            try:
                return self._fetch(TopicPartition(self.topics.blobs, shard), name, *place)
            except (KafkaError, Unavailable) as error:
                self._close_fetcher()
                if isinstance(error, OffsetOutOfRangeError):
                    return None
                raise Unavailable(f"cannot read topic {self.topics.blobs!r}: {error}") from None

    def _fetch(self, at: TopicPartition, name: str, first: int, count: int) -> bytes | None:
        if self._fetcher is None:
            # The state topic has shown these offsets to be committed.
            options = {"isolation_level": "read_uncommitted", "fetch_max_wait_ms": 5}
            self._fetcher = self._cluster.consumer(**options)
        if self._fetcher.assignment() != {at}:
            self._fetcher.assign([at])
            self._fetcher.seek(at, first)
        elif self._fetcher.position(at, 1000) != first:
            self._fetcher.seek(at, first)
        pieces: list[bytes] = []
        deadline = time.monotonic() + TIMEOUT_S
        while len(pieces) < count:
            if time.monotonic() > deadline:
                raise Unavailable(f"no answer in {TIMEOUT_S:.0f} s")
            for message in self._fetcher.poll(200, count - len(pieces)).get(at, ()):
                if message.key != piece_key(name, len(pieces)) or message.value is None:
                    return None
                pieces.append(message.value)
                deadline = time.monotonic() + TIMEOUT_S
        return b"".join(pieces)

    def _close_fetcher(self) -> None:
        if self._fetcher:
            close_quietly(self._fetcher)
        self._fetcher = None

    def close(self) -> None:
        self.closed = True
        close_quietly(self._consumer)
        with self._fetch_lock:
            self._close_fetcher()
