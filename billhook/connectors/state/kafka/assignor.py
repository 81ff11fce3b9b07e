"""Shares out a group's partitions, and tells each daemon where the others' settings differ."""

import logging
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import orjson
from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from kafka.protocol.consumer.metadata import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)

from billhook.connectors.state.kafka.mirror import FORMAT

log = logging.getLogger("billhook")


class Introduction(NamedTuple):
    """What a daemon tells its group. Anyone who may describe the group can read it."""

    name: str
    settings: Mapping[str, Any]


def disagreements(mine: Introduction, everyone: Sequence[Introduction]) -> list[str]:
    """
    >>> a, b = Introduction("a", {"k": 3, "id": "id"}), Introduction("b", {"k": 5, "id": "id"})
    >>> disagreements(a, [a, b])
    ['the daemon at b has other settings: k is 5 there and 3 here']
    """
    found = []
    for other in sorted(everyone, key=lambda each: each.name):
        if differing := [
            f"{name} is {other.settings[name]!r} there and {value!r} here"
            for name, value in mine.settings.items()
            if other.settings.get(name, value) != value
        ]:
            found.append(f"the daemon at {other.name} has other settings: {'; '.join(differing)}")
    return found


class Assignor(AbstractPartitionAssignor):
    """Deals the partitions in turn, each to a daemon that reads its topic."""

    name = f"billhook-{FORMAT}"
    """The broker admits only members that share this name. So daemons that cannot read each
    other's state are never in a group together."""

    def __init__(self, introduction: Introduction) -> None:
        self._introduction, self._told = introduction, list[str]()

    def metadata(self, topics: Collection[str]) -> Any:
        return ConsumerProtocolSubscription(0, sorted(topics), orjson.dumps([*self._introduction]))

    def assign(self, cluster: Any, members: Sequence[Any]) -> dict[str, Any]:
        """Only the group's leader does this."""
        turns = deque(sorted(members, key=lambda each: each.member_id))
        shares: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for topic in sorted({topic for each in members for topic in each.metadata.topics}):
            for partition in sorted(cluster.partitions_for_topic(topic) or ()):
                while topic not in turns[0].metadata.topics:
                    turns.rotate(-1)
                shares[turns[0].member_id][topic].append(partition)
                turns.rotate(-1)
        everyone = [Introduction(*orjson.loads(each.metadata.user_data)) for each in members]
        return {
            member.member_id: ConsumerProtocolAssignment(
                0,
                list(shares[member.member_id].items()),
                orjson.dumps(disagreements(introduction, everyone)),
            )
            for member, introduction in zip(members, everyone, strict=True)
        }

    def on_assignment(self, assignment: Any, generation: int) -> None:
        self._tell(orjson.loads(assignment.user_data))

    def compare_with(self, introductions: Iterable[bytes]) -> None:
        everyone = [Introduction(*orjson.loads(each)) for each in introductions]
        self._tell(disagreements(self._introduction, everyone))

    def _tell(self, found: list[str]) -> None:
        before, self._told = self._told, found
        for each in self._told:
            if each not in before:
                log.warning("%s", each)
        if before and not self._told:
            log.info("the daemons of the group have the same settings again")
