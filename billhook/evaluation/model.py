"""The model as a learner to measure, and where in the stream it saw drift."""

from dataclasses import asdict

import numpy as np

from billhook.core.classifier import Classifier
from billhook.core.settings import ModelSettings, VerdictRule
from billhook.errors import BadRecord
from billhook.evaluation.blocks import Block
from billhook.evaluation.protocol import Answers

_LABELS_BETWEEN_MARKS = 100
_LABELS_BETWEEN_REPORTS = 5_000


class MeasuredModel:
    """Raises `BadRecord` if a record is refused, since the error would then mean little."""

    def __init__(self, settings: ModelSettings, rule: VerdictRule | None = None) -> None:
        """Without a `rule`, the answer is the likeliest class."""
        self.classifier, self._rule = Classifier(**asdict(settings)), rule
        self._marks = [(0, 0)]
        """(labels this model had learned, position in the stream). Tenants share a stream."""
        self._latest = (0, 0)
        self._reported_at = 0
        self._drifted_at: set[int] = set()

    def predict(self, block: Block) -> Answers:
        live, x = self.classifier.lend(), block.features
        p = live.probabilities(x) if isinstance(x, list) else live.frame(x)
        return Answers(live.classes, p, live.decide(p, self._rule) if self._rule else None)

    def learn(self, block: Block) -> None:
        if not isinstance(block.features, list):
            self.classifier.learn_many(block.features, block.labels, block.weights)
        elif refused := self.classifier.learn_records(block.features, block.labels, block.weights):
            raise BadRecord(refused[0].reason)

    def mark(self, position: int) -> None:
        """Note that the stream has been taught up to `position`."""
        learned = self.classifier.learned
        self._latest = (learned, position)
        if learned >= self._marks[-1][0] + _LABELS_BETWEEN_MARKS:
            self._marks.append(self._latest)
        if learned >= self._reported_at + _LABELS_BETWEEN_REPORTS:
            self._collect_drifts()  # A report holds only the latest ones.

    def drifts(self) -> list[int]:
        """The position in the stream of each record whose label raised the alarm."""
        self._collect_drifts()
        learned, positions = zip(*self._marks, self._latest, strict=True)
        return [round(at) for at in np.interp(sorted(self._drifted_at), learned, positions)]

    def _collect_drifts(self) -> None:
        self._reported_at = self.classifier.learned
        self._drifted_at.update(self.classifier.report().drifted_at)
