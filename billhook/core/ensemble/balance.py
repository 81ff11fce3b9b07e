"""Tell a table of events, in which one class is rare, from any other stream."""

import math
from dataclasses import dataclass

import numpy as np

from billhook.arrays import Doubles, Floats, Ints, empty, widened
from billhook.core.storage.tags import check_shape, stored

MEMORY_ROWS = 20_000
LEAST_ROWS = 200

RARE_SHARE, STILL_RARE_SHARE = 0.27, 0.4
"""The other classes become rare under the first share of the labels, and stay so to the second."""

THIRD_SHARE = 0.25
"""At most this share of the rare labels may be of classes after the second."""

MEAN_RUN = 5
"""Rare labels that come in longer runs than this are spells of another concept, not events."""


@stored("balance")
@dataclass
class Balance:
    counts: Doubles = empty(np.float64)
    """The weight of each class's labels, fading by e over `MEMORY_ROWS`."""
    runs: Doubles = empty(np.float64)
    """The same for the labels that differ from the one before."""
    last: int = -1

    def watch(self, y: Ints, w: Floats, n_classes: int) -> None:
        left, is_first = math.exp(-len(y) / MEMORY_ROWS), y != np.append(self.last, y[:-1])
        self.counts = left * widened(self.counts, n_classes) + np.bincount(y, w, n_classes)
        self.runs = left * widened(self.runs, n_classes) + np.bincount(y, w * is_first, n_classes)
        self.last = int(y[-1])

    def has_rare_class(self, had: bool) -> bool:
        """`had` is the last answer, which stands unless the case is clear."""
        counts = self.counts.tolist()
        if len(counts) < 2 or (total := sum(counts)) < LEAST_ROWS:
            return had
        second, most = sorted(counts)[-2:]
        rare, runs = total - most, self.runs.sum() - self.runs[counts.index(most)]
        slack = 2 if had else 1
        doubt = 0 if had else math.sqrt(total)
        return bool(
            rare + doubt <= (STILL_RARE_SHARE if had else RARE_SHARE) * total
            and rare - second <= slack * THIRD_SHARE * rare
            and rare <= slack * MEAN_RUN * runs
        )

    @property
    def usual(self) -> int:
        return int(self.counts.argmax())

    @property
    def base_rate(self) -> float:
        """The share of labels that are not of the usual class."""
        return float(1 - (self.counts.max() + 0.5) / (self.counts.sum() + 1))

    def check(self, n_classes: int) -> None:
        check_shape(self.counts, min(len(self.runs), n_classes))
        check_shape(self.runs, len(self.counts))
