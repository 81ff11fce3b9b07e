"""Which of a row's numbers and values the event members read, and where each goes among the
features of their trees."""

from dataclasses import dataclass, replace

import numpy as np

from billhook.arrays import Floats, Ints, Keys, empty
from billhook.core.data.batch import VALUE, Rows
from billhook.core.members.events.histories import N_FACTS, Histories
from billhook.core.storage.tags import check_range, check_shape, check_that, stored
from billhook.jit.compile import Scalar, brief_kernel, step
from billhook.jit.maths import scramble

MAX_NUMBERS, MAX_SOURCES, MAX_PAIRED = 160, 48, 10
"""Columns that are read, fields that have histories, and those of them that also form pairs."""

_COARSE_BITS = np.uint32(21)
"""Without these bits, a number is known to within a quarter of its size."""


@stored("event-inputs")
@dataclass
class Inputs:
    """Immutable. New inputs come last, so features keep their places. The first feature is the
    linear model's log-odds."""

    columns: Ints = empty(np.int64)
    """The columns of numbers."""
    sources: Ints = empty(np.int64)
    """The fields with histories: a field's key if it holds strings, or else `~column`."""
    number_places: Ints = empty(np.int64)
    fact_places: Ints = empty(np.int64)

    def __len__(self) -> int:
        return 1 + len(self.number_places) + len(self.fact_places)

    def with_columns(self, columns: Ints) -> Inputs:
        new = np.setdiff1d(columns, self.columns)[: MAX_NUMBERS - len(self.columns)]
        places = np.append(self.number_places, len(self) + np.arange(len(new)))
        return replace(self, columns=np.append(self.columns, new), number_places=places)

    def with_sources_in(self, rows: Rows) -> Inputs:
        """Add the fields that hold strings, and the columns of whole numbers, which may be codes.
        Trees read such a column both ways, so nothing has to decide which it is."""
        x = rows.x[:, self.columns]
        is_whole = ~(np.abs(x - np.rint(x)) > 0).any(axis=0) & (np.abs(x) > 1).any(axis=0)
        found = np.append(np.unique(rows.owners[rows.tokens & 3 == VALUE]), ~self.columns[is_whole])
        new = found[~np.isin(found, self.sources)][: MAX_SOURCES - len(self.sources)]
        places = np.append(self.fact_places, len(self) + np.arange(N_FACTS * len(new)))
        return replace(self, sources=np.append(self.sources, new), fact_places=places)

    def values(self, rows: Rows) -> Keys:
        """Return each row's value of each source, then pairs of those, then its rounded numbers."""
        n_paired = min(len(self.sources), MAX_PAIRED)
        width = len(self.sources) + n_paired * (n_paired - 1) // 2 + len(self.columns)
        values, tokens = np.zeros((len(rows), width), np.uint32), (rows.tokens, rows.owners)
        _fill(rows.x, rows.token_starts, *tokens, self.sources, self.columns, values)
        return values

    def features(self, rows: Rows, values: Keys, histories: Histories) -> Floats:
        """Return (features, rows)."""
        x, (facts, scores) = (
            np.empty((len(self), len(rows)), np.float32),
            histories.read(values, len(self.sources)),
        )
        x[0], x[self.fact_places], x[self.number_places] = scores, facts.T, rows.x.T[self.columns]
        return x

    def check(self, n_columns: int) -> None:
        check_range(self.columns, n_columns)
        check_range(self.sources, 2**32, start=-n_columns)
        check_shape(self.number_places, len(self.columns))
        check_shape(self.fact_places, N_FACTS * len(self.sources))
        places = np.append(self.number_places, self.fact_places)
        check_that(np.array_equal(np.sort(places), np.arange(1, len(self))))


@step
def _key(first: Scalar, second: Scalar) -> np.uint32:
    both = np.uint64(np.uint32(first)) << np.uint64(32) | np.uint64(second)
    return np.uint32(scramble(both) >> np.uint64(32)) | np.uint32(3)


@step
def _bits(number: Scalar) -> Scalar:
    return np.float32(number).view(np.uint32)


@brief_kernel
def _fill(
    x: Floats, starts: Ints, tokens: Keys, owners: Keys, sources: Ints, columns: Ints, out: Keys
) -> None:
    for r in range(len(x)):
        for i in range(starts[r], starts[r + 1]):
            for j in range(len(sources) if tokens[i] & 3 == VALUE else 0):
                if sources[j] == owners[i]:
                    out[r, j] = tokens[i]
        for j in range(len(sources)):
            number = x[r, -1 - sources[j]] if sources[j] < 0 else np.float32(np.nan)
            if number == np.rint(number):
                out[r, j] = _key(sources[j], _bits(number))
        n = len(sources)
        for j in range(min(len(sources), MAX_PAIRED)):
            for k in range(j):
                out[r, n] = _key(out[r, j], out[r, k]) if out[r, j] and out[r, k] else 0
                n += 1
        for j in range(len(columns)):
            if not np.isnan(x[r, columns[j]]):
                out[r, n + j] = _key(j, _bits(x[r, columns[j]]) >> _COARSE_BITS)
