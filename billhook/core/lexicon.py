"""A hash table of bounded size from tokens to their weights. When crowded, it drops rare tokens.

Unlike plain feature hashing it never mixes two tokens up, so it can start small and grow.
`keys` is (slots,), with 0 for a free slot. `cells` is (slots, 2 * classes): a token's count in each
class, its sum of squared gradients, then its weight for each class but the first.
"""

import numpy as np

from billhook.core.kernel import Floats, Keys, Scalar, kernel, step

WAYS = 4
"""A token may sit in any of this many neighbouring slots."""


@kernel
def slot_of(keys: Keys, token: np.uint32) -> Scalar:
    """Return the first of the slots that the token may sit in."""
    return np.int64(token) & (len(keys) - WAYS)


@step
def find(keys: Keys, token: np.uint32) -> int:
    """Return the token's slot, or -1."""
    name, first = token | np.uint32(3), slot_of(keys, token)
    slot = -1
    for way in range(WAYS):
        slot = first + way if keys[np.uint64(first + way)] == name else slot
    return slot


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
    slot, least = first, np.float32(np.inf)
    for other in range(first, first + WAYS):
        count = _count(cells, other) if keys[other] else np.float32(-1)
        if count < least:
            slot, least = other, count
    if keys[slot]:
        # Each eviction ages the others, or tokens that were once common would never leave.
        for other in range(first, first + WAYS):
            for c in range(cells.shape[1] // 2):
                count = cells[other, c] * np.float32(0.98)
                cells[other, c] = count if count > 1e-6 else 0
    keys[slot] = token | np.uint32(3)
    for c in range(cells.shape[1]):
        cells[slot, c] = 0
    return slot


@kernel
def rehash(keys: Keys, cells: Floats, n_slots: int) -> tuple[Keys, Floats]:
    """Return the same table with `n_slots`, a power of two."""
    new_keys, new_cells = (
        np.zeros(n_slots, np.uint32),
        np.zeros((n_slots, cells.shape[1]), np.float32),
    )
    for old in range(len(keys)):
        if keys[old]:
            slot = claim(new_keys, new_cells, keys[old])
            for c in range(cells.shape[1]):
                new_cells[slot, c] = cells[old, c]
    return new_keys, new_cells
