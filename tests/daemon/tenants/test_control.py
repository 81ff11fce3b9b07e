"""Freezing, rolling back and deleting; groups; tenants that leave memory."""

import pytest

from billhook import Group
from billhook.connectors.records import Layout, read_record
from billhook.connectors.state.checkpoints import Version
from billhook.daemon.tenants.tenant import Tenant
from billhook.daemon.tenants.versions import thin
from tests.daemon.embedded import running
from tests.daemon.mailroom import asked, labels, messages, only, outcome, taught, teach
from tests.faults.oracle import SMALL_MODEL, make_records, undisturbed, until

FIRST, LATER = messages(100), messages(70, first=100)
TRAINERS = 3


def test_a_frozen_tenant_answers_and_loses_no_label_silently(tmp_path):
    with running(tmp_path) as client:
        client.learn(FIRST + labels(LATER[-1:]))
        assert client.post("/v1/freeze").json() == {"tenant": "default", "applied": True}
    with running(tmp_path) as client:
        assert client.report()["frozen"]
        client.learn([*LATER[:10], LATER[0] | {"tenant": "other"}])
        client.daemon.submit(read_record(each, Layout()) for each in LATER[:-1])  # As a topic does.
        answers = client.predict(asked(LATER[-1:]))
        assert client.outcome()["default"] == outcome(taught(FIRST))
        assert (client.resend()["resent"], client.report()["held"]) == (0, 70)
        client.post("/v1/resume")
        assert client.resend()["resent"] == 70
        expected = teach(taught(FIRST + LATER[:-1]), LATER[-1:], answers)
        assert client.outcome()["default"] == outcome(expected)


def test_a_rollback_restores_a_version_and_can_itself_be_undone(tmp_path):
    with running(tmp_path) as client:
        client.learn(FIRST)
    with running(tmp_path, checkpoint_interval_s=3600) as client:
        client.learn(LATER)
        assert client.post("/v1/rollback?version=99").status_code == 404
        assert client.post("/v1/rollback?version=100").json()["applied"]
        assert client.outcome() == {"default": outcome(taught(FIRST))}
    with running(tmp_path) as client:
        versions = [(e["version"], e["learned"]) for e in client.get("/v1/versions").json()]
        assert versions == [(100, 100), (170, 170), (171, 100)]
        client.post("/v1/rollback?version=170")
        assert client.outcome() == {"default": outcome(taught(FIRST + LATER))}
        assert client.report()["rolled_back_at"] == [100, 170]


def test_versions_are_few_and_reach_back_a_week():
    kept, day_ms = (), 86_400_000
    for number, now_ms in enumerate(range(0, 20 * day_ms, 100_000)):
        kept = thin((*kept, Version(number, number, now_ms, "")))
        assert len(kept) <= 16 and kept[-1].version == number
        assert now_ms - kept[0].timestamp_ms >= min(now_ms, 7 * day_ms)


def test_deleting_removes_every_stored_byte_and_frees_the_tenants_place(tmp_path):
    def stored(word):
        return any(word in each.read_bytes() for each in tmp_path.iterdir())

    leaver = [each | {"text": "farewell " + each["text"]} for each in messages(120, "leaver")]
    with running(tmp_path, max_tenants=2) as client:
        client.learn(FIRST + leaver[:100])
        client.predict(asked(leaver[100:] + LATER))
        client.post("/v1/freeze?tenant=leaver")
        client.daemon.submit([read_record(leaver[0], Layout())])
        client.settle()
        blob = client.get("/v1/export?tenant=leaver").content[-32:]
        assert (
            b"farewell" in client.kept_text()
            and stored(blob)
            and "leaver" in client.get("/metrics").text
        )
        assert client.post("/v1/delete?tenant=leaver").json()["had_model"]
        until(lambda: not any(map(stored, (b"farewell", b"leaver", blob))))
        until(lambda: b"farewell" not in client.kept_text())
        assert "leaver" not in client.get("/metrics").text
        assert client.get("/v1/dead-letters").json() == []
        assert client.get("/v1/versions?tenant=leaver").status_code == 404
        assert client.report()["late"]["kept"] == 70
        assert client.learn(messages(1, "newcomer"))["accepted"] == 1


@pytest.mark.parametrize("loaded", [1, 256])
def test_a_group_learns_and_answers_as_the_librarys_and_lends_to_nobody_else(tmp_path, loaded):
    names, group = ["shared:acme/old", "shared:acme/new"], Group(**SMALL_MODEL)
    mixed = zip(messages(40, names[0], 300), messages(40, names[1]), strict=True)
    records = messages(300, names[0]) + [each for pair in mixed for each in pair]
    outsiders = [messages(30, name) for name in ("shared:acme", "acme/new", "shared:acme2/new")]
    for each in records:
        teach(group[each["tenant"]], [each])
    for part in (records[:333], [e for mine in outsiders for e in mine] + records[333:]):
        with running(tmp_path, max_loaded_tenants=loaded) as client:
            client.learn(part)
    with running(tmp_path, max_loaded_tenants=loaded) as client:
        alone = {mine[0]["tenant"]: outcome(taught(mine)) for mine in outsiders}
        assert client.outcome() == {name: outcome(group[name]) for name in names} | alone
        report, question = client.report(names[1]), {"text": "a free prize at noon"}
        assert (report["group"], report["loans"][0]["lender"]) == ("acme", names[0])
        answer = client.predict(question | {"tenant": names[1]})
        assert answer["probabilities"] == group[names[1]].predict_proba_one(question)


def test_a_burst_of_new_tenants_stays_within_the_limit_and_idle_ones_leave(tmp_path, monkeypatch):
    def held():
        return [each for _, each, _ in client.daemon.shards.tenants() if each.served]

    def learn_and_count(*arguments):
        peaks.append(len(held()))
        return learn(*arguments)

    records, peaks, learn = make_records(900, tenants=60), [], Tenant.learn
    monkeypatch.setattr(Tenant, "learn", learn_and_count)
    monkeypatch.setattr("billhook.daemon.daemon.cpu_count", lambda: TRAINERS)
    with running(tmp_path, max_loaded_tenants=8, idle_s=0.5, checkpoint_interval_s=0.2) as client:
        client.learn(records[:500])
        client.learn(records[500:])
        assert len(peaks) > 100 and max(peaks) < 8 + TRAINERS  # Each makes room after it learns.
        assert client.outcome() == undisturbed(records)
        until(lambda: not held())
        assert client.predict({"tenant": "t1", "x": 1})["label"]


def test_a_keyed_batch_sent_again_adds_just_what_was_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("billhook.daemon.log.entries.ENTRY_ROWS", 16)
    mine, others = (only(messages(70, name), "tenant", "text", "label") for name in "ab")
    mixed, key = (
        [each for pair in zip(mine, others, strict=True) for each in pair],
        {"Idempotency-Key": "k"},
    )
    with running(tmp_path, max_tenants=1) as client:
        for _ in range(2):
            assert client.learn(mixed, headers=key)["accepted"] == 70
    with running(tmp_path) as client:
        for _ in range(2):
            client.learn(mixed, headers=key)
            assert client.outcome() == {"a": outcome(taught(mine)), "b": outcome(taught(others))}


def test_a_frozen_tenants_mail_is_resent_to_it_though_json_names_no_tenant(tmp_path):
    with running(tmp_path, tenant="") as client:
        envelope = {"tenant": "acme", "label": "ham"}
        for order in ("freeze", "resume"):
            raw = b"Subject: %s\n\nAt noon" % order.encode()
            [(_, mail)] = client.daemon.decoder.decode(raw, envelope).records
            client.daemon.submit([mail])
            client.settle()
            client.post(f"/v1/{order}?tenant=acme")
        assert client.resend()["resent"] == 1
        assert {name: learned for name, (learned, _) in client.outcome().items()} == {"acme": 2}
