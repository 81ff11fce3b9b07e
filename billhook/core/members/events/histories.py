"""What is known of each value of a field, such as a card or a merchant, from the labels so far.

The same table holds the weights of a sparse linear model over those values and pairs of them. It
is a `token_table`, so it has a bounded size and drops the rarest values when it is crowded.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from billhook.arrays import Bools, Doubles, Floats, Keys, empty
from billhook.core.members.text.token_table import WAYS, claim, find, rehash
from billhook.core.storage.tags import check_shape, check_that, stored
from billhook.jit.compile import brief_kernel, exact_kernel

N_FACTS = 4
"""A history gives the value's lift, its share of all records, the labels since it was last seen,
and how far its last few labels were above the base rate."""

MIN_SLOTS, MAX_SLOTS = 2**10, 2**18
ROOM = 2

PRIOR_ROWS = 1.0
"""A lift is smoothed as if the value had also had this many rare rows, at the base rate."""

RECENT_SHARE = 0.15
"""The weight of a value's newest label in its recent rate."""

RATE, PRIOR_SQUARES = 0.05, 0.1
"""AdaGrad's step, and where its sum of squared gradients starts."""

_USUAL, _RARE, _RECENT, _SQUARES, _WEIGHT, _SEEN_AT = range(6)
_CLOCK = 2
_NEVER = 1e12


@stored("histories")
@dataclass
class Histories:
    """Values come as (rows, values) of keys, with 0 where a row has none."""

    keys: Keys = field(default_factory=lambda: np.zeros(MIN_SLOTS, np.uint32))
    cells: Floats = empty(np.float32, MIN_SLOTS, 6)
    totals: Doubles = field(default_factory=lambda: np.array([0.5, 0.5, 0]))
    """The weight of the usual rows and of the rare ones, and how many labels there have been."""

    @property
    def log_odds(self) -> float:
        return math.log(self.totals[_RARE] / self.totals[_USUAL])

    def read(self, values: Keys, n_histories: int) -> tuple[Floats, Floats]:
        """Return the facts about each row's first `n_histories` values, side by side, and the
        linear model's log-odds."""
        facts = np.empty((len(values), N_FACTS * n_histories), np.float32)
        scores = np.empty(len(values), np.float32)
        _read(self.keys, self.cells, self.totals, values, facts, scores)
        return facts, scores

    def learn(self, values: Keys, is_rare: Bools, w: Floats) -> Floats:
        """Return each row's gradient, which `forget` needs."""
        pushes = np.empty(len(w), np.float32)
        _learn(self.keys, self.cells, self.totals, values, is_rare, w, pushes)
        return pushes

    def forget(self, values: Keys, is_rare: bool, weight: float, push: float) -> None:
        """Take back one row's counts, and step back along its gradient."""
        _undo(self.keys, self.cells, self.totals, values, int(is_rare), weight, push)

    def make_room(self, n_values: int) -> None:
        """Grow the table for this many new values."""
        if len(self.keys) == MAX_SLOTS:
            return
        wanted = ROOM * (int(np.count_nonzero(self.keys)) + n_values)
        if (n_slots := min(MAX_SLOTS, 1 << wanted.bit_length())) > len(self.keys):
            keys, cells = np.zeros(n_slots, np.uint32), np.zeros((n_slots, 6), np.float32)
            rehash(self.keys, self.cells, keys, cells)
            self.keys, self.cells = keys, cells

    def copy(self) -> Histories:
        return replace(self, **{name: array.copy() for name, array in vars(self).items()})

    def check(self) -> None:
        n_slots = len(self.keys)
        check_that(n_slots >= WAYS and n_slots.bit_count() == 1)
        check_shape(self.keys, n_slots)
        check_shape(self.cells, n_slots, 6)
        check_shape(self.totals, 3)
        check_that((self.totals[:_CLOCK] > 0).all())


@brief_kernel
def _read(
    keys: Keys, cells: Floats, totals: Doubles, values: Keys, facts: Floats, scores: Floats
) -> None:
    odds, weight = totals[_RARE] / totals[_USUAL], totals[_RARE] + totals[_USUAL]
    for r in range(len(values)):
        score = np.log(odds)
        for j in range(values.shape[1]):
            slot = find(keys, values[r, j]) if values[r, j] else -1
            score += cells[slot, _WEIGHT] if slot >= 0 else 0.0
            at = N_FACTS * j
            if at >= facts.shape[1]:
                continue
            if slot < 0:
                facts[r, at], facts[r, at + 1] = 0, 0 if values[r, j] else np.nan
                facts[r, at + 2], facts[r, at + 3] = _NEVER, 0
                continue
            usual, rare = cells[slot, _USUAL], cells[slot, _RARE]
            facts[r, at] = (rare + PRIOR_ROWS) / (usual * odds + PRIOR_ROWS)
            facts[r, at + 1] = (usual + rare) / weight
            facts[r, at + 2] = totals[_CLOCK] - cells[slot, _SEEN_AT]
            facts[r, at + 3] = cells[slot, _RECENT]
        scores[r] = score


@exact_kernel
def _learn(
    keys: Keys,
    cells: Floats,
    totals: Doubles,
    values: Keys,
    is_rare: Bools,
    w: Floats,
    pushes: Floats,
) -> None:
    slots = np.empty(values.shape[1], np.int64)
    for r in range(len(values)):
        odds, label, n = totals[_RARE] / totals[_USUAL], int(is_rare[r]), 0
        score = 0.0
        for value in values[r]:
            if value:
                slot = find(keys, value)
                slots[n] = slot if slot >= 0 else claim(keys, cells, value)
                score += cells[slots[n], _WEIGHT]
                n += 1
        push = pushes[r] = w[r] * (label - odds / (odds + np.exp(-score)))
        totals[label] += w[r]
        totals[_CLOCK] += 1
        surprise, share = label - odds / (1 + odds), RECENT_SHARE * min(w[r], 1)
        for slot in slots[:n]:
            cells[slot, label] += w[r]
            cells[slot, _SEEN_AT] = totals[_CLOCK]
            cells[slot, _RECENT] += share * (surprise - cells[slot, _RECENT])
            cells[slot, _SQUARES] += push * push
            cells[slot, _WEIGHT] += RATE * push / np.sqrt(cells[slot, _SQUARES] + PRIOR_SQUARES)


@exact_kernel
def _undo(
    keys: Keys, cells: Floats, totals: Doubles, values: Keys, label: int, weight: float, push: float
) -> None:
    totals[label] = max(totals[label] - weight, 0.5)
    for value in values:
        slot = find(keys, value) if value else -1
        if slot >= 0:
            cells[slot, label] = max(cells[slot, label] - weight, 0)
            cells[slot, _RECENT] *= cells[slot, _RARE] > 0 or not label
            squares = max(cells[slot, _SQUARES], push * push)
            cells[slot, _WEIGHT] -= RATE * push / np.sqrt(squares + PRIOR_SQUARES)
            cells[slot, _SQUARES] = squares - push * push
