"""What the model promises on tables of events: a rare class, ids, timestamps and late labels."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.events import made, peers, protocol
from billhook import Classifier
from billhook.core.features.encode import encode
from billhook.core.settings import ModelSettings
from billhook.core.warm_start import warm_start
from tests.core.streams import taught_table


def kinds_of(model):
    return {member.kind for member in model.report().members}


def noise(n_rows, shares):
    """A day of records and the start of the next, whose labels have nothing to do with them."""
    rng = np.random.default_rng(0)
    hours = np.arange(n_rows) * 24 / (n_rows - 1_000) % 24
    labels = rng.choice(len(shares), n_rows, p=shares)
    return pd.DataFrame({"hour": hours, "amount": rng.lognormal(3, 1, n_rows), "label": labels})


def after_midnight(shares):
    table = noise(13_000, shares)
    return taught_table(table[:11_000]).predict_proba_many(table[12_000:].drop(columns="label"))


def test_noise_gets_the_base_rate_after_midnight():
    p = after_midnight([0.997, 0.003])[1]
    assert p.max() < 0.05
    assert 0.0015 < p.mean() < 0.006


def test_noise_in_a_scarce_third_class_raises_no_run_of_alarms():
    assert after_midnight([0.5, 0.497, 0.003])[2].max() < 0.05


def test_it_ranks_and_estimates_better_than_logistic_regression_that_is_told_the_codes():
    table = made.sign_ups(seed=2, rows=12_000)
    ours, theirs = (
        protocol.measure(f, table, ["network"]) for f in (protocol.Ours, peers.Logistic)
    )
    assert ours.auc > theirs.auc
    assert ours.log_loss < theirs.log_loss


def test_a_value_that_was_never_seen_can_be_the_sign():
    rng = np.random.default_rng(0)
    is_new = rng.random(4_000) < 0.1
    ids = rng.permutation(10**5)[
        np.where(is_new, 200 + np.arange(4_000), rng.integers(200, size=4_000))
    ]
    table = pd.DataFrame({"device": ids, "label": is_new})
    p = taught_table(table[:3_500]).predict_proba_many(table[3_500:][["device"]])[True]
    assert p[is_new[3_500:]].min() > 0.5 > p[~is_new[3_500:]].max()


def test_a_budget_is_spent_on_the_recall_that_the_scores_allow():
    table = made.loans(seed=2, rows=12_000)
    x, is_rare = table[8_000:].drop(columns="label"), table["label"][8_000:] == 1
    model = taught_table(table[:8_000], max_false_positives=0.02, good_label=0)
    flagged, p = model.predict_many(x) == 1, model.predict_proba_many(x)[1]
    assert 0.01 < flagged[~is_rare].mean() < 0.03
    assert p[flagged].min() > p[~flagged].max()
    assert flagged[is_rare].mean() > 2 * max((p[is_rare] > 0.5).mean(), 0.02)
    assert 0.01 < model.report().budget.rate < 0.03


def test_a_budget_is_not_spent_on_records_that_are_plainly_good():
    x = pd.DataFrame({"x": np.random.default_rng(0).random(4_000)})
    x["x"] += x["x"] > 0.9
    model = taught_table(x.assign(label=x["x"] > 1), max_false_positives=0.05, good_label=False)
    assert (model.predict_many(x) != (x["x"] > 1)).mean() < 0.01


def test_a_warm_start_keeps_what_is_known_of_each_value():
    table = made.cards(seed=0, rows=3_000)
    old, records = taught_table(table), encode(table[-50:].drop(columns="label").to_dict("records"))
    known = old._model.mixture.largest().pool.event_members.histories
    new = warm_start(old._model, ModelSettings.of(pool_size=30))
    new.check()
    assert new.mixture.largest().pool.event_members.histories is known
    assert new.live().answer(records)[:, new.classes.number_of(1)].max() < 0.5


def test_batching_and_saving_do_not_change_the_model():
    table = made.cards(seed=0, rows=2_550)
    whole, pieces = taught_table(table), Classifier()
    for first, stop in ((0, 333), (333, 1_777), (1_777, 1_778), (1_778, 2_550)):
        pieces.learn_many(table[first:stop].drop(columns="label"), table["label"][first:stop])
        pieces.predict_many(table[:3].drop(columns="label"))
        pieces = Classifier.from_bytes(pieces.to_bytes())
    assert "boosted" in kinds_of(whole)
    assert pieces.digest() == whole.digest()


def test_labels_that_are_taken_back_stop_counting_against_a_value():
    table = made.cards(seed=0, rows=6_000)
    records, labels = table.drop(columns="label").to_dict("records"), table["label"].tolist()
    asked = [record | {"merchant": "honest"} for record in records[-50:]]
    model, framed = Classifier(), range(1_500, 4_500, 75)
    for place in framed:
        records[place]["merchant"], labels[place] = "honest", 1
    model.learn_records(records[:4_500], labels[:4_500])
    assert model.probabilities(asked)[:, model.classes.index(1)].mean() > 0.3
    for place in framed:
        model.correct(records[place], 1, None)
    model.learn_records(records[4_500:], labels[4_500:])
    assert model.probabilities(asked)[:, model.classes.index(1)].mean() < 0.1


@pytest.mark.parametrize(
    "labels",
    [
        np.arange(2_000) % 2,
        np.arange(2_000) % 500 > 440,
        np.arange(2_000) % 20 // 17 * (1 + np.arange(2_000) % 3),
    ],
    ids=["balanced", "in runs", "several rare classes"],
)
def test_other_streams_are_not_taken_for_events(labels):
    model = taught_table(pd.DataFrame({"x": np.arange(2_000) % 7, "label": labels}))
    assert not model._model.mixture.ensembles[0].round


def test_rounds_end_when_the_class_is_no_longer_rare():
    x = np.random.default_rng(0).random(5_000)
    table = pd.DataFrame({"x": x, "label": x < np.where(np.arange(5_000) < 1_000, 0.1, 0.6)})
    model = Classifier.from_bytes(taught_table(table).to_bytes())
    assert "boosted" in kinds_of(model)
    assert not model._model.mixture.ensembles[0].round
    assert model.report().error < 0.03
