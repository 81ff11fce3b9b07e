"""No label is lost, misread or doubled."""

import re
import sqlite3
import time
from contextlib import closing
from random import Random

import pytest

from billhook.connectors.state.backup import back_up, restore_backup
from billhook.connectors.state.log import now_ms
from billhook.connectors.state.sqlite import DATABASE, PAGES
from billhook.core.data.chunk import Past
from tests.daemon.embedded import running
from tests.daemon.mailroom import LIKELIEST, asked, labels, messages, only, outcome, taught, teach
from tests.faults.oracle import make_records, until

FIRST, LATER = messages(100), messages(150, first=100)
NOTES = {"reviewer": "ann", "outcome": "fraud"}
SECONDS = 1 / 3600


def mail(client, route, number, added=b"", **query):
    raw = added + b"From: a@example.com\nSubject: Number %d\n\nSome words on it\n" % number
    options = {"content": raw, "headers": {"Content-Type": "message/rfc822"}, "params": query}
    response = client.post(f"/v1/{route}", **options)
    assert response.status_code == 200, response.text
    client.settle()
    return response.json()


def test_the_label_route_says_what_became_of_each_and_reads_no_features(client):
    answers = client.predict(asked(FIRST[:2]))
    sent = [each | NOTES | {"text": "not this"} for each in labels([FIRST[0], FIRST[0], FIRST[9]])]
    sent += [{"id": "m1"}, {"label": "ham"}, {"id": "m1", "label": ""}]
    answer = client.post("/v1/label", json=sent).json()
    told = [(each["id"], each["known"], each["outcome"]) for each in answer["labels"]]
    assert told == [("m0", True, "learned"), ("m0", True, "repeated"), ("m9", False, "waiting")]
    assert [each["index"] for each in answer["rejected"]] == [3, 4, 5]
    assert client.outcome() == {"default": outcome(teach(taught([]), FIRST[:1], answers[:1]))}


def test_a_retried_request_for_labels_is_answered_and_counts_once(client):
    client.predict(asked(FIRST))
    key = {"headers": {"Idempotency-Key": "k"}}
    assert client.label({"id": "m1", "label": "spam"}, **key) == ["learned"]
    assert client.label({"id": "m1", "label": "ham"}) == ["corrected"]
    assert client.label({"id": "m1", "label": "spam"}, **key) == ["repeated"]


def test_a_null_label_withdraws_by_either_route_and_otherwise_is_no_label(client):
    client.learn(FIRST)
    assert client.label([{"id": "m0", "label": None}] * 2) == ["withdrawn", "repeated"]
    answer = client.learn([FIRST[1] | {"label": None}, LATER[0] | {"label": None}])
    assert [(e["index"], "no label" in e["reason"]) for e in answer["rejected"]] == [(1, True)]
    expected = taught(FIRST)
    for each in FIRST[:2]:
        expected.correct({"text": each["text"]}, each["label"], None)
    assert client.outcome() == {"default": outcome(expected)}


def test_a_labels_own_fields_are_not_learned_when_its_record_is_gone_or_to_come(tmp_path):
    with running(tmp_path, retention_hours=2 * SECONDS) as client:
        client.predict(asked(FIRST))
        until(lambda: client.feedback() == {"expired": 100})
    with running(tmp_path) as client:
        client.learn([each | NOTES for each in labels(FIRST + LATER)])
        assert client.feedback() == {"expired": 100, "unmatched": 100, "waiting": 150}
        # A label that came too late does not teach the next record with its id.
        answers = client.predict(asked(messages(100)[::-1] + LATER))
        assert client.outcome() == {"default": outcome(teach(taught([]), LATER, answers[100:]))}


@pytest.mark.parametrize(
    "own",
    [
        {"event": {"reviewer": "ann"}},
        {"event": {"amount": None, "shop": ""}, "reviewer": "ann"},
        {"event": {}, "reviewer": {"name": "ann"}},
    ],
    ids=["nested", "null", "empty"],
)
def test_a_labels_nested_or_empty_fields_are_not_learned_as_a_record(client, own):
    events = [{"id": n, "event": {"amount": n, "shop": "a"}} for n in range(60)]
    answers = client.predict(events[:40])
    client.learn([own | {"id": n, "label": n % 2} for n in range(30, 60)])
    assert client.feedback() == {"kept": 30, "matched": 10, "waiting": 20}
    pasts = [Past(each["label"], each["probabilities"]) for each in answers[30:]]
    expected = taught([])
    expected.learn_records(only(events[30:40], "event"), [0, 1] * 5, pasts=pasts)
    assert client.outcome() == {"default": outcome(expected)}


def test_what_may_be_either_is_set_aside_until_its_record_comes(client):
    events = [{"id": n, "amount": n, "at": n, "shop": "a"} for n in range(3)]
    client.predict(events[:2])
    client.learn({"id": 2, "amount": 2, "at": 9, "reason": "stolen", "label": True})
    [letter] = client.get("/v1/dead-letters").json()
    assert "/v1/label" in letter["reason"] and "--label-topic" in letter["reason"]
    client.predict(events[2])
    client.resend()
    assert client.feedback() == {"kept": 2, "matched": 1}


def test_labels_that_came_before_any_record_are_put_right_when_records_come(client):
    client.learn([each | NOTES for each in labels(FIRST[:3])])
    client.predict(asked(FIRST[:5]))
    client.learn([each | NOTES for each in labels(FIRST[3:9])])
    assert client.feedback() == {"withdrawn": 3, "matched": 5, "waiting": 4}


@pytest.mark.parametrize(
    "fields",
    [
        lambda n: {f"word{n}": 1, f"word{n * 7}x": 2},
        lambda n: {"a": n, "b": n} if n < 50 else {"a": n, "c": n},
        lambda n: {"a": n} | {name: n for name in "bcd" if (n + ord(name)) % 3},
    ],
    ids=["sparse", "renamed", "optional"],
)
def test_whole_records_are_learned_however_their_fields_vary_and_ids_repeat(client, fields):
    client.learn([fields(n) | {"id": n % 40, "label": n % 2} for n in range(120)])
    assert client.learned() == {"default": 120}


def test_labels_that_a_rollback_undid_are_learned_again_and_the_others_are_not(tmp_path):
    with running(tmp_path) as client:
        client.predict(asked(FIRST))
        client.label(labels(FIRST[:40]))
    with running(tmp_path) as client:
        client.label(labels(FIRST[40:]))
        before = client.outcome()
        client.post("/v1/rollback?version=40")
        assert client.label(labels(FIRST)) == ["repeated"] * 40 + ["learned"] * 60
        assert client.outcome() == before


def test_an_import_answers_at_once_and_takes_every_label_afresh(client):
    client.learn(FIRST)
    assert client.post("/v1/import?replace=true", content=taught(LATER).to_bytes()).json()[
        "applied"
    ]
    assert client.post("/v1/predict", json={"text": "win"}).json()["version"] == 101
    assert set(client.label(labels(FIRST))) == {"learned"}


def test_raw_mail_is_known_by_its_content_whatever_delivery_added(client):
    asked_id = mail(client, "predict", 1, id="QUEUE1")["id"]
    for _ in range(2):
        mail(client, "learn", 1, b"Received: from x by y\nStatus: RO\n", label="spam")
        mail(client, "learn", 2, label="ham")
    assert client.feedback() == {"matched": 1, "duplicate": 2}
    assert client.label({"id": asked_id, "label": "ham"}) == ["corrected"]
    assert mail(client, "label", 2, label="")["labels"][0]["outcome"] == "withdrawn"


def test_each_mailbox_has_its_own_label_on_a_message(client):
    for mailbox, label in (("Ann", "spam"), ("bob", "ham"), ("ANN", "spam"), ("bob", "spam")):
        mail(client, "learn", 1, mailbox=mailbox, label=label)
    assert client.feedback() == {"duplicate": 1, "corrected": 1, "matched": 1}
    assert client.learned() == {"default": 3}


def test_a_repeated_null_counts_once_and_takes_no_second_mailboxs_label(client):
    client.predict(asked(FIRST[:1]))
    client.label([{"id": "m0", "label": "spam", "mailbox": each} for each in ("ann", "bob")])
    assert client.label([{"id": "m0", "label": None}] * 2) == ["withdrawn", "repeated"]
    assert client.feedback() == {"matched": 2, "withdrawn": 1, "duplicate": 1}
    assert [len(client.get(f"/v1/mailbox?mailbox={e}").json()) for e in ("ann", "bob")] == [1, 0]


def test_one_mailboxs_reports_are_listed_and_withdrawn(client):
    client.learn(FIRST)
    answers = client.predict([each | {"mailbox": "Ann"} for each in asked(LATER[:2])])
    client.label([*labels(LATER[:1]), labels(LATER)[1] | {"mailbox": "bob"}])
    mail(client, "learn", 1, mailbox="ann", label="spam")
    listed = client.get("/v1/mailbox?mailbox=ANN").json()
    assert [(e["answer"], e["record"].get("subject")) for e in listed] == [
        (None, "Number 1"),
        (answers[0]["label"], None),
    ]
    client.post("/v1/mailbox/withdraw?mailbox=ann")
    assert client.feedback()["withdrawn"] == 2
    assert [len(client.get(f"/v1/mailbox?mailbox={e}").json()) for e in ("ann", "bob")] == [0, 1]


def test_a_busy_tenant_and_stray_labels_cannot_evict_a_quiet_tenants_records(tmp_path, caplog):
    def bulky(tenant, count, first=0):
        texts = (Random(n).randbytes(800).hex() for n in range(first, first + count))
        return [{"id": first + n, "tenant": tenant, "text": e} for n, e in enumerate(texts)]

    with running(tmp_path, max_kept_mb=1) as client:
        client.predict(bulky("quiet", 200))
        for first in range(0, 3_000, 500):
            client.predict(bulky("busy", 500, first))
        client.label([{"id": f"stray{n}", "tenant": "quiet", "label": "a"} for n in range(5_000)])
        client.settle()
        busy, quiet = client.feedback("busy"), client.feedback("quiet")
        assert busy["evicted"] == 3_000 - busy["kept"] and 500 < busy["kept"] < 900
        assert quiet["kept"] == 200 and quiet["unmatched"] + quiet.get("waiting", 0) == 5_000
        assert (
            f'evicted_records_total{{tenant="busy"}} {busy["evicted"]}'
            in client.get("/metrics").text
        )
        assert "tenant 'busy'" in caplog.text
        asked_for = [{"id": n, "tenant": "busy", "label": "a"} for n in (0, 2_999)]
        assert client.label(asked_for) == ["too_late", "learned"]


def test_too_many_names_cost_only_the_records_of_those_with_no_model(tmp_path, monkeypatch):
    monkeypatch.setattr("billhook.daemon.feedback.ledger.SPARE_LEDGERS", 1)
    with running(tmp_path, max_tenants=2) as client:
        client.learn(FIRST)
        client.predict(asked(LATER))
        for name in "abc":
            client.predict(asked(messages(5, name)))
        kept = {name: client.feedback(name).get("kept") for name in ("default", "a", "b", "c")}
        assert kept == {"default": 150, "a": None, "b": 5, "c": 5}


def test_a_corrected_implied_label_revises_the_error(tmp_path):
    implying = {"implied_after_hours": 0.2 * SECONDS, "implied_label": "ham"}
    with running(tmp_path, **implying, **LIKELIEST) as client:
        client.learn(FIRST)
        answers = client.predict(asked(LATER))
        until(lambda: client.feedback() == {"implied": 150})
        client.settle()
        before = client.report()
        client.label(labels(LATER))
        pairs = [(a["label"], e["label"]) for a, e in zip(answers, LATER, strict=True)]
        fewer = sum((answer != "ham") - (answer != label) for answer, label in pairs)
        assert fewer > 40
        expected = before["error"] - fewer / before["scored"]
        assert client.report()["error"] == pytest.approx(expected)


def test_silence_is_learned_once_in_order_and_a_real_label_corrects_it(tmp_path):
    with running(tmp_path) as client:
        client.learn(FIRST)
        answers = client.predict(asked(LATER))
        client.label(labels(LATER[:10]))
    expected = teach(taught(FIRST), LATER[:10], answers[:10])
    teach(expected, [each | {"label": "ham"} for each in LATER[10:]], answers[10:])
    for _ in range(2):
        with running(tmp_path, implied_after_hours=0.2 * SECONDS, implied_label="ham") as client:
            until(lambda: client.feedback() == {"matched": 10, "implied": 140})
            client.settle()
            assert client.outcome() == {"default": outcome(expected)}
    with running(tmp_path) as client:
        assert client.label(labels(LATER[10:])) == [
            "repeated" if each["label"] == "ham" else "corrected" for each in LATER[10:]
        ]


def test_an_implied_answer_weighs_less_is_not_scored_and_needs_a_token_that_may_teach(tmp_path):
    tokens = {"read_token": "r" * 16, "admin_token": "a" * 16}
    with running(tmp_path, implied_after_hours=0.5 * SECONDS, **tokens, **LIKELIEST) as client:
        client.headers["Authorization"] = f"Bearer {'a' * 16}"
        client.learn(FIRST)
        client.post(
            "/v1/predict", json=asked(LATER[100:]), headers={"Authorization": f"Bearer {'r' * 16}"}
        )
        answers = client.predict(asked(LATER[:100]))
        until(lambda: client.feedback() == {"kept": 50, "implied": 100})
        client.settle()
        expected, served = taught(FIRST), [each["label"] for each in answers]
        pasts = [Past(e["label"], e["probabilities"], None, False, True) for e in answers]
        expected.learn_records(only(LATER[:100], "text"), served, [0.25] * 100, pasts=pasts)
        assert client.outcome() == {"default": outcome(expected)}
        assert client.report()["scored"] == taught(FIRST).report().scored


def test_a_freeze_holds_labels_with_their_records_past_expiry_and_reuse(tmp_path):
    with running(tmp_path, retention_hours=2 * SECONDS, max_dead_letters=1) as client:
        client.learn(FIRST)
        client.post("/v1/freeze")
        answers = client.predict(asked(LATER))
        assert set(client.label(labels(LATER[:100]) * 2)) == {"held"}
        assert client.learn(labels(LATER[100:]))["accepted"] == 50
        until(lambda: client.feedback().get("expired") == 150)
    with running(tmp_path) as client:
        client.predict({"id": LATER[0]["id"], "text": "another message"})
        assert client.get("/v1/held?limit=1").json()[0]["record"] == only(LATER, "text")[0]
        client.post("/v1/resume")
        assert client.post("/v1/held/learn").json()["held"] == 150
        assert client.outcome() == {"default": outcome(teach(taught(FIRST), LATER, answers))}
        assert client.label(labels(LATER[:2])) == ["learned", "repeated"]


def test_a_later_label_or_a_withdrawal_overrules_a_held_one(client):
    client.learn(FIRST)
    answers = client.predict(asked(LATER[:4]))
    client.post("/v1/freeze")
    wrong = [each | {"label": "other"} for each in labels(LATER[:3])]
    client.label([*wrong[:2], wrong[2] | {"mailbox": "ann"}, *labels(LATER[3:4])])
    client.post("/v1/mailbox/withdraw?mailbox=ann")
    client.post("/v1/resume")
    client.label([*labels(LATER[:1]), wrong[1] | {"label": None}])
    assert client.post("/v1/held/learn").json()["held"] == 1
    assert client.outcome() == {"default": outcome(teach(taught(FIRST), LATER[:4:3], answers[::3]))}


def test_discarded_labels_can_be_sent_again(client):
    client.learn(FIRST)
    client.post("/v1/freeze")
    client.learn(LATER)
    client.post("/v1/held/discard")
    client.post("/v1/resume")
    assert (client.resend()["resent"], client.feedback()) == (0, {"discarded": 150})
    client.learn(LATER)
    assert client.outcome() == {"default": outcome(taught(FIRST + LATER))}


def test_one_record_or_one_mailbox_is_erased_from_every_store(client):
    def said(name, mailbox, **more):
        return {"id": name, "text": f"secret-{name}", "mailbox": mailbox} | more

    client.learn(FIRST)
    client.predict([said("a", "Ann"), said("b", "bob"), said("c", "bob"), said("d", "ann")])
    client.learn({"id": "e", "text": "secret-e", "by": 1, "mailbox": "ann", "label": None})
    client.post("/v1/freeze")
    client.learn(
        [
            said("f", "ann", label="ham"),
            {"id": "d", "label": "spam"},
            said(None, "ann", label="ham"),
        ]
    )
    assert client.post("/v1/erase").status_code == 400
    for query in ("mailbox=ANN", "id=b"):
        assert client.post(f"/v1/erase?{query}").json()["applied"]
    until(lambda: re.findall(rb"secret-\w", client.kept_text()) == [b"secret-c"])
    assert client.get("/v1/dead-letters").json() == []
    until(
        lambda: not any(client.stores(b"secret-" + name) for name in (b"a", b"b", b"d", b"e", b"f"))
    )
    assert client.feedback() == {"kept": 1}
    assert client.label([{"id": name, "label": "ham"} for name in "ac"]) == ["too_late", "held"]


def test_erasing_a_mailbox_spares_anothers_record_with_a_reused_id(client):
    for mailbox in ("ann", "bob"):
        client.predict({"id": "q", "text": f"secret-{mailbox}", "mailbox": mailbox})
    assert client.post("/v1/erase?mailbox=ann").json()["applied"]
    until(lambda: re.findall(rb"secret-\w+", client.kept_text()) == [b"secret-bob"])
    assert client.label({"id": "q", "label": "ham"}) == ["learned"]


def test_kept_records_are_in_a_backup_and_their_loss_is_named(tmp_path):
    with running(tmp_path / "old") as client:
        client.predict(asked(FIRST))
        client.post("/v1/erase?id=m0")
        back_up(tmp_path / "old", tmp_path / "backup")
    restore_backup(tmp_path / "backup", tmp_path / "new")
    with running(tmp_path / "new") as client:
        assert client.label(labels(FIRST)) == ["too_late"] + ["learned"] * 99
    (tmp_path / "new" / PAGES).unlink()
    with running(tmp_path / "new", ready=False) as client:
        until(lambda: "kept records or held labels are missing" in str(client.daemon.problems()))
    with running(tmp_path / "new", accept_loss=True) as client:
        assert client.learned() == {"default": 99}


def test_a_damaged_checkpoint_costs_a_replay_and_no_label(tmp_path):
    with running(tmp_path) as client:
        answers = client.predict(asked(FIRST))
    with running(tmp_path) as client:
        client.label(labels(FIRST[:50]))
    with closing(sqlite3.connect(tmp_path / DATABASE)) as database, database:
        newest = "SELECT max(name) FROM blobs WHERE name LIKE 'head-%'"
        database.execute(f"UPDATE blobs SET blob = 'x' WHERE name = ({newest})")
    with running(tmp_path) as client:
        assert client.label(labels(FIRST)) == ["repeated"] * 50 + ["learned"] * 50
        assert client.outcome() == {"default": outcome(teach(taught([]), FIRST, answers))}


def test_a_clock_that_jumps_ahead_in_one_entry_expires_nothing(client, monkeypatch):
    client.predict(asked(FIRST))
    with monkeypatch.context() as patch:
        patch.setattr("billhook.daemon.log.entries.now_ms", lambda: now_ms() + 10**11)
        client.learn(labels(FIRST[:1]))
    assert client.label({"id": "m0", "label": "other"}) == ["corrected"]
    assert client.feedback()["kept"] == 99


def test_the_error_is_unknown_when_only_mistakes_are_labelled_but_not_for_a_sample(client):
    later = messages(1_000, first=100)
    for tenant in ("complaints", "sample"):
        client.learn([each | {"tenant": tenant} for each in FIRST])
        mine = [each | {"tenant": tenant} for each in later]
        answers = client.predict(asked(mine))
        other = {"ham": "spam", "spam": "ham"}
        wrong = [e | {"label": other[a["label"]]} for e, a in zip(mine, answers, strict=True)]
        client.label(labels(mine if tenant == "sample" else wrong)[:150])
    errors = {each["tenant"]: each["error"] for each in client.get("/v1/models").json()}
    assert (
        errors["complaints"] is None and errors["sample"] == client.report("sample")["error"] < 0.2
    )
    assert "mostly mistakes" in client.report("complaints")["error_note"]


def test_the_error_is_unknown_when_few_answers_get_labels_and_those_are_of_one_class(client):
    later = messages(1_000, first=100)
    client.learn(FIRST)
    client.predict(asked(later))
    client.label(labels([each for each in later if each["label"] == "spam"][:250]))
    report = client.report()
    assert report["wrong"] < report["scored"] / 4
    assert report["error"] is None and "one class" in report["error_note"]


@pytest.mark.parametrize("pause_s", [1.2, 0])
def test_the_good_version_outlasts_a_stream_of_bad_labels(tmp_path, pause_s):
    good = make_records(1_000)
    bad = [
        e | {"label": "ham" if e["label"] == "spam" else "spam"}
        for e in make_records(400, first=1_000)
    ]
    with running(tmp_path, checkpoint_interval_s=0) as client:
        for first in range(0, 1_000, 500):
            client.learn(good[first : first + 500])
            client.post("/v1/resume")  # An order waits for a checkpoint.
        time.sleep(pause_s)
        for first in range(0, 400, 25):
            client.learn(bad[first : first + 25])
        versions = {each["learned"]: each for each in client.get("/v1/versions").json()}
        assert ("before a burst" if pause_s else "before a rise in error") in versions[1_000][
            "kept_for"
        ]
        assert versions[1_000]["error"] < versions[max(versions)]["error"]
        client.post("/v1/rollback?version=1000")
        for first in range(0, 200, 25):
            client.learn(make_records(25, first=2_000 + first))
        assert (
            "replaced"
            in {e["version"]: e["kept_for"] for e in client.get("/v1/versions").json()}[1_400]
        )
