"""One pruned ensemble, and what it does with each chunk."""

from dataclasses import dataclass, field

import numpy as np

from billhook.core import nursery
from billhook.core.batch import Rows
from billhook.core.committee import Committee, Panel
from billhook.core.drift import DriftWatch
from billhook.core.forest import Forest
from billhook.core.kernel import Doubles, Floats, Ints, widened
from billhook.core.matrix import ErrorMatrix
from billhook.core.neighbours import REACHES, Neighbours
from billhook.core.net import Net
from billhook.core.pool import Pool
from billhook.core.report import Observer
from billhook.core.roster import TREE
from billhook.core.scale import Scale
from billhook.core.scorers import NAMES, Scorers
from billhook.core.settings import ModelSettings
from billhook.core.vote import combine, recalibrated, voter_weights
from billhook.core.window import Window
from billhook.policies.pruning import Evidence, choose, swap

NETS = [(0, 0.01, 0, 1), (64, 0.03, 3, 500), (64, 0.02, 3, 15_000)]
KNN = True
MERIT = 0.8
DISCOUNT = 0.3
YOUNG_STEPS = 1500
DECAY = 1e-5
BONUS = 0.97


@dataclass
class Ensemble:
    settings: ModelSettings
    window: Window
    pool: Pool
    watch: DriftWatch = field(default_factory=DriftWatch)
    scale: Scale = field(default_factory=Scale)
    importance: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    score_columns: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    power: float = 1.0
    learned: int = 0
    chunks: int = 0
    concept_start: int = 0
    prunes: int = 0
    gap: float | None = None

    @classmethod
    def new(cls, settings: ModelSettings) -> "Ensemble":
        pool = Pool(ErrorMatrix(settings.matrix_rows))
        if settings.members == "mixed":
            if KNN:
                pool.neighbours = Neighbours(pool.enrol(["neighbours"] * len(REACHES), 0))
            for hidden, rate, _, _ in NETS:
                member = pool.enrol(["net" if hidden else "linear"], 0)[0]
                pool.nets.append(Net.new(int(member), hidden, rate))
        return cls(settings, Window(settings.window_rows), pool)

    def prepare(self, n_columns: int, n_classes: int, score_columns: Ints, renamed: Ints) -> None:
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

    def recent_error(self) -> float | None:
        return float(self.watch.inputs[-1000:].mean()) if len(self.watch.inputs) else None

    def committee(self) -> Committee:
        roster = self.pool.roster
        panel = Panel(self.pool.voting_groups(), self.score_columns, len(self.window.latest))
        weights = roster.weights[roster.places(panel.ids())]
        return Committee(panel, weights, self.power, self.settings.vote == "majority")

    def learn(
        self, rows: Rows, y: Ints, w: Floats, rng: np.random.Generator, observer: Observer
    ) -> tuple[Doubles, bool]:
        p = self._score(rows, y, w)
        rose, drifted = self.watch.watch(p.argmax(axis=1) != y)
        self.learned += len(y)
        self.chunks += 1
        if rose:
            self.concept_start = self.learned - rose
            self.pool.matrix.discount(rose, DISCOUNT)
        self.window.add(rows.x, y, w)
        self._train(rows, y, w, rng)
        self._grow(len(y), rng)
        if self.pool.neighbours and (self.chunks < 20 or self.chunks % 4 == 0):
            self.pool.neighbours.refill(self.window, self.scale, self.importance)
        self._elect(bool(rose) or self.chunks % self.settings.prune_interval == 0, rng, observer)
        return p, drifted

    def _score(self, rows, y, w):
        pool = self.pool
        panel = Panel(pool.groups(), self.score_columns, len(self.window.latest))
        answers = panel.answers(rows)[np.argsort(panel.ids())]
        p = combine(answers, pool.roster.weights, self.power, self.settings.vote == "majority")
        pool.matrix.slide(answers, y, w)
        if self.settings.vote == "weighted":
            self.power = recalibrated(self.power, p, y, w)
        return p

    def _train(self, rows, y, w, rng):
        pool, window = self.pool, self.window
        if self.chunks < 20 or self.chunks % 4 == 0:
            recent = window.recent(2000)
            slots = recent[rng.integers(len(recent), size=256)] if len(recent) > 256 else recent
            slots = np.concatenate([slots, window.top_up(slots, 2, False)])
            self.scale = self.scale.toward(
                window.x[slots], max(0.15, min(1, 2 * len(y) / self.learned))
            )
        if pool.scorers:
            pool.scorers.make_room(self.learned, len(rows.tokens))
        for net, (_, _, replays, span) in zip(pool.nets, NETS):
            net.scale = self.scale
            fresh = window.recent(len(y))
            n = replays * len(y)
            if replays:
                n += (
                    min(8 * self.learned, YOUNG_STEPS * 1000 // (1000 + self.learned))
                    if self.learned < 10000
                    else 0
                )
            old = window.recent(
                span if span > 1000 else min(span, self.learned - self.concept_start)
            )
            order = old[len(old) - 1 - (rng.random(n) ** 2 * len(old)).astype(np.int64)]
            rare = window.top_up(order, 1, False) if replays else order
            order = np.concatenate([order, rare, fresh])
            keep = np.float32(1 - DECAY * net.rate / 0.03 * len(order))
            net.inner *= keep
            net.outer *= keep
            net.rehearse(
                window.x,
                window.y,
                window.w,
                order[
                    np.argsort(
                        np.concatenate([rng.random(n + len(rare)), np.linspace(0, 1, len(y))])
                    )
                ],
            )
        for group in pool.groups():
            if not isinstance(group, Net):
                group.learn(rows, y, w)

    def _grow(self, n_rows, rng):
        pool, settings = self.pool, self.settings
        if settings.members == "scorers" and pool.scorers:
            return
        gains = np.zeros_like(self.importance)
        if settings.members == "chunk-trees":
            member = pool.enrol(["tree"], self.learned, [pool.newest_sibling(0)], [0])[0]
            trees = [nursery.grow_chunk_tree(member, n_rows, self.window, gains, rng)]
        else:
            n = nursery.how_many(
                n_rows, self.learned - self.concept_start if CONCEPT else self.learned
            )
            recipes = nursery.draw_recipes(
                n, pool.roster.recipes, pool.roster.weights, rng
            ).tolist()
            like = [pool.newest_sibling(recipe) for recipe in recipes]
            ids = pool.enrol(["tree"] * n, self.learned, like, recipes)
            pool.matrix.misses[-n:] *= BONUS
            trees = [
                nursery.grow_tree(member, nursery.RECIPES[recipe], self.window, gains, rng)
                for member, recipe in zip(ids.tolist(), recipes, strict=True)
            ]
        self.importance = self.importance * np.float32(0.9) + gains / (
            gains.sum() + np.float32(1e-9)
        )
        roster = pool.roster
        cost = np.where((roster.kinds == TREE) & ~roster.dormant, roster.merit, np.inf)
        extra = min(len(roster) - settings.pool_size, int(np.isfinite(cost).sum()) - 1)
        pool.replace(np.argsort(cost, kind="stable")[: max(0, extra)], trees)

    def _elect(self, full, rng, observer):
        settings, roster, matrix = self.settings, self.pool.roster, self.pool.matrix
        objective = matrix.objective(settings.objective)
        voters = np.flatnonzero(roster.voting)
        if settings.policy == "sdp" and not full and len(roster) > settings.k:
            order = np.lexsort((objective.diagonal(), ~roster.voting))
            voters = swap(objective, np.sort(order[: settings.k]))
        else:
            evidence = Evidence(objective, matrix.votes.T, matrix.truth, roster.ids)
            with observer.pruning():
                choice = choose(
                    settings.policy,
                    evidence,
                    settings.k,
                    solver=settings.solver,
                    seed=int(rng.integers(2**62)),
                    warm=roster.warm,
                )
            voters, roster.warm, self.gap = choice.members, choice.warm, choice.gap
            self.prunes += 1
        roster.voting[:] = False
        roster.voting[voters] = True
        roster.weights[:] = 0
        if settings.vote == "majority":
            roster.weights[voters] = 1 / len(voters)
        else:
            products = (
                objective if settings.objective == "residual" else matrix.objective("residual")
            )
            roster.weights[voters] = voter_weights(products[np.ix_(voters, voters)])
        roster.merit += (1 - MERIT) * (roster.weights * len(voters) - roster.merit)


CONCEPT = False
