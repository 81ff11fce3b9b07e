"""The way into the log, for every source: checks, limits and backpressure."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count, repeat
from typing import Any

import orjson

from billhook.connectors.formats.decoder import Decoded
from billhook.connectors.formats.parts import Part
from billhook.connectors.formats.plain import read_plain
from billhook.connectors.records import Record
from billhook.connectors.state.dead_letters import Letter
from billhook.connectors.state.protocols import Advance, State
from billhook.daemon.ingest.group_commit import GroupCommit
from billhook.daemon.ingest.refusal_log import RefusalLog
from billhook.daemon.log import entries
from billhook.daemon.log.entries import Routed
from billhook.daemon.log.rows import (
    EXAMPLE,
    LABEL_ONLY,
    NO_ORIGINAL,
    ROUTE,
    VERBATIM,
    Row,
    letter_for,
    original,
    row_of,
)
from billhook.daemon.metrics import Metrics
from billhook.daemon.refusals import NOBODY
from billhook.daemon.settings import Settings
from billhook.daemon.shards.shards import Shards
from billhook.errors import BillhookError, Unavailable

STREAM_SHARE = 0.25
"""A source that can wait fills only this much of the backlog, which leaves room for requests."""


class Full(BillhookError):
    """Nothing was written; try again."""

    def __init__(self, why: str = "the learner is behind, and the backlog is at its limit") -> None:
        super().__init__(why)


@dataclass
class Delivery:
    """Records on their way into the log, and those that were refused."""

    rows: list[Row] = field(default_factory=list)
    refused: list[Letter] = field(default_factory=list)
    skipped: int = 0
    kept: int = 0
    """How many of the rows are predictions."""

    def reasons(self) -> list[tuple[str, str]]:
        """Return each refused record's tenant and reason."""
        return [(letter.tenant, letter.reason) for letter in self.refused]

    def counts(self) -> dict[str, int]:
        """Return the records by their outcome, as the metrics name it."""
        return {
            "accepted": len(self.rows) - self.kept,
            "kept": self.kept,
            "rejected": len(self.refused),
            "skipped": self.skipped,
        }


class Intake:
    def __init__(self, settings: Settings, state: State, shards: Shards, metrics: Metrics) -> None:
        self._settings, self._state, self._shards, self._metrics = settings, state, shards, metrics
        self._tenants: set[str] = set()
        self._stored: set[str] = set()
        self._lock = threading.Lock()
        self._tenants_lock = threading.Lock()
        self._committer = GroupCommit(self.append)
        self.refusals = RefusalLog(self.shard_count, partial(self.append, regardless=True))
        self.appended: dict[int, int] = {}
        """By shard, the position of the last entry that this daemon logged."""

    def collect(
        self,
        delivery: Delivery,
        decoded: Decoded,
        source: str,
        offset: int | None,
        headers: Mapping[str, bytes] | None = None,
        kind: str = EXAMPLE,
    ) -> None:
        """Add a message's records to `delivery`. `headers` go with whatever could not be read."""
        if kind == LABEL_ONLY:
            headers = {**(headers or {}), ROUTE: kind.encode()}
        for item, record in decoded.records:
            text = decoded.originals.get(item)
            came_as = original(text, decoded.content_type) if text else NO_ORIGINAL
            if kind == LABEL_ONLY:
                record = record._replace(features={})
            row = row_of(record, (source, offset, item), kind, came_as)
            if reason := self._fault(record, kind):
                delivery.refused.append(letter_for(row, reason, self._settings.layout))
            else:
                delivery.rows.append(row)
        for item, reason, payload in decoded.rejected:
            tenant = decoded.tenants.get(item, NOBODY)
            delivery.refused.append(
                Letter(source, offset, item, reason, payload, tenant=tenant, headers=headers or {})
            )
        delivery.skipped += decoded.skipped

    def _fault(self, record: Record, kind: str) -> str:
        if kind == LABEL_ONLY and record.id is None:
            return f"a label needs its record's id, in the field {self._settings.layout.id!r}"
        if record.label is None and not record.is_null:
            return self._settings.no_label
        is_late = record.id is not None and (not record.features or record.is_null)
        return self.admit(record.tenant, take_place=not is_late)

    def collect_plain(
        self, delivery: Delivery, texts: Sequence[Any], *places: Iterable[Any]
    ) -> bool:
        """Add all the records if they are plain and acceptable, or else none. Return which.

        `places` are the records' sources, offsets and items.
        """
        found = read_plain(texts, self._settings.layout)
        if found is None or any(map(self.admit, dict.fromkeys(found.tenants))):
            return False
        fields = (found.tenants, map(orjson.Fragment, texts), *found[1:], repeat(None), *places)
        delivery.rows += zip(*fields, *map(repeat, (EXAMPLE, VERBATIM, None, None)), strict=False)
        return True

    def collect_plain_part(
        self, delivery: Delivery, part: Part, source: str, offset: int | None
    ) -> bool:
        places = repeat(source), repeat(offset), count(part.first)
        return self.collect_plain(delivery, part.texts, *places)

    def admit(self, tenant: str, take_place: bool = True) -> str:
        """Count a tenant against the limit. Return the reason if there is no room for it."""
        if tenant in self._tenants:
            return ""
        with self._tenants_lock:
            if self._shards.tenant_count() != len(self._stored):
                before, self._stored = self._stored, set(self._shards.names())
                self._tenants = self._tenants - before | self._stored
            if len(self._tenants) >= self._settings.max_tenants and tenant not in self._tenants:
                return self._settings.too_many_tenants
            if take_place:
                self._tenants.add(tenant)
        return ""

    def forget(self, tenant: str) -> None:
        """Give a deleted tenant's place to another."""
        with self._tenants_lock:
            self._tenants.discard(tenant)
            self._stored.discard(tenant)

    def shard_count(self) -> int:
        if not (count := self._state.shard_count()):
            raise Unavailable("; ".join(self._state.problems()))
        return count

    def route(
        self, delivery: Delivery, token: bytes = b"", *, keep_refused: bool, receipt: str = ""
    ) -> list[Routed]:
        """Turn a delivery into entries. Refusals that no caller will hear of are to be kept."""
        shards, layout = self.shard_count(), self._settings.layout
        if token:
            rejected = () if keep_refused else delivery.refused
            routed = entries.keyed_entries(delivery.rows, layout, rejected, shards, token, receipt)
        else:
            routed = entries.label_entries(delivery.rows, layout, shards, receipt)
        return routed + entries.dead_entries(
            delivery.refused if keep_refused else (), shards, token
        )

    def has_room(self, records: int = 0, share: float = 1.0) -> bool:
        backlog, settings = self._state.backlog, self._settings
        return backlog.records == 0 or (
            backlog.records + records <= share * settings.max_backlog
            and backlog.bytes <= share * settings.max_backlog_mb * 2**20
        )

    def append(
        self, routed: Sequence[Routed], advance: Advance | None = None, *, regardless: bool = False
    ) -> list[int]:
        """Make entries durable. Kafka's reader waits for room beforehand, so it is not refused."""
        if not routed and not advance:
            return []
        with self._lock:
            records = sum(entry.records for _, entry in routed)
            if not (advance or regardless or self.has_room(records)):
                raise Full
            positions = self._state.append(routed, advance)
            self.appended.update(zip((shard for shard, _ in routed), positions, strict=True))
            return positions

    def commit(self, delivery: Delivery, advance: Advance | None = None) -> None:
        self.commit_entries(self.route(delivery, keep_refused=advance is not None), advance)
        self._metrics.count_all(delivery.counts())
        if delivery.refused:
            self.refusals.note(delivery.reasons())

    def commit_entries(self, routed: Sequence[Routed], advance: Advance | None = None) -> None:
        # A large delivery goes alone, or a full backlog would refuse small ones on its account.
        if advance or sum(entry.records for _, entry in routed) > entries.ENTRY_ROWS:
            self.append(routed, advance)
        else:
            self._committer.commit(routed)

    def keep(self, rows: list[Row], regardless: bool = False) -> None:
        """Log predicted records, for their labels to join."""
        if regardless:
            self.append(self.route(Delivery(rows), keep_refused=False), regardless=True)
            self._metrics.count("kept", len(rows))
        else:
            self.commit(Delivery(rows, kept=len(rows)))
