"""Take a table from numpy, polars, Arrow or pandas, and answer in the same kind."""

from functools import lru_cache
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from billhook.arrays import Doubles, Ints
from billhook.core.data.labels import Label, label_key

Table = Any
"""A two-dimensional array, whose columns are named 0, 1 and so on, or any eager data frame."""


def as_pandas(X: Table) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, np.ndarray) and X.ndim == (1 if X.dtype.names else 2):
        return pd.DataFrame(X, copy=False)
    if not isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        raise TypeError(
            "X must be a two-dimensional array, an Arrow table, or a pandas or polars DataFrame, "
            f"not {type(X).__name__}"
        )
    # As floats, a column of long codes with gaps would lose digits.
    return frame.to_arrow().to_pandas(integer_object_nulls=True, maps_as_pydicts="lossy")


def listed(name: str, values: Any, n_rows: int) -> list[Any]:
    """Return the values of a sequence, a series, or a table with one column."""
    if getattr(values, "shape", ())[1:] == (1,):
        values = np.asarray(values)[:, 0]
    if not (isinstance(values, list) or hasattr(values, "tolist")):
        series = nw.from_native(values, series_only=True, pass_through=True)
        values = series.to_list() if isinstance(series, nw.Series) else values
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


def sorted_places(classes: tuple[Label, ...]) -> list[int]:
    """Order the classes as scikit-learn does, with any numbers before any strings."""
    return sorted(range(len(classes)), key=lambda at: (isinstance(classes[at], str), classes[at]))


def probabilities_like(X: Table, p: Doubles, classes: tuple[Label, ...]) -> Table:
    """Return a column for each class, in sorted order."""
    places = sorted_places(classes)
    p, labels = p[:, places], [classes[place] for place in places]
    if isinstance(X, pd.DataFrame):
        return pd.DataFrame(p, index=X.index, columns=_class_index(*labels).copy(), copy=False)
    if isinstance(X, np.ndarray):
        return p
    columns = {_spelled(label): column for label, column in zip(labels, p.T, strict=True)}
    return nw.from_dict(columns, backend=nw.get_native_namespace(X)).to_native()


def labels_like(X: Table, places: Ints, classes: tuple[Label | None, ...]) -> Table:
    labels = _class_index(*classes)
    if isinstance(X, pd.DataFrame):
        return pd.Series(labels.array.take(places), X.index, copy=False)
    if isinstance(X, np.ndarray):
        return labels.to_numpy().take(places)
    # Their series hold values of one type.
    names = classes if len(set(map(type, classes))) == 1 else [*map(_spelled, classes)]
    values = [names[place] for place in places.tolist()]
    return nw.new_series("label", values, backend=nw.get_native_namespace(X)).to_native()


def _spelled(label: Any) -> str:
    return label if isinstance(label, str) else label_key(label)


@lru_cache(maxsize=16, typed=True)
def _class_index(*labels: Label | None) -> pd.Index:
    """Labels of several types stay as they are: 1 beside 2.5 must not become 1.0."""
    return pd.Index(labels, None if len(set(map(type, labels))) == 1 else object)
