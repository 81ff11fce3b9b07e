"""A model's test-then-train record, in bounded memory."""

from dataclasses import dataclass, field

import numpy as np

from billhook.arrays import Doubles, Ints, empty, widened
from billhook.core.report.types import Point
from billhook.core.storage.tags import check_shape, check_that, stored
from billhook.jit.compile import kernel

MAX_POINTS = 400
MAX_DRIFTS = 100
RECENT_ROWS = 1_000
"""Recent figures forget by a factor of e over this many records."""

SCORED, WRONG, LAST_LABEL, WHOLE_POOL = range(4)
"""What is counted: records, our errors, and the errors of the two baselines."""


@stored("history")
@dataclass
class History:
    totals: Ints = field(default_factory=lambda: np.zeros(4, np.int64))
    recent: Doubles = field(default_factory=lambda: np.zeros(4))
    by_class: Doubles = empty(np.float64, 3, 0)
    """For each class, lately: how often it was the label, the answer, and both."""
    seen: Ints = empty(np.int64)
    """Records of each class, ever."""
    last_label: int = 0
    marks: Ints = empty(np.int64, 1, 5)
    """`totals` and then the labels learned, every `stride` records or more."""
    stride: int = 50
    drifts: int = 0
    drifted_at: list[int] = field(default_factory=list)

    def add(self, y: Ints, answers: Ints, pool_answers: Ints, n_classes: int, learned: int) -> None:
        self.by_class = widened(self.by_class, n_classes)
        self.seen = widened(self.seen, n_classes)
        counts = (self.totals, self.recent, self.by_class, self.seen)
        _count(y, answers, pool_answers, self.last_label, *counts)
        self.last_label = int(y[-1]) if len(y) else self.last_label
        if self.totals[SCORED] - self.marks[-1, SCORED] >= self.stride:
            self.marks = np.concatenate([self.marks, [[*self.totals.tolist(), learned]]])
        if len(self.marks) > MAX_POINTS:
            self.marks = self.marks[::2].copy()
            self.stride = 2 * max(self.stride, int(self.totals[SCORED]) // MAX_POINTS)

    def add_drift(self, learned: int) -> None:
        self.drifts += 1
        self.drifted_at = [*self.drifted_at[1 - MAX_DRIFTS :], learned]

    def recent_error(self, whose: int = WRONG) -> float | None:
        return float(self.recent[whose] / self.recent[SCORED]) if self.recent[SCORED] else None

    def points(self) -> tuple[Point, ...]:
        steps = np.diff(self.marks[:, :4], axis=0)
        rates = (steps[:, 1:] / steps[:, :1]).tolist()
        learned = self.marks[1:, 4].tolist()
        return tuple(Point(at, *errors) for at, errors in zip(learned, rates, strict=True))

    def check(self) -> None:
        check_shape(self.totals, 4)
        check_shape(self.recent, 4)
        check_shape(self.by_class, 3, len(self.seen))
        check_that(self.seen.ndim == 1)


@kernel
def _count(
    y: Ints,
    answers: Ints,
    pool_answers: Ints,
    last: int,
    totals: Ints,
    recent: Doubles,
    by_class: Doubles,
    seen: Ints,
) -> None:
    fade = (1 - 1 / RECENT_ROWS) ** len(y)
    for i in range(4):
        recent[i] *= fade
    for i in range(3):
        for c in range(by_class.shape[1]):
            by_class[i, c] = by_class[i, c] * fade if by_class[i, c] > 1e-9 else 0
    for r in range(len(y)):
        counts = (True, answers[r] != y[r], last != y[r], pool_answers[r] != y[r])
        last = y[r]
        for i in range(4):
            totals[i] += counts[i]
            recent[i] += counts[i]
        seen[y[r]] += 1
        by_class[0, y[r]] += 1
        by_class[2, y[r]] += answers[r] == y[r]
        if answers[r] >= 0:
            by_class[1, answers[r]] += 1
