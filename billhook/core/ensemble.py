"""One pruned ensemble, and what it does with each chunk."""

from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

import numpy as np

from billhook.core import dormancy, election, nursery, rest, tutor
from billhook.core.balance import Balance
from billhook.core.batch import Examples, Rows
from billhook.core.calibration import Calibration
from billhook.core.committee import Committee, Panel, seats_of
from billhook.core.drift import DriftWatch
from billhook.core.kernel import Doubles, Floats, Ints, widened
from billhook.core.matrix import ErrorMatrix
from billhook.core.neighbours import REACHES, Neighbours
from billhook.core.pool import Pool
from billhook.core.rehearsal import Rehearsal
from billhook.core.report import Observer
from billhook.core.scale import Scale
from billhook.core.scorers import NAMES, Scorers
from billhook.core.scoring import NEW
from billhook.core.settings import ModelSettings
from billhook.core.timeline import Timeline
from billhook.core.vote import combine, unpruned
from billhook.core.window import Window

DISCOUNT = 0.3
"""What the error matrix's rows from before a drift are then worth."""

SURVEY_ROWS = 500
"""Scales, neighbours and dormant members are due for an update after this; sooner while young."""


class Outcome(NamedTuple):
    """The answers that a chunk got before it was learned, and whether a drift began in it."""

    p: Doubles
    pool_answers: Ints
    drifted: bool


@dataclass
class Ensemble:
    settings: ModelSettings
    window: Window
    pool: Pool
    watch: DriftWatch = field(default_factory=DriftWatch)
    rehearsal: Rehearsal = field(default_factory=Rehearsal)
    timeline: Timeline = field(default_factory=Timeline)
    scale: Scale = field(default_factory=Scale)
    importance: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    """Each column's share of the recent trees' gain."""
    score_columns: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    calibration: Calibration = field(default_factory=Calibration)
    effort: float = 0.0
    """0 or less: the rows of bootstrap that have been spent on trees before they were earned."""
    learned: int = 0
    elections: int = 0
    tended_at: int = 0
    """What `learned` was at the last election."""
    widened_at: int = 0
    """What `learned` was when a class or a column was last added."""
    surveyed_at: int = 0
    concept_start: int = 0
    """What `learned` was when the error last rose."""
    prunes: int = 0

    @classmethod
    def new(cls, settings: ModelSettings) -> "Ensemble":
        pool = Pool(settings.pool_size, ErrorMatrix(settings.matrix_rows))
        if settings.members == "mixed":
            pool.neighbours = Neighbours(pool.enrol(["neighbours"] * len(REACHES), 0))
            pool.nets = tutor.new_nets(pool.enrol([course.kind for course in tutor.COURSES], 0))
        return cls(settings, Window(settings.window_rows), pool)

    def prepare(self, n_columns: int, n_classes: int, score_columns: Ints, renamed: Ints) -> None:
        """Make room for the chunk to come, and blank the columns that now mean something else."""
        if (n_columns, n_classes) != (self.window.x.shape[1], len(self.window.latest)):
            if self.pool.scorers is None and len(score_columns):
                self.pool.scorers = Scorers(self.pool.enrol(NAMES, self.learned))
            self.score_columns, self.widened_at = score_columns, self.learned
            for group in self.pool.groups():
                group.resize(n_columns, n_classes)
            self.window.resize(n_columns, n_classes)
            self.scale = self.scale.resized(n_columns)
            self.importance = widened(self.importance, n_columns)
        if len(renamed):
            self.window.x[:, renamed] = np.nan

    def committee(self) -> Committee:
        """Return the voters. They share their state with the pool until they are copied."""
        groups, roster = self.pool.voting_groups(), self.pool.roster
        places = seats_of(groups)
        return Committee(
            Panel(groups, self.score_columns, len(self.window.latest)),
            roster.weights[places],
            roster.kinds[places],
            self.calibration.best(),
            self.settings.vote == "majority",
        )

    def recent_error(self) -> float | None:
        return float(self.watch.inputs[-1_000:].mean()) if len(self.watch.inputs) else None

    def learn(
        self, examples: Examples, balance: Balance, dice: Random, observer: Observer
    ) -> Outcome:
        rows, y, w, _ = examples
        self.learned += len(y)
        # Scoring comes first: the matrix holds only answers to rows that members had not seen.
        p, pool_answers = self._score(rows, y, w, balance)
        rose_rows, drifted = self.watch.watch(p.argmax(axis=1) != y)
        if rose_rows:
            self.concept_start = self.learned - rose_rows
            self.pool.matrix.discount(rose_rows, DISCOUNT)
        self.window.add(rows.x, y, w, examples.prints)
        self._follow(examples, balance, dice)
        if is_tended := bool(rose_rows or balance.doubt) or not self._rests(len(y)):
            self._grow(self.learned - self.tended_at, dice)
            if self.learned - self.surveyed_at >= min(SURVEY_ROWS, self.learned // 8):
                self._survey(dice)
        self._teach_nets(len(y), dice)
        if is_tended:
            self._elect(bool(rose_rows), dice, observer)
        if balance.doubt:
            election.defer_to_scorers(self.pool, balance.doubt)
        if self.surveyed_at == self.learned:
            self.timeline.add_sample(self.pool.roster, self.learned)
        return Outcome(p, pool_answers, drifted)

    def relabel(self, fingerprint: int, old: int, new: int) -> None:
        """Change the label of a remembered row."""
        self.rehearsal.relabel(fingerprint, old, new)
        if self.window.relabel(fingerprint, old, new) and self.pool.neighbours:
            self.pool.neighbours.refill(self.window, self.scale, self.importance)

    def _rests(self, n_rows: int) -> bool:
        settings, calm_rows = self.settings, self.learned - max(self.concept_start, self.widened_at)
        allowed = rest.allowed(self.watch.inputs, n_rows, calm_rows, settings.chunk_size)
        return settings.members != "chunk-trees" and self.learned - self.tended_at <= allowed

    def _score(self, rows: Rows, y: Ints, w: Floats, balance: Balance) -> tuple[Doubles, Ints]:
        """Put every member's answers in the matrix. The leaves learn on the same walk."""
        pool, groups = self.pool, self.pool.groups()
        n_trees, places = len(pool.forest.seats), seats_of(groups)
        panel = Panel(groups[:-1], self.score_columns, len(self.window.latest))
        answers, gains = panel.answers(rows, n_trees), np.empty((n_trees, len(y)), np.float32)
        pool.forest.follow(rows, y, w, answers[len(answers) - n_trees :], gains)
        # A run of one class of mail says little about the next message, so rare classes count more.
        is_mail = balance.is_text and pool.scorers
        pool.matrix.slide(answers, places, y, pool.matrix.evened(y, w) if is_mail else w, gains)
        majority = self.settings.vote == "majority"
        served, p = combine(answers, pool.roster.weights[places], self.calibration.best(), majority)
        if not majority and not balance.doubt:
            self.calibration.follow(p, y, w)
        return served, unpruned(answers, pool.roster.dormant[places])

    def _follow(self, examples: Examples, balance: Balance, dice: Random) -> None:
        rows, y, w, prints = examples
        pool, rehearsal = self.pool, self.rehearsal
        if pool.scorers:
            pool.scorers.make_room(self.learned, len(rows.tokens))
            lesson = rehearsal.lesson(rows, y, w, balance.doubt, dice.getrandbits(62))
            counted = pool.scorers.follow(lesson)[1][lesson.roles == NEW]
            if balance.is_text:
                fresh = np.flatnonzero(counted)
                rehearsal.remember(rows, y, prints, fresh, self.learned, balance.doubt)
        if pool.neighbours:
            pool.neighbours.learn(rows, y, w)

    def _teach_nets(self, n_rows: int, dice: Random) -> None:
        if nets := self.pool.nets:
            if self.learned > 200:
                nets.weigh_noise(self.pool.matrix.misses, self.pool.matrix.truth, n_rows)
            concept_rows = self.learned - self.concept_start
            tutor.teach(nets, self.window, n_rows, self.learned, concept_rows, dice)

    def _grow(self, n_rows: int, dice: Random) -> None:
        pool, window = self.pool, self.window
        gains = np.zeros(len(self.importance), np.float32)
        if self.settings.members == "chunk-trees":
            pool.plant(nursery.grow_chunk_tree(n_rows, window, gains, dice), self.learned)
            self._score_backwards(n_rows)
        elif self.settings.members != "scorers" or not pool.scorers:
            roster, age_rows = pool.roster, self.learned - self.concept_start
            shares = np.bincount(roster.recipes + 1, roster.weights, len(nursery.RECIPES) + 1)
            effort = self.effort + nursery.earned(n_rows, age_rows, sum(shares[1:].tolist()))
            fresh = self.concept_start > 0 and age_rows < nursery.FRESH_ROWS
            for recipe in nursery.plan(effort, window, shares[1:].tolist(), dice, fresh):
                pool.plant(nursery.grow_tree(recipe, window, gains, dice), self.learned)
                effort -= nursery.cost(recipe, window)
            self.effort = min(0, max(effort, -nursery.SAMPLE_ROWS))
        self.importance = 0.9 * self.importance + gains / (sum(gains.tolist()) + 1e-9)

    def _score_backwards(self, n_seen: int) -> None:
        """A tree grown on one chunk has not seen the rows before it, so they can judge it."""
        pool, window, seat = self.pool, self.window, self.pool.trees[-1]
        slots = window.recent(min(len(pool.matrix.truth), window.capacity // 2))[:-n_seen]
        answers = np.empty((1, len(slots), len(window.latest)), np.float32)
        tree = pool.forest.view(np.flatnonzero(pool.forest.seats == seat))
        tree.predict(Rows.of(window.x[slots]), answers)
        pool.matrix.rewrite(seat, answers[0], n_seen)

    def _survey(self, dice: Random) -> None:
        window, pool, n_new = self.window, self.pool, self.learned - self.surveyed_at
        self.surveyed_at = self.learned
        if pool.neighbours and pool.nets:
            sample = window.x[window.bootstrap(2_000, 256, 2, dice.getrandbits(62))]
            self.scale = self.scale.toward(sample, min(1, max(0.15, 2 * n_new / self.learned)))
            pool.neighbours.refill(window, self.scale, self.importance)
            pool.nets.rescale(self.scale)
        if self.settings.members in ("mixed", "trees") and self.learned >= 2 * SURVEY_ROWS:
            dormancy.bank(pool, self.settings.pool_size // 10, self.learned)

    def _elect(self, drifting: bool, dice: Random, observer: Observer) -> None:
        settings = self.settings
        self.elections, self.tended_at = self.elections + 1, self.learned
        due = drifting or self.elections % settings.prune_interval == 0
        if due or settings.policy != "sdp" or len(self.pool.roster) <= settings.k:
            with observer.pruning():
                gap = election.prune(self.pool, settings, dice.getrandbits(62))
            self.prunes += 1
            self.timeline.add_prune(gap, self.learned)
        else:
            election.touch_up(self.pool, settings)
