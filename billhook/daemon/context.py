"""What all of a daemon's shards share."""

import logging
from concurrent.futures import Executor
from typing import NamedTuple

from billhook.daemon.lru import ModelCache
from billhook.daemon.metrics import Metrics
from billhook.daemon.settings import Settings
from billhook.errors import Lost

log = logging.getLogger("billhook")


class Context(NamedTuple):
    settings: Settings
    metrics: Metrics
    trainers: Executor
    """Runs each owner's learning. Its size is the number of cores that learning takes."""
    cache: ModelCache


def tolerate(loss: Lost, settings: Settings) -> None:
    """Raise `loss`, unless the operator has chosen to go on."""
    if not settings.accept_loss:
        raise loss
    log.warning("going on, as accept_loss is set: %s", loss.what)
