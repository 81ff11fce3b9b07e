"""Several daemons on `--state kafka`: starting, dying, pausing and rebalancing."""

import signal
import time
from contextlib import closing

import pytest
from kafka import KafkaConsumer, TopicPartition

from billhook.connectors.state.kafka.claim import Assembler
from billhook.connectors.state.log import Entry
from billhook.daemon.log.rows import FEATURES, TENANT, unpack
from tests.faults.harness import (
    assert_exactly_once,
    balanced,
    generation_of,
    owned_outcome,
    produce,
    settle,
)
from tests.faults.oracle import make_records, outcome_of, undisturbed, until


def logged_records(broker, group, shards):
    """The logged of the records in a log that was never trimmed, each shard's in order."""
    logged = []
    consumer = KafkaConsumer(bootstrap_servers=broker.address, isolation_level="read_committed")
    with closing(consumer):
        for at in (TopicPartition(f"{group}-log", shard) for shard in range(shards)):
            consumer.assign([at])
            consumer.seek(at, 0)
            end, assembler = consumer.end_offsets([at])[at], Assembler()
            while consumer.position(at) < end:
                for message in consumer.poll(50).get(at, ()):
                    assembler.add(message.offset, message.key, message.value)
            for _, data in assembler.take():
                logged += [
                    (row[TENANT], *row[FEATURES].values())
                    for row in unpack(Entry.from_bytes(data))[0]
                ]
    return logged


def test_three_cold_daemons_share_an_unkeyed_topic_and_all_serve_every_tenant(fleet, broker):
    topic, records = broker.create_topic("unkeyed", 5), make_records(4_500, tenants=9)
    daemons = [each.start(("keep_the_log",)) for each in fleet.group(3, broker, topic=topic)]
    produce(broker, topic, records[:1_500], keyed=False)
    balanced(daemons)
    produce(broker, topic, records[1_500:3_000], keyed=False)
    for number, daemon in enumerate(daemons):
        assert daemon.post(records[3_000 + number :: 3]).json()["accepted"] == 500
    outcome = settle(daemons, len(records))

    numbers = {(each["tenant"], each["x"], each["y"]): n for n, each in enumerate(records)}
    order = [
        numbers[each] for each in logged_records(broker, daemons[0].settings["group"], shards=3)
    ]
    assert sorted(order) == list(range(len(records)))
    assert outcome == undisturbed([records[number] for number in order])
    owners = [each["tenant"] for daemon in daemons for each in daemon.models() if each["owned"]]
    assert sorted(owners) == sorted(outcome)

    asked = [{"tenant": tenant, "x": 0.7, "y": 0.6} for tenant in outcome]
    for daemon in daemons:
        until(lambda daemon=daemon: outcome_of(daemon.models()) == outcome, explain=daemon.log)
    answers = [daemon.http.post("/v1/predict", json=asked).json() for daemon in daemons]
    assert answers[0] == answers[1] == answers[2]
    assert [each["version"] for each in answers[0]] == [count for count, _ in outcome.values()]


def test_tenants_move_whole_from_a_to_b_and_back(fleet, broker, topic):
    a, b = fleet.group(2, broker, topic=topic)
    records = make_records(4_000, tenants=9)
    a.start()
    steps = [(b.start, [a, b]), (b.kill, [a]), (b.start, [a, b]), (a.stop, [b])]
    for number, (step, running) in enumerate(steps, 1):
        produce(broker, topic, records[1_000 * number - 1_000 : 1_000 * number - 500])
        step()
        produce(broker, topic, records[1_000 * number - 500 : 1_000 * number])
        balanced(running)
        assert_exactly_once(running, records[: 1_000 * number])


def test_a_daemon_is_not_ready_until_it_has_taken_its_shards(fleet, broker):
    [daemon] = fleet.group(1, broker)
    daemon.start(("delay", "daemon.shards.shards:ShardLearner", 0.5)).ready()
    assert daemon.metric("billhook_owned_shards") == daemon.settings["shards"]


def test_a_retried_batch_counts_once_whichever_daemon_gets_it(fleet, broker):
    daemons, records = fleet.group(2, broker), make_records(600, tenants=5)
    balanced([each.start() for each in daemons])
    for daemon in daemons:
        assert daemon.post(records, key="once").json()["accepted"] == 600
    assert_exactly_once(daemons, records)


@pytest.mark.parametrize(
    "point",
    [
        ("connectors.state.kafka.state:_send_advance", "before", 3),
        pytest.param(
            ("connectors.state.kafka.state:_send_advance", "after", 3), marks=pytest.mark.chaos
        ),
        pytest.param(
            ("connectors.state.checkpoints:CheckpointWriter.commit", "before", 2),
            marks=pytest.mark.chaos,
        ),
    ],
    ids=["mid-append", "before-commit", "mid-checkpoint"],
)
def test_a_daemon_paused_past_its_session_changes_nothing_when_it_wakes(
    point, fleet, broker, topic
):
    awake, sleeper = fleet.group(2, broker, topic=topic)
    balanced([awake.start(), sleeper.start(("signal_at", *point, signal.SIGSTOP))])
    records = []
    while not sleeper.paused():
        records += (more := make_records(100, tenants=9, first=len(records)))
        produce(broker, topic, more)
        assert len(records) < 100_000
    assert_exactly_once([awake], records)
    records += (more := make_records(900, tenants=9, first=len(records)))
    produce(broker, topic, more[:450])
    sleeper.signal(signal.SIGCONT)
    produce(broker, topic, more[450:])
    balanced([awake, sleeper])
    assert_exactly_once([awake, sleeper], records)


@pytest.mark.chaos
def test_training_slower_than_the_session_causes_no_rebalance(fleet, broker, topic):
    [daemon], records = fleet.group(1, broker, topic=topic, shards=1), make_records(120)
    daemon.start(("delay", "daemon.tenants.tenant:Tenant.learn", 4)).ready()
    with closing(broker.admin()) as admin:
        group = daemon.settings["group"]
        before = admin.describe_groups([group])[group]["members"]
        daemon.post(records)
        assert_exactly_once([daemon], records)
        assert admin.describe_groups([group])[group]["members"] == before


@pytest.mark.chaos
def test_a_rebalance_during_restore_leaves_one_owner(fleet, broker, topic):
    a, b = fleet.group(2, broker, topic=topic)
    records = make_records(2_000, tenants=9)
    produce(broker, topic, records[:1_000])
    assert_exactly_once([a.start()], records[:1_000])
    a.stop()
    produce(broker, topic, records[1_000:])
    a.start(("delay", "daemon.shards.learner:restore", 4)).complains("shard 0: starting")
    time.sleep(1)
    balanced([a, b.start()])
    assert_exactly_once([a, b], records)
    a.stop()
    assert_exactly_once([b], records)
    assert owned_outcome([b]) == outcome_of(b.models())


@pytest.mark.parametrize("first", ["reader", pytest.param("other", marks=pytest.mark.chaos)])
def test_daemons_whose_settings_disagree_say_which_and_go_on(first, fleet, broker, topic):
    reader, other = daemons = fleet.group(2, broker)
    reader.settings |= {"topic": topic, "schema_registry": "http://ann:hunter2@127.0.0.1:1"}
    other.settings["retention_hours"] = 5
    for daemon in daemons if first == "reader" else daemons[::-1]:  # The first leads the group.
        daemon.start().ready()
    balanced(daemons)
    produce(broker, topic, records := make_records(600, tenants=6))
    assert_exactly_once(daemons, records)
    assert f":{other.settings['port']} has other settings: retention_hours is 5.0" in reader.log()
    assert f"topic is ['{topic}'] there and [] here" in other.log()
    group, before = reader.settings["group"], generation_of(broker, reader.settings["group"])
    time.sleep(3)
    assert generation_of(broker, group) == before
    with closing(broker.admin()) as admin:
        published = str(admin.describe_groups([group]))
    assert "retention_hours" in published
    assert "hunter2" not in published + reader.log() + other.log()


def test_a_group_begins_a_topic_at_one_place(fleet, broker, topic):
    records, daemons = make_records(900, tenants=9), fleet.group(3, broker, topic=topic)
    produce(broker, topic, records[:300])
    balanced([each.start(start="latest") for each in daemons])
    produce(broker, topic, records[300:])
    assert_exactly_once(daemons, records[300:])


def test_a_daemon_waits_while_another_kind_of_member_has_its_group(fleet, broker, topic):
    [daemon], records = fleet.group(1, broker, topic=topic), make_records(60)
    options = {"bootstrap_servers": broker.address, "group_id": daemon.settings["group"]}
    with closing(KafkaConsumer(topic, **options)) as earlier:
        until(lambda: earlier.poll(500) or earlier.assignment())
        daemon.start().complains("is in use by another release of billhook")
    produce(broker, topic, records)
    assert_exactly_once([daemon], records)
