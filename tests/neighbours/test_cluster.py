"""A group of daemons on three brokers, while the network splits and heals."""

from contextlib import closing

import pytest
from kafka.admin import ConfigResource
from kafka.errors import KafkaError

from billhook.connectors.kafka.topics import internal_names
from tests.faults.harness import (
    assert_exactly_once,
    balanced,
    post_until_accepted,
    produce,
    settle,
    unique,
)
from tests.faults.oracle import make_records, until
from tests.neighbours.cluster import SplittableCluster

pytestmark = pytest.mark.chaos


def wait_until_working(daemons):
    """Three brokers behind proxies on one machine are far slower to settle than one."""
    for daemon in daemons:
        until(lambda daemon=daemon: (daemon.get("/readyz") or {}).get("ready"), 300, daemon.log)
    balanced(daemons)


def partitions_at(node, topics):
    with closing(node.admin()) as admin:
        return [each for topic in admin.describe_topics(topics) for each in topic["partitions"]]


def is_out_of_sync(node, topics, number):
    try:
        return all(number not in each["isr_nodes"] for each in partitions_at(node, topics))
    except KafkaError:  # It may have asked the broker that is cut off.
        return False


def test_a_daemon_cut_off_with_a_leading_broker_loses_and_doubles_nothing(
    fleet, kafka_tools, tmp_path
):
    with SplittableCluster(tmp_path) as cluster:
        topic, records = cluster.create_topic("input", 3), make_records(4_000, tenants=9)
        stays, goes = daemons = fleet.group(2, cluster, topic=topic, session_timeout_s=10)
        wait_until_working([each.start() for each in daemons])
        names = internal_names(stays.settings["group"])
        assert {len(e["replica_nodes"]) for e in partitions_at(cluster.nodes[1], names)} == {3}
        with closing(cluster.nodes[1].admin()) as admin:
            found = admin.describe_configs([ConfigResource("topic", name) for name in names])
        assert [found["topic"][e]["min.insync.replicas"]["value"] for e in names] == ["2"] * 4
        produce(cluster, topic, records[:1_000])
        assert_exactly_once(daemons, records[:1_000])
        asked = [{"tenant": f"t{n}", "x": 0.5, "y": 0.5} for n in range(9)]
        until(lambda: all(e["label"] for e in goes.http.post("/v1/predict", json=asked).json()))

        leader = partitions_at(cluster.nodes[1], names[:1])[0]["leader_id"]
        other = next(node for number, node in cluster.nodes.items() if number != leader)
        produce(cluster, topic, records[1_000:2_000])  # These are on their way when it splits.
        cluster.split(cluster.nodes[leader].process.pid, goes.pid)
        extra, key = [each | {"tenant": "extra"} for each in make_records(60)], unique("batch")
        assert goes.post(extra, key).status_code == 503
        until(lambda: is_out_of_sync(other, [topic, *names], leader), 180)
        produce(other, topic, records[2_000:3_000])
        until(lambda: stays.learned() >= 3_000, 300, stays.log)
        assert_exactly_once([stays], records[:3_000])
        assert not goes.get("/readyz")["ready"]
        assert goes.http.post("/v1/predict", json=asked).status_code in (200, 503)

        cluster.heal()  # All that was held up now arrives, late.
        post_until_accepted([goes], extra, key)
        produce(cluster, topic, records[3_000:])
        wait_until_working(daemons)
        settle(daemons, len(records + extra), 300)
        assert_exactly_once(daemons, records + extra)
