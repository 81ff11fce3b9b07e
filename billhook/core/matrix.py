"""The sliding error matrix: how each member did on the latest rows, before it had seen them."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from billhook.core.kernel import Doubles, Floats, Ints, kernel
from billhook.policies.objectives import balanced_matrix, paper_matrix, residual_matrix

FADE = 2.0
"""A row's weight falls by e to this power on its way through the matrix."""


@dataclass
class ErrorMatrix:
    capacity: int
    misses: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """(members, rows): one less the probability given to the true class."""
    votes: NDArray[np.uint8] = field(default_factory=lambda: np.zeros((0, 0), np.uint8))
    """(members, rows): the class thought likeliest."""
    truth: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    weights: Doubles = field(default_factory=lambda: np.zeros(0))

    def slide(self, answers: Floats, y: Ints, w: Floats) -> None:
        """Add a chunk's `answers`, which are (members, rows, classes)."""
        misses, votes = _mark(answers, y)
        kept = slice(max(0, len(self.truth) + len(y) - max(self.capacity, len(y))), None)
        self.misses = np.concatenate([self.misses[:, kept], misses], axis=1)
        self.votes = np.concatenate([self.votes[:, kept], votes], axis=1)
        self.truth = np.concatenate([self.truth[kept], y])
        fade = np.exp(-FADE / self.capacity * np.arange(len(y), -1, -1))
        self.weights = np.concatenate([self.weights[kept] * fade[0], w * fade[1:]])

    def discount(self, n_recent: int, factor: float) -> None:
        """Weigh down all but the last `n_recent` rows."""
        self.weights[: max(0, len(self.weights) - n_recent)] *= factor

    def rearrange(self, sources: Ints) -> None:
        """Member `i` takes the record of the former member `sources[i]`; -1 gives a bad record."""
        if (sources < 0).any():
            self.misses = np.vstack([self.misses, np.full(len(self.truth), 0.5, np.float32)])
            self.votes = np.vstack([self.votes, np.zeros(len(self.truth), np.uint8)])
        self.misses, self.votes = self.misses[sources], self.votes[sources]

    def objective(self, name: str) -> Doubles:
        if name == "residual":
            return residual_matrix(self.misses.T, self.weights)
        wrong = (self.votes != self.truth).T
        if name == "paper":
            return paper_matrix(wrong, self.weights)
        return balanced_matrix(wrong, self.truth, self.weights)

    def error_rates(self) -> Doubles:
        return (self.votes != self.truth) @ self.weights / (self.weights.sum() or 1)


@kernel
def _mark(answers: Floats, y: Ints) -> tuple[Floats, NDArray[np.uint8]]:
    n_members, n_rows, n_classes = answers.shape
    misses, votes = (
        np.empty((n_members, n_rows), np.float32),
        np.empty((n_members, n_rows), np.uint8),
    )
    for m in range(n_members):
        for r in range(n_rows):
            best, top = 0, answers[m, r, 0]
            for c in range(1, n_classes):
                best = c if answers[m, r, c] > top else best
                top = max(top, answers[m, r, c])
            misses[m, r], votes[m, r] = 1 - answers[m, r, y[r]], best
    return misses, votes
