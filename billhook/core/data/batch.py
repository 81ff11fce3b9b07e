"""Records as flat arrays, before any model has given their fields a column.

Fields, categories and words are named by 32-bit keys that depend on their spelling alone, so a
key means the same in every model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from billhook.arrays import Bools, Floats, Ints, Keys, empty
from billhook.core.storage.tags import check_range, check_shape, check_that, stored
from billhook.jit.compile import kernel
from billhook.jit.maths import scramble

NUMBER, VALUE, WORD, GRAM = 0, 1, 2, 3
"""The kinds of key, held in its two lowest bits: a numeric field, a whole short string (a category
or a tag), a word of a text, and any other piece of text. The first three may earn a column."""


@lru_cache(maxsize=4)
def in_order(n_rows: int) -> Ints:
    """Return 0, 1, 2 and so on. Callers share the array."""
    return np.arange(n_rows)


LEAST_WEIGHT, GREATEST_WEIGHT = 1e-6, 1e3
"""The bounds of a row's weight as members see it, where 1 is usual."""

NO_LABELS, NO_WEIGHTS = np.zeros(0, np.int64), np.zeros(0, np.float32)
NO_TOKENS = np.zeros(0, np.uint32)


@stored("batch")
@dataclass
class Batch:
    """Record `i` has the numbers `starts[i]:starts[i + 1]`, and likewise its tokens."""

    starts: Ints
    fields: Keys
    numbers: Floats
    token_starts: Ints
    tokens: Keys
    owners: Keys
    """For each token, the key of the field that it came from."""

    def __post_init__(self) -> None:
        self.laid_out: tuple[object, Rows] | None = None
        """The last schema to lay it out, and the result."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    def slice(self, first: int, stop: int) -> Batch:
        if stop - first == len(self):
            return self
        starts, token_starts = self.starts[first : stop + 1], self.token_starts[first : stop + 1]
        return Batch(
            starts - starts[0],
            self.fields[starts[0] : starts[-1]].copy(),
            self.numbers[starts[0] : starts[-1]].copy(),
            token_starts - token_starts[0],
            self.tokens[token_starts[0] : token_starts[-1]].copy(),
            self.owners[token_starts[0] : token_starts[-1]].copy(),
        )

    def take(self, places: Sequence[int]) -> Batch:
        """Return the records at `places`, which are in rising order."""
        if len(places) == len(self):
            return self
        return joined([self.slice(0, 0), *(self.slice(place, place + 1) for place in places)])

    def fingerprints(self) -> Ints:
        """Return a fingerprint of each record's features, by which a correction finds it."""
        bits = self.numbers.view(np.uint32)
        return _fingerprints(self.starts, self.fields, bits, self.token_starts, self.tokens)

    def in_key_order(self) -> Batch:
        """Return the one form that these records have, whatever the order of their fields."""
        order = np.lexsort((self.fields, row_of_each(self.starts)))
        fields, numbers = self.fields[order], self.numbers[order]
        return Batch(self.starts, fields, numbers, self.token_starts, self.tokens, self.owners)

    def check(self) -> None:
        check_shape(self.numbers, len(self.fields))
        check_shape(self.owners, len(self.tokens))
        for starts, items in ((self.starts, self.fields), (self.token_starts, self.tokens)):
            check_shape(starts, len(self) + 1)
            check_range(starts, len(items) + 1)
            check_that(np.all(np.diff(starts) >= 0))


def joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    return Batch(
        _joined_starts([batch.starts for batch in batches]),
        np.concatenate([batch.fields for batch in batches]),
        np.concatenate([batch.numbers for batch in batches]),
        _joined_starts([batch.token_starts for batch in batches]),
        np.concatenate([batch.tokens for batch in batches]),
        np.concatenate([batch.owners for batch in batches]),
    )


def _joined_starts(parts: Sequence[Ints]) -> Ints:
    starts = np.concatenate(parts)
    steps = starts[1:] - starts[:-1]
    within = np.ones(len(steps), np.bool_)
    within[np.cumsum([*map(len, parts[:-1])]) - 1] = False
    return starts_of(steps[within])


def starts_of(lengths: Ints) -> Ints:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def row_of_each(starts: Ints) -> Ints:
    """
    >>> row_of_each(np.array([0, 2, 2, 3])).tolist()
    [0, 0, 2]
    """
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


@dataclass
class Rows:
    """Records laid out for one model: `x` is (rows, columns), NaN where a number is missing."""

    x: Floats
    token_starts: Ints
    tokens: Keys
    owners: Keys = empty(np.uint32)
    """The field of each token, or 0 for one made of a number. Rows of bare tokens have none."""

    @classmethod
    def of(cls, x: Floats) -> Rows:
        """Return rows that have no tokens."""
        return cls(x, np.zeros(len(x) + 1, np.int64), np.zeros(0, np.uint32))

    def __len__(self) -> int:
        return len(self.x)

    def take(self, chosen: Ints) -> Rows:
        """Copy the rows at the places `chosen`."""
        starts = starts_of(np.diff(self.token_starts)[chosen])
        tokens, owners = (
            _gather(self.token_starts, keys, chosen, starts) if len(keys) else keys
            for keys in (self.tokens, self.owners)
        )
        return Rows(self.x[chosen], starts, tokens, owners)

    def tokens_of(self, place: int) -> Keys:
        return self.tokens[self.token_starts[place] : self.token_starts[place + 1]]


class Examples(NamedTuple):
    """Rows with their classes, weights and fingerprints."""

    rows: Rows
    y: Ints
    w: Floats
    fingerprints: Ints
    is_implied: Bools
    """The label is only an answer that nobody disputed."""
    is_dispute: Bools
    """The label contradicts the answer that was served."""
    has_numbers: Bools

    def take(self, chosen: Ints) -> Examples:
        columns: list[Any] = [column[chosen] for column in self[1:]]
        return Examples(self.rows.take(chosen), *columns)


@kernel
def _gather(starts: Ints, tokens: Keys, chosen: Ints, new_starts: Ints) -> Keys:
    out = np.empty(new_starts[-1], np.uint32)
    for r in range(len(chosen)):
        source, target = tokens[starts[chosen[r]] :], out[new_starts[r] : new_starts[r + 1]]
        for i in range(len(target)):
            target[i] = source[i]
    return out


@kernel
def _fingerprints(starts: Ints, fields: Keys, bits: Keys, token_starts: Ints, tokens: Keys) -> Ints:
    fingerprints = np.empty(len(starts) - 1, np.int64)
    for r in range(len(fingerprints)):
        total = np.uint64(0)
        for i in range(starts[r], starts[r + 1]):
            total += scramble(np.uint64(fields[i]) << np.uint64(32) | np.uint64(bits[i]))
        for token in tokens[token_starts[r] : token_starts[r + 1]]:
            total += np.uint64(token) * np.uint64(token | 1)
        fingerprints[r] = scramble(total) >> np.uint64(1)
    return fingerprints
