"""Where a row starts when no field names its specialist: by the most informative feature."""

from dataclasses import dataclass, field

import numpy as np

from billhook.arrays import Doubles, Floats, Ints
from billhook.core.storage.tags import stored
from billhook.policies.gdl import Split

_LOPSIDED = 0.8


@stored("cut")
@dataclass
class Cut:
    """Rows of `colour` above the first of `cuts` go to the next unused colours."""

    colour: int
    feature: int
    cuts: Doubles


@stored("partition")
@dataclass
class Partition:
    """Immutable. A feature with too few values, such as a word, leaves specialists over, so the
    largest part is then cut again."""

    cuts: list[Cut] = field(default_factory=list)

    @classmethod
    def fit(cls, x: Floats, y: Ints, n_specialists: int) -> Partition:
        partition = cls()
        while (spare := n_specialists - 1 - sum(len(cut.cuts) for cut in partition.cuts)) > 0:
            colours = partition.colours(x, np.full(len(x), -1))
            largest = int(np.bincount(colours).argmax())
            part, labels = x[colours == largest], y[colours == largest]
            usual = np.sort(part, axis=0)[len(part) // 2]
            even = np.flatnonzero((part == usual).mean(axis=0) <= _LOPSIDED)
            split = Split.fit(part[:, even], labels, spare + 1) if len(even) else None
            if split is None or not len(split.cuts):
                break
            partition.cuts.append(Cut(largest, int(even[split.feature]), split.cuts))
        return partition

    def colours(self, x: Floats, origins: Ints) -> Ints:
        """Return `origins`, with a colour wherever they are -1."""
        colours, used = np.zeros(len(x), np.int64), 0
        for cut in self.cuts:
            parts = Split(cut.feature, cut.cuts).colours(x)
            colours = np.where((colours == cut.colour) & (parts > 0), used + parts, colours)
            used += len(cut.cuts)
        return np.where(origins >= 0, origins, colours)
