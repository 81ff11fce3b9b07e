"""Dead letters: records that could not be learned, kept with where they came from and why."""

import threading
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from itertools import islice, takewhile
from typing import Any, NamedTuple

import orjson

MAX_BYTES = 16 * 2**20
"""Of payloads in one shard."""


class Letter(NamedTuple):
    source: str
    """Such as http, or kafka:TOPIC/PARTITION."""
    offset: int | None
    item: int
    """Its place in its message or request."""
    reason: str
    payload: bytes
    rebuilt: bool = False
    """Whether the payload is the record written out again, rather than the bytes that arrived."""
    id: str = ""
    timestamp_ms: int = 0
    tenant: str = ""
    """Empty if the record could not be read."""
    headers: Mapping[str, bytes] = {}
    """Those that say how to read the payload: its content type and route, and mail's envelope."""

    @property
    def topic(self) -> str:
        """Empty unless it came from Kafka."""
        return self.source.partition("kafka:")[2].partition("/")[0]

    def to_json(self) -> dict[str, Any]:
        headers = {name: b64encode(value).decode() for name, value in self.headers.items()}
        return self._asdict() | {"payload": b64encode(self.payload).decode(), "headers": headers}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Letter:
        headers = {name: b64decode(value) for name, value in fields["headers"].items()}
        return cls(**fields)._replace(payload=b64decode(fields["payload"]), headers=headers)


class Letters:
    """A shard's latest dead letters. One that waits to be forwarded is never pushed out."""

    def __init__(self, limit: int, forwarding: bool, blob: bytes | None = None) -> None:
        self.changes = 0
        self._limit, self._forwarding = limit, forwarding
        self._lock = threading.Lock()
        stored = orjson.loads(blob) if blob else {"letters": [], "unsent": []}
        self._kept = {each["id"]: Letter.from_json(each) for each in stored["letters"]}
        self._unsent = dict.fromkeys(stored["unsent"] if forwarding else ())
        self._bytes = sum(len(letter.payload) for letter in self._kept.values())

    def __len__(self) -> int:
        return len(self._kept)

    def add(self, letters: Iterable[Letter]) -> None:
        with self._lock:
            for letter in letters:
                self._kept[letter.id] = letter
                self._bytes += len(letter.payload)
                self.changes += 1
                if self._forwarding:
                    self._unsent[letter.id] = None
            self._shrink()

    def forget(self, ids: Iterable[str]) -> None:
        wanted = set(ids)
        with self._lock:
            for letter_id in filter(self._kept.__contains__, wanted):
                self._remove(letter_id)

    def all(self) -> list[Letter]:
        with self._lock:
            return list(self._kept.values())

    def older_than(self, timestamp_ms: int) -> list[str]:
        """Return the ids of such letters, but for those that wait to be forwarded."""
        with self._lock:
            old = takewhile(lambda each: each.timestamp_ms < timestamp_ms, self._kept.values())
            return [each.id for each in old if each.id not in self._unsent]

    def unsent(self, limit: int) -> list[Letter]:
        with self._lock:
            return [self._kept[letter_id] for letter_id in islice(self._unsent, limit)]

    def mark_sent(self, letters: Iterable[Letter]) -> None:
        with self._lock:
            for letter in letters:
                self._unsent.pop(letter.id, None)
                self.changes += 1
            self._shrink()

    def held_up(self) -> bool:
        """Whether forwarding has fallen so far behind that there is no room."""
        return bool(self._unsent) and self._overfull()

    def _overfull(self) -> bool:
        return len(self._kept) > self._limit or (self._bytes > MAX_BYTES and len(self._kept) > 1)

    def _shrink(self) -> None:
        for letter_id in list(self._kept) if self._overfull() else ():
            if letter_id in self._unsent or not self._overfull():
                break
            self._remove(letter_id)

    def _remove(self, letter_id: str) -> None:
        self._bytes -= len(self._kept.pop(letter_id).payload)
        self._unsent.pop(letter_id, None)
        self.changes += 1

    def to_bytes(self) -> bytes:
        with self._lock:
            letters = [letter.to_json() for letter in self._kept.values()]
            return orjson.dumps({"letters": letters, "unsent": list(self._unsent)})
