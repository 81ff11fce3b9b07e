"""Which keys have a column, and how a batch is laid out in those columns."""

from copy import copy
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from billhook.arrays import Bools, Floats, Ints, Keys, empty, widened
from billhook.core.data.batch import GRAM, NUMBER, Batch, Rows
from billhook.core.features.clocks import Clocks, age_columns
from billhook.core.storage.tags import stored
from billhook.jit.compile import Scalar, brief_kernel, kernel, step
from billhook.jit.maths import scramble, shell_sort

SCORE = GRAM
"""A gram never gets a column, so in a schema its kind marks the text scorers' own columns."""

WIDE = 256
"""With more numeric columns than this, the numbers may be word counts: the scorers see them."""

Index = NDArray[np.int32]
_KEY, _COLUMN, _CODED = range(3)


@stored("schema")
@dataclass
class Schema:
    """Immutable. `keys[c]` names column `c`."""

    keys: Keys = empty(np.uint32)
    codes: Keys = empty(np.uint32)
    """The numeric fields whose values are codes, and so are tokens too."""
    clocks: Clocks = field(default_factory=Clocks)

    def __post_init__(self) -> None:
        kinds = self.keys & 3
        self._blank = np.where(kinds == NUMBER, np.nan, 0).astype(np.float32)
        self._coded = np.isin(self.keys, self.codes)
        self._index = np.full((8 << len(self.keys).bit_length(), 3), -1, np.int32)
        _fill_index(self.keys, self._coded, self._index)
        self.n_numbers = int((kinds == NUMBER).sum())
        self._wide = self.n_numbers > WIDE
        self.score_columns = np.flatnonzero(kinds == SCORE)
        self.number_columns = np.flatnonzero(kinds == NUMBER)
        self._ages = age_columns(self.keys)
        self._now = self.clocks.of(self.keys[self._ages])

    def __len__(self) -> int:
        return len(self.keys)

    def with_keys(self, columns: Ints, keys: Keys) -> Schema:
        """Return a schema in which `columns`, old or new, are named by `keys`."""
        named = widened(self.keys, int(columns.max()) + 1).copy()
        named[columns] = keys
        return Schema(named, self.codes, self.clocks)

    def with_codes(self, columns: Ints) -> Schema:
        new = columns[~self._coded[columns] & (self.keys[columns] & 3 == NUMBER)]
        return (
            Schema(self.keys, np.append(self.keys[self._coded], self.keys[new]), self.clocks)
            if len(new)
            else self
        )

    def with_clocks_after(self, batch: Batch) -> Schema:
        if not len(self._ages):
            return self
        schema, keys = copy(self), self.keys[self._ages]
        schema.clocks = self.clocks.after(batch, keys)
        schema._now = schema.clocks.days
        return schema

    def columns_of(self, keys: Keys) -> Ints:
        """Return each key's column, or -1."""
        return _columns_of(keys, self._index)

    def lay_out(self, batch: Batch) -> Rows:
        """A number with no column is not lost: it becomes a token for the scorers.

        Callers may share the result, so whoever reads its score columns must fill them first.
        """
        if batch.laid_out and batch.laid_out[0] is self:
            return batch.laid_out[1]
        n_starts, room = len(batch.starts), len(batch.fields) + len(batch.tokens)
        x = np.empty((n_starts - 1, len(self.keys)), np.float32)
        starts, (tokens, owners) = np.empty(n_starts, np.int64), np.empty((2, room), np.uint32)
        source = (batch.starts, batch.fields, batch.numbers, batch.token_starts, batch.tokens)
        n_tokens = _lay_out(
            *source, batch.owners, self._index, self._blank, self._wide, x, starts, tokens, owners
        )
        if len(self._ages):
            x[:, self._ages] = np.maximum(self._now - x[:, self._ages], 0)
        batch.laid_out = self, Rows(x, starts, tokens[:n_tokens], owners[:n_tokens])
        return batch.laid_out[1]


@step
def _probe(key: np.uint32, index: Index) -> Scalar:
    """Return the key's entry in the index, or else the free one that it would take."""
    last = np.uint64(len(index) - 1)
    slot = np.uint64(key >> 2) & last
    while min(np.uint32(index[slot, _COLUMN] + 1), np.uint32(index[slot, _KEY]) ^ key):
        slot = (slot + np.uint64(1)) & last
    return slot


@kernel
def _fill_index(keys: Keys, coded: Bools, index: Index) -> None:
    for column in range(len(keys)):
        entry = index[_probe(keys[column], index)]
        entry[_KEY], entry[_COLUMN], entry[_CODED] = keys[column], column, coded[column]


@kernel
def _columns_of(wanted: Keys, index: Index) -> Ints:
    columns = np.empty(len(wanted), np.int64)
    for i in range(len(wanted)):
        columns[i] = index[_probe(wanted[i], index), _COLUMN]
    return columns


@brief_kernel
def _lay_out(
    starts: Ints,
    fields: Keys,
    numbers: Floats,
    token_starts: Ints,
    tokens: Keys,
    owners: Keys,
    index: Index,
    blank: Floats,
    wide: bool,
    x: Floats,
    out_starts: Ints,
    out: Keys,
    out_owners: Keys,
) -> int:
    out_starts[0] = 0
    for r in range(len(x)):
        n = out_starts[r]
        for column in range(len(blank)):
            x[r, column] = blank[column]
        for i in range(starts[r], starts[r + 1]):
            entry = index[_probe(fields[i], index)]
            column, is_code = entry[_COLUMN], entry[_CODED] == 1
            if column >= 0:
                x[r, column] = numbers[i]
            if is_code or ((wide or column < 0) and numbers[i] != 0):
                detail = (
                    np.float32(numbers[i]).view(np.uint32) if is_code else np.uint32(numbers[i] < 0)
                )
                named = np.uint64(fields[i]) << np.uint64(32) | np.uint64(detail)
                out[n] = np.uint32(scramble(named) >> np.uint64(32)) | GRAM
                out_owners[n] = 0
                n += 1
        shell_sort(out[out_starts[r] : n])  # The order of a record's fields must not reach a sum.
        for i in range(token_starts[r], token_starts[r + 1]):
            token = out[np.uint64(n)] = tokens[np.uint64(i)]
            out_owners[np.uint64(n)] = owners[np.uint64(i)]
            n += 1
            if token & 3 != GRAM:
                place = index[_probe(token, index), _COLUMN]
                if place >= 0:
                    x[r, place] = 1
        out_starts[r + 1] = n
    return out_starts[len(x)]
