"""A model as it stood at one moment, for answering on other threads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from billhook.core.batch import Batch
from billhook.core.bench import Bench
from billhook.core.features import Features, encode
from billhook.core.frames import PIECE_ROWS
from billhook.core.kernel import Doubles
from billhook.core.labels import Label
from billhook.core.schema import Schema


@dataclass(frozen=True)
class Snapshot:
    classes: tuple[Label, ...]
    schema: Schema
    bench: Bench | None
    """None before the first label."""

    def probabilities(self, records: Sequence[Features]) -> Doubles:
        """Return (records, classes). Raises `BadRecord` for a record past a limit."""
        if len(records) <= PIECE_ROWS:
            return self.answer(encode(records))
        firsts = range(0, len(records), PIECE_ROWS)
        return np.concatenate([self.probabilities(records[i : i + PIECE_ROWS]) for i in firsts])

    def answer(self, batch: Batch) -> Doubles:
        if self.bench is None:
            return np.zeros((len(batch), 0))
        return self.bench.probabilities(self.schema.lay_out(batch))
