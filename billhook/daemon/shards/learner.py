"""The thread that owns a shard: it claims it, restores it, follows its log and checkpoints it."""

import time
from collections.abc import Callable
from contextlib import closing, suppress

from billhook.connectors.state.checkpoints import Checkpoint, restore
from billhook.connectors.state.log import Stretch, now_ms
from billhook.connectors.state.protocols import Blobs, Claim, State
from billhook.connectors.worker import Worker
from billhook.daemon.context import Context, tolerate
from billhook.daemon.log import entries
from billhook.daemon.settings import Settings
from billhook.daemon.shards.applier import Applier
from billhook.daemon.shards.shard import Shard
from billhook.errors import Lost, Unavailable

REPLAY_S = 2.0
"""A checkpoint comes early once a crash would cost this much learning..."""
WORK_PER_SAVE = 20
"""...unless learning would then take less than this many times as long as checkpoints do."""
CATCH_UP_S = 1.0
"""How long a restored shard may replay before it counts as ready all the same."""
RETRY_SAVE_S = 2.0


def restore_or_accept(blobs: Blobs, settings: Settings) -> Checkpoint:
    try:
        return restore(blobs)
    except Lost as loss:
        tolerate(loss, settings)
        return Checkpoint()


class ShardLearner:
    def __init__(
        self, index: int, state: State, context: Context, publish: Callable[[Shard], None]
    ) -> None:
        self.worker = Worker(f"shard {index}", self._session)
        self.save_on_stop = False
        self.live = False
        """Whether the published shard is this learner's."""
        self.unsaved_since: float | None = None
        self._index, self._state, self._context, self._publish = index, state, context, publish
        self._settings = context.settings
        self._work_s = self._save_s = self._retry_at = 0.0
        self._sweep_at_ms = self._wipe_at_ms = 0
        self._save_failure: str | None = None

    def _session(self) -> None:
        with closing(self._state.claim(self._index)) as claim:
            shard = self._restore(claim)
            shard.open_late(self._state.shard_count())
            applier = Applier(shard, claim, self._context)
            self.live = True
            try:
                self._publish(shard)
                self._follow(shard, claim, applier)
                if self.save_on_stop and shard.unsaved:
                    shard.save(claim)
            finally:
                self.live = False

    def _restore(self, claim: Claim) -> Shard:
        blobs = self._state.blobs(self._index)
        checkpoint = restore_or_accept(blobs, self._settings)
        shard = Shard(self._index, checkpoint, blobs, self._context)
        if self._settings.accept_loss:
            shard.discard_lost()
        first = claim.first_position()
        if checkpoint.sequence and checkpoint.log_id != claim.log_id:
            tolerate(Lost("the log topic was created again or given partitions"), self._settings)
            shard.position = first
        elif checkpoint.position < first:
            tolerate(Lost("the log no longer reaches back to a checkpoint"), self._settings)
            shard.position = first
        if first < shard.position and not shard.purge_at_ms:  # A crash may have come before a trim.
            shard.purge_at_ms = now_ms()
        self._state.backlog.retire(self._index, shard.position)
        self._work_s, self._save_failure = 0.0, None
        return shard

    def _follow(self, shard: Shard, claim: Claim, applier: Applier) -> None:
        ready_at = time.monotonic() + CATCH_UP_S
        while not self.worker.stopping.is_set():
            if shard.letters.held_up():
                # Waiting lets backpressure reach the sources.
                self.worker.stopping.wait(0.05)
                stretch = Stretch([], shard.position)
            else:
                stretch = claim.read(shard.position)
            started = time.monotonic()
            applier.apply(stretch)
            self._work_s += time.monotonic() - started
            self._state.backlog.retire(self._index, shard.position)
            if self._save_is_due(shard):
                self._save(shard, claim)
            self._wipe(claim)
            if not stretch.entries:
                self._sweep(shard)
            if not stretch.entries or time.monotonic() > ready_at:
                self.worker.report(self._save_failure)

    def _sweep(self, shard: Shard) -> None:
        """Expiry decides which late labels are learned, so it too goes through the log."""
        if (now := now_ms()) >= self._sweep_at_ms:
            self._sweep_at_ms = now + self._settings.sweep_ms
            if shard.holds_expired_text(now):
                with suppress(Unavailable):  # The state reports it, and the next sweep tries again.
                    self._state.append([(self._index, entries.control_entry(entries.SWEEP))])

    def _wipe(self, claim: Claim) -> None:
        """A shard that is never idle never purges, and a backup can keep a purge from wiping."""
        if (now := now_ms()) >= self._wipe_at_ms:
            self._wipe_at_ms = now + self._settings.sweep_ms
            with suppress(Unavailable):  # Appends and checkpoints report a failing disk.
                claim.wipe()

    def _save_is_due(self, shard: Shard) -> bool:
        now = time.monotonic()
        if now < self._retry_at:
            return False
        if shard.urgent or 0 < shard.purge_at_ms <= now_ms():
            return True
        if not shard.unsaved:
            return False
        self.unsaved_since = self.unsaved_since or now
        old = now - self.unsaved_since >= self._settings.checkpoint_interval_s
        return old or self._work_s >= max(REPLAY_S, WORK_PER_SAVE * self._save_s)

    def _save(self, shard: Shard, claim: Claim) -> None:
        started = time.monotonic()
        purging = 0 < shard.purge_at_ms <= now_ms()
        try:
            shard.save(claim)
            if purging:
                claim.wipe()
        except Unavailable as error:
            if self._settings.in_group:  # Another daemon may have the shard by now.
                raise
            self._save_failure = f"cannot write a checkpoint: {error}"
            self._retry_at = time.monotonic() + RETRY_SAVE_S
            return
        self._save_s = time.monotonic() - started
        self._work_s, self.unsaved_since, self._save_failure = 0.0, None, None
        self._context.metrics.checkpoint_seconds.observe(self._save_s)
