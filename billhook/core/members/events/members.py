"""The group that a pool gains when one class is rare. Its members tell that class from the usual
one, and give any third class its share."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit

from billhook.arrays import Doubles, Floats, Ints, widened
from billhook.core.data.batch import Rows
from billhook.core.members.base import Context, Enrol, Kind, Members
from billhook.core.members.events import reservoir
from billhook.core.members.events.booster import Booster, BoosterSpec
from billhook.core.members.events.histories import Histories
from billhook.core.members.events.inputs import Inputs
from billhook.core.members.events.reservoir import Reservoir
from billhook.core.members.text.ledger import Ledger
from billhook.core.settings import ModelSettings
from billhook.core.storage.tags import check_shape, check_that, stored

SPECS = (
    BoosterSpec(6, 320, rate=0.15, ridge=5, horizon_rows=100_000, rows_per_tree=80),
    BoosterSpec(3, 96, rate=0.15, ridge=10, horizon_rows=6_000, rows_per_tree=150),
)


@stored("event-members")
@dataclass
class EventMembers(Members):
    # One member of each kind, in order. The others must earn their vote from the long booster.
    kinds = (
        Kind("base-rate", ridge=0.02),
        Kind("sparse", ridge=0.2),
        Kind("boosted", ridge=0.001),
        Kind("boosted-recent", ridge=0.02),
    )
    cost = 1
    reads_tokens = True

    usual: int
    shares: Doubles
    """Each class's share of the labels that are not of the `usual` one."""
    histories: Histories
    boosters: list[Booster]
    inputs: Inputs = field(default_factory=Inputs)
    sample: Reservoir = field(default_factory=Reservoir)
    ledger: Ledger = field(default_factory=Ledger)
    learned: int = 0

    @classmethod
    def start(cls, settings: ModelSettings, has_tokens: bool, enrol: Enrol) -> None:
        """The ensemble adds it, once a class proves to be rare."""

    @classmethod
    def new(cls, indices: Ints, counts: Doubles) -> EventMembers:
        """`counts` has the weight of each class so far."""
        usual, histories = int(counts.argmax()), Histories()
        histories.totals[:2] += counts[usual], counts.sum() - counts[usual]
        boosters = [Booster.new(spec, histories.log_odds) for spec in SPECS]
        group = cls(indices, usual, counts, histories, boosters)
        group.take_shares(counts)
        return group

    @property
    def foremost(self) -> int:
        """The index of the booster with the long memory."""
        return int(self.indices[-len(SPECS)])

    def take_shares(self, counts: Doubles) -> None:
        others = (counts + 1e-9) * (np.arange(len(counts)) != self.usual)
        self.shares = others / others.sum()

    def resize(self, n_columns: int, n_classes: int) -> None:
        self.shares = widened(self.shares, n_classes)

    def predict(self, rows: Rows, out: Floats) -> None:
        x = self.inputs.features(rows, self.inputs.values(rows), self.histories)
        boosted = (booster.sums(x) + booster.bias for booster in self.boosters)
        log_odds = np.stack([np.full(len(rows), self.histories.log_odds), x[0], *boosted])
        out[:] = expit(log_odds)[:, :, None] * self.shares
        out[:, :, self.usual] = expit(-log_odds)

    def follow(self, rows: Rows, y: Ints, w: Floats) -> None:
        self.histories.learn(self.inputs.values(rows), y != self.usual, w)

    def learn(self, context: Context) -> None:
        """While no class is rare, there are no judges, and the group stands still."""
        if not context.judges:
            return
        rows, y, w, fingerprints = context.examples[:4]
        [judge] = [each for each in context.judges if isinstance(each, EventMembers)]
        rng, is_rare = np.random.default_rng(context.dice.getrandbits(62)), y != self.usual
        is_new_round = judge.learned == self.learned
        if is_new_round:
            self.inputs = self.inputs.with_sources_in(rows)
        self.sample.widen(len(self.inputs))
        self.learned += len(y)

        # Trees learn from the histories as the round began, as stale as late labels leave them.
        values = self.inputs.values(rows)
        x = self.inputs.features(rows, values, judge.histories).T
        facts = np.column_stack(
            [is_rare, w, np.full(len(y), self.learned), context.sizes * w]
        ).astype(np.float64)
        self._remember(x, facts, fingerprints, rng)
        if is_new_round and len(self.sample):
            self.sample.draw_edges(rng)
        for spec, booster in zip(SPECS, self.boosters, strict=True):
            booster.boost(spec, self.sample, self.learned, len(y), rng)

        self.histories.make_room(values.size // 2)
        pushes = self.histories.learn(values, is_rare, w)
        self.ledger = self.ledger.plus(Ledger(fingerprints, y, w, pushes[:, None]))

    def _remember(
        self, x: Floats, facts: Doubles, fingerprints: Ints, rng: np.random.Generator
    ) -> None:
        taken = self.sample.offer(x, facts, fingerprints, rng).T.copy()
        for booster in self.boosters:
            booster.margins = np.append(booster.margins, booster.sums(taken))
        if len(self.sample) > reservoir.ROWS + reservoir.SPARE_ROWS:
            kept = self.sample.thin(self.learned)
            for booster in self.boosters:
                booster.margins = booster.margins[kept]

    def discount(self, n_recent: int, factor: float) -> None:
        """Weigh down the reservoir's rows, but for those of the last `n_recent` labels."""
        notes = self.sample.notes
        notes[notes[:, reservoir.BORN] <= self.learned - n_recent, reservoir.WEIGHT] *= factor

    def forget(self, row: Rows, fingerprint: int, label: int) -> None:
        if self.sample.forget(fingerprint, label != self.usual):
            for booster in self.boosters:
                booster.hasten()
        self.ledger, entry = self.ledger.without(fingerprint, label)
        if entry:
            values = self.inputs.values(row)[0]
            self.histories.forget(values, label != self.usual, entry.added, float(entry.push[0]))

    def copy(self) -> EventMembers:
        """The copy answers and follows, so it needs no rows to grow trees on."""
        boosters, histories = [each.copy() for each in self.boosters], self.histories.copy()
        blank = {"sample": Reservoir(), "ledger": Ledger()}
        return replace(self, histories=histories, boosters=boosters, **blank)  # type: ignore[arg-type]

    def check(self, n_columns: int, n_classes: int) -> None:
        check_that(0 <= self.usual < n_classes and len(self.boosters) == len(SPECS))
        check_shape(self.indices, len(self.kinds))
        check_shape(self.shares, n_classes)
        self.inputs.check(n_columns)
        self.histories.check()
        self.sample.check(min(len(self.sample.edges), len(self.inputs)))
        check_shape(self.ledger.pushes, len(self.ledger.y), 1)
        for booster in self.boosters:
            booster.check(len(self.inputs), len(self.sample))
