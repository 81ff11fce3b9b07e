"""Joins predicted records to the labels that come for their ids, whichever is first.

A label is waiting if its record is not here, and has been learned if it is.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

from billhook.connectors.records import is_empty
from billhook.core.data.chunk import Past
from billhook.core.data.labels import label_key
from billhook.daemon.feedback.ledger import Key, Ledger
from billhook.daemon.log.rows import (
    FEATURES,
    FIRST_MS,
    ID,
    LABEL,
    NO_ORIGINAL,
    ORIGINAL,
    SERVED,
    TENANT,
    Joined,
    Row,
    first_seen,
)
from billhook.daemon.metrics import Metrics

COUNTS = ("kept", "waiting", "matched", "unmatched", "expired")
REUSED_MS = 3
"""A kept record is its features, answer and probabilities, and then, if its id named another record
before, when it took that id over."""


class Late:
    """Only the learner may call its methods. Its times are those of log entries."""

    def __init__(
        self,
        parts: Iterable[str],
        read: Callable[[str], Any],
        counts: Mapping[str, Mapping[str, int]],
        metrics: Metrics,
    ) -> None:
        self._records, self._labels = Ledger("records", parts, read), Ledger("labels", parts, read)
        self._metrics = metrics
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        for tenant, mine in counts.items():
            self.counts[tenant].update({**mine, "kept": 0, "waiting": 0})
        for key in {*self._records.keys(), *self._labels.keys()}:
            self._tally(key, 1)

    def keep(self, row: Row, timestamp_ms: int) -> Row | None:
        """Keep a predicted record. Return the label that was waiting for it, to be given again."""
        key, label, reused = (row[TENANT], row[ID]), None, []
        if (earlier := self._records.get(key)) is None:
            label = self._labels.get(key)
        elif earlier[0] != row[FEATURES]:
            reused = [timestamp_ms]
        elif key in self._labels:
            return None
        else:
            reused = earlier[REUSED_MS:]
        self._remove(key)
        self._records.put(key, timestamp_ms, [row[FEATURES], *row[SERVED], *reused])
        self._tally(key, 1)
        return label

    def wants(self, row: Row) -> bool:
        """Whether a labelled row with features is a kept record's label, rather than a record.

        It is if it lacks any of that record's fields. Its own are then notes, such as who said so.
        """
        record = self._records.get((row[TENANT], row[ID]))
        return record is not None and _lacks(row[FEATURES], record[0])

    def label(self, row: Row, timestamp_ms: int) -> Joined | None:
        """Note a late label. Return what is now to be learned, if anything."""
        key, is_resent = (row[TENANT], row[ID]), len(row) > FIRST_MS
        earlier, record = self._labels.get(key), self._records.get(key)
        noted = first_seen(row, timestamp_ms)
        if is_resent and record and any(noted[FIRST_MS] < ms for ms in record[REUSED_MS:]):
            self._count(key, "unmatched")
            return None
        if earlier and is_resent and noted[FIRST_MS] < earlier[FIRST_MS]:
            self._metrics.count("duplicate", 1)
            return None
        if record:
            noted[FEATURES], noted[ORIGINAL] = {}, NO_ORIGINAL
        self._tally(key, -1)
        self._labels.put(key, timestamp_ms, noted)  # A repeat too, since it is the latest word.
        self._tally(key, 1)
        replaces = earlier and earlier[LABEL]
        if earlier and label_key(replaces) == label_key(row[LABEL]):
            self._metrics.count("duplicate", 1)
            return None
        if record is None:
            return None
        self._count(key, "matched")
        joined = Joined(noted)
        joined[FEATURES], answer, probabilities = record[:REUSED_MS]
        joined.past = Past(answer, probabilities, replaces)
        return joined

    def oldest(self) -> tuple[int, Key] | None:
        return min(filter(None, (self._records.oldest(), self._labels.oldest())), default=None)

    def shrink(self, before_ms: int, max_bytes: int) -> None:
        while oldest := self.oldest():
            timestamp_ms, key = oldest
            if timestamp_ms >= before_ms and self._records.bytes + self._labels.bytes <= max_bytes:
                return
            if state := self._state(key):
                self._count(key, "expired" if state == "kept" else "unmatched")
            self._remove(key)

    def forget(self, tenant: str) -> None:
        for key in self._records.keys() + self._labels.keys():
            if key[0] == tenant:
                self._remove(key)
        self.counts.pop(tenant, None)

    def _state(self, key: Key) -> str:
        has_record, has_label = key in self._records, key in self._labels
        return "" if has_record == has_label else "kept" if has_record else "waiting"

    def _tally(self, key: Key, step: int) -> None:
        if state := self._state(key):
            self.counts[key[0]][state] += step

    def _count(self, key: Key, outcome: str) -> None:
        self.counts[key[0]][outcome] += 1
        self._metrics.count(outcome, 1)

    def _remove(self, key: Key) -> None:
        self._tally(key, -1)
        self._records.remove(key)
        self._labels.remove(key)

    def counts_to_store(self, tenants: Container[str]) -> dict[str, dict[str, int]]:
        """A name with no model is counted only while something is held for it."""
        for name, mine in list(self.counts.items()):
            if name not in tenants and not mine["kept"] + mine["waiting"]:
                del self.counts[name]
        return {name: dict(mine) for name, mine in self.counts.items() if name in tenants}

    def store(self, parts: Mapping[str, str], put: Callable[[bytes], str]) -> dict[str, str]:
        return self._labels.store(self._records.store(parts, put), put)

    def mark_stored(self) -> None:
        self._records.mark_stored()
        self._labels.mark_stored()


def _lacks(given: Any, kept: Any) -> bool:
    if isinstance(given, dict) and isinstance(kept, dict):
        return any(_lacks(given.get(name), value) for name, value in kept.items())
    return given is None and not is_empty(kept)
