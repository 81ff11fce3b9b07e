"""A hash table of bounded size from tokens to their weights. When crowded, it drops rare tokens.

Unlike plain feature hashing it never mixes two tokens up, so it can start small and grow.
`keys` is (slots,), with 0 for a free slot, whose cells are 0 too. `cells` is (slots, 2 * classes):
a token's count in each class, its sum of squared gradients (unused by the SVM), then its weight for
each class but the first.
"""

import numpy as np

from billhook.arrays import Floats, Keys
from billhook.jit.compile import Scalar, kernel, step
from billhook.jit.numba_internals import trailing_zeros
from billhook.jit.simd import load, marks

WAYS = 8
"""A token may sit in any of this many neighbouring slots."""


@step
def slot_of(keys: Keys, token: np.uint32) -> Scalar:
    """Return the first of the slots that the token may sit in."""
    return np.int64(token) & (len(keys) - WAYS)


@step
def _way(keys: Keys, first: int, name: Scalar) -> Scalar:
    """Return which of the slots from `first` on holds `name`, or else `WAYS`."""
    return trailing_zeros(marks(load(keys, first, WAYS) == name) | 1 << WAYS)


@step
def find(keys: Keys, token: np.uint32) -> int:
    """Return the token's slot, or -1."""
    first = slot_of(keys, token)
    way = _way(keys, first, token | np.uint32(3))
    return first + way | -(way // WAYS)


@step
def _count(cells: Floats, slot: int) -> Scalar:
    total = np.float32(0)
    for c in range(cells.shape[1] // 2):
        total += cells[slot, c]
    return total


@step
def claim(keys: Keys, cells: Floats, token: np.uint32) -> int:
    """Give a new token a clean slot: a free one, or else that of its rarest neighbour."""
    first = slot_of(keys, token)
    slot = first + _way(keys, first, 0)
    if slot == first + WAYS:
        slot, least = first, np.float32(np.inf)
        for other in range(first, first + WAYS):
            count = _count(cells, other)
            slot, least = other if count < least else slot, min(count, least)
        # Each eviction ages the others, or tokens that were once common would never leave.
        for other in range(first, first + WAYS):
            for c in range(cells.shape[1] // 2):
                count = cells[other, c] * np.float32(0.98)
                cells[other, c] = count if count > 1e-6 else 0
        for c in range(cells.shape[1]):
            cells[slot, c] = 0
    keys[np.uint64(slot)] = token | np.uint32(3)
    return slot


@kernel
def rehash(keys: Keys, cells: Floats, new_keys: Keys, new_cells: Floats) -> None:
    """Copy the table into an empty one, whose size is a power of two."""
    for old in range(len(keys)):
        if keys[old]:
            slot = claim(new_keys, new_cells, keys[old])
            for c in range(cells.shape[1]):
                new_cells[slot, c] = cells[old, c]
