"""A shard's state: a checkpoint, plus whatever entries have been applied since.

It depends on the log alone. How the entries were cut into stretches changes nothing.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from billhook.connectors.state.checkpoints import Checkpoint, CheckpointWriter, read_blob
from billhook.connectors.state.dead_letters import Letter, Letters
from billhook.connectors.state.log import now_ms
from billhook.connectors.state.protocols import Blobs, Claim
from billhook.daemon.context import Context, tolerate
from billhook.daemon.feedback.held import Held
from billhook.daemon.feedback.late import COUNTS, Late
from billhook.daemon.log.idempotency import IdempotencyKeys
from billhook.daemon.tenants.tenants import Tenants
from billhook.errors import Lost


class Shard:
    def __init__(self, index: int, checkpoint: Checkpoint, blobs: Blobs, context: Context) -> None:
        self.index, self.checkpoint, self.position = index, checkpoint, checkpoint.position
        self.tenants = Tenants(checkpoint.tenants, blobs, context)
        self.applied = False
        """Whether an entry has been applied since the checkpoint."""
        self.urgent = False
        """Whether an operator is waiting for the next checkpoint."""
        self.deleted = False
        """Whether a tenant was deleted since the checkpoint."""
        self.purge_at_ms = checkpoint.purge_at_ms
        self._blobs, self._context, self._settings = blobs, context, context.settings
        self._parts = dict(checkpoint.parts)
        self._saved_changes = {"letters": 0, "tokens": 0}
        self._late_counts = checkpoint.late
        self._filed = Counter[int]()
        self.max_kept_bytes = 0

    @cached_property
    def letters(self) -> Letters:
        forwarding = bool(self._settings.dead_letter_topic)
        return Letters(self._settings.max_dead_letters, forwarding, self._part("letters"))

    @cached_property
    def tokens(self) -> IdempotencyKeys:
        return IdempotencyKeys(self._part("tokens"))

    @cached_property
    def held(self) -> Held:
        read = partial(read_blob, self._blobs, what="a frozen tenant's labels")
        return Held(self._parts, read, self._settings.sweep_ms)

    def open_late(self, shard_count: int) -> None:
        """Read the kept records. Only the shard's learner needs them."""
        self.late = Late(self._parts, self._part, self.checkpoint.late, self._context.metrics)
        self._late_counts = self.late.counts  # type: ignore[assignment]
        self.max_kept_bytes = self._settings.max_kept_mb * 2**20 // shard_count

    def file(self, letters: Sequence[Letter], position: int, timestamp_ms: int) -> None:
        """Keep the dead letters that the entry at `position` gave rise to."""
        if letters:
            self.letters.add(
                letter._replace(
                    id=f"{self.index}-{position}-{number}",
                    timestamp_ms=letter.timestamp_ms or timestamp_ms,
                )
                for number, letter in enumerate(letters, self._filed[position])
            )
            self._filed[position] += len(letters)
            self._context.metrics.count("dead", len(letters))

    def expire(self, timestamp_ms: int) -> None:
        before_ms = timestamp_ms - self._settings.retention_ms
        self.late.shrink(before_ms, self.max_kept_bytes)
        self.letters.forget(self.letters.older_than(before_ms))
        self.held.expire(before_ms)

    def holds_expired_text(self, timestamp_ms: int) -> bool:
        before_ms, oldest = timestamp_ms - self._settings.retention_ms, self.late.oldest()
        in_letters = self.letters.older_than(before_ms) or self.held.has_any_before(before_ms)
        return bool(in_letters or (oldest and oldest[0] < before_ms))

    def late_counts(self, tenant: str) -> dict[str, int]:
        found = self._late_counts.get(tenant, {})
        return {name: found.get(name, 0) for name in COUNTS}

    @property
    def unsaved(self) -> bool:
        return self.applied or self.letters.changes != self._saved_changes["letters"]

    def inherit(self, old: "Shard") -> None:
        """Keep what an earlier view of the shard has loaded, so far as it is still of use."""
        for name in self.tenants.keys() & old.tenants.keys():
            self.tenants[name].inherit(old.tenants[name])

    def discard_lost(self) -> None:
        """Let go of whatever cannot be read, so that the next checkpoint is whole."""
        for name, stored in self.checkpoint.tenants.items():
            is_lost = partial(self._is_lost, partial(self.tenants.loader.read, name))
            if is_lost(stored.blob):
                self.tenants.remove(name)
            else:
                whole = tuple(each for each in stored.versions if not is_lost(each.blob))
                self.tenants[name].stored = stored._replace(versions=whole)
        for name in self.checkpoint.parts:
            if self._is_lost(self._part, name):
                del self._parts[name]
        self.applied = True

    def _is_lost(self, read: Callable[[str], object], name: str) -> bool:
        try:
            read(name)
        except Lost as loss:
            tolerate(loss, self._settings)
            return True
        return False

    def writer(self, claim: Claim) -> CheckpointWriter:
        return CheckpointWriter(claim, self._blobs, self.checkpoint)

    def save(self, claim: Claim) -> None:
        """Write a checkpoint. If that fails, the shard is as it was and may try again."""
        writer, late = self.writer(claim), self.late
        tenants = {name: tenant.store(writer.put) for name, tenant in self.tenants.items()}
        parts, changes = self.held.store(late.store(self._parts, writer.put), writer.put), {}
        for name, part in (("letters", self.letters), ("tokens", self.tokens)):
            changes[name] = part.changes
            if changes[name] != self._saved_changes[name]:
                parts[name] = writer.put(part.to_bytes())
        wait_ms = 0 if self.deleted else self._settings.sweep_ms
        purge_at_ms = now_ms() + wait_ms if self.unsaved else 0
        counts = late.counts_to_store(tenants)
        written = writer.commit(self.position, tenants, parts, counts, purge_at_ms)
        for name, stored in tenants.items():
            self.tenants[name].stored = stored
        late.mark_stored()
        self.held.mark_stored(parts)
        self._filed.clear()
        self._parts, self._saved_changes, self.purge_at_ms = parts, changes, purge_at_ms
        self.applied = self.urgent = self.deleted = False
        self.checkpoint = written

    def _part(self, name: str) -> bytes | None:
        blob = self._parts.get(name)
        return read_blob(self._blobs, blob, f"the checkpoint's list of {name}") if blob else None
