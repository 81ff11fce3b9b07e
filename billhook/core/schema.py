"""Which keys have a column, and how a batch is laid out in those columns."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from billhook.core.batch import GRAM, NUMBER, Batch, Rows
from billhook.core.kernel import Floats, Ints, Keys, Scalar, kernel, scramble, step, widened

SCORE = GRAM
"""A gram never gets a column, so in a schema its kind marks the text scorers' own columns."""

WIDE = 256
"""With more numeric columns than this, the numbers may be word counts: the scorers see them."""


@dataclass
class Schema:
    """Immutable. `keys[c]` names column `c`."""

    keys: Keys = field(default_factory=lambda: np.zeros(0, np.uint32))
    codes: Keys = field(default_factory=lambda: np.zeros(0, np.uint32))
    """The numeric fields whose values are codes, and so are tokens too."""

    def __post_init__(self) -> None:
        self._index = np.full(4 << len(self.keys).bit_length(), -1, np.int64)
        _fill_index(self.keys, self._index)
        kinds = self.keys & 3
        self._blank = np.where(kinds == NUMBER, np.nan, 0).astype(np.float32)
        self._coded = np.isin(self.keys, self.codes)
        self._wide = bool((kinds == NUMBER).sum() > WIDE)
        self.score_columns = np.flatnonzero(kinds == SCORE)

    def __len__(self) -> int:
        return len(self.keys)

    def with_keys(self, columns: Ints, keys: Keys) -> "Schema":
        """Return a schema in which `columns`, old or new, are named by `keys`."""
        named = widened(self.keys, int(columns.max()) + 1).copy()
        named[columns] = keys
        return Schema(named, self.codes)

    def with_codes(self, columns: Ints) -> "Schema":
        new = columns[~self._coded[columns] & (self.keys[columns] & 3 == NUMBER)]
        return (
            Schema(self.keys, np.append(self.keys[self._coded], self.keys[new]))
            if len(new)
            else self
        )

    def columns_of(self, keys: Keys) -> Ints:
        """Return each key's column, or -1."""
        return _columns_of(keys, self.keys, self._index)

    def lay_out(self, batch: Batch) -> Rows:
        """A number with no column is not lost: it becomes a token for the scorers."""
        numbers = (batch.starts, batch.fields, batch.numbers)
        columns = (self.keys, self._index, self._blank, self._coded, self._wide)
        return Rows(*_lay_out(*numbers, batch.token_starts, batch.tokens, *columns))


@step
def _probe(key: np.uint32, keys: Keys, index: Ints) -> Scalar:
    slot = (key >> 2) & (len(index) - 1)
    while index[slot] >= 0 and keys[index[slot]] != key:
        slot = (slot + 1) & (len(index) - 1)
    return slot


@kernel
def _fill_index(keys: Keys, index: Ints) -> None:
    for column in range(len(keys)):
        index[_probe(keys[column], keys, index)] = column


@kernel
def _columns_of(wanted: Keys, keys: Keys, index: Ints) -> Ints:
    columns = np.empty(len(wanted), np.int64)
    for i in range(len(wanted)):
        columns[i] = index[_probe(wanted[i], keys, index)]
    return columns


@kernel
def _lay_out(
    starts: Ints,
    fields: Keys,
    numbers: Floats,
    token_starts: Ints,
    tokens: Keys,
    keys: Keys,
    index: Ints,
    blank: Floats,
    coded: NDArray[np.bool_],
    wide: bool,
) -> tuple[Floats, Ints, Keys]:
    n_rows = len(starts) - 1
    x = np.empty((n_rows, len(keys)), np.float32)
    out = np.empty(len(tokens) + len(fields), np.uint32)
    out_starts = np.zeros(n_rows + 1, np.int64)
    for r in range(n_rows):
        for column in range(len(keys)):
            x[r, column] = blank[column]
        n = out_starts[r]
        for i in range(starts[r], starts[r + 1]):
            column = index[_probe(fields[i], keys, index)]
            if column >= 0:
                x[r, column] = numbers[i]
            is_code = column >= 0 and coded[column]
            if is_code or ((wide or column < 0) and numbers[i] != 0):
                detail = (
                    np.float32(numbers[i]).view(np.uint32) if is_code else np.uint32(numbers[i] < 0)
                )
                named = np.uint64(fields[i]) << np.uint64(32) | np.uint64(detail)
                out[n] = np.uint32(scramble(named) >> np.uint64(32)) | GRAM
                n += 1
        _sort(out[out_starts[r] : n])  # The order of a record's fields must not reach a sum.
        for i in range(token_starts[r], token_starts[r + 1]):
            out[n] = tokens[i]
            n += 1
            column = index[_probe(tokens[i], keys, index)] if tokens[i] & 3 != GRAM else -1
            if column >= 0:
                x[r, column] = 1
        out_starts[r + 1] = n
    return x, out_starts, out[: out_starts[n_rows]]


@step
def _sort(keys: Keys) -> None:
    """Shell sort, which compiles in a fraction of the time that numba's own sort takes."""
    gap = len(keys)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for i in range(gap, len(keys)):
            key, j = keys[i], i
            while j >= gap and keys[j - gap] > key:
                keys[j] = keys[j - gap]
                j -= gap
            keys[j] = key
