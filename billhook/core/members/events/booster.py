"""Gradient boosting that never stops: each new tree fades the others, and replaces the oldest.

That settles where boosting with a ridge penalty would, at a steady cost and with no refit. The
trees are oblivious, as CatBoost's are: all the nodes of a level ask the same question.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from billhook.arrays import Doubles, Floats, Ints, empty, widened
from billhook.core.members.events.reservoir import (
    BORN,
    CHANCE,
    IS_RARE,
    N_BINS,
    WEIGHT,
    Bins,
    Reservoir,
)
from billhook.core.storage.tags import check_range, check_shape, check_that, stored
from billhook.jit.compile import brief_kernel, kernel


class BoosterSpec(NamedTuple):
    depth: int
    n_trees: int
    rate: float
    ridge: float
    horizon_rows: int
    """A row's weight falls by e over this many labels."""
    rows_per_tree: int


LIFE_FADES = 4
"""A tree fades by e this many times before it is replaced. By then too little is left of it to be
worth taking out of the margins."""

TRIED = 11
"""A tree chooses among this many features, drawn by what they have gained lately."""
GAIN_FADE, LEAST_ODDS = 0.98, 0.4

YOUTH, YOUNG_ROWS = 4, 3_000
"""A young booster grows this many times more trees on top, which fades by e over these rows."""

LEAST_RIDGE, BOLDNESS = 0.02, 2
"""The *doubt* is the share of the labels' variance that the trees leave unexplained. As it falls,
the ridge shrinks to this share of itself, and the rate grows by this many times itself. Noisy
tables need the caution, but it would keep the trees from fitting classes that are well apart."""

BURST = 3
"""Trees are grown this many at a time, while the rows are in the processor's cache."""

_MAX_DEPTH = 8


@stored("booster")
@dataclass
class Booster:
    asked: Ints
    """(trees, depth): the feature that each level asks about. `cuts` has what it must exceed."""
    cuts: Floats
    leaves: Floats
    bias: float
    n_grown: int = 0
    effort: float = 0.0
    margins: Floats = empty(np.float32)
    """The sum of the trees on each row of the reservoir."""
    gains: Doubles = empty(np.float64)

    @classmethod
    def new(cls, spec: BoosterSpec, bias: float) -> Booster:
        levels, leaves = (spec.n_trees, spec.depth), (spec.n_trees, 1 << spec.depth)
        cuts = np.zeros(levels, np.float32)
        return cls(np.zeros(levels, np.int64), cuts, np.zeros(leaves, np.float32), bias)

    def sums(self, x: Floats) -> Floats:
        """Return the log-odds, less the bias, for `x` of (features, rows)."""
        out, n = np.zeros(x.shape[1], np.float32), self.n_grown
        _add_trees(x, self.asked[:n], self.cuts[:n], self.leaves[:n], out)
        return out

    def boost(
        self, spec: BoosterSpec, sample: Reservoir, now: int, n_new: int, rng: np.random.Generator
    ) -> None:
        """Grow the trees that `n_new` labels pay for."""
        self.effort += n_new / spec.rows_per_tree * (1 + YOUTH * math.exp(-now / YOUNG_ROWS))
        self.gains, varies = widened(self.gains, len(sample.edges)), sample.edges[:, 0] < np.inf
        n_trees, self.effort = divmod(self.effort, BURST)
        if not (n_trees and varies.any()):
            return
        notes, n_tried = sample.notes, min(TRIED, math.ceil(2 / 3 * varies.sum()))
        ages = (now - notes[:, BORN]).astype(np.float32) / spec.horizon_rows
        w = (notes[:, WEIGHT] / notes[:, CHANCE]).astype(np.float32) * np.exp(-ages.clip(0, 20))
        y = notes[:, IS_RARE].astype(np.float32)
        for _ in range(BURST * int(n_trees)):
            odds = (self.gains / (self.gains.mean() + 1e-9) + LEAST_ODDS) * varies
            waits = rng.exponential(size=len(odds)) / (odds + 1e-12)
            self._add_tree(spec, sample, y, w, waits.argsort(kind="stable")[:n_tried])

    def _add_tree(
        self, spec: BoosterSpec, sample: Reservoir, y: Floats, w: Floats, tried: Ints
    ) -> None:
        place, left = self.n_grown % len(self.leaves), 1 - LIFE_FADES / len(self.leaves)
        self.leaves *= left
        self.margins *= left
        self.gains *= GAIN_FADE
        p = 1 / (1 + np.exp(-(self.margins + self.bias).clip(-20, 20)))
        slopes, curves = w * (y - p), w * p * (1 - p)
        shift = float(np.clip(slopes.sum() / (curves.sum() + 1), -1, 1))
        self.bias, self.n_grown = self.bias + shift, self.n_grown + 1
        asked, leaves, tops = self.asked[place], self.leaves[place], np.zeros_like(self.asked[0])
        rows = sample.bins(), tried, slopes - shift * curves, curves
        share = (w @ y + 0.5) / (w.sum() + 1)
        doubt = min(1, curves.sum() / (w.sum() * share * (1 - share) + 1e-9))
        ridge = np.float32(spec.ridge * max(doubt**2, LEAST_RIDGE))
        at = _grow(*rows, ridge, asked, tops, leaves, self.gains)
        np.multiply(leaves.clip(-4, 4), spec.rate * (1 + BOLDNESS * (1 - doubt) ** 2), out=leaves)
        self.cuts[place] = sample.edges[asked, tops]
        self.margins += leaves.take(at)

    def hasten(self) -> None:
        """Grow more trees next time, so that what a withdrawn row gave the others fades sooner."""
        self.effort = min(self.effort + BURST, len(self.leaves))

    def copy(self) -> Booster:
        """Return one that only answers."""
        trees = {name: getattr(self, name).copy() for name in ("asked", "cuts", "leaves", "gains")}
        return replace(self, **trees, margins=self.margins[:0].copy())

    def check(self, n_features: int, n_rows: int) -> None:
        n_trees, depth = self.asked.shape
        check_that(n_trees > 0 and depth <= _MAX_DEPTH and 0 <= self.effort <= n_trees)
        check_that(len(self.gains) <= n_features and self.n_grown >= 0)
        check_range(self.asked, n_features)
        check_shape(self.cuts, n_trees, depth)
        check_shape(self.leaves, n_trees, 1 << depth)
        check_shape(self.margins, n_rows)


@brief_kernel
def _add_trees(x: Floats, asked: Ints, cuts: Floats, leaves: Floats, sums: Floats) -> None:
    at = np.empty(len(sums), np.uint32)
    for t in range(len(asked)):
        for r in range(len(at)):
            at[r] = 0
        for level in range(asked.shape[1]):
            line, cut, bit = x[asked[t, level]], cuts[t, level], np.uint32(1 << level)
            for r in range(len(at)):
                at[r] |= bit if line[r] > cut else np.uint32(0)
        for r in range(len(at)):
            sums[r] += leaves[t, at[r]]


@kernel
def _grow(
    bins: Bins,
    tried: Ints,
    slopes: Floats,
    curves: Floats,
    ridge: np.float32,
    asked: Ints,
    tops: Ints,
    leaves: Floats,
    gains: Doubles,
) -> Bins:
    """Fill in a tree: each level's feature and the top bin of its lower side, and each leaf's
    Newton step. Return the leaf of each row."""
    at, scores = np.zeros(len(slopes), np.uint8), np.empty(N_BINS, np.float32)
    sums = np.empty((N_BINS * len(leaves), 2), np.float32)
    for level in range(len(asked)):
        best, unsplit, asked[level] = -1.0, -1.0, tried[0]
        for feature in tried:
            line = bins[feature]
            for k in range(N_BINS << level):
                sums[k, 0] = sums[k, 1] = 0
            for r in range(len(at)):
                cell = np.uint32(np.uint32(at[r]) * np.uint32(N_BINS) + np.uint32(line[r]))
                sums[cell, 0] += slopes[r]
                sums[cell, 1] += curves[r]
            for k in range(N_BINS):
                scores[k] = 0
            for node in range(1 << level):
                below = sums[node * N_BINS : (node + 1) * N_BINS]
                for k in range(1, N_BINS):
                    below[k, 0] += below[k - 1, 0]
                    below[k, 1] += below[k - 1, 1]
                slope, curve = below[N_BINS - 1, 0], below[N_BINS - 1, 1]
                for k in range(N_BINS):
                    low, high = below[k, 0], slope - below[k, 0]
                    scores[k] += low * low / (below[k, 1] + ridge)
                    scores[k] += high * high / (curve - below[k, 1] + ridge)
            for k in range(N_BINS):
                if scores[k] > best:
                    best, unsplit = scores[k], scores[N_BINS - 1]
                    asked[level], tops[level] = feature, k
        gains[asked[level]] += best - unsplit
        line, top = bins[asked[level]], np.uint8(tops[level])
        for r in range(len(at)):
            at[r] |= np.uint8(line[r] > top) << level
    for leaf in range(len(leaves)):
        sums[leaf, 0] = sums[leaf, 1] = 0
    for r in range(len(at)):
        sums[at[r], 0] += slopes[r]
        sums[at[r], 1] += curves[r]
    for leaf in range(len(leaves)):
        leaves[leaf] = sums[leaf, 0] / (sums[leaf, 1] + ridge)
    return at
