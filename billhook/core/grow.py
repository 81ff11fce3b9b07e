"""Grow one decision tree.

A tree is an array of nodes and an array of leaves (leaves, classes). A node with `column` -1 is a
leaf, and `child` is its row among the leaves. Any other sends a row to node `child + 1` if
`sign * x[column] > threshold`, and else to node `child`: so `sign` decides where NaN goes.
"""

import numpy as np
from numpy.typing import NDArray

from billhook.core.kernel import Floats, Ints, Scalar, kernel, scramble, step

NODE = np.dtype([("column", "<i4"), ("child", "<i4"), ("threshold", "<f4"), ("sign", "<f4")])
Nodes = NDArray[np.void]

SPLIT_ROWS = 192
"""A split is chosen on at most this many of a node's rows."""

BINS = 16
_LINE = BINS + 2
MAX_DEPTH = 40


@step
def _best_cut(
    values: Floats, classes: Ints, weights: Floats, totals: Floats, counts: Floats, draw: np.uint64
) -> tuple[Scalar, Scalar, Scalar]:
    """Return the best cut's purity, its threshold, and whether missing values go above it.

    Purity is the sum over both sides of (squared class weights / weight); -1 if nothing varies.
    `values` is spoiled, and `counts` is room to work in.
    """
    n, n_classes = len(values), len(totals)
    # Bins span a dozen of the rows, not all: outliers then fall in the end bins. The first row
    # is among them, as that is where a rare class is.
    low, high = np.float32(np.inf), np.float32(-np.inf)
    i, gaps = int(np.int64(draw >> np.uint64(40))) * n >> 24, False
    for seen in range(n + 1):
        if seen >= 12 and low < high:
            break
        i = i + 1 if i + 1 < n else 0
        value = values[i if seen else 0]
        low, high = value if value < low else low, value if value > high else high
        gaps |= value != value
    if not (low < high or (gaps and low == high)):
        return -1.0, 0.0, False
    n_bins = min(BINS, 3 + n // 4)
    width = max(
        (high - low) / np.float32(n_bins - 1), abs(low) * np.float32(1e-6) + np.float32(1e-30)
    )
    origin = low - width * np.float32(0.05 + 0.9 * (draw & np.uint64(255)) / 255)
    missing_above = draw & np.uint64(256) != 0
    # Bin 0 and the last bin are for missing values alone.
    per_width, top = np.float32(1) / width, np.float32(n_bins - 1)
    missing_bin = np.float32(n_bins + 1 if missing_above else 0)
    for i in range(n):
        place = min(max((values[i] - origin) * per_width, np.float32(0)), top) + np.float32(1)
        values[i] = place if values[i] == values[i] else missing_bin
    for j in range((3 + n_classes) * _LINE):
        counts[j] = 0
    for i in range(n):
        counts[np.uint64((3 + classes[i]) * _LINE + np.int32(values[i]))] += weights[i]
    below, pure_below, pure_above = counts[:_LINE], counts[_LINE:], counts[2 * _LINE :]
    total = np.float32(0)
    for c in range(n_classes):
        whole, line, count = totals[c], counts[(3 + c) * _LINE :], np.float32(0)
        total += whole
        for b in range(n_bins + 1):
            count += line[b]
            below[b] += count
            pure_below[b] += count * count
            pure_above[b] += (whole - count) * (whole - count)
    best, best_bin, least = np.float32(-1), 0, np.float32(1e-4) * total
    for b in range(n_bins + 1):
        above = total - below[b]
        purity = (pure_below[b] * above + pure_above[b] * below[b]) / (above * below[b])
        better = (purity > best) & (above > least) & (below[b] > least)
        best, best_bin = purity if better else best, b if better else best_bin
    if best_bin == 0 or best_bin == n_bins:
        return best, -np.inf if best_bin == 0 else np.inf, missing_above
    return best, origin + width * np.float32(best_bin), missing_above


@step
def _partition(
    x: Floats, slots: Ints, spare: Ints, column: int, threshold: Scalar, missing_above: bool
) -> tuple[int, float, bool]:
    """Put the slots below the cut first, in their order. Return their number and the final cut."""
    n_below = n_above = n_missing = 0
    floor, ceiling = np.float32(-np.inf), np.float32(np.inf)
    for slot in slots:
        value = x[np.uint64(slot), np.uint64(column)]
        above = (value > threshold) | (missing_above & (value != value))
        n_missing += value != value
        ceiling = value if (value > threshold) & (value < ceiling) else ceiling
        floor = value if (value <= threshold) & (value > floor) else floor
        spare[np.uint64(n_above)] = slots[np.uint64(n_below)] = slot
        n_above += above
        n_below += not above
    for i in range(n_above):
        slots[n_below + i] = spare[i]
    middle = floor / np.float32(2) + ceiling / np.float32(2)
    if floor < middle < ceiling:
        threshold = middle
    return n_below, threshold, missing_above if n_missing else n_above > n_below


@kernel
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
    Each node of `min_rows` or more tries `n_tries` columns that vary. A node's estimate is its
    class weights plus `smoothing` times its parent's estimate.
    """
    n_columns = x.shape[1]
    nodes = np.empty(2 * len(slots) + 1, NODE)
    leaves = np.empty((len(slots) + 1, n_classes), np.float32)
    estimates = np.empty((MAX_DEPTH + 2, n_classes), np.float32)
    for c in range(n_classes):
        estimates[0, c] = 1 / n_classes
    columns, spare = np.arange(n_columns), np.empty(len(slots) + 1, np.int64)
    values, weights = np.empty(SPLIT_ROWS, np.float32), np.empty(SPLIT_ROWS, np.float32)
    classes, renamed = np.empty(SPLIT_ROWS, np.int64), np.empty(n_classes, np.int64)
    totals, counts = np.empty(n_classes, np.float32), np.empty((3 + n_classes) * _LINE, np.float32)
    # A node to do is (node, first, stop, depth, how many of `columns` are known to be constant).
    todo = np.zeros((MAX_DEPTH + 2, 5), np.int64)
    todo[0, 2] = len(slots)
    n_todo, n_nodes, n_leaves, draw = 1, 1, 0, np.uint64(seed)
    while n_todo:
        n_todo -= 1
        at, first, stop = todo[n_todo, 0], todo[n_todo, 1], todo[n_todo, 2]
        depth, n_constant = todo[n_todo, 3], todo[n_todo, 4]
        rows, estimate, total = slots[first:stop], estimates[depth + 1], np.float32(smoothing)
        for c in range(n_classes):
            estimate[c], totals[c], renamed[c] = smoothing * estimates[depth, c], 0, -1
        for slot in rows[: 2 * SPLIT_ROWS]:
            estimate[y[slot]] += w[slot]
            total += w[slot]
        for c in range(n_classes):
            estimate[c] /= total

        # Number only the classes present, so that deep nodes cost the same however many there are.
        n, n_present, weight, purity = min(len(rows), SPLIT_ROWS), 0, np.float32(0), np.float32(0)
        for i in range(n):
            if renamed[y[rows[i]]] < 0:
                renamed[y[rows[i]]] = n_present
                n_present += 1
            classes[i], weights[i] = renamed[y[rows[i]]], w[rows[i]]
            totals[classes[i]] += weights[i]
            weight += weights[i]
        for c in range(n_present):
            purity += totals[c] * totals[c] / weight

        best, column, threshold, missing_above = purity * 1.000001, -1, 0.0, False
        tried, splittable = n_constant, n_present > 1 and n >= min_rows and depth < MAX_DEPTH
        while splittable and tried < n_columns and tried - n_constant < n_tries:
            draw = scramble(draw)
            pick = tried + np.int64((draw >> np.uint64(12)) & np.uint64(0xFFFFFF)) % (
                n_columns - tried
            )
            candidate = columns[pick]
            columns[pick], columns[tried] = columns[tried], candidate
            for i in range(n):
                values[i] = x[np.uint64(rows[i]), np.uint64(candidate)]
            cut = _best_cut(values[:n], classes, weights, totals[:n_present], counts, draw)
            if cut[0] < 0 and n == len(rows):
                columns[tried], columns[n_constant] = columns[n_constant], candidate
                n_constant += 1
            elif cut[0] > best:
                best, column, threshold, missing_above = cut[0], candidate, cut[1], cut[2]
            tried += 1

        n_below = 0
        if column >= 0:
            n_below, threshold, missing_above = _partition(
                x, rows, spare, column, threshold, missing_above
            )
        node = nodes[at]
        if n_below == 0 or n_below == len(rows):
            node.column, node.child, node.threshold, node.sign = -1, n_leaves, 0, 0
            for c in range(n_classes):
                leaves[n_leaves, c] = estimate[c]
            n_leaves += 1
            continue
        gains[column] += (best - purity) * len(rows) / n
        sign = -1 if missing_above else 1
        node.column, node.child, node.threshold, node.sign = column, n_nodes, sign * threshold, sign
        for above in range(2):
            todo[n_todo, 0] = n_nodes + (above ^ missing_above)
            todo[n_todo, 1] = first + n_below if above else first
            todo[n_todo, 2] = stop if above else first + n_below
            todo[n_todo, 3], todo[n_todo, 4] = depth + 1, n_constant
            n_todo += 1
        n_nodes += 2
    return nodes[:n_nodes].copy(), leaves[:n_leaves].copy()
