"""The internal topics of a group: created with the settings that they need, or checked."""

import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

from kafka import OffsetSpec, TopicPartition
from kafka.admin import ConfigResource
from kafka.protocol.api_key import ApiKey

from billhook.connectors.kafka.cluster import USUAL_MESSAGE_BYTES, Cluster, Topic
from billhook.connectors.kafka.creation import Spec, create_topics
from billhook.connectors.kafka.internals import newest_version
from billhook.errors import ConfigError, Lost, Unavailable

PIECE_BYTES = 512 * 1024
"""No message on an internal topic holds more, so Kafka's default limit of 1 MiB is enough."""

_COMPACTED = {"cleanup.policy": "compact"}
REQUIRED = {
    # The learner trims the log. Retention by age or size would drop what it has not yet learned.
    "log": {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
    "state": _COMPACTED,
    "blobs": _COMPACTED,
    "records": _COMPACTED,
}
_HOUR_MS = 3_600_000
PREFERRED = {
    # A broker frees space only in closed segments. Hosted ones refuse small and brief segments.
    "segment.bytes": (8 * 2**20, 64 * 2**20),
    "segment.ms": (_HOUR_MS, 24 * _HOUR_MS),
    # Without this, a quiet topic would keep what was deleted or has expired for ever.
    "max.compaction.lag.ms": (24 * _HOUR_MS, 7 * 24 * _HOUR_MS),
}
LEAST_VERSION = "2.5"
_FENCING_COMMIT = 3
"""The version of TxnOffsetCommit that came with it. An earlier one ignores who is committing."""

log = logging.getLogger("billhook")


class Internal(NamedTuple):
    """Partition n of each topic belongs to shard n."""

    log: str
    state: str
    """Small records that every daemon follows: where blobs are, input positions and claims."""
    blobs: str
    records: str
    """The pages of kept records and of labels that wait or are held."""
    described: dict[str, Topic]

    @property
    def shards(self) -> int:
        return self.described[self.log].partitions


def internal_names(group: str) -> list[str]:
    return [f"{group}-{role}" for role in REQUIRED]


def open_topics(
    cluster: Cluster, group: str, shards: int, tolerate: Callable[[Lost], None]
) -> Internal:
    _check_version(cluster)
    required = dict(zip(internal_names(group), REQUIRED.values(), strict=True))
    log_topic, state, blobs, records = required
    present = cluster.describe(required)
    if 0 < len(present) < len(required):
        shards = next(iter(present.values())).partitions
        if _has_data(cluster, present):
            # Another daemon may have created and used the others since the first look.
            # State of format 1 has no topic for records. A learner notices any that are missing.
            for name in required.keys() - cluster.describe(required).keys() - {records}:
                what, ids = f"topic {name!r} was deleted", sorted(present.items())
                tolerate(Lost(what, "use a new group, or {}", which=(name, ids)))
    specs = {name: Spec(shards, settings, PREFERRED) for name, settings in required.items()}
    described = create_topics(cluster, specs)
    if len({topic.partitions for topic in described.values()}) > 1:
        raise ConfigError(f"topics {', '.join(required)} must have the same number of partitions")
    _check_settings(cluster, required)
    _check_replicas(cluster, list(required))
    return Internal(log_topic, state, blobs, records, described)


def find_topics(cluster: Cluster, group: str) -> Internal | None:
    """Return a group's topics as they are, or None if it has no state. Nothing is created."""
    log_topic, state, blobs, records = names = internal_names(group)
    described = cluster.describe(names)
    if not described.keys() >= {log_topic, state, blobs}:  # Format 1 has no topic for records.
        return None
    return Internal(log_topic, state, blobs, records, described)


def _check_version(cluster: Cluster) -> None:
    newest = cluster.administer(lambda admin: newest_version(admin, ApiKey.TxnOffsetCommit))
    if newest < _FENCING_COMMIT:
        raise ConfigError(
            f"state=kafka needs the transactions of Kafka {LEAST_VERSION} or later, "
            "which these brokers lack; keep the state in a folder"
        )


def _check_replicas(cluster: Cluster, names: list[str]) -> None:
    if lone := [
        topic["name"]
        for topic in cluster.administer(lambda admin: admin.describe_topics(names))
        if any(len(each["replica_nodes"]) == 1 for each in topic["partitions"])
    ]:
        log.warning(
            "there is only one replica of %s, so a broker's disk can take the state with it; "
            "add replicas, or run billhook backup",
            ", ".join(sorted(lone)),
        )


def _has_data(cluster: Cluster, topics: Mapping[str, Topic]) -> bool:
    return any(cluster.offsets(partitions_of(topics), OffsetSpec.LATEST).values())


def partitions_of(topics: Mapping[str, Topic]) -> list[TopicPartition]:
    return [TopicPartition(name, n) for name in topics for n in range(topics[name].partitions)]


def _check_settings(cluster: Cluster, required: Mapping[str, Mapping[str, str]]) -> None:
    resources = [ConfigResource("topic", name) for name in required]
    found = cluster.administer(lambda admin: admin.describe_configs(resources, config_filter="all"))
    for name, settings in required.items():
        actual = {key: each["value"] for key, each in found.get("topic", {}).get(name, {}).items()}
        if not actual:
            raise Unavailable(f"topic {name!r} does not show its settings; allow DescribeConfigs")
        for key, value in settings.items():
            if actual.get(key, value) != value:  # A service that imitates Kafka may lack one.
                raise ConfigError(f"topic {name!r} has {key}={actual[key]}; it needs {value}")
        if int(actual.get("max.message.bytes", USUAL_MESSAGE_BYTES)) < PIECE_BYTES * 5 // 4:
            raise ConfigError(f"topic {name!r} needs max.message.bytes of {PIECE_BYTES * 5 // 4}")


def pieces_of(data: bytes) -> list[bytes]:
    return [data[at : at + PIECE_BYTES] for at in range(0, len(data) or 1, PIECE_BYTES)]
