"""One pruned ensemble, and what it does with each chunk."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from billhook.core import dormancy, election, nursery, tutor
from billhook.core.balance import Balance
from billhook.core.batch import Examples, Rows
from billhook.core.calibration import UNCALIBRATED, Calibration
from billhook.core.committee import Committee, Panel
from billhook.core.drift import DriftWatch
from billhook.core.kernel import Doubles, Floats, Ints, widened
from billhook.core.matrix import ErrorMatrix
from billhook.core.neighbours import REACHES, Neighbours
from billhook.core.net import Net
from billhook.core.pool import Pool
from billhook.core.report import Observer
from billhook.core.scale import Scale
from billhook.core.scorers import NAMES, Scorers
from billhook.core.scoring import NEW
from billhook.core.settings import ModelSettings
from billhook.core.timeline import Timeline
from billhook.core.vote import combine, unpruned
from billhook.core.window import Window

PROMPT = np.float32(0.04)
"""Members are judged as they stood before a chunk, as if labels came late. A tree gets this much
of the credit for what it would gain if they came at once."""

DISCOUNT = 0.3
"""What the error matrix's rows from before a drift are then worth."""

SURVEY_ROWS = 500
"""Scales, neighbours and dormant members are brought up to date this often; sooner while young."""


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
    balance: Balance = field(default_factory=Balance)
    timeline: Timeline = field(default_factory=Timeline)
    scale: Scale = field(default_factory=Scale)
    importance: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    """Each column's share of the recent trees' gain."""
    score_columns: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    calibration: Calibration = field(default_factory=Calibration)
    effort: float = 0.0
    learned: int = 0
    chunks: int = 0
    surveyed_at: int = 0
    concept_start: int = 0
    prunes: int = 0

    @classmethod
    def new(cls, settings: ModelSettings) -> "Ensemble":
        pool = Pool(ErrorMatrix(settings.matrix_rows))
        if settings.members == "mixed":
            pool.neighbours = Neighbours(pool.enrol(["neighbours"] * len(REACHES), 0))
            for course in tutor.COURSES:
                pool.nets.append(
                    Net.new(pool.enrol([course.kind], 0)[0], course.n_hidden, course.rate)
                )
        return cls(settings, Window(settings.window_rows), pool)

    def prepare(self, n_columns: int, n_classes: int, score_columns: Ints, renamed: Ints) -> None:
        """Make room for the columns and classes of the chunk to come."""
        if (n_columns, n_classes) != (self.window.x.shape[1], len(self.window.latest)):
            if self.pool.scorers is None and len(score_columns):
                self.pool.scorers = Scorers(self.pool.enrol(NAMES, self.learned))
            self.score_columns = score_columns
            for group in self.pool.groups():
                group.resize(n_columns, n_classes)
            self.window.resize(n_columns, n_classes)
            self.scale = self.scale.resized(n_columns)
            self.importance = widened(self.importance, n_columns)
        if len(renamed):
            self.window.x[:, renamed] = np.nan

    def committee(self) -> Committee:
        """Return the voters. They share their state with the pool until they are copied."""
        panel, roster = self._panel(voters_only=True), self.pool.roster
        places = roster.places(panel.ids())
        return Committee(
            panel,
            roster.weights[places],
            roster.kinds[places],
            self.calibration.best(),
            self.settings.vote == "majority",
        )

    def recent_error(self) -> float | None:
        return float(self.watch.inputs[-1_000:].mean()) if len(self.watch.inputs) else None

    def learn(self, examples: Examples, rng: np.random.Generator, observer: Observer) -> Outcome:
        rows, y, w, _ = examples
        self.learned, self.chunks = self.learned + len(y), self.chunks + 1
        if self.balance.words or len(rows.tokens):
            self.balance.watch(
                rows, y, self.pool.matrix.truth, self.learned, len(self.window.latest)
            )
        # Scoring comes first: the matrix holds only answers to rows that members had not seen.
        p, pool_answers = self._score(rows, y, w)
        rose_rows, drifted = self.watch.watch(p.argmax(axis=1) != y)
        if rose_rows:
            self.concept_start = self.learned - rose_rows
            self.pool.matrix.discount(rose_rows, DISCOUNT)
        self.window.add(rows.x, y, w, examples.prints)
        self._follow(examples, rng)
        self._grow(len(y), rng)
        if self.learned - self.surveyed_at >= min(SURVEY_ROWS, self.learned // 8):
            self._survey(rng)
        self._teach_nets(len(y), rng)
        self._retire()
        self._elect(bool(rose_rows), rng, observer)
        if self.surveyed_at == self.learned:
            self.timeline.add_sample(self.pool.roster, self.learned)
        return Outcome(p, pool_answers, drifted)

    def relabel(self, fingerprint: int, old: int, new: int) -> None:
        """Change the label of a remembered row."""
        self.balance.y[
            np.flatnonzero((self.balance.prints == fingerprint) & (self.balance.y == old))[-1:]
        ] = new
        if self.window.relabel(fingerprint, old, new) and self.pool.neighbours:
            self.pool.neighbours.refill(self.window, self.scale, self.importance)

    def _panel(self, voters_only: bool) -> Panel:
        groups = self.pool.voting_groups() if voters_only else self.pool.groups()
        return Panel(groups, self.score_columns, len(self.window.latest))

    def _score(self, rows: Rows, y: Ints, w: Floats) -> tuple[Doubles, Ints]:
        panel, pool = self._panel(voters_only=False), self.pool
        answers, places = panel.answers(rows), pool.roster.places(panel.ids())
        majority = self.settings.vote == "majority"
        p = combine(answers, pool.roster.weights[places], UNCALIBRATED, majority)
        # A run of one class of mail says little about the next message, so rare classes count more.
        pool.matrix.slide(
            answers,
            places,
            y,
            pool.matrix.evened(y, w) if self.balance.is_text and pool.scorers else w,
        )
        served = combine(answers, pool.roster.weights[places], self.calibration.best(), majority)
        if not majority and not self.balance.doubt:
            self.calibration.follow(p, y, w)
        return served, unpruned(answers, pool.roster.dormant[places])

    def _follow(self, examples: Examples, rng: np.random.Generator) -> None:
        rows, y, w, prints = examples
        pool, balance = self.pool, self.balance
        if pool.scorers:
            pool.scorers.make_room(self.learned, len(rows.tokens))
            lesson = balance.lesson(rows, y, w, rng)
            counted = pool.scorers.follow(lesson)[1][lesson.roles == NEW]
            if balance.is_text:
                balance.remember(rows, y, prints, np.flatnonzero(counted), self.learned)
        if pool.neighbours:
            pool.neighbours.learn(rows, y, w)
        gains = pool.forest.follow(rows, y, w)
        pool.matrix.misses[pool.roster.places(pool.forest.ids), -len(y) :] -= PROMPT * gains

    def _teach_nets(self, n_rows: int, rng: np.random.Generator) -> None:
        pool, concept_rows = self.pool, self.learned - self.concept_start
        for net, course in zip(pool.nets, tutor.COURSES, strict=False):
            if self.learned > 200:
                misses = pool.matrix.misses[pool.roster.places(net.ids)[0], -n_rows:]
                net.weigh_noise(misses, pool.matrix.truth)
            net.scale = self.scale
            seed = int(rng.integers(2**62))
            tutor.teach(net, course, self.window, n_rows, self.learned, concept_rows, seed)

    def _grow(self, n_rows: int, rng: np.random.Generator) -> None:
        pool, window, gains = self.pool, self.window, np.zeros_like(self.importance)
        if self.settings.members == "chunk-trees":
            pool.plant([nursery.grow_chunk_tree(n_rows, window, gains, rng)], self.learned)
            self._score_backwards(n_rows)
        elif self.settings.members != "scorers" or not pool.scorers:
            share = float(pool.roster.weights[pool.roster.recipes >= 0].sum())
            effort = self.effort + nursery.earned(n_rows, self.learned - self.concept_start, share)
            recipes = nursery.plan(effort, window, pool.roster.recipes, pool.roster.weights, rng)
            pool.plant(
                [nursery.grow_tree(each, window, gains, rng) for each in recipes], self.learned
            )
            effort -= sum(nursery.cost(recipe, window) for recipe in recipes)
            self.effort = min(0, max(effort, -nursery.SAMPLE_ROWS))
        self.importance = self.importance * np.float32(0.9) + gains / (
            gains.sum() + np.float32(1e-9)
        )

    def _score_backwards(self, n_seen: int) -> None:
        """A tree grown on one chunk has not seen the rows before it, so they can judge it."""
        pool, window = self.pool, self.window
        slots = window.recent(min(len(pool.matrix.truth), window.capacity // 2))[:-n_seen]
        answers = np.empty((1, len(slots), len(window.latest)), np.float32)
        pool.forest.view(np.array([-1])).predict(Rows.of(window.x[slots]), answers)
        pool.matrix.rewrite_newest(answers[0], n_seen)

    def _survey(self, rng: np.random.Generator) -> None:
        window, pool, n_new = self.window, self.pool, self.learned - self.surveyed_at
        self.surveyed_at = self.learned
        if pool.neighbours:
            sample = window.x[window.bootstrap(2_000, 256, 2, int(rng.integers(2**62)))]
            self.scale = self.scale.toward(sample, min(1, max(0.15, 2 * n_new / self.learned)))
            pool.neighbours.refill(window, self.scale, self.importance)
        if self.settings.members in ("mixed", "trees") and self.learned >= 2 * SURVEY_ROWS:
            dormancy.bank(pool, self.settings.pool_size // 10, self.learned)

    def _retire(self) -> None:
        """Drop the trees that have had least of the vote lately, but never the last one."""
        roster = self.pool.roster
        trees = (roster.recipes >= 0).nonzero()[0][:-1]
        if (extra := len(roster) - self.settings.pool_size) > 0:
            self.pool.retire(trees[roster.merit[trees].argsort(kind="stable")[:extra]])

    def _elect(self, drifting: bool, rng: np.random.Generator, observer: Observer) -> None:
        settings = self.settings
        due = drifting or self.chunks % settings.prune_interval == 0
        if due or settings.policy != "sdp" or len(self.pool.roster) <= settings.k:
            with observer.pruning():
                gap = election.prune(self.pool, settings, int(rng.integers(2**62)))
            self.prunes += 1
            self.timeline.add_prune(gap, self.learned)
        else:
            election.touch_up(self.pool, settings)
        if self.balance.doubt:
            election.defer_to_scorers(self.pool, self.balance.doubt)
