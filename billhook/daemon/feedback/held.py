"""Frozen tenants' labels that the dead letters have no room for. They wait in storage."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from billhook.daemon.log.rows import Row, dump, first_seen

PREFIX = "held/"
SEGMENT_BYTES = 2**20


@dataclass
class Segment:
    """Rows of one tenant, a line of JSON each. Its part's name says all but what they are."""

    position: int
    first_ms: int
    count: int = 0
    size: int = 0
    blob: str = ""
    unstored: list[bytes] = field(default_factory=list)

    def part(self, tenant: str) -> str:
        return PREFIX + dump([tenant, self.position, self.first_ms, self.count, self.size]).decode()


class Held:
    """Any thread may ask for `counts`. Only the learner may call the other methods."""

    def __init__(
        self, parts: Mapping[str, str], read: Callable[[str], bytes], span_ms: int
    ) -> None:
        self._read, self._span_ms = read, span_ms
        self._segments: dict[str, list[Segment]] = {}
        mine = [name for name in parts if name.startswith(PREFIX)]
        for facts, name in sorted((orjson.loads(name[len(PREFIX) :]), name) for name in mine):
            tenant, position, first_ms, count, size = facts
            segment = Segment(position, first_ms, count, size, parts[name])
            self._segments.setdefault(tenant, []).append(segment)

    def __contains__(self, tenant: str) -> bool:
        return tenant in self._segments

    def counts(self) -> dict[str, int]:
        return {name: sum(e.count for e in mine) for name, mine in self._segments.copy().items()}

    def add(self, tenant: str, rows: Sequence[Row], position: int, timestamp_ms: int) -> None:
        mine = self._segments.setdefault(tenant, [])
        # A segment expires whole, so it spans only a short time.
        recent = mine and timestamp_ms - mine[-1].first_ms < self._span_ms
        if not recent or mine[-1].size >= SEGMENT_BYTES:
            mine.append(Segment(position, timestamp_ms))
        lines = [dump(first_seen(row, timestamp_ms)) for row in rows]
        mine[-1].unstored += lines
        mine[-1].count += len(lines)
        mine[-1].size += sum(map(len, lines))

    def take(self, tenant: str) -> Iterator[list[Any]]:
        """Yield a tenant's rows, oldest first and a segment at a time, and forget them."""
        for segment in self._segments.pop(tenant, ()):
            yield list(map(orjson.loads, self._text(segment).split(b"\n")))

    def forget(self, tenant: str) -> None:
        self._segments.pop(tenant, None)

    def has_any_before(self, timestamp_ms: int) -> bool:
        return any(mine[0].first_ms < timestamp_ms for mine in self._segments.values())

    def expire(self, before_ms: int) -> None:
        for tenant, mine in list(self._segments.items()):
            while mine and mine[0].first_ms < before_ms:
                del mine[0]
            if not mine:
                del self._segments[tenant]

    def _text(self, segment: Segment) -> bytes:
        return b"\n".join(([self._read(segment.blob)] if segment.blob else []) + segment.unstored)

    def store(self, parts: Mapping[str, str], put: Callable[[bytes], str]) -> dict[str, str]:
        """Return a checkpoint's `parts`, with these brought up to date."""
        return {name: blob for name, blob in parts.items() if not name.startswith(PREFIX)} | {
            each.part(tenant): put(self._text(each)) if each.unstored else each.blob
            for tenant, mine in self._segments.items()
            for each in mine
        }

    def mark_stored(self, parts: Mapping[str, str]) -> None:
        for tenant, mine in self._segments.items():
            for each in mine:
                each.blob, each.unstored = parts[each.part(tenant)], []
