"""Turn a DataFrame into what its rows would give one at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from billhook.arrays import Doubles, Floats, Ints, Keys
from billhook.core.data.batch import Batch
from billhook.core.data.labels import Label
from billhook.core.data.limits import MAX_FIELDS
from billhook.core.features.encode import LARGEST, Features, field_key
from billhook.errors import BadRecord
from billhook.jit.compile import kernel

Reader = Callable[[Sequence[Features]], Batch]

PIECE_ROWS = 1_000
_NUMERIC = "biuf"
_PIECE_CELLS = 1_000_000


def frame_pieces(frame: pd.DataFrame, as_records: bool = False) -> Iterator[Batch | list[Features]]:
    """Yield the rows in pieces of bounded size: a batch if all are numbers, or else records."""
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"X must be a pandas DataFrame, not {type(frame).__name__}")
    names = tuple(frame.columns.tolist())
    if len(names) > MAX_FIELDS:
        raise BadRecord(f"X has more than {MAX_FIELDS:,} columns")
    if not frame.columns.is_unique:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise BadRecord(f"X has more than one column named {twice!r}")
    step = max(1, min(PIECE_ROWS, _PIECE_CELLS // max(1, len(names))))
    for first in range(0, len(frame), step):
        piece = frame if len(frame) <= step else frame.iloc[first : first + step]
        cells = piece.to_numpy()
        if cells.dtype.kind == "O" and all(dtype.kind in _NUMERIC for dtype in piece.dtypes):
            cells = piece.to_numpy(np.float64, na_value=np.nan)
        if cells.dtype.kind in _NUMERIC and not as_records:
            yield _batch(np.require(cells.T, np.float64, ["C", "W"]), _keys(*names))
        else:
            rows = (cells if cells.dtype.kind == "O" else piece.to_numpy(object)).tolist()
            yield [*map(dict, map(zip, repeat(names), rows))]


def frame_batches(frame: pd.DataFrame, read: Reader) -> Iterator[Batch]:
    return (piece if isinstance(piece, Batch) else read(piece) for piece in frame_pieces(frame))


@lru_cache(maxsize=16, typed=True)
def _keys(*names: Any) -> Keys:
    return np.array([field_key(name) for name in names], np.uint32)


def _batch(cells: Doubles, keys: Keys) -> Batch:
    starts, fields, numbers = _present(cells, keys)
    return Batch(starts, fields, numbers, np.zeros_like(starts), np.zeros(0, np.uint32))


@kernel
def _present(cells: Doubles, keys: Keys) -> tuple[Ints, Keys, Floats]:
    """`cells` is (columns, rows), as pandas holds them."""
    starts, n = np.zeros(cells.shape[1] + 1, np.int64), 0
    fields, numbers = np.empty(cells.size, np.uint32), np.empty(cells.size, np.float32)
    for r in range(cells.shape[1]):
        for column in range(len(keys)):
            fields[np.uint64(n)], numbers[np.uint64(n)] = keys[column], cells[column, r]
            n += abs(cells[column, r]) < LARGEST
        starts[r + 1] = n
    return starts, fields[:n], numbers[:n]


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
