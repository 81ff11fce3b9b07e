"""How a tenant's labels and errors have been going. None of it affects the model."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from billhook.arrays import Bools
from billhook.connectors.state.checkpoints import Version
from billhook.core.data.labels import Label, label_key

PAUSE_MS, PAUSE_GAPS = 1_000, 5
"""Labels that follow a pause this long, and this many times the usual gap, are a burst."""
FLOOD_LABELS, FLOOD_RATE = 20, 5
"""So are this many labels between two versions, at this many times the rate before them."""
GAP_MEMORY = 0.8

RISE_FACTOR, RISE_POINTS, RISE_MISTAKES = 1.25, 0.02, 12
"""The error has risen once it has run this many mistakes over 1.25 times its old rate plus 0.02."""

COMPLAINT_ROWS = 100
"""A stretch this long in which most scored answers are wrong may be complaints alone."""
ONE_CLASS_ROWS = 200
"""So may this many labels in a row that name one class."""
COVERAGE_ROWS = 2_000
REVISED_ROWS = 20_000

ONLY_MISTAKES = (
    "few answers get a label, and those are mostly mistakes or of one class, so the error cannot "
    "be known; label a random sample of the answers to measure it"
)


@dataclass
class Pace:
    last_ms: int = 0
    gap_ms: float = 0.0

    def begins_burst(self, at_ms: int) -> bool:
        """Note that labels came, and return whether they follow an unusual pause."""
        gap_ms, self.last_ms = max(0, at_ms - self.last_ms), at_ms
        pause_ms = max(PAUSE_MS, PAUSE_GAPS * self.gap_ms)
        # The gap is capped, so that one long pause does not hide the next.
        self.gap_ms += (1 - GAP_MEMORY) * (min(gap_ms, pause_ms) - self.gap_ms)
        return gap_ms >= pause_ms


def is_flood(earlier: Version, before: Version, now: Version) -> bool:
    def rate(first: Version, last: Version) -> float:
        return (last.version - first.version) / max(1, last.timestamp_ms - first.timestamp_ms)

    is_many = now.version - before.version >= FLOOD_LABELS
    return is_many and rate(before, now) >= FLOOD_RATE * rate(earlier, before)


@dataclass
class RiseWatch:
    """A CUSUM test on the mistakes from one stored version to the next."""

    scored: int = 0
    wrong: int = 0
    calm_version: int = -1
    """The last version that was stored while the error was as usual."""
    calm_error: float = 1.0
    excess: float = 0.0
    is_rising: bool = False

    def update(self, version: int, scored: int, wrong: int, error: float) -> int | None:
        """Take in a new version. If a rise has just shown, return the version from before it."""
        more, more_wrong, self.scored, self.wrong = (
            scored - self.scored,
            wrong - self.wrong,
            scored,
            wrong,
        )
        if not more:
            return None
        allowed = more * (RISE_FACTOR * self.calm_error + RISE_POINTS)
        self.excess = max(0.0, self.excess + more_wrong - allowed)
        if 0 < self.excess < RISE_MISTAKES:
            return None
        good = self.calm_version if self.excess and not self.is_rising else None
        self.is_rising, self.excess = bool(self.excess), 0.0
        self.calm_version, self.calm_error = version, error
        return good


@dataclass
class Coverage:
    """Answers that were given, and answers that were scored, since the two were last level."""

    answered: float = 0
    scored: float = 0
    last_label: str = ""
    same_labels: int = 0
    """How many labels in a row have been that one."""

    def add_labels(self, labels: Iterable[Label | None]) -> None:
        for label, run in groupby(each for each in labels if each is not None):
            key, count = label_key(label), len(list(run))
            self.same_labels = count + self.same_labels * (key == self.last_label)
            self.last_label = key

    def add_scored(self, count: int) -> None:
        self.scored += count
        if self.scored >= self.answered:
            self.answered = self.scored = 0
        elif self.scored > COVERAGE_ROWS:
            self.answered, self.scored = self.answered / 2, self.scored / 2

    def is_only_mistakes(self, mistakes: Bools) -> bool:
        """Whether the latest `mistakes` come of users who report little else."""
        if not self.scored or 2 * self.scored >= self.answered:
            return False
        if self.same_labels >= min(ONE_CLASS_ROWS, max(FLOOD_LABELS, self.scored)):
            return True
        latest = mistakes[-int(self.scored) :]
        stretch = np.ones(min(COMPLAINT_ROWS, len(latest)))
        return bool(len(latest) and np.convolve(latest, stretch, "valid").max() >= len(stretch) / 2)


@dataclass
class Revision:
    """An answer is scored against its implied label, which a real one may later overturn."""

    scored: float = 0
    more_wrong: float = 0

    def add(self, scored: int, more_wrong: int) -> None:
        self.scored, self.more_wrong = self.scored + scored, self.more_wrong + more_wrong
        if self.scored > REVISED_ROWS:
            kept = REVISED_ROWS / self.scored
            self.scored, self.more_wrong = REVISED_ROWS, self.more_wrong * kept

    def applied_to(self, error: float) -> float:
        return min(1.0, max(0.0, error + self.more_wrong / max(1, self.scored)))
