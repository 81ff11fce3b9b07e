"""Put columns on one scale, for the members that add or compare them."""

from dataclasses import dataclass

import numpy as np

from billhook.arrays import Floats, empty, widened
from billhook.core.storage.tags import check_shape, stored
from billhook.jit.compile import Scalar, kernel, step
from billhook.jit.simd import root, where


@stored("scaler")
@dataclass
class Scaler:
    """Immutable. It rests on quantiles, so that a stray 1e20 or -999 does not move it."""

    centre: Floats = empty(np.float32)
    factor: Floats = empty(np.float32)
    """One over the spread; 0 for a column that has not varied yet."""

    def resized(self, n_columns: int) -> Scaler:
        if n_columns == len(self.centre):
            return self
        return Scaler(widened(self.centre, n_columns), widened(self.factor, n_columns))

    def toward(self, sample: Floats, stride: float) -> Scaler:
        """Move a share `stride` of the way to the scale of `sample`, which is (rows, columns)."""
        ranked, scale = sample.T.copy(), Scaler(self.centre.copy(), self.factor.copy())
        ranked.sort()  # NaN sorts last.
        _move(ranked, float(stride), scale.centre, scale.factor)
        return scale

    def check(self, n_columns: int) -> None:
        check_shape(self.centre, n_columns)
        check_shape(self.factor, n_columns)


@kernel
def _move(ranked: Floats, stride: float, centre: Floats, factor: Floats) -> None:
    for c in range(len(ranked)):
        last = ranked.shape[1] - 1
        while last > 0 and ranked[c, last] != ranked[c, last]:
            last -= 1
        tail = int(0.05 * last + 0.5)
        low, middle, high = ranked[c, tail], ranked[c, (last + 1) // 2], ranked[c, last - tail]
        spread = (high - low) / 3 if high > low else (ranked[c, last] - ranked[c, 0]) / 2
        if spread > 1e-30:
            share = stride if factor[c] > 0 else 1.0
            factor[c] = factor[c] ** (1 - share) * spread**-share
            centre[c] += share * (middle - centre[c])


@step
def standard(values: Scalar, centres: Scalar, factors: Scalar) -> Scalar:
    """Return lanes of z-scores with their tails drawn in, and 0 for a missing value."""
    z: Scalar = (values - centres) * factors
    z = where(z == z, min(max(z, -40), 40), 0)
    return z / root(1 + 0.5 * max(z, 0 - z))
