"""The text scorers' arithmetic: answer a row of tokens, and learn from it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from billhook.core.batch import Rows
from billhook.core.kernel import Doubles, Floats, Ints, Keys, Scalar, kernel, softmax, step
from billhook.core.lexicon import claim, find

NEW, REHEARSED, JUDGE = range(3)
"""A row's role. A rehearsed row moves only weights, a judge only biases, and neither is counted."""

_BLOCK = 256
_RATE, _BIAS_RATE = np.float32(0.25), 0.03
_BASE = np.float32(0.3)
"""The value of a token that tells nothing."""
_FADE = np.float32(0.999)
"""A token's counts and gradients fade each time it is seen, so a common one can still change."""


class Lesson(NamedTuple):
    starts: Ints
    tokens: Keys
    y: Ints
    """Empty if the rows are only to be answered."""
    w: Floats
    roles: Ints
    haste: float
    """How much faster than usual the biases move."""
    caution: float
    """A judge counts as right only by these odds: the weights have seen it once already."""

    @classmethod
    def of(cls, rows: Rows, y: Ints, w: Floats) -> "Lesson":
        return cls(rows.token_starts, rows.tokens, y, w, np.zeros(len(y), np.int64), 1.0, 1.0)


@step
def _log(value: Scalar) -> Scalar:
    """A logarithm read off the float's bits: exact at powers of two, and straight between them."""
    return np.float32(np.float32(value).view(np.int32) - 0x3F800000) * np.float32(0.6931472 / 2**23)


@step
def _score(
    cells: Floats,
    rarity: Floats,
    own: Floats,
    slots: Ints,
    values: Floats,
    linear: Floats,
    bayes: Floats,
    work: Floats,
) -> Scalar:
    """Add a block of a row's slots to both scores, and fill in each token's value.

    Return the values' sum of squares. `own` is what this very row has added to each class's
    counts, and is left out. Each loop runs over the tokens, so that it vectorises.
    """
    n, n_classes, energy = len(slots), len(rarity), np.float32(0)
    column, low, high = work[0], work[1], work[2]
    for i in range(n):
        low[i], high[i] = np.inf, 0
    for c in range(n_classes):
        _fetch(cells, slots, c, column)
        mine, scale, total = own[c], rarity[c], np.float32(0)
        for i in range(n):
            lift = _log(np.float32(1) + max(column[i] - mine, np.float32(0)) * scale)
            low[i], high[i], total = min(low[i], lift), max(high[i], lift), total + lift
        bayes[c] += total
    for i in range(n):
        values[i] = _BASE + high[i] - low[i]
        energy += values[i] * values[i]
    for c in range(1, n_classes):
        _fetch(cells, slots, n_classes + c, column)
        total = np.float32(0)
        for i in range(n):
            total += column[i] * values[i]
        linear[c] += total
    return energy


@step
def _fetch(cells: Floats, slots: Ints, which: int, out: Floats) -> None:
    for i in range(len(slots)):
        out[i] = cells[np.uint64(max(slots[i], 0)), np.uint64(which)] * np.float32(slots[i] >= 0)


@step
def _is_stale(cells: Floats, slots: Ints, label: int) -> bool:
    """Tell whether a long row is little more than a repeat of what its class has often shown."""
    n_new = 0
    for slot in slots:
        n_new += (slot < 0) | (cells[np.uint64(max(slot, 0)), label] < 8)
    return len(slots) >= 30 and n_new < 0.2 * len(slots)


@step
def _tune(
    classes: Doubles,
    sharpness: Doubles,
    linear: Floats,
    naive: Floats,
    bayes: Floats,
    label: int,
    weight: float,
    haste: float,
) -> None:
    """Take a step on the biases and the sharpness."""
    slope, weight = 0.0, min(weight, 4)
    for c in range(len(linear)):
        slope += ((c == label) - naive[c]) * bayes[c]
        classes[1, c] += haste * _BIAS_RATE * weight * ((c == label) - linear[c])
        classes[2, c] += haste * 0.02 * weight * ((c == label) - naive[c])
    change = min(max(0.01 * weight * slope * sharpness[0], -0.05), 0.05)
    sharpness[0] = min(max(sharpness[0] * np.exp(change), 0.01), 10)


@step
def _update(
    keys: Keys,
    cells: Floats,
    row: Keys,
    slots: Ints,
    values: Floats,
    push: Floats,
    label: int,
    count: float,
    scale: float,
) -> None:
    """Add `count` to each token, and take an AdaGrad step on `push`, the truth less the answer."""
    n_classes, miss = len(push), np.float32(0)
    for c in range(n_classes - 1, -1, -1):
        miss += push[c] * push[c] / np.float32(2)
        push[c] = (push[c] - push[0]) * _RATE
    for i in range(len(row)):
        slot = slots[i]
        if slot < 0 or keys[slot] != row[i] | np.uint32(3):
            slot = claim(keys, cells, row[i])
        cell = cells[np.uint64(slot)]
        if count:
            cell[label] = cell[label] * _FADE + np.float32(count)
        value = np.float32(scale) * values[i]
        squares = max(cell[n_classes] * _FADE + miss * value * value, np.float32(1e-12))
        cell[n_classes] = squares
        stride = value / np.sqrt(squares + np.float32(1e-6))
        for c in range(1, n_classes):
            cell[np.uint64(n_classes + c)] += stride * push[c]


@kernel
def run(
    keys: Keys,
    cells: Floats,
    classes: Doubles,
    sharpness: Doubles,
    starts: Ints,
    tokens: Keys,
    y: Ints,
    w: Floats,
    roles: Ints,
    haste: float,
    caution: float,
    out: Floats,
) -> NDArray[np.bool_]:
    """Answer each row and then, if `y` is not empty, learn it. Return which rows were counted."""
    n_classes, longest = classes.shape[1], 0
    for r in range(len(starts) - 1):
        longest = max(longest, starts[r + 1] - starts[r])
    all_slots, values = np.empty(longest, np.int64), np.empty(longest, np.float32)
    work, counted = np.empty((4, n_classes), np.float32), np.empty(len(y), np.bool_)
    lanes = np.empty((3, _BLOCK), np.float32)
    rarity, own, bayes, push = work[0], work[1], work[2], work[3]
    for r in range(len(starts) - 1):
        row, mass = tokens[starts[r] : starts[r + 1]], 0.0
        slots, linear, naive = all_slots[: len(row)], out[0, r], out[1, r]
        for i in range(len(row)):
            slots[i] = find(keys, row[i])
        for c in range(n_classes):
            mass += classes[0, c] + 1
        for c in range(n_classes):
            rarity[c] = mass / (classes[0, c] + 1)
            own[c] = len(y) > 0 and roles[r] != NEW and y[r] == c
            linear[c] = bayes[c] = 0
        energy = 1e-9
        for first in range(0, len(row), _BLOCK):
            block = slots[first : first + _BLOCK]
            energy += _score(cells, rarity, own, block, values[first:], linear, bayes, lanes)
        norm = np.sqrt(energy)
        for c in range(n_classes):
            linear[c] = linear[c] / norm + classes[1, c]
            bayes[c] /= norm
            naive[c] = bayes[c] * sharpness[0] + classes[2, c]
        if len(y) and roles[r] == JUDGE:
            linear[y[r]] -= np.log(caution)
            naive[y[r]] -= np.log(caution)
        softmax(linear)
        softmax(naive)
        if not len(y):
            continue

        # A flood of one report would otherwise make its every word a sign of spam.
        label, role = y[r], roles[r]
        counted[r] = role == NEW and not (linear[label] > 0.99 and _is_stale(cells, slots, label))
        if counted[r]:
            classes[0, label] = classes[0, label] * 0.9999 + w[r] * len(row)
        if counted[r] or role == JUDGE:
            _tune(classes, sharpness, linear, naive, bayes, label, w[r], haste)
        if counted[r] or role == REHEARSED:
            for c in range(n_classes):
                push[c] = (c == label) - linear[c]
            _update(keys, cells, row, slots, values, push, label, w[r] * counted[r], w[r] / norm)
    return counted
