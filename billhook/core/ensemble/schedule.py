"""When a settled ensemble may go without new trees and a new election."""

import math

import numpy as np

from billhook.arrays import Bools

SETTLING_ROWS = 1_500
"""With each calm stretch this long, a rest may last one more chunk."""

MAX_CHUNKS = 3
CHUNK_ROWS = 100
"""A longer chunk counts as this long, so no rest is longer than 300 rows."""

USUAL_ROWS = 1_000
SURPRISE = 1.5
"""A chunk with this many standard deviations more mistakes than usual ends a rest."""


def rows_to_skip(wrong: Bools, n_new: int, calm_rows: int, chunk_size: int) -> int:
    """Return how many rows may pass with no election. `wrong` marks the vote's latest
    mistakes, and the last `n_new` of them are this chunk's.

    >>> steady = np.arange(2_000) % 10 == 0
    >>> [rows_to_skip(steady, 100, age, 100) for age in (1_000, 2_000, 90_000)]
    [0, 100, 300]
    >>> rows_to_skip(np.append(steady, [True] * 8), 100, 90_000, 100)
    0
    """
    latest = wrong[-USUAL_ROWS:]
    usual = n_new * np.count_nonzero(latest) / max(1, len(latest))
    if np.count_nonzero(wrong[-n_new:]) > usual + SURPRISE * math.sqrt(usual + 0.5):
        return 0
    return min(calm_rows // SETTLING_ROWS, MAX_CHUNKS) * min(chunk_size, CHUNK_ROWS)
