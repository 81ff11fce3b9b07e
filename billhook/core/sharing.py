"""Selective sharing (section 4 of the pruning paper): borrow other tenants' members.

Each tenant offers its whole vote and its voters of each kind. The members stay with their lender,
which goes on training them. The borrower keeps only their errors on its own rows, and prunes the
joint pool on those.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from billhook.arrays import Bools, Doubles, Floats, Ints
from billhook.core.ensemble.error_matrix import ErrorMatrix
from billhook.core.ensemble.voting import voter_weights
from billhook.core.storage.tags import check_shape, stored
from billhook.jit.blas import one_thread
from billhook.policies.pruning import Evidence, choose

OFFERS = ("ensemble", "tree", "net", "logistic", "bayes")
"""A lender's whole vote, and its voters of these kinds. In a text model, the SVM leads the whole
vote, which then stands in for the kinds that have no say. Saved models depend on the order."""
MAX_LENDERS = 16
BORROWED = 6
"""Members that pruning keeps of the joint pool. The tenant's own ensemble votes in any case."""
_OWN_RIDGE, _BORROWED_RIDGE = 0.05, 0.5


def pick_lenders(learned: Iterable[tuple[str, int]]) -> list[str]:
    """Return the tenants to borrow from, given how many labels each has: those with the most."""
    ranked = sorted((-count, name) for name, count in learned if count)
    return sorted(name for _, name in ranked[:MAX_LENDERS])


@stored("loans")
@dataclass
class Loans:
    """Immutable. Member 0 is the tenant's own ensemble; each lender's `OFFERS` follow in turn."""

    matrix: ErrorMatrix
    lenders: list[str] = field(default_factory=list)
    weights: Doubles = field(default_factory=lambda: np.ones(1))

    @classmethod
    def new(cls, matrix_rows: int) -> Loans:
        matrix = ErrorMatrix(matrix_rows)
        matrix.copy_record(-1, 0)
        return cls(matrix)

    def with_lenders(self, names: list[str]) -> Loans:
        """A new lender starts with the record of the tenant's own ensemble, and no say."""
        if names == self.lenders:
            return self
        offers = np.arange(len(OFFERS))
        known = {name: 1 + place * len(OFFERS) + offers for place, name in enumerate(self.lenders)}
        old = np.concatenate([[0], *(known.get(name, offers * 0) for name in names)])
        weights = self.weights[old] * (old > 0)
        weights[0] = 1 - weights.sum()
        return Loans(self.matrix.of_members(old), names, weights)

    def by_lender(self) -> dict[str, Doubles]:
        return dict(zip(self.lenders, self.weights[1:].reshape(-1, len(OFFERS)), strict=True))

    def judged(self, answers: Floats, y: Ints, w: Floats, seed: int) -> Loans:
        """Slide the matrix over a chunk's `answers`, and choose what to borrow from now on."""
        places = np.arange(len(answers))
        matrix = self.matrix.of_members(places)
        matrix.slide(answers, places, y, w)
        with one_thread():
            evidence = Evidence(matrix.objective("balanced"), matrix.votes.T, matrix.truth, places)
            chosen = choose("sdp", evidence, BORROWED, seed=seed).members
        voters = np.union1d(0, chosen[_beats_chance(matrix)[chosen]])
        weights, ridges = np.zeros(len(answers)), np.where(voters, _BORROWED_RIDGE, _OWN_RIDGE)
        weights[voters] = voter_weights(matrix.objective("residual"), voters, ridges)
        return Loans(matrix, self.lenders, weights)

    def check(self, n_classes: int) -> None:
        check_shape(self.weights, 1 + len(OFFERS) * len(self.lenders))
        self.matrix.check(len(self.weights), n_classes)


def _beats_chance(matrix: ErrorMatrix) -> Bools:
    """Equation 2 prizes a member that errs where others do not, even one that always errs."""
    counts = np.bincount(matrix.truth)
    n_classes = np.count_nonzero(counts)
    misses = (matrix.misses / counts[matrix.truth]).sum(axis=1) / n_classes
    return misses < 0.8 * (1 - 1 / n_classes)
