"""Turn a DataFrame into what its rows would give one at a time."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from billhook.core.batch import Batch, starts_of
from billhook.core.features import LARGEST, Features, field_key
from billhook.core.kernel import Doubles, Keys
from billhook.core.limits import MAX_FIELDS
from billhook.errors import BadRecord

PIECE_ROWS = 1_000
_PIECE_CELLS = 1_000_000


def frame_pieces(frame: pd.DataFrame, as_records: bool = False) -> Iterator[Batch | list[Features]]:
    """Yield the rows in pieces of bounded size: a batch if all are numbers, or else records."""
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"X must be a pandas DataFrame, not {type(frame).__name__}")
    names = tuple(frame.columns.tolist())
    if len(names) > MAX_FIELDS:
        raise BadRecord(f"X has more than {MAX_FIELDS:,} columns")
    step = max(1, min(PIECE_ROWS, _PIECE_CELLS // max(1, len(names))))
    numeric = all(dtype.kind in "biuf" for dtype in set(frame.dtypes.tolist()))
    for first in range(0, len(frame), step):
        piece = frame if len(frame) <= step else frame.iloc[first : first + step]
        if numeric and not as_records:
            yield _batch(piece.to_numpy(np.float64, na_value=np.nan), _keys(*names))
        else:
            yield [dict(zip(names, row, strict=True)) for row in piece.to_numpy(object).tolist()]


@lru_cache(maxsize=16, typed=True)
def _keys(*names: Any) -> Keys:
    return np.array([field_key(name) for name in names], np.uint32)


def _batch(cells: Doubles, keys: Keys) -> Batch:
    present = np.abs(cells) < LARGEST
    return Batch(
        starts_of(present.sum(axis=1)),
        np.broadcast_to(keys, cells.shape)[present],
        cells[present].astype(np.float32),
        np.zeros(len(cells) + 1, np.int64),
        np.zeros(0, np.uint32),
    )
