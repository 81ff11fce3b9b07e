"""Kernels over a forest's arrays: pack its trees, and walk rows down them."""

import numpy as np

from billhook.arrays import Floats, Ints
from billhook.core.members.trees.builder import Nodes
from billhook.jit.compile import kernel, step

_WALKERS = 256
"""Given few rows, trees are walked several at once, up to this many pairs of a tree and a row."""


@kernel
def pack(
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
    # `moving` lists the walkers not yet at a leaf, each as (its row's start in x) << 32 | walker.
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
    # Turn each walker's node into its row among the forest's leaves.
    tree = r = 0
    for walker in range(len(starts) * len(x)):
        at[walker] = starts[np.uint64(tree)] + nodes[np.uint64(at[walker])].child
        tree, r = (tree + 1, 0) if r + 1 == len(x) else (tree, r + 1)


@kernel
def visit(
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
    """Find each row's leaf in each tree. Copy the leaves' estimates to `out`, and then move each a
    share of the way to its row's label. An empty `out`, `y` or `gains` skips that part."""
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
