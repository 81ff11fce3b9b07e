"""One pruned ensemble, and the five steps that it takes with each chunk."""

from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

import numpy as np

from billhook.arrays import Bools, Doubles, Floats, Ints, empty, widened
from billhook.core.data.batch import LEAST_WEIGHT, Examples, Rows
from billhook.core.data.window import Window
from billhook.core.ensemble import election
from billhook.core.ensemble.balance import Balance
from billhook.core.ensemble.calibration import Calibration
from billhook.core.ensemble.drift import DriftDetector
from billhook.core.ensemble.error_matrix import ErrorMatrix
from billhook.core.ensemble.pool import Pool
from billhook.core.ensemble.reversal import Reversal, find_reversal
from billhook.core.ensemble.rounds import MATRIX_LENGTHS, Round
from billhook.core.ensemble.schedule import rows_to_skip
from billhook.core.ensemble.timeline import Timeline
from billhook.core.ensemble.voters import Stack, Voters, indices_of
from billhook.core.ensemble.voting import combine, unpruned
from billhook.core.features.scaler import Scaler
from billhook.core.features.schema import Schema
from billhook.core.members.base import Context, Members
from billhook.core.report.types import Observer
from billhook.core.settings import ModelSettings
from billhook.core.storage.tags import check_range, check_shape, check_that, stored

DISCOUNT = 0.3
"""What the error matrix's rows from before a drift are then worth."""

TELLING_ERROR = 0.5
"""With a rare class, a rise is acted on only if the error was under this share of its rate."""

REFRESH_ROWS, YOUNG_REFRESHES = 500, 8
"""A refresh is due after this many rows; while young, after an eighth of those learned."""

IMPORTANCE_FADE = 0.9
"""What is left of a column's importance each time that members are grown."""

SCALE_SPAN, SCALE_SAMPLE, SCALE_STRIDE = 2_000, 256, 0.15
"""A refresh moves the scales at least this far toward those of a sample of the latest rows."""

NUMBERS_SHARE, LEAST_CHANGES = 0.5, 10
"""Beside an SVM, other members have a say only if this share of the chunk's records hold a number,
and the class changes this often in the error matrix."""

ARCHIVE_FROM_ROWS, ARCHIVE_PARTS = 1_000, 10
"""From then on, dormant members of each kind may take one part in ten of the pool."""


class Outcome(NamedTuple):
    """The answers that a chunk got before it was learned, and whether a drift began in it."""

    p: Doubles
    pool_answers: Ints
    drifted: bool
    is_sample: bool = True
    """False if a text model took the chunk for reports, which only its SVM learns from."""


@stored("ensemble")
@dataclass
class Ensemble:
    settings: ModelSettings
    window: Window
    pool: Pool
    detector: DriftDetector = field(default_factory=DriftDetector)
    timeline: Timeline = field(default_factory=Timeline)
    scaler: Scaler = field(default_factory=Scaler)
    importance: Floats = empty(np.float32)
    """Each column's share of the recent trees' gain."""
    score_columns: Ints = empty(np.int64)
    calibration: Calibration = field(default_factory=Calibration)
    balance: Balance = field(default_factory=Balance)
    round: Round | None = None
    """None unless a class is rare."""
    learned: int = 0
    elections: int = 0
    prunes: int = 0
    # What `learned` was at the last election, new class or column, refresh, and rise in error.
    elected_at: int = 0
    widened_at: int = 0
    refreshed_at: int = 0
    concept_start: int = 0

    @classmethod
    def new(cls, settings: ModelSettings) -> Ensemble:
        pool = Pool(settings.pool_size, ErrorMatrix(settings.matrix_rows))
        pool.recruit(settings, has_tokens=False, born=0)
        return cls(settings, Window(settings.window_rows), pool)

    def prepare(self, schema: Schema, n_classes: int, renamed: Ints, is_text: bool) -> None:
        """Make room for the chunk to come, and blank the columns that now mean something else."""
        n_columns = len(schema)
        if (n_columns, n_classes) != (self.window.x.shape[1], self.window.n_classes):
            self.score_columns, self.widened_at = schema.score_columns, self.learned
            self.pool.recruit(self.settings, bool(len(self.score_columns)), self.learned)
            self.widen(n_columns, n_classes)
        self.pool.choose_first_stage(is_text)
        if len(renamed):
            self.window.blank(renamed)
        self._follow_balance(schema, is_text)

    def _follow_balance(self, schema: Schema, is_text: bool) -> None:
        """Begin rounds when a class has become rare, and end them when it no longer is."""
        events, had = self.pool.event_members, bool(self.round)
        is_rare = self._is_adaptive and not is_text and self.balance.has_rare_class(had)
        if events and had and events.usual != self.balance.usual:
            is_rare = False
        if is_rare != had:
            self._switch(is_rare)
        if is_rare and (events := self.pool.event_members):
            events.take_shares(widened(self.balance.counts, self.window.n_classes))
            if not had or self.widened_at == self.learned:
                columns = np.append(schema.score_columns, schema.number_columns)
                events.inputs = events.inputs.with_columns(columns)
            if len(self._judges) < len(self.pool.groups):
                self._start_round()

    @property
    def _is_adaptive(self) -> bool:
        """Other settings ask for a plainer system, with no rounds and no renaming of classes."""
        return self.settings.members == "mixed" and self.settings.vote != "majority"

    @property
    def _is_plain_table(self) -> bool:
        return self._is_adaptive and not (self.pool.svm or self.round)

    def _switch(self, is_rare: bool) -> None:
        """Start the event members and the matrix afresh. Rounds need no calibration, since their
        members are fitted and weighed by log loss."""
        pool, counts = self.pool, widened(self.balance.counts, self.window.n_classes)
        pool.restart_event_members(counts, self.learned)
        pool.matrix.restart(self.settings.matrix_rows * (MATRIX_LENGTHS if is_rare else 1))
        self.round, self.calibration = None, Calibration()

    def take_over_events(self, old: Ensemble) -> None:
        """Carry on with the event members of an ensemble that had the same columns and labels.
        They know far more than its window shows."""
        if self._is_adaptive and old.round and (events := old.pool.event_members):
            self.balance = old.balance
            self._switch(is_rare=True)
            self.pool.groups[-1] = events = replace(events, indices=self.pool.groups[-1].indices)
            self.pool.leave_to(events.foremost)
            self._start_round()

    def _start_round(self) -> None:
        ages = self.learned, self.learned - self.concept_start
        self.round = Round.start(self.pool.groups, *ages, self.settings.label_delay)

    def widen(self, n_columns: int, n_classes: int) -> None:
        for group in self.pool.groups + self._judges:
            group.resize(n_columns, n_classes)
        self.window.resize(n_columns, n_classes)
        self.scaler = self.scaler.resized(n_columns)
        self.importance = widened(self.importance, n_columns)

    @property
    def _judges(self) -> list[Members]:
        return self.round.judges if self.round else []

    def voters(self) -> Voters:
        """Return the voters. They share their state with the pool until they are copied."""
        groups, roster = self.pool.voting_groups(), self.pool.roster
        indices = indices_of(groups)
        return Voters(
            Stack(groups, self.score_columns, self.window.n_classes),
            roster.weights[indices],
            [roster.kinds[index] for index in indices.tolist()],
            self.calibration.best(),
            self.settings.vote == "majority",
            self.balance.counts / self.balance.counts.sum() if self.round else None,
            self.balance.caps(self.window.n_classes) if self._is_plain_table else None,
        )

    def learn(self, examples: Examples, dice: Random, observer: Observer) -> Outcome:
        """Score, watch, learn, renew and elect: the steps that docs/learning.md describes."""
        self.learned += len(examples.y)
        svm = self.pool.svm
        known, is_sample = svm.fit(examples) if svm else (None, True)
        if not is_sample:
            return self._pass_over(examples.rows, known)
        if self.round:
            p, pool_answers, sizes = self._judge(examples, self.round, dice)
        else:
            (p, pool_answers), sizes = self._score(examples, known), np.zeros(0)
        self.balance.watch(examples.y, examples.w, p)
        said, n_classes = p.argmax(axis=1), self.window.n_classes
        if reversal := self._is_plain_table and find_reversal(said, examples.y, n_classes):
            rose, drifted = True, self.detector.update(said != examples.y)[1]
            examples = self._reverse(examples, reversal)
        else:
            rose, drifted = self._watch(said != examples.y)
        context = self._learn(examples, dice, sizes)
        is_due = rose or not self._is_settled(len(examples.y))
        self._renew(context, is_due)
        if is_due:
            self._elect(rose, context, observer)
            if self.round:
                self._start_round()
        return Outcome(p, pool_answers, drifted)

    def _pass_over(self, rows: Rows, known: Floats | None) -> Outcome:
        """Answer a chunk that would mislead the members, the vote and the drift detector. While
        they cannot be judged, the other members have no say."""
        p, _, pool_answers = self._vote(self._stack().answers(rows, known))
        if self.settings.vote != "majority":
            self.pool.leave_to_svm()
        return Outcome(p, pool_answers, drifted=False, is_sample=False)

    def _score(self, examples: Examples, known: Floats | None) -> tuple[Doubles, Ints]:
        """Put every member's answers in the matrix, before any has learned the rows."""
        rows, y, w = examples[:3]
        answers, gains = self._stack().score(rows, y, w, known)
        self.pool.matrix.slide(answers, indices_of(self.pool.groups), y, w, gains)
        served, p, pool_answers = self._vote(answers)
        # Implied labels would make the model seem surer than it is, and the disputes beside them
        # less so.
        if self.settings.vote != "majority" and not examples.is_implied.any():
            self.calibration.follow(p, y, w)
        return served, pool_answers

    def _judge(
        self, examples: Examples, round_: Round, dice: Random
    ) -> tuple[Doubles, Ints, Doubles]:
        """Score a chunk by the round's judges. Also return the sizes of its rows."""
        judges = Stack(round_.judges, self.score_columns, self.window.n_classes)
        answers = judges.answers(examples.rows)
        served, _, pool_answers = self._vote(answers)
        seed = dice.getrandbits(62)
        sizes = round_.enter(
            self.pool.matrix, answers, served, examples, self.balance, self.learned, seed
        )
        return served, pool_answers, sizes

    def _stack(self) -> Stack:
        return Stack(self.pool.groups, self.score_columns, self.window.n_classes)

    def _vote(self, answers: Floats) -> tuple[Doubles, Doubles, Ints]:
        """Return the vote, calibrated and not, and the classes that the unpruned pool gives."""
        roster, indices = self.pool.roster, indices_of(self.pool.groups)
        majority = self.settings.vote == "majority"
        served, p = combine(answers, roster.weights[indices], self.calibration.best(), majority)
        return served, p, unpruned(answers, roster.dormant[indices])

    def _watch(self, wrong: Bools) -> tuple[bool, bool]:
        """Return whether the error rose, and whether that rise is a new drift."""
        earlier = self.detector.inputs
        rose_rows, drifted = self.detector.update(wrong)
        if rose_rows and self.round and not self._was_telling(earlier, rose_rows - len(wrong)):
            return False, drifted
        if rose_rows:
            self.concept_start = self.learned - rose_rows
            self.pool.matrix.discount(rose_rows, DISCOUNT)
            if events := self.pool.event_members:
                events.discount(rose_rows - len(wrong), DISCOUNT**2)
        return bool(rose_rows), drifted

    def _was_telling(self, wrong: Bools, n_after: int) -> bool:
        """Return whether the vote told the rare class apart before the last `n_after` of the rows
        that `wrong` marks. If it did not, its error only says how common that class is."""
        y = self.window.y[self.window.recent(len(wrong))]
        stop = len(y) - max(0, n_after)
        n_wrong = np.count_nonzero(wrong[len(wrong) - len(y) :][: max(0, stop)])
        return bool(
            n_wrong + 2 < TELLING_ERROR * np.count_nonzero(y[: max(0, stop)] != self.balance.usual)
        )

    def _reverse(self, examples: Examples, reversal: Reversal) -> Examples:
        """Rename the classes in all that was learned. Return the chunk, renamed likewise."""
        (first, names), y = reversal, examples.y.copy()
        self.widened_at = self.learned  # Like a new class, it ends a rest.
        self.window.rename_classes(names)
        for group in self.pool.groups:
            group.rename_classes(names)
        self._refresh_groups()
        self.pool.matrix.weights[first - len(y) :] *= LEAST_WEIGHT
        y[:first] = names[y[:first]]
        return examples._replace(y=y)

    def _learn(self, examples: Examples, dice: Random, sizes: Doubles) -> Context:
        self.window.add(examples.rows.x, examples.y, examples.w, examples.fingerprints)
        if not self.pool.svm:
            # Old rows of a class that nothing sets apart would teach that whatever is old is of it.
            self.window.release(slice(None) if self.round else self.balance.unlearnable())
        context = Context(
            examples,
            self.window,
            self.pool,
            self.settings,
            has_tokens=bool(len(self.score_columns)),
            learned=self.learned,
            concept_rows=self.learned - self.concept_start,
            rows_since_election=self.learned - self.elected_at,
            dice=dice,
            judges=self._judges,
            sizes=sizes,
        )
        for group in self.pool.groups:
            group.learn(context)
        return context

    def _is_settled(self, n_rows: int) -> bool:
        if self.round:
            return self.learned < self.round.ends_at
        settings, calm_rows = self.settings, self.learned - max(self.concept_start, self.widened_at)
        allowed = rows_to_skip(self.detector.inputs, n_rows, calm_rows, settings.chunk_size)
        return settings.members != "chunk-trees" and self.learned - self.elected_at <= allowed

    def _renew(self, context: Context, is_due: bool) -> None:
        """Grow members in place of the least useful, refresh the others, and replay old rows."""
        if is_due:
            gains = np.zeros(len(self.importance), np.float32)
            for group in self.pool.groups:
                group.grow(context, gains)
            shares = gains / (sum(gains.tolist()) + 1e-9)
            self.importance = IMPORTANCE_FADE * self.importance + shares
            wait_rows = min(REFRESH_ROWS, self.learned // YOUNG_REFRESHES)
            if self.learned - self.refreshed_at >= wait_rows:
                self._refresh(context.dice)
        for group in self.pool.groups:
            group.replay(context)

    def _refresh(self, dice: Random) -> None:
        window, pool, n_new = self.window, self.pool, self.learned - self.refreshed_at
        self.refreshed_at = self.learned
        if any(group.is_scaled for group in pool.groups):
            sample = window.x[window.bootstrap(SCALE_SPAN, SCALE_SAMPLE, 2, dice.getrandbits(62))]
            stride = min(1, max(SCALE_STRIDE, 2 * n_new / self.learned))
            self.scaler = self.scaler.toward(sample, stride)
        self._refresh_groups()
        if self.settings.members in ("mixed", "trees") and self.learned >= ARCHIVE_FROM_ROWS:
            pool.archive_best(self.settings.pool_size // ARCHIVE_PARTS, self.learned)

    def _refresh_groups(self) -> None:
        for group in self.pool.groups:
            group.refresh(self.window, self.scaler, self.importance)

    def _elect(self, drifting: bool, context: Context, observer: Observer) -> None:
        settings, pool = self.settings, self.pool
        self.elections, self.elected_at = self.elections + 1, self.learned
        is_due = drifting or self.elections % settings.prune_interval == 0
        if is_due or settings.policy != "sdp" or len(pool.roster) <= settings.k:
            with observer.pruning():
                gap = election.prune(pool, settings, context.dice.getrandbits(62))
            self.prunes += 1
            self.timeline.add_prune(gap, self.learned)
        else:
            election.touch_up(pool, settings)
        if (
            pool.svm
            and settings.vote != "majority"
            and not self._can_improve_on_svm(context.examples)
        ):
            pool.leave_to_svm()
        if self.refreshed_at == self.learned:
            self.timeline.add_sample(pool.roster, self.learned)

    def _can_improve_on_svm(self, examples: Examples) -> bool:
        """On text alone the others see nothing that the SVM does not, and only blur its ranking.
        And labels that come in long runs would elect whoever repeats the last one."""
        n_changes = np.count_nonzero(np.diff(self.pool.matrix.truth))
        return bool(examples.has_numbers.mean() >= NUMBERS_SHARE and n_changes >= LEAST_CHANGES)

    def forget(self, row: Rows, fingerprint: int, label: int) -> None:
        """Take back a label that was learned."""
        for group in self.pool.groups:
            group.forget(row, fingerprint, label)
        self.pool.matrix.forget(fingerprint, label)
        if self.window.forget(fingerprint, label):
            self._refresh_groups()

    def check(self, n_columns: int, n_classes: int) -> None:
        check_that(self.window.capacity == self.settings.window_rows)
        check_that(0 <= self.elected_at <= self.learned)
        check_range(self.score_columns, n_columns)
        check_shape(self.importance, n_columns)
        self.window.check(n_columns, n_classes)
        self.scaler.check(n_columns)
        self.calibration.check()
        self.pool.check(n_columns, n_classes)
        self.balance.check(n_classes)
        if self.round:
            check_that(self.pool.event_members)
            for judge, group in zip(self.round.judges, self.pool.groups, strict=True):
                check_that(type(judge) is type(group))
                check_that(np.array_equal(judge.indices, group.indices))
                judge.check(n_columns, n_classes)
