"""A challenger goes through the log, so kills and changes of owner leave no trace in it."""

import signal
from contextlib import suppress

import httpx
import pytest

from billhook import Classifier
from tests.faults.harness import assert_exactly_once, billhook, settle
from tests.faults.oracle import SMALL_MODEL, features_of, make_records, until

RECORDS = make_records(600)


@pytest.mark.parametrize("on_kafka", [False, True])
def test_kills_change_neither_a_challenger_nor_its_score(fleet, request, capsys, on_kafka):
    def tenant(daemon, action, *flags):
        assert billhook("tenant", action, "default", *flags, "--url", daemon.url) == 0
        return capsys.readouterr().out

    slow = {"checkpoint_interval_s": 3600}
    first, second = (
        fleet.group(2, request.getfixturevalue("broker"), shards=1, **slow)
        if on_kafka
        else [fleet.one(**slow), fleet.one(**slow)]
    )
    first.start(("signal_at", "daemon.shards.applier:Applier._challenge", "after")).ready()
    first.post(RECORDS[:230])
    settle([first], 230)
    billhook("tenant", "challenge", "default", "--specialists", 2, "--url", first.url)
    assert first.wait() == -signal.SIGKILL
    second.start().ready().post(RECORDS[230:])
    assert_exactly_once([second], RECORDS)
    shown = tenant(second, "compare")
    assert "specialists\t0\t2" in shown and "after 370 records: undecided" in shown
    second.kill()
    assert_exactly_once([first.start()], RECORDS)
    assert tenant(first, "compare") == shown and "promoted" in tenant(first, "promote")
    first.kill()

    features, labels = list(map(features_of, RECORDS)), [each["label"] for each in RECORDS]
    model = Classifier(**SMALL_MODEL)
    model.learn_records(features[:230], labels[:230])
    model = model.warm_start(model.settings.but(specialists=2))
    model.learn_records(features[230:], labels[230:])
    second.start().ready()
    until(lambda: second.models()[0]["digest"] == model.digest(), explain=second.log)


@pytest.mark.chaos
def test_a_challenger_that_kills_the_process_is_stopped_and_no_label_is_lost(fleet):
    daemon = fleet.one(checkpoint_interval_s=3600)
    fault = "die_on", "daemon.tenants.challenger:Challenger.learn_beside", "deadly"
    records = [*RECORDS[:150], RECORDS[151] | {"text": "deadly"}]
    daemon.start(fault).ready().post(records[:100])
    settle([daemon], 100)
    assert daemon.http.post("/v1/challenge", json={"seed": 1}).json()["applied"]
    with suppress(httpx.TransportError):  # It may die between its commit and its answer.
        daemon.post(records[100:])
    assert daemon.wait() == daemon.start(fault).wait() == -signal.SIGKILL
    assert_exactly_once([daemon.start(fault)], records)
    assert daemon.get("/v1/report")["challenger"]["note"] == "it killed the process"
