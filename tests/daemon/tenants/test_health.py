"""One verdict on each tenant, wherever it is read, and the counts of refused records."""

import random

import pytest
from prometheus_client.parser import text_string_to_metric_families

from billhook.daemon.refusals import MAX_KINDS, OTHER, RefusalCount, Refusals
from tests.daemon.embedded import running
from tests.faults.oracle import make_records, until


def named(tenant, records):
    return [each | {"tenant": tenant, "id": None} for each in records]


def health_of(client):
    return {each["tenant"]: each["health"] for each in client.get("/v1/models?digest=false").json()}


def samples(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return [each for family in families for each in family.samples if each.name == name]


def refusals_of(client):
    counts = client.get("/v1/refusals").json()
    return [(each["tenant"], each["reason"], each["records"]) for each in counts]


def test_each_trouble_has_one_verdict_everywhere_and_a_restart_loads_no_model_for_it(tmp_path):
    rng, good = random.Random(0), make_records(600)
    spam = [
        {"text": f"win prize number {n} today, click here now", "label": "spam"} for n in range(150)
    ]
    streams = {
        "healthy": good,
        "starting": good[:30],
        "one_class": [each | {"label": "ham"} for each in good],
        "no_answers": spam,
        "guessing": [each | {"label": rng.choice("ab")} for each in good],
        "error_rising": make_records(2000)
        + [e | {"label": rng.choice(["ham", "spam"])} for e in good],
        "one_sided": good + [each | {"label": "ham"} for each in make_records(2400, seed=1)],
        "frozen": good,
        "holding": good,
        "refusing": [*good, {"x": 1}],
    }
    expected = {name: name for name in streams}
    with running(tmp_path) as client:
        for name, records in streams.items():
            client.learn(named(name, records))
        for name in ("frozen", "holding"):
            client.post(f"/v1/freeze?tenant={name}")
            client.learn(named(name, good[:3]))
        client.post("/v1/resume?tenant=holding")
        until(lambda: health_of(client) == expected, 10, lambda: health_of(client))
        for name in streams:
            report = client.report(name)
            assert report["health"] == report["findings"][0]["state"] == name
        assert client.report("one_class")["error"] is client.report("no_answers")["error"] is None
        found = [each.labels for each in samples(client, "billhook_health") if each.value]
        assert {(e["tenant"], e["state"]) for e in found} == {
            *expected.items(),
            ("frozen", "holding"),
        }
        counted = samples(client, "billhook_tenants_by_health")
        assert {e.labels["state"]: e.value for e in counted if e.value} == dict.fromkeys(streams, 1)
    with running(tmp_path) as client:
        assert health_of(client) == expected
        assert not any(each.served for _, each, _ in client.daemon.shards.tenants())


def test_refusals_by_any_route_are_counted_by_tenant_and_kind_and_outlast_a_restart(tmp_path):
    cut_off = b"\n".join(b'{"x": 1, "label": "a"}\n{"text": "%s' % (b"a" * n) for n in range(9))
    with running(tmp_path, max_request_mb=1) as client:
        client.post("/v1/learn", content=cut_off)
        client.learn([{"tenant": "acme", "x": 1, "label": "a" * 300}] * 3)
        client.label([{"tenant": "acme", "label": "a"}] * 2)
        assert client.post("/v1/predict", content=b'{"x": ').status_code == 400
        assert client.post("/v1/learn", content=b" " * 2**21).status_code == 413
        client.learn([{"tenant": "ids", "x": 1, "label": n} for n in range(260)])
        until(lambda: len(refusals_of(client)) == 5, 10, lambda: refusals_of(client))
        found = refusals_of(client)
        assert found[0] == ("", "not valid JSON", 10)
        assert [(who, n) for who, _, n in found[1:]] == [
            ("ids", 4),
            ("acme", 3),
            ("acme", 2),
            ("", 1),
        ]
        assert sum(each.value for each in samples(client, "billhook_refused_total")) == 20
        assert health_of(client) == {"default": "one_class", "ids": "guessing"}
    with running(tmp_path) as client:
        assert refusals_of(client) == found
        client.post("/v1/delete?tenant=acme")
        assert {who for who, _, _ in refusals_of(client)} == {"", "ids"}


@pytest.mark.parametrize("n_kinds", [MAX_KINDS, 10 * MAX_KINDS])
def test_a_tenants_kinds_of_refusal_are_bounded_and_still_add_up(n_kinds):
    table = Refusals()
    table.add(RefusalCount("a", "why" * (n + 1), 2, n) for n in range(n_kinds))
    counts = Refusals(table.to_bytes()).of("a")
    assert sum(each.records for each in counts) == 2 * n_kinds
    assert len(counts) <= MAX_KINDS + 1 and (counts[0].reason == OTHER) == (n_kinds > MAX_KINDS)
