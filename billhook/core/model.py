"""All that a classifier has learned, and how records are cut into chunks.

The pools change only when a chunk closes, and chunks are cut by count, so batching cannot change
the model. Answers come from a copy of the voters that also follows the unfinished chunk.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from random import Random

import numpy as np

from billhook.core.balance import Balance
from billhook.core.batch import Examples, Rows
from billhook.core.budget import Answers
from billhook.core.calibration import UNCALIBRATED
from billhook.core.census import COUNT_ROWS, Census, with_scores
from billhook.core.chunk import CLASS, NONE, ORIGIN, REPLACES, Chunk
from billhook.core.codes import coded_columns
from billhook.core.history import History
from billhook.core.kernel import Doubles, Ints
from billhook.core.labels import Classes
from billhook.core.loans import Loans
from billhook.core.report import Observer
from billhook.core.schema import Schema
from billhook.core.settings import Budget, ModelSettings
from billhook.core.snapshot import Snapshot
from billhook.core.team import Team
from billhook.core.vote import combine

_WEIGHT_ROWS = 2_000
"""The usual sample weight follows about this many rows."""
_CODE_ROWS = 2_000
"""Codes are looked for among this many of the latest rows."""
_KNOWN_ROWS = 20
"""A class's answers count toward a budget once it has had this many rows."""


@dataclass
class Model:
    settings: ModelSettings
    team: Team
    classes: Classes = field(default_factory=Classes)
    schema: Schema = field(default_factory=Schema)
    census: Census = field(default_factory=Census)
    balance: Balance = field(default_factory=Balance)
    history: History = field(default_factory=History)
    budget: Budget = field(default_factory=Budget)
    answers: Answers = field(default_factory=Answers)
    loans: Loans | None = None
    origins: list[int] = field(default_factory=list)
    """Keys of the first values of the specialist field. Each has a specialist to itself."""
    unfinished: list[Chunk] = field(default_factory=list)
    closed_rows: int = 0
    closed_classes: int = 0
    """Classes that members know. `classes` runs ahead of it while a batch is being learned."""
    next_code_check: int = 200
    weightless_rows: int = 0
    usual_weight: float = 1.0
    """Members see weights divided by this, so that only proportions matter."""

    @classmethod
    def new(cls, settings: ModelSettings) -> "Model":
        return cls(settings, Team.new(settings))

    def __post_init__(self) -> None:
        self._open_rows = sum(map(len, self.unfinished))
        self._live: Snapshot | None = None
        self._followed = 0
        self.lenders: Callable[[], Mapping[str, Snapshot]] | None = None

    @property
    def learned(self) -> int:
        return self.closed_rows + self._open_rows + self.weightless_rows

    def learn(self, records: Chunk, observer: Observer) -> None:
        first, n_rows = 0, len(records.notes)
        while first < n_rows:
            stop = first + self.next_cut() - self.closed_rows - self._open_rows
            # A new class closes the chunk at once, so that the next answer can be that class.
            if len(self.classes.labels) > self.closed_classes and len(
                new := np.flatnonzero(records.notes[first:stop, CLASS] >= self.closed_classes)
            ):
                stop = first + int(new[0]) + 1
            self.unfinished.append(records.slice(first, min(stop, n_rows)))
            self._open_rows += min(stop, n_rows) - first
            if stop <= n_rows:
                self._close(observer)
            first = stop

    def live(self) -> Snapshot:
        """Return the model as it stands. The result holds only until the next label."""
        if self._live is None:
            bench = self.team.bench() if self.closed_rows else None
            classes, loans = tuple(self.classes.labels), self.loans
            self._live = Snapshot(
                classes, self.schema, bench, self.answers, loans, self._abstention()
            )
        if self._followed < len(self.unfinished) and (bench := self._live.bench):
            if not self._followed:
                self._live = replace(self._live, bench=(bench := bench.copy()))
            chunk = Chunk.join(self.unfinished[self._followed :])
            y, w = chunk.labels(self.usual_weight)
            bench.follow(self.schema.lay_out(chunk.batch), y, w, chunk)
            self._followed = len(self.unfinished)
        return self._live

    def canonical(self) -> "Model":
        """Return the same model with no trace of how its unfinished chunk was batched."""
        if not self.unfinished:
            return self
        chunk = Chunk.join(self.unfinished)
        return replace(self, unfinished=[replace(chunk, batch=chunk.batch.in_key_order())])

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
        if len(self.classes) == 1 and self.balance.is_text:
            return "only one label has been seen so far; send examples of another"
        return ""

    def _close(self, observer: Observer) -> None:
        chunk, is_first = Chunk.join(self.unfinished), not self.closed_rows
        self.unfinished, self._open_rows, self._live, self._followed = [], 0, None, 0
        self.closed_rows += len(chunk)
        share = min(1, len(chunk) / min(self.closed_rows, _WEIGHT_ROWS))
        self.usual_weight *= (chunk.typical_weight() / self.usual_weight) ** share
        (y, w), prints = chunk.labels(self.usual_weight), chunk.batch.prints()
        self.closed_classes = max(self.closed_classes, max(y.tolist()) + 1)

        rows = self._lay_out(chunk, y)
        self._correct(y, chunk.column(REPLACES), prints)
        dice = Random(self.settings.seed << 64 | self.closed_rows)
        examples = Examples(rows, y, w, prints)
        calibration = self.team.calibration()
        self.balance.watch(rows, y, self.closed_rows, self.closed_classes)
        p, pool_answers, drifted = self.team.learn(
            examples, chunk.column(ORIGIN), self.balance, dice, observer
        )
        p = self._borrow(chunk, examples, p, dice.getrandbits(62))
        if not is_first:
            self._keep_score(chunk, y, p, pool_answers)
        if (revised := self.team.calibration()) is not calibration:
            self.answers = self.answers.recalibrated(calibration, revised, self.closed_classes)
        if drifted:
            self.history.add_drift(self.closed_rows)

    def _lay_out(self, chunk: Chunk, y: Ints) -> Rows:
        """Revise the columns for this chunk, and lay it out in them."""
        young = self.closed_rows < COUNT_ROWS
        self.schema, renamed = self.census.revise(self.schema, chunk.batch, y, young)
        if self.settings.has_scorers and self.closed_rows >= self.next_code_check:
            self.next_code_check = self.closed_rows + min(self.closed_rows, 3 * _CODE_ROWS)
            window = self.team.ensembles[0].window
            slots = window.recent(_CODE_ROWS)
            self.schema = self.schema.with_codes(coded_columns(window.x[slots], window.y[slots]))
        rows = self.schema.lay_out(chunk.batch)
        if self.settings.has_scorers and (len(rows.tokens) or len(self.schema.score_columns)):
            schema = with_scores(self.schema, self.closed_classes)
            if schema is not self.schema:
                self.schema, rows = schema, schema.lay_out(chunk.batch)
        self.team.prepare(self.schema, self.closed_classes, renamed)
        return rows

    def _correct(self, y: Ints, replaces: Ints, prints: Ints) -> None:
        """Put each correction's label on the row that it corrects, in this chunk or remembered."""
        for place in (replaces != NONE).nonzero()[0].tolist():
            earlier = np.flatnonzero(
                (prints[:place] == prints[place]) & (y[:place] == replaces[place])
            )
            y[earlier[-1:]] = y[place]
            for ensemble in () if len(earlier) else self.team.ensembles:
                ensemble.relabel(prints[place], replaces[place], y[place])

    def _borrow(self, chunk: Chunk, examples: Examples, own: Doubles, seed: int) -> Doubles:
        """Judge the lenders on this chunk. Return the answers that were given with their help."""
        if not (lenders := self.lenders() if self.lenders else {}):
            self.loans = None
            return own
        loans = (self.loans or Loans.new(self.settings.matrix_rows)).with_lenders(sorted(lenders))
        classes = self.classes.labels[: self.closed_classes]
        offers = [lenders[name].offers(chunk.batch, classes) for name in loans.lenders]
        answers = np.concatenate([own[None], *offers], dtype=np.float32)
        self.loans = loans.judged(answers, examples.y, examples.w, seed)
        return combine(answers, loans.weights, UNCALIBRATED, False)[0]

    def _keep_score(self, chunk: Chunk, y: Ints, p: Doubles, pool_answers: Ints) -> None:
        """Go by the answer that was served, where there was one. A correction is not scored."""
        answers, facts = chunk.judged(y, p, self.closed_rows)
        if (chunk.notes[:, REPLACES] != NONE).any():
            new = chunk.notes[:, REPLACES] == NONE
            y, answers, pool_answers, facts = y[new], answers[new], pool_answers[new], facts[new]
        self.history.add(y, answers, pool_answers, p.shape[1], self.closed_rows)
        # Answers from before a class was known would hold the budget's cut-off at zero for long.
        known = (self.history.seen > len(chunk) + _KNOWN_ROWS)[y] & (answers != NONE)
        self.answers = self.answers.plus(facts.compress(known, axis=0))
