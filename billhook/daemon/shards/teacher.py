"""Takes the log's rows through the joiner to their models, or else sets them aside."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import wait
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

from billhook.connectors.state.checkpoints import Lineage
from billhook.connectors.state.log import Entry
from billhook.connectors.state.receipts import Receipt
from billhook.core.data.labels import Label
from billhook.daemon.context import Context
from billhook.daemon.feedback.joiner import Joiner
from billhook.daemon.feedback.outcomes import Outcome
from billhook.daemon.log.entries import owner_of
from billhook.daemon.log.rows import (
    CONTENT_ID,
    FEATURES,
    ID,
    ITEM,
    MAILBOX,
    NO_ORIGINAL,
    ORIGINAL,
    SERVED_AS,
    TENANT,
    Lesson,
    Row,
    letter_for,
    recover_originals,
    unpack,
)
from billhook.daemon.shards.shard import Shard
from billhook.daemon.tenants.teaching import SETTLED_LABELS
from billhook.daemon.tenants.tenants import NewWriter
from billhook.daemon.tenants.versions import BURST

TURN_ROWS = 1_000
"""Rows for each tenant that are unpacked ahead. Freeing more at once would hold up predictions."""
TURN_BYTES = 8 * 2**20
"""Of entries, or of kept records, that are read ahead. A few bytes of label can call up a large
record."""
TENANT_BYTES = 64 * 2**10
"""Where many tenants interleave, this much is read ahead for each, up to `READ_AHEAD_BYTES`. A
model that has to be loaded and stored then learns many labels for that price."""
READ_AHEAD_BYTES = 64 * 2**20
BUSIEST = 32
"""Owners that may stop for a version in one turn. Among many tenants, some pause by chance."""


_tenant, _id, _mailbox = itemgetter(TENANT), itemgetter(ID), itemgetter(MAILBOX)


class Logged(NamedTuple):
    position: int
    entry: Entry


class _Turn(NamedTuple):
    """What one entry gave the joiner, and what came of it."""

    logged: Logged
    rows: list[Any]
    lessons: list[Row]
    refused: list[tuple[Row, str]]


class _Told(NamedTuple):
    """What a receipt says of an entry's rows, by item."""

    outcomes: dict[int, Outcome | None]
    reasons: dict[int, str]


class Teacher:
    """All that depends on the order of entries is settled first, one entry at a time. Only the
    models' own work is then done for several entries at once, and on several threads."""

    def __init__(self, shard: Shard, new_writer: NewWriter, context: Context) -> None:
        self._shard, self._tenants = shard, shard.tenants
        self._new_writer, self._context, self._settings = new_writer, context, context.settings
        self.joiner = Joiner(shard.ledgers, self, context.settings)
        self.receipts: list[Receipt] = []
        self._turns: list[_Turn] = []
        self._joining: tuple[Logged, list[Any]]
        """The entry that the joiner is at, and its rows."""
        self._pending, self._n_counted = Counter[str](), 0
        """Each tenant's lessons still to learn, and how many of the joiner's that covers."""
        self._taught: set[str] = set()
        """The tenants that have lessons among the turns."""
        self._bursting: set[str] = set()
        """Those of them whose next lesson begins a burst."""
        self._burst_starts: set[int] = set()
        """The `id` of each such lesson."""
        self._told: dict[int, _Told] = {}
        """By the position of each entry that is being taught."""
        self._journals = shard.ledgers.journals
        self._trained_at = self._journals.read_bytes

    def is_frozen(self, name: str) -> bool:
        return self._tenants.is_frozen(name)

    def lineage(self, name: str) -> Lineage:
        return self._tenants[name].lineage if name in self._tenants else Lineage()

    def has_room_for(self, name: str) -> bool:
        """A late label took no place among the tenants when it was logged, so it needs one now."""
        if name not in self._tenants and name not in self._taught:
            if len(self._tenants.keys() | self._taught) >= self._settings.max_tenants:
                return False
            self._taught.add(name)
        return True

    def objection_to(self, name: str, label: Label) -> str:
        """Only a new class can be refused, and the model must then catch up to judge it."""
        tenant = self._tenants.get(name)
        if tenant and tenant.may_have_class(label):
            return ""
        self._count_pending()
        if (tenant.learned if tenant else 0) + self._pending[name] < SETTLED_LABELS:
            return ""
        if not (tenant and tenant.objection_to(label)):
            self._catch_up()
        tenant = self._tenants.get(name)
        return tenant.objection_to(label) if tenant else ""

    def _count_pending(self) -> None:
        self._pending.update(map(_tenant, self.joiner.lessons[self._n_counted :]))
        self._n_counted = len(self.joiner.lessons)

    def _catch_up(self) -> None:
        """Learn the lessons so far, part of the way through an entry."""
        self._end_turn(*self._joining)
        self._train()

    def teach(self, run: Iterable[Logged]) -> None:
        count = size = 0
        awaited: list[tuple[str, _Told]] = []
        for logged in run:
            rows, receipt = unpack(logged.entry)
            told = self._told[logged.position] = _Told({}, {})
            outcomes = self._join(logged, rows)
            self._end_turn(logged, rows)
            if receipt:
                for row, outcome in zip(rows, outcomes, strict=False):
                    told.outcomes.setdefault(row[ITEM], outcome)
                awaited.append((receipt, told))
            count, size = count + len(rows), size + len(logged.entry.body)
            if count >= TURN_ROWS * len(self._taught) or self._is_heavy(self._trained_at - size):
                self._train()
                count = size = 0
        self._train()
        self.receipts += [(name, [list(each.items()) for each in told]) for name, told in awaited]
        self._told.clear()

    def carry_out(self, logged: Logged, order: Iterator[None]) -> None:
        """Learn the lessons of one of the `Orders`, a turn at a time."""
        deque(self._in_turns(logged, [], order), 0)
        self._end_turn(logged, [])
        self._train()

    def _in_turns[T](self, logged: Logged, rows: list[Any], steps: Iterator[T]) -> Iterator[T]:
        """Take the joiner's steps, and have its lessons learned whenever they pile up."""
        self._joining, began_at = (logged, rows), self._journals.read_bytes
        for result in steps:
            yield result
            if len(self.joiner.lessons) >= TURN_ROWS or self._is_heavy(began_at):
                self._catch_up()
                began_at = self._trained_at

    def _is_heavy(self, since: int) -> bool:
        room = min(max(TURN_BYTES, TENANT_BYTES * len(self._taught)), READ_AHEAD_BYTES)
        return self._journals.read_bytes - since >= room

    def _join(self, logged: Logged, rows: list[Any]) -> Iterable[Outcome | None]:
        names = labelled = set(map(_tenant, rows))
        has_ids, at_ms = any(map(_id, rows)), logged.entry.timestamp_ms
        if has_ids:
            labelled = {row[TENANT] for row in rows if row[SERVED_AS] is None}
            self._count_answers(row[TENANT] for row in rows if row[SERVED_AS])
        self._keep_versions_before_bursts(labelled, at_ms)
        if has_ids or any(map(_mailbox, rows)) or any(map(self.is_frozen, names)):
            return list(self._in_turns(logged, rows, self.joiner.join(rows, at_ms)))
        self.joiner.pass_on(rows)
        return repeat(Outcome.LEARNED)

    def _count_answers(self, names: Iterable[str]) -> None:
        for name, count in Counter(names).items():
            if tenant := self._tenants.get(name):
                tenant.coverage.answered += count

    def _keep_versions_before_bursts(self, names: set[str], at_ms: int) -> None:
        if any(name in self._taught and name not in self._tenants for name in names):
            self._train()  # Or a new tenant's first pause would go unseen.
        tenants = filter(None, map(self._tenants.get, names))
        bursting = {each.name for each in tenants if each.pace.begins_burst(at_ms)}
        self._bursting |= bursting & self._taught
        if idle := bursting - self._taught:
            self._tenants.keep_versions(idle, BURST, self._new_writer)

    def _end_turn(self, logged: Logged, rows: list[Any]) -> None:
        self._count_pending()
        (lessons, refused), self._n_counted = self.joiner.take(), 0
        self._turns.append(_Turn(logged, rows, lessons, refused))
        self._taught.update(map(_tenant, lessons))
        for row in lessons if self._bursting else ():
            if row[TENANT] in self._bursting:
                self._bursting.remove(row[TENANT])
                self._burst_starts.add(id(row))

    def _train(self) -> None:
        turns, self._turns, self._trained_at = self._turns, [], self._journals.read_bytes
        reasons = self._learn([row for turn in turns for row in turn.lessons])
        if self._bursting:
            self._tenants.keep_versions(self._bursting, BURST, self._new_writer)
        self._taught, self._bursting, self._burst_starts = set(), set(), set()
        self._pending.clear()
        for logged, _, lessons, _ in turns:
            for tenant in map(self._tenants.__getitem__, set(map(_tenant, lessons))):
                tenant.pace.last_ms = tenant.pace.last_ms or logged.entry.timestamp_ms
        for logged, rows, lessons, refused in turns:
            unlearned = [row for row in lessons if id(row) in reasons] if reasons else []
            refused += [(row, why) for row in unlearned if (why := reasons[id(row)])]
            if refused:
                self._refuse(logged, rows, refused)
            self._hold(logged, [row for row in unlearned if reasons[id(row)] is None])

    def _hold(self, logged: Logged, lessons: Sequence[Row]) -> None:
        """Hold the labels that were on their way when their tenants went into quarantine."""
        for name in set(map(_tenant, lessons)):
            tenant, end = self._tenants[name], self._shard.ledgers[name].records.end
            tenant.lineage = tenant.lineage.resumed_at(end)
            self._shard.hasten(purge=False)
        for lesson in lessons:
            self.joiner.hold_back(lesson, logged.entry.timestamp_ms)

    def _learn(self, rows: Sequence[Row]) -> dict[int, str | None]:
        """Return the reason of each row that is `Unlearned`, by the row's `id`."""
        by_owner, of_tenant = defaultdict[str, list[Row]](list), dict[str, list[Row]]()
        for row in rows:
            if (mine := of_tenant.get(row[TENANT])) is None:
                mine = of_tenant[row[TENANT]] = by_owner[owner_of(row[TENANT])]
            mine.append(row)
        submit, train = self._context.trainers.submit, self._tenants.train
        busiest = heapq.nlargest(BUSIEST, by_owner, key=lambda owner: len(by_owner[owner]))
        bursts = dict.fromkeys(busiest, self._burst_starts)
        # Models that are in memory go first, or those that must be loaded would push them out.
        queue = sorted(by_owner, key=lambda e: not self._tenants.is_loaded(by_owner[e][0][TENANT]))
        jobs = [submit(train, by_owner[e], bursts.get(e, set()), self._new_writer) for e in queue]
        wait(jobs)
        reasons = {id(row): reason for job in jobs for row, reason in job.result()}
        self._context.metrics.count("learned", len(rows) - len(reasons))
        return reasons

    def _refuse(self, logged: Logged, rows: list[Any], refused: Sequence[tuple[Row, str]]) -> None:
        if rows:
            recover_originals(rows, logged.entry.body)
            told, mine = self._told[logged.position], set(map(id, rows))
            for row, why in refused:
                if id(getattr(row, "row", row)) in mine:  # A label that had waited is not.
                    told.outcomes[row[ITEM]], told.reasons[row[ITEM]] = Outcome.SET_ASIDE, why
        letters = [letter_for(_as_sent(row), why, self._settings.layout) for row, why in refused]
        self._shard.file(letters, logged.position, logged.entry.timestamp_ms)


def _as_sent(row: Row) -> Row:
    """A late label is set aside with its record, which may have gone by the time it is resent."""
    if isinstance(row, Lesson):
        if row.row[FEATURES] == row[FEATURES] or row.row[CONTENT_ID]:
            return row.row
        row[ORIGINAL] = NO_ORIGINAL
    return row
