"""A second model beside a tenant's own: started, scored, promoted and dropped."""

import sqlite3
from contextlib import closing

from billhook import Classifier, Group
from billhook.core.data.chunk import Past
from tests.daemon.embedded import running
from tests.daemon.mailroom import asked, labels, messages, outcome, taught, teach
from tests.faults.oracle import SMALL_MODEL, features_of, make_records, undisturbed, until

RECORDS = make_records(700)


def order(client, route, body=None, **query):
    response = client.post(f"/v1/{route}", json=body, params=query)
    assert response.status_code == 200 and response.json()["applied"], response.text


def learn(model, records):
    model.learn_records(list(map(features_of, records)), [each["label"] for each in records])
    return model


def pair(records, **changes):
    champion = learn(Classifier(**SMALL_MODEL), records)
    return champion, champion.warm_start(champion.settings.but(**changes))


def mistakes(model, records):
    count = 0
    for each in records:
        count += model.predict_one(features_of(each)) != each["label"]
        learn(model, [each])
    return count


def scorecard(client, tenant="default"):
    return client.report(tenant)["challenger"]


def test_it_is_scored_beside_the_champion_and_promoted_with_its_settings(tmp_path):
    champion, challenger = pair(RECORDS[:330], specialists=2)
    with running(tmp_path, max_loaded_tenants=1) as client:
        client.learn(RECORDS[:330])
        assert scorecard(client) is None
        order(client, "challenge", {"specialists": 2})
        client.learn(RECORDS[330:411])
        client.learn([RECORDS[0] | {"tenant": "other"}])  # It pushes both models out of memory.
        client.learn(RECORDS[411:450])
    with running(tmp_path) as client:
        client.learn(RECORDS[450:600])
        shown, errors = (
            scorecard(client),
            [mistakes(e, RECORDS[330:600]) / 270 for e in (champion, challenger)],
        )
        assert shown["changes"] == [{"setting": "specialists", "champion": 0, "challenger": 2}]
        assert (shown["started_at"], shown["scored"], shown["verdict"]) == (330, 270, "undecided")
        assert [shown["champion_error"], shown["challenger_error"]] == errors
        assert client.outcome()["default"] == undisturbed(RECORDS[:600])["default"]
        until(lambda: 'challenger_scored{tenant="default"} 270' in client.get("/metrics").text)
        order(client, "promote")
        assert scorecard(client) is None
    with running(tmp_path) as client:
        client.learn(RECORDS[600:])
        assert client.outcome()["default"] == outcome(learn(challenger, RECORDS[600:]))
        [old] = [e for e in client.get("/v1/versions").json() if "replaced" in e["kept_for"]]
        order(client, "rollback", version=old["version"])
        assert client.outcome()["default"] == outcome(champion)


def test_late_labels_score_the_answers_that_both_had_at_the_time(client):
    """The concept turns over while labels are on their way, so later answers would be right."""
    flipped = [
        each | {"id": f"r{n}", "label": "ham" if each["label"] == "spam" else "spam"}
        for n, each in enumerate(RECORDS[300:])
    ]
    questions = [features_of(each) | {"id": each["id"]} for each in flipped]
    champion, challenger = pair(RECORDS[:300], seed=1)
    client.learn(RECORDS[:300])
    client.predict(questions[:50])
    order(client, "challenge", {"seed": 1})
    answers = client.predict(questions[50:])
    assert {*answers[0]} == {"label", "probabilities", "version"}
    client.label([{"id": each["id"], "label": each["label"]} for each in flipped])
    rule, shown = client.daemon.settings.verdicts, scorecard(client)
    for name, model in (("champion_error", champion), ("challenger_error", challenger)):
        places = model.snapshot().verdicts(list(map(features_of, flipped[50:])), rule).places
        wrong = [
            model.classes[at] != e["label"] for at, e in zip(places, flipped[50:], strict=True)
        ]
        assert shown[name] == sum(wrong) / 350 > 0.6
    assert shown["scored"] == 350


def test_a_worse_challenger_is_called_worse_and_never_served(client):
    client.learn(RECORDS[:200])
    order(client, "challenge", {"members": "chunk-trees", "chunk_size": 5, "k": 1})
    client.learn(RECORDS[200:])
    assert scorecard(client)["verdict"] == "worse"
    question = {"x": 0.6, "y": 0.5}
    expected = learn(Classifier(**SMALL_MODEL), RECORDS).predict_proba_one(question)
    assert client.predict(question | {"id": "q"})["probabilities"] == expected
    order(client, "drop-challenger")
    assert scorecard(client) is None and client.outcome() == undisturbed(RECORDS)


def test_reports_of_the_champions_mistakes_crown_nobody(client):
    later = [each | {"id": f"r{n}"} for n, each in enumerate(make_records(900, first=700))]
    client.learn(RECORDS[:200])
    order(client, "challenge", {"seed": 1})
    answers = client.predict([features_of(each) | {"id": each["id"]} for each in later])
    client.learn([e for e, a in zip(later, answers, strict=True) if e["label"] != a["label"]])
    shown = scorecard(client)
    assert (shown["verdict"], shown["difference"]) == ("unknown", None) and shown["scored"] > 50


def test_it_follows_a_freeze_a_withdrawal_and_a_rollback(client):
    first, later = messages(150), messages(60, first=150)
    champion = taught(first)
    settings = champion.settings.but(policy="all")
    client.learn(first)
    order(client, "challenge", {"policy": "all"})
    client.learn([each | {"label": "spam"} for each in messages(60, first=300)])
    order(client, "rollback", version=151)
    assert scorecard(client)["scored"] == 0
    order(client, "freeze")
    client.learn(later)
    assert scorecard(client)["scored"] == 0
    order(client, "resume")
    order(client, "held/learn")
    assert client.label([{"id": "m7", "label": None}]) == ["withdrawn"]
    assert scorecard(client)["scored"] == 60
    order(client, "promote")
    expected = teach(champion.warm_start(settings), later)
    past = Past(None, {}, first[7]["label"], is_scored=False)
    expected.learn_records([{"text": first[7]["text"]}], [None], pasts=[past])
    assert client.outcome() == {"default": outcome(expected)}


def test_a_real_label_that_overturns_an_implied_one_revises_both_scores(tmp_path):
    later = messages(40, first=300)
    with running(tmp_path, implied_after_hours=0.0001, implied_label="ham") as client:
        client.learn(messages(300))
        order(client, "challenge", {"seed": 1})
        answers = client.predict(asked(later))
        until(lambda: scorecard(client)["scored"] == 40)
        client.label(labels(later))
        wrong = sum(a["label"] != each["label"] for a, each in zip(answers, later, strict=True))
        assert (scorecard(client)["scored"], scorecard(client)["champion_error"]) == (
            40,
            wrong / 40,
        )


def test_a_borrowers_challenger_borrows_too(client):
    names, group = ["shared:acme/old", "shared:acme/new"], Group(**SMALL_MODEL)
    old, new = messages(200, names[0]), messages(120, names[1])
    client.learn(old + new[:60])
    order(client, "challenge", {"seed": 1}, tenant=names[1])
    client.learn(new[60:])
    client.predict(asked(messages(5, names[1], first=500)))
    order(client, "promote", tenant=names[1])
    teach(group[names[0]], old)
    champion = teach(group[names[1]], new[:60])
    group[names[1]] = champion.warm_start(champion.settings.but(seed=1))
    assert client.outcome()[names[1]] == outcome(teach(group[names[1]], new[60:]))


def test_a_challenger_that_raises_or_is_damaged_harms_no_champion(tmp_path, monkeypatch):
    def fail_in_challenger(model, *arguments):
        if model.settings.seed:
            raise ValueError("private words")
        return learn_records(model, *arguments)

    learn_records = Classifier.learn_records
    with running(tmp_path) as client, monkeypatch.context() as patch:
        client.learn(RECORDS[:100])
        order(client, "challenge", {"seed": 1})
        patch.setattr(Classifier, "learn_records", fail_in_challenger)
        client.learn(RECORDS[100:150])
        shown = scorecard(client)
        assert shown["verdict"] == "failed" and "private" not in shown["note"]
        assert client.post("/v1/promote").status_code == 409
        order(client, "challenge", {"seed": 2})
        order(client, "resume")  # Both checkpoints then name the same stored challenger.
        blob = client.daemon.shards.home_of("default").tenants["default"].challenger.blob
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as database, database:
        database.execute("UPDATE blobs SET blob = substr(blob, 2) WHERE name = ?", (blob,))
    with running(tmp_path) as client:
        client.learn(RECORDS[150:200])
        assert "damaged" in scorecard(client)["note"]
        assert client.outcome() == undisturbed(RECORDS[:200])
        assert client.get("/v1/models").json()[0]["quarantine"] is None


def test_orders_that_make_no_sense_are_refused(client):
    def refusal(route, body=None):
        response = client.post(f"/v1/{route}", json=body)
        return f"{response.status_code} {response.json().get('detail')}"

    assert refusal("challenge", {"seed": 1}).startswith("404")
    client.learn(RECORDS[:10])
    for body, words in [
        ({}, "differs"),
        ({"seed": 0}, "differs"),
        ({"port": 1}, "not one of the model's"),
        ({"k": [1]}, "whole number"),
        ({"k": 9}, "exceeds pool_size"),
        ({"preset": "best"}, "must be one of"),
    ]:
        assert refusal("challenge", body).startswith("400") and words in refusal("challenge", body)
    assert (
        refusal("promote") == refusal("drop-challenger") == "404 tenant 'default' has no challenger"
    )
    order(client, "challenge", {"preset": "paper"})
    assert refusal("challenge", {"seed": 1}).startswith("409")
