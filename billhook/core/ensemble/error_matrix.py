"""The sliding error matrix: how each member did on the latest rows, before it had seen them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from billhook.arrays import Doubles, Floats, Ints, empty, widened
from billhook.core.storage.tags import check_range, check_shape, check_that, stored
from billhook.jit.blas import one_thread
from billhook.jit.compile import kernel, step
from billhook.jit.maths import aligned
from billhook.jit.simd import WIDTH, load, load_first, muladd, spread, store, total
from billhook.policies.objectives import balanced_matrix, paper_matrix

Votes = NDArray[np.uint8]

PROMPT = np.float32(0.04)
"""Members are judged as they stood before a chunk, as if labels came late. A tree gets this much
of the credit for what it would gain if they came at once."""

_NO_GAINS = np.zeros((0, 0), np.float32)

FADE = 2.0
"""A row's weight falls by e to this power on its way through the matrix."""


@stored("error-matrix")
@dataclass
class ErrorMatrix:
    capacity: int
    misses: Floats = empty(np.float32, 0, 0)
    """(members, rows): one less the probability given to the true class."""
    votes: Votes = empty(np.uint8, 0, 0)
    """(members, rows): the class thought likeliest."""
    truth: Ints = empty(np.int64)
    weights: Doubles = empty(np.float64)
    fingerprints: Ints = empty(np.int64)
    """Of its rows, if it holds so long a stretch of labels that withdrawn ones must leave it."""

    def slide(
        self, answers: Floats, places: Ints, y: Ints, w: Floats, gains: Floats = _NO_GAINS
    ) -> None:
        """Add a chunk. `answers[i]` is (rows, classes), from the member at `places[i]`. Each
        gets a little credit for its `gains`, which `Members.score` describes."""
        held = len(self.truth)
        if (n_rows := max(len(y), min(held + len(y), self.capacity))) > held:
            columns = (self.misses, self.votes, self.truth, self.weights)
            self.misses, self.votes, self.truth, self.weights = (
                widened(a, n_rows) for a in columns
            )
        n_dropped = held + len(y) - len(self.truth)
        record = (self.misses, self.votes, self.truth, self.weights)
        _slide(*record, n_dropped, math.exp(-FADE / self.capacity), answers, places, y, w, gains)

    def restart(self, capacity: int) -> None:
        """Drop all the rows, but for a weightless one, so that every objective is defined."""
        self.capacity, self.truth, self.weights = capacity, self.truth[-1:].copy(), np.full(1, 1e-9)
        self.misses, self.votes = self.misses[:, -1:].copy(), self.votes[:, -1:].copy()
        self.fingerprints = self.fingerprints[:0]

    def forget(self, fingerprint: int, label: int) -> None:
        places = (
            len(self.truth)
            - len(self.fingerprints)
            + np.flatnonzero(self.fingerprints == fingerprint)
        )
        self.weights[places[(self.truth[places] == label) & (self.weights[places] > 0)][-1:]] = 0

    def discount(self, n_recent: int, factor: float) -> None:
        """Weigh down all but the last `n_recent` rows."""
        self.weights[: max(0, len(self.weights) - n_recent)] *= factor

    def copy_record(self, source: int, target: int) -> None:
        """Give the member at `target`, which may be the next place, the record at `source`; for
        -1, a poor record."""
        if target == len(self.misses):
            self.misses = widened(self.misses, target + 1, axis=0)
            self.votes = widened(self.votes, target + 1, axis=0)
        self.misses[target] = self.misses[source] if source >= 0 else 0.5
        self.votes[target] = self.votes[source] if source >= 0 else 0

    def rewrite(self, place: int, answers: Floats, n_after: int) -> None:
        """Give a member its own `answers` on the rows just before the last `n_after`."""
        rows = len(self.truth) - n_after - len(answers) + np.arange(len(answers))
        self.misses[place, rows] = 1 - answers[np.arange(len(rows)), self.truth[rows]]
        self.votes[place, rows] = answers.argmax(axis=1)

    def of_members(self, places: Ints) -> ErrorMatrix:
        """Return a copy with the records at `places`."""
        records = (self.misses.take(places, axis=0), self.votes.take(places, axis=0))
        return ErrorMatrix(self.capacity, *records, self.truth.copy(), self.weights.copy())

    def objective(self, name: str) -> Doubles:
        if name == "residual":
            return _mean_products(self.misses, self.weights)
        wrong = (self.votes != self.truth).T
        with one_thread():
            if name == "paper":
                return paper_matrix(wrong, self.weights)
            return balanced_matrix(wrong, self.truth, self.weights)

    def losses(self) -> Doubles:
        """Return the diagonal of the residual objective."""
        shares = (self.weights / self.weights.sum()).astype(np.float32)
        return np.einsum("mr,mr->m", self.misses * shares, self.misses)

    def error_rates(self) -> Doubles:
        return ((self.votes != self.truth) * self.weights).sum(axis=1) / (self.weights.sum() or 1)

    def check(self, n_members: int, n_classes: int) -> None:
        check_range(self.truth, n_classes)
        check_shape(self.weights, len(self.truth))
        check_that(len(self.fingerprints) <= len(self.truth))
        check_shape(self.misses, n_members, len(self.truth))
        check_shape(self.votes, n_members, len(self.truth))


@step
def _shift(line: NDArray[Any], n_dropped: int) -> None:
    for r in range(len(line) - n_dropped):
        line[r] = line[np.uint64(r + n_dropped)]


@kernel
def _slide(
    misses: Floats,
    votes: Votes,
    truth: Ints,
    weights: Doubles,
    n_dropped: int,
    fade: float,
    answers: Floats,
    places: Ints,
    y: Ints,
    w: Floats,
    gains: Floats,
) -> None:
    n_members, n_rows, n_classes = answers.shape
    first, worth = len(truth) - n_rows, 1.0
    _shift(truth, n_dropped)
    _shift(weights, n_dropped)
    for r in range(n_rows - 1, -1, -1):
        truth[first + r], weights[first + r] = y[r], w[r] * worth
        worth *= fade
    for r in range(first):
        weights[r] *= worth
    for i in range(n_members):
        _shift(misses[places[i]], n_dropped)
        _shift(votes[places[i]], n_dropped)
        new_misses, new_votes = misses[places[i], first:], votes[places[i], first:]
        for r in range(n_rows):
            best, top = 0, answers[i, r, 0]
            for c in range(1, n_classes):
                best = c if answers[i, r, c] > top else best
                top = max(top, answers[i, r, c])
            new_misses[r], new_votes[r] = np.float32(1) - answers[i, r, np.uint64(y[r])], best
        for r in range(n_rows if len(gains) else 0):
            new_misses[r] -= PROMPT * gains[i, r]


@kernel
def _mean_products(misses: Floats, weights: Doubles) -> Doubles:
    """`objectives.residual_matrix`, in a fraction of the time that BLAS takes at this size."""
    n_members, n_rows = misses.shape
    products, weight, n_padded = np.empty((n_members, n_members)), 0.0, -(-n_rows // WIDTH) * WIDTH
    for r in range(n_rows):
        weight += weights[r]
    # Copy each member's misses, times the roots of the rows' weights, into a padded line.
    lines = aligned((n_members + 4) * n_padded)
    roots = lines[(n_members + 3) * n_padded :]
    for r in range(n_padded):
        roots[r] = np.sqrt(np.float32(weights[r] / weight + 1e-12)) if r < n_rows else 0
    for m in range(n_members + 3):
        for r in range(0, n_padded, WIDTH):
            some = load_first(misses, m * n_rows + r, n_rows - r if m < n_members else 0)
            store(lines, m * n_padded + r, some * load(roots, r, WIDTH))
    # Eight products a pass, as loads set the pace.
    for i in range(0, n_members, 4):
        for j in range(0, min(i + 4, n_members), 2):
            ap = bp = cp = dp = aq = bq = cq = dq = spread(0.0, WIDTH)
            for r in range(0, n_padded, WIDTH):
                mine, theirs = i * n_padded + r, j * n_padded + r
                p, q = load(lines, theirs, WIDTH), load(lines, theirs + n_padded, WIDTH)
                a, b = load(lines, mine, WIDTH), load(lines, mine + n_padded, WIDTH)
                ap, aq = muladd(a, p, ap), muladd(a, q, aq)
                bp, bq = muladd(b, p, bp), muladd(b, q, bq)
                c = load(lines, mine + 2 * n_padded, WIDTH)
                d = load(lines, mine + 3 * n_padded, WIDTH)
                cp, cq = muladd(c, p, cp), muladd(c, q, cq)
                dp, dq = muladd(d, p, dp), muladd(d, q, dq)
            upper = total(ap), total(aq), total(bp), total(bq)
            sums = (*upper, total(cp), total(cq), total(dp), total(dq))
            for k in range(8):
                if max(i + k // 2, j + k % 2) < n_members:
                    products[i + k // 2, j + k % 2] = products[j + k % 2, i + k // 2] = sums[k]
    return products
