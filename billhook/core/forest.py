"""Trees whose shapes are fixed and whose leaves keep learning. `grow` describes one tree."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from billhook.core.batch import Rows, starts_of
from billhook.core.grow import NODE, Nodes
from billhook.core.kernel import Floats, Ints, kernel, step, widened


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

    ids: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    rates: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    """How far a label moves its leaf, for each tree. 0 freezes the tree."""
    starts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    sizes: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    nodes: Nodes = field(default_factory=lambda: np.zeros(0, NODE))
    leaves: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    def resize(self, n_columns: int, n_classes: int) -> None:
        self.leaves = widened(self.leaves, n_classes)

    def predict(self, rows: Rows, out: Floats) -> None:
        _predict(self.nodes, self.leaves, self.starts, rows.x, out)

    def learn(self, rows: Rows, y: Ints, w: Floats) -> None:
        self.follow(rows, y, w)

    def follow(self, rows: Rows, y: Ints, w: Floats) -> Floats:
        """Learn the rows. Return (trees, rows): how far the rows before each one had raised the
        probability of its label."""
        return _learn(self.nodes, self.leaves, self.starts, self.rates, rows.x, y, w)

    def copy(self, spare_leaves: int = 0) -> "Forest":
        starts = starts_of(self.sizes)
        room = int(starts[-1]) + spare_leaves
        nodes, leaves = np.zeros(2 * room, NODE), np.zeros((room, self.leaves.shape[1]), np.float32)
        _pack(self.nodes, self.leaves, self.starts, starts, nodes, leaves)
        return replace(self, starts=starts[:-1], nodes=nodes, leaves=leaves)

    def view(self, trees: Ints) -> "Forest":
        """Return the trees at the places `trees`, sharing their leaves with this forest."""
        ids, rates = self.ids[trees], self.rates[trees]
        starts, sizes = self.starts[trees], self.sizes[trees]
        return Forest(ids, rates, starts, sizes, self.nodes, self.leaves)

    def tree(self, member: int) -> tuple[Nodes, Floats]:
        place = int(self.ids.searchsorted(member))
        start, stop = self.starts[place], self.starts[place] + self.sizes[place]
        return self.nodes[2 * start : 2 * stop - 1], self.leaves[start:stop]

    def plant(self, ids: Ints, saplings: Sequence[Sapling]) -> None:
        sizes, starts = [len(sapling.leaves) for sapling in saplings], []
        start = int(self.starts[-1] + self.sizes[-1]) if len(self.ids) else 0
        if start + sum(sizes) > len(self.leaves):
            start = int(self.sizes.sum())
            packed = self.copy(spare_leaves=sum(sizes) + start // 3)
            self.starts, self.nodes, self.leaves = packed.starts, packed.nodes, packed.leaves
        words = self.nodes.view(np.uint64)  # They are copied many times faster than records.
        for nodes, leaves, *_ in saplings:
            words[4 * start : 4 * start + 2 * len(nodes)] = nodes.view(np.uint64)
            self.leaves[start : start + len(leaves)] = leaves
            starts.append(start)
            start += len(leaves)
        rates = [sapling.rate for sapling in saplings]
        self.ids, self.sizes = np.concatenate([self.ids, ids]), np.concatenate([self.sizes, sizes])
        self.rates = np.concatenate([self.rates, rates], dtype=np.float32)
        self.starts = np.concatenate([self.starts, starts])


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
def _descend(nodes: Nodes, x: Floats, at: Ints, moving: Ints) -> None:
    """Put each row's leaf in `at`. Rows go down a level together, with no branch to mispredict."""
    n_moving = len(x) if nodes[0].column >= 0 else 0
    for r in range(len(x)):
        at[r], moving[r] = 0, r
    while n_moving:
        n_left = 0
        for i in range(n_moving):
            row = np.uint64(moving[i])
            node = nodes[np.uint64(at[row])]
            child = node.child + (node.sign * x[row, np.uint64(node.column)] > node.threshold)
            at[row], moving[np.uint64(n_left)] = child, row
            n_left += nodes[np.uint64(child)].column >= 0
        n_moving = n_left
    for r in range(len(x)):
        at[r] = nodes[np.uint64(at[r])].child


@kernel
def _predict(nodes: Nodes, leaves: Floats, starts: Ints, x: Floats, out: Floats) -> None:
    at, moving = np.empty(len(x), np.int64), np.empty(len(x), np.int64)
    for tree in range(len(starts)):
        _descend(nodes[2 * starts[tree] :], x, at, moving)
        for r in range(len(x)):
            for c in range(leaves.shape[1]):
                out[tree, r, c] = leaves[np.uint64(starts[tree] + at[r]), c]


@kernel
def _learn(
    nodes: Nodes, leaves: Floats, starts: Ints, rates: Floats, x: Floats, y: Ints, w: Floats
) -> Floats:
    at, moving = np.empty(len(x), np.int64), np.empty(len(x), np.int64)
    gains = np.zeros((len(rates), len(x)), np.float32)
    for tree in range(len(rates)):
        if rates[tree] == 0:
            continue
        _descend(nodes[2 * starts[tree] :], x, at, moving)
        for r in range(len(x)):
            gains[tree, r] = -leaves[np.uint64(starts[tree] + at[r]), np.uint64(y[r])]
        for r in range(len(x)):
            leaf, pull = np.uint64(starts[tree] + at[r]), rates[tree] * w[r]
            gains[tree, r] += leaves[leaf, np.uint64(y[r])]
            share = pull / (np.float32(1) - rates[tree] + pull)
            for c in range(leaves.shape[1]):
                # The floor keeps an estimate from fading into the subnormal numbers.
                leaves[leaf, c] = max(leaves[leaf, c] * (np.float32(1) - share), np.float32(1e-12))
            leaves[leaf, y[r]] += share
    return gains
