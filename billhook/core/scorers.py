"""Online scorers over hashed tokens: logistic regression and naive Bayes, on one `lexicon`.

The logistic scorer weighs each token by how far apart its naive Bayes ratios lie, so a telling
word is learned in a few examples and a common one hardly moves.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from billhook.core.batch import NO_LABELS, NO_WEIGHTS, Rows
from billhook.core.kernel import Doubles, Floats, Ints, Keys, widened
from billhook.core.lexicon import rehash
from billhook.core.scoring import Lesson, run

NAMES = ("logistic", "bayes")

MIN_SLOTS, MAX_SLOTS, MAX_CELLS = 2**12, 2**19, 2**23
SLOTS_PER_ROW = 200
"""The table grows no faster than this, which is what keeps a small tenant small."""


@dataclass
class Scorers:
    seats: Ints
    keys: Keys = field(default_factory=lambda: np.zeros(MIN_SLOTS, np.uint32))
    cells: Floats = field(default_factory=lambda: np.zeros((MIN_SLOTS, 2), np.float32))
    classes: Doubles = field(default_factory=lambda: np.zeros((3, 1)))
    """For each class: its recent mass of tokens, its logistic bias and its Bayes bias."""
    sharpness: Doubles = field(default_factory=lambda: np.ones(1))
    """What the Bayes sum is multiplied by. It is learned, as the raw sum is far too sure."""

    def resize(self, n_columns: int, n_classes: int) -> None:
        held = self.classes.shape[1]
        if held == n_classes:
            return
        self._fit(len(self.keys), n_classes)
        counts, rest = self.cells[:, :held], self.cells[:, held:]
        # Weights are stored less the first class's. They sum to zero, so a new class gets the mean.
        neutral = rest[:, 1:].sum(axis=1, keepdims=True) / held
        fresh = np.repeat(neutral, n_classes - held, axis=1)
        self.cells = np.concatenate([widened(counts, n_classes), rest, fresh], axis=1)
        self.classes = widened(self.classes, n_classes)

    def make_room(self, n_rows: int, n_tokens: int) -> None:
        """Grow the table for `n_tokens` more, if `n_rows` learned so far have earned it."""
        if len(self.keys) < MAX_SLOTS:
            wanted = min(
                2 * (int(np.count_nonzero(self.keys)) + n_tokens // 2), SLOTS_PER_ROW * n_rows
            )
            self._fit(max(len(self.keys), wanted), self.classes.shape[1])

    def _fit(self, n_slots: int, n_classes: int) -> None:
        n_slots = min(n_slots, MAX_SLOTS, MAX_CELLS // (2 * n_classes))
        n_slots = 1 << (int(n_slots).bit_length() - 1)
        if n_slots != len(self.keys):
            # numpy asks for huge pages, which numba does not. They make random reads quicker.
            keys = np.zeros(n_slots, np.uint32)
            cells = np.zeros((n_slots, self.cells.shape[1]), np.float32)
            rehash(self.keys, self.cells, keys, cells)
            self.keys, self.cells = keys, cells

    def predict(self, rows: Rows, out: Floats) -> None:
        self._run(Lesson.of(rows, NO_LABELS, NO_WEIGHTS), out)

    def learn(self, rows: Rows, y: Ints, w: Floats) -> None:
        self.follow(Lesson.of(rows, y, w))

    def follow(self, lesson: Lesson) -> tuple[Floats, NDArray[np.bool_]]:
        """Learn the rows. Return the answers that each got just before, and which were counted."""
        out = np.empty((len(NAMES), len(lesson.y), self.classes.shape[1]), np.float32)
        return out, self._run(lesson, out)

    def _run(self, lesson: Lesson, out: Floats) -> NDArray[np.bool_]:
        return run(self.keys, self.cells, self.classes, self.sharpness, *lesson, out)

    def copy(self) -> "Scorers":
        arrays = ("keys", "cells", "classes", "sharpness")
        return replace(self, **{name: getattr(self, name).copy() for name in arrays})
