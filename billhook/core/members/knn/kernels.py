"""The scan for nearest neighbours. `Neighbours` describes the arrays."""

import numpy as np
from numpy.typing import NDArray

from billhook.arrays import Floats, Ints
from billhook.core.features.scaler import standard
from billhook.jit.compile import Scalar, kernel, step
from billhook.jit.numba_internals import leading_zeros
from billhook.jit.simd import (
    WIDTH,
    count_up,
    least,
    load,
    muladd,
    recast,
    spread,
    store,
    total,
    where,
)

Codes = NDArray[np.int32]

BLOCK = 32
REACHES = (5 * BLOCK, 19 * BLOCK, 2_000)
"""Rows that each member looks back. The last sees all that are held: this many at a refresh, the
rows remembered for rare classes, and those that have come since."""

NEAREST = 8
MAX_COLUMNS = 3 * WIDTH
_BLUR = np.float32(1e-4)
"""Added to every squared distance. It is above the rounding error of sums of products."""
_FAR = 0x7F000000
"""The bits of a distance beyond any real one."""


@step
def _locate(row: Floats, columns: Ints, metric: Floats, point: Floats) -> Scalar:
    """Put the row's place in `point`, and return its squared norm."""
    squares = spread(0.0, WIDTH)
    for f in range(len(columns)):
        point[f] = row[np.uint64(columns[f])]
    for first in range(0, len(columns), WIDTH):
        centre, factor = load(metric[0], first, WIDTH), load(metric[1], first, WIDTH)
        values = standard(load(point, first, WIDTH), centre, factor) * load(metric[2], first, WIDTH)
        store(point, first, values)
        squares = muladd(values, values, squares)
    return total(squares)


@kernel
def place(
    columns: Ints,
    metric: Floats,
    points: Floats,
    labels: Ints,
    weights: Floats,
    first: int,
    x: Floats,
    y: Ints,
    w: Floats,
    rows: Ints,
) -> None:
    point = np.empty(MAX_COLUMNS, np.float32)
    for i in range(len(rows)):
        row, at = np.uint64(rows[i]), np.uint64(first + i)
        block, lane = points[at // np.uint64(BLOCK)], at % np.uint64(BLOCK)
        labels[at], weights[at] = y[row], w[row]
        block[len(columns), lane] = _locate(x[row], columns, metric, point)
        for f in range(len(columns)):
            block[f, lane] = point[f]


@kernel
def predict(
    columns: Ints,
    metric: Floats,
    points: Floats,
    y: Ints,
    w: Floats,
    held: int,
    x: Floats,
    out: Floats,
) -> None:
    """Take four rows at a time. Measure their distances to every point, shortlist the near ones at
    each reach, pop the `NEAREST` off each list in order, and let those vote."""
    queries = np.empty((4, MAX_COLUMNS + 1), np.float32)
    distances = np.empty((4, (held // BLOCK + 2) * BLOCK), np.float32)
    shortlists = np.empty((4 * len(REACHES), 2 * BLOCK), np.int32)
    nearest = np.empty((4 * len(REACHES), NEAREST), np.int32)
    # A distance's last bits give way to the row's age, so the newer of two wins a tie.
    age_bits = (1 << 64 - leading_zeros(held + BLOCK)) - 1
    for first in range(0, len(x), 4):
        n = min(4, len(x) - first)
        for i in range(4):
            row = x[first + min(i, n - 1)]
            queries[i, MAX_COLUMNS] = _locate(row, columns, metric, queries[i]) + _BLUR
        _measure(points[: -(-held // BLOCK)], queries, distances)
        for i in range(n):
            _shortlist(distances[i], held, age_bits, shortlists[i * len(REACHES) :])
        # The lists take turns, so that the processor can work on several at once.
        for k in range(NEAREST):
            for j in range(n * len(REACHES)):
                nearest[j, k] = _pop(shortlists[j])
        for j in range(n * len(REACHES)):
            p = out[j % len(REACHES), first + j // len(REACHES)]
            _vote(nearest[j], age_bits, y[:held], w, p)


@step
def _measure(points: Floats, queries: Floats, distances: Floats) -> None:
    """Square the distances from four queries at once, or memory would set the pace. They are
    written after a block of padding."""
    n_columns = points.shape[1] - 1
    for b in range(len(points)):
        p = q = r = s = spread(0.0, BLOCK)
        for f in range(n_columns):
            line = load(points[b], f * BLOCK, BLOCK)
            p, q = muladd(line, queries[0, f], p), muladd(line, queries[1, f], q)
            r, s = muladd(line, queries[2, f], r), muladd(line, queries[3, f], s)
        norms, at = load(points[b], n_columns * BLOCK, BLOCK), (b + 1) * BLOCK
        store(distances[0], at, muladd(p, -2, norms + queries[0, MAX_COLUMNS]))
        store(distances[1], at, muladd(q, -2, norms + queries[1, MAX_COLUMNS]))
        store(distances[2], at, muladd(r, -2, norms + queries[2, MAX_COLUMNS]))
        store(distances[3], at, muladd(s, -2, norms + queries[3, MAX_COLUMNS]))


@step
def _shortlist(distances: Floats, held: int, age_bits: int, shortlists: Codes) -> None:
    """For each reach, keep each lane's two nearest rows. Three of the nearest seldom share one."""
    best = second = spread(_FAR, BLOCK)
    age = 0
    for member in range(len(REACHES)):
        stop = min(held, REACHES[member]) if member + 1 < len(REACHES) else held
        while age < stop:
            ages = age + BLOCK - 1 - count_up(BLOCK)
            found = recast(max(load(distances, held - age, BLOCK), _BLUR)) & ~age_bits | ages
            found = where(ages < held, found, _FAR)
            best, second, age = min(best, found), min(second, max(best, found)), age + BLOCK
        store(shortlists[member], 0, best)
        store(shortlists[member], BLOCK, second)


@step
def _pop(shortlist: Codes) -> Scalar:
    best, second = load(shortlist, 0, BLOCK), load(shortlist, BLOCK, BLOCK)
    found = least(best)
    store(shortlist, 0, where(best == found, second, best))
    store(shortlist, BLOCK, where(best == found, _FAR, second))
    return found


@step
def _vote(nearest: Codes, age_bits: int, y: Ints, w: Floats, p: Floats) -> None:
    closest, weight = np.int32(nearest[0] & ~age_bits).view(np.float32), np.float32(1e-6)
    for c in range(len(p)):
        p[c] = weight / np.float32(len(p))
    for k in range(NEAREST):
        if nearest[k] < _FAR:
            who = np.uint64(len(y) - 1 - (nearest[k] & age_bits))
            ratio = closest / np.int32(nearest[k] & ~age_bits).view(np.float32)
            p[np.uint64(y[who])] += w[who] * ratio * ratio
            weight += w[who] * ratio * ratio
    for c in range(len(p)):
        p[c] /= weight
