"""What each kind of log entry does to a shard."""

import logging
from collections.abc import Callable
from functools import partial
from itertools import groupby

import orjson

from billhook.connectors.state.checkpoints import BEFORE_ALL, Lineage
from billhook.connectors.state.dead_letters import Letter
from billhook.connectors.state.log import Entry, Stretch
from billhook.connectors.state.protocols import Claim
from billhook.connectors.state.receipts import Receipt
from billhook.core.classifier import Classifier
from billhook.daemon.context import Context
from billhook.daemon.events import tell
from billhook.daemon.feedback.orders import Orders
from billhook.daemon.feedback.outcomes import Outcome
from billhook.daemon.feedback.retention import IMPLY, Retention, Step
from billhook.daemon.log import entries
from billhook.daemon.log.rows import (
    CONTENT_ID,
    ID,
    ITEM,
    OWN_SOURCE,
    TENANT,
    Row,
    letter_for,
    one_by_one,
    unpack,
)
from billhook.daemon.refusals import RefusalCount
from billhook.daemon.shards.shard import Shard
from billhook.daemon.shards.teacher import Logged, Teacher
from billhook.daemon.tenants.versions import BURST, REPLACED
from billhook.errors import Lost, NewerState


class Applier:
    def __init__(self, shard: Shard, claim: Claim, context: Context) -> None:
        self._shard, self._tenants, self._letters = shard, shard.tenants, shard.letters
        self._settings, self._metrics = context.settings, context.metrics
        self._losses = context.losses
        self._new_writer = partial(shard.writer, claim)
        self._teacher = Teacher(shard, self._new_writer, context)
        self._ledgers = shard.ledgers
        self._orders = Orders(shard.ledgers, self._teacher.joiner, self._teacher)
        self.retention = Retention(shard.ledgers, self._teacher, context.settings)
        self._handlers: dict[str, Callable[[Logged], None]] = {
            entries.DEAD: self._keep_letters,
            entries.REFUSED: self._count_refusals,
            entries.FORGET: self._forget_letters,
            entries.IMPORT: self._import,
            entries.ROLLBACK: self._roll_back,
            entries.CHALLENGE: self._challenge,
            entries.PROMOTE: self._promote,
            entries.DROP_CHALLENGER: self._drop_challenger,
            entries.FREEZE: self._freeze,
            entries.RESUME: self._freeze,
            entries.DELETE: self._delete,
            entries.RELEASE: self._release,
            entries.DISCARD: self._discard,
            entries.WITHDRAW: self._withdraw,
            entries.ERASE: self._erase,
            entries.SWEEP: self._sweep,
        }

    def apply(self, stretch: Stretch) -> list[Receipt]:
        """Return the receipts that the entries asked for."""
        receipts = self._teacher.receipts = []
        fresh = filter(None, (self._admit(*each) for each in stretch.entries))
        for kind, run in groupby(fresh, key=lambda logged: logged.entry.kind):
            if kind == entries.LABELS:
                self._teacher.teach(run)
                continue
            if kind not in self._handlers:
                raise NewerState(f"a log entry of kind {kind!r}")
            for logged in run:
                self._handlers[kind](logged)
                if kind in entries.CONTROLS:
                    name = entries.tenant_of(logged.entry)
                    tell("order", kind, tenant=name, shard=self._shard.index)
            if kind in entries.CONTROLS:
                self._shard.hasten(purge=kind in (entries.DELETE, entries.ERASE))
        self._ledgers.journals.write()
        self._shard.advance(stretch)
        return receipts

    def set_aside(self, position: int, data: bytes) -> None:
        """Make dead letters of an entry, reading as little of it at a time as can be."""
        if logged := self._admit(position, data):
            kind, reason = logged.entry.kind, "the daemon died twice on the entry that held this"
            letters = [Letter(OWN_SOURCE, position, 0, f"{reason}: {kind}", b"")]
            if kind == entries.LABELS:
                letters = [
                    letter_for(e, reason, self._settings.layout) for e in one_by_one(logged.entry)
                ]
            self._file(logged, letters)
            what = f"the daemon died twice on a log entry of kind {kind}; see the dead letters"
            tell("set aside", what, logging.ERROR, shard=self._shard.index, position=position)
        self._shard.hasten(purge=False)

    def _admit(self, position: int, data: bytes) -> Logged | None:
        try:
            entry = Entry.from_bytes(data)
        except Lost as loss:
            self._losses.tolerate(loss)
            return None
        new = self._shard.tokens.unseen(entry)
        self._metrics.count("duplicate", entry.records - (new.records if new else 0))
        if new is None and entry.kind == entries.LABELS:
            rows, receipt = unpack(entry)
            repeats = [(row[ITEM], self._outcome_of_retry(row)) for row in rows]
            self._teacher.receipts += [(receipt, (repeats, []))] * bool(receipt)
        return Logged(position, new) if new else None

    def _outcome_of_retry(self, row: Row) -> Outcome:
        ledger, name = self._ledgers.get(row[TENANT]), row[CONTENT_ID] or row[ID]
        is_known = name is None or (ledger and self._ledgers.has_known(ledger, name))
        return Outcome.REPEATED if is_known else Outcome.WAITING

    def _release(self, logged: Logged) -> None:
        if (name := orjson.loads(logged.entry.body)) in self._ledgers:
            self._tenants.keep_versions([name], BURST, self._new_writer)
            self._teacher.carry_out(logged, self._orders.release(name, logged.entry.timestamp_ms))

    def _discard(self, logged: Logged) -> None:
        if (name := orjson.loads(logged.entry.body)) in self._ledgers:
            self._orders.discard(name)

    def _withdraw(self, logged: Logged) -> None:
        name, mailbox = orjson.loads(logged.entry.body)
        if name in self._ledgers:
            self._tenants.keep_versions([name], BURST, self._new_writer)
            order = self._orders.withdraw(name, mailbox, logged.entry.timestamp_ms)
            self._teacher.carry_out(logged, order)

    def _erase(self, logged: Logged) -> None:
        name, record_id, mailbox = orjson.loads(logged.entry.body)
        if name in self._ledgers:
            self._orders.erase(name, record_id, mailbox)

    def _sweep(self, logged: Logged) -> None:
        sweep, at_ms = orjson.loads(logged.entry.body), logged.entry.timestamp_ms
        if logged.entry.version == 1:  # It had no plan. The next sweep does its work.
            return
        self._letters.forget(self._letters.older_than(sweep["letters_before_ms"]))
        for step in map(Step._make, sweep["steps"]):
            ledger = self._ledgers.get(step.tenant)
            if not ledger or step.journal not in (each.number for each in ledger.journals):
                continue  # The tenant was deleted after the plan was made.
            if step.action != IMPLY:
                self.retention.drop(step, ledger)
            elif not self._tenants.is_frozen(step.tenant):
                order = self._orders.imply(step.tenant, step.stop, sweep["implied_label"], at_ms)
                self._teacher.carry_out(logged, order)

    def _keep_letters(self, logged: Logged) -> None:
        letters = [Letter.from_json(each) for each in orjson.loads(logged.entry.body)]
        self._shard.keep_letters(letters, logged.position, logged.entry.timestamp_ms)

    def _count_refusals(self, logged: Logged) -> None:
        self._shard.refusals.add(map(RefusalCount._make, orjson.loads(logged.entry.body)))

    def _file(self, logged: Logged, letters: list[Letter]) -> None:
        self._shard.file(letters, logged.position, logged.entry.timestamp_ms)

    def _forget_letters(self, logged: Logged) -> None:
        self._letters.forget(orjson.loads(logged.entry.body))

    def _import(self, logged: Logged) -> None:
        name, blob, replace, _ = entries.read_model(logged.entry.body)
        if replace or name not in self._tenants:
            self._replace(name, blob, Lineage(BEFORE_ALL), rollback=False)
        else:  # Its first labels were still in the log when the import was accepted.
            reason = f"tenant {name!r} had a model by the time of an import without replace"
            self._file(logged, [Letter("http", None, 0, reason, b"", tenant=name)])

    def _roll_back(self, logged: Logged) -> None:
        name, blob, _, lineage = entries.read_model(logged.entry.body)
        if name in self._tenants:  # One that was deleted meanwhile stays so.
            self._replace(name, blob, lineage or self._tenants[name].lineage, rollback=True)

    def _replace(self, name: str, blob: bytes, lineage: Lineage, *, rollback: bool) -> None:
        self._tenants.keep_versions([name], REPLACED, self._new_writer)
        lineage = lineage.resumed_at(self._ledgers[name].records.end)
        self._tenants.ensure(name).replace(Classifier.from_bytes(blob), lineage, rollback=rollback)
        self._tenants.make_room(self._new_writer)

    def _challenge(self, logged: Logged) -> None:
        name, settings = orjson.loads(logged.entry.body)
        if (tenant := self._tenants.get(name)) and tenant.is_readable():
            tenant.challenge(settings)
            self._tenants.make_room(self._new_writer)

    def _promote(self, logged: Logged) -> None:
        name = orjson.loads(logged.entry.body)
        if (tenant := self._tenants.get(name)) and tenant.challenger:
            self._tenants.keep_versions([name], REPLACED, self._new_writer)
            tenant.promote()

    def _drop_challenger(self, logged: Logged) -> None:
        tenant = self._tenants.get(orjson.loads(logged.entry.body))
        if tenant and tenant.challenger and tenant.is_readable():
            tenant.challenge(None)

    def _freeze(self, logged: Logged) -> None:
        if tenant := self._tenants.get(orjson.loads(logged.entry.body)):
            tenant.frozen = logged.entry.kind == entries.FREEZE
            tenant.fault *= tenant.frozen  # A resumed model gets another try.

    def _delete(self, logged: Logged) -> None:
        name = orjson.loads(logged.entry.body)
        self._tenants.remove(name)
        self._ledgers.pop(name, None)
        self._shard.refusals.forget(name)
        self._letters.forget(each.id for each in self._letters.all() if each.tenant == name)
