"""What each label did to a scorer's weights, so that it can be undone long afterwards."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from billhook.arrays import Floats, Ints, empty, widened
from billhook.core.storage.tags import check_range, check_shape, stored

MAX_ENTRIES, MAX_CELLS = 20_000, 400_000
"""The latest labels that are kept; fewer, for a model of many classes."""


class Entry(NamedTuple):
    added: float
    """What the label added to its tokens' counts."""
    push: Floats
    """For each class, how far it moved its tokens' weights."""


@stored("ledger")
@dataclass
class Ledger:
    """Immutable. Entries are oldest first."""

    fingerprints: Ints = empty(np.int64)
    y: Ints = empty(np.int64)
    counts: Floats = empty(np.float32)
    pushes: Floats = empty(np.float32, 0, 1)

    def resized(self, n_classes: int) -> Ledger:
        return replace(self, pushes=widened(self.pushes, n_classes))

    def plus(self, later: Ledger) -> Ledger:
        room = min(MAX_ENTRIES, MAX_CELLS // self.pushes.shape[1])
        pairs = zip(vars(self).values(), vars(later).values(), strict=True)
        return Ledger(*(np.concatenate(pair)[-room:] for pair in pairs))

    def without(self, fingerprint: int, label: int) -> tuple[Ledger, Entry | None]:
        """Return the ledger without its newest such entry, and that entry."""
        for place in np.flatnonzero((self.fingerprints == fingerprint) & (self.y == label))[-1:]:
            rest = Ledger(*(np.delete(column, place, axis=0) for column in vars(self).values()))
            return rest, Entry(float(self.counts[place]), self.pushes[place])
        return self, None

    def check(self, n_classes: int) -> None:
        check_range(self.y, n_classes)
        check_shape(self.fingerprints, len(self.y))
        check_shape(self.counts, len(self.y))
        check_shape(self.pushes, len(self.y), n_classes)
