"""State on Kafka, shared by the daemons of a consumer group."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from kafka import KafkaProducer, TopicPartition

from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.kafka.positions import Share
from billhook.connectors.kafka.producer import Producer
from billhook.connectors.kafka.reader import as_commits
from billhook.connectors.kafka.topics import Internal, find_topics, open_topics
from billhook.connectors.state.backlog import Backlog
from billhook.connectors.state.kafka.appender import Appender
from billhook.connectors.state.kafka.assignor import Introduction
from billhook.connectors.state.kafka.changelog import ChangelogPages
from billhook.connectors.state.kafka.claim import KafkaClaim, send_entry, send_mark
from billhook.connectors.state.kafka.membership import Assignment, Membership
from billhook.connectors.state.kafka.mirror import FORMAT, RESTORING, Mirror, input_key, state_value
from billhook.connectors.state.log import Entry
from billhook.connectors.state.protocols import Advance
from billhook.connectors.state.receipts import Receipts
from billhook.connectors.worker import Worker
from billhook.errors import Lost, Unavailable

TICK_S = 0.1
CHECK_S = 1.0
COMPARE_S = 30.0
"""How often a daemon outside the group compares its settings with those of the members."""


class GroupSettings(NamedTuple):
    group: str
    inputs: Sequence[str]
    shards: int
    session_timeout_s: float
    tolerate: Callable[[Lost], None]
    introduction: Introduction
    serve_only: bool = False


class KafkaBlobs(NamedTuple):
    state: KafkaState
    shard: int

    def names(self, prefix: str = "") -> list[str]:
        return self.state.mirror().names(self.shard, prefix)

    def get(self, name: str) -> bytes | None:
        return self.state.reachable_mirror().get(self.shard, name)


class KafkaState:
    def __init__(self, cluster: Cluster, settings: GroupSettings) -> None:
        self.backlog, self.receipts = Backlog(), Receipts()
        self._pages: dict[int, ChangelogPages] = {}
        self._cluster, self._settings, self._group = cluster, settings, settings.group
        self._mirror: Mirror | None = None
        self._membership = Membership(
            self._group, settings.inputs, settings.session_timeout_s, settings.introduction
        )
        if settings.serve_only:
            self._membership.assignment = Assignment(frozenset(), frozenset(), None)
        self._appender = Appender(cluster, self._group, self._membership)
        self._follower = Worker("state topic", self._follow_state)
        self._member = Worker("group", self._stay_out if settings.serve_only else self._take_part)
        self._watcher = Worker("broker", self._watch)

    def start(self) -> None:
        for worker in (self._follower, self._member, self._watcher):
            worker.start()

    def problems(self) -> list[str]:
        workers = (self._follower, self._watcher, self._member)
        return [worker.problem for worker in workers if worker.problem][:1]

    def _follow_state(self) -> None:
        with closing(Mirror(self._cluster, self._topics(), self.receipts)) as mirror:
            while not self._follower.stopping.is_set() and not mirror.closed:
                mirror.poll()
                if mirror.caught_up():
                    self._check_usable(mirror)
                    self._mirror = mirror
                    self._follower.report(None)

    def _topics(self) -> Internal:
        settings = self._settings
        if not settings.serve_only:
            return open_topics(self._cluster, self._group, settings.shards, settings.tolerate)
        if (topics := find_topics(self._cluster, self._group)) is None:
            raise self._has_no_learner()
        return topics

    def _check_usable(self, mirror: Mirror) -> None:
        if mirror.value(0, RESTORING) is not None:
            raise Unavailable(f"a restore into group {self._group!r} has not finished")
        # Learners of an earlier release could not read what this daemon would add to their log.
        if self._settings.serve_only and mirror.format < FORMAT:
            raise self._has_no_learner()

    def _has_no_learner(self) -> Unavailable:
        return Unavailable(
            f"waiting for a daemon of this release to start learning in group {self._group!r}"
        )

    def _stay_out(self) -> None:
        """Only look at the group, so that this daemon's coming and going moves no shard."""
        self._member.report(None)
        if not self._mirror:
            self._member.stopping.wait(TICK_S)
            return
        with suppress(Unavailable):  # The watcher reports that.
            self._membership.compare_settings(self._cluster)
        self._member.stopping.wait(COMPARE_S)

    def _take_part(self) -> None:
        if not self._mirror:
            self._member.stopping.wait(TICK_S)
            return
        self._membership.join(self._cluster, self._mirror.topics.log)
        try:
            while not self._member.stopping.wait(TICK_S):
                learned, base = self.backlog.learned(), self._mirror.base
                self._membership.poll({shard: to - base(shard) for shard, to in learned.items()})
                self._member.report(None)
        finally:
            self._membership.leave()

    def _watch(self) -> None:
        """Notice a lost broker or topic, and learn how far the other daemons have got."""
        check_at = 0.0
        while not self._watcher.stopping.wait(TICK_S):
            if not (mirror := self._mirror):
                continue
            if time.monotonic() >= check_at:
                check_at = time.monotonic() + CHECK_S
                described = mirror.topics.described
                mirror.closed |= self._cluster.describe(described) != described
                self._watcher.report(None)
            for shard in self._pages.keys() - self.owned():  # Its file goes with its last user.
                del self._pages[shard]
            self._appender.fence_predecessors()
            if self.backlog.records and len(self.owned()) < mirror.topics.shards:
                for at, end in self._cluster.group_offsets(self._group).items():
                    if at.topic == mirror.topics.log and at.partition not in self.owned():
                        self.backlog.retire(at.partition, mirror.base(at.partition) + end)

    def mirror(self) -> Mirror:
        if not self._mirror or self._mirror.closed:
            raise Unavailable(self._follower.problem or "reading the state topic again")
        return self._mirror

    def reachable_mirror(self) -> Mirror:
        """Fail at once, rather than after a timeout, while the broker is known to be away."""
        if self._watcher.failed:
            raise Unavailable(self._watcher.problem)
        return self.mirror()

    def shard_count(self) -> int:
        return self._mirror.topics.shards if self._mirror else 0

    def owned(self) -> frozenset[int]:
        return self._membership.shards

    def claim(self, shard: int) -> KafkaClaim:
        if shard not in self._membership.settled().shards:
            raise Unavailable("it went to another daemon")
        mirror = self.reachable_mirror()
        topic, pages = mirror.topics.records, self._pages.get(shard)
        if pages is None or pages.topic_id != mirror.topics.described[topic].id:
            at, topic_id = TopicPartition(topic, shard), mirror.topics.described[topic].id
            pages = self._pages[shard] = ChangelogPages(self._cluster, at, topic_id)
        return KafkaClaim(self._cluster, mirror, self._group, shard, pages)

    def blobs(self, shard: int) -> KafkaBlobs:
        return KafkaBlobs(self, shard)

    def share(self, partitions: Collection[TopicPartition]) -> Share:
        assignment = self._membership.settled()
        mine, mirror = assignment.inputs.intersection(partitions), self.reachable_mirror()
        if mine:
            # An earlier reader's positions were either sent before this mark, or cannot commit.
            mirror.wait_past(0, self._appender.commit(lambda sender: send_mark(sender, mirror, 0)))
        return Share(mine, mirror.positions(), assignment)

    def holds(self, share: Share) -> bool:
        return share.ticket is self._membership.assignment

    def append(
        self, entries: Sequence[tuple[int, Entry]], advance: Advance | None = None
    ) -> list[int]:
        mirror, moved = self.reachable_mirror(), advance.positions if advance else None
        encoded = [(shard, entry.records, entry.to_bytes()) for shard, entry in entries]

        def work(producer: Producer) -> list[int]:
            log = mirror.topics.log
            sent = [(at, send_entry(producer, log, at, data, moved)) for at, _, data in encoded]
            if advance:
                producer.send_all(advance.outputs)
                _send_advance(producer, mirror.topics.state, advance)
            return [mirror.base(shard) + each.get().offset for shard, each in sent]

        positions = self._appender.commit(work, sum(len(data) for *_, data in encoded))
        for position, (shard, records, data) in zip(positions, encoded, strict=True):
            self.backlog.add(shard, position, records, len(data))
        return positions

    def close(self) -> None:
        self._watcher.stop(1)
        self._appender.close()
        self._member.stop(3)
        self._follower.stop(1)


def _send_advance(producer: KafkaProducer, state_topic: str, advance: Advance) -> None:
    """Positions live on the state topic, as a group's own offsets expire when it is idle."""
    sent = [
        producer.send(state_topic, state_value(*to), input_key(at).encode(), partition=0)
        for at, to in advance.positions.items()
    ]
    for each in sent:
        each.get()
    # Only now may the generation be checked: passing proves that the positions were written
    # before any later reader of these partitions looked for them.
    assignment = advance.share.ticket
    assert isinstance(assignment, Assignment)
    producer.send_offsets_to_transaction(as_commits(advance.positions), assignment.member)
