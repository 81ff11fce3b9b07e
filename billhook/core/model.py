"""All that a classifier has learned, and how records are cut into chunks.

The pools change only when a chunk closes, and chunks are cut by count, so batching cannot change
the model. Answers come from a copy of the voters that also follows the unfinished chunk.
"""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random

import numpy as np

from billhook.arrays import Doubles, Ints
from billhook.core.data.batch import Batch, Examples, Rows
from billhook.core.data.chunk import (
    CLASS,
    IS_IMPLIED,
    IS_SCORED,
    NONE,
    ORIGIN,
    REPLACES,
    TRUST,
    Chunk,
)
from billhook.core.data.labels import Classes
from billhook.core.ensemble.calibration import UNCALIBRATED
from billhook.core.ensemble.voting import combine
from billhook.core.features.keys import KEY_BITS, Roles, shared_roles
from billhook.core.features.schema import Schema
from billhook.core.features.selection import COUNT_ROWS, ColumnSelector, coded_columns, with_scores
from billhook.core.features.text_detector import TextDetector
from billhook.core.gdl.mixture import Mixture
from billhook.core.gdl.predictor import Predictor
from billhook.core.mailboxes.mailboxes import Mailboxes
from billhook.core.report.history import History
from billhook.core.report.names import AskedFields, FieldNames
from billhook.core.report.ranking import RankedAnswers
from billhook.core.report.samples import Sample, Samples
from billhook.core.report.types import Observer
from billhook.core.settings import ModelSettings, VerdictRule, field_names
from billhook.core.sharing import Loans
from billhook.core.snapshot import Names, Snapshot
from billhook.core.storage.tags import check_that, stored
from billhook.core.verdict.scored_answers import ScoredAnswers, sampled_classes

_WEIGHT_ROWS = 2_000
"""The usual sample weight follows about this many rows."""
_CODE_ROWS = 2_000
"""Codes are looked for among this many of the latest rows."""
_KNOWN_ROWS = 20
"""A class's answers count toward a budget once it has had this many rows."""
_SAMPLE_ROWS = 100
"""Whether a class's answers are a fair sample goes by at least this many of the latest labels."""
_PATIENCE_ROWS = 100
"""Until this many labels, a budget's good label may simply not have come yet."""
IMPLIED_PER_LABEL, IMPLIED_AHEAD = 20, 1_000
"""Each true label allows this many implied ones, and so many may be saved up. When true labels
stop, the model therefore stops learning its own answers."""


@stored("model")
@dataclass
class Model:
    settings: ModelSettings
    mixture: Mixture
    classes: Classes = field(default_factory=Classes)
    schema: Schema = field(default_factory=Schema)
    selector: ColumnSelector = field(default_factory=ColumnSelector)
    text_detector: TextDetector = field(default_factory=TextDetector)
    history: History = field(default_factory=History)
    rule: VerdictRule = field(default_factory=VerdictRule.likeliest)
    """The library's. The daemon brings its own."""
    mailboxes: Mailboxes = field(default_factory=Mailboxes)
    answers: ScoredAnswers = field(default_factory=ScoredAnswers)
    loans: Loans | None = None
    origins: list[int] = field(default_factory=list)
    """Keys of the first values of the specialist field. Each has a specialist to itself."""
    unfinished: list[Chunk] = field(default_factory=list)
    closed_rows: int = 0
    closed_classes: int = 0
    """Classes that members know. `classes` runs ahead of it while a batch is being learned."""
    next_code_check: int = 200
    weightless_rows: int = 0
    implied_allowance: int = 0
    is_sample: bool = True
    """False if a text model took its last chunk for reports."""
    usual_weight: float = 1.0
    """Members see weights divided by this, so that only proportions matter."""
    categories: list[str] = field(default_factory=list)
    """Fields that a frame has declared to be categories, beside those in the settings."""
    reads_amounts: bool = True
    """False for a model of format 1, which learned "$5", "0,5" and "31.01.2025" as categories."""
    ranked: RankedAnswers = field(default_factory=RankedAnswers)
    samples: Samples = field(default_factory=Samples)
    names: FieldNames = field(default_factory=FieldNames)

    @classmethod
    def new(cls, settings: ModelSettings) -> Model:
        return cls(settings, Mixture.new(settings))

    def __post_init__(self) -> None:
        self._open_rows = sum(map(len, self.unfinished))
        self._live: Snapshot | None = None
        self._settled: Predictor | None = None
        self._followed = 0
        self.lenders: Callable[[], Mapping[str, Snapshot]] | None = None
        self.roles, self.asked = self._roles(), AskedFields()

    def _roles(self) -> Roles:
        categories = *field_names(self.settings.categories), *self.categories
        ignored, date_order = field_names(self.settings.ignore), self.settings.date_order
        return shared_roles(ignored, categories, self.reads_amounts, date_order)

    def add_categories(self, names: Sequence[str]) -> None:
        """A field already learned as a number stays one, or what was learned would be lost."""
        for name in names:
            key = self.roles.key(name)
            if key <= KEY_BITS and key not in self.schema.keys:
                self.categories.append(name)
                self.roles = self._roles()
                self._drop_views()

    @property
    def learned(self) -> int:
        return self.closed_rows + self._open_rows + self.weightless_rows

    def borrow_from(self, lenders: Callable[[], Mapping[str, Snapshot]] | None) -> None:
        self.lenders = lenders

    def count_weightless(self) -> None:
        """Count a label that is in no chunk: it has weight 0, or was taken back at once."""
        self.weightless_rows += 1

    def specialist_for(self, key: int) -> int:
        """Return where rows with this value of the specialist field start."""
        if key not in self.origins and len(self.origins) < self.settings.specialists:
            self.origins.append(key)
        if key in self.origins:
            return self.origins.index(key)
        return (key >> 2) % self.settings.specialists

    def learn(self, records: Chunk, mailboxes: Names, observer: Observer, has_pasts: bool) -> None:
        """Learn the records in order, each after taking back the label that it replaces."""
        first, notes = 0, records.notes
        for place in records.taking_back() if has_pasts else ():
            self._append(
                records.slice(first, place), mailboxes and mailboxes[first:place], observer
            )
            record, label = records.batch.slice(place, place + 1), int(notes[place, REPLACES])
            self._forget(record, label)
            if mailboxes and (name := mailboxes[place]) and not notes[place, IS_IMPLIED]:
                is_withdrawal = notes[place, CLASS] == NONE
                self.mailboxes.forget(name, int(record.fingerprints()[0]), label, is_withdrawal)
            first = place + int(notes[place, CLASS] == NONE)
        self._append(records.slice(first, len(notes)), mailboxes and mailboxes[first:], observer)

    def _forget(self, record: Batch, label: int) -> None:
        """Take back the latest such label, from the unfinished chunk or else from the members."""
        [fingerprint] = record.fingerprints()
        self._drop_views()
        if self.unfinished:
            self.unfinished = [chunk := Chunk.join(self.unfinished)]
            found = (chunk.batch.fingerprints() == fingerprint) & (chunk.column(CLASS) == label)
            if found.any():
                rest = chunk.without(int(found.nonzero()[0][-1]))
                self.unfinished, self._open_rows = [rest] if len(rest) else [], len(rest)
                return self.count_weightless()
        if label != NONE:
            self.mixture.forget(self.schema.lay_out(record), fingerprint, label)

    def _append(self, records: Chunk, mailboxes: Names, observer: Observer) -> None:
        first, n_rows = 0, len(records.notes)
        while first < n_rows:
            stop = first + self.next_cut() - self.closed_rows - self._open_rows
            # A new class closes the chunk at once, so that the next answer can be that class.
            if len(self.classes.labels) > self.closed_classes and len(
                new := np.flatnonzero(records.notes[first:stop, CLASS] >= self.closed_classes)
            ):
                stop = first + int(new[0]) + 1
            piece = records.slice(first, min(stop, n_rows))
            if mailboxes and any(names := mailboxes[first:stop]):
                self._hear(piece, names)
            self.unfinished.append(piece)
            self._open_rows += len(piece)
            if stop <= n_rows:
                self._close(observer)
            first = stop

    def _hear(self, records: Chunk, names: Sequence[str | None]) -> None:
        """Note whose reports these are, and how far the site trusts each."""
        y, rows = records.column(CLASS), self.schema.lay_out(records.batch)
        said = self.settled_answers(records.batch).argmax(axis=1) if self.closed_rows else y
        examples, svm = records.examples(rows, self.usual_weight), self.mixture.largest().pool.svm
        records.notes[:, TRUST] = self.mailboxes.hear(names, examples, said != y, svm)

    def settled_answers(self, batch: Batch) -> Doubles:
        """Return the probabilities as of the last closed chunk, which no batching can change."""
        if self._settled is None:
            self._settled = self.mixture.predictor()
        return self._settled.probabilities(self.schema.lay_out(batch))

    def live(self) -> Snapshot:
        """Return the model as it stands. The result holds only until the next label."""
        if self._live is None:
            predictor = self.mixture.predictor() if self.closed_rows else None
            classes, loans = tuple(self.classes.labels), self.loans
            self._live = Snapshot(
                classes,
                self.schema,
                predictor,
                self.answers,
                loans,
                self._abstention(),
                self.mailboxes,
                self.roles,
                self.asked,
            )
        if self._followed < len(self.unfinished) and (predictor := self._live.predictor):
            if not self._followed:
                self._live = replace(self._live, predictor=(predictor := predictor.copy()))
            chunk = Chunk.join(self.unfinished[self._followed :])
            if chunk.notes[:, IS_IMPLIED].any():
                chunk = chunk.take(np.flatnonzero(chunk.notes[:, IS_IMPLIED] == 0).tolist())
            y, w = chunk.labels(self.usual_weight)
            predictor.follow(self.schema.lay_out(chunk.batch), y, w, chunk)
            self._followed = len(self.unfinished)
            self._live.rulings.clear()
        return self._live

    def _drop_views(self) -> None:
        self._live, self._settled, self._followed = None, None, 0

    def canonical(self) -> Model:
        """Return the same model with no trace of how its unfinished chunk was batched."""
        for piece in self.samples.pieces():
            piece.put_in_order()
        if not self.unfinished:
            return self
        chunk = Chunk.join(self.unfinished)
        return replace(self, unfinished=[replace(chunk, batch=chunk.batch.in_key_order())])

    def budget_problem(self, rule: VerdictRule) -> str:
        """Say why the rule's budget has no effect; "" if it has one, or may yet have."""
        if not rule.max_false_positives or self.learned < _PATIENCE_ROWS:
            return ""
        if self.classes.number_of(rule.good_label) >= 0:
            return ""
        return (
            f"max_false_positives has no effect: good_label={rule.good_label!r} is not among "
            f"the labels learned, {reprlib.repr(tuple(self.classes.labels))}"
        )

    def next_cut(self) -> int:
        """Return how many rows will have been closed when the unfinished chunk is full."""
        # The first chunk is cut at each power of two too, so that a few labels already count.
        size = self.settings.chunk_size
        if self.closed_rows < size:
            return min(size, 1 << self.closed_rows.bit_length())
        return (self.closed_rows // size + 1) * size

    def _abstention(self) -> str:
        if not self.closed_rows:
            return "no label has been learned yet"
        if len(self.classes) == 1 and self.text_detector.is_text:
            return "only one label has been seen so far; send examples of another"
        return ""

    def _close(self, observer: Observer) -> None:
        chunk, is_first = Chunk.join(self.unfinished), not self.closed_rows
        self.unfinished, self._open_rows = [], 0
        self._drop_views()
        self.closed_rows += len(chunk)
        if not len(chunk := self._within_allowance(chunk)):
            return
        share = min(1, len(chunk) / min(self.closed_rows, _WEIGHT_ROWS))
        self.usual_weight *= (
            (chunk.typical_weight() or self.usual_weight) / self.usual_weight
        ) ** share
        y = chunk.column(CLASS)
        self.closed_classes = max(self.closed_classes, max(y.tolist()) + 1)

        examples = chunk.examples(self._lay_out(chunk, y), self.usual_weight)
        dice = Random(self.settings.seed << 64 | self.closed_rows)
        calibration = self.mixture.calibration()
        p, pool_answers, drifted, self.is_sample = self.mixture.learn(
            examples, chunk.column(ORIGIN), dice, observer
        )
        p = self._borrow(chunk, examples, p, dice.getrandbits(62))
        if not is_first:
            self._keep_score(chunk, y, p, pool_answers)
        if (revised := self.mixture.calibration()) is not calibration:
            self.answers = self.answers.recalibrated(calibration, revised, self.closed_classes)
        self.samples.add(Sample(chunk.batch, y, self.closed_rows), self.history.seen)
        if drifted:
            self.history.add_drift(self.closed_rows)
            self.samples.note_drift()

    def _within_allowance(self, chunk: Chunk) -> Chunk:
        """Leave out the implied labels that true ones have not allowed."""
        is_implied = chunk.notes[:, IS_IMPLIED] > 0
        n_implied = int(np.count_nonzero(is_implied))
        allowed = self.implied_allowance + IMPLIED_PER_LABEL * (len(chunk) - n_implied)
        self.implied_allowance = min(max(0, allowed - n_implied), IMPLIED_AHEAD)
        if n_implied <= allowed:
            return chunk
        return chunk.take(np.flatnonzero(~is_implied | (is_implied.cumsum() <= allowed)).tolist())

    def _lay_out(self, chunk: Chunk, y: Ints) -> Rows:
        """Revise the columns for this chunk, and lay it out in them."""
        young = self.closed_rows < COUNT_ROWS
        self.schema, renamed = self.selector.revise(self.schema, chunk.batch, y, young)
        if self.settings.has_scorers and self.closed_rows >= self.next_code_check:
            self.next_code_check = self.closed_rows + min(self.closed_rows, 3 * _CODE_ROWS)
            window = self.mixture.ensembles[0].window
            slots = window.recent(_CODE_ROWS)
            self.schema = self.schema.with_codes(coded_columns(window.x[slots], window.y[slots]))
        rows = self.schema.lay_out(chunk.batch)
        if self.settings.has_scorers and (len(rows.tokens) or len(self.schema.score_columns)):
            schema = with_scores(self.schema, self.closed_classes)
            if schema is not self.schema:
                self.schema, rows = schema, schema.lay_out(chunk.batch)
        self.text_detector.watch(chunk.batch)
        self.mixture.prepare(self.schema, self.closed_classes, renamed, self.text_detector.is_text)
        self.schema = self.schema.with_clocks_after(chunk.batch)
        return rows

    def _borrow(self, chunk: Chunk, examples: Examples, own: Doubles, seed: int) -> Doubles:
        """Judge the lenders on this chunk. Return the answers that were given with their help."""
        if not (lenders := self.lenders() if self.lenders else {}):
            self.loans = None
            return own
        loans = (self.loans or Loans.new(self.settings.matrix_rows)).with_lenders(sorted(lenders))
        classes = self.classes.labels[: self.closed_classes]
        offers = [lenders[name].offers(chunk.batch, classes) for name in loans.lenders]
        answers = np.concatenate([own[None], *offers], dtype=np.float32)
        is_fair = self.is_sample and not examples.is_implied.any()
        self.loans = loans.judged(answers, examples.y, examples.w, seed) if is_fair else loans
        return combine(answers, loans.weights, UNCALIBRATED, False)[0]

    def _keep_score(self, chunk: Chunk, y: Ints, p: Doubles, pool_answers: Ints) -> None:
        """Go by the answer that was served, where there was one."""
        answers, facts = chunk.judged(y, p, self.closed_rows)
        if not chunk.notes[:, IS_SCORED].all():
            new = chunk.column(IS_SCORED) > 0
            y, answers, pool_answers, facts = y[new], answers[new], pool_answers[new], facts[new]
        self.history.add(y, answers, pool_answers, p.shape[1], self.closed_rows)
        if p.shape[1] == 2 and self.is_sample:
            self.ranked.add(y == 1, facts[:, 1])
        # Answers from before a class was known would hold the budget's cut-off at zero for long.
        known = (self.history.seen > len(chunk) + _KNOWN_ROWS)[y]
        latest = self.history.last(max(len(y), _SAMPLE_ROWS))
        is_kept = known & sampled_classes(*latest, self.closed_classes)[y]
        self.answers = self.answers.plus(facts.compress(is_kept, axis=0))

    def check(self) -> None:
        n_columns, n_classes = len(self.schema), self.closed_classes
        check_that(n_classes == len(self.classes) and self.mixture.settings == self.settings)
        check_that(self.closed_rows > 0 if n_classes else self.closed_rows == 0 == n_columns)
        check_that(self.closed_rows + self._open_rows < self.next_cut())
        self.schema.clocks.check()
        self.selector.check(n_classes)
        self.history.check()
        self.ranked.check()
        self.samples.check(n_classes)
        self.answers.check()
        self.mailboxes.check(n_classes)
        self.mixture.check(n_columns, n_classes)
        if self.loans:
            self.loans.check(n_classes)
        for chunk in self.unfinished:
            chunk.check(n_classes)
