"""Where to read each input partition from: its logged position, or else where its topic starts.

`start` places a topic once. The daemon that has its partition 0 logs a position for all of its
partitions together, before any is read. A partition with no position was therefore added later, and
all that it holds is new.
"""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import NamedTuple

from kafka import OffsetSpec, TopicPartition

from billhook.connectors.kafka.cluster import Cluster, Topic
from billhook.connectors.kafka.positions import Position, Positions, Share, is_same_topic
from billhook.connectors.kafka.topics import partitions_of
from billhook.errors import Lost

WAY_OUT = "start with {} to read on from the oldest message that it has"


class Start(NamedTuple):
    at: str | datetime
    """"earliest", "group" or a time."""
    group: str
    tolerate: Callable[[Lost], None]


def logged_positions(topics: Mapping[str, Topic], share: Share) -> dict[TopicPartition, Position]:
    """Return the position of each partition in the share, or its beginning if it has none."""
    found = {}
    for at in share.partitions:
        topic_id, logged = topics[at.topic].id, share.positions.get(at)
        is_current = logged and is_same_topic(logged.topic_id, topic_id)
        found[at] = (
            Position(topic_id, *logged[1:]) if logged and is_current else Position(topic_id, 0)
        )
    return found


def unplaced_topics(topics: Mapping[str, Topic], share: Share, start: Start) -> list[str]:
    """Return the share's topics that are new to the state, or were created again."""
    found = []
    for name in sorted({at.topic for at in share.partitions}):
        first = share.positions.get(TopicPartition(name, 0))
        if first and is_same_topic(first.topic_id, topics[name].id):
            continue
        if first:
            ids = f"its id was {first.topic_id} and is now {topics[name].id}"
            start.tolerate(Lost(f"topic {name!r} was deleted and created again: {ids}", WAY_OUT))
        found.append(name)
    return found


def place_topic(cluster: Cluster, name: str, topic: Topic, share: Share, start: Start) -> Positions:
    """Return the positions to log for a topic that has none.

    Partition 0 comes last, so that a daemon which has seen its position has seen them all.
    """
    partitions = partitions_of({name: topic})[::-1]
    offsets = cluster.offsets(partitions, OffsetSpec.EARLIEST)
    is_new = TopicPartition(name, 0) not in share.positions
    if is_new and isinstance(start.at, datetime):
        # The ends are looked up first, or a message that came in between would be passed over.
        ends = cluster.offsets(partitions, OffsetSpec.LATEST)
        found = cluster.offsets(partitions, max(0, int(start.at.timestamp() * 1000)))
        offsets = {at: offset if offset >= 0 else ends[at] for at, offset in found.items()}
    elif is_new and start.at == "group":
        offsets |= cluster.group_offsets(start.group)
    # Release 0.1.0 placed each partition apart, so some may have been read already.
    read = {at for at, to in share.positions.items() if is_same_topic(to.topic_id, topic.id)}
    return {at: Position(topic.id, offsets[at]) for at in partitions if at not in read}


def checked(cluster: Cluster, positions: Positions, start: Start) -> Positions:
    """Return the positions to read from. Raise `Lost` if the broker no longer has one of them."""
    firsts = cluster.offsets(positions, OffsetSpec.EARLIEST)
    ends = cluster.offsets(positions, OffsetSpec.LATEST, committed=False)
    found = dict(positions)
    for at, (topic_id, offset, _) in sorted(positions.items()):
        where = f"topic {at.topic!r} partition {at.partition}"
        if offset < firsts[at]:
            loss = f"offsets {offset} to {firsts[at] - 1} of {where} expired before they were read"
        elif offset > ends[at]:
            loss = f"{where} ends before offset {offset}, which was already read"
        else:
            continue
        start.tolerate(Lost(loss, WAY_OUT, which=(at, topic_id, offset)))
        found[at] = Position(topic_id, firsts[at])
    return found
