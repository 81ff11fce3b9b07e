"""Trees whose shapes are fixed and whose leaves keep learning. `grow` describes one tree."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from billhook.core.batch import Rows, starts_of
from billhook.core.grow import NODE, Nodes
from billhook.core.kernel import Floats, Ints, kernel, widened


@dataclass
class Forest:
    """Trees end to end. Node and leaf numbers count from their own tree's start."""

    ids: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    rates: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    """How far a label moves its leaf, for each tree. 0 freezes the tree."""
    sizes: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Leaves in each tree. A tree with n leaves has 2n - 1 nodes."""
    nodes: Nodes = field(default_factory=lambda: np.zeros(0, NODE))
    leaves: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    def __post_init__(self) -> None:
        self._starts = starts_of(self.sizes)

    @classmethod
    def of(cls, member: int, rate: float, nodes: Nodes, leaves: Floats) -> "Forest":
        ids, sizes = np.array([member]), np.array([len(leaves)])
        return cls(ids, np.array([rate], np.float32), sizes, nodes, leaves)

    def resize(self, n_columns: int, n_classes: int) -> None:
        self.leaves = widened(self.leaves, n_classes)

    def predict(self, rows: Rows, out: Floats) -> None:
        _predict(self.nodes, self.leaves, self._starts, rows.x, out)

    def learn(self, rows: Rows, y: Ints, w: Floats) -> None:
        _learn(self.nodes, self.leaves, self._starts, self.rates, rows.x, y, w)

    def copy(self) -> "Forest":
        return replace(self, leaves=self.leaves.copy())

    def subset(self, trees: Ints, then: Sequence["Forest"] = ()) -> "Forest":
        """Return a copy of the trees at the places `trees`, followed by the forests `then`."""
        nodes, leaves = self.nodes.view(np.uint32), self.leaves
        spans = list(
            zip(
                trees.tolist(),
                self._starts[trees].tolist(),
                self._starts[trees + 1].tolist(),
                strict=True,
            )
        )
        # Plain words join many times faster than records do.
        node_parts = [nodes[4 * (2 * a - t) : 4 * (2 * b - t - 1)] for t, a, b in spans]
        node_parts += [nodes[:0], *(other.nodes.view(np.uint32) for other in then)]
        leaf_parts = [leaves[a:b] for _, a, b in spans]
        return Forest(
            np.concatenate([self.ids[trees], *(other.ids for other in then)]),
            np.concatenate([self.rates[trees], *(other.rates for other in then)]),
            np.concatenate([self.sizes[trees], *(other.sizes for other in then)]),
            np.concatenate(node_parts).view(NODE),
            np.concatenate([*leaf_parts, leaves[:0], *(other.leaves for other in then)]),
        )


@kernel
def _descend(nodes: Nodes, root: int, x: Floats, at: Ints) -> None:
    """Put each row's leaf in `at`. Rows go down together, so their loads overlap."""
    for r in range(len(x)):
        at[r] = 0
    moving = True
    while moving:
        moving = False
        for r in range(len(x)):
            node = nodes[np.uint64(root + at[r])]
            inner = node.column >= 0
            value = x[r, np.uint64(max(node.column, 0))] if inner else np.float32(0)
            at[r] = node.child + (node.sign * value > node.threshold) if inner else at[r]
            moving |= inner
    for r in range(len(x)):
        at[r] = nodes[root + at[r]].child


@kernel
def _predict(nodes: Nodes, leaves: Floats, starts: Ints, x: Floats, out: Floats) -> None:
    at = np.empty(len(x), np.int64)
    for tree in range(len(starts) - 1):
        _descend(nodes, 2 * starts[tree] - tree, x, at)
        for r in range(len(x)):
            for c in range(leaves.shape[1]):
                out[tree, r, c] = leaves[starts[tree] + at[r], c]


@kernel
def _learn(
    nodes: Nodes, leaves: Floats, starts: Ints, rates: Floats, x: Floats, y: Ints, w: Floats
) -> None:
    at = np.empty(len(x), np.int64)
    for tree in range(len(rates)):
        if rates[tree] == 0:
            continue
        _descend(nodes, 2 * starts[tree] - tree, x, at)
        for r in range(len(x)):
            leaf, pull = starts[tree] + at[r], rates[tree] * w[r]
            step = pull / (np.float32(1) - rates[tree] + pull)
            for c in range(leaves.shape[1]):
                # The floor keeps an estimate from fading into the subnormal numbers.
                leaves[leaf, c] = max(leaves[leaf, c] * (np.float32(1) - step), np.float32(1e-12))
            leaves[leaf, y[r]] += step
