"""Bounds the tenants that a daemon holds in memory, over all its shards."""

import threading
import time
from typing import Protocol
from weakref import WeakSet


class Cached(Protocol):
    used_at: float

    def release(self) -> bool:
        """Leave memory, unless busy or not yet stored. Return whether it did."""


class ModelCache:
    def __init__(self, limit: int, idle_s: float) -> None:
        self._limit, self._idle_s = limit, idle_s
        self._held: WeakSet[Cached] = WeakSet()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._held)

    @property
    def crowded(self) -> bool:
        return len(self._held) > self._limit

    def add(self, tenant: Cached) -> None:
        with self._lock:
            self._held.add(tenant)
        if self.crowded:
            self.trim()

    def trim(self) -> list[Cached]:
        """Release the idle, and the least lately used past the limit. Return those that stayed."""
        with self._lock:
            by_age = sorted(self._held, key=lambda each: each.used_at)
            excess, idle_before = len(by_age) - self._limit, time.monotonic() - self._idle_s
            due = [e for rank, e in enumerate(by_age) if rank < excess or e.used_at < idle_before]
            stayed = [each for each in due if not each.release()]
            self._held -= set(due).difference(stayed)
        return stayed
