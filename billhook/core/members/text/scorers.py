"""Online scorers over hashed tokens: logistic regression and naive Bayes, on one `token_table`.

They learn a table's categories and codes. In a text model, `svm` takes their place.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from billhook.arrays import Bools, Doubles, Floats, Ints, Keys, empty, widened
from billhook.core.data.batch import NO_LABELS, NO_WEIGHTS, Rows
from billhook.core.members.base import Context, Enrol, Kind, Members
from billhook.core.members.text import adagrad
from billhook.core.members.text.ledger import Ledger
from billhook.core.members.text.token_table import WAYS, rehash
from billhook.core.settings import ModelSettings
from billhook.core.storage.tags import check_shape, check_that, stored

MIN_SLOTS, MAX_SLOTS, MAX_CELLS = 2**12, 2**19, 2**23
ROOM = 3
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
    ledger: Ledger = field(default_factory=Ledger)

    @property
    def n_classes(self) -> int:
        return self.classes.shape[1]

    @classmethod
    def start(cls, settings: ModelSettings, has_tokens: bool, enrol: Enrol) -> Self | None:
        return cls(enrol([kind.name for kind in cls.kinds])) if has_tokens else None

    def resize(self, n_columns: int, n_classes: int) -> None:
        held = self.n_classes
        if held == n_classes:
            return
        self._rehash(len(self.keys), n_classes)
        counts, rest = self.cells[:, :held], self.cells[:, held:]
        # Weights are stored less the first class's. They sum to zero, so a new class gets the mean.
        neutral = rest[:, 1:].sum(axis=1, keepdims=True) / held
        fresh = np.repeat(neutral, n_classes - held, axis=1)
        self.cells = np.concatenate([widened(counts, n_classes), rest, fresh], axis=1)
        self.classes, self.ledger = widened(self.classes, n_classes), self.ledger.resized(n_classes)

    def make_room(self, n_tokens: int, most_slots: int = MAX_SLOTS) -> None:
        """Grow the table for `n_tokens` new ones."""
        if len(self.keys) < MAX_SLOTS:
            wanted = min(ROOM * (int(np.count_nonzero(self.keys)) + n_tokens), most_slots)
            self._rehash(max(len(self.keys), wanted), self.n_classes)

    def _rehash(self, n_slots: int, n_classes: int) -> None:
        n_slots = min(n_slots, MAX_SLOTS, MAX_CELLS // (2 * n_classes))
        n_slots = 1 << (int(n_slots).bit_length() - 1)
        if n_slots != len(self.keys):
            # numpy asks for huge pages, which numba does not. They make random reads quicker.
            keys = np.zeros(n_slots, np.uint32)
            cells = np.zeros((n_slots, self.cells.shape[1]), np.float32)
            rehash(self.keys, self.cells, keys, cells)
            self.keys, self.cells = keys, cells

    def predict(self, rows: Rows, out: Floats) -> None:
        self._run(rows, NO_LABELS, NO_WEIGHTS, out)

    def follow(self, rows: Rows, y: Ints, w: Floats) -> Floats:
        self._run(rows, y, w, out := np.empty((2, len(y), self.n_classes), np.float32))
        return out

    def learn(self, context: Context) -> None:
        self.make_room(len(context.examples.rows.tokens) // 2, SLOTS_PER_ROW * context.learned)
        self.learn_rows(*context.examples[:4])

    def learn_rows(self, rows: Rows, y: Ints, w: Floats, fingerprints: Ints) -> None:
        pushes = self._run(rows, y, w, np.empty((2, len(y), self.n_classes), np.float32))
        self.ledger = self.ledger.plus(Ledger(fingerprints, y, w, pushes))

    def forget(self, row: Rows, fingerprint: int, label: int) -> None:
        self.ledger, entry = self.ledger.without(fingerprint, label)
        if entry:
            adagrad.undo(self.keys, self.cells, self.classes, row.tokens, label, *entry)

    def voters(self, has_say: Bools) -> Self:
        """Even with no say of their own, the scorers fill the others' columns."""
        return self

    def _run(self, rows: Rows, y: Ints, w: Floats, out: Floats) -> Floats:
        pushes = np.empty((len(y), self.n_classes), np.float32)
        adagrad.run(*self._arrays(), rows.token_starts, rows.tokens, y, w, out, pushes)
        return pushes

    def _arrays(self) -> tuple[Keys, Floats, Doubles, Doubles]:
        return self.keys, self.cells, self.classes, self.sharpness

    def copy(self) -> Self:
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
        self.ledger.check(n_classes)
