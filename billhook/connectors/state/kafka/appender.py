"""The one producer with which a daemon appends to the log topic and moves input positions."""

import threading
import uuid
from collections.abc import Callable

from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.kafka.producer import Producer
from billhook.connectors.kafka.transactions import TRANSACTION_TIMEOUT_MS, Transactor
from billhook.connectors.state.kafka.membership import Assignment, Membership

BRIEF_TIMEOUT_MS = 10_000
BRIEF_BYTES = 4 * 2**20
"""A daemon with no shard gives an append of up to this size the brief timeout."""


class Appender:
    """Its transactional id is named after the daemon's lowest shard.

    A daemon that dies mid-transaction would hold up every reader of the log until the broker's
    timeout. This way whoever gets that shard knows the id, and ends the transaction at once.
    Nobody inherits the id of a daemon with no shard, so it asks the broker for a brief timeout.
    """

    def __init__(self, cluster: Cluster, group: str, membership: Membership) -> None:
        self._cluster, self._group, self._membership = cluster, group, membership
        self._lock = threading.Lock()
        self._transactor: Transactor | None = None
        self._opened_for: Assignment | None = None
        self._fenced_for: Assignment | None = None
        self._spare = uuid.uuid4().hex
        membership.on_revoked = self._drain

    def commit[T](self, work: Callable[[Producer], T], size: int = 0) -> T:
        while True:
            assignment = self._membership.settled()
            with self._lock:
                if assignment is self._membership.assignment:
                    return self._open(assignment, size).commit(work)

    def _open(self, assignment: Assignment, size: int = 0) -> Transactor:
        is_brief = not assignment.shards and size <= BRIEF_BYTES
        timeout_ms = BRIEF_TIMEOUT_MS if is_brief else TRANSACTION_TIMEOUT_MS
        if old := self._transactor:
            if not old.closed and old.timeout_ms == timeout_ms and self._opened_for is assignment:
                return old
            old.close()
        own = self._id(min(assignment.shards, default=self._spare))
        self._transactor = Transactor(self._cluster, own, timeout_ms=timeout_ms)
        self._opened_for = assignment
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
