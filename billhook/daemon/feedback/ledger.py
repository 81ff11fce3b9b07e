"""What a shard keeps of each tenant's records and labels: three journals, and counts."""

import logging
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import astuple, dataclass, field
from typing import Any

import orjson

from billhook.daemon.context import Context
from billhook.daemon.feedback.fields import FieldProfile
from billhook.daemon.feedback.journals import Journal, Journals
from billhook.daemon.feedback.kept import Kept, is_content_id, mailbox_name, spare_name
from billhook.daemon.log.rows import CONTENT_ID, ID, TENANT, Row

_JOURNALS = ("records", "waiting", "held")

SPARE_LEDGERS = 10_000
"""Beyond `max_tenants`, for names that have had predictions or labels but have no model."""


@dataclass
class Ledger:
    records: Journal
    """Entries of `Kept`, by id and by mailbox."""
    waiting: Journal
    """The rows of labels whose records have not come, by id."""
    held: Journal
    """A frozen tenant's labelled rows, each with a copy of its record."""
    profile: FieldProfile = field(default_factory=FieldProfile)
    counts: Counter[str] = field(default_factory=Counter)
    implied_to: int = 0
    """The records before this entry have had their time to be labelled."""

    @property
    def journals(self) -> tuple[Journal, Journal, Journal]:
        return self.records, self.waiting, self.held

    def figures(self) -> dict[str, int]:
        sizes = {"kept_bytes": self.records.size, "waiting_bytes": self.waiting.size}
        return {name: value for name, value in (dict(self.counts) | sizes).items() if value}


class Ledgers(dict[str, Ledger]):
    """By tenant. Any thread may read the figures; all else is for the learner."""

    def __init__(
        self, blob: bytes | None, journals: Journals, models: Container[str], context: Context
    ) -> None:
        stored: Any = orjson.loads(blob) if blob else {"next_journal": 0, "ledgers": {}}
        super().__init__((name, _from_json(each)) for name, each in stored["ledgers"].items())
        self.journals, self.next_journal = journals, stored["next_journal"]
        self._models = models
        self._limit, self._metrics = context.settings.max_tenants + SPARE_LEDGERS, context.metrics

    def to_bytes(self) -> bytes:
        ledgers = {name: _to_json(each) for name, each in self.items()}
        return orjson.dumps({"next_journal": self.next_journal, "ledgers": ledgers})

    def __missing__(self, tenant: str) -> Ledger:
        if len(self) >= self._limit:
            oldest = next((name for name in self if name not in self._models), None)
            if oldest is not None:
                self._metrics.count("evicted", self.pop(oldest).counts["kept"])
                logging.getLogger("billhook.kept").warning(
                    "too many tenants have no model; dropping the kept records of %r", oldest
                )
        first, self.next_journal = self.next_journal, self.next_journal + 3
        self[tenant] = Ledger(Journal(first), Journal(first + 1), Journal(first + 2))
        return self[tenant]

    def count(self, ledger: Ledger, outcome: str, number: int = 1) -> None:
        """Count something that has happened, for the tenant and for the daemon."""
        ledger.counts[outcome] += number
        self._metrics.count(outcome, number)

    def look_up(self, rows: Iterable[Row]) -> None:
        """Find the ids of many rows at once."""
        self.journals.look_up(
            (journal, row[CONTENT_ID] or row[ID])
            for row in rows
            if row[ID] is not None
            for ledger in [self[row[TENANT]]]
            for journal in (ledger.records, ledger.waiting)[: 1 + bool(ledger.waiting)]
        )

    def find(self, ledger: Ledger, record_id: str) -> Kept | None:
        """Return the record that has this id now, with its features, unless it has gone."""
        read, records = self.journals.read, ledger.records
        if not (entry := read(records, self.journals.latest(records, record_id))):
            return None
        kept = Kept.from_json(entry)
        if kept.id != record_id:  # It is mail, which was given this id beside its own.
            return self.find(ledger, kept.id)
        if kept.features or not (source := read(records, kept.features_at)):
            return kept if kept.features else None
        return kept._replace(features=Kept.from_json(source).features)

    def has_known(self, ledger: Ledger, record_id: str) -> bool:
        return self.journals.latest(ledger.records, record_id) is not None

    def keep(self, ledger: Ledger, kept: Kept, timestamp_ms: int, *names: str | None) -> None:
        """Append a record's new state, which can also be found by the further `names`."""
        if kept.features_at != ledger.records.end:
            kept = kept._replace(features={})
        self.journals.append(ledger.records, kept, {kept.id, *filter(None, names)}, timestamp_ms)

    def put_back(self, ledger: Ledger, copy: Kept, at_ms: int) -> Kept:
        """Return a held label's record as it is now, or keep it again if it has gone.

        If its id has gone to another record, it is kept under a name that no caller can use.
        """
        now, spare_id = self.find(ledger, copy.id), f"\0{copy.born}\0{copy.id}"
        if now and (now.born == copy.born or is_content_id(copy.id)):
            return now
        if now and (spare := self.find(ledger, spare_id)):
            return spare
        number = ledger.records.end
        kept = copy._replace(id=spare_id if now else copy.id, features_at=number, features_ms=at_ms)
        ledger.counts["kept"] += kept.awaits_label
        names = copy.mailbox and mailbox_name(copy.mailbox), now and spare_name(copy.id)
        self.keep(ledger, kept, at_ms, *names)
        return kept

    def held_for(self, ledger: Ledger, name: str) -> list[tuple[int, Row, Kept | None]]:
        """Return the held labels with this name: each one's number, row and record."""
        found = self.journals.named(ledger.held, name) if len(ledger.held) else ()
        return [(number, row, copy and Kept.from_json(copy)) for number, (row, copy) in found]

    def drop_held(self, ledger: Ledger, numbers: Collection[int]) -> None:
        ledger.held.erased.update(numbers)
        ledger.counts["held"] -= len(numbers)

    def unlabelled(self, ledger: Ledger, first: int, stop: int) -> Iterator[Kept]:
        """Yield the records in a range of entries that still wait for their first label."""
        self.journals.write()
        for entries in self.journals.walk(ledger.records, first, stop):
            found = [(number, Kept.from_json(entry)) for number, entry in entries]
            found = [(number, kept) for number, kept in found if kept.awaits_label]
            self.journals.look_up((ledger.records, kept.id) for _, kept in found)
            yield from (
                kept for at, kept in found if self.journals.latest(ledger.records, kept.id) == at
            )
            self.journals.write()  # Which also lets go of the names that were looked up.


def _to_json(ledger: Ledger) -> dict[str, Any]:
    profile = ledger.profile
    return (
        vars(ledger)
        | {
            name: vars(journal) | {"erased": sorted(journal.erased)}
            for name, journal in zip(_JOURNALS, ledger.journals, strict=True)
        }
        | {"profile": [list(profile.counts.items()), *astuple(profile)[1:]]}
    )


def _from_json(fields: dict[str, Any]) -> Ledger:
    journals: dict[str, Any] = {
        name: Journal(**fields[name] | {"erased": set(fields[name]["erased"])})
        for name in _JOURNALS
    }
    counts, *rest = fields["profile"]
    others: Any = {
        "profile": FieldProfile(dict(counts), *rest),
        "counts": Counter(fields["counts"]),
    }
    return Ledger(**fields | journals | others)
