"""Logs counts of the records that were refused before they reached the log.

So the counts outlast a restart, and reach a tenant's owner from whichever daemon refused them.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from billhook.connectors.state.log import now_ms
from billhook.connectors.worker import Worker
from billhook.daemon.log.entries import Routed, refusal_entries
from billhook.daemon.refusals import RefusalCount, Refusals
from billhook.errors import Unavailable

FLUSH_S = 0.5
"""However many requests are bad, they cost one write in this time."""


class RefusalLog:
    def __init__(
        self, shard_count: Callable[[], int], append: Callable[[Sequence[Routed]], object]
    ) -> None:
        self.worker = Worker("refusals", self._flush)
        self._shard_count, self._append = shard_count, append
        self._unlogged = Refusals()

    def note(self, refused: Iterable[tuple[str, str]]) -> None:
        """Take each record's tenant and reason."""
        counts = Counter(refused).items()
        self._unlogged.add(RefusalCount(*whose, records, now_ms()) for whose, records in counts)

    def _flush(self) -> None:
        self.worker.report(None)
        self.worker.stopping.wait(FLUSH_S)
        if counts := self._unlogged.take():
            try:
                self._append(refusal_entries(counts, self._shard_count()))
            except Unavailable:  # Readiness reports that.
                self._unlogged.add(counts)
