"""The report on the fields, and the ranking figures."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from billhook import Classifier
from billhook.core.report.ranking import Ranking
from tests.daemon.embedded import running
from tests.faults.oracle import make_records


def payments(n_rows, seed=0, rate=0.3):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "amount": rng.random(n_rows),
            "noise": np.where(rng.random(n_rows) < 0.25, np.nan, rng.random(n_rows)),
            "country": rng.choice(["fr", "de", "us"], n_rows),
            "card": 4111111100000000 + rng.integers(50, size=n_rows),
            "order": [f"o{seed}-{n}" for n in range(n_rows)],
            "at": pd.date_range("2025-01-01", periods=n_rows, freq="7min"),
            "blank": None,
        }
    )
    return table, table["amount"] + 0.15 * rng.normal(size=n_rows) > 1 - rate


def by_name(model):
    return {each.name: each for each in model.fields().fields}


@pytest.fixture(scope="module")
def taught():
    model = Classifier(ignore="order")
    model.learn_many(*payments(1_500))
    return model.to_bytes()


def test_it_tells_how_each_field_was_read_and_which_matters(taught):
    report = Classifier.from_bytes(taught).fields()
    assert {each.name: each.read_as for each in report.fields} == {
        "amount": "number",
        "noise": "number",
        "country": "category",
        "card": "code",
        "order": "ignored",
        "at": "timestamp",
        "blank": "missing",
    }
    first, *others = report.fields
    assert first.name == "amount" and first.importance > 0.5 and 0.9 < first.auc_alone < 0.99
    assert next(e.missing for e in others if e.name == "noise") == pytest.approx(0.25, abs=0.07)
    assert not report.warnings and not any(each.drifted for each in report.fields)


def test_predictions_that_lack_a_field_that_matters_are_warned_of(taught):
    model, (table, _) = Classifier.from_bytes(taught), payments(200, seed=1)
    model.predict_many(table.drop(columns="blank"))
    for record in table[:5].to_dict("records"):
        model.explain(record)
    assert not model.fields().warnings
    for _ in range(10):
        model.predict_many(table.rename(columns={"amount": "Amount"}))
    assert [(each.kind, each.field) for each in model.fields().warnings] == [("missing", "amount")]


@pytest.mark.parametrize("rate", [0.3, -0.1], ids=["common", "rare"])
@pytest.mark.parametrize("leak", [("no", "yes"), (np.nan, 1.5), (0.0, 20.0)])
def test_a_field_that_gives_the_label_away_is_named_and_an_id_is_not(rate, leak):
    (table, y), model = payments(1_500, rate=rate), Classifier(categories="contry")
    model.learn_many(table.drop(columns="amount").assign(refund=np.take(leak, y * 1)), y)
    found = [(each.kind, each.field) for each in model.fields().warnings]
    assert found == [("leak", "refund"), ("unknown", "contry")]


def test_a_drift_names_the_fields_that_moved(taught):
    model, (table, y) = Classifier.from_bytes(taught), payments(400, seed=2)
    model.learn_many(table.assign(country="br"), ~y)
    moved = {each.name: each.what for each in model.fields().drift.fields}
    assert moved == {"country": "values", "amount": "relation"}
    assert [name for name, each in by_name(model).items() if each.drifted] == ["country"]


def test_a_drift_in_text_names_the_words_that_moved_and_stores_none():
    rng, model = np.random.default_rng(0), Classifier()
    common = [f"word{n}" for n in range(300)]
    for n in range(1_500):
        is_spam = rng.random() < 0.5
        hint = ["casino", "meeting"][is_spam == (n >= 1_200)] if n < 1_200 else "parcel"
        hint = hint if n < 1_200 or rng.random() < 0.5 else "thanks"
        text = " ".join([*rng.choice(common, 20), hint])
        model.learn_one({"text": text}, "spam" if is_spam else "ham")
    report = model.fields()
    assert report.fields[0].read_as == "text"
    assert {"parcel", "thanks"} <= {e.word for e in report.drift.words if e.after > e.before}
    assert not any(each.word in common for each in report.drift.words)
    assert b"parcel" not in model.to_bytes()


def test_a_model_that_has_learned_nothing_has_an_empty_report():
    assert Classifier().fields().fields == ()


def test_ranking_figures_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    y = rng.random(500) < 0.1
    ranking = Ranking.of(scores := (y + rng.normal(size=500)).round(1), y)
    assert ranking.auc() == pytest.approx(roc_auc_score(y, scores))
    assert ranking.pr_auc() == pytest.approx(average_precision_score(y, scores))


def test_the_report_ranks_the_answers_that_were_given():
    (table, y), model, p = payments(1_200, rate=0.1), Classifier(), []
    for first in range(0, len(y), 100):
        if first:
            p += model.predict_proba_many(table[first : first + 100])[True].tolist()
        model.learn_many(table[first : first + 100], y[first : first + 100])
    assert model.report().auc == pytest.approx(roc_auc_score(y[100:], p), abs=0.04)
    assert model.report().pr_auc == pytest.approx(average_precision_score(y[100:], p), abs=0.08)


def test_the_daemon_serves_the_fields_and_names_a_good_label_that_is_no_class(tmp_path):
    with running(tmp_path, max_false_positives=0.01, good_label="ok") as client:
        client.learn(make_records(600))
        client.predict([{"x": 0.5}] * 30)
        found, report = client.get("/v1/fields").json(), client.report()
        assert {each["name"] for each in found["fields"]} == {"x", "y"}
        assert [each["field"] for each in found["warnings"]] == ["y"]
        assert report["health"] == "no_good_class" and "'ok'" in report["budget"]["problem"]
        assert report["auc"] > 0.8 and client.get("/metrics").text.count("billhook_pr_auc{") == 1


@pytest.mark.parametrize(
    ("order", "read_as"), [("auto", "partly timestamp"), ("day-first", "timestamp")]
)
def test_dates_that_can_be_read_two_ways_are_not_guessed(order, read_as):
    days, model = pd.date_range("2025-01-01", periods=300), Classifier(date_order=order)
    model.learn_many(pd.DataFrame({"day": days.strftime("%d/%m/%Y")}), days.weekday > 4)
    report = model.fields()
    assert report.fields[0].read_as == read_as
    assert ("dates" in [each.kind for each in report.warnings]) == (order == "auto")
    assert order == "auto" or model.predict_one({"day": "01/11/2025"}) is True
