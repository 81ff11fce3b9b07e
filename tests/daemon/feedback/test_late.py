"""Late labels, the budget and reasons, over HTTP."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from billhook.connectors.records import Layout, read_record
from billhook.core.settings import VerdictRule
from billhook.errors import Unavailable
from tests.daemon.embedded import running
from tests.daemon.mailroom import asked, labels, messages, only, outcome, taught, teach
from tests.faults.oracle import until

FIRST, LATER = messages(100), messages(150, first=100)


def late(client):
    return {name: count for name, count in client.report()["late"].items() if count}


def test_late_labels_are_learned_once_with_the_answers_served_across_restarts(tmp_path):
    with running(tmp_path) as client:
        client.learn(FIRST)
        answers = client.predict(asked(LATER))
        assert late(client) == {"kept": 150}
    for _ in range(2):
        with running(tmp_path) as client:
            client.learn(labels(LATER) * 2)
            assert client.outcome() == {"default": outcome(teach(taught(FIRST), LATER, answers))}
            assert late(client) == {"matched": 150}


def test_a_label_may_come_first_and_the_tenant_need_not_have_a_model(tmp_path):
    with running(tmp_path) as client:
        client.learn(labels(FIRST[:60]))
    with running(tmp_path) as client:
        assert client.outcome() == {}
        answers = client.predict(asked(FIRST))
        assert {each["label"] for each in answers} == {None}
        assert late(client) == {"matched": 60, "kept": 40}
        client.learn(labels(FIRST[60:]))
        assert client.outcome() == {"default": outcome(teach(taught([]), FIRST, answers))}


def test_ids_join_only_within_a_tenant(client):
    client.learn(FIRST)
    client.predict(asked(messages(5, "other", 100)))
    client.learn(labels(LATER[:5]))
    assert client.outcome() == {"default": outcome(taught(FIRST))}
    assert late(client) == {"waiting": 5}


def test_a_whole_record_counts_once_and_a_bare_label_then_corrects_it(client):
    client.learn(FIRST * 2)
    client.learn(labels(FIRST))
    expected = taught(FIRST)
    assert client.outcome() == {"default": outcome(expected)}
    assert client.label({"id": "m3", "label": "other"}) == ["corrected"]
    expected.correct(only(FIRST, "text")[3], FIRST[3]["label"], "other")
    assert client.outcome() == {"default": outcome(expected)}


def test_an_id_that_is_used_for_another_record_starts_afresh(client):
    for text, learned in (("one", 1), ("one", 1), ("two", 2)):
        client.predict({"id": 7, "text": text})
        client.learn({"id": "7", "label": False})
        assert client.report()["learned"] == learned


def test_a_changed_label_is_a_correction_that_moves_the_answer_at_once(client):
    right = next(each for each in LATER if each["label"] == "ham")
    wrong = right | {"label": "spam"}
    client.learn(FIRST)
    answers = client.predict(asked([right]))
    client.learn(labels([wrong]))
    before = client.predict({"text": right["text"]})["probabilities"]["ham"]
    client.learn(labels([right, right | {"label": "HAM"}]))
    assert client.predict({"text": right["text"]})["probabilities"]["ham"] > before
    expected = teach(teach(taught(FIRST), [wrong], answers), [right], answers, replaces="spam")
    assert client.outcome() == {"default": outcome(expected)}


def test_an_idle_daemon_expires_text_and_counts_it(tmp_path):
    with running(tmp_path, retention_hours=1.5 / 3600, checkpoint_interval_s=0.1) as client:
        client.learn(FIRST)
        client.predict(asked(LATER[:3]))
        client.learn(labels(LATER[3:5]))
        client.set_aside(b"marker of a letter")
        until(lambda: late(client) == {"expired": 3, "unmatched": 2})
        until(lambda: not client.get("/v1/dead-letters").json())
        until(lambda: not client.stores(b"marker") and not client.kept_text())


def test_a_daemon_that_is_never_idle_leaves_no_old_text_either(tmp_path):
    def written_after_a_label():
        client.post("/v1/learn", json={"x": 1, "label": "a"})
        return b"".join(each.read_bytes() for each in tmp_path.iterdir())

    with running(tmp_path, retention_hours=20 / 3600, checkpoint_interval_s=0.1) as client:
        # SQLite reuses its write-ahead file from the start, so the end of a large commit stays.
        while (tmp_path / "state.sqlite-wal").stat().st_size < 1_000_000:
            written_after_a_label()
        client.learn([{"t": "marker " * 100_000, "label": "a"}] * 12)
        until(lambda: b"marker" not in written_after_a_label(), 10)


def test_only_a_prediction_with_an_id_needs_the_log(client, monkeypatch):
    def fail(*arguments):
        entered.set()
        release.wait(30)
        raise Unavailable("the disk failed")

    entered, release = threading.Event(), threading.Event()
    client.learn(FIRST)
    monkeypatch.setattr(client.daemon.state, "append", fail)
    with client, ThreadPoolExecutor(12) as threads:  # Entered, it has one event loop for all.
        waiting = [threads.submit(client.post, "/v1/predict", json=e) for e in asked(LATER[:12])]
        assert entered.wait(30)
        assert client.post("/v1/predict", json={"text": "cheap pills prize"}).json()["label"]
        release.set()
        assert {each.result().status_code for each in waiting} == {503}


def test_requests_that_share_a_commit_are_all_logged(client):
    client.learn(FIRST)
    with client, ThreadPoolExecutor(16) as threads:
        list(threads.map(lambda each: client.post("/v1/predict", json=each), asked(LATER)))
        list(threads.map(lambda each: client.post("/v1/learn", json=each), labels(LATER[:90])))
    client.settle()
    assert late(client) == {"kept": 60, "matched": 90}


def test_the_budget_moves_answers_and_shows_in_the_report_and_metrics(tmp_path):
    records, budget, questions = messages(900), VerdictRule(0.005, "ham"), only(LATER, "text")
    for each in records[::20]:  # Good mail that looks like spam.
        each["label"] = "ham"
    snapshot = taught(records).snapshot()
    table = snapshot.probabilities(questions)
    places = snapshot.decide(table, budget)
    assert (places != table.argmax(axis=1)).any()
    with running(tmp_path, max_false_positives=0.005) as client:
        client.learn(records)
        answered = [each["label"] for each in client.predict(questions)]
        assert answered == [snapshot.classes[place] for place in places]
        rate = client.report()["budget"]["rate"]
        assert rate == taught(records).report(budget).budget.rate
        assert f'false_positive_rate{{tenant="default"}} {rate}' in client.get("/metrics").text


def test_a_text_model_of_one_class_says_why_it_gives_no_label(client):
    client.learn([each for each in FIRST if each["label"] == "spam"])
    answer = client.predict({"text": "lunch at noon"})
    assert answer["label"] is None and "only one label" in answer["reason"]


def test_reasons_are_the_librarys_and_their_number_is_limited(client):
    question = {"text": "win cheap pills at lunch"}
    client.learn(FIRST)
    reasons = client.post("/v1/predict?explain=true", json=question).json()["explanation"]
    assert reasons["words"] == [each._asdict() for each in taught(FIRST).explain(question).words]
    assert reasons["words"] and reasons["votes"]
    assert client.post("/v1/predict?explain=true", json=[question] * 101).status_code == 400
    assert client.post("/v1/predict?explain=perhaps", json=question).status_code == 400


def test_a_late_label_may_carry_its_schemas_other_fields_empty(client):
    empty = {"text": None, "subject": "", "meta": {"size": None}, "tags": []}
    answers = client.predict(asked(FIRST))
    client.learn([each | empty for each in labels(FIRST)] * 2)
    assert late(client) == {"matched": 100}
    assert client.outcome() == {"default": outcome(teach(taught([]), FIRST, answers))}
    unknown = {"id": "unknown", "label": "ham"}
    client.learn([unknown | empty | {"text": "zero", "links": zero} for zero in (0, 1, [0])])
    assert client.report()["learned"] == 103


def test_a_late_labels_own_notes_are_not_learned_but_a_whole_record_is(client):
    questions = [each | {"meta": {"at": 1, "size": 9}} for each in asked(FIRST)]
    notes = {"reviewer": "r1", "meta": {"at": 2}}
    answers = client.predict(questions)
    client.learn([each | notes for each in labels(FIRST)] * 2)
    assert (late(client), client.report()["learned"]) == ({"matched": 100}, 100)
    bare = [each | {"tenant": "bare"} for each in questions]
    assert client.predict(bare) == answers
    client.learn([each | {"tenant": "bare"} for each in labels(FIRST)])
    assert client.outcome()["default"] == client.outcome()["bare"]
    client.learn(questions[0] | {"label": FIRST[0]["label"], "reviewer": "r1"})
    assert (late(client), client.report()["learned"]) == ({"matched": 100}, 100)


@pytest.mark.parametrize("earlier", [[], ["ham"]])
def test_a_resent_label_does_not_undo_a_later_one(client, earlier):
    def label(name):
        return {"id": "m", "label": name}

    client.learn(FIRST)
    client.predict({"id": "m", "text": "lunch at noon"})
    client.learn([*map(label, earlier)])
    client.post("/v1/freeze")
    client.daemon.submit([read_record(label("spam"), Layout())])  # As a topic does.
    client.post("/v1/resume")
    client.learn(label("eggs"))
    corrected = client.outcome()
    assert client.resend()["resent"] == 0
    assert client.outcome() == corrected and corrected["default"][0] == 101 + len(earlier)


def test_a_late_label_takes_a_tenants_place_only_when_it_is_learned(tmp_path):
    with running(tmp_path, max_tenants=1) as client:
        assert client.learn({"tenant": "ghost", "id": 1, "label": "ham"})["accepted"] == 1
        assert client.learn(FIRST)["accepted"] == 100
        client.predict({"tenant": "ghost", "id": 1, "text": "lunch"})
        assert client.outcome().keys() == {"default"}
        [letter] = client.get("/v1/dead-letters").json()
        assert letter["tenant"] == "ghost" and "max_tenants=1" in letter["reason"]


def test_json_is_not_given_to_the_default_tenant_when_the_query_names_another(client):
    for route in ("learn", "predict"):
        response = client.post(f"/v1/{route}?tenant=acme", json=FIRST[0])
        assert response.status_code == 400 and "tenant" in response.json()["detail"]
    client.settle()
    assert client.outcome() == {}
