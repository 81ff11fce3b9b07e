"""The broker absent, killed mid-commit, and away for longer than a transaction may last."""

import signal
import time

import psutil
import pytest

from tests.broker import Broker, free_ports
from tests.faults.harness import assert_exactly_once, produce
from tests.faults.oracle import make_records, until

STATES = [{}, {"state": "kafka"}]


def test_an_absent_broker_is_named_while_http_goes_on(fleet):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    local, diskless = (fleet.one(kafka=address, topic="input", **each).start() for each in STATES)
    for daemon in (local, diskless):
        daemon.complains(f"Kafka at {address}")
        assert address in daemon.log() and daemon.get("/healthz") == {"alive": True}
    assert local.post(make_records(5)).json()["accepted"] == 5
    assert diskless.post(make_records(5)).status_code == 503
    for daemon in (local, diskless):
        daemon.signal(signal.SIGTERM)
    assert (local.wait(), diskless.wait()) == (0, 0)


@pytest.mark.chaos
@pytest.mark.parametrize("outage_s", [0, 70])
def test_a_broker_killed_mid_commit_costs_nothing(outage_s, fleet, kafka_tools, tmp_path):
    broker, records = Broker(tmp_path / "broker"), make_records(3_000, tenants=6)
    local, diskless = (fleet.one(kafka=broker.address, topic="input", **each) for each in STATES)
    pause = ("signal_at", "connectors.state.kafka.state:_send_advance", "after", 2, signal.SIGSTOP)
    local.start().complains("Kafka at")
    diskless.start(pause).complains("Kafka at")
    with broker:
        broker.create_topic("input", 3)
        sent = 0
        while not diskless.paused():
            produce(broker, "input", records[sent : (sent := sent + 100)])
            time.sleep(0.5)
            assert sent < len(records)
        diskless.signal(signal.SIGCONT)
        broker.kill()
        threads = {}
        for daemon in (local, diskless):
            daemon.complains("Kafka at")
            threads[daemon] = psutil.Process(daemon.pid).num_threads()
        time.sleep(outage_s)
        assert local.http.post("/v1/predict", json={"tenant": "t0", "x": 1}).json()["label"]
        assert diskless.http.post("/v1/predict", json={"tenant": "t0", "x": 1}).is_success
        assert diskless.post(records[:1]).status_code == 503
        for daemon, before in threads.items():
            assert psutil.Process(daemon.pid).num_threads() <= before + 5
        broker.start()
        until(lambda: local.learned() == sent)
        produce(broker, "input", records[sent:])
        for daemon in (local, diskless):
            assert_exactly_once([daemon], records)
