"""The one producer with which a daemon appends to the log topic and moves input positions."""

import threading
import uuid
from collections.abc import Callable

from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.kafka.producer import Producer
from billhook.connectors.kafka.transactions import Transactor
from billhook.connectors.state.kafka.membership import Assignment, Membership


class Appender:
    """Its transactional id is named after the daemon's lowest shard.

    A daemon that dies mid-transaction would hold up every reader of the log until the broker's
    timeout. This way whoever gets that shard knows the id, and ends the transaction at once.
    """

    def __init__(self, cluster: Cluster, group: str, membership: Membership) -> None:
        self._cluster, self._group, self._membership = cluster, group, membership
        self._lock = threading.Lock()
        self._transactor: Transactor | None = None
        self._opened_for: Assignment | None = None
        self._fenced_for: Assignment | None = None
        self._spare = uuid.uuid4().hex
        membership.on_revoked = self._drain

    def commit[T](self, work: Callable[[Producer], T]) -> T:
        while True:
            assignment = self._membership.settled()
            with self._lock:
                if assignment is self._membership.assignment:
                    return self._open(assignment).commit(work)

    def _open(self, assignment: Assignment) -> Transactor:
        if not self._transactor or self._transactor.closed or self._opened_for is not assignment:
            self.close()
            own = self._id(min(assignment.shards, default=self._spare))
            self._transactor, self._opened_for = Transactor(self._cluster, own), assignment
        return self._transactor

    def _id(self, suffix: object) -> str:
        return f"{self._group}-append-{suffix}"

    def fence_predecessors(self) -> None:
        """End any transaction left open by an earlier owner of this daemon's shards."""
        assignment = self._membership.assignment
        if assignment is None:
            return
        with self._lock:
            if assignment is self._membership.assignment:
                self._open(assignment)
        if assignment is not self._fenced_for:
            for shard in sorted(assignment.shards)[1:]:
                if assignment is self._membership.assignment:
                    Transactor(self._cluster, self._id(shard)).close()
            self._fenced_for = assignment

    def _drain(self) -> None:
        """Let a transaction in progress finish before its id goes to another daemon."""
        if self._lock.acquire(timeout=1):
            self._lock.release()

    def close(self) -> None:
        if self._transactor:
            self._transactor.close()
