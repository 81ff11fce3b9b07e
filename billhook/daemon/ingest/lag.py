"""Measures how far the input is ahead of the log, apart from the reader, which may be stuck."""

import math
import time
from contextlib import suppress

from kafka import OffsetSpec

from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.kafka.positions import Positions
from billhook.connectors.worker import Worker
from billhook.errors import Unavailable

MEASURE_S = 1.0
STALE_S = 5.0


class Lag:
    def __init__(self, cluster: Cluster) -> None:
        self.worker = Worker("lag", self._measure)
        self.messages = 0
        self.logged: Positions = {}
        """Of the partitions that this daemon is to read. The reader keeps it current."""
        self._cluster, self._measured_at = cluster, -math.inf

    def if_fresh(self) -> int | None:
        return self.messages if time.monotonic() - self._measured_at < STALE_S else None

    def _measure(self) -> None:
        self.worker.report(None)
        with suppress(Unavailable):  # The reader reports that.
            ends, logged = self._cluster.offsets(self.logged, OffsetSpec.LATEST), self.logged
            both = ends.keys() & logged.keys()
            self.messages = sum(max(0, ends[at] - logged[at].offset) for at in both)
            self._measured_at = time.monotonic()
        self.worker.stopping.wait(MEASURE_S)
