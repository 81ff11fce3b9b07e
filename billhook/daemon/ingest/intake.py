"""The way into the log, for every source: checks, limits and backpressure."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, repeat
from typing import Any

import orjson

from billhook.connectors.formats.decoder import MAX_MESSAGE_RECORDS, Decoded
from billhook.connectors.formats.plain import read_plain
from billhook.connectors.json_text import likely_pieces
from billhook.connectors.state.dead_letters import FROZEN, Letter
from billhook.connectors.state.protocols import Advance, State
from billhook.daemon.ingest.group_commit import GroupCommit
from billhook.daemon.log import entries
from billhook.daemon.log.entries import Routed
from billhook.daemon.log.rows import NO_ORIGINAL, TENANT, VERBATIM, Row, letter_for, original
from billhook.daemon.metrics import Metrics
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


class Intake:
    def __init__(self, settings: Settings, state: State, shards: Shards, metrics: Metrics) -> None:
        self._settings, self._state, self._shards, self._metrics = settings, state, shards, metrics
        self._tenants: set[str] = set()
        self._stored: set[str] = set()
        self._lock = threading.Lock()
        self._tenants_lock = threading.Lock()
        self._committer = GroupCommit(self.append)

    def collect(
        self,
        delivery: Delivery,
        decoded: Decoded,
        source: str,
        offset: int | None,
        headers: Mapping[str, bytes] | None = None,
    ) -> None:
        """Add a message's records to `delivery`. `headers` go with whatever could not be read."""
        for item, record in decoded.records:
            text = decoded.originals.get(item)
            came_as = original(text, decoded.content_type) if text else NO_ORIGINAL
            row = (*record, source, offset, item, came_as)
            is_late = record.id is not None and not record.features
            if record.label is None:
                reason = f"the record has no label in the field {self._settings.layout.label!r}"
            elif not (reason := self.admit(record.tenant, take_place=not is_late)):
                delivery.rows.append(row)
                continue
            delivery.refused.append(letter_for(row, reason, self._settings.layout))
        for item, reason, payload in decoded.rejected:
            delivery.refused.append(
                Letter(source, offset, item, reason, payload, headers=headers or {})
            )
        delivery.skipped += decoded.skipped

    def collect_plain(
        self, delivery: Delivery, texts: Sequence[Any], *places: Iterable[Any]
    ) -> bool:
        """Add all the records if they are plain and acceptable, or else none. Return which.

        `places` are the records' sources, offsets and items.
        """
        found = read_plain(texts, self._settings.layout)
        if found is None or any(map(self.admit, dict.fromkeys(found.tenants))):
            return False
        fields = (found.tenants, map(orjson.Fragment, texts), *found[1:], *places)
        delivery.rows += zip(*fields, repeat(VERBATIM), strict=False)
        return True

    def collect_plain_message(
        self, delivery: Delivery, payload: bytes, source: str, offset: int | None
    ) -> bool:
        """As `collect_plain`, for a record, an array or lines."""
        texts = likely_pieces(payload.strip(), MAX_MESSAGE_RECORDS)
        places = repeat(source), repeat(offset), count()
        return len(texts) <= MAX_MESSAGE_RECORDS and self.collect_plain(delivery, texts, *places)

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

    def refuse_frozen(self, delivery: Delivery) -> None:
        """Tell a caller now. The learner makes dead letters of labels that get past this."""
        if frozen := set(filter(self._shards.is_frozen, {row[TENANT] for row in delivery.rows})):
            layout = self._settings.layout
            refused = (row for row in delivery.rows if row[TENANT] in frozen)
            delivery.refused += [letter_for(row, FROZEN, layout) for row in refused]
            delivery.rows = [row for row in delivery.rows if row[TENANT] not in frozen]

    def shard_count(self) -> int:
        if not (count := self._state.shard_count()):
            raise Unavailable("; ".join(self._state.problems()))
        return count

    def route(self, delivery: Delivery, token: bytes = b"", *, keep_refused: bool) -> list[Routed]:
        """Turn a delivery into entries. Refusals that no caller will hear of are to be kept."""
        shards, layout = self.shard_count(), self._settings.layout
        if token:
            rejected = () if keep_refused else delivery.refused
            routed = entries.keyed_entries(delivery.rows, layout, rejected, shards, token)
        else:
            routed = entries.label_entries(delivery.rows, layout, shards)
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
            return self._state.append(routed, advance)

    def commit(
        self, delivery: Delivery, token: bytes = b"", advance: Advance | None = None
    ) -> None:
        routed = self.route(delivery, token, keep_refused=advance is not None)
        # A large delivery goes alone, or a full backlog would refuse small ones on its account.
        if advance or len(delivery.rows) > entries.ENTRY_ROWS:
            self.append(routed, advance)
        else:
            self._committer.commit(routed)
        self._metrics.count("accepted", len(delivery.rows) - delivery.kept)
        self._metrics.count("kept", delivery.kept)
        self._metrics.count("rejected", len(delivery.refused))
        self._metrics.count("skipped", delivery.skipped)
