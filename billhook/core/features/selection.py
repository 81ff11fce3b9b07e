"""Decide which fields, categories and words deserve one of the model's columns."""

from dataclasses import dataclass, field

import numpy as np

from billhook.arrays import Doubles, Floats, Ints, Keys, empty, widened
from billhook.core.data.batch import GRAM, NUMBER, VALUE, WORD, Batch
from billhook.core.features.schema import SCORE, Schema
from billhook.core.storage.tags import check_range, stored
from billhook.jit.compile import kernel

ROOM = {NUMBER: 1_024, VALUE: 256, WORD: 96}
"""Columns for each kind of key. Past it, a newcomer replaces a column worth under half as much."""

FREE_NUMBERS = 128
"""This many numeric fields get a column on first sight. Later ones have to recur."""

MAX_SCORES = 16
"""Classes whose scores get columns."""

COUNT_ROWS = 300
"""Rows tallied for each revision."""

FADE = 0.8
"""What is left of a column's worth after a revision."""

_NO_COLUMNS = np.zeros(0, np.int64)


@stored("column-selector")
@dataclass
class ColumnSelector:
    """Tallies keys over a few hundred rows at a time, then revises the schema."""

    sightings: list[Ints] = field(default_factory=list)
    """One `key << 16 | class` for each key in each row since the last revision."""
    classes: Ints = empty(np.int64)
    worth: Doubles = empty(np.float64)
    """For each column: how often its key is seen, or for a word how much it tells."""

    def revise(self, schema: Schema, batch: Batch, y: Ints, young: bool) -> tuple[Schema, Ints]:
        """Count a chunk. Return the schema to use from now on, and the columns that it renamed."""
        before = schema
        if schema.n_numbers < FREE_NUMBERS:
            schema = _with_first_numbers(schema, batch)
        self._count(schema, batch, y)
        if young or len(self.classes) >= COUNT_ROWS:
            schema = self._elect(schema)
        if len(self.classes) >= COUNT_ROWS:
            self.sightings, self.classes = [], self.classes[:0]
        if schema is before:
            return schema, _NO_COLUMNS
        return schema, np.flatnonzero(schema.keys[: len(before)] != before.keys)

    def _count(self, schema: Schema, batch: Batch, y: Ints) -> None:
        self.classes = np.concatenate([self.classes, y])
        seen = []
        if len(batch.tokens):
            sightings = np.empty(len(batch.tokens) + 1, np.int64)
            seen.append(sightings[: _sight(batch.token_starts, batch.tokens, y, sightings)])
        if schema.n_numbers >= FREE_NUMBERS:
            seen.append(np.sort(batch.fields[batch.numbers != 0]).astype(np.int64) << 16)
        if seen:
            self.sightings.append(np.concatenate(seen))

    def _elect(self, schema: Schema) -> Schema:
        self.worth = widened(self.worth, len(schema)) * FADE
        if not any(map(len, self.sightings)):
            return schema
        keys, counts, worth = _tally(np.concatenate(self.sightings), self.classes)
        columns = schema.columns_of(keys)
        known = columns >= 0
        self.worth[columns[known]] = np.maximum(self.worth[columns[known]], worth[known])
        hopeful = ~known & (counts >= max(2, len(self.classes) // 100)) & (worth > 0)
        for kind, room in ROOM.items():
            mine = np.flatnonzero(hopeful & (keys & 3 == kind))
            best = mine[np.argsort(-worth[mine], kind="stable")[:room]]
            given = self._columns_for(schema, kind, room, worth[best])
            if len(given):
                schema = schema.with_keys(given, keys[best[: len(given)]])
                self.worth = widened(self.worth, len(schema))
                self.worth[given] = worth[best[: len(given)]]
        return schema

    def _columns_for(self, schema: Schema, kind: int, room: int, worth: Doubles) -> Ints:
        """Return columns for the best of the newcomers, whose `worth` is in falling order."""
        held = np.flatnonzero(schema.keys & 3 == kind)
        added = min(len(worth), room - len(held))
        weakest = held[np.argsort(self.worth[held], kind="stable")][: len(worth) - added]
        beaten = worth[added : added + len(weakest)] > 2 * self.worth[weakest]
        return np.concatenate([len(schema) + np.arange(added), weakest[beaten]])

    def check(self, n_classes: int) -> None:
        check_range(self.classes, n_classes)


@kernel
def _sight(starts: Ints, tokens: Keys, y: Ints, sightings: Ints) -> int:
    n = 0
    for r in range(len(y)):
        for token in tokens[starts[r] : starts[r + 1]]:
            sightings[np.uint64(n)] = np.int64(token) << 16 | y[r]
            n += token & 3 != GRAM
    return n


def _with_first_numbers(schema: Schema, batch: Batch) -> Schema:
    # A field that is always zero or missing tells nothing, and costs nothing this way.
    strays = (schema.columns_of(batch.fields) < 0).nonzero()[0]
    if not len(strays) or not len(fresh := batch.fields[strays[batch.numbers[strays] != 0]]):
        return schema
    keys, counts = np.unique(fresh, return_counts=True)
    room = FREE_NUMBERS - schema.n_numbers
    keys = keys[np.argsort(-counts, kind="stable")[:room]]
    return schema.with_keys(len(schema) + np.arange(len(keys)), keys)


def with_scores(schema: Schema, n_classes: int) -> Schema:
    """Give each scorer's opinion of each class after the first a column."""
    have, want = len(schema.score_columns), 2 * min(max(1, n_classes - 1), MAX_SCORES)
    if have >= want:
        return schema
    keys = (np.arange(have, want) << 2 | SCORE).astype(np.uint32)
    return schema.with_keys(len(schema) + np.arange(len(keys)), keys)


def _tally(sightings: Ints, classes: Ints) -> tuple[Keys, Ints, Doubles]:
    """Return each distinct key, its count and its worth."""
    pairs, hits = np.unique(sightings, return_counts=True)
    firsts = np.flatnonzero(np.diff(pairs >> 16, prepend=-1))
    keys, counts = pairs[firsts] >> 16, np.add.reduceat(hits, firsts)
    # A word's worth is the fall in Gini impurity from splitting the rows on it.
    n_rows, sizes = len(classes), np.bincount(classes).astype(np.float64)
    inside = np.add.reduceat(hits * hits, firsts)
    outside = sizes @ sizes - 2 * np.add.reduceat(hits * sizes[pairs & 0xFFFF], firsts) + inside
    gain = inside / counts + outside / np.maximum(n_rows - counts, 1) - sizes @ sizes / n_rows
    worth = np.where(keys & 3 == WORD, np.where(gain > 1e-9, gain, 0), counts)
    return keys.astype(np.uint32), counts, worth


MIN_VALUES = 20
"""Trees can take apart fewer values than this by themselves."""


def coded_columns(x: Floats, y: Ints) -> Ints:
    """Return the columns of whole numbers in which rows of equal value share a label far more
    often than rows of adjacent values do."""
    large = (np.fmax.reduce(x, axis=0, initial=0) >= MIN_VALUES).nonzero()[0]
    whole = large[~(np.abs(x[:, large] - np.rint(x[:, large])) > 0).any(axis=0)]
    if not len(whole):
        return whole
    # Shuffled, or rows of equal value would be compared with those nearest them in time.
    mixed = np.random.default_rng(0).permutation(len(y))
    values = x[np.ix_(mixed, whole)]
    order = np.argsort(values, axis=0, kind="stable")
    steps = np.diff(np.take_along_axis(values, order, axis=0), axis=0)
    agree = np.diff(y[mixed][order], axis=0) == 0
    n_same, n_next = ((pairs.sum(axis=0) + 1e-9) for pairs in (steps == 0, steps > 0))
    lead = (agree & (steps == 0)).sum(axis=0) / n_same - (agree & (steps > 0)).sum(axis=0) / n_next
    chance = np.sqrt(0.25 / n_same + 0.25 / n_next)
    return whole[(n_next >= MIN_VALUES) & (lead > 0.08 + 4 * chance)]
