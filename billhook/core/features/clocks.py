"""The age of a timestamp. A model has no clock, so "now" is the latest time in the field."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from billhook.arrays import Floats, Ints, Keys, empty
from billhook.core.data.batch import Batch
from billhook.core.features.derived import AGE, UTC_HOUR, WEEKDAY, gap_key
from billhook.core.features.keys import KEY_BITS
from billhook.core.storage.tags import check_shape, stored

SETBACK = 0.02
"""A clock that is ahead of a whole chunk falls back by this share of its lead."""


def age_columns(keys: Keys) -> Ints:
    """Return the columns that hold an age, which are known by the weekday beside them."""
    return np.flatnonzero(np.isin(keys - np.uint32(AGE) + np.uint32(WEEKDAY), keys))


def keys_with_parts(key: int, times: Sequence[int]) -> list[int]:
    """Return a field's key, and those of the numbers that may be derived from it."""
    gaps = [gap_key(min(key, other), max(key, other)) for other in times if key in times]
    return [(key + part) & KEY_BITS for part in (0, UTC_HOUR, WEEKDAY, AGE)] + gaps


@stored("clocks")
@dataclass
class Clocks:
    """Immutable. For each of `keys`, the present in days since 2025."""

    keys: Keys = empty(np.uint32)
    days: Floats = empty(np.float32)

    def of(self, keys: Keys) -> Floats:
        """A field with no clock yet is at minus infinity, so that all its ages are 0."""
        days = dict(zip(self.keys.tolist(), self.days.tolist(), strict=True))
        return np.array([days.get(key, -np.inf) for key in keys.tolist()], np.float32)

    def after(self, batch: Batch, keys: Keys) -> Clocks:
        """Go by each field's second latest time, so that one mistyped date moves nothing."""
        days = self.of(keys)
        for place, key in enumerate(keys):
            if len(latest := np.sort(batch.numbers[batch.fields == key])[-2:]):
                lead = max(0, days[place] - latest[0])
                days[place] = latest[0] + (1 - SETBACK) * lead
        return Clocks(keys, days)

    def check(self) -> None:
        check_shape(self.days, len(self.keys))
