"""Turns the reader's messages into commits, each cut by its records, bytes and replies."""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, repeat
from operator import attrgetter, itemgetter
from typing import NamedTuple

from billhook.connectors.formats.decoder import Decoded, Decoder, known_headers
from billhook.connectors.formats.parts import Part
from billhook.connectors.formats.schema_registry import with_prefix
from billhook.connectors.kafka.batches import Message, Unreadable
from billhook.connectors.kafka.positions import Output
from billhook.connectors.kafka.reader import InputReader
from billhook.connectors.worker import explain
from billhook.daemon.ingest.intake import Delivery, Intake
from billhook.daemon.ingest.replies import Questions
from billhook.daemon.log.rows import LABEL_ONLY
from billhook.daemon.settings import Settings
from billhook.daemon.shards.shards import Shards
from billhook.errors import BadRecord, BillhookError

COMMIT_RECORDS = 5_000
COMMIT_BYTES = 8 * 2**20
"""Of records and their replies. A commit ends with the step that brings it to either limit."""
COLLECT_S = 1.0
"""Or it ends after this long, so that a slow model holds up neither replies nor stopping."""
STEP_RECORDS = 250
"""Messages are checked, a large message is cut, and questions are answered, this many at a time."""


class Step(NamedTuple):
    """Some consecutive records of one message."""

    first: int
    texts: list[bytes]
    decoded: Decoded | None = None
    """If they have been read already."""


class Stuck(BillhookError):
    """A message can be neither read nor, without the operator's word, set aside."""


class Commit:
    def __init__(self, room: float, questions: Questions, delivery: Delivery) -> None:
        self.delivery, self.questions = delivery, questions
        self.outputs: list[Output] = []
        self.size = 0
        self._room, self._until = room, time.monotonic() + COLLECT_S

    def is_full(self) -> bool:
        delivery = self.delivery
        labels = len(delivery.rows) - delivery.kept + len(delivery.refused)
        return (
            labels + len(self.questions) + len(self.outputs) >= self._room * COMMIT_RECORDS
            or self.size >= self._room * COMMIT_BYTES
            or time.monotonic() >= self._until
        )

    def answer(self) -> None:
        replies = self.questions.answer()
        self.outputs += replies
        self.size += sum(len(each.value) for each in replies)


class Collector:
    """It lasts as long as its reader, and like the reader is of no use after a failure."""

    def __init__(
        self,
        settings: Settings,
        reader: InputReader,
        intake: Intake,
        decoder: Decoder,
        shards: Shards,
        reply_bytes: int,
    ) -> None:
        self._settings, self._reader = settings, reader
        self._intake, self._decoder, self._shards = intake, decoder, shards
        self._reply_bytes = reply_bytes
        self._label_topics, self._skipped = set(settings.label_topics), settings.skipped_offsets
        self._begun: tuple[Message, Iterator[Step]] | None = None
        """A message that the last commit ended inside, and what is left of it."""

    def collect(self, room: float) -> tuple[Delivery | None, list[Output]]:
        """Return the next commit, which takes about this share of the limits, and move past it."""
        messages = [self._begun[0]] if self._begun else self._reader.poll()
        delivery, taken, alone_until = Delivery(), 0, 0
        answering = self._intake, self._shards, self._settings, self._reply_bytes
        questions = Questions(delivery, *answering)
        commit = Commit(room, questions, delivery)
        while taken < len(messages) and not (taken and commit.is_full()):
            if taken >= alone_until:
                run = messages[taken : taken + STEP_RECORDS]
                if self._collect_run(commit, run):
                    taken += len(run)
                    continue
                alone_until = taken + len(run)
            try:
                if not self._collect(commit, messages[taken]):
                    break
            except Stuck:
                if not taken:  # Otherwise the messages before it are committed first.
                    raise
                break
            taken += 1
        commit.answer()
        self._reader.advance(messages[:taken])
        return delivery if messages else None, commit.outputs

    def _collect_run(self, commit: Commit, run: Sequence[Message]) -> bool:
        """Collect messages at once if each is a plain record, and return whether they were."""
        fields = attrgetter("topic", "partition", "offset", "value", "headers")
        topics, partitions, offsets, values, headers = zip(*map(fields, run), strict=True)
        if not (values[0] or b"").startswith(b"{") or not self._label_topics.isdisjoint(topics):
            return False
        if self._skipped and not self._skipped.isdisjoint(map(_place, run)):
            return False
        distinct = map(known_headers, set(map(tuple, headers)))
        if any(self._decoder.envelope(each) is not None for each in distinct):
            return False
        places = map(_source_name, topics, partitions, strict=True), offsets, repeat(0)
        if not self._intake.collect_plain(commit.delivery, values, *places):
            return False
        commit.size += sum(map(len, values))
        return True

    def _collect(self, commit: Commit, message: Message) -> bool:
        """Collect what is left of a message, or what fits. Return whether that was all of it."""
        headers = known_headers(message.headers)
        steps, self._begun = self._begun[1] if self._begun else self._steps(message, headers), None
        for number, step in enumerate(steps):
            if number and commit.is_full():
                self._begun = message, chain([step], steps)
                self._reader.advance_inside(message, step.first)
                return False
            self._collect_step(commit, message, headers, step)
            commit.size += sum(map(len, step.texts))
            if len(commit.questions) >= STEP_RECORDS:
                commit.answer()
        return True

    def _collect_step(
        self, commit: Commit, message: Message, headers: dict[str, bytes], step: Step
    ) -> None:
        delivery, place = commit.delivery, (_source_name(*message[:2]), message.offset)
        is_labels = message.topic in self._label_topics
        if (decoded := step.decoded) is None:
            part = Part(step.first, step.texts)
            if not is_labels and self._intake.collect_plain_part(delivery, part, *place):
                return
            decoded = self._decoder.decode_part(part, None)
        if is_labels:
            self._intake.collect(delivery, decoded, *place, headers, LABEL_ONLY)
        elif self._settings.prediction_topic:
            commit.questions.collect(decoded, *place, message.key, headers)
            commit.size += len(message.key or b"") * len(step.texts)  # Each reply repeats it.
        else:
            self._intake.collect(delivery, decoded, *place, headers)

    def _steps(self, message: Message, headers: dict[str, bytes]) -> Iterator[Step]:
        """Cut up what has not yet been logged of a message. Only this can raise `Stuck`."""
        first, value = self._reader.first_item(*_place(message)), message.value or b""
        try:
            self._check(message)
            value = with_prefix(value, message.headers)
            envelope = self._decoder.envelope(headers)
            parts = self._decoder.parts(value, envelope)
            if (part := next(parts, None)) and part.single:
                decoded = self._decoder.decode_part(part, envelope, message.topic)
                if decoded.single or not decoded.originals:
                    return iter([Step(0, [value], decoded)])
                part = Part(0, list(decoded.originals.values()))  # It was an array in Avro.
        except BadRecord as error:
            return iter([Step(first, [value], Decoded(rejected=[(first, str(error), value)]))])
        except Exception as error:
            name = f"{message.topic}/{message.partition}@{message.offset}"
            raise Stuck(
                f"cannot read offset {message.offset} of topic {message.topic!r} partition "
                f"{message.partition}: {explain(error)}; "
                f"to set it aside, start with --skip-offset {name}"
            ) from None
        return _cut(chain([part] if part else [], parts), first, len(message.key or b""))

    def _check(self, message: Message) -> None:
        is_skipped = _place(message) in self._skipped
        if isinstance(message, Unreadable):
            raise (Stuck if message.is_damaged and not is_skipped else BadRecord)(message.reason)
        if is_skipped:
            raise BadRecord("skipped by the operator, with --skip-offset")


def _cut(parts: Iterable[Part], first: int, key_bytes: int) -> Iterator[Step]:
    """Yield the records from the place `first` on."""
    most = max(1, min(STEP_RECORDS, COMMIT_BYTES // max(1, key_bytes)))
    for part in parts:
        for at in range(max(0, first - part.first), len(part.texts), most):
            yield Step(part.first + at, part.texts[at : at + most])


_place = itemgetter(0, 1, 2)
"""A message's topic, partition and offset."""


@cache
def _source_name(topic: str, partition: int) -> str:
    return f"kafka:{topic}/{partition}"
