"""The thread that moves messages from the input topics into the log."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cache, partial
from itertools import repeat
from operator import attrgetter

from kafka import KafkaProducer
from kafka.errors import NoError

from billhook.connectors.formats.decoder import Decoder, known_headers
from billhook.connectors.kafka.batches import Message
from billhook.connectors.kafka.cluster import Cluster, Topic
from billhook.connectors.kafka.internals import close_quietly
from billhook.connectors.kafka.positions import Output, Positions, Share
from billhook.connectors.kafka.reader import InputReader, as_commits
from billhook.connectors.kafka.topics import create_topics, partitions_of
from billhook.connectors.state.kafka.state import send_outputs
from billhook.connectors.state.protocols import Advance, State
from billhook.connectors.worker import Worker
from billhook.daemon.ingest.intake import STREAM_SHARE, Delivery, Intake
from billhook.daemon.ingest.replies import Questions
from billhook.daemon.log.rows import LABEL_ONLY
from billhook.daemon.losses import Losses
from billhook.daemon.settings import Settings
from billhook.daemon.shards.shards import Shards
from billhook.errors import Unavailable

BATCH_RECORDS = 5_000
"""A commit holds whole messages, and ends with the one that brings it to this many."""
RUN_MESSAGES = 250
"""Messages of one record each are checked this many at a time."""
CHECK_S = 1.0
"""How often an idle or paused reader looks at its topics and its lag."""
COMMIT_S = 0.02
"""The least time from one commit to the next, so that a trickle is not one commit a message."""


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
        self._losses = losses
        self.worker = Worker("input", self._session)
        self.lag = 0
        self._settings, self._cluster, self._state = settings, cluster, state
        self._intake, self._decoder, self._shards = intake, decoder, shards
        self._producer: KafkaProducer | None = None
        self._label_topics = set(settings.label_topics)
        self._start = settings.start_at()
        self._logged: Positions = {}
        self._told: Positions = {}

    def _session(self) -> None:
        """Read until anything changes. The next session resumes from the logged positions."""
        topics = self._cluster.describe(self._settings.topics)
        share = self._state.share(partitions_of(topics))
        with ExitStack() as opened:
            if self._settings.prediction_topic:
                create_topics(self._cluster, {self._settings.prediction_topic: {}})
            if self._settings.prediction_topic and not self._settings.in_group:
                self._producer = self._cluster.producer()
                opened.callback(close_quietly, self._producer)
            reader = opened.enter_context(closing(InputReader(self._cluster, topics, share)))
            reader.seek(self._start, self._settings.group, self._losses.tolerate)
            self._logged = {at: to for at, to in share.positions.items() if at in share.partitions}
            self._pump(reader, share, topics)
        self._tell_group()

    def _pump(self, reader: InputReader, share: Share, topics: Mapping[str, Topic]) -> None:
        absent = [repr(name) for name in self._settings.topics if name not in topics]
        trouble = f"waiting for topic {', '.join(absent)} to be created" if absent else None
        check_at = 0.0
        while not self.worker.stopping.is_set() and self._state.holds(share):
            started = time.monotonic()
            reading = share.partitions and self._intake.has_room(1, STREAM_SHARE)
            delivery, outputs = self._decode(reader) if reading else (None, [])
            if delivery or started >= check_at:
                # Messages from a topic that was created again must not pass for the old one's.
                if self._cluster.describe(self._settings.topics) != topics:
                    return
                self._log(delivery or Delivery(), Advance(share, reader.positions(), outputs))
            if started >= check_at:
                check_at = started + CHECK_S
                reader.refresh_ends()
                self.lag = reader.lag()
                self._tell_group()
                self.worker.report(trouble)
            self.worker.stopping.wait(started + COMMIT_S - time.monotonic())

    def _decode(self, reader: InputReader) -> tuple[Delivery | None, list[Output]]:
        delivery, messages, taken, alone_until = Delivery(), reader.poll(), 0, 0
        questions = Questions(delivery, self._intake)
        while taken < len(messages):
            if len(delivery.rows) + len(delivery.refused) + len(questions) >= BATCH_RECORDS:
                break
            if taken >= alone_until:
                run = messages[taken : taken + RUN_MESSAGES]
                if self._collect_run(delivery, run):
                    taken += len(run)
                    continue
                alone_until = taken + len(run)
            self._collect(delivery, questions, messages[taken])
            taken += 1
        reader.advance(messages[:taken])
        return delivery if taken else None, questions.answer(self._shards, self._settings)

    def _collect_run(self, delivery: Delivery, run: Sequence[Message]) -> bool:
        """Collect messages at once if each is a plain record, and return whether they were."""
        fields = attrgetter("topic", "partition", "offset", "value", "headers")
        topics, partitions, offsets, values, headers = zip(*map(fields, run), strict=True)
        if not (values[0] or b"").startswith(b"{") or not self._label_topics.isdisjoint(topics):
            return False
        distinct = map(known_headers, set(map(tuple, headers)))
        if any(self._decoder.envelope(each) is not None for each in distinct):
            return False
        sources = map(_source_name, topics, partitions)
        return self._intake.collect_plain(delivery, values, sources, offsets, repeat(0))

    def _collect(self, delivery: Delivery, questions: Questions, message: Message) -> None:
        headers, value = known_headers(message.headers), message.value or b""
        place = _source_name(message.topic, message.partition), message.offset
        envelope = self._decoder.envelope(headers)
        if message.topic in self._label_topics:
            decoded = self._decoder.decode(value, envelope)
            return self._intake.collect(delivery, decoded, *place, headers, LABEL_ONLY)
        for part in self._decoder.parts(value, envelope):
            # Trying would cost a lone record, whose run has failed, more than it could save.
            if not part.single and self._intake.collect_plain_part(delivery, part, *place):
                continue
            decoded = self._decoder.decode_part(part, envelope)
            if self._settings.prediction_topic:
                questions.collect(decoded, *place, message.key, headers)
            else:
                self._intake.collect(delivery, decoded, *place, headers)

    def _log(self, delivery: Delivery, advance: Advance) -> None:
        if moved := {at: to for at, to in advance.positions.items() if self._logged.get(at) != to}:
            if self._producer and advance.outputs:
                # A folder shares no transaction with Kafka. Sent first, a reply is never lost.
                self._cluster.within_time(partial(send_outputs, self._producer, advance.outputs))
                advance = advance._replace(outputs=())
            self._intake.commit(delivery, advance=advance._replace(positions=moved))
            self._logged = advance.positions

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


@cache
def _source_name(topic: str, partition: int) -> str:
    return f"kafka:{topic}/{partition}"
