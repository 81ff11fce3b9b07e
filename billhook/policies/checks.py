"""Checks on the arguments of the public calls. Each error names the argument."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from billhook.arrays import Doubles
from billhook.errors import ConfigError

MAX_MEMBERS = 10_000
"""The solver holds a few (members, members) matrices, of 800 MB each at this size."""


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ConfigError(f"{name}={value!r} must be one of {', '.join(choices)}")


def check_whole(name: str, value: Any, low: int, high: int = 2**63 - 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ConfigError(f"{name}={value!r} must be a whole number from {low} to {high}")


def check_share(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ConfigError(f"{name}={value!r} must be a number from 0 to 1")


def check_errors(errors: Any, *, residuals: bool) -> Doubles:
    """Return `errors` as floats: 0 or 1 unless they may be `residuals`."""
    array = _numbers("errors", errors)
    if array.ndim not in ((2, 3) if residuals else (2,)) or not array.size:
        raise ConfigError(
            f"errors must be shaped (rows, members), with at least one of each, not {array.shape}"
        )
    if array.shape[1] > MAX_MEMBERS:
        raise ConfigError(
            f"errors has {array.shape[1]:,} members (columns); the limit is {MAX_MEMBERS:,}"
        )
    if residuals and np.abs(array).max() > 1 + 1e-6:
        raise ConfigError("errors must be from -1 to 1: probability less truth")
    if not residuals and ((array != 0) & (array != 1)).any():
        raise ConfigError('errors must be True or False; only objective="residual" takes others')
    return array


def check_weights(weights: Any, rows: int) -> Doubles:
    array = _numbers("weights", weights)
    if array.shape != (rows,):
        raise ConfigError(f"weights must be shaped {(rows,)}, one for each row, not {array.shape}")
    if array.min() < 0 or array.max() == 0:
        raise ConfigError("weights must not be negative, or all zero")
    return array / array.max()


def check_names(name: str, values: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    """Return an array of classes or groups, of any type, that has no gaps."""
    import pandas as pd

    array = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
    if array.shape != shape:
        raise ConfigError(f"{name} must be shaped {shape}, not {array.shape}")
    if pd.isna(array).any():
        raise ConfigError(f"{name} must not hold NaN or None")
    return array


def _numbers(name: str, values: Any) -> Doubles:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{name} must be an array of numbers: {error}") from None
    if not np.isfinite(array).all():
        raise ConfigError(f"{name} must not hold NaN or infinity")
    return array
