"""What the log can order for many labels at once: imply, release, discard, withdraw and erase.

Those that teach are generators. They pause whenever the joiner has lessons enough to be learned.
"""

from collections.abc import Iterator
from itertools import chain

from billhook.core.data.labels import Label
from billhook.daemon.feedback.joiner import Joiner, Models
from billhook.daemon.feedback.kept import GIVEN, SERVED, Kept, mailbox_name, spare_name
from billhook.daemon.feedback.ledger import Ledger, Ledgers
from billhook.daemon.log.rows import ID, MAILBOX, label_row

IMPLIED_WEIGHT = 0.25
"""Of a served answer that nobody disputed. The model must not come to believe its own word."""


class Orders:
    def __init__(self, ledgers: Ledgers, joiner: Joiner, models: Models) -> None:
        self._ledgers, self._journals = ledgers, ledgers.journals
        self._joiner, self._models = joiner, models

    def imply(self, tenant: str, stop: int, label: Label | None, at_ms: int) -> Iterator[None]:
        """Learn the unlabelled records before entry `stop` as `label`, or else as they were
        served."""
        ledger = self._ledgers[tenant]
        origin, weight = (SERVED, IMPLIED_WEIGHT) if label is None else (GIVEN, 1.0)
        first, ledger.implied_to = ledger.implied_to, max(stop, ledger.implied_to)
        for kept in self._ledgers.unlabelled(ledger, first, stop):
            implied = kept.served[0] if label is None else label
            if kept.may_imply and implied is not None and not self._is_held(ledger, kept):
                row = label_row(tenant, kept.id, implied, None, weight)
                self._joiner.relabel(ledger, kept, row, at_ms, origin)
                yield

    def _is_held(self, ledger: Ledger, kept: Kept) -> bool:
        number = self._journals.latest(ledger.held, kept.id) if len(ledger.held) else None
        return self._journals.read(ledger.held, number) is not None

    def release(self, tenant: str, at_ms: int) -> Iterator[None]:
        """Learn the held labels, in the order in which they came."""
        ledger = self._ledgers[tenant]
        self._journals.write()
        stop, count = ledger.held.end, ledger.counts["held"]  # A quarantine would hold more.
        ledger.held.known_from = stop
        for entries in self._journals.walk(ledger.held, 0, stop):
            for _, (row, copy) in entries:
                if copy is None:
                    self._joiner.pass_on([row])
                else:
                    kept = self._ledgers.put_back(ledger, Kept.from_json(copy), at_ms)
                    row[ID] = kept.id
                    self._joiner.relabel(ledger, kept, row, at_ms)
                yield
        self._drop_held(ledger, stop, count)

    def discard(self, tenant: str) -> None:
        ledger = self._ledgers[tenant]
        self._ledgers.count(ledger, "discarded", ledger.counts["held"])
        self._drop_held(ledger, ledger.held.end, ledger.counts["held"])

    def _drop_held(self, ledger: Ledger, stop: int, count: int) -> None:
        self._journals.drop_before(ledger.held, stop)
        ledger.held.known_from = stop
        ledger.counts["held"] -= count

    def withdraw(self, tenant: str, mailbox: str, at_ms: int) -> Iterator[None]:
        """Take back every label that came from a mailbox, the latest first."""
        ledger, lineage = self._ledgers[tenant], self._models.lineage(tenant)
        held = self._ledgers.held_for(ledger, mailbox_name(mailbox))
        self._ledgers.drop_held(
            ledger,
            [at for at, row, kept in held if mailbox == (row[MAILBOX] or (kept and kept.mailbox))],
        )
        for record_id in reversed(self._ids_of(ledger, mailbox)):
            kept = self._ledgers.find(ledger, record_id)
            if kept and (noted := kept.reported_by(mailbox, lineage)):
                row = label_row(tenant, record_id, None, noted.mailbox)
                self._joiner.relabel(ledger, kept, row, at_ms)
                yield

    def _ids_of(self, ledger: Ledger, mailbox: str) -> list[str]:
        entries = self._journals.named(ledger.records, mailbox_name(mailbox))
        return list(dict.fromkeys(Kept.from_json(entry).id for _, entry in entries))

    def erase(self, tenant: str, record_id: str | None, mailbox: str | None) -> None:
        """Forget a record, or a mailbox's records, with their labels."""
        ledger = self._ledgers[tenant]
        name = mailbox_name(mailbox) if mailbox else record_id or ""
        entries = (self._journals.named(ledger.records, each) for each in (name, spare_name(name)))
        births = {(each.id, each.born) for _, e in chain(*entries) for each in [Kept.from_json(e)]}
        held = {number for number, _, _ in self._ledgers.held_for(ledger, name)}
        for each, born in sorted(births):  # The same id may name another mailbox's record too.
            kept = self._ledgers.find(ledger, each)
            ledger.counts["kept"] -= bool(kept and kept.born == born and kept.awaits_label)
            states = self._journals.named(ledger.records, each)
            ledger.records.erased.update([at for at, e in states if Kept.from_json(e).born == born])
            copies = self._ledgers.held_for(ledger, each)
            held.update(number for number, _, copy in copies if copy and copy.born == born)
        self._ledgers.drop_held(ledger, held)
        for each in dict.fromkeys(row[ID] for _, row in self._journals.named(ledger.waiting, name)):
            ledger.waiting.erased.update(
                [at for at, _ in self._journals.named(ledger.waiting, each)]
            )
            ledger.counts["waiting"] -= not self._ledgers.has_known(ledger, each)
