"""Tenants learn on several threads, and the models are those that one thread makes."""

import threading

import pytest
from threadpoolctl import threadpool_info

from billhook.daemon.tenants.tenant import Tenant
from tests.daemon.embedded import running
from tests.faults.oracle import make_records, undisturbed


@pytest.fixture
def with_trainers(tmp_path, monkeypatch):
    def start(count, **flags):
        monkeypatch.setattr("billhook.daemon.daemon.cpu_count", lambda: count)
        return running(tmp_path / str(count), **flags)

    return start


def test_digests_do_not_depend_on_the_number_of_trainers(with_trainers):
    records, outcomes = make_records(4_000, tenants=10), []
    alone = [each for each in records if each["tenant"] > "t3"]
    for each in records:
        if each["tenant"] <= "t3":
            each["tenant"] = f"shared:{int(each['tenant'][1]) % 2}/{each['tenant']}"
    for count in (1, 4):
        # So few fit in memory that trainers store each other's tenants as they learn.
        with with_trainers(count, max_loaded_tenants=6) as client:
            for first in range(0, len(records), 1_000):
                client.post("/v1/learn", json=records[first : first + 1_000])
            client.settle()
            outcomes.append(client.outcome())
            assert client.report("shared:0/t0")["loans"]
    assert outcomes[0] == outcomes[1] and outcomes[1].items() > undisturbed(alone).items()


def test_two_tenants_learn_at_once_with_one_blas_thread(with_trainers, monkeypatch):
    def learn_together(*arguments):
        both.wait(30)
        blas.extend(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")
        return learn(*arguments)

    both, blas, learn = threading.Barrier(2), [], Tenant.learn
    monkeypatch.setattr(Tenant, "learn", learn_together)
    with with_trainers(2) as client:
        client.learn(make_records(100, tenants=2))
    assert set(blas) == {1}
