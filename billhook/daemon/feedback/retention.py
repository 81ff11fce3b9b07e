"""When records and labels go, for their age or for room, and when silence becomes a label.

The clock and the size of pages are no part of the log. So a learner first *plans* a sweep from
them, logs the plan as exact entry numbers, and changes nothing until that entry is applied.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from billhook.daemon.feedback.joiner import Models
from billhook.daemon.feedback.journals import Journal
from billhook.daemon.feedback.ledger import Ledger, Ledgers
from billhook.daemon.log.rows import ID
from billhook.daemon.settings import Settings

EXPIRE, EVICT, FORGET, IMPLY = "expire", "evict", "forget", "imply"

WAITING_SHARE = 0.1
"""Of the room, for labels that wait. They cannot push out records."""
WAITING_MS = 7 * 86_400_000
"""A record that comes later than this after a label is not taken for that label's."""
HEADROOM = 0.02
"""Eviction frees this much more than it must, so that it does not come with every record."""
KNOWN_IDS = 10_000_000
"""Entries that have gone whose ids a shard still recognises, so that a label is known to be
late."""
DROPPED_AT_ONCE, IMPLIED_AT_ONCE = 250_000, 20_000
"""Entries in one sweep. The rest follow in the next, with other work in between."""

log = logging.getLogger("billhook")


class Step(NamedTuple):
    """One part of a sweep: do `action` to a journal's entries before `stop`."""

    action: str
    tenant: str
    journal: int
    stop: int


def fair_share(usages: Iterable[int], room: float) -> float:
    """Return the most that any one may keep, so that all fit and the largest give way first.

    >>> fair_share([10, 500, 700], 1_010), fair_share([10, 20], 100)
    (500.0, inf)
    """
    ranked = sorted(usages)
    for place, usage in enumerate(ranked):
        if usage * (len(ranked) - place) > room:
            return room / (len(ranked) - place)
        room -= usage
    return float("inf")


class Retention:
    def __init__(self, ledgers: Ledgers, models: Models, settings: Settings) -> None:
        self._ledgers, self._journals = ledgers, ledgers.journals
        self._models, self._settings = models, settings

    def plan(self, at_ms: int, elsewhere: Sequence[Mapping[str, int]]) -> list[Step]:
        """`elsewhere` has the figures of the tenants in other shards, which share the room."""
        steps = [*self._evictions(elsewhere), *self._implications(at_ms), *self._expiries(at_ms)]
        known = {name: e.records.start - e.records.known_from for name, e in self._ledgers.items()}
        most = fair_share(known.values(), KNOWN_IDS)
        for name in (name for name, count in known.items() if count > most):
            records = self._ledgers[name].records
            steps.append(
                Step(FORGET, name, records.number, records.start - int(most * (1 - HEADROOM)))
            )
        return steps

    def _evictions(self, elsewhere: Sequence[Mapping[str, int]]) -> Iterator[Step]:
        room = self._settings.max_kept_mb * 2**20
        for role, figure, share in (
            ("records", "kept_bytes", 1 - WAITING_SHARE),
            ("waiting", "waiting_bytes", WAITING_SHARE),
        ):
            mine = {name: getattr(ledger, role) for name, ledger in self._ledgers.items()}
            usages = [*(e.size for e in mine.values()), *(e.get(figure, 0) for e in elsewhere)]
            if sum(usages) > share * room:
                most = fair_share(usages, share * room * (1 - HEADROOM))
                for name, journal in mine.items():
                    if journal.size > most:
                        yield Step(EVICT, name, journal.number, self._keeping(journal, most))

    def _keeping(self, journal: Journal, most_bytes: float) -> int:
        size = journal.size
        for last, _, page_size in self._journals.pages.extents(journal.number, journal.start):
            if (size := size - page_size) <= most_bytes or last - journal.start > DROPPED_AT_ONCE:
                return last + 1
        return journal.end

    def _older(self, journal: Journal, first: int, before_ms: int, most: int) -> int:
        """Return where the pages from entry `first` on stop being that old, or being that few."""
        stop = first
        for last, newest_ms, _ in (
            self._journals.pages.extents(journal.number, first) if first < journal.end else ()
        ):
            if newest_ms >= before_ms or stop - first >= most:
                break
            stop = last + 1
        return stop

    def _implies(self, tenant: str) -> bool:
        return bool(self._settings.implied_after_ms) and not self._models.is_frozen(tenant)

    def _implications(self, at_ms: int) -> Iterator[Step]:
        before_ms = at_ms - self._settings.implied_after_ms
        for name, ledger in self._ledgers.items():
            first = max(ledger.implied_to, ledger.records.start)
            if self._implies(name):
                stop = self._older(ledger.records, first, before_ms, IMPLIED_AT_ONCE)
                if stop > first:
                    yield Step(IMPLY, name, ledger.records.number, stop)

    def _expiries(self, at_ms: int) -> Iterator[Step]:
        retention_ms = self._settings.retention_ms
        for name, ledger in self._ledgers.items():
            ages = (ledger.records, retention_ms), (ledger.waiting, min(retention_ms, WAITING_MS))
            for journal, age_ms in ages:
                stop = self._older(journal, journal.start, at_ms - age_ms, DROPPED_AT_ONCE)
                if journal is ledger.records and self._implies(name):
                    stop = min(stop, ledger.implied_to)
                if stop > journal.start:
                    yield Step(EXPIRE, name, journal.number, stop)

    def drop(self, step: Step, ledger: Ledger) -> None:
        if step.action == FORGET:
            ledger.records.known_from = max(step.stop, ledger.records.known_from)
        elif step.journal == ledger.records.number:
            self._drop_records(step, ledger)
        else:
            self._drop_waiting(step, ledger)

    def _drop_records(self, step: Step, ledger: Ledger) -> None:
        dropped = sum(1 for _ in self._ledgers.unlabelled(ledger, 0, step.stop))
        self._journals.drop_before(ledger.records, step.stop)
        ledger.counts["kept"] -= dropped
        self._ledgers.count(ledger, "expired", dropped)
        if dropped and step.action == EVICT:
            self._ledgers.count(ledger, "evicted", dropped)
            text = "tenant %r: %d records that had no label yet were dropped for room (max_kept_mb)"
            log.warning(text, step.tenant, dropped)
        elif dropped:
            log.info("tenant %r: %d records expired with no label", step.tenant, dropped)

    def _drop_waiting(self, step: Step, ledger: Ledger) -> None:
        dropped, waiting = 0, ledger.waiting
        self._journals.write()
        for entries in self._journals.walk(waiting, 0, step.stop):
            for number, row in entries:
                is_last = self._journals.latest(waiting, row[ID]) == number
                dropped += is_last and not self._ledgers.has_known(ledger, row[ID])
            self._journals.write()
        self._journals.drop_before(waiting, step.stop)
        waiting.known_from = waiting.start
        ledger.counts["waiting"] -= dropped
        self._ledgers.count(ledger, "unmatched", dropped)
        if dropped:
            log.warning("tenant %r: %d labels never found their records", step.tenant, dropped)
