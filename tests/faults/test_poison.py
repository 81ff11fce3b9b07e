"""A record that kills the process does not do so at every start."""

from base64 import b64decode
from contextlib import suppress

import httpx
import orjson
import pytest

from tests.faults.harness import assert_exactly_once
from tests.faults.oracle import make_records, until

POISON = {"tenant": "t0", "text": "deadly words", "label": "spam"}
RECORDS = make_records(200, tenants=2)


def post(daemon, records):
    with suppress(httpx.TransportError):  # It may die between its commit and its answer.
        daemon.post(records)


@pytest.mark.parametrize("on_kafka", [False, True])
def test_after_two_deaths_in_a_model_only_that_record_is_set_aside(fleet, request, on_kafka):
    daemon = (
        fleet.group(1, request.getfixturevalue("broker"), shards=1)[0] if on_kafka else fleet.one()
    )
    fault = "die_on", "core.classifier:Classifier.learn_records", "deadly"
    post(daemon.start(fault).ready(), [*RECORDS[:90], POISON, *RECORDS[90:]])
    assert daemon.wait() == daemon.start(fault).wait() == -9
    assert_exactly_once([daemon.start(fault)], RECORDS)
    [letter] = daemon.get("/v1/dead-letters")
    assert orjson.loads(b64decode(letter["payload"])) == POISON
    assert "it killed the process" in daemon.log() and "deadly" not in daemon.log()


def test_an_entry_that_kills_outside_any_model_is_set_aside_whole(fleet):
    daemon = fleet.one(checkpoint_interval_s=100)
    daemon.start(("delay", "daemon.shards.applier:Applier.apply", 100))
    until(lambda: daemon.get("/healthz"))
    for some in (RECORDS[:100], [POISON, *RECORDS[100:110]], RECORDS[110:]):
        assert daemon.post(some).status_code == 200
    daemon.kill()
    fault = "die_on", "daemon.feedback.joiner:Joiner.join", "deadly"
    for _ in range(4):  # Twice for the stretch of three entries, and twice for the one.
        assert daemon.start(fault).wait() == -9
    assert_exactly_once([daemon.start(fault)], RECORDS[:100] + RECORDS[110:])
    assert len(daemon.get("/v1/dead-letters")) == 11 and "died twice" in daemon.log()


def test_two_deaths_by_chance_set_nothing_aside(fleet):
    daemon, fault = fleet.one(), ("signal_at", "daemon.tenants.tenant:Tenant.learn")
    post(daemon.start(fault).ready(), RECORDS)
    assert daemon.wait() == daemon.start(fault).wait() == -9
    assert_exactly_once([daemon.start()], RECORDS)
