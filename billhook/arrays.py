"""Names for the array types that every package passes, and one way to grow an array."""

from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
"""Features and members' answers. NaN is a missing value."""
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Keys = NDArray[np.uint32]
"""Hashes that name fields and tokens."""


def widened(array: NDArray[Any], size: int, axis: int = -1, fill: float = 0) -> NDArray[Any]:
    """Return `array` padded with `fill` to `size` along `axis`; itself, if it is that large."""
    if array.shape[axis] >= size:
        return array
    shape = list(array.shape)
    shape[axis] = size
    wider = np.full(shape, fill, array.dtype) if fill else np.zeros(shape, array.dtype)
    wider[tuple(map(slice, array.shape))] = array
    return wider


def lengthened(array: NDArray[Any], n_rows: int) -> NDArray[Any]:
    """Return a view with `n_rows`, on a buffer that has room to spare so that growing is cheap."""
    buffer = array.base if isinstance(array.base, np.ndarray) else array
    return (buffer if len(buffer) >= n_rows else widened(array, n_rows * 5 // 4, axis=0))[:n_rows]


def empty(dtype: type, *shape: int) -> Any:
    """Declare a dataclass field that starts as zeros; by default, none of them."""
    return field(default_factory=lambda: np.zeros(shape or 0, dtype))
