"""Decides whether the daemon may go on past a loss of data, and records that it did."""

import logging
from collections.abc import Callable

from billhook.config import split
from billhook.connectors.state.checkpoints import NOTE
from billhook.daemon.events import tell
from billhook.daemon.metrics import Metrics
from billhook.errors import Lost

ANY = "true"
"""What `--accept-loss` means with no name: the losses that are found during one start."""
SPENT = f"{NOTE}accept-loss"
"""A shard has this blob after such a start, until a start without the flag."""


class Losses:
    def __init__(self, accept_loss: str, metrics: Metrics, was_spent: Callable[[], bool]) -> None:
        self.names = set(split(accept_loss.lower()))
        self.is_starting = True
        """Until the daemon is ready and has replayed its log."""
        self._metrics, self._was_spent = metrics, was_spent
        self._accepted: set[str] = set()

    def accepts(self, loss: Lost) -> bool:
        if loss.name in self._accepted:
            return True
        takes_any = ANY in self.names and self.is_starting and not self._was_spent()
        if is_accepted := takes_any or loss.name in self.names:
            self._accepted.add(loss.name)
            self.record(f"going on, as accept_loss is set: {loss.what}", name=loss.name)
        return is_accepted

    def tolerate(self, loss: Lost) -> None:
        """Raise `loss`, unless the operator has chosen to go on."""
        if not self.accepts(loss):
            raise loss

    def record(self, what: str, **facts: object) -> None:
        tell("loss", what, logging.ERROR, **facts)
        self._metrics.losses.inc()
