"""Every shard as this daemon sees it: live if it is the owner, else as last checkpointed."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from billhook.connectors.state.checkpoints import Checkpoint, newest_head, read_head
from billhook.connectors.state.dead_letters import Letter
from billhook.connectors.state.log import now_ms
from billhook.connectors.state.protocols import State
from billhook.connectors.worker import Worker
from billhook.daemon.context import Context
from billhook.daemon.events import tell
from billhook.daemon.log.entries import shard_of
from billhook.daemon.shards.learner import ShardLearner, restore_or_accept
from billhook.daemon.shards.shard import Shard
from billhook.daemon.shards.standing import Standing, standing_of
from billhook.daemon.tenants.tenant import Tenant
from billhook.errors import Unavailable

TICK_S = 0.1


class Shards:
    def __init__(self, state: State, context: Context) -> None:
        self._state, self._context = state, context
        self._shards: dict[int, Shard] = {}
        self._learners: dict[int, ShardLearner] = {}
        self._lock = threading.Lock()
        self._owner = Worker("ownership", self._match_ownership)
        self._follower = Worker("checkpoints", self._follow_checkpoints)

    def preload(self) -> None:
        """Read the checkpoints now, so that state that cannot be used stops start-up."""
        for index in range(self._state.shard_count()):
            blobs = self._state.blobs(index)
            checkpoint = restore_or_accept(blobs, self._context.losses)
            self._publish(Shard(index, checkpoint, blobs, self._context))
            self._state.backlog.retire(index, checkpoint.position)

    def start(self) -> None:
        self._owner.start()
        self._follower.start()

    def stop(self, timeout_s: float) -> bool:
        """Checkpoint the owned shards, and return whether every learner ended in time."""
        deadline = time.monotonic() + timeout_s
        self._follower.stop()
        self._owner.stop(timeout_s)
        for learner in self._learners.values():
            learner.save_on_stop = True
            learner.worker.stop()
        ended = [each.worker.stop(deadline - time.monotonic()) for each in self._learners.values()]
        return all(ended)

    def _match_ownership(self) -> None:
        owned = self._state.owned()
        for index, learner in list(self._learners.items()):
            if (index not in owned or learner.worker.stopping.is_set()) and learner.worker.stop():
                del self._learners[index]
                tell("owner", "this daemon has given up a shard", shard=index)
        for index in owned - self._learners.keys():
            views = self._publish, partial(self._figures_beyond, index)
            self._learners[index] = ShardLearner(index, self._state, self._context, *views)
            self._learners[index].worker.start()
            tell("owner", "this daemon has taken a shard", shard=index)
        self._context.cache.trim()
        self._owner.report(None)
        self._owner.stopping.wait(TICK_S)

    def _figures_beyond(self, index: int) -> list[Mapping[str, int]]:
        return [e for shard in self.all() if shard.index != index for e in shard.figures().values()]

    def _publish(self, shard: Shard) -> None:
        with self._lock:
            self._shards[shard.index] = shard

    def _follow_checkpoints(self) -> None:
        for index in set(range(self._state.shard_count())) - self._state.owned():
            blobs, old = self._state.blobs(index), self._shards.get(index)
            head = newest_head(blobs)
            if self.owns(index) or (old and old.checkpoint.head == head):
                continue
            checkpoint = read_head(blobs, head) if head else Checkpoint()
            new = Shard(index, checkpoint, blobs, self._context)
            if old:
                new.inherit(old)
            with self._lock:
                if not self.owns(index):
                    self._shards[index] = new
        self._follower.report(None)
        self._follower.stopping.wait(2 * TICK_S)

    def problems(self) -> list[str]:
        learners = self._learners.copy()
        workers = [self._owner, self._follower, *(each.worker for each in learners.values())]
        found = [worker.problem for worker in workers if worker.problem]
        found += [f"shard {index}: starting" for index in self._state.owned() - learners.keys()]
        unread = len(self._shards) < self._state.shard_count()
        return found or ["reading checkpoints"] * unread

    def learners(self) -> list[ShardLearner]:
        return list(self._learners.values())

    def owns(self, index: int) -> bool:
        learner = self._learners.get(index)
        return bool(learner and learner.live)

    def replayed(self) -> list[Shard]:
        """Return the owned shards whose counts are no lower than they ever were."""
        learners = self._learners.copy()
        return [e for e in self.all() if e.index in learners and learners[e.index].has_replayed]

    def have_replayed(self) -> bool:
        return len(self.replayed()) == len(self._state.owned())

    def all(self) -> list[Shard]:
        return [shard for _, shard in sorted(self._shards.copy().items())]

    def home_of(self, tenant: str) -> Shard:
        count = self._state.shard_count()
        if not count or (shard := self._shards.get(shard_of(tenant, count))) is None:
            raise Unavailable("the daemon is starting")
        return shard

    def tenant_count(self) -> int:
        return sum(len(shard.tenants) for shard in self.all())

    def names(self) -> list[str]:
        return [name for shard in self.all() for name in list(shard.tenants)]

    def tenants(self) -> Iterator[tuple[str, Tenant, bool]]:
        """Yield each tenant with its name and whether this daemon is its learner."""
        for shard in self.all():
            owned = self.owns(shard.index)
            for name, tenant in shard.tenants.copy().items():
                yield name, tenant, owned

    def standings(self, shards: Iterable[Shard] | None = None) -> Iterator[Standing]:
        """Yield how each tenant stands, in these shards or else in all."""
        now = now_ms()
        for shard in self.all() if shards is None else shards:
            is_owned = self.owns(shard.index)
            for tenant in shard.tenants.copy().values():
                yield standing_of(tenant, shard, is_owned, now)

    def letters(self) -> list[Letter]:
        """Oldest first."""
        found = [letter for shard in self.all() for letter in shard.letters.all()]
        return sorted(found, key=lambda letter: letter.timestamp_ms)
