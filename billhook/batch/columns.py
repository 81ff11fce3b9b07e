"""Turns a frame of numbers and strings into the float32 tables that `Specialists` works on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from billhook.arrays import Doubles, Floats
from billhook.core.data.labels import label_key

MAX_CATEGORIES = 64
"""A column's commonest values get an indicator each. The rest count as unseen."""

_LARGEST = 1e30


@dataclass(frozen=True)
class Columns:
    """How each column is read: None for numbers, or the categories that it knows."""

    categories: tuple[pd.Index | None, ...]

    @classmethod
    def fit(cls, frame: pd.DataFrame) -> Columns:
        return cls(tuple(_categories(column) for _, column in frame.items()))

    def codes(self, frame: pd.DataFrame) -> Floats:
        """One column for each of the frame's: numbers, or places among its categories."""
        codes = np.empty(frame.shape, dtype=np.float32)
        for j, known in enumerate(self.categories):
            if known is None:
                codes[:, j] = _numbers(frame.iloc[:, j]).clip(-_LARGEST, _LARGEST)
            else:
                places = known.get_indexer(_words(frame.iloc[:, j]))
                codes[:, j] = np.where(places < 0, np.nan, places)
        return codes

    def spread(self, codes: Floats) -> Floats:
        """Give each category a column of its own, so that none lies between two others."""
        blocks = [
            codes[:, [j]] if known is None else codes[:, [j]] == np.arange(max(len(known), 1))
            for j, known in enumerate(self.categories)
        ]
        return np.hstack(blocks, dtype=np.float32)


def _categories(column: pd.Series) -> pd.Index | None:
    if column.dtype.kind in "biufmM":
        return None
    words = _words(column)
    # A "?" or "n/a" among many measurements is a missing value, not a category.
    if words[np.isnan(_numbers(column))].nunique() * 10 <= words.nunique():
        return None
    counts = words.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    if len(counts) > MAX_CATEGORIES:
        # Values seen once in a column this varied are identifiers.
        counts = counts[counts > 1][:MAX_CATEGORIES]
    return counts.index.sort_values()


def _words(column: pd.Series) -> pd.Series:
    """Spell each value as labels are spelled, so that 2, 2.0 and "2" are one category."""
    places, values = pd.factorize(column)
    spelled = np.array([*(label_key(value) or None for value in values), None], dtype=object)
    return pd.Series(spelled[places], dtype=object)


def _numbers(column: pd.Series) -> Doubles:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    return np.where(np.isfinite(numbers) & column.notna().to_numpy(), numbers, np.nan)
