"""Grow one decision tree.

A tree is an array of nodes and an array of leaves (leaves, classes). A node with `column` -1 is a
leaf, and `child` is its row among the leaves. Any other sends a row `child + 1` nodes further on
if `sign * x[column] > threshold`, and else `child` nodes: so `sign` decides where NaN goes.
"""

import numpy as np
from numpy.typing import NDArray

from billhook.arrays import Floats, Ints
from billhook.jit.compile import Scalar, exact_kernel, exact_step
from billhook.jit.maths import aligned, scramble
from billhook.jit.numba_internals import trailing_zeros
from billhook.jit.simd import (
    WIDTH,
    count_up,
    least,
    load,
    load_first,
    marks,
    most,
    spread,
    store,
    to_floats,
    where,
)

NODE = np.dtype([("column", "<i4"), ("child", "<i4"), ("threshold", "<f4"), ("sign", "<f4")])
Nodes = NDArray[np.void]

SPLIT_ROWS = 192
"""A split is chosen on at most this many of a node's rows."""

RANGE_ROWS = 12
"""Cuts span this many of a node's rows and not all, so that an outlier seldom stretches them."""

MAX_DEPTH = 40


@exact_step
def _tally(
    y: Ints, w: Floats, rows: Ints, classes: Ints, numbers: Ints, totals: Floats
) -> tuple[int, Scalar]:
    """Number the classes among `rows` as they appear, so that deep nodes cost the same however
    many there are. Return how many appear, and their weight."""
    for c in range(len(numbers)):
        numbers[c], totals[c] = -1, 0
    n_present, weight = 0, np.float32(0)
    for i in range(len(rows)):
        slot = np.uint64(rows[i])
        number = numbers[np.uint64(y[slot])]
        number, n_present = n_present if number < 0 else number, n_present + (number < 0)
        classes[i] = numbers[np.uint64(y[slot])] = number
        totals[np.uint64(number)] += w[slot]
        weight += w[slot]
    return n_present, weight


@exact_step
def _varying(x: Floats, rows: Ints, lows: Floats, highs: Floats, columns: Ints) -> int:
    """List the columns in which `rows` differ, note their ranges, and return how many they are."""
    n_varying, n_columns = 0, x.shape[1]
    for first in range(0, n_columns, WIDTH):
        low = early_low = spread(np.inf, WIDTH)
        high = early_high = spread(-np.inf, WIDTH)
        sums = spread(0.0, WIDTH)
        for i in range(len(rows)):
            values = load_first(x, rows[i] * n_columns + first, n_columns - first)
            low, high, sums = min(low, values), max(high, values), sums + values
            early = spread(i, WIDTH) < RANGE_ROWS
            early_low, early_high = where(early, low, early_low), where(early, high, early_high)
        store(lows, first, where(early_low < early_high, early_low, low))
        store(highs, first, where(early_low < early_high, early_high, high))
        # A sum is NaN where a value is missing, and being missing is a difference too.
        found = marks((low < high) | ((low == high) & (sums != sums)))
        while found:
            columns[np.uint64(n_varying)] = first + trailing_zeros(found)
            n_varying, found = n_varying + 1, found & (found - 1)
    return n_varying


@exact_step
def _cuts(low: Scalar, high: Scalar, n_rows: int, draw: np.uint64) -> Scalar:
    """Return evenly spaced thresholds, after one that sets apart the missing values alone."""
    n_cuts = min(WIDTH - 1, 2 + n_rows // 4)
    width = max((high - low) / np.float32(n_cuts), abs(low) * np.float32(1e-6) + np.float32(1e-30))
    shift = np.float32(0.05) + np.float32(0.9 / 255) * np.float32(draw & np.uint64(255))
    cuts = (to_floats(count_up(WIDTH)) - shift) * width + low
    return where(count_up(WIDTH) == 0, -np.inf, where(count_up(WIDTH) > n_cuts, np.inf, cuts))


@exact_step
def _best_cut(above: Floats, n_tries: int, totals: Floats, weight: Scalar) -> tuple[Scalar, int]:
    """Return the greatest purity and its place among the cuts. Purity is the sum over both sides
    of (squared class weights / weight). `above` is (classes, tries, cuts)."""
    best, places = spread(-1.0, WIDTH), count_up(WIDTH)
    for attempt in range(n_tries):
        upper = pure_upper = pure_lower = spread(0.0, WIDTH)
        for c in range(len(totals)):
            mine = load(above, (c * n_tries + attempt) * WIDTH, WIDTH)
            upper, pure_upper = upper + mine, pure_upper + mine * mine
            pure_lower += (totals[c] - mine) * (totals[c] - mine)
        lower = weight - upper
        purity = (pure_lower * upper + pure_upper * lower) / (upper * lower)
        better = (purity > best) & (min(upper, lower) > np.float32(1e-4) * weight)
        best = where(better, purity, best)
        places = where(better, count_up(WIDTH) + attempt * WIDTH, places)
    top = most(best)
    # Of equal cuts, the one from the earliest try: that is a random column.
    return top, -most(where(best == top, 0 - places, -(2**30)))


@exact_step
def _partition(
    x: Floats, slots: Ints, column: int, sign: Scalar, cut: Scalar, values: Floats, spare: Ints
) -> tuple[int, Scalar, bool]:
    """Put the slots below the cut first, in their order. Return their number, a threshold midway
    between the two sides, and whether a value was missing."""
    n, n_below = len(slots), 0
    for i in range(n):
        spare[i] = slot = slots[i]
        values[i] = sign * x[np.uint64(slot), np.uint64(column)]
    store(values, n, spread(values[0], WIDTH))
    ceilings, floors, sums = spread(np.inf, WIDTH), spread(-np.inf, WIDTH), spread(0.0, WIDTH)
    # Each slot is written to both sides, and only the right side's end moves on. So no branch.
    for i in range(n):
        slots[np.uint64(n_below)] = spare[np.uint64(n + i - n_below)] = spare[i]
        n_below += not values[i] > cut
    for i in range(n - n_below):
        slots[np.uint64(n_below + i)] = spare[np.uint64(n + i)]
    for i in range(0, n, WIDTH):
        some = load(values, i, WIDTH)
        ceilings = min(ceilings, where(some > cut, some, np.inf))
        floors, sums = max(floors, where(some > cut, -np.inf, some)), sums + some
    floor, ceiling = most(floors), least(ceilings)
    middle = floor / np.float32(2) + ceiling / np.float32(2)
    return n_below, middle if floor < middle < ceiling else cut, marks(sums != sums) != 0


@exact_kernel
def grow(
    x: Floats,
    y: Ints,
    w: Floats,
    slots: Ints,
    n_classes: int,
    n_tries: int,
    min_rows: int,
    smoothing: float,
    seed: int,
    gains: Floats,
) -> tuple[Nodes, Floats]:
    """Grow a tree on the rows `slots`, which it reorders, and add each column's gain to `gains`.

    `slots` must be in random order, but for rows that every split should see, which go first.
    Each node of `min_rows` or more tries `n_tries` columns that vary. A node's estimate is the
    class weights of its first `SPLIT_ROWS` plus `smoothing` times its parent's estimate.
    """
    n_columns, prior = x.shape[1], np.float32(smoothing)
    nodes = np.empty(2 * len(slots) + 1, NODE)
    leaves = np.empty((len(slots) + 1, n_classes), np.float32)
    estimates = np.empty((MAX_DEPTH + 2, n_classes), np.float32)
    for c in range(n_classes):
        estimates[0, c] = 1 / n_classes
    columns, spare = np.empty(n_columns, np.int64), np.empty(2 * len(slots) + 1, np.int64)
    values = np.empty(len(slots) + WIDTH, np.float32)
    classes, numbers = np.empty(SPLIT_ROWS, np.int64), np.empty(n_classes, np.int64)
    lows, highs = np.empty(n_columns + WIDTH, np.float32), np.empty(n_columns + WIDTH, np.float32)
    totals, signs = np.empty(n_classes, np.float32), np.empty(n_tries, np.float32)
    cuts = aligned((1 + n_classes) * n_tries * WIDTH)
    above = cuts[n_tries * WIDTH :]
    # A node to do is (node, first, stop, depth).
    todo = np.empty((MAX_DEPTH + 2, 4), np.int64)
    todo[0, 0], todo[0, 1], todo[0, 2], todo[0, 3] = 0, 0, len(slots), 0
    n_todo, n_nodes, n_leaves, draw = 1, 1, 0, np.uint64(seed)
    while n_todo:
        n_todo -= 1
        at, first, stop, depth = todo[n_todo, 0], todo[n_todo, 1], todo[n_todo, 2], todo[n_todo, 3]
        rows = slots[first:stop]
        sample = rows[:SPLIT_ROWS]
        # 1. Estimate the classes in this node.
        n_present, weight = _tally(y, w, sample, classes, numbers, totals)
        purity = np.float32(0)
        for c in range(n_classes):
            own = totals[numbers[c]] if numbers[c] >= 0 else np.float32(0)
            estimates[depth + 1, c] = (own + prior * estimates[depth, c]) / (weight + prior)
            purity += own * own / weight

        # 2. Draw columns, each with a vector of cuts. One pass over the rows adds up, for every
        # class and cut, the weight that lies above it. Split on the purest cut.
        n_below = 0
        if n_present > 1 and len(rows) >= min_rows and depth < MAX_DEPTH:
            n_varying = _varying(x, sample, lows, highs, columns)
            tries = min(n_tries, n_varying)
            for t in range(tries):
                draw = scramble(draw)
                pick = t + (np.int64(draw >> np.uint64(40)) * (n_varying - t) >> 24)
                column = columns[pick]
                columns[pick], columns[t] = columns[t], column
                signs[t] = sign = np.float32(np.int64(draw >> np.uint64(7) & np.uint64(2)) - 1)
                low = min(sign * lows[column], sign * highs[column])
                high = max(sign * lows[column], sign * highs[column])
                store(cuts, t * WIDTH, _cuts(low, high, len(sample), draw))
            for i in range(n_present * tries):
                store(above, i * WIDTH, spread(0.0, WIDTH))
            for i in range(len(sample)):
                slot, mine = np.uint64(sample[i]), classes[i] * tries
                row_weight = w[slot]
                for t in range(tries):
                    value = spread(x[slot, np.uint64(columns[t])], WIDTH) * signs[t]
                    before = load(above, (mine + t) * WIDTH, WIDTH)
                    is_above = value > load(cuts, t * WIDTH, WIDTH)
                    store(above, (mine + t) * WIDTH, where(is_above, before + row_weight, before))
            best, place = _best_cut(above, tries, totals[:n_present], weight)
            if best > purity * np.float32(1.000001):
                column, sign = columns[place // WIDTH], signs[place // WIDTH]
                n_below, threshold, gaps = _partition(
                    x, rows, column, sign, cuts[place], values, spare
                )

        # 3. Write a leaf, or else the split, and put its two sides on the stack.
        node = nodes[at]
        if n_below == 0 or n_below == len(rows):
            node.column, node.child, node.threshold, node.sign = -1, n_leaves, 0, 0
            for c in range(n_classes):
                leaves[n_leaves, c] = estimates[depth + 1, c]
            n_leaves += 1
            continue
        gains[column] += (best - purity) * len(rows) / len(sample)
        # Where no value was missing, one that is will go with the larger side.
        flip = not gaps and 2 * n_below < len(rows)
        turn = np.float32(1 - 2 * flip)
        node.column, node.child = column, n_nodes - at
        node.threshold, node.sign = turn * threshold, turn * sign
        for side in range(2):
            todo[n_todo, 0], todo[n_todo, 3] = n_nodes + (side ^ flip), depth + 1
            todo[n_todo, 1] = first + n_below if side else first
            todo[n_todo, 2] = stop if side else first + n_below
            n_todo += 1
        n_nodes += 2
    return nodes[:n_nodes].copy(), leaves[:n_leaves].copy()
