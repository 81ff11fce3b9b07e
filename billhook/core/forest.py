"""Trees whose shapes are fixed and whose leaves keep learning. `grow` describes one tree."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from billhook.core.batch import NO_LABELS, NO_WEIGHTS, Rows, starts_of
from billhook.core.grow import NODE, Nodes
from billhook.core.kernel import Floats, Ints, kernel, step, widened

_NO_ANSWERS, NO_GAINS = np.zeros((0, 0, 0), np.float32), np.zeros((0, 0), np.float32)

_WALKERS = 256
"""Given few rows, trees are walked several at once, up to this many pairs of a tree and a row."""


class Sapling(NamedTuple):
    nodes: Nodes
    leaves: Floats
    recipe: int
    rate: float


@dataclass
class Forest:
    """Tree `t` has `sizes[t]` leaves from `starts[t]` on, and its nodes from twice that on.

    A dropped tree leaves a gap until the next `copy`, so that dropping one moves no others.
    """

    seats: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    rates: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    """How far a label moves its leaf, for each tree. 0 freezes the tree."""
    starts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    sizes: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    nodes: Nodes = field(default_factory=lambda: np.zeros(0, NODE))
    leaves: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    used: int = 0
    """Leaves from here on are free."""

    def resize(self, n_columns: int, n_classes: int) -> None:
        self.leaves = widened(self.leaves, n_classes)

    def predict(self, rows: Rows, out: Floats) -> None:
        self.follow(rows, NO_LABELS, NO_WEIGHTS, out, NO_GAINS)

    def learn(self, rows: Rows, y: Ints, w: Floats) -> None:
        self.follow(rows, y, w, _NO_ANSWERS, NO_GAINS)

    def follow(self, rows: Rows, y: Ints, w: Floats, out: Floats, gains: Floats) -> None:
        """Answer the rows in `out`, then learn them. `gains` is (trees, rows), for how far the rows
        before each one had raised the probability of its label. An empty array skips its part."""
        _visit(self.nodes, self.leaves, self.starts, self.rates, rows.x, y, w, out, gains)

    def copy(self, spare_leaves: int = 0) -> "Forest":
        starts = starts_of(self.sizes)
        room = int(starts[-1]) + spare_leaves
        nodes, leaves = np.zeros(2 * room, NODE), np.zeros((room, self.leaves.shape[1]), np.float32)
        _pack(self.nodes, self.leaves, self.starts, starts, nodes, leaves)
        seats, rates, sizes = self.seats.copy(), self.rates.copy(), self.sizes.copy()
        return Forest(seats, rates, starts[:-1], sizes, nodes, leaves, int(starts[-1]))

    def view(self, trees: Ints) -> "Forest":
        """Return the trees at the places `trees`, sharing their leaves with this forest."""
        seats, rates = self.seats[trees], self.rates[trees]
        starts, sizes = self.starts[trees], self.sizes[trees]
        return Forest(seats, rates, starts, sizes, self.nodes, self.leaves, self.used)

    def tree(self, seat: int) -> tuple[Nodes, Floats]:
        place = self.seats.tolist().index(seat)
        start, stop = self.starts[place], self.starts[place] + self.sizes[place]
        return self.nodes[2 * start : 2 * stop - 1], self.leaves[start:stop]

    def plant(self, seat: int, sapling: Sapling) -> None:
        """Add a tree, and drop any that had its seat."""
        nodes, leaves, _, rate = sapling
        if self.used + len(leaves) > len(self.leaves):
            vars(self).update(vars(self.copy(len(leaves) + int(self.sizes.sum()) // 2)))
        place = [*self.seats.tolist(), seat].index(seat)
        if place == len(self.seats):
            columns = (self.seats, self.rates, self.starts, self.sizes)
            self.seats, self.rates, self.starts, self.sizes = (
                widened(a, place + 1) for a in columns
            )
        start, self.used = self.used, self.used + len(leaves)
        words = self.nodes.view(np.uint64)  # They are copied many times faster than records.
        words[4 * start : 4 * self.used - 2] = nodes.view(np.uint64)
        self.leaves[start : self.used] = leaves
        self.seats[place], self.rates[place] = seat, rate
        self.starts[place], self.sizes[place] = start, len(leaves)


@kernel
def _pack(
    nodes: Nodes, leaves: Floats, starts: Ints, places: Ints, new_nodes: Nodes, new_leaves: Floats
) -> None:
    for tree in range(len(starts)):
        old, new, size = starts[tree], places[tree], places[tree + 1] - places[tree]
        for i in range(2 * size - 1):
            new_nodes[np.uint64(2 * new + i)] = nodes[np.uint64(2 * old + i)]
        for i in range(size):
            for c in range(leaves.shape[1]):
                new_leaves[np.uint64(new + i), c] = leaves[np.uint64(old + i), c]


@step
def _descend(nodes: Nodes, starts: Ints, x: Floats, at: Ints, moving: Ints) -> None:
    """Put in `at` the leaf of each walker: each row in each tree. They go down a level
    together, so that there is no branch to mispredict and none waits for another's memory."""
    n_moving = 0
    for tree in range(len(starts)):
        for r in range(len(x)):
            walker = tree * len(x) + r
            at[np.uint64(walker)] = 2 * starts[tree]
            moving[np.uint64(n_moving + r)] = r * x.shape[1] << 32 | walker
        n_moving += len(x) * (nodes[2 * starts[tree]].column >= 0)
    while n_moving:
        n_left = 0
        for i in range(n_moving):
            entry = moving[i]
            place = at[np.uint32(entry)]
            node = nodes[np.uint64(place)]
            value = x.flat[(entry >> 32) + node.column]
            place += node.child + (node.sign * value > node.threshold)
            at[np.uint32(entry)], moving[np.uint64(n_left)] = place, entry
            n_left += nodes[np.uint64(place)].column >= 0
        n_moving = n_left
    tree = r = 0
    for walker in range(len(starts) * len(x)):
        at[walker] = starts[np.uint64(tree)] + nodes[np.uint64(at[walker])].child
        tree, r = (tree + 1, 0) if r + 1 == len(x) else (tree, r + 1)


@kernel
def _visit(
    nodes: Nodes,
    leaves: Floats,
    starts: Ints,
    rates: Floats,
    x: Floats,
    y: Ints,
    w: Floats,
    out: Floats,
    gains: Floats,
) -> None:
    n_classes, together = leaves.shape[1], max(1, _WALKERS // max(1, len(x)))
    at, moving = np.empty(together * len(x), np.int64), np.empty(together * len(x), np.int64)
    for first in range(0, len(starts), together):
        some, before = starts[first : first + together], first * len(x)
        _descend(nodes, some, x, at, moving)
        for c in range(n_classes if len(out) else 0):
            for i in range(len(some) * len(x)):
                out.flat[(before + i) * n_classes + c] = leaves[np.uint64(at[i]), c]
        for t in range(len(some) if len(y) else 0):
            tree, rate = np.uint64(first + t), rates[first + t]
            for r in range(len(y)):
                leaf, label = np.uint64(at[np.uint64(t * len(y) + r)]), np.uint64(y[r])
                if len(gains):
                    gains[tree, r] = leaves[leaf, label] - out[tree, r, label]
                share = rate * w[r] / (np.float32(1) - rate + rate * w[r])
                for c in range(n_classes if rate else 0):
                    # The floor keeps an estimate from fading into the subnormal numbers.
                    faded = max(leaves[leaf, c] * (np.float32(1) - share), np.float32(1e-12))
                    leaves[leaf, c] = faded + share * np.float32(c == y[r])
