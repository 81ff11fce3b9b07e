"""Takes each labelled row of the log to its model, or else sets it aside."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import wait
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple

from billhook.connectors.state.dead_letters import FROZEN, Letter
from billhook.connectors.state.log import Entry
from billhook.daemon.context import Context
from billhook.daemon.log.entries import owner_of
from billhook.daemon.log.rows import (
    FEATURES,
    FIRST_MS,
    ID,
    LABEL,
    TENANT,
    Joined,
    Row,
    letter_for,
    recover_originals,
    unpack,
)
from billhook.daemon.shards.shard import Shard
from billhook.daemon.tenants.tenants import NewWriter

TURN_ROWS = 1_000
"""Rows for each tenant that are unpacked ahead. Freeing more at once would hold up predictions."""

_tenant = itemgetter(TENANT)


class Logged(NamedTuple):
    position: int
    entry: Entry


Unpacked = tuple[Logged, list[Any]]


class Teacher:
    """All that depends on the order of entries is settled first, one entry at a time. Only the
    models' own work is then done for several entries at once, and on several threads."""

    def __init__(self, shard: Shard, new_writer: NewWriter, context: Context) -> None:
        self._shard, self._tenants, self._late = shard, shard.tenants, shard.late
        # Made before other threads see the shard: from Python 3.12 two could each make their own.
        self._held = shard.held
        self._new_writer, self._context, self._settings = new_writer, context, context.settings

    def teach(self, run: Iterable[Logged]) -> None:
        gathered, names, count = list[Unpacked](), set[str](), 0
        for logged in run:
            gathered.append((logged, rows := unpack(logged.entry.body)))
            names.update(map(_tenant, rows))
            if (count := count + len(rows)) >= TURN_ROWS * len(names):
                self._teach(gathered)
                gathered, names, count = [], set(), 0
        self._teach(gathered)

    def _teach(self, gathered: Sequence[Unpacked]) -> None:
        coming = set[str]()
        tables = [self._prepare(*each, coming) for each in gathered]
        reasons = self._train(chain.from_iterable(tables))
        for (logged, rows), table in zip(gathered, tables, strict=True) if reasons else ():
            if refused := [row for row in table if id(row) in reasons]:
                recover_originals(rows, logged.entry.body)
                self._refuse(logged, [(row, reasons[id(row)]) for row in refused])

    def release(self, logged: Logged, tenant: str) -> None:
        """Learn the labels that were held for a tenant while it was frozen."""
        timestamp_ms = logged.entry.timestamp_ms
        for rows in () if self._tenants.is_frozen(tenant) else self._held.take(tenant):
            table = self._join(rows, timestamp_ms, set())
            # With no spare room, the first labels would push out the records of the last.
            self._shard.late.shrink(0, 2 * self._shard.max_kept_bytes)
            reasons = self._train(table)
            self._refuse(logged, [(row, reasons[id(row)]) for row in table if id(row) in reasons])
        self._shard.expire(timestamp_ms)

    def _prepare(self, logged: Logged, rows: list[Any], coming: set[str]) -> list[Row]:
        """Return what an entry gives to learn. `coming` gathers the tenants that will be new."""
        timestamp_ms, names = logged.entry.timestamp_ms, set(map(_tenant, rows))
        frozen = set(filter(self._tenants.is_frozen, names))
        self._shard.expire(timestamp_ms)
        table = self._join(rows, timestamp_ms, frozen)
        self._shard.expire(timestamp_ms)
        if frozen and (waiting := [row for row in table if row[TENANT] in frozen]):
            recover_originals(rows, logged.entry.body)
            self._keep_for_later(logged, waiting)
            table = [row for row in table if row[TENANT] not in frozen]
        if any(name not in self._tenants for name in names):
            table = self._within_limit(logged, table, coming)
        return table

    def _join(self, rows: Sequence[Row], timestamp_ms: int, frozen: set[str]) -> list[Row]:
        """Return the labelled rows. A frozen tenant's labels are left as they came."""
        table, late = [], self._late
        for row in rows:
            if row[LABEL] is None and not (row := late.keep(row, timestamp_ms) or ()):
                continue
            if row[ID] is None or row[TENANT] in frozen or (row[FEATURES] and not late.wants(row)):
                table.append(row)
            elif joined := late.label(row, timestamp_ms):
                table.append(joined)
        return table

    def _keep_for_later(self, logged: Logged, rows: Sequence[Row]) -> None:
        """A frozen tenant's labels are dead letters while there is room, and are then held."""
        shard = self._shard
        for tenant, group in groupby(sorted(rows, key=_tenant), _tenant):
            mine, room = list(group), 0
            if tenant not in self._held:
                letters = [self._frozen_letter(row) for row in mine]
                room = shard.letters.room_for(letters)
                shard.file(letters[:room], logged.position, logged.entry.timestamp_ms)
            if rest := mine[room:]:
                self._held.add(tenant, rest, logged.position, logged.entry.timestamp_ms)
                self._context.metrics.count("dead", len(rest))

    def _frozen_letter(self, row: Row) -> Letter:
        """A label that was waiting keeps its own time, or it would overrule those after it."""
        letter = letter_for(row, FROZEN, self._settings.layout)
        return letter._replace(timestamp_ms=row[FIRST_MS]) if len(row) > FIRST_MS else letter

    def _within_limit(self, logged: Logged, table: list[Row], coming: set[str]) -> list[Row]:
        """A late label took no place among the tenants when it was logged, so it needs one now."""
        admitted, refused = [], []
        for row in table:
            if row[TENANT] not in self._tenants and row[TENANT] not in coming:
                full = len(self._tenants) + len(coming) >= self._settings.max_tenants
                if full and isinstance(row, Joined):
                    refused.append((row, self._settings.too_many_tenants))
                    continue
                coming.add(row[TENANT])
            admitted.append(row)
        self._refuse(logged, refused)
        return admitted

    def _train(self, rows: Iterable[Row]) -> dict[int, str]:
        """Return why the models refused any rows, by each row's `id`."""
        by_owner, of_tenant = defaultdict[str, list[Row]](list), dict[str, list[Row]]()
        for row in rows:
            if (mine := of_tenant.get(row[TENANT])) is None:
                mine = of_tenant[row[TENANT]] = by_owner[owner_of(row[TENANT])]
            mine.append(row)
        submit, train = self._context.trainers.submit, self._tenants.train
        jobs = [submit(train, mine, self._new_writer) for mine in by_owner.values()]
        wait(jobs)
        reasons = {id(row): reason for job in jobs for row, reason in job.result()}
        self._context.metrics.count("learned", sum(map(len, by_owner.values())) - len(reasons))
        return reasons

    def _refuse(self, logged: Logged, refused: Sequence[tuple[Row, str]]) -> None:
        letters = [letter_for(*each, self._settings.layout) for each in refused]
        self._shard.file(letters, logged.position, logged.entry.timestamp_ms)
