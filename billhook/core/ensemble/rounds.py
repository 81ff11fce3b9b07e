"""How members are judged when a class is rare.

Such labels come late, so a member that chases the last few would look better than it is. The pool
is therefore copied at the start of each *round*, and those copies, the *judges*, answer for their
members all through it. The error matrix keeps every rare row and a weighted sample of the others.
"""

import math
from dataclasses import dataclass

import numpy as np

from billhook.arrays import Doubles, Floats
from billhook.core.data.batch import Examples
from billhook.core.ensemble.balance import Balance
from billhook.core.ensemble.error_matrix import ErrorMatrix
from billhook.core.ensemble.voters import indices_of
from billhook.core.members.base import Members
from billhook.core.storage.tags import stored

YOUNG_ROUNDS = 8
"""A round lasts at most one part in this many of the labels that its concept has had."""

MATRIX_LENGTHS = 4
"""The matrix is this many times its usual length."""

USUAL_PER_RARE = 2
"""A usual row enters the matrix with a chance of this times its size."""

USUAL_LOSS = 0.05
"""Misses are scaled so that the vote loses about this much, however rare the class is."""

HORIZON_ROWS = 50_000
"""However few rows enter the matrix, their weights fall by e over this many labels."""


@stored("round")
@dataclass
class Round:
    judges: list[Members]
    judged_from: int
    ends_at: int

    @classmethod
    def start(
        cls, groups: list[Members], learned: int, concept_rows: int, label_delay: int
    ) -> Round:
        """Rows are judged from half of `label_delay` into the round, to one and a half times it."""
        half = min(label_delay // 2, concept_rows // (3 * YOUNG_ROUNDS))
        return cls([group.copy() for group in groups], learned + half, learned + 3 * half)

    def enter(
        self,
        matrix: ErrorMatrix,
        answers: Floats,
        p: Doubles,
        examples: Examples,
        balance: Balance,
        learned: int,
        seed: int,
    ) -> Doubles:
        """Put a chunk in the matrix, given the judges' `answers` and their vote `p`. Return each
        row's *size*: how much there is to learn from it, which is 1 for a rare row."""
        y, w = examples.y, examples.w
        rare, floor = 1 - p[:, balance.usual], balance.base_rate / 2
        sizes = np.where(y == balance.usual, rare.clip(0) + floor, 1)
        chances = np.minimum(1, USUAL_PER_RARE * sizes) * (learned > self.judged_from)
        kept = np.flatnonzero(np.random.default_rng(seed).random(len(y)) < chances)
        matrix.discount(0, math.exp(-len(y) / HORIZON_ROWS))
        if len(kept):
            weights = (w[kept] / chances[kept]).astype(np.float32)
            matrix.slide(answers.take(kept, axis=1), indices_of(self.judges), y[kept], weights)
            matrix.fingerprints = np.append(matrix.fingerprints, examples.fingerprints[kept])[
                -len(matrix.truth) :
            ]
            # Squared misses over the vote's variance are Newton's approximation of the log loss.
            # Plain ones would not tell one in a hundred from one in a thousand.
            stress = USUAL_LOSS / (np.abs(rare * (1 - rare)) + floor / 2)
            matrix.misses[:, -len(kept) :] *= np.sqrt(stress[kept])
        return sizes
