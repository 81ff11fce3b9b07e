"""How much this daemon has logged that is not yet learned."""

import threading
from collections import defaultdict, deque


class Backlog:
    """
    >>> backlog = Backlog()
    >>> backlog.add(shard=0, position=7, records=100, size=4096)
    >>> backlog.retire(shard=0, end=7); backlog.records
    100
    >>> backlog.retire(shard=0, end=8); backlog.records
    0
    """

    def __init__(self) -> None:
        self.records = 0
        self.bytes = 0
        self._waiting: dict[int, deque[tuple[int, int, int]]] = defaultdict(deque)
        self._learned: dict[int, int] = {}
        self._lock = threading.Lock()

    def add(self, shard: int, position: int, records: int, size: int) -> None:
        with self._lock:
            if position >= self._learned.get(shard, 0):  # A quick learner gets there first.
                self._waiting[shard].append((position, records, size))
                self.records += records
                self.bytes += size

    def retire(self, shard: int, end: int) -> None:
        """Note that the shard has been learned up to `end`."""
        with self._lock:
            self._learned[shard] = end
            waiting = self._waiting[shard]
            while waiting and waiting[0][0] < end:
                _, records, size = waiting.popleft()
                self.records -= records
                self.bytes -= size

    def learned(self) -> dict[int, int]:
        with self._lock:
            return dict(self._learned)
