"""Hold the share of good records that are called bad under a budget."""

import math
from dataclasses import dataclass, field

import numpy as np

from billhook.arrays import Bools, Doubles, Ints
from billhook.core.ensemble.calibration import restated
from billhook.core.storage.tags import check_shape, stored

KEPT_ROWS = 10_000
"""Answers kept, shared among the classes. It is also what counts as recent."""

LOSSES, RARE_LOSSES = 5, 40
"""The cut-off rests on as many good records as it takes to allow this many losses. Against a rare
class it decides every flag, so it must be steadier."""

LEAST_LEAD = 2
"""In a fair sample of a class, right answers outnumber wrong ones by at least this."""

_PIECES = 32
_CLASS, _CHANCE, _WRONG, _SERVED, _LEARNED = range(5)


@stored("scored-answers")
@dataclass
class ScoredAnswers:
    """Immutable. How the latest records of each class were answered before they were learned."""

    pieces: list[Doubles] = field(default_factory=list)
    n_rows: int = 0

    def __post_init__(self) -> None:
        self._cutoffs: dict[tuple[int, float, float], float] = {}

    def plus(self, facts: Doubles) -> ScoredAnswers:
        """A row of `facts` is a class, the probability that it was given, whether the answer was
        wrong, whether that answer was really served, and the labels learned by then."""
        pieces, n_rows = [*self.pieces, facts], self.n_rows + len(facts)
        if len(pieces) < _PIECES and n_rows <= 1.3 * KEPT_ROWS:
            return ScoredAnswers(pieces, n_rows)
        rows = np.concatenate(pieces)
        labels, kept = rows[:, _CLASS].astype(np.int64), np.ones(n_rows, np.bool_)
        counts = np.bincount(labels)
        quota = KEPT_ROWS // max(1, int(np.count_nonzero(counts)))
        for label in np.flatnonzero(counts > quota):
            kept[np.flatnonzero(labels == label)[:-quota]] = False
        return ScoredAnswers([rows[kept]], int(kept.sum()))

    def recalibrated(self, old: Doubles, new: Doubles, n_classes: int) -> ScoredAnswers:
        """A cut-off from answers of another calibration could let everything through."""
        rows = np.concatenate([np.zeros((0, 5)), *self.pieces])
        rows[:, _CHANCE] = restated(rows[:, _CHANCE], old, new, n_classes)
        return ScoredAnswers([rows], len(rows))

    def _of(self, label: int) -> Doubles:
        rows = np.concatenate([np.zeros((0, 5)), *self.pieces])
        return rows[rows[:, _CLASS] == label]

    def cutoff(self, good: int, share: float, ceiling: float) -> float:
        """Return the probability of being good below which a record may be called bad. It is at
        most `ceiling`, which is above a half only if the other classes are rare."""
        if (key := (good, share, ceiling)) not in self._cutoffs:
            self._cutoffs[key] = _cutoff(self._of(good)[:, _CHANCE], share, ceiling)
        return self._cutoffs[key]

    def rate(
        self, good: int, share: float, learned: int, cutoff: float | None, ceiling: float
    ) -> tuple[float | None, int]:
        """Return the share of recent good records that were lost, and how many there were. One
        that was not served counts as `cutoff` would have it, or else the one then in force."""
        rows = self._of(good)
        recent, times = rows[rows[:, _LEARNED] > learned - KEPT_ROWS], rows[:, _LEARNED].copy()
        is_wrong, is_served = recent[:, _WRONG] > 0, recent[:, _SERVED] > 0
        lost = np.count_nonzero(is_wrong & is_served)
        at_risk = recent[~is_served & (is_wrong | (ceiling > 0.5))]
        for time in np.unique(at_risk[:, _LEARNED]):
            earlier = rows[: times.searchsorted(time), _CHANCE]
            then = _cutoff(earlier, share, ceiling) if cutoff is None else cutoff
            lost += np.count_nonzero(at_risk[at_risk[:, _LEARNED] == time, _CHANCE] < then)
        return int(lost) / len(recent) if len(recent) * share >= 1 else None, len(recent)

    def check(self) -> None:
        for piece in self.pieces:
            check_shape(piece, len(piece), 5)


def sampled_classes(y: Ints, is_wrong: Bools, n_classes: int) -> Bools:
    """Mark the classes whose labels here were mostly answered rightly. The others' labels may be
    reports of mistakes, which say nothing of how often mistakes are made."""
    return np.bincount(y, np.where(is_wrong, -1, 1), n_classes) >= LEAST_LEAD


def _cutoff(chances: Doubles, share: float, ceiling: float) -> float:
    # A new good record falls below the m-th lowest of n earlier ones with a chance of m / (n + 1).
    chances = chances[-math.ceil((RARE_LOSSES if ceiling > 0.5 else LOSSES) / share) :]
    if (losses := share * (len(chances) + 1)) < 1:
        # Even the lowest would lose too many. Go below it, as if the tail there were even.
        return min(ceiling, losses * float(chances.min(initial=1)))
    return min(ceiling, float(np.partition(chances, int(losses) - 1)[int(losses) - 1]))
