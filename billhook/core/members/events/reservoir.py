"""A long memory of bounded size, by priority sampling (Duffield, Lund and Thorup, 2007).

Rare rows, and usual rows that look rare, are the likeliest to stay. Each row is weighed by one over
its chance of having stayed, so the classes keep their true proportions at every age.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from billhook.arrays import Bools, Doubles, Floats, Ints, empty, lengthened, widened
from billhook.core.storage.tags import check_shape, check_that, stored
from billhook.jit.compile import kernel

Bins = NDArray[np.uint8]

ROWS, SPARE_ROWS = 5_000, 1_000
"""When it has more than both, it is thinned to the first."""

HORIZON_ROWS = 100_000
"""A row's priority falls by e over this many labels."""

N_BINS = 32
_EDGE_SAMPLE = 1_000

IS_RARE, WEIGHT, BORN, SIZE, DRAW, CHANCE = range(6)
"""The notes on a row. It stays while its size, faded by age, is above its draw times the bar."""


@stored("reservoir")
@dataclass
class Reservoir:
    """Rows are oldest first, with their features as they were before the label came."""

    x: Floats = empty(np.float32, 0, 1)
    notes: Doubles = empty(np.float64, 0, 6)
    fingerprints: Ints = empty(np.int64)
    edges: Floats = empty(np.float32, 1, N_BINS)
    """For each feature, the top of each bin. The first bin is for missing values."""
    bar: float = 1e-9

    def __post_init__(self) -> None:
        self._bins, self._n_binned = np.zeros((0, 0), np.uint8), 0

    def __len__(self) -> int:
        return len(self.x)

    def widen(self, n_features: int) -> None:
        if n_features > self.x.shape[1]:
            self.x = widened(self.x, n_features, fill=np.nan)
            self.edges, self._n_binned = widened(self.edges, n_features, axis=0, fill=np.inf), 0

    def offer(
        self, x: Floats, facts: Doubles, fingerprints: Ints, rng: np.random.Generator
    ) -> Floats:
        """`facts` has each row's first four notes. Return the features of those that are taken."""
        draws, sizes = 1 - rng.random(len(x)), facts[:, SIZE]
        taken, held = sizes > self.bar * draws, len(self)
        notes = np.column_stack([facts, draws, np.minimum(1, sizes / self.bar)])
        self.x, self.notes, self.fingerprints = (
            lengthened(a, held + int(taken.sum())) for a in (self.x, self.notes, self.fingerprints)
        )
        self.x[held:], self.notes[held:] = x[taken], notes[taken]
        self.fingerprints[held:] = fingerprints[taken]
        return self.x[held:]

    def thin(self, now: int) -> Bools:
        """Raise the bar until `ROWS` are left, and mark them."""
        notes = self.notes
        sizes = notes[:, SIZE] * np.exp((notes[:, BORN] - now) / HORIZON_ROWS)
        priorities = sizes / notes[:, DRAW]
        self.bar = max(float(np.sort(priorities)[-ROWS - 1]), 1e-9)
        notes[:, CHANCE], kept = (
            np.minimum(notes[:, CHANCE], sizes / self.bar),
            priorities > self.bar,
        )
        self.x, self.notes, self.fingerprints = self.x[kept], notes[kept], self.fingerprints[kept]
        self._n_binned = 0
        return kept

    def forget(self, fingerprint: int, is_rare: bool) -> bool:
        """Make the newest such row weightless. Return whether there was one."""
        found = (self.fingerprints == fingerprint) & (self.notes[:, IS_RARE] == is_rare)
        newest = np.flatnonzero(found)[-1:]
        self.notes[newest, WEIGHT], self.fingerprints[newest] = 0, -1
        return bool(len(newest))

    def draw_edges(self, rng: np.random.Generator) -> None:
        """Cut each feature at quantiles. They shift each time, so trees can cut anywhere."""
        ranked = np.sort(self.x[rng.integers(len(self), size=_EDGE_SAMPLE)].T)  # NaN sorts last.
        shares = (np.arange(N_BINS) - rng.random()).clip(0) / (N_BINS - 1)
        places = shares * (~np.isnan(ranked)).sum(axis=1, keepdims=True)
        self.edges = np.take_along_axis(ranked, places.astype(np.int64), axis=1).copy()
        self.edges[np.isnan(self.edges) | (self.edges == np.fmax.reduce(ranked, 1)[:, None])] = (
            np.inf
        )
        self.edges[:, 0], self.edges[:, -1], self._n_binned = -np.inf, np.inf, 0
        self.edges[np.isnan(ranked).all(1) | (ranked[:, 0] == ranked[:, -1])] = np.inf

    def bins(self) -> Bins:
        """Return (features, at least as many as its rows): how many edges each value is above."""
        if self._bins.shape[0] != self.x.shape[1] or self._bins.shape[1] < len(self):
            self._bins = np.empty((self.x.shape[1], len(self) * 5 // 4), np.uint8)
            self._n_binned = 0
        if self._n_binned < len(self):
            _bin(self.x[self._n_binned :].T.copy(), self.edges, self._n_binned, self._bins)
        self._n_binned = len(self)
        return self._bins

    def check(self, n_features: int) -> None:
        check_shape(self.x, len(self), n_features)
        check_shape(self.notes, len(self), 6)
        check_shape(self.fingerprints, len(self))
        check_shape(self.edges, n_features, N_BINS)
        check_that((self.notes[:, CHANCE] > 0).all())


@kernel
def _bin(x: Floats, edges: Floats, first: int, bins: Bins) -> None:
    for f in range(len(x)):
        line, out = x[f], bins[f, first:]
        for r in range(len(line)):
            out[r] = 0
        for k in range(N_BINS - 1):
            edge = edges[f, k]
            for r in range(len(line)):
                out[r] += np.uint8(line[r] > edge)
