"""How a row of tokens is scored, whichever way the weights were learned.

A token's *value* is how far apart its naive Bayes ratios lie, so a telling word is learned in a few
examples and a common one hardly moves. Each row's values are scaled to unit length.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from billhook.arrays import Doubles, Floats, Ints, Keys
from billhook.core.members.text.token_table import claim, find
from billhook.jit.compile import Scalar, step
from billhook.jit.maths import aligned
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

BASE = np.float32(0.3)
"""The value of a token that tells nothing."""

MASS, LINEAR_BIAS, BAYES_BIAS = range(3)
"""The lines of `classes`. A class's mass is the number of tokens that it has counted."""


class Scratch(NamedTuple):
    """Room for work on one row. `score` leaves each token's slot and value in it."""

    slots: NDArray[np.int32]
    newcomers: NDArray[np.int32]
    values: Floats
    sums: Floats
    rarity: Floats
    own: Floats
    linear: Floats
    bayes: Floats


@njit(inline="always")
def scratch_for(starts: Ints, n_classes: int) -> Scratch:
    longest = 0
    for r in range(len(starts) - 1):
        longest = max(longest, starts[r + 1] - starts[r])
    slots, work = np.empty((2, longest + WIDTH), np.int32), np.empty((4, n_classes), np.float32)
    values, sums = np.empty(longest + WIDTH, np.float32), aligned(2 * n_classes * WIDTH)
    return Scratch(slots[0], slots[1], values, sums, work[0], work[1], work[2], work[3])


@step
def _log(values: Scalar) -> Scalar:
    """Logarithms read off the floats' bits: exact at powers of two, and straight between them."""
    return to_floats(recast(values) - 0x3F800000) * (0.6931472 / 2**23)


@step
def score(
    keys: Keys,
    cells: Floats,
    classes: Doubles,
    row: Keys,
    label: int,
    own_count: float,
    is_dual: bool,
    scratch: Scratch,
) -> tuple[Scalar, Scalar]:
    """Put the row's scores, without biases, in `scratch.linear` and `scratch.bayes`.

    Return the length of its values, and how many of its tokens the table lacks. `own_count` is what
    this very row has added to the counts of `label`, and is left out. A dual weight is a sum over
    rows with their values left out, so that it is multiplied by the value twice.
    """
    slots, _, values, sums, rarity, own, linear, bayes = scratch
    n_classes, energy, mass, n_unknown = len(rarity), spread(0.0, WIDTH), 0.0, 0
    for i in range(len(row)):
        slots[i] = find(keys, row[i])
        n_unknown += slots[i] < 0
    store(slots, len(row), spread(-1, WIDTH))
    for c in range(n_classes):
        mass += classes[MASS, c] + 1
    for c in range(n_classes):
        rarity[c], own[c] = mass / (classes[MASS, c] + 1), own_count * (c == label)
    for c in range(2 * n_classes):
        store(sums, c * WIDTH, spread(0.0, WIDTH))
    for i in range(0, len(row), WIDTH):
        some = load(slots, i, WIDTH)
        known, at = some > -1, max(some, 0) * (2 * n_classes)
        low, high = spread(np.inf, WIDTH), spread(0.0, WIDTH)
        for c in range(n_classes):
            counts = where(known, max(gather(cells, at + c) - own[c], 0), 0)
            lift = _log(muladd(counts, rarity[c], 1))
            low, high = min(low, lift), max(high, lift)
            store(sums, c * WIDTH, load(sums, c * WIDTH, WIDTH) + lift)
        value = where(count_up(WIDTH) < len(row) - i, BASE + high - low, 0)
        store(values, i, value)
        energy = muladd(value, value, energy)
        value = where(known, value * value if is_dual else value, 0)
        for c in range(n_classes + 1, 2 * n_classes):
            store(
                sums, c * WIDTH, muladd(gather(cells, at + c), value, load(sums, c * WIDTH, WIDTH))
            )
    norm = np.sqrt(1e-9 + total(energy))
    for c in range(n_classes):
        bayes[c] = total(load(sums, c * WIDTH, WIDTH)) / norm
        linear[c] = total(load(sums, (n_classes + c) * WIDTH, WIDTH)) / norm
    return norm, n_unknown


@step
def claim_slots(keys: Keys, cells: Floats, row: Keys, scratch: Scratch) -> None:
    """Give a slot to each token that `score` did not find. One that loses its slot to another
    token of the row is left with -1."""
    slots, newcomers, n_new = scratch.slots, scratch.newcomers, 0
    for i in range(len(row)):
        newcomers[np.uint64(n_new)] = i
        n_new += slots[i] < 0
    for i in newcomers[:n_new]:
        slots[np.uint32(i)] = claim(keys, cells, row[np.uint32(i)])
    for i in range(len(row) if n_new else 0):
        slots[i] = slots[i] if keys[np.uint32(slots[i])] == row[i] | np.uint32(3) else -1
