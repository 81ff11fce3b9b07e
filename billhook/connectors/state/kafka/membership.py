"""Membership of the consumer group, which shares out shards and input partitions.

This consumer reads nothing and its thread does no learning, so however slow a learner is, the
group hears from the daemon on time.
"""

import threading
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from kafka import (
    ConsumerGroupMetadata,
    ConsumerRebalanceListener,
    KafkaConsumer,
    OffsetAndMetadata,
    TopicPartition,
)
from kafka.errors import InconsistentGroupProtocolError, InvalidSessionTimeoutError

from billhook.connectors.kafka.cluster import TIMEOUT_S, Cluster
from billhook.connectors.kafka.internals import close_quietly, poll_group
from billhook.connectors.state.kafka.assignor import Assignor, Introduction
from billhook.errors import ConfigError, Unavailable


class Assignment(NamedTuple):
    shards: frozenset[int]
    inputs: frozenset[TopicPartition]
    member: ConsumerGroupMetadata | None
    """Holds the generation. The broker refuses a commit of offsets that names an old one.
    A daemon that only serves is no member."""


class Membership(ConsumerRebalanceListener):
    def __init__(
        self, group: str, inputs: Sequence[str], session_timeout_s: float, own: Introduction
    ) -> None:
        self.assignment: Assignment | None = None
        """None during a rebalance."""
        self.shards: frozenset[int] = frozenset()
        """Kept during a rebalance, since most will come back."""
        self.on_revoked: Callable[[], None] = lambda: None
        self._group, self._inputs, self._session_ms = group, inputs, int(1000 * session_timeout_s)
        self._assignor = Assignor(own)
        self._settled = threading.Condition()
        self._told: object = None

    def join(self, cluster: Cluster, log_topic: str) -> None:
        self._log_topic = log_topic
        self._consumer: KafkaConsumer = cluster.consumer(
            group_id=self._group,
            partition_assignment_strategy=[self._assignor],
            session_timeout_ms=self._session_ms,
            heartbeat_interval_ms=min(1000, self._session_ms // 4),
            metadata_max_age_ms=2000,
        )
        self._consumer.subscribe([log_topic, *self._inputs], listener=self)
        self._consumer.topics()  # Or the first assignment is made with no metadata, and is empty.

    def poll(self, learned: dict[int, int]) -> None:
        """Take part in rebalances, and tell the group how far the owned shards have learned."""
        self._stay_joined()
        if assignment := self.assignment:
            offsets = {
                TopicPartition(self._log_topic, shard): OffsetAndMetadata(learned[shard], "", -1)
                for shard in assignment.shards & learned.keys()
            }
            if offsets and (assignment, offsets) != self._told:
                self._told = assignment, offsets
                self._consumer.commit_async(offsets, self._after_commit)

    def _stay_joined(self) -> None:
        try:
            is_member = poll_group(self._consumer, self._session_ms + 2000 * TIMEOUT_S)
            # A broker that is starting may hide a topic for a moment. kafka-python then begins a
            # rebalance, drops it once the topic is back, and is left with no assignment for good.
            if not (is_member and self.assignment):
                raise Unavailable(f"cannot join group {self._group!r}")
        except InvalidSessionTimeoutError:
            raise ConfigError(
                f"the brokers refuse session_timeout_s={self._session_ms / 1000:g}; it must lie "
                "between their group.min.session.timeout.ms and group.max.session.timeout.ms, "
                "which by default are 6 seconds and 30 minutes"
            ) from None
        except InconsistentGroupProtocolError:
            raise Unavailable(
                f"group {self._group!r} is in use by another release of billhook, or by another "
                "program; this daemon will join once all of those have stopped"
            ) from None

    def _after_commit(self, offsets: object, outcome: object) -> None:
        if isinstance(outcome, Exception):
            self._told = None

    def compare_settings(self, cluster: Cluster) -> None:
        """For a daemon that does not join. The others are told with each assignment."""
        group = cluster.administer(lambda admin: admin.describe_groups([self._group]))[self._group]
        if group["protocol_data"] == Assignor.name:
            self._assignor.compare_with(e["member_metadata"]["user_data"] for e in group["members"])

    def settled(self) -> Assignment:
        with self._settled:
            if assignment := self._settled.wait_for(lambda: self.assignment, TIMEOUT_S):
                return assignment
        raise Unavailable(f"group {self._group!r} is rebalancing")

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        shards = frozenset(at.partition for at in assigned if at.topic == self._log_topic)
        inputs = frozenset(at for at in assigned if at.topic != self._log_topic)
        with self._settled:
            self.shards = shards
            self.assignment = Assignment(shards, inputs, self._consumer.group_metadata())
            self._settled.notify_all()

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self.assignment = None
        self.on_revoked()

    def on_partitions_lost(self, lost: Collection[TopicPartition]) -> None:
        self.assignment, self.shards = None, frozenset()

    def leave(self) -> None:
        self.on_partitions_lost(())
        close_quietly(self._consumer)
