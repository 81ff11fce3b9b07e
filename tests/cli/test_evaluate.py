import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from billhook import Classifier
from billhook.cli import main


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def evaluate(capsys):
    def run(frame, *words, name="data.csv"):
        if name.endswith(".csv"):
            frame.to_csv(name, index=False)
        else:
            frame.to_json(name, orient="records", lines=True)
        assert main(["evaluate", name, "--json", *words]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def table(n, flip_at=None):
    frame = pd.DataFrame(np.random.default_rng(0).random((n, 3)).round(3), columns=list("abc"))
    high = (frame["a"] + frame["b"] > 1) != (frame.index >= (flip_at or n))
    return frame.assign(label=np.where(high, "up", "down"))


@pytest.mark.parametrize(("batch", "delay", "preset"), [(100, 0, "default"), (30, 45, "paper")])
def test_the_error_is_the_library_s_under_the_protocol(evaluate, batch, delay, preset):
    frame = table(600).assign(sample_weight=[1, 3] * 300)
    frame.loc[::7, "b"] = np.nan
    x, y, w = frame[list("abc")], frame["label"], frame["sample_weight"]
    model, answers = Classifier(seed=3, preset=preset), []
    for start in range(0, 600, batch):
        answers += model.predict_many(x[start : start + batch]).tolist()
        due = slice(model.learned, max(0, start + batch - delay))
        model.learn_many(x[due], y[due], w[due])
    flags = f"--batch {batch} --delay {delay} --seed 3 --preset {preset}".split()
    for name in ("data.csv", "data.jsonl"):
        result = evaluate(frame, *flags, name=name)
        assert (result["records"], result["scored"]) == (600, 500 - delay)
        assert result["error"] == (np.array(answers, object) != y)[100 + delay :].mean()


def test_each_tenant_has_its_own_model(evaluate):
    frame = table(1200).assign(tenant=["a", "b"] * 600)
    frame.loc[1::2, "label"] = frame["label"].map({"up": "down", "down": "up"})
    result = evaluate(frame)
    assert result["tenants"] == 2 and result["error"] < 0.2
    assert evaluate(frame.drop(columns="tenant"))["error"] > 0.35


@pytest.mark.parametrize("tenants", [["default"], ["a", "b"]])
def test_a_drift_is_marked_where_it_happened(evaluate, tmp_path, tenants):
    frame = table(4000, flip_at=3000).assign(tenant=tenants * (4000 // len(tenants)))
    result = evaluate(frame, "--chart", "chart.svg")
    assert len(result["drifts"]) == len(tenants)
    assert all(3000 <= at <= 3400 for at in result["drifts"])
    assert f"drift ({len(tenants)})" in (tmp_path / "chart.svg").read_text()


def test_compare_adds_a_forest_for_tables_and_text_models_for_text(evaluate):
    frame = table(400)
    rivals = evaluate(frame, "--compare")["compare"]
    assert list(rivals) == ["river-forest", "lightgbm", "majority", "last-label"]
    assert rivals["river-forest"]["error"] < 0.35 < rivals["majority"]["error"]
    assert rivals["lightgbm"]["auc"] > 0.7 and rivals["majority"]["auc"] is None
    text = frame[["label"]].assign(text="prices are said to go " + frame["label"])
    assert list(evaluate(text, "--compare")["compare"])[:2] == ["river-bayes", "river-logistic"]


def test_the_report_is_plain_text_and_comes_with_a_chart(tmp_path, capsys):
    table(300).replace("up", "\x1b[2Jup").to_csv("$a^$.csv.gz", index=False)
    assert main(["evaluate", "$a^$.csv.gz"]) == 0
    out = capsys.readouterr().out
    assert all(word in out for word in ("balanced accuracy", "log loss", "recall", "memory"))
    assert "\x1b" not in out
    assert (tmp_path / "$a^$-error.png").read_bytes().startswith(b"\x89PNG")


def test_a_bad_row_is_reported_and_changes_nothing_else(evaluate, capsys):
    clean = table(400)
    untidy = pd.concat([clean[:150], clean[:1].assign(label=""), clean[150:]])
    expected, result = evaluate(clean), evaluate(untidy)
    assert (result["rejected"], result["records"]) == (1, 400)
    assert result["log_loss"] == pytest.approx(expected["log_loss"], rel=1e-12)


@pytest.mark.parametrize(
    ("rows", "words", "cause"),
    [
        (50, [], "scoring starts after 100"),
        (0, [], "no records"),
        (300, ["--chart", "a.doc"], "--chart"),
        (300, ["--scores", "data.csv"], "overwrite"),
        (300, ["--scores", "no/such.csv"], "cannot be written"),
        (300, ["--k", "9999"], "k=9999"),
    ],
)
def test_what_cannot_be_measured_gets_one_line(capsys, rows, words, cause):
    table(rows).to_csv("data.csv", index=False)
    assert main(["evaluate", "data.csv", *words]) == 2
    assert cause in capsys.readouterr().err


def rare(n):
    frame, noise = table(n), np.random.default_rng(1).normal(0, 0.2, n)
    return frame.assign(label=np.where(frame["a"] + noise > 1, "fraud", "ok"))


def test_the_figures_are_those_of_the_scores_file_with_and_without_weights(evaluate):
    frame = rare(2000).assign(id=range(2000), tenant=["a", "b"] * 1000)
    frame["sample_weight"] = np.where((frame["label"] == "ok") & (frame.index > 500), 4, 1)
    result = evaluate(frame, "--scores", "scores.csv", "--delay", "100")
    scores = pd.read_csv("scores.csv")
    kept = ["id", "tenant", "label"]
    assert scores[kept].equals(frame[kept]) and result["good_label"] == "ok"
    scores = scores[scores["scored"] == 1]
    y, p = scores["label"] == "fraud", scores["p_fraud"]
    for found, w in ((result, None), (result["weighted"], scores["sample_weight"])):
        rates, recalls, _ = metrics.roc_curve(y, p, sample_weight=w, drop_intermediate=False)
        expected = {
            "auc": metrics.roc_auc_score(y, p, sample_weight=w),
            "pr_auc": metrics.average_precision_score(y, p, sample_weight=w),
            "error": np.average(scores["answer"] != scores["label"], weights=w),
        }
        assert {key: found[key] for key in expected} == pytest.approx(expected, abs=2e-3)
        assert found["recall_at_fpr"]["0.05"] == pytest.approx(
            max(recalls[rates <= 0.05]), abs=0.01
        )


def test_with_more_classes_each_is_ranked_against_the_rest(evaluate):
    frame = table(900).assign(
        label=lambda t: np.take(["=x", "y", "z"], (3 * t["a"]).clip(0, 2).astype(int))
    )
    frame.loc[:400, "label"] = frame["label"].replace("z", "y")
    result = evaluate(frame, "--scores", "scores.csv")
    scores = pd.read_csv("scores.csv")[100:]
    assert set(scores["label"]) == {"'=x", "y", "z"} and result["good_label"] is None
    expected = metrics.roc_auc_score(scores["label"], scores.filter(like="p_"), multi_class="ovr")
    assert result["auc"] == pytest.approx(expected, abs=2e-3)


def test_a_budget_decides_the_answers_and_needs_its_good_label(evaluate):
    frame, budget = rare(3000), ["--max-false-positives", "0.08"]
    plain, held = evaluate(frame, *budget), evaluate(frame, *budget, "--good-label", "ok")
    assert "--good-label 'ham'" in plain["warnings"][0] and not held["warnings"]
    assert plain["false_positive_rate"] < 0.04 < held["false_positive_rate"] < 0.1
    assert held["recall"] > plain["recall"] + 0.2
    assert held["auc"] == plain["auc"] and "0.08" in held["recall_at_fpr"]


def test_a_leak_is_warned_of_and_once_ignored_is_hidden_from_the_peers_too(evaluate):
    frame = table(600).assign(a=0, b=0, seen=lambda t: t["label"])
    assert "'seen' alone" in evaluate(frame)["warnings"][0]
    result = evaluate(frame, "--ignore", "seen", "--compare")
    assert not result["warnings"] and result["fields"]["fields"][-1]["read_as"] == "ignored"
    assert all(each["error"] > 0.35 for each in (result, *result["compare"].values()))
