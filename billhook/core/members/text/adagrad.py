"""The online scorers' arithmetic: one step of AdaGrad for each label, and a count for Bayes."""

import numpy as np

from billhook.arrays import Doubles, Floats, Ints, Keys
from billhook.core.members.text.scoring import (
    BAYES_BIAS,
    LINEAR_BIAS,
    MASS,
    Scratch,
    claim_slots,
    score,
    scratch_for,
)
from billhook.jit.compile import kernel, step
from billhook.jit.maths import softmax

_RATE, _BIAS_RATE, _BAYES_BIAS_RATE = np.float32(0.25), 0.03, 0.02
_FADE = np.float32(0.999)
"""A token's counts and gradients fade each time it is seen, so a common one can still change."""


@step
def _tune(
    classes: Doubles,
    sharpness: Doubles,
    linear: Floats,
    naive: Floats,
    bayes: Floats,
    label: int,
    weight: float,
) -> None:
    """Take a step on the biases and the sharpness."""
    slope, weight = 0.0, min(weight, 4)
    for c in range(len(linear)):
        slope += ((c == label) - naive[c]) * bayes[c]
        classes[LINEAR_BIAS, c] += _BIAS_RATE * weight * ((c == label) - linear[c])
        classes[BAYES_BIAS, c] += _BAYES_BIAS_RATE * weight * ((c == label) - naive[c])
    change = min(max(0.01 * weight * slope * sharpness[0], -0.05), 0.05)
    sharpness[0] = min(max(sharpness[0] * np.exp(change), 0.01), 10)


@step
def _update(
    cells: Floats, n_tokens: int, scratch: Scratch, push: Floats, label: int, count: float
) -> None:
    """Add `count` to each token, and take a step along `push`. A negative count takes both back."""
    n_classes, miss = len(push), np.float32(0)
    for c in range(n_classes):
        miss += push[c] * push[c] / np.float32(2)
    for i in range(n_tokens):
        if scratch.slots[i] < 0:
            continue
        cell, value = cells[np.uint32(scratch.slots[i])], scratch.values[i]
        cell[np.uint64(label)] = max(cell[np.uint64(label)] * _FADE + np.float32(count), 0)
        squares = max(cell[np.uint64(n_classes)] * _FADE, np.float32(1e-12))
        if count > 0:
            squares += miss * value * value
        else:
            squares = max(squares, miss * value * value)
        cell[np.uint64(n_classes)] = squares
        stride = np.float32(np.sign(count)) * _RATE * value / np.sqrt(squares + np.float32(1e-6))
        for c in range(1, n_classes):
            cell[np.uint64(n_classes + c)] += stride * (push[np.uint64(c)] - push[0])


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
    out: Floats,
    pushes: Floats,
) -> None:
    """Answer each row in `out` and then, if `y` is not empty, learn it and fill in its `pushes`."""
    scratch = scratch_for(starts, classes.shape[1])
    for r in range(len(starts) - 1):
        row, linear, naive = tokens[starts[r] : starts[r + 1]], out[0, r], out[1, r]
        norm, _ = score(keys, cells, classes, row, 0, 0.0, False, scratch)
        for c in range(len(linear)):
            linear[c] = scratch.linear[c] + classes[LINEAR_BIAS, c]
            naive[c] = scratch.bayes[c] * sharpness[0] + classes[BAYES_BIAS, c]
        softmax(linear)
        softmax(naive)
        if not len(y):
            continue
        classes[MASS, y[r]] = classes[MASS, y[r]] * 0.9999 + w[r] * len(row)
        _tune(classes, sharpness, linear, naive, scratch.bayes, y[r], w[r])
        for c in range(len(linear)):
            pushes[r, c] = ((c == y[r]) - linear[c]) * w[r] / norm
        claim_slots(keys, cells, row, scratch)
        _update(cells, len(row), scratch, pushes[r], y[r], w[r])


@kernel
def undo(
    keys: Keys, cells: Floats, classes: Doubles, row: Keys, label: int, count: float, push: Floats
) -> None:
    """Step back along a row's `push`. For a token that has not come since, that is exact."""
    starts = np.zeros(2, np.int64)
    starts[1] = len(row)
    scratch = scratch_for(starts, len(push))
    classes[MASS, label] = max(classes[MASS, label] - count * len(row), 0)
    score(keys, cells, classes, row, label, count, False, scratch)
    _update(cells, len(row), scratch, push, label, -count)
