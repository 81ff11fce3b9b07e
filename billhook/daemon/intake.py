"""The way into the log, for every source: checks, limits and backpressure."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from billhook.connectors.letters import Letter
from billhook.connectors.log import Unavailable
from billhook.connectors.messages import Decoded
from billhook.connectors.state import Advance, State
from billhook.daemon import entries
from billhook.daemon.entries import FROZEN, TENANT, Routed, Row
from billhook.daemon.metrics import Metrics
from billhook.daemon.settings import Settings
from billhook.daemon.shards import Shards
from billhook.errors import BillhookError

STREAM_SHARE = 0.25
"""A source that can wait fills only this much of the backlog, which leaves room for requests."""


class Full(BillhookError):
    """Nothing was written; try again."""

    def __init__(self, why: str = "the learner is behind, and the backlog is at its limit") -> None:
        super().__init__(why)


@dataclass
class Batch:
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

    def collect(
        self, batch: Batch, decoded: Decoded, source: str, offset: int | None, whole: bytes = b""
    ) -> None:
        """Add a message's records to `batch`. `whole` is the message, for its dead letter."""
        for item, record in decoded.records:
            row = (*record, source, offset, item)
            if record.label is None:
                reason = f"the record has no label in the field {self._settings.layout.label!r}"
            elif record.tenant in self._tenants or not (reason := self.admit(record.tenant)):
                batch.rows.append(row)
                continue
            if decoded.single and whole:
                batch.refused.append(
                    Letter(source, offset, item, reason, whole, tenant=record.tenant)
                )
            else:
                batch.refused.append(entries.letter_for(row, reason, self._settings.layout))
        for item, reason, payload in decoded.rejected:
            batch.refused.append(Letter(source, offset, item, reason, payload))
        batch.skipped += decoded.skipped

    def admit(self, tenant: str) -> str:
        """Count a tenant against the limit. Return the reason if there is no room for it."""
        with self._tenants_lock:
            if self._shards.tenant_count() != len(self._stored):
                before, self._stored = self._stored, set(self._shards.names())
                self._tenants = self._tenants - before | self._stored
            if len(self._tenants) < self._settings.max_tenants or tenant in self._tenants:
                self._tenants.add(tenant)
                return ""
        return (
            f"there are already max_tenants={self._settings.max_tenants} tenants "
            f"(the tenant field is {self._settings.layout.tenant!r})"
        )

    def forget(self, tenant: str) -> None:
        """Give a deleted tenant's place to another."""
        with self._tenants_lock:
            self._tenants.discard(tenant)
            self._stored.discard(tenant)

    def refuse_frozen(self, batch: Batch) -> None:
        """Tell a caller now. The learner makes dead letters of labels that get past this."""
        if frozen := set(filter(self._shards.is_frozen, {row[TENANT] for row in batch.rows})):
            layout = self._settings.layout
            refused = (row for row in batch.rows if row[TENANT] in frozen)
            batch.refused += [entries.letter_for(row, FROZEN, layout) for row in refused]
            batch.rows = [row for row in batch.rows if row[TENANT] not in frozen]

    def shard_count(self) -> int:
        if not (count := self._state.shard_count()):
            raise Unavailable("; ".join(self._state.problems()))
        return count

    def route(self, batch: Batch, token: bytes = b"", *, keep_refused: bool) -> list[Routed]:
        """Turn a batch into entries. Refusals that no caller will hear of are to be kept."""
        count = self.shard_count()
        if token:
            rejected = () if keep_refused else batch.refused
            routed = entries.keyed_entries(batch.rows, rejected, count, token)
        else:
            routed = entries.label_entries(batch.rows, count)
        return routed + entries.dead_entries(batch.refused if keep_refused else (), count, token)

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

    def commit(self, batch: Batch, token: bytes = b"", advance: Advance | None = None) -> None:
        self.append(self.route(batch, token, keep_refused=advance is not None), advance)
        self._metrics.count("accepted", len(batch.rows) - batch.kept)
        self._metrics.count("kept", batch.kept)
        self._metrics.count("rejected", len(batch.refused))
        self._metrics.count("skipped", batch.skipped)
