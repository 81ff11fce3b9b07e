"""A linear SVM that refits remembered messages after each label. It leads a text model.

Labels from mail users are few, biased toward mistakes and sometimes wrong. The SVM is steady under
them because each label's influence is capped, and because the messages that it remembers hold their
ground: its weights depend on which messages it has, and hardly on their order or their mix.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from billhook.arrays import Bools, Doubles, Floats, Ints, empty, widened
from billhook.core.data.batch import Examples, Rows
from billhook.core.members.base import Context, Enrol, Kind
from billhook.core.members.text import dual
from billhook.core.members.text.memory import (
    CLASS,
    COUNT,
    FIRST_MARGIN,
    IS_IMPLIED,
    IS_SAMPLED,
    MARGIN,
    NORM,
    WEIGHT,
    Memory,
)
from billhook.core.members.text.scorers import Scorers
from billhook.core.members.text.scoring import LINEAR_BIAS
from billhook.core.settings import ModelSettings
from billhook.core.storage.tags import check_shape, check_that, stored

BAYES_SHARPNESS = 0.25

LATEST_LABELS = 100
"""A chunk is judged with the labels before it, if it has fewer than this."""
EASY_SHARE = 0.15
"""In a fair sample of a class that the SVM has mastered, at least this share of the labels are
easy: beyond the margin when they come. Among reported mistakes hardly any are."""
RIGHT_SHARE = 0.15
"""After a drift nothing is easy. The labels are still a fair sample if, for each of two classes,
this share of them all were answered rightly as that class."""
MASTERY_SHARE, MASTERY_LABELS = 0.4, 10
"""A class is mastered once its latest labels have had this share of easy ones, and this many."""

NEW_TOKENS = 6
"""Room is made in the table for one in this many of a chunk's tokens."""

UNDO_VISITS = 100
"""Visits that repair the taking back of a label, for each unit of its multiplier."""


class Fit(NamedTuple):
    answers: Floats
    """(members, rows, classes), from just before each row was learned."""
    is_sample: bool
    """Whether the chunk looks like a fair sample of the stream, as the other members need."""


@stored("svm")
@dataclass
class Svm(Scorers):
    kinds = (Kind("svm", ridge=0.04), Scorers.kinds[1])

    memory: Memory = field(default_factory=Memory)
    n_labels: Doubles = empty(np.float64, 1)
    """Each class's labels so far, by which its messages age. A light one counts for less."""
    progress: Doubles = empty(np.float64, 2)
    """How far the visits have got, as `dual` describes."""
    is_mastered: Bools = empty(np.bool_, 1)

    @classmethod
    def start(cls, settings: ModelSettings, has_tokens: bool, enrol: Enrol) -> None:
        """It takes the place of the online scorers, once the records prove to be text."""

    @classmethod
    def in_place_of(cls, scorers: Scorers) -> Self:
        svm = cls(scorers.indices, sharpness=np.array([BAYES_SHARPNESS]))
        svm.resize(0, scorers.n_classes)
        return svm

    def as_scorers(self) -> Scorers:
        """Return online scorers that have learned what this remembers."""
        scorers, memory = Scorers(self.indices), self.memory
        scorers.resize(0, self.n_classes)
        scorers.make_room(int(memory.starts[-1]) // 2)
        weights = memory.notes[:, WEIGHT].astype(np.float32)
        scorers.learn_rows(memory.rows(), memory.classes(), weights, memory.fingerprints)
        return scorers

    def resize(self, n_columns: int, n_classes: int) -> None:
        super().resize(n_columns, n_classes)
        self.memory.resize(n_classes)
        self.n_labels = widened(self.n_labels, n_classes)
        self.is_mastered = widened(self.is_mastered, n_classes)

    def predict(self, rows: Rows, out: Floats) -> None:
        dual.predict(*self._arrays(), rows.token_starts, rows.tokens, out)

    def follow(self, rows: Rows, y: Ints, w: Floats) -> Floats:
        self.memory.add(rows, y, w)
        self.memory.notes[len(self.memory) - len(y) :, IS_SAMPLED] = ~self.is_mastered[y]
        return self._refit(len(y))

    def _refit(self, n_new: int) -> Floats:
        out, memory = np.empty((2, n_new, self.n_classes), np.float32), self.memory
        messages = (memory.starts, memory.settled, memory.recent, memory.notes, memory.pushes)
        dual.refit(*self._arrays(), *messages, self.n_labels, self.progress, out)
        return out

    def fit(self, examples: Examples) -> Fit:
        """Learn a chunk, before the other members are shown it."""
        self.make_room(len(examples.rows.tokens) // NEW_TOKENS)
        answers, memory = self.follow(*examples[:3]), self.memory
        memory.fingerprints[-len(examples.y) :] = examples.fingerprints
        notes = memory.notes[-len(examples.y) :]
        notes[:, IS_IMPLIED], notes[examples.is_dispute, FIRST_MARGIN] = examples.is_implied, 0
        is_sampled = self._sampled_classes(max(len(notes), LATEST_LABELS))
        notes[:, IS_SAMPLED] = is_sampled[examples.y] & ~examples.is_implied
        if entries := memory.trim():
            self.ledger = self.ledger.plus(entries)
        n_wanted = min(2, int(self.is_mastered.sum()))
        has_classes = int((is_sampled & self.is_mastered).sum()) >= n_wanted
        return Fit(answers, has_classes and not examples.is_implied.any())

    def _sampled_classes(self, n_latest: int) -> Bools:
        """Mark the classes whose latest true labels look like a fair sample."""
        notes = self.memory.notes[-n_latest:]
        notes = notes[notes[:, IS_IMPLIED] == 0]
        y = notes[:, CLASS].astype(np.int64)
        n_labels = np.bincount(y, minlength=self.n_classes)
        n_easy = np.bincount(y, notes[:, FIRST_MARGIN] >= 1, self.n_classes)
        is_often_right = np.bincount(y, notes[:, FIRST_MARGIN] > 0, self.n_classes) > (
            RIGHT_SHARE * n_latest
        )
        self.is_mastered = self.is_mastered | (
            n_easy >= np.maximum(MASTERY_SHARE * n_labels, MASTERY_LABELS)
        )
        is_fair = is_often_right & (is_often_right.sum() > 1)
        return ~self.is_mastered | (n_easy > EASY_SHARE * n_labels) | is_fair

    def learn(self, context: Context) -> None:
        """The chunk has been learned in `fit`."""

    def forget(self, row: Rows, fingerprint: int, label: int) -> None:
        memory = self.memory
        found = (memory.fingerprints == fingerprint) & (memory.notes[:, CLASS] == label)
        if found.any():
            place = found.nonzero()[0][-1]
            count, norm = memory.notes[place, [COUNT, NORM]].tolist()
            push = memory.pushes[place]
            self.classes[LINEAR_BIAS] -= dual.BIAS * norm * push
            self.progress[dual.CREDIT] += UNDO_VISITS * 2 * norm * push[label]
            memory.keep(np.arange(len(memory)) != place)
        else:
            self.ledger, entry = self.ledger.without(fingerprint, label)
            if entry is None:
                return
            count, push = entry
            self.progress[dual.CREDIT] += UNDO_VISITS
        if count:
            dual.undo(self.keys, self.cells, self.classes, row.tokens, label, count, push)
        self._refit(0)

    def margins(self, label: int) -> tuple[Doubles, Doubles]:
        """Return how far ahead the other messages put each sampled message: those of this class,
        and the rest."""
        notes = self.memory.notes
        y, margins = notes[:, [CLASS, MARGIN]][notes[:, IS_SAMPLED] > 0].T
        return margins[y == label], margins[y != label]

    def copy(self) -> Self:
        n_labels, progress = self.n_labels.copy(), self.progress.copy()
        return replace(
            super().copy(), memory=self.memory.copy(), n_labels=n_labels, progress=progress
        )

    def check(self, n_columns: int, n_classes: int) -> None:
        super().check(n_columns, n_classes)
        self.memory.check(n_classes)
        check_shape(self.is_mastered, n_classes)
        check_shape(self.n_labels, n_classes)
        check_shape(self.progress, 2)
        check_that(((self.progress >= 0) & (self.progress < 2**53)).all())
