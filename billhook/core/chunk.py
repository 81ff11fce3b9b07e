"""Labelled records on their way to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from billhook.core.batch import Batch, joined
from billhook.core.kernel import Doubles, Ints
from billhook.core.labels import Label

CLASS, WEIGHT, ORIGIN, REPLACES, ANSWER, CHANCE = range(6)
"""The notes on a record: its class; its sample weight, above 0; the specialist that its field
names; the class that it corrects; and the class and the true class's probability as served."""

NONE, NOT_SERVED = -1, -2
NO_PAST = (NONE, NOT_SERVED, 0.0)


class Past(NamedTuple):
    """What happened to a record before its label came."""

    answer: Label | None
    """The label that was served for it. The model's reported error then goes by this."""
    probabilities: Mapping[Label, float]
    replaces: Label | None = None
    """An earlier label of this record that was learned, and is now known to be wrong."""


@dataclass
class Chunk:
    batch: Batch
    notes: Doubles
    """(records, 6)."""

    def __len__(self) -> int:
        return len(self.notes)

    def column(self, note: int) -> Ints:
        return self.notes[:, note].astype(np.int64)

    def slice(self, first: int, stop: int) -> "Chunk":
        if stop - first == len(self.notes):
            return self
        return Chunk(self.batch.slice(first, stop), self.notes[first:stop].copy())

    @classmethod
    def join(cls, parts: Sequence["Chunk"]) -> "Chunk":
        if len(parts) == 1:
            return parts[0]
        notes = np.concatenate([part.notes for part in parts])
        return cls(joined([part.batch for part in parts]), notes)
