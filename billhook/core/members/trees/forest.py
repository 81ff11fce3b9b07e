"""Trees whose shapes are fixed and whose leaves keep learning. `builder` describes one tree."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from billhook.arrays import Bools, Floats, Ints, empty, widened
from billhook.core.data.batch import NO_LABELS, NO_WEIGHTS, Rows, starts_of
from billhook.core.members.base import Context, Enrol, Kind, Members
from billhook.core.members.trees import recipes
from billhook.core.members.trees.builder import NODE, Nodes
from billhook.core.members.trees.recipes import Tree
from billhook.core.members.trees.walk import pack, visit
from billhook.core.settings import ModelSettings
from billhook.core.storage.tags import check_range, check_shape, check_that, stored

_NO_ANSWERS, _NO_GAINS = np.zeros((0, 0, 0), np.float32), np.zeros((0, 0), np.float32)


@stored("forest")
@dataclass
class Forest(Members):
    """Tree `t` has `sizes[t]` leaves from `starts[t]` on, and its nodes from twice that on.

    A dropped tree leaves a gap until the next `copy`, so that dropping one moves no others.
    """

    # Trees are many, and their records are short and partly borrowed.
    kinds = (Kind("tree", ridge=2.5, archived=True),)
    cost = 2

    indices: Ints = empty(np.int64)
    rates: Floats = empty(np.float32)
    """How far a label moves its leaf, for each tree. 0 freezes the tree."""
    starts: Ints = empty(np.int64)
    sizes: Ints = empty(np.int64)
    nodes: Nodes = field(default_factory=lambda: np.zeros(0, NODE))
    leaves: Floats = empty(np.float32, 0, 0)
    used: int = 0
    """Leaves from here on are free."""
    effort: float = 0.0
    """0 or less: the rows of bootstrap that have been spent on trees before they were earned."""

    def __post_init__(self) -> None:
        if self.nodes.dtype.names is None:  # A saved model holds each node as plain bytes.
            self.nodes = self.nodes.view(NODE)

    @classmethod
    def start(cls, settings: ModelSettings, has_tokens: bool, enrol: Enrol) -> Self | None:
        return None if settings.members == "chunk-trees" else cls()

    def resize(self, n_columns: int, n_classes: int) -> None:
        self.leaves = widened(self.leaves, n_classes)

    def predict(self, rows: Rows, out: Floats) -> None:
        self.score(rows, NO_LABELS, NO_WEIGHTS, out, _NO_GAINS)

    def follow(self, rows: Rows, y: Ints, w: Floats) -> None:
        self.score(rows, y, w, _NO_ANSWERS, _NO_GAINS)

    def score(self, rows: Rows, y: Ints, w: Floats, out: Floats, gains: Floats) -> None:
        visit(self.nodes, self.leaves, self.starts, self.rates, rows.x, y, w, out, gains)

    def learn(self, context: Context) -> None:
        """Without judges the leaves have learned in `score`, which saves a second walk."""
        if context.judges:
            super().learn(context)

    def grow(self, context: Context, importance: Floats) -> None:
        if context.settings.members == "scorers" and context.has_tokens:
            return
        window, dice, age_rows = context.window, context.dice, context.concept_rows
        shares = context.pool.vote_by_variant("tree", len(recipes.RECIPES)).tolist()
        effort = self.effort + recipes.earned(context.rows_since_election, age_rows, sum(shares))
        just_drifted = age_rows < min(recipes.FRESH_ROWS, context.learned)
        for recipe in recipes.plan(effort, window, shares, dice, just_drifted):
            tree = recipes.grow_tree(recipe, window, importance, dice)
            self.plant(context.pool.admit("tree", recipe, context.learned), tree)
            effort -= recipes.cost(recipe, window)
        self.effort = min(0, max(effort, -recipes.SAMPLE_ROWS))

    def rename_classes(self, names: Ints) -> None:
        self.leaves[:, names] = self.leaves.copy()

    def voters(self, has_say: Bools) -> Self | None:
        return self.view(chosen) if len(chosen := has_say.nonzero()[0]) else None

    def archive(self, original: int, index: int) -> None:
        self.plant(index, Tree(*self.tree(original), rate=0.0))

    def drop(self, index: int) -> None:
        vars(self).update(vars(self.view((self.indices != index).nonzero()[0])))

    def copy(self, spare_leaves: int = 0) -> Self:
        starts = starts_of(self.sizes)
        room = int(starts[-1]) + spare_leaves
        nodes, leaves = np.zeros(2 * room, NODE), np.zeros((room, self.leaves.shape[1]), np.float32)
        pack(self.nodes, self.leaves, self.starts, starts, nodes, leaves)
        trees = self.indices.copy(), self.rates.copy(), starts[:-1], self.sizes.copy()
        return type(self)(*trees, nodes, leaves, int(starts[-1]), self.effort)

    def view(self, places: Ints) -> Self:
        """Return the trees at these places in the forest, sharing their leaves with it."""
        trees = self.indices[places], self.rates[places], self.starts[places], self.sizes[places]
        return type(self)(*trees, self.nodes, self.leaves, self.used, self.effort)

    def tree(self, index: int) -> tuple[Nodes, Floats]:
        place = self.indices.tolist().index(index)
        start, stop = self.starts[place], self.starts[place] + self.sizes[place]
        return self.nodes[2 * start : 2 * stop - 1], self.leaves[start:stop]

    def plant(self, index: int, tree: Tree) -> None:
        """Add a tree, and drop any that had its index."""
        nodes, leaves, rate = tree
        if self.used + len(leaves) > len(self.leaves):
            vars(self).update(vars(self.copy(len(leaves) + int(self.sizes.sum()) // 2)))
        place = [*self.indices.tolist(), index].index(index)
        if place == len(self.indices):
            columns = (self.indices, self.rates, self.starts, self.sizes)
            self.indices, self.rates, self.starts, self.sizes = (
                widened(a, place + 1) for a in columns
            )
        start, self.used = self.used, self.used + len(leaves)
        words = self.nodes.view(np.uint64)  # They are copied many times faster than records.
        words[4 * start : 4 * self.used - 2] = nodes.view(np.uint64)
        self.leaves[start : self.used] = leaves
        self.indices[place], self.rates[place] = index, rate
        self.starts[place], self.sizes[place] = start, len(leaves)

    def check(self, n_columns: int, n_classes: int) -> None:
        check_shape(self.leaves, len(self.nodes) // 2, n_classes)
        for array in (self.rates, self.starts, self.sizes):
            check_shape(array, len(self.indices))
        check_range(self.sizes, len(self.leaves) + 1, start=1)
        check_range(self.starts, self.used - self.sizes + 1)
        check_that(0 <= self.used <= len(self.leaves))
        for index in self.indices.tolist():
            nodes, leaves = self.tree(index)
            inner = nodes["column"] >= 0
            check_range(nodes["column"], n_columns, start=-1)
            check_range(nodes["child"][~inner], len(leaves))
            check_range(nodes["child"][inner], len(nodes) - 1 - np.flatnonzero(inner), start=1)
