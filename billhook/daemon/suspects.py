"""The tenants whose models have failed lately. The list outlives a shard's restoring."""

import time
from collections import Counter

SUSPECT_S = 600.0
"""How long after a failure a tenant's work is tried first."""
MAX_FAILURES = 3
"""A model that fails this many times in a row is at fault itself, and not its records."""


class Suspects:
    def __init__(self) -> None:
        self.in_a_row = Counter[str]()
        self._until: dict[str, float] = {}

    def __contains__(self, name: str) -> bool:
        return time.monotonic() < self._until.get(name, 0)

    def add(self, name: str) -> None:
        self.in_a_row[name] += 1
        self._until[name] = time.monotonic() + SUSPECT_S
