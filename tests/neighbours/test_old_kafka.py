"""The oldest broker that billhook supports, and its upgrade to one that gives topics ids."""

from contextlib import closing

import pytest

from billhook.connectors.kafka.access import KafkaAccess
from billhook.connectors.kafka.cluster import Cluster
from billhook.connectors.kafka.positions import NO_ID
from tests.faults.harness import assert_exactly_once, produce
from tests.faults.oracle import make_records
from tests.neighbours.servers import JARS, old_broker

pytestmark = pytest.mark.chaos


def id_of(broker, topic):
    with closing(Cluster(KafkaAccess(broker.address))) as cluster:
        return cluster.describe([topic])[topic].id


def test_both_kinds_of_state_work_on_kafka_2_5_and_through_its_upgrade(
    fleet, kafka_tools, tmp_path
):
    records = make_records(900, tenants=6)
    with old_broker(tmp_path) as broker:
        topic = broker.create_topic("input", 3)
        daemons = [
            fleet.one(kafka=broker.address, topic=topic),
            *fleet.group(1, broker, topic=topic),
        ]
        produce(broker, topic, records[:450])
        for daemon in daemons:
            assert_exactly_once([daemon.start()], records[:450])
        assert id_of(broker, topic) == NO_ID

        broker.stop()
        broker.pom = JARS / "kafka-2.8.xml"
        produce(broker.start(), topic, records[450:])
        assert id_of(broker, topic) != NO_ID
        for daemon in daemons:
            assert_exactly_once([daemon], records)
            daemon.stop()
            assert_exactly_once([daemon.start()], records)
            assert "created again" not in daemon.log()
