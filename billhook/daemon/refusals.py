"""Counts the records that were refused, by tenant and by kind of reason."""

import re
import threading
from collections.abc import Iterable
from typing import NamedTuple

import orjson

NOBODY = ""
"""The tenant of a record that cannot be read well enough to name one."""
MAX_KINDS = 16
"""For one tenant. Further kinds are counted together."""
MAX_TENANTS = 20_000
"""In one table. Those that were refused longest ago make room."""
OTHER = "other reasons"

_NUMBER = re.compile(r"(?<![\w-])\d+(?:,\d{3})*")


class RefusalCount(NamedTuple):
    tenant: str
    reason: str
    records: int
    last_ms: int


def kind_of(reason: str) -> str:
    """Leave out what differs from one record to the next, and any advice.

    >>> kind_of("not valid JSON: unexpected end of data at character 17")
    'not valid JSON'
    >>> kind_of("its reply of 1,200 bytes is not UTF-8; send less")
    'its reply of N bytes is not UTF-8'
    """
    return _NUMBER.sub("N", re.split("[:;] ", reason, maxsplit=1)[0])


class Refusals:
    """Any thread may use it."""

    def __init__(self, blob: bytes | None = None) -> None:
        self.changes = 0
        self._tenants: dict[str, dict[str, RefusalCount]] = {}
        self._lock = threading.Lock()
        self._add(map(RefusalCount._make, orjson.loads(blob) if blob else ()))

    def add(self, counts: Iterable[RefusalCount]) -> None:
        with self._lock:
            self.changes += self._add(counts)

    def _add(self, counts: Iterable[RefusalCount]) -> int:
        added = 0
        for tenant, reason, records, last_ms in counts:
            kinds = self._tenants[tenant] = self._tenants.pop(tenant, {})
            if (kind := kind_of(reason)) not in kinds and len(kinds) >= MAX_KINDS:
                kind = reason = OTHER
            old = kinds.get(kind) or RefusalCount(tenant, reason, 0, 0)
            # What follows a colon is about one record.
            gist = reason.partition(": ")[0]
            kinds[kind] = RefusalCount(
                tenant, gist, old.records + records, max(last_ms, old.last_ms)
            )
            if len(self._tenants) > MAX_TENANTS:
                del self._tenants[next(iter(self._tenants))]
            added += 1
        return added

    def of(self, tenant: str) -> list[RefusalCount]:
        """Commonest first."""
        if tenant not in self._tenants:
            return []
        with self._lock:
            return sorted(self._tenants.get(tenant, {}).values(), key=lambda each: -each.records)

    def all(self) -> list[RefusalCount]:
        with self._lock:
            return [each for kinds in self._tenants.values() for each in kinds.values()]

    def take(self) -> list[RefusalCount]:
        """Return all the counts, and start again."""
        with self._lock:
            tenants, self._tenants = self._tenants, {}
        return [each for kinds in tenants.values() for each in kinds.values()]

    def forget(self, tenant: str) -> None:
        with self._lock:
            self.changes += self._tenants.pop(tenant, None) is not None

    def to_bytes(self) -> bytes:
        return orjson.dumps(self.all(), default=tuple)
