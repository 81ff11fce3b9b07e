"""What the model promises on tables of events: a rare class, ids, timestamps and late labels."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.events import made, peers, protocol
from billhook import Classifier
from tests.core.streams import taught_table


def kinds_of(model):
    return {member.kind for member in model.report().members}


def noise(n_rows, shares):
    """A day of records and the start of the next, whose labels have nothing to do with them."""
    rng = np.random.default_rng(0)
    hours = np.arange(n_rows) * 24 / (n_rows - 1_000) % 24
    labels = rng.choice(len(shares), n_rows, p=shares)
    return pd.DataFrame({"hour": hours, "amount": rng.lognormal(3, 1, n_rows), "label": labels})


def test_noise_raises_no_alarm_after_midnight_and_gets_the_base_rate():
    table = noise(19_000, [0.997, 0.003])
    p = taught_table(table[:17_000]).predict_proba_many(table[18_000:].drop(columns="label"))[1]
    assert p.max() < 0.05
    assert 0.0015 < p.mean() < 0.006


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
    framed = [record | {"merchant": "honest"} for record in records[:40]]
    model = Classifier()
    model.learn_records(records[:3_000] + framed, labels[:3_000] + [1] * 40)
    model.learn_records(records[3_000:4_500], labels[3_000:4_500])
    blamed = model.probabilities(framed)[:, model.classes.index(1)].mean()
    for record in framed:
        model.correct(record, 1, None)
    model.learn_records(records[4_500:], labels[4_500:])
    assert model.probabilities(framed)[:, model.classes.index(1)].mean() < blamed / 3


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
