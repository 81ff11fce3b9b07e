"""The text scorers' arithmetic: answer a row of tokens, and learn from it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from billhook.arrays import Bools, Doubles, Floats, Ints, Keys
from billhook.core.data.batch import Rows
from billhook.core.members.text.token_table import claim, find
from billhook.jit.compile import Scalar, kernel, step
from billhook.jit.maths import aligned, softmax
from billhook.jit.simd import (
    WIDTH,
    count_up,
    gather,
    load,
    muladd,
    recast,
    spread,
    store,
    to_floats,
    total,
    where,
)

NEW, REHEARSED, JUDGE = range(3)
"""A row's role. A rehearsed row moves only weights, a judge only biases, and neither is counted."""

Slots = NDArray[np.int32]

_RATE, _BIAS_RATE = np.float32(0.25), 0.03
_BASE = np.float32(0.3)
"""The value of a token that tells nothing."""
_FADE = np.float32(0.999)
"""A token's counts and gradients fade each time it is seen, so a common one can still change."""


class Pass(NamedTuple):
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
    def of(cls, rows: Rows, y: Ints, w: Floats) -> "Pass":
        return cls(rows.token_starts, rows.tokens, y, w, np.zeros(len(y), np.int64), 1.0, 1.0)


@step
def _log(values: Scalar) -> Scalar:
    """Logarithms read off the floats' bits: exact at powers of two, and straight between them."""
    return to_floats(recast(values) - 0x3F800000) * (0.6931472 / 2**23)


@step
def _score(
    cells: Floats,
    rarity: Floats,
    own: Floats,
    slots: Slots,
    values: Floats,
    linear: Floats,
    bayes: Floats,
    sums: Floats,
) -> Scalar:
    """Put a row's two scores in `linear` and `bayes`, and each token's value in `values`.

    Return the values' sum of squares. `own` is what this very row has added to each class's
    counts, and is left out. `slots` is padded with -1 to a whole vector.
    """
    n_classes, energy = len(rarity), spread(0.0, WIDTH)
    for c in range(2 * n_classes):
        store(sums, c * WIDTH, spread(0.0, WIDTH))
    for i in range(0, len(slots), WIDTH):
        some = load(slots, i, WIDTH)
        known, at = some > -1, max(some, 0) * (2 * n_classes)
        low, high = spread(np.inf, WIDTH), spread(0.0, WIDTH)
        for c in range(n_classes):
            counts = where(known, max(gather(cells, at + c) - own[c], 0), 0)
            lift = _log(muladd(counts, rarity[c], 1))
            low, high = min(low, lift), max(high, lift)
            store(sums, c * WIDTH, load(sums, c * WIDTH, WIDTH) + lift)
        value = where(count_up(WIDTH) < len(slots) - i, _BASE + high - low, 0)
        store(values, i, value)
        energy, value = muladd(value, value, energy), where(known, value, 0)
        for c in range(n_classes + 1, 2 * n_classes):
            store(
                sums, c * WIDTH, muladd(gather(cells, at + c), value, load(sums, c * WIDTH, WIDTH))
            )
    for c in range(n_classes):
        bayes[c] = total(load(sums, c * WIDTH, WIDTH))
        linear[c] = total(load(sums, (n_classes + c) * WIDTH, WIDTH))
    return total(energy)


@step
def _is_stale(cells: Floats, slots: Slots, label: int) -> bool:
    """Tell whether a long row is little more than a repeat of what its class has often shown."""
    n_new = 0
    for slot in slots:
        n_new += (slot < 0) | (cells[np.uint32(max(slot, 0)), np.uint64(label)] < 8)
        if 5 * n_new >= len(slots):
            return False
    return len(slots) >= 30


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
    slots: Slots,
    newcomers: Slots,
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
    n_new = 0
    for i in range(len(row)):
        newcomers[np.uint64(n_new)] = i
        n_new += slots[i] < 0
    for i in newcomers[:n_new]:
        slots[np.uint32(i)] = claim(keys, cells, row[np.uint32(i)])
    for i in range(len(row)):
        # A newcomer may have taken the slot of another token of this row.
        if keys[np.uint32(slots[i])] != row[i] | np.uint32(3):
            continue
        cell = cells[np.uint32(slots[i])]
        if count:
            cell[np.uint64(label)] = cell[np.uint64(label)] * _FADE + np.float32(count)
        value = np.float32(scale) * values[i]
        squares = max(cell[np.uint64(n_classes)] * _FADE + miss * value * value, np.float32(1e-12))
        cell[np.uint64(n_classes)] = squares
        stride = value / np.sqrt(squares + np.float32(1e-6))
        for c in range(1, n_classes):
            cell[np.uint64(n_classes + c)] += stride * push[np.uint64(c)]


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
) -> Bools:
    """Answer each row and then, if `y` is not empty, learn it. Return which rows were counted."""
    n_classes, longest = classes.shape[1], 0
    for r in range(len(starts) - 1):
        longest = max(longest, starts[r + 1] - starts[r])
    all_slots, newcomers = np.empty(longest + WIDTH, np.int32), np.empty(longest + 1, np.int32)
    work, counted = np.empty((4, n_classes), np.float32), np.empty(len(y), np.bool_)
    values, sums = np.empty(longest + WIDTH, np.float32), aligned(2 * n_classes * WIDTH)
    rarity, own, bayes, push = work[0], work[1], work[2], work[3]
    for r in range(len(starts) - 1):
        row, mass = tokens[starts[r] : starts[r + 1]], 0.0
        slots, linear, naive = all_slots[: len(row)], out[0, r], out[1, r]
        for i in range(len(row)):
            slots[i] = find(keys, row[i])
        store(all_slots, len(row), spread(-1, WIDTH))
        for c in range(n_classes):
            mass += classes[0, c] + 1
        for c in range(n_classes):
            rarity[c] = mass / (classes[0, c] + 1)
            own[c] = len(y) > 0 and roles[r] != NEW and y[r] == c
        norm = np.sqrt(1e-9 + _score(cells, rarity, own, slots, values, linear, bayes, sums))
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
            _update(
                keys,
                cells,
                row,
                slots,
                newcomers,
                values,
                push,
                label,
                w[r] * counted[r],
                w[r] / norm,
            )
    return counted
