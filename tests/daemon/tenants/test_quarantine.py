"""A model that raises or is damaged harms no other tenant, and loses no label."""

import logging
import sqlite3
from contextlib import closing

import pytest

from billhook import Classifier
from billhook.core.snapshot import Snapshot
from tests.daemon.embedded import running
from tests.faults.oracle import make_records, undisturbed, until

POISON = {"text": "private words", "label": "a"}


def of(tenant, records):
    return [each | {"tenant": tenant} for each in records]


def fault_of(client, tenant="default"):
    return {each["tenant"]: each["quarantine"] for each in client.get("/v1/models").json()}[tenant]


def fail_after_learning(patch, is_fatal):
    learn = Classifier.learn_records

    def learn_then_fail(model, features, *rest):
        refusals = learn(model, features, *rest)
        if any(map(is_fatal, features)):
            raise ValueError(features)
        return refusals

    patch.setattr(Classifier, "learn_records", learn_then_fail)


def test_the_one_record_that_a_model_fails_on_is_set_aside(tmp_path, monkeypatch, caplog):
    mine, others = make_records(160), of("other", make_records(160))
    fail_after_learning(
        monkeypatch, lambda record: "text" in record and "private" in record["text"]
    )
    with running(tmp_path) as client:
        client.learn(mine[:70] + others[:70] + [POISON] + mine[70:] + others[70:])
        assert client.outcome() == undisturbed(mine + others)
        [letter] = client.get("/v1/dead-letters").json()
        assert "ValueError" in letter["reason"] and fault_of(client) is None
        until(lambda: not client.daemon.problems())
    assert "ValueError" in caplog.text and "private" not in caplog.text + letter["reason"]


@pytest.mark.parametrize("has_ids", [False, True])
def test_a_model_that_keeps_failing_has_its_labels_held(tmp_path, monkeypatch, has_ids):
    mine = [
        each | {"mark": 1, "id": n if has_ids else None} for n, each in enumerate(make_records(200))
    ]
    others = of("other", make_records(100))
    with running(tmp_path) as client, monkeypatch.context() as patch:
        client.learn(mine[:100])
        client.post("/v1/resume")  # For its checkpoint.
        fail_after_learning(patch, lambda record: "mark" in record)
        client.learn(mine[100:150] + others)
        client.learn(mine[150:])
        assert "again and again" in fault_of(client)
        assert client.learned() == {"default": 100, "other": 100}
        assert client.predict(mine[0] | {"id": None})["label"] is not None
        assert "billhook_quarantined_tenants 1.0" in client.get("/metrics").text
    with running(tmp_path) as client:
        assert fault_of(client)
        client.post("/v1/resume")
    with running(tmp_path) as client:
        assert client.resend() == {"resent": 100, "failed": []}
        assert client.outcome() == undisturbed(mine + others)


def test_a_damaged_model_answers_from_its_newest_whole_version(tmp_path, caplog):
    records, others = make_records(300), of("other", make_records(60))
    with running(tmp_path) as client:
        for some in (records[:100], records[100:200], others[:10], others[10:20]):
            client.learn(some)
            client.post("/v1/resume")
        blob = client.daemon.shards.home_of("default").tenants["default"].stored.blob
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as database, database:
        database.execute("UPDATE blobs SET blob = substr(blob, 2) WHERE name = ?", (blob,))
    with running(tmp_path) as client:
        client.learn(records[200:] + others[20:])
        assert "is damaged" in fault_of(client) and "is damaged" in caplog.text
        assert client.learned() == {"default": 200, "other": 60}
        assert client.predict(records[0])["version"] == 100
        assert client.post("/v1/rollback", params={"version": 100}).json()["applied"]
        assert fault_of(client) is None
        client.resend()
        assert client.outcome() == undisturbed(records[:100] + records[200:] + others)


def test_a_record_that_a_model_cannot_answer_costs_no_other(client, monkeypatch):
    def fail(snapshot, records, **options):
        if POISON["text"] in [each.get("text") for each in records]:
            raise IndexError
        return probabilities(snapshot, records, **options)

    probabilities, records = Snapshot.probabilities, make_records(200)
    client.learn(records)
    monkeypatch.setattr(Snapshot, "probabilities", fail)
    answers = client.predict([records[0], POISON, records[1]])
    assert [each["label"] is None for each in answers] == [False, True, False]


def test_counters_never_fall_and_each_order_is_logged(tmp_path, caplog):
    def counters():
        lines = client.get("/metrics").text.splitlines()
        return {name: float(n) for name, n in (e.split() for e in lines if "_total{tenant" in e)}

    caplog.set_level(logging.INFO, "billhook")
    records = make_records(700)
    with running(tmp_path) as client:
        client.learn(records[:200])
        client.post("/v1/resume")
        client.learn(records[200:600])
        before = until(counters)
        client.post("/v1/rollback", params={"version": 200})
        assert client.learned() == {"default": 200} and counters() == before
    with running(tmp_path) as client:
        client.learn(records[600:])
        after = until(counters)
    assert after['billhook_learned_total{tenant="default"}'] == 700
    assert all(after[name] >= count for name, count in before.items())
    assert caplog.text.count("order: rollback; tenant='default'") == 1
