"""Creates topics with as many of the preferred settings as a cluster allows."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from kafka import KafkaAdminClient
from kafka.errors import (
    InvalidReplicationFactorError,
    KafkaError,
    TopicAlreadyExistsError,
    for_code,
)

from billhook.connectors.kafka.cluster import USUAL_MESSAGE_BYTES, Cluster, Topic, message_limit
from billhook.errors import Unavailable

REPLICAS = 3
IN_SYNC = 2
"""With three replicas, this many must have a write before it is confirmed."""
BROKER_DEFAULT = -1
FRAMING_BYTES = 256
"""A batch of one message is at most this much larger than its key, value and headers."""

log = logging.getLogger("billhook")

Request = dict[str, Any]
"""One topic, as `create_topics` of kafka-python takes it."""


class Spec(NamedTuple):
    partitions: int = BROKER_DEFAULT
    required: Mapping[str, str] = {}
    preferred: Mapping[str, Sequence[int]] = {}
    """Settings to do without if need be, each with its values from best to worst."""


def create_topics(cluster: Cluster, wanted: Mapping[str, Spec]) -> dict[str, Topic]:
    """Create whichever are absent, and describe them all."""
    present = cluster.describe(wanted)
    if absent := {name: spec for name, spec in wanted.items() if name not in present}:
        cluster.administer(lambda admin: create(admin, absent))
        present = cluster.describe(wanted)
    if len(present) < len(wanted):
        raise Unavailable(f"waiting for topic {min(wanted.keys() - present.keys())!r}")
    return present


def open_output(cluster: Cluster, topic: str) -> int:
    """Create a topic if it is absent. Return the most bytes that a message may carry to it."""
    create_topics(cluster, {topic: Spec()})
    limit = cluster.administer(lambda admin: message_limit(admin, topic))
    return min(limit, USUAL_MESSAGE_BYTES) - FRAMING_BYTES  # The producer takes no more either.


def create(admin: KafkaAdminClient, wanted: Mapping[str, Spec]) -> None:
    """Raises a `KafkaError` that has the broker's own explanation."""
    requests = {name: _negotiate(admin, name, spec) for name, spec in wanted.items()}
    for answer in admin.create_topics(requests, raise_errors=False)["topics"]:
        if refusal := _refusal(answer):
            raise KafkaError(f"cannot create topic {answer['name']!r}: {refusal}")
    admin.wait_for_topics(wanted)


def _negotiate(admin: KafkaAdminClient, name: str, spec: Spec) -> Request:
    """Add each preference that the broker would accept. Asking it creates nothing."""

    def ask(request: Request) -> Any:
        return admin.create_topics({name: request}, None, True, False)["topics"][0]

    request: Request = {"num_partitions": spec.partitions, "configs": dict(spec.required)}
    settings = [[{"configs": {k: str(v)}} for v in values] for k, values in spec.preferred.items()]
    refusals = []
    for choices in (_replication(ask(request)), *settings):
        for choice in choices:
            tried = request | choice | {"configs": request["configs"] | choice["configs"]}
            if not (refusal := _refusal(ask(tried))):
                request = tried
                break
            if not isinstance(refusal, InvalidReplicationFactorError):  # Too few brokers.
                refusals.append(str(refusal))
    if refusals and not _refusal(ask(request)):
        for each in dict.fromkeys(refusals):
            log.warning("creating topic %r with other settings, as the broker says: %s", name, each)
    return request


def _replication(usual: Mapping[str, Any]) -> Iterator[Request]:
    """Yield the choices that are safer than the broker's defaults, which `usual` shows."""
    replicas = usual.get("replication_factor") or 0
    in_sync = int((usual.get("configs") or {}).get("min.insync.replicas", {}).get("value") or 0)
    if in_sync < IN_SYNC:
        configs = {"min.insync.replicas": str(IN_SYNC)}
        yield {"replication_factor": max(replicas, REPLICAS), "configs": configs}
    for count in range(REPLICAS, max(replicas, 1), -1):
        yield {"replication_factor": count, "configs": {}}


def _refusal(answer: Mapping[str, Any]) -> KafkaError | None:
    if answer["error_code"] in (0, TopicAlreadyExistsError.errno):
        return None
    return for_code(answer["error_code"])(answer.get("error_message") or "no reason was given")
