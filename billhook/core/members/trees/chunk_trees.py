"""The pruning paper's members: one fixed tree for each chunk, grown on that chunk alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from billhook.arrays import Floats
from billhook.core.data.batch import Rows
from billhook.core.members.base import Context, Enrol
from billhook.core.members.trees.builder import grow
from billhook.core.members.trees.forest import Forest
from billhook.core.members.trees.recipes import MIN_ROWS, Tree
from billhook.core.settings import ModelSettings
from billhook.core.storage.tags import stored

SMOOTHING = 0.1


@stored("chunk-trees")
@dataclass
class ChunkTrees(Forest):
    @classmethod
    def start(cls, settings: ModelSettings, has_tokens: bool, enrol: Enrol) -> Self | None:
        return cls() if settings.members == "chunk-trees" else None

    def grow(self, context: Context, importance: Floats) -> None:
        window, n_rows = context.window, context.rows_since_election
        seed, every_column = context.dice.getrandbits(62), window.x.shape[1]
        slots = np.random.default_rng(seed).permutation(window.recent(n_rows))
        rows = (window.x, window.y, window.w, slots, window.n_classes)
        nodes, leaves = grow(*rows, every_column, MIN_ROWS, SMOOTHING, seed, importance)
        index = context.pool.admit("tree", 0, context.learned)
        self.plant(index, Tree(nodes, leaves, rate=0.0))
        self._score_backwards(index, context)

    def _score_backwards(self, index: int, context: Context) -> None:
        """The tree has not seen the rows before its chunk, so they can judge it."""
        window, n_seen = context.window, context.rows_since_election
        _, truth = context.pool.recent_misses()
        slots = window.recent(min(len(truth), window.capacity // 2))[:-n_seen]
        answers = np.empty((1, len(slots), window.n_classes), np.float32)
        self.view(np.flatnonzero(self.indices == index)).predict(Rows.of(window.x[slots]), answers)
        context.pool.rescore(index, answers[0], n_seen)
