"""Values by tenant and id, oldest first, in segments. A checkpoint writes those that changed."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import orjson

SEGMENT_BYTES = 256 * 1024
OVERHEAD_BYTES = 400
"""About what an item takes in memory beyond its line."""

Key = tuple[str, str]


class Ledger:
    """An item is a line: JSON of its tenant, id and time, a tab, and JSON of its value."""

    def __init__(self, name: str, parts: Iterable[str], read: Callable[[str], Any]) -> None:
        self.bytes = 0
        self._prefix = f"{name}/"
        self._segments: dict[int, dict[Key, bytes]] = {}
        self._where: dict[Key, int] = {}
        self._changed: set[int] = set()
        self._open, self._open_bytes = 0, 0
        mine = (part.removeprefix(self._prefix) for part in parts if part.startswith(self._prefix))
        for self._open in sorted(map(int, mine)):
            self._open_bytes = 0
            for line in read(f"{self._prefix}{self._open}").split(b"\n"):
                tenant, record_id, _ = _header(line)
                self._add((tenant, record_id), line)

    def __contains__(self, key: Key) -> bool:
        return key in self._where

    def keys(self) -> list[Key]:
        return list(self._where)

    def get(self, key: Key) -> Any:
        if key not in self._where:
            return None
        return orjson.loads(self._segments[self._where[key]][key].partition(b"\t")[2])

    def put(self, key: Key, timestamp_ms: int, value: Any) -> None:
        """Add an item as the newest, in place of any with its key."""
        self.remove(key)
        if self._open_bytes >= SEGMENT_BYTES:
            self._open, self._open_bytes = self._open + 1, 0
        self._add(key, orjson.dumps([*key, timestamp_ms]) + b"\t" + orjson.dumps(value))
        self._changed.add(self._open)

    def _add(self, key: Key, line: bytes) -> None:
        self._segments.setdefault(self._open, {})[key] = line
        self._where[key] = self._open
        self._open_bytes += len(line)
        self.bytes += len(line) + OVERHEAD_BYTES

    def remove(self, key: Key) -> bool:
        if (number := self._where.pop(key, None)) is None:
            return False
        self.bytes -= len(self._segments[number].pop(key)) + OVERHEAD_BYTES
        self._changed.add(number)
        if not self._segments[number]:
            del self._segments[number]
        return True

    def oldest(self) -> tuple[int, Key] | None:
        for segment in self._segments.values():
            for key, line in segment.items():
                return _header(line)[2], key
        return None

    def store(self, parts: Mapping[str, str], put: Callable[[bytes], str]) -> dict[str, str]:
        """Return a checkpoint's `parts`, with this ledger's brought up to date."""
        updated = dict(parts)
        for number in self._changed:
            if segment := self._segments.get(number):
                updated[f"{self._prefix}{number}"] = put(b"\n".join(segment.values()))
            else:
                updated.pop(f"{self._prefix}{number}", None)
        return updated

    def mark_stored(self) -> None:
        self._changed.clear()


def _header(line: bytes) -> Any:
    return orjson.loads(line[: line.index(b"\t")])
