"""A model as it stood at one moment, for answering on other threads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from billhook.arrays import Doubles, Ints
from billhook.core.data.batch import Batch
from billhook.core.data.labels import Label, label_key
from billhook.core.features.encode import Features, encode
from billhook.core.features.frames import PIECE_ROWS, Reader, frame_batches
from billhook.core.features.schema import Schema
from billhook.core.gdl.predictor import Predictor
from billhook.core.settings import Budget
from billhook.core.sharing import OFFERS, Loans
from billhook.core.threshold import ScoredAnswers


@dataclass(frozen=True)
class Snapshot:
    classes: tuple[Label, ...]
    schema: Schema
    predictor: Predictor | None
    """None before the first label."""
    answers: ScoredAnswers
    loans: Loans | None
    abstention: str
    """Why the model cannot name a label yet; empty if it can."""
    lenders: Mapping[str, "Snapshot"] = field(default_factory=dict)

    def borrowing(self, lenders: Mapping[str, "Snapshot"]) -> "Snapshot":
        """Return a snapshot that also uses what it has chosen to borrow from these tenants."""
        return replace(self, lenders=lenders)

    def wanted_lenders(self) -> list[str]:
        """Return the tenants whose members have a say in its answers."""
        shares = self.loans.by_lender() if self.loans else {}
        return [name for name, weights in shares.items() if weights.any()]

    def probabilities(self, records: Sequence[Features], read: Reader = encode) -> Doubles:
        """Return (records, classes). Raises `BadRecord` for a record past a limit."""
        if len(records := list(records)) <= PIECE_ROWS:
            return self.answer(read(records))
        firsts = range(0, len(records), PIECE_ROWS)
        return np.concatenate([self.probabilities(records[i : i + PIECE_ROWS]) for i in firsts])

    def frame(self, frame: pd.DataFrame, read: Reader = encode) -> Doubles:
        """Return `probabilities` of a frame's rows."""
        pieces = map(self.answer, frame_batches(frame, read))
        return np.concatenate([np.zeros((0, len(self.classes))), *pieces])

    def choose(self, batch: Batch, budget: Budget) -> Ints:
        """Return what `decide` would; sooner, where the probabilities themselves are not needed."""
        if self.predictor is None or self.abstention or self.lenders or budget.max_false_positives:
            return self.decide(self.answer(batch), budget)
        return self.predictor.likeliest(self.schema.lay_out(batch))

    def decide(self, p: Doubles, budget: Budget) -> Ints:
        """Return the place in `classes` of each row's label, or -1 while the model abstains."""
        if self.abstention:
            return np.full(len(p), -1)
        best = p.argmax(1)
        if budget.max_false_positives and (good := self.place_of(budget.good_label)) >= 0:
            best[p[:, good] >= self.answers.cutoff(good, budget.max_false_positives)] = good
        return best

    def place_of(self, label: Label) -> int:
        """Return the place in `classes` of the class that `label` spells, or -1."""
        keys = list(map(label_key, self.classes))
        return keys.index(key) if (key := label_key(label)) in keys else -1

    def answer(self, batch: Batch) -> Doubles:
        """Return `probabilities` of records that have been read."""
        if self.predictor is None:
            return np.zeros((len(batch), 0))
        own = p = self.predictor.probabilities(self.schema.lay_out(batch))
        for name, weights in self.loans.by_lender().items() if self.loans else ():
            if name in self.lenders and weights.any():
                offers = self.lenders[name].offers(batch, self.classes)
                p = p + (weights[:, None, None] * (offers - own)).sum(axis=0)
        return p

    def offers(self, batch: Batch, classes: Sequence[Label]) -> Doubles:
        """Return (`OFFERS`, records, classes) for another tenant, in the order of its `classes`."""
        p = np.full((len(OFFERS), len(batch), len(classes)), 1e-6)
        places = np.array([self.place_of(label) for label in classes])
        if self.predictor:
            mine = self.predictor.by_kind(self.schema.lay_out(batch), OFFERS)
            p[:, :, places >= 0] += mine[:, :, places[places >= 0]]
        return p / p.sum(axis=2, keepdims=True)
