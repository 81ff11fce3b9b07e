"""What all of a daemon's shards share."""

from concurrent.futures import Executor
from typing import NamedTuple

from billhook.daemon.losses import Losses
from billhook.daemon.lru import ModelCache
from billhook.daemon.metrics import Metrics
from billhook.daemon.settings import Settings
from billhook.daemon.suspects import Suspects


class Context(NamedTuple):
    settings: Settings
    metrics: Metrics
    trainers: Executor
    """Runs each owner's learning. Its size is the number of cores that learning takes."""
    cache: ModelCache
    losses: Losses
    suspects: Suspects
