"""How the core's loops are compiled, and the array types that they pass."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Keys = NDArray[np.uint32]

Scalar = Any
"""A number inside a kernel, where numba settles its width and Python's types do not apply."""

# Sums may be reordered so that they vectorise, but NaN keeps its meaning: it marks a missing value.
_MATHS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}

kernel: Any = njit(cache=True, nogil=True, **_MATHS)
"""For a function that Python calls."""

_BARE = _MATHS | dict[str, Any](
    _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
)
step: Any = njit(**_BARE)
"""For one that only kernels call, and that allocates nothing. It skips reference counting. It is
always inlined, because a cached kernel could call another copy of it that rounds differently.
A kernel's cache does not notice a change to a step in another file."""

exact_kernel: Any = njit(cache=True, nogil=True, error_model="numpy", fastmath=False)
exact_step: Any = njit(**_BARE | dict[str, Any](fastmath=False))
"""For a loop over rows, whose last bits would otherwise depend on how many rows it is given."""


@step
def scramble(value: np.uint64) -> np.uint64:
    """Spread every bit of `value` over the whole word. It serves as hash and as generator."""
    value = (value ^ (value >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    value = (value ^ (value >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return value ^ (value >> np.uint64(32))


@step
def softmax(scores: Floats) -> None:
    """Turn scores into probabilities, in place."""
    top = scores[0]
    for c in range(len(scores)):
        top = max(top, scores[c])
    total = np.float32(0)
    for c in range(len(scores)):
        # The floor keeps later products clear of subnormal numbers, which are very slow.
        scores[c] = np.exp(max(scores[c] - top, np.float32(-20)))
        total += scores[c]
    for c in range(len(scores)):
        scores[c] /= total


def widened(array: NDArray[Any], size: int, axis: int = -1, fill: float = 0) -> NDArray[Any]:
    """Return `array` padded with `fill` to `size` along `axis`; itself, if it is that large."""
    if array.shape[axis] >= size:
        return array
    shape = list(array.shape)
    shape[axis] = size - shape[axis]
    return np.concatenate([array, np.full(shape, fill, array.dtype)], axis=axis)
