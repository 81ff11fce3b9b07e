"""Decides when a shard needs a sweep, and puts the sweep in its log."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from billhook.connectors.state.log import now_ms
from billhook.connectors.state.protocols import State
from billhook.daemon.feedback.retention import EVICT, IMPLIED_AT_ONCE, IMPLY, Retention, Step
from billhook.daemon.log import entries
from billhook.daemon.settings import Settings
from billhook.daemon.shards.shard import Shard
from billhook.errors import Unavailable

ROOM_CHECKS = 200
"""The room is looked at each time that this small a part of it has been written."""

Elsewhere = Callable[[], Sequence[Mapping[str, int]]]
"""Gives the figures of the tenants in every other shard."""


class Sweeper:
    def __init__(
        self,
        shard: Shard,
        retention: Retention,
        state: State,
        settings: Settings,
        elsewhere: Elsewhere,
    ) -> None:
        self._shard, self._retention, self._state = shard, retention, state
        self._settings, self._elsewhere = settings, elsewhere
        self._due_ms = self._due_bytes = 0
        self._logged_at = -1

    def sweep_if_due(self) -> None:
        shard, settings, now = self._shard, self._settings, now_ms()
        written = shard.ledgers.journals.written_bytes
        if shard.position <= self._logged_at or (now < self._due_ms and written < self._due_bytes):
            return
        self._due_ms = now + settings.sweep_ms
        self._due_bytes = written + settings.max_kept_mb * 2**20 // ROOM_CHECKS
        steps, before_ms = self._retention.plan(now, self._elsewhere()), now - settings.retention_ms
        if steps or shard.letters.older_than(before_ms):
            plan = {
                "steps": steps,
                "implied_label": settings.implied,
                "letters_before_ms": before_ms,
            }
            with suppress(Unavailable):  # The state reports it, and the next sweep tries again.
                entry = entries.control_entry(entries.SWEEP, plan)
                [self._logged_at] = self._state.append([(shard.index, entry)])
                # A sweep does only so much, so look again as soon as it has been applied.
                self._due_bytes = 0 if any(map(self._is_cut_short, steps)) else self._due_bytes

    def _is_cut_short(self, step: Step) -> bool:
        ledger = self._shard.ledgers[step.tenant]
        first = ledger.implied_to if step.action == IMPLY else ledger.records.start
        return step.action == EVICT or step.stop - first >= IMPLIED_AT_ONCE
