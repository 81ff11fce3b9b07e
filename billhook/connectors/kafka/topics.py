"""The internal topics of a group: created with the settings that they need, or checked."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import TopicAlreadyExistsError, for_code

from billhook.connectors.kafka.cluster import Cluster, Topic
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
# A broker frees space only in closed segments.
_SEGMENTS = {"segment.bytes": str(8 * 2**20), "segment.ms": str(3600 * 1000)}
# Without this, a quiet topic would keep what was deleted or has expired for ever.
_SEGMENTS["max.compaction.lag.ms"] = str(24 * 3600 * 1000)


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


def create_topics(cluster: Cluster, wanted: Mapping[str, Mapping[str, Any]]) -> dict[str, Topic]:
    """Create whichever are absent, with the broker's replication factor, and describe them all."""
    present = cluster.describe(wanted)
    absent = {name: spec for name, spec in wanted.items() if name not in present}

    def create(admin: KafkaAdminClient) -> None:
        for topic in admin.create_topics(absent, raise_errors=False)["topics"]:
            if topic["error_code"] not in (0, TopicAlreadyExistsError.errno):
                raise for_code(topic["error_code"])(f"cannot create topic {topic['name']!r}")
        admin.wait_for_topics(absent)

    if absent:
        cluster.administer(create)
        present = cluster.describe(wanted)
    if len(present) < len(wanted):
        raise Unavailable(f"waiting for topic {min(wanted.keys() - present.keys())!r}")
    return present


def open_topics(
    cluster: Cluster, group: str, shards: int, tolerate: Callable[[Lost], None]
) -> Internal:
    required = {f"{group}-{role}": settings for role, settings in REQUIRED.items()}
    present = cluster.describe(required)
    if 0 < len(present) < len(required):
        shards = next(iter(present.values())).partitions
        if _has_data(cluster, present):
            # Another daemon may have created and used the others since the first look.
            # State of format 1 has no topic for records. A learner notices any that are missing.
            for name in required.keys() - cluster.describe(required).keys() - {f"{group}-records"}:
                what, ids = f"topic {name!r} was deleted", sorted(present.items())
                tolerate(Lost(what, "use a new group, or {}", which=(name, ids)))
    specs = {
        name: {"num_partitions": shards, "configs": settings | _SEGMENTS}
        for name, settings in required.items()
    }
    described = create_topics(cluster, specs)
    if len({topic.partitions for topic in described.values()}) > 1:
        raise ConfigError(f"topics {', '.join(required)} must have the same number of partitions")
    _check_settings(cluster, required)
    log, state, blobs, records = required
    return Internal(log, state, blobs, records, described)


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
            if actual[key] != value:
                raise ConfigError(f"topic {name!r} has {key}={actual[key]}; it needs {value}")
        if int(actual["max.message.bytes"]) < PIECE_BYTES * 5 // 4:
            raise ConfigError(f"topic {name!r} needs max.message.bytes of {PIECE_BYTES * 5 // 4}")


def pieces_of(data: bytes) -> list[bytes]:
    return [data[at : at + PIECE_BYTES] for at in range(0, len(data) or 1, PIECE_BYTES)]
