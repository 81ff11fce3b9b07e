"""How common each class is, and so whether a stream is a table of events with a rare class."""

import math
from dataclasses import dataclass

import numpy as np

from billhook.arrays import Bools, Doubles, Floats, Ints, empty, widened
from billhook.core.storage.tags import check_shape, stored
from billhook.jit.compile import kernel

MEMORY_ROWS = 20_000
LEAST_ROWS = 100

RARE_SHARE, STILL_RARE_SHARE = 0.27, 0.4
"""The other classes become rare under the first share of the labels, and stay so to the second."""

THIRD_SHARE = 0.25
"""At most this share of the rare labels may be of classes after the second."""

MEAN_RUN = 5
"""Rare labels that come in longer runs than this are spells of another concept, not events."""

SCARCE_SHARE, LEAST_CHANCE = 0.02, 0.1
"""A class under this share of the labels, whose rows get under this probability, may be noise."""
MOST_LIFT = 10
"""Its probability is then at most this many times its share."""
FIRST_CHANCE, CHANCE_FADE = 0.4, 0.85
"""A new class has the benefit of the doubt, which fades with each of its rows."""


@stored("balance")
@dataclass
class Balance:
    counts: Doubles = empty(np.float64)
    """The weight of each class's labels, fading by e over `MEMORY_ROWS`."""
    runs: Doubles = empty(np.float64)
    """The same for the labels that differ from the one before."""
    chances: Doubles = empty(np.float64)
    """The probability that each class's last few rows were given before they were learned."""
    last: int = -1

    def watch(self, y: Ints, w: Floats, p: Doubles) -> None:
        self.counts, self.runs = widened(self.counts, p.shape[1]), widened(self.runs, p.shape[1])
        self.chances = widened(self.chances, p.shape[1], fill=FIRST_CHANCE)
        _watch(self.counts, self.runs, self.chances, self.last, y, w, p)
        self.last = int(y[-1])

    def unlearnable(self) -> Bools:
        """Mark the scarce classes whose rows the model does not recognise."""
        return (self.chances < LEAST_CHANCE) & (self.counts < SCARCE_SHARE * self.counts.sum())

    def caps(self, n_classes: int) -> Doubles | None:
        """Return the highest probability of each class, or None if all are learnable. Members know
        nothing of an unlearnable class, and may call it likely for any record unlike the rest."""
        if not (is_capped := self.unlearnable()).any() or is_capped.all():
            return None
        limits = np.where(is_capped, MOST_LIFT * (self.counts + 1) / self.counts.sum(), 1)
        return widened(limits.clip(0, 1), n_classes, fill=1)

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
        check_shape(self.chances, len(self.counts))


@kernel
def _watch(
    counts: Doubles, runs: Doubles, chances: Doubles, last: int, y: Ints, w: Floats, p: Doubles
) -> None:
    left = math.exp(-len(y) / MEMORY_ROWS)
    for c in range(len(counts)):
        counts[c] *= left
        runs[c] *= left
    for r in range(len(y)):
        counts[y[r]] += w[r]
        runs[y[r]] += w[r] * (y[r] != (y[r - 1] if r else last))
        chances[y[r]] += (1 - CHANCE_FADE) * (p[r, y[r]] - chances[y[r]])
