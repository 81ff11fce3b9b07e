"""The sliding error matrix: how each member did on the latest rows, before it had seen them."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from billhook.core.kernel import Doubles, Floats, Ints, kernel, widened
from billhook.policies.objectives import balanced_matrix, paper_matrix

Votes = NDArray[np.uint8]

FADE = 2.0
"""A row's weight falls by e to this power on its way through the matrix."""


@dataclass
class ErrorMatrix:
    capacity: int
    misses: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """(members, rows): one less the probability given to the true class."""
    votes: Votes = field(default_factory=lambda: np.zeros((0, 0), np.uint8))
    """(members, rows): the class thought likeliest."""
    truth: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    weights: Doubles = field(default_factory=lambda: np.zeros(0))

    def slide(self, answers: Floats, places: Ints, y: Ints, w: Floats) -> None:
        """Add a chunk. `answers[i]` is (rows, classes), from the member at `places[i]`."""
        n_kept = min(len(self.truth), max(0, self.capacity - len(y)))
        self.misses, self.votes = _slide(self.misses, self.votes, n_kept, answers, places, y)
        kept = slice(len(self.truth) - n_kept, None)
        self.truth = np.concatenate([self.truth[kept], y])
        fade = np.exp(-FADE / self.capacity * np.arange(len(y), -1, -1))
        self.weights = np.concatenate([self.weights[kept] * fade[0], w * fade[1:]])

    def evened(self, y: Ints, w: Floats) -> Floats:
        """Return `w`, raised for rare classes by the square root of how rare they are."""
        counts = np.bincount(np.concatenate([self.truth, y])) + 5
        return (w * np.sqrt(counts.max() / counts[y])).astype(np.float32)

    def discount(self, n_recent: int, factor: float) -> None:
        """Weigh down all but the last `n_recent` rows."""
        self.weights[: max(0, len(self.weights) - n_recent)] *= factor

    def add_members(self, like: list[int]) -> None:
        """Give new members copies of the records at the places `like`; for -1, a poor record."""
        if -1 in like:
            self.misses = widened(self.misses, len(self.misses) + 1, axis=0, fill=0.5)
            self.votes = widened(self.votes, len(self.misses), axis=0)
        self.keep_members(np.array([*range(len(self.misses) - (-1 in like)), *like]))

    def rewrite_newest(self, answers: Floats, n_after: int) -> None:
        """Give the newest member its own `answers` on the rows just before the last `n_after`."""
        rows = len(self.truth) - n_after - len(answers) + np.arange(len(answers))
        self.misses[-1, rows] = 1 - answers[np.arange(len(rows)), self.truth[rows]]
        self.votes[-1, rows] = answers.argmax(axis=1)

    def keep_members(self, places: Ints) -> None:
        self.misses, self.votes = self.misses.take(places, axis=0), self.votes.take(places, axis=0)

    def objective(self, name: str) -> Doubles:
        if name == "residual":
            return _mean_products(self.misses, self.weights)
        wrong = (self.votes != self.truth).T
        if name == "paper":
            return paper_matrix(wrong, self.weights)
        return balanced_matrix(wrong, self.truth, self.weights)

    def error_rates(self) -> Doubles:
        return ((self.votes != self.truth) * self.weights).sum(axis=1) / (self.weights.sum() or 1)


@kernel
def _slide(
    misses: Floats, votes: Votes, n_kept: int, answers: Floats, places: Ints, y: Ints
) -> tuple[Floats, Votes]:
    n_members, n_rows, n_classes = answers.shape
    shape, first = (n_members, n_kept + n_rows), misses.shape[1] - n_kept
    new_misses, new_votes = np.empty(shape, np.float32), np.empty(shape, np.uint8)
    for i in range(n_members):
        m = np.uint64(places[i])
        for r in range(n_kept):
            new_misses[m, r] = misses[m, np.uint64(first + r)]
        for r in range(n_kept):
            new_votes[m, r] = votes[m, np.uint64(first + r)]
        for r in range(n_rows):
            best, top = 0, answers[i, r, 0]
            for c in range(1, n_classes):
                best = c if answers[i, r, c] > top else best
                top = max(top, answers[i, r, c])
            new_misses[m, n_kept + r], new_votes[m, n_kept + r] = 1 - answers[i, r, y[r]], best
    return new_misses, new_votes


@kernel
def _mean_products(misses: Floats, weights: Doubles) -> Doubles:
    """`policies.residual_matrix` without BLAS, whose threads would cost more than this does."""
    n_members, n_rows = misses.shape
    products, shares, total = np.empty((n_members, n_members)), np.empty(n_rows, np.float32), 0.0
    for weight in weights:
        total += weight
    for r in range(n_rows):
        shares[r] = weights[r] / total + 1e-12
    # Four products a pass, as loads set the pace. An odd last member is paired with itself.
    for i in range(0, n_members, 2):
        for j in range(0, i + 1, 2):
            k, m = min(i + 1, n_members - 1), min(j + 1, n_members - 1)
            a, b, c, d = misses[i], misses[k], misses[j], misses[m]
            ac = ad = bc = bd = np.float32(0)
            for r in range(n_rows):
                first, second = a[r] * shares[r], b[r] * shares[r]
                ac, ad = ac + first * c[r], ad + first * d[r]
                bc, bd = bc + second * c[r], bd + second * d[r]
            products[i, j] = products[j, i] = ac
            products[i, m] = products[m, i] = ad
            products[k, j] = products[j, k] = bc
            products[k, m] = products[m, k] = bd
    return products
