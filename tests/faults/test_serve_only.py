"""Daemons that answer from a group's checkpoints, and take no part in its learning."""

import signal
import time
from contextlib import closing, suppress

import httpx
import pytest

from billhook.connectors.kafka.topics import internal_names
from billhook.daemon.settings import load_settings
from billhook.errors import ConfigError
from tests.faults.harness import assert_exactly_once, generation_of, produce, settle
from tests.faults.oracle import make_records, outcome_of, undisturbed, until

ASKED = [{"tenant": f"t{n}", "x": 0.7, "y": 0.6} for n in range(4)]


def test_it_answers_as_the_learner_does_and_never_disturbs_the_group(fleet, broker, topic):
    learner, server = fleet.group(2, broker, topic=topic)
    group, records = learner.settings["group"], make_records(800, tenants=4)
    server.start(serve_only=True).complains("waiting for a daemon of this release")
    with closing(broker.admin()) as admin:
        assert set(admin.list_topics()).isdisjoint(internal_names(group))
    produce(broker, topic, records[:400])
    assert_exactly_once([learner.start()], records[:400])
    generation = generation_of(broker, group)

    server.kill()
    server.start(serve_only=True, mailbox="box", pool_size=9).ready()
    assert server.post(records[400:]).json()["accepted"] == 400
    assert_exactly_once([learner], records)
    until(lambda: outcome_of(server.models()) == undisturbed(records), explain=server.log)
    answers = [each.http.post("/v1/predict", json=ASKED).json() for each in (learner, server)]
    assert answers[0] == answers[1] and all(each["label"] for each in answers[0])
    assert server.metric("billhook_owned_shards") == 0 == server.learned()
    until(lambda: server.metric("billhook_backlog_records") == 0)
    until(lambda: "mailbox is 'mailbox' there and 'box' here" in server.log(), explain=server.log)
    assert "pool_size is" not in server.log()
    server.stop()
    with closing(broker.admin()) as admin:
        assert len(admin.describe_groups([group])[group]["members"]) == 1
    assert generation_of(broker, group) == generation


def test_it_answers_and_keeps_records_while_no_daemon_learns(fleet, broker):
    (learner, server), records = fleet.group(2, broker), make_records(400, tenants=4)
    learner.start().ready().post(records)
    settle([learner], 400)
    learner.stop()
    asked = [each | {"id": f"late {n}"} for n, each in enumerate(ASKED)]
    answers = server.start(serve_only=True).ready().http.post("/v1/predict", json=asked).json()
    assert all(each["label"] for each in answers)

    learner.start().ready()
    labels = [{"id": each["id"], "tenant": each["tenant"], "label": "ham"} for each in asked]
    for daemon, some in ((server, labels[:2]), (learner, labels[2:])):
        told = daemon.http.post("/v1/label", json=some).json()["labels"]
        assert [each["outcome"] for each in told] == ["learned"] * 2
    assert learner.learned() == 404


@pytest.mark.chaos
def test_one_that_dies_inside_a_transaction_holds_learning_up_only_briefly(fleet, broker):
    (learner, server), records = fleet.group(2, broker, shards=1), make_records(200)
    learner.start().ready()
    fault = "signal_at", "connectors.kafka.producer:Producer.commit_transaction"
    with suppress(httpx.TransportError):
        server.start(fault, serve_only=True).ready().post(make_records(50, seed=1))
    assert server.wait() == -signal.SIGKILL
    died_at = time.monotonic()
    learner.post(records)
    assert_exactly_once([learner], records)
    assert time.monotonic() - died_at < 30


def test_a_folder_has_no_checkpoints_to_share():
    with pytest.raises(ConfigError, match="set --state kafka"):
        load_settings({"serve_only": True})
