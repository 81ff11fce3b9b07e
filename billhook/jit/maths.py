"""Steps that many kernels use."""

from typing import Any

import numpy as np
from numba import njit

from billhook.arrays import Floats
from billhook.jit.compile import Scalar, step
from billhook.jit.simd import least, muladd, recast, spread, to_floats, to_ints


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


@step
def shell_sort(keys: Any) -> None:
    """Sort in place. It compiles in a fraction of the time that numba's own sort takes."""
    gap = len(keys)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for i in range(gap, len(keys)):
            key, j = keys[i], i
            while j >= gap and keys[j - gap] > key:
                keys[j] = keys[j - gap]
                j -= gap
            keys[j] = key
