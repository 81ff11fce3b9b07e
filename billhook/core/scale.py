"""Put columns on one scale, for the members that add or compare them."""

from dataclasses import dataclass, field

import numpy as np

from billhook.core.kernel import Floats, Scalar, step, widened
from billhook.core.lanes import root, where


@dataclass
class Scale:
    """Immutable. It rests on quantiles, so that a stray 1e20 or -999 does not move it."""

    centre: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    factor: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    """One over the spread; 0 for a column that has not varied yet."""

    def resized(self, n_columns: int) -> "Scale":
        if n_columns == len(self.centre):
            return self
        return Scale(widened(self.centre, n_columns), widened(self.factor, n_columns))

    def toward(self, sample: Floats, stride: float) -> "Scale":
        """Move a share `stride` of the way to the scale of `sample`, which is (rows, columns)."""
        ranked = np.sort(sample, axis=0)  # NaN sorts last.
        last = np.maximum((~np.isnan(ranked)).sum(axis=0) - 1, 0)
        ranks = np.rint(np.outer([0, 0.05, 0.5, 0.95, 1], last)).astype(np.int64)
        least, low, middle, high, most = np.take_along_axis(ranked, ranks, axis=0)
        spread = np.where(high > low, (high - low) / 3, (most - least) / 2)
        varies = spread > 1e-30
        share = np.where(self.factor > 0, stride, 1) * varies
        factor = self.factor ** (1 - share) * np.where(varies, spread, 1) ** -share
        centre = np.where(varies, self.centre + share * (middle - self.centre), self.centre)
        return Scale(centre.astype(np.float32), factor.astype(np.float32))


@step
def standard(values: Scalar, centres: Scalar, factors: Scalar) -> Scalar:
    """Return lanes of z-scores with their tails drawn in, and 0 for a missing value."""
    z: Scalar = (values - centres) * factors
    z = where(z == z, min(max(z, -40), 40), 0)
    return z / root(1 + 0.5 * max(z, 0 - z))
