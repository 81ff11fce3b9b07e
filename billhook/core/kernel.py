"""How the core's loops are compiled, the array types that they pass, and steps that many use."""

from typing import Any

import numpy as np
from numba import njit
from numba.cpython.unsafe import numbers
from numpy.typing import NDArray

from billhook.compiling import compiled
from billhook.core.lanes import least, muladd, recast, spread, to_floats, to_ints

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

kernel: Any = compiled(**_MATHS)
"""For a function that Python calls."""

_BARE = _MATHS | dict[str, Any](
    _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
)
step: Any = njit(**_BARE)
"""For one that only kernels call, and that allocates nothing. It skips reference counting. It is
always inlined, because a cached kernel could call another copy of it that rounds differently.
A kernel's cache does not notice a change to a step in another file."""

exact_kernel: Any = compiled(error_model="numpy", fastmath=False)
exact_step: Any = njit(**_BARE | dict[str, Any](fastmath=False))
"""For a loop over rows, whose last bits would otherwise depend on how many rows it is given."""

brief_kernel: Any = compiled(error_model="numpy", fastmath=False, nogil=False)
"""An exact kernel that keeps the GIL. A prediction would wait longer to get it back."""

leading_zeros: Any = numbers.leading_zeros
trailing_zeros: Any = numbers.trailing_zeros


@step
def scramble(value: np.uint64) -> np.uint64:
    """Spread every bit of `value` over the whole word. It serves as hash and as generator."""
    value = (value ^ (value >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    value = (value ^ (value >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return value ^ (value >> np.uint64(32))


@step
def exp(lanes: Scalar) -> Scalar:
    """Right to five digits, from -80 to 80."""
    twos = muladd(lanes, 1.442695, 127)
    whole = to_ints(twos)
    rest, power = twos - to_floats(whole), recast(whole << 23)
    high = muladd(muladd(rest, 0.01353, 0.052), rest, 0.24145)
    return muladd(power * rest, muladd(rest, high, 0.69302), power)


@step
def softmax(scores: Floats) -> None:
    """Turn scores into probabilities, in place."""
    top = scores[0]
    for c in range(len(scores)):
        top = max(top, scores[c])
    total = np.float32(0)
    for c in range(len(scores)):
        # The floor keeps later products clear of subnormal numbers, which are very slow.
        scores[c] = least(exp(max(spread(scores[c] - top, 1), -20)))
        total += scores[c]
    share = np.float32(1) / total
    for c in range(len(scores)):
        scores[c] *= share


@njit(inline="always")
def aligned(n: int) -> Floats:
    """Return room for at least `n` floats that starts a cache line, where vectors load fastest."""
    room = np.empty(n + 16, np.float32)
    return room[-(room.ctypes.data // 4) % 16 :]


def widened(array: NDArray[Any], size: int, axis: int = -1, fill: float = 0) -> NDArray[Any]:
    """Return `array` padded with `fill` to `size` along `axis`; itself, if it is that large."""
    if array.shape[axis] >= size:
        return array
    shape = list(array.shape)
    shape[axis] = size
    wider = np.full(shape, fill, array.dtype) if fill else np.zeros(shape, array.dtype)
    wider[tuple(map(slice, array.shape))] = array
    return wider
