"""Models in memory are bounded by their size, and take turns there without much cost."""

import threading
from contextlib import contextmanager
from itertools import batched

from billhook.daemon.shards.learner import ShardLearner
from billhook.daemon.tenants.loader import ModelLoader
from billhook.daemon.tenants.trends import Pace
from tests.daemon.embedded import running
from tests.faults.oracle import make_records, undisturbed

MIB = 2**20


def loaded(client):
    return {name for name, tenant, _ in client.daemon.shards.tenants() if tenant.is_loaded}


@contextmanager
def backlog_of(client, monkeypatch):
    """Hold the learner up during the block, and then let it catch up."""
    is_waiting, may_go, read = threading.Event(), threading.Event(), ShardLearner._read

    def read_later(*arguments):
        is_waiting.set()
        may_go.wait(60)
        return read(*arguments)

    monkeypatch.setattr(ShardLearner, "_read", read_later)
    assert is_waiting.wait(60)
    yield
    may_go.set()
    client.settle()


def test_a_large_model_takes_the_room_of_many_small_ones(tmp_path):
    small = make_records(200, tenants=10)
    wide = {f"f{n}": n + 1 for n in range(120)}
    large = [each | wide | {"tenant": "large"} for each in make_records(1_000)]
    with running(tmp_path, max_loaded_mb=5) as client:
        client.learn(small)
        assert len(loaded(client)) == 10
        client.learn(large)
        assert "large" in loaded(client) and len(loaded(client)) <= 6
        gauge = client.daemon.metrics.registry.get_sample_value("billhook_loaded_bytes")
        assert len(client.get("/v1/export?tenant=large").content) < gauge <= 5 * MIB
        assert client.outcome() == undisturbed(small + large)


def test_tenants_that_take_turns_in_memory_are_loaded_seldom(tmp_path, monkeypatch):
    def count_loads(loader, tenant, *rest):
        loads.append(tenant)
        return load(loader, tenant, *rest)

    records, loads, load = make_records(1_200, tenants=12), [], ModelLoader.load
    monkeypatch.setattr(ModelLoader, "load", count_loads)
    monkeypatch.setattr("billhook.connectors.state.sqlite.STRETCH_RECORDS", 50)
    with running(tmp_path, max_loaded_tenants=4) as client:
        client.learn(records[:200])
        loads.clear()
        with backlog_of(client, monkeypatch):
            for batch in batched(records[200:], 50, strict=True):
                client.post("/v1/learn", json=batch)
        assert len(loads) <= 12  # Not once for each tenant in each of the 20 requests.
        assert client.outcome() == undisturbed(records)


def test_a_burst_in_a_backlog_keeps_the_version_from_just_before_it(tmp_path, monkeypatch):
    records, pauses = make_records(90), iter([False, True, False])
    with running(tmp_path, checkpoint_interval_s=3600) as client:
        client.learn(records[:30])
        monkeypatch.setattr(Pace, "begins_burst", lambda *_: next(pauses))
        with backlog_of(client, monkeypatch):
            for batch in batched(records[30:], 20, strict=True):
                client.post("/v1/learn", json=batch)
        versions = client.get("/v1/versions").json()
        assert [each["learned"] for each in versions if each["kept_for"]] == [50]
