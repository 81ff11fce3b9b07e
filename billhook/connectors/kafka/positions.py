"""Where a reader stands in its input topics, and what it answers with."""

from collections.abc import Mapping
from typing import NamedTuple

from kafka import TopicPartition

NO_ID = "None"
"""What is stored for the id of a topic that has none, as before Kafka 2.8."""


def is_same_topic(one_id: str, other_id: str) -> bool:
    """An upgrade of the brokers gives topics their ids, and does not make them other topics."""
    return one_id == other_id or NO_ID in (one_id, other_id)


class Position(NamedTuple):
    """The next record to read from an input partition."""

    topic_id: str
    """Tells the topic from a later one of the same name."""
    offset: int
    item: int = 0
    """The record's place in its message, if the ones before it have been logged."""


Positions = Mapping[TopicPartition, Position]


class Share(NamedTuple):
    """The input partitions that this daemon is to read."""

    partitions: frozenset[TopicPartition]
    positions: Positions
    """How far every partition has been logged, those of other daemons included."""
    ticket: object = None
    """Whatever the state needs to tell whether the share has since gone to another daemon."""


class Output(NamedTuple):
    topic: str
    value: bytes
    key: bytes | None
    headers: list[tuple[str, bytes]] | None = None
