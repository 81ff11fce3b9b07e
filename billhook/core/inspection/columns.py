"""One field's values in a sample of records, and the statistics that are taken of them."""

from typing import NamedTuple

import numpy as np

from billhook.arrays import Bools, Doubles, Ints
from billhook.core.data.batch import VALUE, WORD, Batch, row_of_each
from billhook.core.features.derived import AGE
from billhook.core.features.keys import KEY_BITS
from billhook.core.report.ranking import Ranking

BINS = 8
LEAST_ROWS = 10
"""A class needs this many records to be judged on."""
SURE_DEVIATIONS = 4.0
"""A shift must be this many standard deviations beyond what chance gives."""
_WORDS_IN_A_TEXT = 4


class Column(NamedTuple):
    kind: str
    values: Doubles
    """NaN if missing. A category is its hash, a text its length, and a timestamp its days."""

    @classmethod
    def of(cls, batch: Batch, key: int, is_coded: bool = False) -> Column:
        numbers, days = _numbers(batch, key), _numbers(batch, (key + AGE) & KEY_BITS)
        places = np.flatnonzero(batch.owners == key)
        rows, tokens = batch.token_starts.searchsorted(places, "right") - 1, batch.tokens[places]
        is_value, hashes = tokens & 3 == VALUE, np.full(len(batch), np.nan)
        hashes[rows[is_value]] = tokens[is_value]
        lengths = np.bincount(rows, minlength=len(batch)).astype(np.float64)
        has_number, has_tokens = np.isfinite(numbers), lengths > 0
        n_present, n_values = np.count_nonzero(has_number | has_tokens), np.count_nonzero(is_value)
        if not n_present:
            return cls("missing", numbers)
        is_dated = np.isfinite(days)
        if np.count_nonzero(is_dated) > 0.9 * n_present:
            return cls("timestamp", days)
        is_undated = has_tokens & ~has_number & ~is_dated
        if min(np.count_nonzero(is_dated), np.count_nonzero(is_undated)) >= 0.1 * n_present:
            return cls("partly timestamp", np.where(is_undated, 0, days))
        if 2 * np.count_nonzero(has_number) > n_present:
            is_long = 2 * np.count_nonzero(has_number & has_tokens) > n_present
            values = np.where(has_tokens, hashes, numbers) if is_long else numbers
            return cls("code" if is_long or is_coded else "number", values)
        if np.count_nonzero(tokens & 3 == WORD) > _WORDS_IN_A_TEXT * max(n_values, n_present):
            return cls("text", np.where(has_tokens, lengths, np.nan))
        hashes = np.where(np.isnan(hashes), np.where(has_tokens, 0, numbers), hashes)
        return cls("tags" if n_values > 1.1 * n_present else "category", hashes)

    @property
    def is_ordered(self) -> bool:
        return self.kind in ("number", "timestamp", "text")

    def bins(self, n_bins: int) -> Ints:
        """Number the quantiles or the commonest values from 2; other values 1, and missing 0."""
        bins, is_present = np.zeros(len(self.values), np.int64), np.isfinite(self.values)
        levels, places, counts = np.unique(
            self.values[is_present], return_inverse=True, return_counts=True
        )
        if self.is_ordered and len(levels) > n_bins:
            numbers = 2 + (counts.cumsum() - counts // 2 - 1) * n_bins // counts.sum()
        else:
            ranks = np.argsort(np.argsort(-counts, kind="stable"))
            numbers = np.where(ranks < n_bins, ranks + 2, 1)
        bins[is_present] = numbers[places]
        return bins

    def shifts(self, is_later: Bools, y: Ints) -> tuple[float, float]:
        """Return how far its values have moved, and how far they have within the classes.

        Time always moves, so of a timestamp only its presence counts.
        """
        bins = self.bins(BINS).clip(0, 1 if "timestamp" in self.kind else BINS + 2)
        sizes = np.bincount(y[is_later])
        within = [_shift(bins[y == c], is_later[y == c]) for c in np.flatnonzero(sizes)]
        return _shift(bins, is_later), float(np.average(within, weights=sizes[sizes > 0]))

    def auc_alone(self, y: Ints) -> float | None:
        """Return the AUC that the field gives by itself, for the average class against the rest."""
        common = np.flatnonzero(np.bincount(y) >= LEAST_ROWS)
        if len(common) < 2 or self.kind in ("missing", "text"):
            return None
        bins = self.bins(4 * BINS if self.is_ordered else len(y))
        return float(np.mean([self._auc(bins, y == c) for c in common[:LEAST_ROWS]]))

    def _auc(self, bins: Ints, is_positive: Bools) -> float:
        # Each half of the records is ranked by the rates in the other, or an id would look perfect.
        halves = np.argsort(np.argsort(is_positive, kind="stable")) % 2
        cells, size = 2 * bins + halves, 2 * int(bins.max()) + 2
        hits, counts = np.bincount(cells, is_positive, size), np.bincount(cells, minlength=size)
        auc = Ranking.of(((hits + is_positive.mean()) / (counts + 1))[cells ^ 1], is_positive).auc()
        if not self.is_ordered:
            return auc
        by_size = Ranking.of(np.nan_to_num(self.values, nan=-np.inf), is_positive).auc()
        return max(auc, by_size, 1 - by_size)


def _numbers(batch: Batch, key: int) -> Doubles:
    values, places = np.full(len(batch), np.nan), np.flatnonzero(batch.fields == key)
    values[batch.starts.searchsorted(places, "right") - 1] = batch.numbers[places]
    return values


def _shift(bins: Ints, is_later: Bools) -> float:
    """Return the total variation distance, or 0 if a chi-squared test puts it down to chance."""
    counts = np.bincount(2 * bins + is_later, minlength=2 * int(bins.max()) + 2).reshape(-1, 2)
    counts = counts[counts.any(axis=1)]
    sizes, freedom = counts.sum(axis=0), len(counts) - 1
    if sizes.min() < LEAST_ROWS or not freedom:
        return 0.0
    expected = counts.sum(axis=1, keepdims=True) * sizes / sizes.sum()
    chi_squared, variance = ((counts - expected) ** 2 / expected).sum(), 2 / (9 * freedom)
    # The cube root of chi-squared is nearly normal (Wilson and Hilferty, 1931).
    if ((chi_squared / freedom) ** (1 / 3) - 1 + variance) / variance**0.5 < SURE_DEVIATIONS:
        return 0.0
    return float(np.abs(np.diff(counts / sizes, axis=1)).sum() / 2)


def swapped(batch: Batch, keys: list[int], partners: Ints) -> Batch:
    """Move the numbers and tokens of these keys from each record to its partner."""

    def moved(starts: Ints, is_moved: Bools) -> tuple[Ints, Ints]:
        rows = row_of_each(starts)
        rows[is_moved] = partners[rows[is_moved]]
        order = np.argsort(rows, kind="stable")
        return rows[order].searchsorted(np.arange(len(starts))), order

    starts, order = moved(batch.starts, np.isin(batch.fields, keys))
    token_starts, token_order = moved(batch.token_starts, np.isin(batch.owners, keys))
    tokens = token_starts, batch.tokens[token_order], batch.owners[token_order]
    return Batch(starts, batch.fields[order], batch.numbers[order], *tokens)
