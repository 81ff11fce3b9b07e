"""kill -9 at chosen points, SIGTERM, and proof that the harness can fail."""

import signal
from itertools import product

import pytest

from tests.faults.harness import assert_exactly_once, produce
from tests.faults.oracle import make_records

APPEND = "daemon.ingest.intake:Intake.append"
POINTS = {
    "mid-chunk": ("daemon.tenants.tenant:Tenant.learn", "after", 4),
    "mid-solve": ("daemon.metrics:_PruneTimer.pruning", "after", 3),
    "mid-checkpoint": ("connectors.state.checkpoints:CheckpointWriter.put", "after", 2),
    "after-checkpoint": ("connectors.state.checkpoints:CheckpointWriter.commit", "after", 1),
    "before-append": (APPEND, "before", 1),
    "after-append": (APPEND, "after", 1),
    "during-restore": ("daemon.tenants.loader:ModelLoader.load", "after", 2),
}
QUICK = {"folder": ("mid-checkpoint", "after-append"), "kafka": ()}


def cases():
    for state, point in product(QUICK, POINTS):
        yield pytest.param(state, point, marks=[] if point in QUICK[state] else pytest.mark.chaos)


@pytest.mark.parametrize(("reader", "point"), list(cases()), indirect=["reader"])
def test_a_kill_at_any_point_loses_and_doubles_nothing(reader, point, broker, topic):
    records = make_records(2_430, tenants=6)
    produce(broker, topic, records[:1_010])
    assert_exactly_once([reader.start()], records[:1_010])
    reader.stop()
    produce(broker, topic, records[1_010:])
    reader.start(("signal_at", *POINTS[point]), checkpoint_interval_s=0.05)
    assert reader.wait() == -signal.SIGKILL
    assert_exactly_once([reader.start()], records)


def test_a_kill_inside_a_kafka_transaction_is_undone_by_the_next_owner(fleet, broker, topic):
    [daemon] = fleet.group(1, broker, topic=topic)
    records = make_records(900, tenants=6)
    produce(broker, topic, records)
    daemon.start(("signal_at", "connectors.state.kafka.state:_send_advance", "after"))
    assert daemon.wait() == -signal.SIGKILL
    assert_exactly_once([daemon.start()], records)


def test_what_http_acknowledged_survives_a_kill_before_any_checkpoint(fleet):
    daemon, records = fleet.one(checkpoint_interval_s=3600), make_records(777, tenants=2)
    assert daemon.start().ready().post(records).json()["accepted"] == 777
    daemon.kill()
    assert_exactly_once([daemon.start()], records)


def test_sigterm_checkpoints_and_exits_zero(fleet):
    daemon, records = fleet.one(checkpoint_interval_s=3600), make_records(333)
    daemon.start().ready().post(records)
    assert_exactly_once([daemon], records)
    daemon.stop()
    assert_exactly_once([daemon.start()], records)
    assert daemon.metric("billhook_records_total", outcome="learned") == 0


@pytest.mark.parametrize("bug", ["resume_one_message_early", "resume_one_entry_early"])
def test_the_harness_catches_a_planted_off_by_one(bug, fleet, broker):
    topic, records = broker.create_topic(bug), make_records(400)
    daemon = fleet.one(kafka=broker.address, topic=topic)
    produce(broker, topic, records[:200])
    assert_exactly_once([daemon.start()], records[:200])
    daemon.stop()
    produce(broker, topic, records[200:])
    with pytest.raises(AssertionError, match="is not the undisturbed"):
        assert_exactly_once([daemon.start((bug,))], records)
