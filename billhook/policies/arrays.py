"""Names for the array types that policies take and return."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Table = NDArray[np.float32]
"""Features, shaped (rows, columns). NaN is a missing value."""
