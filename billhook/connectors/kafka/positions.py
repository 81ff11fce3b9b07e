"""Where a reader stands in its input topics, and what it answers with."""

from collections.abc import Mapping
from typing import NamedTuple

from kafka import TopicPartition


class Position(NamedTuple):
    """The next message to read from an input partition."""

    topic_id: str
    """Tells the topic from a later one of the same name."""
    offset: int


Positions = Mapping[TopicPartition, Position]


class Share(NamedTuple):
    """The input partitions that this daemon is to read, and how far each has been logged."""

    partitions: frozenset[TopicPartition]
    positions: Positions
    ticket: object = None
    """Whatever the state needs to tell whether the share has since gone to another daemon."""


class Output(NamedTuple):
    topic: str
    value: bytes
    key: bytes | None
