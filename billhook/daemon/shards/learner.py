"""The thread that owns a shard: it claims it, restores it, follows its log and checkpoints it."""

import time
from collections.abc import Callable
from contextlib import closing, suppress

from billhook.connectors.state.checkpoints import HEAD, Checkpoint, restore
from billhook.connectors.state.log import Stretch, now_ms
from billhook.connectors.state.protocols import Blobs, Claim, State
from billhook.connectors.worker import Worker
from billhook.daemon.context import Context
from billhook.daemon.losses import ANY, SPENT, Losses
from billhook.daemon.shards.applier import Applier
from billhook.daemon.shards.replay import Replay
from billhook.daemon.shards.shard import Shard
from billhook.daemon.shards.sweeper import Elsewhere, Sweeper
from billhook.daemon.shards.teacher import READ_AHEAD_BYTES
from billhook.errors import Lost, Unavailable

REPLAY_S = 2.0
"""A checkpoint comes early once a crash would cost this much learning..."""
WORK_PER_SAVE = 20
"""...unless learning would then take less than this many times as long as checkpoints do."""
WAIT_PER_SAVE = 4
"""While entries wait, so does a checkpoint: for this many times as long as the last one took."""
CATCH_UP_S = 1.0
"""How long a restored shard may replay before it counts as ready all the same."""
RETRY_SAVE_S = 2.0
CLEAN_S = 0.2
"""The longest that cleaning holds up the log at one time."""


def restore_or_accept(blobs: Blobs, losses: Losses) -> Checkpoint:
    try:
        return restore(blobs)
    except Lost as loss:
        losses.tolerate(loss)
        return Checkpoint()


class ShardLearner:
    def __init__(
        self,
        index: int,
        state: State,
        context: Context,
        publish: Callable[[Shard], None],
        elsewhere: Elsewhere,
    ) -> None:
        self.worker = Worker(f"shard {index}", self._session)
        self.save_on_stop = False
        self.live = False
        """Whether the published shard is this learner's."""
        self.has_replayed = False
        """Whether it has also got past all that an earlier owner can have applied."""
        self.unsaved_since: float | None = None
        self._index, self._state, self._context, self._publish = index, state, context, publish
        self._settings, self._elsewhere = context.settings, elsewhere
        self._work_s = self._save_s = self._retry_at = 0.0
        self._wipe_at_ms, self._is_spent = 0, False
        self._save_failure: str | None = None

    def _session(self) -> None:
        with closing(self._state.claim(self._index)) as claim:
            shard = self._restore(claim)
            self.live = True
            try:
                self._publish(shard)
                if not self._load_pages(claim):
                    return
                shard.open_ledgers(claim.pages)
                self._follow(shard, claim)
                if self.save_on_stop and shard.unsaved:
                    claim.pages.commit()
                    shard.save(claim)
            finally:
                self.live = self.has_replayed = False

    def _restore(self, claim: Claim) -> Shard:
        blobs = self._state.blobs(self._index)
        losses = self._context.losses
        self._is_spent = bool(blobs.names(SPENT))
        self._note_spent(claim)
        checkpoint = restore_or_accept(blobs, losses)
        shard = Shard(self._index, checkpoint, blobs, self._context)
        if losses.names:
            shard.discard_lost()
        first = claim.first_position()
        if checkpoint.sequence and not claim.continues(checkpoint.log_id):
            what = "the log topic was created again or given partitions"
            losses.tolerate(Lost(what, which=claim.log_id))
            shard.resume_at(first)
        elif checkpoint.position < first:
            if checkpoint.sequence or not blobs.names(HEAD):  # Or it is the checkpoints' own loss.
                what = "the log no longer reaches back to a checkpoint"
                losses.tolerate(Lost(what, which=(self._index, checkpoint.position)))
            shard.resume_at(first)
        if first < shard.position:  # A crash may have come before a trim.
            shard.purge_soon()
        self._state.backlog.retire(self._index, shard.position)
        self._work_s, self._save_failure = 0.0, None
        return shard

    def _note_spent(self, claim: Claim) -> None:
        """Keep a flag that was left in a script from accepting a loss at a later start."""
        losses = self._context.losses
        if ANY not in losses.names and self._is_spent:
            claim.write({}, [SPENT])
            self._is_spent = False
        elif ANY in losses.names and not (losses.is_starting or self._is_spent):
            claim.write({SPENT: b"1"})
            self._is_spent = True

    def _load_pages(self, claim: Claim) -> bool:
        """Return False if told to stop. Meanwhile the shard answers, and its log takes entries."""
        ready_at = time.monotonic() + CATCH_UP_S
        while not claim.pages.catch_up():
            if self.worker.stopping.is_set():
                return False
            if time.monotonic() > ready_at:
                self.worker.report(None)
        return True

    def _follow(self, shard: Shard, claim: Claim) -> None:
        applier, ready_at = Applier(shard, claim, self._context), time.monotonic() + CATCH_UP_S
        sweeper = Sweeper(shard, applier.retention, self._state, self._settings, self._elsewhere)
        replay = Replay(shard, applier, claim, self._state.blobs(self._index))
        while not self.worker.stopping.is_set():
            if shard.letters.held_up():
                # Waiting lets backpressure reach the sources.
                self.worker.stopping.wait(0.05)
                stretch = Stretch([], shard.position, is_cut_short=True)
            else:
                stretch = self._read(claim, shard.position)
            started = time.monotonic()
            receipts, self.has_replayed = replay.apply(stretch), replay.is_over
            self._note_spent(claim)
            self._work_s += time.monotonic() - started
            sweeper.sweep_if_due()
            self._state.backlog.retire(self._index, shard.position)
            if foreign := [each for each in receipts if not self._state.receipts.deliver(*each)]:
                claim.announce(foreign)
            if self._save_is_due(shard, is_behind=stretch.is_cut_short):
                self._save(shard, claim)
            self._clean(shard, claim)
            if not stretch.entries or time.monotonic() > ready_at:
                self.worker.report(self._save_failure)

    def _read(self, claim: Claim, position: int) -> Stretch:
        """When models have to take turns in memory, read further ahead, so that turns are few."""
        last = claim.read(position)
        entries, n_bytes = list(last.entries), 0
        while last.entries and last.is_cut_short and self._context.cache.is_nearly_full:
            if (n_bytes := n_bytes + sum(len(e) for _, e in last.entries)) >= READ_AHEAD_BYTES:
                break
            last = claim.read(last.end)
            entries += last.entries
        return last._replace(entries=entries)

    def _clean(self, shard: Shard, claim: Claim) -> None:
        """Spend a moment on taking off the disk what no checkpoint needs any more."""
        until, has_worked = time.monotonic() + CLEAN_S, False
        while time.monotonic() < until and shard.cleaner.work():
            has_worked = True
        if has_worked:
            claim.pages.commit()
            self._wipe_at_ms = 0
        self._wipe(claim)

    def _wipe(self, claim: Claim) -> None:
        """A shard that is never idle never purges, and a backup can keep a purge from wiping."""
        if (now := now_ms()) >= self._wipe_at_ms:
            self._wipe_at_ms = now + self._settings.sweep_ms
            with suppress(Unavailable):  # Appends and checkpoints report a failing disk.
                claim.wipe()

    def _save_is_due(self, shard: Shard, is_behind: bool) -> bool:
        now = time.monotonic()
        if now < self._retry_at:
            return False
        if shard.urgent or 0 < shard.purge_at_ms <= now_ms():
            return True
        if not shard.unsaved:
            return False
        self.unsaved_since = self.unsaved_since or now
        old = now - self.unsaved_since >= self._settings.checkpoint_interval_s
        if is_behind and now - self.unsaved_since < WAIT_PER_SAVE * self._save_s:
            return False
        return old or self._work_s >= max(REPLAY_S, WORK_PER_SAVE * self._save_s)

    def _save(self, shard: Shard, claim: Claim) -> None:
        started = time.monotonic()
        purging = 0 < shard.purge_at_ms <= now_ms()
        claim.pages.commit()  # If this fails the shard has to be restored.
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
