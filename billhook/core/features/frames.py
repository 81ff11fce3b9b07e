"""Turn a DataFrame into what its rows would give one at a time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from billhook.arrays import Doubles, Floats, Ints, Keys
from billhook.core.data.batch import NO_TOKENS, Batch
from billhook.core.data.limits import MAX_FIELDS, MAX_NUMBERS
from billhook.core.features.derived import CODE_MODULUS, EXACT, LARGEST, derived_batch
from billhook.core.features.encode import Features, encode
from billhook.core.features.keys import Names, Roles
from billhook.errors import BadRecord
from billhook.jit.compile import kernel

Reader = Callable[[Sequence[Features], Roles], Batch]

PIECE_ROWS = 1_000
_NUMERIC = "biuf"
_PIECE_CELLS = 1_000_000


def frame_pieces(
    frame: pd.DataFrame, roles: Roles, as_records: bool = False
) -> Iterator[Batch | list[Features]]:
    """Yield the rows in pieces of bounded size: a batch if all are numbers, or else records."""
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
        if (
            cells.dtype.kind in _NUMERIC
            and not as_records
            and (batch := _batch(cells, names, roles))
        ):
            yield batch
        else:
            rows = (cells if cells.dtype.kind == "O" else piece.astype(object).to_numpy()).tolist()
            yield [*map(dict, map(zip, repeat(names), rows))]


def frame_batches(frame: pd.DataFrame, roles: Roles, read: Reader) -> Iterator[Batch]:
    pieces = frame_pieces(frame, roles)
    return (piece if isinstance(piece, Batch) else read(piece, roles) for piece in pieces)


def numbered_categories(frame: pd.DataFrame) -> list[str]:
    """Return the categorical columns whose values would otherwise be read as numbers."""
    return [
        str(frame.columns[place])
        for place, dtype in enumerate(frame.dtypes.tolist())
        if type(dtype) is pd.CategoricalDtype
        and not dtype.ordered
        and len(encode([{"": value} for value in dtype.categories[:PIECE_ROWS]]).numbers)
    ]


def _batch(cells: Any, names: Names, roles: Roles) -> Batch | None:
    """Return None if some whole numbers may have lost digits on becoming floats."""
    by_column, keys = np.require(cells.T, np.float64, ["C", "W"]), roles.arrays[names]
    starts, fields, numbers, n_large = _present(by_column, keys)
    tokens = np.zeros_like(starts), NO_TOKENS, NO_TOKENS
    if not (n_large or roles.marks) and len(keys) <= MAX_NUMBERS:
        return Batch(starts, fields, numbers, *tokens)
    if n_large and (np.abs(by_column) >= CODE_MODULUS).any(where=np.isfinite(by_column)):
        return None
    starts, marked = np.arange(len(cells) + 1) * len(keys), np.tile(keys, len(cells))
    return derived_batch(starts, marked, by_column.T.ravel(), *tokens)


@kernel
def _present(cells: Doubles, keys: Ints) -> tuple[Ints, Keys, Floats, int]:
    """`cells` is (columns, rows), as pandas holds them. The last result counts large numbers."""
    starts, n, n_large = np.zeros(cells.shape[1] + 1, np.int64), 0, 0
    fields, numbers = np.empty(cells.size, np.uint32), np.empty(cells.size, np.float32)
    for r in range(cells.shape[1]):
        for column in range(len(keys)):
            fields[np.uint64(n)], numbers[np.uint64(n)] = keys[column], cells[column, r]
            n += abs(cells[column, r]) < LARGEST
        starts[r + 1] = n
    for i in range(n):
        n_large += abs(numbers[i]) >= EXACT
    return starts, fields[:n], numbers[:n], n_large
