"""Bounds the tenants that a daemon holds in memory, over all its shards."""

import threading
import time
from typing import Protocol
from weakref import WeakKeyDictionary

NEARLY = 0.9
TRIM_S = 1.0
"""While there is room, the idle are looked for this often."""


class Cached(Protocol):
    used_at: float

    def release(self) -> bool:
        """Leave memory, unless busy or not yet stored. Return whether it did."""


class ModelCache:
    def __init__(self, max_tenants: int, max_bytes: int, idle_s: float) -> None:
        self._max_tenants, self._max_bytes, self._idle_s = max_tenants, max_bytes, idle_s
        self._sizes: WeakKeyDictionary[Cached, int] = WeakKeyDictionary()
        self.n_bytes = 0
        """Until the next `trim`, it still counts the tenants that have been deleted."""
        self._trim_at = 0.0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._sizes)

    def _fullness(self) -> float:
        return max(len(self._sizes) / self._max_tenants, self.n_bytes / self._max_bytes)

    @property
    def crowded(self) -> bool:
        return self._fullness() > 1

    @property
    def is_nearly_full(self) -> bool:
        return self._fullness() > NEARLY

    def add(self, tenant: Cached, n_bytes: int) -> None:
        """Note a tenant that has come into memory, or its new size."""
        with self._lock:
            self.n_bytes += n_bytes - self._sizes.get(tenant, 0)
            self._sizes[tenant] = n_bytes
        if self.crowded:
            self.trim()

    def trim(self) -> list[Cached]:
        """Release the idle, and the least lately used past a limit. Return those that stayed.

        The latest is never past a limit, so that one very large model is not loaded for each use.
        """
        if (now := time.monotonic()) < self._trim_at and not self.crowded:
            return []
        with self._lock:
            self._trim_at = now + min(TRIM_S, self._idle_s)
            by_use = sorted(self._sizes.items(), key=lambda each: -each[0].used_at)
            idle_before, stayed, n_bytes = now - self._idle_s, [], 0
            for rank, (tenant, size) in enumerate(by_use):
                n_bytes += size
                is_past = rank and (rank >= self._max_tenants or n_bytes > self._max_bytes)
                if not (is_past or tenant.used_at < idle_before):
                    continue
                if tenant.release():
                    del self._sizes[tenant]
                else:
                    stayed.append(tenant)
            self.n_bytes = sum(self._sizes.values())
        return stayed
