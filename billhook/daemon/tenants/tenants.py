"""A shard's tenants: who learns each row, who lends to whom, and who makes room in memory."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from itertools import groupby, pairwise
from operator import itemgetter

from billhook.connectors.state.checkpoints import BEFORE_ALL, CheckpointWriter, Lineage, Stored
from billhook.connectors.state.protocols import Blobs
from billhook.core.sharing import pick_lenders
from billhook.core.snapshot import Snapshot
from billhook.daemon.context import Context
from billhook.daemon.events import tell
from billhook.daemon.log.entries import group_of, owner_of
from billhook.daemon.log.rows import TENANT, Row
from billhook.daemon.suspects import MAX_FAILURES
from billhook.daemon.tenants.loader import ModelLoader
from billhook.daemon.tenants.tenant import Served, Tenant
from billhook.daemon.tenants.versions import BURST
from billhook.errors import Lost

NewWriter = Callable[[], CheckpointWriter]
Unlearned = tuple[Row, str | None]
"""A row and why it was refused. There is no reason if its tenant is in quarantine."""


class Tenants(dict[str, Tenant]):
    """Any thread may read it. Only the learner, and its trainers, may change it."""

    def __init__(self, stored: Mapping[str, Stored], blobs: Blobs, context: Context) -> None:
        self.loader, self._context = ModelLoader(blobs, context.settings.model), context
        self._groups: dict[str, list[str]] = defaultdict(list)
        self._storing = threading.Lock()
        self.are_all_suspect = False
        """Set while the entries that a process died on are applied."""
        for name, each in stored.items():
            self.ensure(name, each)

    def ensure(self, name: str, stored: Stored | None = None) -> Tenant:
        if name not in self:
            self[name] = Tenant(name, stored, self.loader, self._context)
            if group := group_of(name):
                self._groups[group].append(name)
        return self[name]

    def remove(self, name: str) -> None:
        if self.pop(name, None) and (group := group_of(name)):
            self._groups[group].remove(name)

    def is_frozen(self, name: str) -> bool:
        tenant = self.get(name)
        return tenant is not None and (tenant.frozen or bool(tenant.fault))

    def serve(self, name: str, fetch: bool = True) -> Served | None:
        """Return a tenant's snapshot, joined to those of the tenants that it borrows from."""
        if (tenant := self.get(name)) is None:
            return None
        served = tenant.serve(fetch)
        if not group_of(name):
            return served
        joined, rival = partial(self._borrowing, name, fetch), served.rival
        rival = rival and rival._replace(snapshot=joined(rival.snapshot))
        return Served(joined(served.snapshot), served.version, rival)

    def _borrowing(self, name: str, fetch: bool, snapshot: Snapshot) -> Snapshot:
        found = filter(None, map(self.get, snapshot.wanted_lenders()))
        # An imported model may name lenders in another group.
        related = (each for each in found if owner_of(each.name) == owner_of(name))
        lenders = {}
        for each in related:
            with suppress(Lost):
                lenders[each.name] = each.serve(fetch).snapshot
        return snapshot.borrowing(lenders) if snapshot.loans else snapshot

    def is_loaded(self, name: str) -> bool:
        return name in self and self[name].is_loaded

    def train(
        self, rows: Sequence[Row], burst_starts: Set[int], new_writer: NewWriter
    ) -> list[Unlearned]:
        """Learn one owner's rows in their order. Other threads may do the same for other owners.

        A version is kept just before each row whose `id` is among `burst_starts`.
        """
        unlearned = []
        cuts = (
            [at for at, row in enumerate(rows) if id(row) in burst_starts] if burst_starts else []
        )
        for first, stop in pairwise([0, *cuts, len(rows)]):
            if first in cuts and first < stop:
                self.keep_versions([rows[first][TENANT]], BURST, new_writer)
            for name, run in groupby(rows[first:stop], itemgetter(TENANT)):
                unlearned += self._train(self.ensure(name), list(run))
                self.make_room(new_writer)
        return unlearned

    def _train(self, tenant: Tenant, rows: list[Row]) -> list[Unlearned]:
        """A suspect's rows are tried first, and halved until the one that it fails on is found."""
        suspects, name = self._context.suspects, tenant.name
        if suspects.in_a_row[name] >= MAX_FAILURES:
            del suspects.in_a_row[name]
            tenant.quarantine("the model fails again and again; roll the tenant back")
        if tenant.fault or not tenant.is_readable():
            return [(row, None) for row in rows]
        lenders = partial(self._lenders, name) if group_of(name) else None
        if (self.are_all_suspect or name in suspects) and (why := tenant.try_out(rows, lenders)):
            if half := len(rows) // 2:
                return self._train(tenant, rows[:half]) + self._train(tenant, rows[half:])
            suspects.add(name)
            reason = f"the model failed on this record: {why}"
            tell("set aside", reason, logging.ERROR, tenant=name)
            return [(rows[0], reason)]
        refusals = tenant.learn(rows, lenders)
        suspects.in_a_row.pop(name, 0)
        named = f" (the label field is {self._context.settings.layout.label!r})"
        return [(rows[at], why + named * ("label" in why)) for at, why in refusals]

    def _lenders(self, borrower: str) -> dict[str, Snapshot]:
        group = self._groups[group_of(borrower) or ""]
        chosen = pick_lenders((name, self[name].learned) for name in group if name != borrower)
        return {name: self[name].lend() for name in chosen if self[name].is_readable()}

    def make_room(self, new_writer: NewWriter) -> None:
        """If changed models are what crowds memory, store them now, so that they may leave it."""
        cache = self._context.cache
        if not cache.crowded:
            return
        with self._storing:
            stayed = set(cache.trim())
            changed = [e for e in self.copy().values() if e.changed and e.used_at] if stayed else []
            if not stayed.isdisjoint(changed):
                self.put_away(changed, new_writer())
                cache.trim()

    def fall_back(self, name: str, end: int) -> None:
        """Give a tenant its newest whole version, or else a new model. `end` is its next label's
        number."""
        if found := self[name].newest_whole():
            model, lineage = found[1], found[0].lineage
        else:
            model, lineage = self.loader.new(), Lineage(BEFORE_ALL)
        self[name].replace(model, lineage.resumed_at(end), rollback=True)

    def keep_versions(self, names: Iterable[str], reason: str, new_writer: NewWriter) -> None:
        """Keep these tenants' models as they stand, to roll back to."""
        tenants = list(filter(None, map(self.get, names)))
        with self._storing:
            self.put_away([each for each in tenants if each.changed], new_writer())
            for tenant in tenants:
                tenant.keep_version(reason)

    def put_away(self, tenants: Sequence[Tenant], writer: CheckpointWriter) -> None:
        """Store models ahead of a checkpoint. After a crash they are garbage, and are replayed."""
        stored = [tenant.store(writer.put) for tenant in tenants]
        writer.flush()
        for tenant, each in zip(tenants, stored, strict=True):
            tenant.stored = each
