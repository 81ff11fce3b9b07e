"""The classifier's contract: River's checks, batching, weights, refusals and snapshots."""

import threading
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from river import checks

from billhook import Classifier
from billhook.core.data.limits import MAX_CLASSES, MAX_DEPTH, MAX_FIELDS
from billhook.core.settings import OBJECTIVES, POLICIES, ROUTERS
from billhook.errors import BadRecord, ConfigError
from tests.core.streams import numeric, taught, taught_table, untidy

RECORDS, LABELS = untidy(1_450)
SETTINGS = [
    {},
    {"chunk_size": 37, "window_rows": 1_000, "pool_size": 12, "k": 4},
    {"specialists": 3},
    {"specialists": 2, "specialist_field": "colour"},
]


def test_it_passes_rivers_estimator_checks():
    checks.check_estimator(Classifier())


@pytest.mark.parametrize("settings", SETTINGS)
def test_batching_asking_and_reloading_leave_no_trace(settings):
    whole, model = taught(RECORDS, LABELS, **settings), Classifier(**settings)
    cuts = [0, *np.sort(np.random.default_rng(1).choice(range(1, 1_440), 40, False)), 1_443, 1_450]
    for turn, (first, stop) in enumerate(pairwise(cuts)):
        records, labels = RECORDS[first:stop], LABELS[first:stop]
        if turn % 3 == 0:
            model.learn_many(pd.DataFrame(records), pd.Series(labels))
        for record, label in zip(records, labels, strict=True) if turn % 3 else ():
            model.learn_one(dict(reversed(record.items())), label)
            if turn % 3 == 1:
                model.predict_one(record)
        if turn % 4 == 0:
            model = Classifier.from_bytes(model.to_bytes())
    assert (model.digest(), model.learned) == (whole.digest(), 1_450)
    np.testing.assert_array_equal(model.probabilities(RECORDS), whole.probabilities(RECORDS))


def test_a_numeric_frame_is_the_same_as_its_rows():
    table = numeric(750).assign(
        a=lambda t: t.a.where(t.b < 0.9), n=range(750), c=lambda t: t.c > 0.5
    )
    table["d"] = table["d"].astype("Float64").where(table["d"] > 0.1)
    records = table.drop(columns="label").to_dict("records")
    assert taught_table(table).digest() == taught(records, table["label"]).digest()


def test_the_digest_changes_with_the_seed_and_with_one_unfinished_label():
    usual = taught(RECORDS[:150], LABELS[:150]).digest()
    assert taught(RECORDS[:150], LABELS[:150], seed=1).digest() != usual
    other = "a" if LABELS[149] == "b" else "b"
    assert taught(RECORDS[:150], [*LABELS[:149], other]).digest() != usual


def test_it_answers_from_the_first_label_and_not_before():
    model, frame = Classifier(), pd.DataFrame({"x": [1.0, 2.0]}, index=[7, 9])
    assert (model.predict_one({"x": 1}), model.predict_proba_one({"x": 1})) == (None, {})
    assert model.predict_many(frame).to_dict() == {7: None, 9: None}
    model.learn_one({"x": 1}, "only")
    assert model.predict_proba_one({}) == {"only": 1.0}
    assert model.predict_proba_many(frame).dtypes.tolist() == [np.float64]


def test_a_label_counts_before_its_chunk_is_full():
    model, record = taught(RECORDS[:600], LABELS[:600]), RECORDS[700]
    unlikely = min((before := model.predict_proba_one(record)), key=before.get)
    model.learn_one(record, unlikely)
    assert model.predict_proba_one(record)[unlikely] > before[unlikely] + 0.02


def test_true_and_one_stay_two_classes():
    model = taught([{"x": 0}, {"x": 1}] * 20, [True, 1] * 20)
    assert sum(model.predict_proba_one({"x": 1}).values()) == pytest.approx(1)
    assert model.classes == (True, "1")


def test_weights_tip_a_tie_and_only_their_proportions_matter():
    rng = np.random.default_rng(0)
    x, y = pd.DataFrame({"weight": rng.random(3_000)}), pd.Series(rng.random(3_000) < 0.5)
    answers = []
    for unit in (1, 1024):
        model = Classifier()
        model.learn_many(x, y, w=np.where(y, 4, 1) * unit)
        answers.append(model.predict_proba_many(x)[True])
    assert answers[0].mean() == pytest.approx(0.8, abs=0.06)
    np.testing.assert_allclose(*answers)


def test_a_record_of_no_weight_is_counted_and_changes_no_answer():
    model = taught(RECORDS[:250], LABELS[:250])
    before = model.probabilities(RECORDS)
    model.learn_one(RECORDS[0], "unseen", w=0)
    np.testing.assert_array_equal(model.probabilities(RECORDS), before)
    assert model.learned == 251


def nested(depth):
    return {"in": nested(depth - 1) if depth > 1 else 1}


@pytest.mark.parametrize(
    ("record", "label", "weight", "reason"),
    [
        (nested(MAX_DEPTH + 1), "new", 1, "nested"),
        ({"a": 1, "text": "a b", "many": [0] * MAX_FIELDS}, "new", 1, "values"),
        ({"a": Decimal("sNaN")}, "new", 1, "cannot be read"),
        ([1, 2], "a", 1, "mapping"),
        ({}, None, 1, "missing"),
        ({}, ["a"], 1, "list"),
        ({}, "new", -1, "weight"),
    ],
)
def test_a_bad_record_is_refused_and_leaves_no_trace(record, label, weight, reason):
    model = Classifier()
    refusals = model.learn_records(
        [RECORDS[0], record, nested(MAX_DEPTH)], ["a", label, "b"], [1, weight, 1]
    )
    assert [(place, reason in why) for place, why in refusals] == [(1, True)]
    assert model.digest() == taught([RECORDS[0], nested(MAX_DEPTH)], ["a", "b"]).digest()


def test_labels_that_are_ids_are_refused_at_the_class_limit():
    model, prices = Classifier(), pd.Series([*range(300), 0], name="price")
    with pytest.raises(BadRecord, match=f"44 of 301 .* 'price'.* limit is {MAX_CLASSES}"):
        model.learn_many(pd.DataFrame({"x": np.arange(301.0)}), prices)
    assert (model.learned, len(model.classes)) == (MAX_CLASSES + 1, MAX_CLASSES)


@pytest.mark.parametrize("settings", [{"k": 99}, {"chunk_size": 0}, {"policy": "x"}, {"kk": 1}])
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        Classifier(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        *({"policy": policy} for policy in POLICIES),
        *({"objective": objective} for objective in OBJECTIVES),
        *({"specialists": 2, "router": router} for router in ROUTERS),
        {"members": "trees"},
        {"members": "scorers"},
        {"preset": "paper", "pool_size": 12, "k": 5},
        {"chunk_size": 1, "matrix_rows": 10, "pool_size": 10, "k": 1},
    ],
)
def test_every_policy_learns_and_seats_k_voters(settings):
    model = taught(RECORDS[:1_200], LABELS[:1_200], **settings)
    answers = np.array(model.classes)[model.probabilities(RECORDS[1_200:]).argmax(axis=1)]
    assert (answers == LABELS[1_200:]).mean() > 0.9
    members = [member for member in model.report().members if member.specialist == 0]
    k = len(members) if model.settings.policy == "all" else min(model.settings.k, len(members))
    assert sum(member.state == "voting" for member in members) == k
    assert sum(member.weight for member in members) == pytest.approx(1)


@pytest.mark.parametrize("n_rows", [300, 333])
def test_a_snapshot_does_not_change_while_the_model_learns(n_rows):
    model = taught(RECORDS[:n_rows], LABELS[:n_rows])
    snapshot, expected = model.snapshot(), model.probabilities(RECORDS[:50])
    learner = threading.Thread(target=model.learn_records, args=(RECORDS, LABELS))
    learner.start()
    answers = [snapshot.probabilities(RECORDS[:50]) for _ in range(20)]
    learner.join()
    for answer in [*answers, snapshot.probabilities(RECORDS[:50])]:
        np.testing.assert_array_equal(answer, expected)


def test_two_columns_of_one_name_are_refused():
    with pytest.raises(BadRecord, match="named 'a'"):
        Classifier().learn_many(pd.DataFrame([[1, 2]], columns=["a", "a"]), ["x"])


def test_labels_in_another_order_than_the_rows_are_refused_and_not_mispaired():
    x = numeric(50)
    y, model = x.pop("label"), Classifier()
    with pytest.raises(ValueError, match=r"y\.loc\[X\.index\]"):
        model.learn_many(x, y[::-1])
    model.learn_many(x[25:], y[25:].reset_index(drop=True))
    assert model.learned == 25


def test_what_pandas_and_numpy_hand_out_is_taken_as_it_comes():
    x = numeric(50)
    y, by_row, at_once = x.pop("label"), Classifier(seed=None), Classifier()
    for place, row in x.iterrows():
        by_row.learn_one(row, y[place])
    at_once.learn_many(x, y.to_numpy()[:, None])
    assert by_row.digest() == at_once.digest()
    with pytest.raises(BadRecord, match="missing"):
        by_row.learn_one({"a": 1}, pd.NA)


def test_an_accent_spelled_in_two_ways_is_one_class():
    assert len(taught([{"a": 1}] * 2, ["caf\u00e9", "cafe\u0301"]).classes) == 1


def test_a_small_pool_needs_no_k():
    assert Classifier(pool_size=10).settings.k == 10


def test_a_label_rounded_to_minus_zero_is_zero():
    assert taught([{"a": 1}] * 3, np.round([0.2, -0.2, 0.9])).classes == (0, 1)


@pytest.mark.parametrize("holder", [np.array, pd.Series])
def test_records_may_come_in_an_array_or_a_series(holder):
    records, labels = untidy(20)
    model, plain = taught(holder(records), labels), taught(records, labels)
    assert model.digest() == plain.digest()
    assert (model.probabilities(holder(records)) == plain.probabilities(records)).all()


@pytest.mark.parametrize(
    ("settings", "needs"),
    [
        ({"budget": 0.005}, "max_false_positives"),
        ({"specialists": 1}, "2 or more"),
        ({"router": "tree"}, "specialists"),
        ({"specialist_field": "site"}, "specialists"),
        ({"policy": "kappa", "solver": "scs"}, "policy=sdp"),
        ({"policy": "best", "prune_interval": 2}, "policy=sdp"),
        ({"policy": "newest", "objective": "paper"}, "policy=best"),
        ({"policy": "all", "k": 5}, "prunes"),
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(settings, needs):
    with pytest.raises(ConfigError, match=f"has no effect without.*{needs}"):
        Classifier(**settings)


def test_a_preset_may_lose_a_part_without_complaint():
    assert Classifier(preset="paper", policy="kappa").settings.vote == "majority"
