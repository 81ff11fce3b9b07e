"""Pair labels with rows, as pandas and numpy hold them."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from billhook.core.labels import Label


@lru_cache(maxsize=16, typed=True)
def class_index(*labels: Label | None) -> pd.Index:
    """Labels of several types stay as they are: 1 beside 2.5 must not become 1.0."""
    return pd.Index(labels, None if len(set(map(type, labels))) == 1 else object)


def listed(name: str, values: Any, n_rows: int) -> list[Any]:
    if getattr(values, "shape", ())[1:] == (1,):
        values = np.asarray(values)[:, 0]
    items = values.tolist() if hasattr(values, "tolist") else list(values)
    if len(items) != n_rows:
        raise ValueError(f"{name} has {len(items):,} values for {n_rows:,} rows")
    return items


def check_order(X: Any, **others: Any) -> None:
    """Rows are paired by place. If the indexes would pair them otherwise, either may be meant."""
    for name, other in others.items():
        if isinstance(X, pd.DataFrame) and isinstance(other, pd.Series | pd.DataFrame):
            mine, theirs = X.index, other.index
            if not mine.equals(theirs) and set(mine) == set(theirs):
                raise ValueError(
                    f"{name} has the index of X in another order; pass {name}.loc[X.index] to pair "
                    f"rows by index, or {name}.to_numpy() to pair them by place"
                )
