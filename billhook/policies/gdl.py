"""Greedy Data Labeling (Turinsky and Grossman): which specialist each row belongs to.

A row's colour is the index of the specialist that learns from it.
"""

from typing import NamedTuple

import numpy as np

from billhook.arrays import Doubles, Floats, Ints

_BINS = 16


def batch_sizes(rows: int, budget: float) -> list[int]:
    """The most rows that each round may move. Halving keeps their sum within the budget.

    >>> batch_sizes(100, 0.4)
    [20, 10, 5, 2, 1]
    """
    first = int(rows * budget / 2)
    return [first >> halvings for halvings in range(first.bit_length())]


def native_colours(errors: Doubles, rng: np.random.Generator) -> Ints:
    """For each row of `errors` (rows, specialists), who errs least. Ties are drawn at random."""
    least = errors == errors.min(axis=1, keepdims=True)
    return np.where(least, rng.random(errors.shape), -1.0).argmax(axis=1)


def move_rows(errors: Doubles, colours: Ints, batch: int, rng: np.random.Generator) -> Ints:
    """Return new colours, with at most `batch` rows moved to their native specialist.

    Rows are visited in random order. One whose error would fall by d moves with probability
    exp(-1 / (d t)), where the temperature t is the batch size; one that gains nothing stays.
    """
    native = native_colours(errors, rng)
    rows = np.arange(len(colours))
    gains = errors[rows, colours] - errors[rows, native]
    # An exponential draw exceeds 1 / (d t) with just that probability.
    willing = np.flatnonzero(rng.standard_exponential(len(rows)) * gains * batch > 1)
    moving = rng.permutation(willing)[:batch]
    moved = colours.copy()
    moved[moving] = native[moving]
    return moved


def mix_rows(colours: Ints, specialists: int, budget: float, rng: np.random.Generator) -> Ints:
    """The paper's baseline: each subset deals a random share of its rows evenly to the others."""
    mixed = colours.copy()
    for colour in range(specialists if specialists > 1 else 0):
        rows = rng.permutation(np.flatnonzero(colours == colour))
        leaving = rows[: int(budget * len(rows))]
        mixed[leaving] = (colour + 1 + np.arange(len(leaving)) % (specialists - 1)) % specialists
    return mixed


def meta_sample(colours: Ints, share: float, rng: np.random.Generator) -> Ints:
    """The rows that a router learns from: `share` of each subset, and one row at least."""
    subsets = [rng.permutation(np.flatnonzero(colours == colour)) for colour in np.unique(colours)]
    return np.concatenate([rows[: max(1, round(share * len(rows)))] for rows in subsets])


def sorted_colours(X: Floats, labels: Ints, specialists: int, rng: np.random.Generator) -> Ints:
    """The paper's unlike sources: sort by the most informative feature, and cut equal parts."""
    order = np.lexsort((rng.random(len(X)), X[:, informative_feature(X, labels)]))
    return np.argsort(order) * specialists // len(X)


class Split(NamedTuple):
    """Starting colours for rows yet to come: the number of cuts below one feature's value."""

    feature: int
    cuts: Doubles

    @classmethod
    def fit(cls, X: Floats, labels: Ints, specialists: int) -> Split:
        """Cut the most informative feature into parts as equal as its ties allow."""
        feature = informative_feature(X, labels)
        return cls(feature, _cuts(X[:, feature], specialists))

    def colours(self, X: Floats) -> Ints:
        """Rows that lack the feature join those with its highest values."""
        return np.searchsorted(self.cuts, X[:, self.feature])


def informative_feature(X: Floats, labels: Ints) -> int:
    """The column that C4.5 would split on: the best gain ratio among gains of average or more."""
    classes = int(labels.max()) + 1
    gains, spreads = np.zeros((2, X.shape[1]))
    for j, column in enumerate(X.T):
        bins = np.where(np.isnan(column), _BINS, np.searchsorted(_cuts(column, _BINS), column))
        spreads[j] = _entropy(bins)
        gains[j] = spreads[j] + _entropy(labels) - _entropy(bins * classes + labels)
    eligible = (gains >= gains.mean() - 1e-12) & (spreads > 0)
    return int(np.divide(gains, spreads, out=np.full_like(gains, -1), where=eligible).argmax())


def _cuts(column: Floats, parts: int) -> Doubles:
    """At most `parts` - 1 values, each the top of a part. No part is empty."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) > parts:
        tops = np.searchsorted(counts.cumsum(), counts.sum() * np.arange(1, parts + 1) / parts)
        # A commonest value at the top must not swallow all the others.
        values = values[np.union1d(tops.clip(max=len(values) - 2)[:-1], tops[-1:])]
    return values[:-1].astype(np.float64)


def _entropy(codes: Ints) -> float:
    counts = np.bincount(codes)
    shares = counts[counts > 0] / len(codes)
    return float(-(shares * np.log(shares)).sum())
