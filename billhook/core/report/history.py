"""A model's test-then-train record, in bounded memory."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from billhook.arrays import Bools, Ints, empty, widened
from billhook.core.report.types import Point
from billhook.core.storage.tags import check_shape, check_that, stored
from billhook.jit.compile import kernel

Codes = NDArray[np.uint8]

MAX_POINTS = 400
MAX_DRIFTS = 100
RECENT_ROWS = 1_000
USUAL_ROWS = 250
"""Fewer say too little of what is usual."""

SCORED, WRONG, LAST_LABEL, WHOLE_POOL = range(4)
"""What is counted: records, our errors, and the errors of the two baselines."""
_TRUTH, _ANSWER = 4, 5


@stored("history")
@dataclass
class History:
    totals: Ints = field(default_factory=lambda: np.zeros(4, np.int64))
    recent: Codes = empty(np.uint8, RECENT_ROWS, 6)
    """A ring of the latest scored records: what each added to `totals`, its class and answer."""
    seen: Ints = empty(np.int64)
    """Records of each class, ever."""
    last_label: int = 0
    marks: Ints = empty(np.int64, 1, 5)
    """`totals` and then the labels learned, every `stride` records or more."""
    stride: int = 50
    drifts: int = 0
    drifted_at: list[int] = field(default_factory=list)

    def add(self, y: Ints, answers: Ints, pool_answers: Ints, n_classes: int, learned: int) -> None:
        self.seen = widened(self.seen, n_classes)
        _count(y, answers, pool_answers, self.last_label, self.totals, self.recent, self.seen)
        self.last_label = int(y[-1]) if len(y) else self.last_label
        if self.totals[SCORED] - self.marks[-1, SCORED] >= self.stride:
            self.marks = np.concatenate([self.marks, [[*self.totals.tolist(), learned]]])
        if len(self.marks) > MAX_POINTS:
            self.marks = self.marks[::2].copy()
            self.stride = 2 * max(self.stride, int(self.totals[SCORED]) // MAX_POINTS)

    def add_drift(self, learned: int) -> None:
        self.drifts += 1
        self.drifted_at = [*self.drifted_at[1 - MAX_DRIFTS :], learned]

    def latest(self) -> Codes:
        """Return the rows of `recent` that are in use, oldest first."""
        rows = np.roll(self.recent, -int(self.totals[SCORED]), axis=0)
        return rows[rows[:, SCORED] > 0]

    def last(self, n_rows: int) -> tuple[Ints, Bools]:
        """Return the classes of the last scored records, and which were answered wrongly."""
        n_scored = int(self.totals[SCORED])
        places = np.arange(n_scored - min(n_rows, n_scored, RECENT_ROWS), n_scored)
        rows = self.recent.take(places, axis=0, mode="wrap")
        return rows[:, _TRUTH].astype(np.int64), rows[:, WRONG] > 0

    def recent_error(self, whose: int = WRONG) -> float | None:
        rows = self.latest()
        return float(rows[:, whose].mean()) if len(rows) else None

    def usual_error(self) -> float | None:
        """Return the error over the later half of the records before the recent ones."""
        marks = self.marks[self.marks[:, SCORED] <= max(0, self.totals[SCORED] - RECENT_ROWS)]
        first = marks[:, SCORED].searchsorted(marks[-1, SCORED] // 2, "right") - 1
        span = marks[-1] - marks[first]
        return float(span[WRONG] / span[SCORED]) if span[SCORED] >= USUAL_ROWS else None

    def by_class(self) -> Ints:
        """Return (classes, 3): how often each was lately the label, the answer, and both."""
        rows, n_classes = self.latest(), len(self.seen)
        columns = rows[:, _TRUTH], rows[:, _ANSWER], rows[rows[:, WRONG] == 0, _TRUTH]
        return np.column_stack([np.bincount(e, minlength=n_classes)[:n_classes] for e in columns])

    def points(self) -> tuple[Point, ...]:
        steps = np.diff(self.marks[:, :4], axis=0)
        rates = (steps[:, 1:] / steps[:, :1]).tolist()
        learned = self.marks[1:, 4].tolist()
        return tuple(Point(at, *errors) for at, errors in zip(learned, rates, strict=True))

    def check(self) -> None:
        check_shape(self.totals, 4)
        check_shape(self.recent, RECENT_ROWS, 6)
        check_that(self.seen.ndim == 1 and self.totals[SCORED] >= 0)


@kernel
def _count(
    y: Ints, answers: Ints, pool_answers: Ints, last: int, totals: Ints, recent: Codes, seen: Ints
) -> None:
    for r in range(len(y)):
        row = recent[totals[SCORED] % RECENT_ROWS]
        row[SCORED], row[WRONG], row[LAST_LABEL] = 1, answers[r] != y[r], last != y[r]
        row[WHOLE_POOL], row[_TRUTH], row[_ANSWER] = pool_answers[r] != y[r], y[r], answers[r]
        for i in range(len(totals)):
            totals[i] += row[i]
        last = y[r]
        seen[last] += 1
