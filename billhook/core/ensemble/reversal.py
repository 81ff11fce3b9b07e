"""Tell when classes have changed places, so that what was learned needs only new names."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from billhook.arrays import Ints

LEAST_LEAD = 14
"""Since the change, wrong answers must outnumber right ones by this."""

LEAST_RUNS = 3
"""Each renamed class must have come this many separate times. One run of mistakes is only drift."""

MENDED = 0.7
"""The share of those answers that must be right once the classes are renamed."""


class Reversal(NamedTuple):
    first: int
    """The chunk's first row after the change."""
    names: Ints
    """What each class has become."""


def find_reversal(said: Ints, y: Ints, n_classes: int) -> Reversal | None:
    """`said` has the answers that a chunk got before it was learned.

    >>> y = np.arange(40) % 3
    >>> find_reversal(np.where(np.arange(40) < 10, y, (y + 1) % 3), y, 3)
    Reversal(first=10, names=array([2, 0, 1]))
    >>> find_reversal(np.zeros(40, int), np.ones(40, int), 3)
    """
    if np.count_nonzero(is_wrong := said != y) < LEAST_LEAD:
        return None
    leads = np.cumsum(2 * is_wrong[::-1] - 1)
    if leads[n_rows := int(leads.argmax())] < LEAST_LEAD:
        return None
    first = len(y) - n_rows - 1
    said, y = said[first:], y[first:]
    counts = np.bincount(said * n_classes + y, minlength=n_classes**2).reshape(n_classes, -1)
    names = linear_sum_assignment(counts + np.eye(n_classes) / 2, maximize=True)[1]
    is_mended = names[said] == y
    runs = np.bincount(y[is_mended & (np.diff(y, prepend=-1) != 0)], minlength=n_classes)
    moved = runs[names != np.arange(n_classes)]
    is_clear = is_mended.mean() >= MENDED and (moved >= LEAST_RUNS).all()
    return Reversal(first, names.astype(np.int64)) if is_clear else None
