"""Searches among choices of k members: by swaps, from a relaxed solution, or through them all."""

import numpy as np
from numpy.typing import ArrayLike

from billhook.arrays import Doubles, Ints
from billhook.jit.compile import compiled

ROUNDINGS = 24


def swap(matrix: Doubles, members: ArrayLike) -> Ints:
    """Exchange one member at a time, best first, until no exchange lowers x'Gx. Sorts them.

    >>> swap(np.diag([3.0, 1.0, 4.0, 2.0]), [0, 2]).tolist()
    [1, 3]
    """
    others = np.ones(len(matrix), dtype=np.bool_)
    others[np.asarray(members, dtype=np.int64)] = False
    order, k = others.argsort(kind="stable"), len(matrix) - int(np.count_nonzero(others))
    _descend(np.ascontiguousarray(matrix, dtype=np.float64), order.reshape(1, -1), k, np.empty(1))
    return np.sort(order[:k])


def round_vectors(matrix: Doubles, vectors: Doubles, k: int, rng: np.random.Generator) -> Ints:
    """Take the k members furthest along each of some random directions; swap; keep the best.

    `vectors` is (members, rank), and its first axis means "chosen". The first direction is that
    axis itself, and the later ones stray further and further from it.
    """
    directions = rng.standard_normal((ROUNDINGS, vectors.shape[1]))
    directions *= np.linspace(0, 3, ROUNDINGS)[:, None]
    directions[:, 0] = 1.0
    orders = np.argsort(-directions @ vectors.T, axis=1, kind="stable")
    values = np.empty(ROUNDINGS)
    _descend(matrix, orders, k, values)
    return np.sort(orders[values.argmin(), :k])


def optimum(matrix: Doubles, k: int) -> Ints:
    """Try every choice. It takes comb(n + 1, k) steps."""
    best = np.arange(k)
    _enumerate(matrix, best, np.arange(k), np.tile(matrix.diagonal(), (k, 1)), np.zeros(k))
    return best


@compiled()
def _enumerate(matrix: Doubles, best: Ints, path: Ints, costs: Doubles, totals: Doubles) -> None:
    """Depth first. `totals[d]` scores `path[:d]`; `costs[d]` is what each member would add."""
    n, k = len(matrix), len(best)
    depth, least = 0, np.inf
    while depth >= 0:
        i = path[depth]
        if i > n - k + depth:
            depth -= 1
        elif depth < k - 1:
            totals[depth + 1] = totals[depth] + costs[depth, i]
            for j in range(i + 1, n):
                costs[depth + 1, j] = costs[depth, j] + 2 * matrix[i, j]
            depth += 1
            path[depth] = i
        elif totals[depth] + costs[depth, i] < least:
            least = totals[depth] + costs[depth, i]
            for d in range(k):
                best[d] = path[d]
        if depth >= 0:
            path[depth] += 1


@compiled()
def _descend(matrix: Doubles, orders: Ints, k: int, values: Doubles) -> None:
    """Improve the first k of each row of `orders` in place, and put their x'Gx in `values`."""
    n = len(matrix)
    # What a member adds to x'Gx by joining: its diagonal, and twice its ties to the chosen.
    cost = np.empty(n)
    for start in range(len(orders)):
        order = orders[start]
        for j in range(n):
            cost[j] = matrix[j, j]
        for i in order[:k]:
            for j in range(n):
                cost[j] += 2 * matrix[i, j]
        for _ in range(4 * n):
            best, leaves, joins = 0.0, -1, -1
            for a in range(k):
                i = order[a]
                # The margin keeps rounding errors from exchanging two equal members for ever.
                saved = cost[i] - 2 * matrix[i, i] - 1e-12 * abs(cost[i])
                for b in range(k, n):
                    change = cost[order[b]] - 2 * matrix[i, order[b]] - saved
                    if change < best:
                        best, leaves, joins = change, a, b
            if leaves < 0:
                break
            old, new = order[leaves], order[joins]
            order[leaves], order[joins] = new, old
            for j in range(n):
                cost[j] += 2 * (matrix[new, j] - matrix[old, j])
        values[start] = 0.0
        for i in order[:k]:
            values[start] += (cost[i] - matrix[i, i]) / 2
