"""Online scorers over hashed tokens: logistic regression and naive Bayes, on one `token_table`.

The logistic scorer weighs each token by how far apart its naive Bayes ratios lie, so a telling
word is learned in a few examples and a common one hardly moves.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from billhook.arrays import Bools, Doubles, Floats, Ints, Keys, empty, widened
from billhook.core.data.batch import NO_LABELS, NO_WEIGHTS, Rows
from billhook.core.members.base import Context, Enrol, Kind, Members
from billhook.core.members.text.kernels import NEW, Pass, run
from billhook.core.members.text.replay import ReplayBuffer
from billhook.core.members.text.token_table import WAYS, rehash
from billhook.core.settings import ModelSettings
from billhook.core.storage.tags import check_range, check_shape, check_that, stored

MIN_SLOTS, MAX_SLOTS, MAX_CELLS = 2**12, 2**19, 2**23
SLOTS_PER_ROW = 200
"""The table grows no faster than this, which is what keeps a small tenant small."""


@stored("scorers")
@dataclass
class Scorers(Members):
    # There is one logistic scorer, and it has seen every row, so its record can be trusted.
    kinds = (Kind("logistic", ridge=0.04), Kind("bayes", ridge=0.3))
    cost = 0
    is_stacked = True

    keys: Keys = field(default_factory=lambda: np.zeros(MIN_SLOTS, np.uint32))
    cells: Floats = empty(np.float32, MIN_SLOTS, 2)
    classes: Doubles = empty(np.float64, 3, 1)
    """For each class: its recent mass of tokens, its logistic bias and its Bayes bias."""
    sharpness: Doubles = field(default_factory=lambda: np.ones(1))
    """What the Bayes sum is multiplied by. It is learned, as the raw sum is far too sure."""
    replay_buffer: ReplayBuffer = field(default_factory=ReplayBuffer)

    @classmethod
    def start(cls, settings: ModelSettings, has_tokens: bool, enrol: Enrol) -> Self | None:
        return cls(enrol([kind.name for kind in cls.kinds])) if has_tokens else None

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
        self._run(Pass.of(rows, NO_LABELS, NO_WEIGHTS), out)

    def follow(self, rows: Rows, y: Ints, w: Floats) -> Floats:
        return self._learn(Pass.of(rows, y, w))[0]

    def learn(self, context: Context) -> None:
        (rows, y, w, fingerprints), balance = context.examples, context.balance
        self.make_room(context.learned, len(rows.tokens))
        mixed = self.replay_buffer.mixed_with(
            rows, y, w, balance.doubt, context.dice.getrandbits(62)
        )
        counted = self._learn(mixed)[1][mixed.roles == NEW]
        if balance.is_text:
            fresh = np.flatnonzero(counted)
            self.replay_buffer.remember(
                rows, y, fingerprints, fresh, context.learned, balance.doubt
            )

    def _learn(self, rows: Pass) -> tuple[Floats, Bools]:
        """Return the answers that each row got just before it was learned, and which counted."""
        out = np.empty((len(self.kinds), len(rows.y), self.classes.shape[1]), np.float32)
        return out, self._run(rows, out)

    def forget(self, fingerprint: int, label: int) -> None:
        self.replay_buffer.forget(fingerprint, label)

    def voters(self, has_say: Bools) -> Self:
        """Even with no say of their own, the scorers fill the others' columns."""
        return self

    def _run(self, rows: Pass, out: Floats) -> Bools:
        return run(self.keys, self.cells, self.classes, self.sharpness, *rows, out)

    def copy(self) -> "Scorers":
        arrays = ("keys", "cells", "classes", "sharpness")
        return replace(self, **{name: getattr(self, name).copy() for name in arrays})

    def check(self, n_columns: int, n_classes: int) -> None:
        n_slots = len(self.keys)
        check_that(n_slots >= WAYS and n_slots.bit_count() == 1)
        check_shape(self.keys, n_slots)
        check_shape(self.indices, len(self.kinds))
        check_shape(self.cells, n_slots, 2 * n_classes)
        check_shape(self.classes, 3, n_classes)
        check_shape(self.sharpness, 1)
        check_range(self.replay_buffer.y, n_classes)
