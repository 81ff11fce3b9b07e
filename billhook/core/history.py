"""A model's test-then-train record, in bounded memory."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from billhook.core.report import Point

MAX_POINTS = 400
MAX_DRIFTS = 100
RECENT_ROWS = 1_000
"""The recent error forgets by a factor of e over this many records."""


@dataclass
class History:
    scored: int = 0
    wrong: int = 0
    recent_scored: float = 0.0
    recent_wrong: float = 0.0
    marks: list[list[int]] = field(default_factory=lambda: [[0, 0, 0]])
    """[learned, scored, wrong] so far, every `stride` records or more."""
    stride: int = 50
    drifts: int = 0
    drifted_at: list[int] = field(default_factory=list)

    def add(self, wrong: NDArray[np.bool_], learned: int, drifted: bool) -> None:
        n_wrong, fade = int(wrong.sum()), (1 - 1 / RECENT_ROWS) ** len(wrong)
        self.scored += len(wrong)
        self.wrong += n_wrong
        self.recent_scored = self.recent_scored * fade + len(wrong)
        self.recent_wrong = self.recent_wrong * fade + n_wrong
        if self.scored - self.marks[-1][1] >= self.stride:
            self.marks.append([learned, self.scored, self.wrong])
        if len(self.marks) > MAX_POINTS:
            self.marks = self.marks[::2]
            self.stride = 2 * max(self.stride, self.scored // MAX_POINTS)
        if drifted:
            self.drifts += 1
            self.drifted_at = [*self.drifted_at[1 - MAX_DRIFTS :], learned]

    def recent_error(self) -> float | None:
        return self.recent_wrong / self.recent_scored if self.scored else None

    def points(self) -> tuple[Point, ...]:
        return tuple(
            Point(now[0], (now[2] - then[2]) / (now[1] - then[1]))
            for then, now in zip(self.marks, self.marks[1:], strict=False)
        )
