"""Online scorers over hashed tokens: logistic regression and naive Bayes, on one `lexicon`.

The logistic scorer weighs each token by how far apart its naive Bayes ratios lie, so a telling
word is learned in a few examples and a common one hardly moves.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from billhook.core.batch import Rows
from billhook.core.kernel import Doubles, Floats, Ints, Keys, Scalar, kernel, softmax, step, widened
from billhook.core.lexicon import claim, find, rehash

NAMES = ("logistic", "bayes")

MIN_SLOTS, MAX_SLOTS, MAX_CELLS = 2**12, 2**19, 2**23
SLOTS_PER_ROW = 200
"""The table grows no faster than this, which is what keeps a small tenant small."""

_RATE, _BIAS_RATE = 0.25, 0.03
_BASE = np.float32(0.3)
"""The value of a token that tells nothing."""
_FADE = np.float32(0.999)
"""A token's counts and gradients fade each time it is seen, so a common one can still change."""


@dataclass
class Scorers:
    ids: Ints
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
            self.keys, self.cells = rehash(self.keys, self.cells, n_slots)

    def predict(self, rows: Rows, out: Floats) -> None:
        self._run(rows, np.zeros(0, np.int64), np.zeros(0, np.float32), out)

    def learn(self, rows: Rows, y: Ints, w: Floats) -> None:
        self.follow(rows, y, w)

    def follow(self, rows: Rows, y: Ints, w: Floats) -> Floats:
        """Learn the rows, and return the answers that each got just before it was learned."""
        out = np.empty((len(NAMES), len(rows), self.classes.shape[1]), np.float32)
        self._run(rows, y, w, out)
        return out

    def _run(self, rows: Rows, y: Ints, w: Floats, out: Floats) -> None:
        table = (self.keys, self.cells, self.classes, self.sharpness)
        _run(*table, rows.token_starts, rows.tokens, y, w, out)

    def copy(self) -> "Scorers":
        arrays = ("keys", "cells", "classes", "sharpness")
        return replace(self, **{name: getattr(self, name).copy() for name in arrays})


@step
def _log(value: Scalar) -> Scalar:
    """A logarithm read off the float's bits: exact at powers of two, and straight between them."""
    return np.float32(np.float32(value).view(np.int32) - 0x3F800000) * np.float32(0.6931472 / 2**23)


@step
def _score(
    cells: Floats, rarity: Floats, slots: Ints, values: Floats, linear: Floats, bayes: Floats
) -> float:
    """Sum both scores over a row's slots, fill in each token's value, and return their norm."""
    n_classes, energy = len(rarity), np.float32(1e-9)
    for c in range(n_classes):
        linear[c] = bayes[c] = 0
    for i in range(len(slots)):
        value, slot = _BASE, slots[i]
        if slot >= 0:
            low, high = np.float32(np.inf), np.float32(0)
            for c in range(n_classes):
                lift = _log(np.float32(1) + cells[slot, c] * rarity[c])
                low, high = min(low, lift), max(high, lift)
                bayes[c] += lift
            value += high - low
            for c in range(1, n_classes):
                linear[c] += cells[slot, n_classes + c] * value
        values[i] = value
        energy += value * value
    return np.sqrt(energy)


@kernel
def _run(
    keys: Keys,
    cells: Floats,
    classes: Doubles,
    sharpness: Doubles,
    starts: Ints,
    tokens: Keys,
    y: Ints,
    w: Floats,
    out: Floats,
) -> None:
    """Answer each row and then, if `y` is not empty, learn it."""
    n_classes, longest = classes.shape[1], 0
    for r in range(len(starts) - 1):
        longest = max(longest, starts[r + 1] - starts[r])
    slots, values = np.empty(longest, np.int64), np.empty(longest, np.float32)
    rarity, bayes = np.empty(n_classes, np.float32), np.empty(n_classes, np.float32)
    push = np.empty(n_classes, np.float32)
    for r in range(len(starts) - 1):
        row, mass = tokens[starts[r] : starts[r + 1]], 0.0
        for i in range(len(row)):
            slots[i] = find(keys, row[i])
        for c in range(n_classes):
            mass += classes[0, c] + 1
        for c in range(n_classes):
            rarity[c] = mass / (classes[0, c] + 1)
        linear, naive = out[0, r], out[1, r]
        norm = _score(cells, rarity, slots[: len(row)], values, linear, bayes)
        for c in range(n_classes):
            linear[c] = linear[c] / norm + classes[1, c]
            bayes[c] /= norm
            naive[c] = bayes[c] * sharpness[0] + classes[2, c]
        softmax(linear)
        softmax(naive)
        if not len(y):
            continue

        label, weight, slope, miss = y[r], w[r], 0.0, np.float32(0)
        for c in range(n_classes):
            push[c] = (c == label) - linear[c]
            miss += push[c] * push[c] / 2
            slope += ((c == label) - naive[c]) * bayes[c]
            classes[0, c] *= 0.9999
            classes[1, c] += _BIAS_RATE * min(weight, 4) * push[c]
            classes[2, c] += 0.02 * min(weight, 4) * ((c == label) - naive[c])
        classes[0, label] += weight * len(row)
        sharpness[0] *= np.exp(min(max(0.01 * min(weight, 4) * slope * sharpness[0], -0.05), 0.05))
        sharpness[0] = min(max(sharpness[0], 0.01), 10)
        for c in range(n_classes - 1, -1, -1):
            push[c] = (push[c] - push[0]) * _RATE
        for i in range(len(row)):
            slot = slots[i]
            if slot < 0 or keys[slot] != row[i] | np.uint32(3):
                slot = claim(keys, cells, row[i])
            for c in range(n_classes):
                count = cells[slot, c] * _FADE
                cells[slot, c] = count if count > 1e-6 else 0
            cells[slot, label] += weight
            value = weight * values[i] / norm
            squares = max(cells[slot, n_classes] * _FADE + miss * value * value, np.float32(1e-12))
            cells[slot, n_classes] = squares
            stride = value / np.sqrt(squares + np.float32(1e-6))
            for c in range(1, n_classes):
                cells[slot, n_classes + c] += stride * push[c]
