"""Tell codes, such as postal or product codes, from quantities."""

import numpy as np

from billhook.core.kernel import Floats, Ints

MIN_VALUES = 20
"""Trees can take apart fewer values than this by themselves."""


def coded_columns(x: Floats, y: Ints) -> Ints:
    """Return the columns of whole numbers in which rows of equal value share a label far more
    often than rows of adjacent values do."""
    large = (np.fmax.reduce(x, axis=0, initial=0) >= MIN_VALUES).nonzero()[0]
    whole = large[~(np.abs(x[:, large] - np.rint(x[:, large])) > 0).any(axis=0)]
    if not len(whole):
        return whole
    # Shuffled, or rows of equal value would be compared with those nearest them in time.
    mixed = np.random.default_rng(0).permutation(len(y))
    values = x[np.ix_(mixed, whole)]
    order = np.argsort(values, axis=0, kind="stable")
    steps = np.diff(np.take_along_axis(values, order, axis=0), axis=0)
    agree = np.diff(y[mixed][order], axis=0) == 0
    n_same, n_next = ((pairs.sum(axis=0) + 1e-9) for pairs in (steps == 0, steps > 0))
    lead = (agree & (steps == 0)).sum(axis=0) / n_same - (agree & (steps > 0)).sum(axis=0) / n_next
    chance = np.sqrt(0.25 / n_same + 0.25 / n_next)
    return whole[(n_next >= MIN_VALUES) & (lead > 0.08 + 4 * chance)]
