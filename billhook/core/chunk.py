"""Labelled records on their way to a model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from billhook.core.batch import Batch, joined
from billhook.core.kernel import Doubles, Ints


@dataclass
class Chunk:
    batch: Batch
    y: Ints
    w: Doubles
    """Sample weights as given, all above 0."""
    origins: Ints
    """The specialist that each record's field names, or -1."""

    def __len__(self) -> int:
        return len(self.y)

    def slice(self, first: int, stop: int) -> "Chunk":
        if stop - first == len(self):
            return self
        rows = np.arange(first, stop)
        return Chunk(self.batch.slice(first, stop), self.y[rows], self.w[rows], self.origins[rows])

    @classmethod
    def join(cls, parts: Sequence["Chunk"]) -> "Chunk":
        if len(parts) == 1:
            return parts[0]
        return cls(
            joined([part.batch for part in parts]),
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.w for part in parts]),
            np.concatenate([part.origins for part in parts]),
        )
