"""The thread that moves messages from the input topics into the log."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial

from kafka.errors import NoError

from billhook.connectors.formats.decoder import Decoder
from billhook.connectors.kafka import resume
from billhook.connectors.kafka.cluster import Cluster, Topic
from billhook.connectors.kafka.creation import open_output
from billhook.connectors.kafka.internals import close_quietly
from billhook.connectors.kafka.positions import Positions, Share
from billhook.connectors.kafka.producer import Producer
from billhook.connectors.kafka.reader import InputReader, as_commits
from billhook.connectors.kafka.topics import partitions_of
from billhook.connectors.state.protocols import Advance, State
from billhook.connectors.worker import Worker
from billhook.daemon.ingest.collector import Collector
from billhook.daemon.ingest.intake import STREAM_SHARE, Delivery, Intake
from billhook.daemon.ingest.lag import Lag
from billhook.daemon.losses import Losses
from billhook.daemon.settings import Settings
from billhook.daemon.shards.shards import Shards
from billhook.errors import Unavailable

CHECK_S = 1.0
"""How often an idle or paused reader looks at its topics."""
COMMIT_S = 0.02
"""The least time from one commit to the next, so that a trickle is not one commit a message."""
SLOW_COMMIT_S = 5.0
"""Commits shrink until they take no longer, since the broker ends a transaction after a minute."""
LEAST_ROOM = 0.001
PLACING_S = 0.2
"""How often to look whether another daemon has placed a new topic."""


class InputConsumer:
    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        state: State,
        intake: Intake,
        decoder: Decoder,
        shards: Shards,
        losses: Losses,
    ) -> None:
        self.worker, self.lag = Worker("input", self._session), Lag(cluster)
        self._settings, self._cluster, self._state = settings, cluster, state
        self._intake, self._decoder, self._shards = intake, decoder, shards
        self._producer: Producer | None = None
        self._start = resume.Start(settings.start_at(), settings.group, losses.tolerate)
        self._room = 1.0
        """The share of its limits that a commit may take."""
        self._logged: Positions = {}
        self._told: Positions = {}

    def _session(self) -> None:
        """Read until anything changes. The next session resumes from the logged positions."""
        settings, cluster = self._settings, self._cluster
        topics = cluster.describe(settings.topics)
        share = self._state.share(partitions_of(topics))
        self.lag.logged = resume.logged_positions(topics, share)
        if unplaced := resume.unplaced_topics(topics, share, self._start):
            return self._place({name: topics[name] for name in unplaced}, share)
        positions = resume.checked(cluster, self.lag.logged, self._start)
        self._logged = {at: to for at, to in share.positions.items() if at in share.partitions}
        with ExitStack() as opened:
            reply_bytes = 0
            if settings.prediction_topic:
                reply_bytes = open_output(cluster, settings.prediction_topic)
            if settings.prediction_topic and not settings.in_group:
                self._producer = cluster.producer()
                opened.callback(close_quietly, self._producer)
            reader = opened.enter_context(closing(InputReader(cluster, positions)))
            parts = self._intake, self._decoder, self._shards
            self._pump(reader, Collector(settings, reader, *parts, reply_bytes), share, topics)
        self._tell_group()

    def _place(self, topics: Mapping[str, Topic], share: Share) -> None:
        for name, topic in topics.items():
            if (name, 0) not in share.partitions:
                self.worker.problem = f"input: waiting for another daemon to begin topic {name!r}"
                self.worker.stopping.wait(PLACING_S)
                continue
            positions = resume.place_topic(self._cluster, name, topic, share, self._start)
            self._intake.commit(Delivery(), Advance(share, positions))

    def _pump(
        self, reader: InputReader, collector: Collector, share: Share, topics: Mapping[str, Topic]
    ) -> None:
        absent = [repr(name) for name in self._settings.topics if name not in topics]
        trouble = f"waiting for topic {', '.join(absent)} to be created" if absent else None
        check_at = 0.0
        while not self.worker.stopping.is_set() and self._state.holds(share):
            started = time.monotonic()
            reading = share.partitions and self._intake.has_room(1, STREAM_SHARE)
            delivery, outputs = collector.collect(self._room) if reading else (None, [])
            if delivery or started >= check_at:
                # Messages from a topic that was created again must not pass for the old one's.
                if self._cluster.describe(self._settings.topics) != topics:
                    return
                self._log(delivery or Delivery(), Advance(share, reader.positions(), outputs))
            if started >= check_at:
                check_at = started + CHECK_S
                self._tell_group()
                self.worker.report(trouble)
            self.worker.stopping.wait(started + COMMIT_S - time.monotonic())

    def _log(self, delivery: Delivery, advance: Advance) -> None:
        moved = {at: to for at, to in advance.positions.items() if self._logged.get(at) != to}
        if not moved:
            return
        started = time.monotonic()
        try:
            if (producer := self._producer) and advance.outputs:
                # A folder shares no transaction with Kafka. Sent first, a reply is never lost.
                self._cluster.within_time(partial(producer.send_all, advance.outputs), producer)
                advance = advance._replace(outputs=())
            self._intake.commit(delivery, advance._replace(positions=moved))
        finally:
            change = SLOW_COMMIT_S / max(time.monotonic() - started, SLOW_COMMIT_S / 2)
            self._room = min(max(LEAST_ROOM, self._room * change), 1.0)
        self._logged = self.lag.logged = advance.positions

    def _tell_group(self) -> None:
        """Copy the positions to the consumer group, for lag tools. In a group, appends do so."""
        if not self._settings.in_group and self._logged and self._logged != self._told:
            group, commits = self._settings.group, as_commits(self._logged)
            with suppress(Unavailable):  # A fresh broker has no coordinator at first; try again.
                errors = self._cluster.administer(
                    lambda admin: admin.alter_group_offsets(group, commits)
                )
                if all(error is NoError for error in errors.values()):
                    self._told = self._logged
