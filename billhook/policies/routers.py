"""Routers, the paper's meta-models: from a row's features, which specialist should answer.

A fitted router never changes, and its answer for a row does not depend on the rest of the batch.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from billhook.arrays import Doubles, Floats, Ints
from billhook.jit.compile import compiled

_BINS = 8
_FAR = 1e6
_MISSING = np.float32(0.25)
"""The squared distance to a missing value, on a column scaled to a span of 1."""


class Router(Protocol):
    def shares(self, X: Floats) -> Doubles:
        """Return (rows, specialists): each specialist's claim on each row, summing to 1."""


def fit(
    name: str, X: Floats, colours: Ints, seed: int = 0, specialists: int | None = None
) -> Router:
    """Fit the named router on at least one row.

    Give `specialists` if the last ones may have no rows. Those with none get no share.

    >>> fit("neighbour", np.array([[0.0], [2.0]]), np.array([0, 1])).shares([[0.5], [1.0]])
    array([[1. , 0. ],
           [0.5, 0.5]])
    """
    colours = np.array(colours, dtype=np.int64)
    count = max(specialists or 0, int(colours.max()) + 1)
    # With no columns there is no tree to grow, and every router answers by the subsets' sizes.
    return ROUTERS[name if X.shape[1] else "bayes"].fit(_finite(X), colours, seed, count)


@dataclass(frozen=True)
class Neighbour:
    """The nearest rows vote, all that tie: on discrete features, ties are the rule."""

    low: Floats
    span: Floats
    columns: Floats
    """(columns, rows), scaled to run from 0 to 1."""
    colours: Ints
    specialists: int

    @classmethod
    def fit(cls, X: Floats, colours: Ints, seed: int, specialists: int) -> Neighbour:
        low = np.fmin.reduce(X, axis=0)
        span = np.fmax.reduce(X, axis=0) - low
        # A column with one value tells no rows apart. As NaN, it is never looked at.
        span[span == 0] = np.nan
        return cls(low, span, np.ascontiguousarray(((X - low) / span).T), colours, specialists)

    def shares(self, X: Floats) -> Doubles:
        scaled = (_finite(X) - self.low).clip(-_FAR * self.span, _FAR * self.span) / self.span
        shares = np.zeros((len(scaled), self.specialists))
        _vote_nearest(scaled, self.columns, self.colours, shares)
        return shares


@dataclass(frozen=True)
class TreeRouter:
    """A decision tree, split by information gain as C4.5 is."""

    tree: Any
    leaves: Doubles
    """(nodes, specialists)."""

    @classmethod
    def fit(cls, X: Floats, colours: Ints, seed: int, specialists: int) -> TreeRouter:
        from sklearn.tree import DecisionTreeClassifier

        model = DecisionTreeClassifier(
            criterion="entropy", min_samples_leaf=2, random_state=seed % 2**32
        ).fit(X, colours)
        leaves = np.zeros((model.tree_.node_count, specialists))
        leaves[:, model.classes_] = model.tree_.value[:, 0]
        return cls(model.tree_, leaves)

    def shares(self, X: Floats) -> Doubles:
        return self.leaves[self.tree.apply(_finite(X))]


@dataclass(frozen=True)
class Bayes:
    """Naive Bayes on binned columns. A missing value has a bin of its own."""

    centre: Doubles
    width: Doubles
    priors: Doubles
    """(specialists,), as logarithms."""
    likelihoods: Doubles
    """(columns, bins, specialists), as logarithms."""

    @classmethod
    def fit(cls, X: Floats, colours: Ints, seed: int, specialists: int) -> Bayes:
        present = np.maximum((~np.isnan(X)).sum(axis=0), 1)
        centre = np.nansum(X, axis=0, dtype=np.float64) / present
        width = np.sqrt(np.nansum((X - centre) ** 2, axis=0) / present) * 4 / _BINS
        width[width == 0] = np.nan
        shape = (X.shape[1], _BINS + 1, specialists)
        cells = (np.arange(shape[0]) * shape[1] + _bins(X, centre, width)) * specialists
        counts = np.bincount((cells + colours[:, None]).ravel(), minlength=np.prod(shape))
        counts = counts.reshape(shape)
        # Smoothing bins that no row fills would count against small subsets in every column.
        smoothed = counts + counts.any(axis=2, keepdims=True)
        likelihoods = smoothed / smoothed.sum(axis=1, keepdims=True)
        likelihoods[smoothed == 0] = 1.0
        with np.errstate(divide="ignore"):
            priors = np.log(np.bincount(colours, minlength=specialists))
        return cls(centre, width, priors, np.log(likelihoods))

    def shares(self, X: Floats) -> Doubles:
        bins = _bins(_finite(X), self.centre, self.width)
        shares = np.empty((len(bins), len(self.priors)))
        _posteriors(bins, self.priors, self.likelihoods, shares)
        return shares


ROUTERS: dict[str, type[Neighbour | TreeRouter | Bayes]] = {
    "neighbour": Neighbour,
    "tree": TreeRouter,
    "bayes": Bayes,
}


def _finite(X: Floats) -> Floats:
    """A C-ordered float32 copy, with room to subtract and sum without overflow."""
    return np.ascontiguousarray(X, dtype=np.float32).clip(-1e30, 1e30)


def _bins(X: Floats, centre: Doubles, width: Doubles) -> Ints:
    bins = ((X - centre) / width + _BINS / 2).clip(0, _BINS - 1)
    return np.fmin(bins, _BINS).astype(np.int64)


@compiled(error_model="numpy")
def _vote_nearest(X: Floats, columns: Floats, colours: Ints, shares: Doubles) -> None:
    distances = np.empty(len(colours), dtype=np.float32)
    for row in range(len(X)):
        for i in range(len(colours)):
            distances[i] = 0
        for j in range(len(columns)):
            value = X[row, j]
            if value == value:
                for i in range(len(colours)):
                    square = (columns[j, i] - value) * (columns[j, i] - value)
                    distances[i] += square if square == square else _MISSING
        nearest = distances[0]
        for i in range(len(colours)):
            if distances[i] < nearest:
                nearest = distances[i]
        ties = 0
        for i in range(len(colours)):
            # Equal distances, summed in another order, differ in their last bits.
            if distances[i] <= nearest * 1.00001:
                shares[row, colours[i]] += 1
                ties += 1
        for colour in range(shares.shape[1]):
            shares[row, colour] /= ties


@compiled(error_model="numpy")
def _posteriors(bins: Ints, priors: Doubles, likelihoods: Doubles, shares: Doubles) -> None:
    for row in range(len(bins)):
        top, total = -np.inf, 0.0
        for colour in range(len(priors)):
            score = priors[colour]
            for j in range(bins.shape[1]):
                score += likelihoods[j, bins[row, j], colour]
            shares[row, colour] = score
            if score > top:
                top = score
        for colour in range(len(priors)):
            shares[row, colour] = np.exp(shares[row, colour] - top)
            total += shares[row, colour]
        for colour in range(len(priors)):
            shares[row, colour] /= total
