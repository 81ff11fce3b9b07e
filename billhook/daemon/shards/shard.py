"""A shard's state: a checkpoint, plus whatever entries have been applied since.

It depends on the log alone. How the entries were cut into stretches changes nothing.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

from billhook.connectors.state.checkpoints import Checkpoint, CheckpointWriter, read_blob
from billhook.connectors.state.dead_letters import Letter, Letters
from billhook.connectors.state.log import Stretch, now_ms
from billhook.connectors.state.pages import Pages
from billhook.connectors.state.protocols import Blobs, Claim
from billhook.daemon.context import Context
from billhook.daemon.feedback import format_1
from billhook.daemon.feedback.cleaner import Cleaner
from billhook.daemon.feedback.journals import Journals
from billhook.daemon.feedback.ledger import Ledgers
from billhook.daemon.log.idempotency import IdempotencyKeys
from billhook.daemon.refusals import RefusalCount, Refusals
from billhook.daemon.tenants.tenants import Tenants
from billhook.errors import Lost, Unavailable

LEDGERS = "ledgers"
PARTS = ("letters", "tokens", "refusals")
"""Attributes of a shard that are each stored as a blob, whenever they have changed."""


class Shard:
    def __init__(self, index: int, checkpoint: Checkpoint, blobs: Blobs, context: Context) -> None:
        self.index, self.checkpoint, self.position = index, checkpoint, checkpoint.position
        self.tenants = Tenants(checkpoint.tenants, blobs, context)
        self._ledgers: Ledgers | None = None
        self.urgent = False
        """Whether an operator is waiting for the next checkpoint."""
        self.purge_at_ms = checkpoint.purge_at_ms
        self._applied = False
        """Whether an entry has been applied since the checkpoint."""
        self._purge_at_once = False
        self._blobs, self._context, self._settings = blobs, context, context.settings
        self._parts = dict(checkpoint.parts)
        self._saved_changes = dict.fromkeys(PARTS, 0)
        self._filed = Counter[int]()
        self._fallen: list[str] = []
        """The tenants whose models were lost, which go back to their newest whole versions."""

    @cached_property
    def letters(self) -> Letters:
        forwarding = bool(self._settings.dead_letter_topic)
        return Letters(self._settings.max_dead_letters, forwarding, self._part("letters"))

    @cached_property
    def tokens(self) -> IdempotencyKeys:
        return IdempotencyKeys(self._part("tokens"))

    @cached_property
    def refusals(self) -> Refusals:
        return Refusals(self._part("refusals"))

    @property
    def ledgers(self) -> Ledgers:
        if self._ledgers is None:
            raise Unavailable(
                "only the daemon that owns a tenant, once ready, has its kept records"
            )
        return self._ledgers

    def open_ledgers(self, pages: Pages) -> None:
        """Only the shard's learner needs them."""
        losses = self._context.losses
        ledgers = Ledgers(
            self._part(LEDGERS), Journals(pages, losses.record), self.tenants, self._context
        )
        self.cleaner = Cleaner(ledgers)
        self.cleaner.cut_back(losses.tolerate)
        if self.checkpoint.sequence and LEDGERS not in self.checkpoint.parts:
            old = [name for name in self._parts if name.startswith(format_1.PARTS)]
            counts = self.checkpoint.late
            format_1.upgrade(old, self._part, counts, self.letters, ledgers, self._settings)
            self._parts = {name: blob for name, blob in self._parts.items() if name not in old}
            self._applied = True
        elif (
            not self.purge_at_ms
        ):  # Both checkpoints are alike, and cleaning may have been cut short.
            self.cleaner.checkpointed()
        for name in self._fallen:
            self.tenants.fall_back(name, ledgers[name].records.end)
        self._ledgers = ledgers

    def figures(self) -> Mapping[str, Mapping[str, int]]:
        """Return each tenant's counts of records and labels, and the room that they take."""
        if self._ledgers is None:
            return self.checkpoint.late
        return {name: ledger.figures() for name, ledger in self._ledgers.copy().items()}

    def figures_of(self, tenant: str) -> Mapping[str, int]:
        if self._ledgers is None:
            return self.checkpoint.late.get(tenant, {})
        return ledger.figures() if (ledger := self._ledgers.get(tenant)) else {}

    def advance(self, stretch: Stretch) -> None:
        self.position, self._applied = stretch.end, self._applied or bool(stretch.entries)

    def resume_at(self, position: int) -> None:
        """Go on from elsewhere in the log, after a loss."""
        self.position = position

    def hasten(self, purge: bool) -> None:
        """Have the next checkpoint come at once; to `purge`, the one after it too."""
        self.urgent, self._purge_at_once = True, self._purge_at_once or purge

    def purge_soon(self) -> None:
        self.purge_at_ms = self.purge_at_ms or now_ms()

    def file(self, letters: Sequence[Letter], position: int, timestamp_ms: int) -> None:
        """Count and keep the records that the learner refused in the entry at `position`."""
        self.refusals.add(
            RefusalCount(each.tenant, each.reason, 1, timestamp_ms) for each in letters
        )
        self.keep_letters(letters, position, timestamp_ms)

    def keep_letters(self, letters: Sequence[Letter], position: int, timestamp_ms: int) -> None:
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

    @property
    def unsaved(self) -> bool:
        return self._applied or self.letters.changes != self._saved_changes["letters"]

    def inherit(self, old: Shard) -> None:
        """Keep what an earlier view of the shard has loaded, so far as it is still of use."""
        for name in self.tenants.keys() & old.tenants.keys():
            self.tenants[name].inherit(old.tenants[name])

    def discard_lost(self) -> None:
        """Let go of whatever cannot be read and may be lost, so that the next checkpoint is
        whole."""
        for name, stored in self.checkpoint.tenants.items():
            is_lost = partial(self._is_lost, partial(self.tenants.loader.read, name))
            whole = tuple(each for each in stored.versions if not is_lost(each.blob))
            self.tenants[name].stored = stored._replace(versions=whole)
            if not whole or whole[-1].blob != stored.blob:
                self._fallen.append(name)
        for name in self.checkpoint.parts:
            if self._is_lost(self._part, name):
                del self._parts[name]
        self._applied = True

    def _is_lost(self, read: Callable[[str], object], name: str) -> bool:
        try:
            read(name)
        except Lost as loss:
            return self._context.losses.accepts(loss)
        return False

    def writer(self, claim: Claim) -> CheckpointWriter:
        return CheckpointWriter(claim, self._blobs, self.checkpoint)

    def save(self, claim: Claim) -> None:
        """Write a checkpoint, once the pages are committed. If that fails, it may be tried
        again."""
        writer = self.writer(claim)
        tenants = {name: tenant.store(writer.put) for name, tenant in self.tenants.items()}
        parts, changes = self._parts | {LEDGERS: writer.put(self.ledgers.to_bytes())}, {}
        for name in PARTS:
            changes[name] = (part := getattr(self, name)).changes
            if changes[name] != self._saved_changes[name]:
                parts[name] = writer.put(part.to_bytes())
        wait_ms = 0 if self._purge_at_once else self._settings.sweep_ms
        purge_at_ms = now_ms() + wait_ms if self.unsaved else 0
        written = writer.commit(self.position, tenants, parts, self.figures(), purge_at_ms)
        for name, stored in tenants.items():
            self.tenants[name].stored = stored
        self.cleaner.checkpointed()
        self._filed.clear()
        self._parts, self._saved_changes, self.purge_at_ms = parts, changes, purge_at_ms
        self._applied = self.urgent = self._purge_at_once = False
        self.checkpoint = written

    def _part(self, name: str) -> bytes | None:
        blob = self._parts.get(name)
        return read_blob(self._blobs, blob, f"the checkpoint's list of {name}") if blob else None
