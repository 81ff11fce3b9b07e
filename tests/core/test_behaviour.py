"""What the model promises about drift, rare classes, mixed records and its own size."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import scenarios
from billhook import Classifier
from billhook.core.members.text.ledger import MAX_ENTRIES
from billhook.core.members.text.scorers import Scorers
from tests.core.streams import group, numeric, taught, taught_table


def test_one_drift_is_one_event_and_prunes_at_once():
    before, after = numeric(4_000), numeric(4_000, seed=1, flip=True)
    steady = taught_table(before, prune_interval=1_000).report()
    report = taught_table(pd.concat([before, after]), prune_interval=1_000).report()
    assert (steady.drifts, report.drifts, report.drifted_at) == (0, 1, (4_100,))
    assert report.prunes > steady.prunes
    assert report.error < 0.08


@pytest.mark.parametrize(
    "change",
    [
        lambda table: numeric(len(table), seed=1, flip=True),
        lambda table: table.assign(label=table["label"].mask(table.index == 0, "new")),
        lambda table: table.assign(extra=np.arange(len(table)) % 7),
    ],
    ids=["drift", "class", "column"],
)
def test_a_settled_ensemble_rests_until_something_changes(change):
    table = pd.concat([numeric(8_000), change(numeric(500, seed=1))])
    elected = {each.learned for each in taught_table(table, prune_interval=1).anatomy()[0].prunes}
    assert elected >= {*range(500, 1_500, 100), *range(8_100, 8_600, 100)}
    assert 5 <= len(elected & set(range(6_100, 8_100))) <= 9


def test_a_settled_ensemble_learns_a_new_concept_within_a_thousand_rows():
    def error_by_then(seed):
        rng = np.random.default_rng(seed)
        old, new = (scenarios.concept("boxes", 10 * seed + n, 6_000, rng) for n in (0, 1))
        return scenarios.mistakes(pd.concat([old, new[:1_200]], ignore_index=True))[-400:].mean()

    assert np.mean([error_by_then(seed) for seed in range(6)]) < 0.08


def test_classes_that_change_places_are_renamed_at_the_next_chunk():
    x = np.random.default_rng(0).random((3_500, 4))
    y = np.digitize(x[:, 0] + x[:, 1], [0.8, 1.2])
    y[3_050:] = (y[3_050:] + 1) % 3
    wrong = scenarios.mistakes(pd.DataFrame(x).assign(label=y))
    assert wrong[3_100:3_300].mean() < wrong[2_500:3_000].mean() + 0.06


def test_falling_error_is_not_a_drift():
    noise = numeric(3_000).assign(label=lambda t: t.label.sample(frac=1, random_state=0).values)
    report = taught_table(pd.concat([noise, numeric(5_000, seed=1)])).report()
    assert (report.drifts, report.history[-1].error < 0.1) == (0, True)


def test_dormant_members_bring_a_concept_back_twice_as_fast():
    first, again = scenarios.recovery_rows("plane", seed=5, away=2, rows=4_000)
    assert 0 < 2 * again <= first


def test_a_class_at_one_record_in_two_thousand_is_found():
    table = scenarios.rare_class("cloud", seed=2, rows=40_000)
    answers = scenarios.prequential(Classifier(window_rows=2_000), table, batch=500)
    assert scenarios.f1(answers[10_000:], table["label"][10_000:], "rare") >= 0.9


def test_probabilities_mean_what_they_say():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.random((16_000, 3)))
    truth = 0.1 + 0.8 * x[0]
    model = taught_table(x.assign(label=rng.random(16_000) < truth)[:12_000])
    p = model.predict_proba_many(x[12_000:])[True]
    assert (p - truth[12_000:]).groupby(pd.qcut(p, 5)).mean().abs().max() < 0.06


def test_mixed_records_do_better_than_either_part():
    table = scenarios.with_side_facts(scenarios.campaigns(1, 2_000, None), strength=2, seed=0)
    text = ["from", "subject", "text"]
    parts = (table, table[[*text, "label"]], table.drop(columns=text))
    both, *alone = (scenarios.mistakes(part)[100:].mean() for part in parts)
    assert both < min(alone)


def test_specialists_beat_one_ensemble_on_sources_that_conflict_and_stay_in_budget():
    rng = np.random.default_rng(0)
    parts = [scenarios.concept("clouds", n, 2_000, rng).assign(source=f"s{n}") for n in range(3)]
    table = pd.concat(parts).sample(frac=1, random_state=0)
    model = Classifier(specialists=3, specialist_field="source", budget=0.1)
    error = (scenarios.prequential(model, table) != table["label"]).mean()
    report = model.report()
    assert error < scenarios.mistakes(table).mean()
    assert report.rows_moved <= 600
    copies = sum(specialist.rows for specialist in report.specialists) - 6_000
    assert 0 <= copies <= report.rows_moved


@pytest.mark.parametrize(("budget", "moves"), [(0, False), (0.4, True)])
def test_gdl_moves_rows_only_with_a_budget(budget, moves):
    mail = scenarios.campaigns(2, 1_500, None)
    report = taught_table(mail, specialists=3, budget=budget).report()
    assert (report.rows_moved > 0) == moves


def test_memory_stops_growing_even_when_every_field_and_value_is_new():
    rng, model, sizes = np.random.default_rng(0), Classifier(window_rows=1_000), []
    for turn in range(8):
        ids = range(turn * 2_500, (turn + 1) * 2_500)
        records = [{f"f{i}": 1.0, "id": f"id{i}", "x": rng.random()} for i in ids]
        model.learn_records(records, [record["x"] > 0.5 for record in records])
        scorers = group(model._model.mixture.ensembles[0], Scorers)
        bounded = scorers.cells, scorers.keys, *vars(scorers.ledger).values()
        sizes.append(len(model.to_bytes()) - sum(each.nbytes for each in bounded))
    assert max(sizes[4:]) < 1.1 * max(sizes[:4])
    assert model.report().error < 0.03
    assert len(scorers.ledger.plus(scorers.ledger).y) == MAX_ENTRIES
    scorers.make_room(10**9, 10**9)
    assert scorers.cells.nbytes + scorers.keys.nbytes <= 10 * 2**20


def test_a_tenant_of_200_messages_takes_about_a_megabyte():
    assert len(taught_table(scenarios.campaigns(0, 200, None)).to_bytes()) < 1.3 * 2**20


def test_two_models_name_a_field_alike():
    first = taught([{"a": {"b": 1}, "c": 2}] * 4, [0, 1] * 2)
    second = taught([{"d": 3}] * 4 + [{"a.b": 5}] * 4, [1, 0] * 4)
    shared = np.intersect1d(first._model.schema.keys, second._model.schema.keys)
    assert len(shared) == 1


def test_codes_spelled_with_digits_are_learned_as_categories():
    rng = np.random.default_rng(0)
    codes, which = rng.integers(10_000, 99_999, 300), rng.integers(300, size=5_000)
    table = pd.DataFrame({"zip": codes[which].astype(str), "label": rng.random(300)[which] < 0.5})
    assert scenarios.mistakes(table)[3_000:].mean() < 0.05


def test_a_timestamp_costs_no_accuracy_and_does_not_make_a_table_text():
    table = numeric(4_000)
    timed = table.assign(at=pd.date_range("2024-01-01", periods=4_000, freq="137s"))
    assert (
        scenarios.mistakes(timed)[1_000:].mean() < scenarios.mistakes(table)[1_000:].mean() + 0.015
    )
    assert taught_table(timed[timed["label"]][:150]).predict_one({}) is True


def test_one_heavy_weight_does_not_stop_learning():
    model = taught_table(numeric(1_000))
    model.learn_one({"a": 0.9, "b": 0.1}, True, w=1e6)
    later = numeric(3_000, seed=1, flip=True)
    assert (scenarios.prequential(model, later) != later["label"])[2_000:].mean() < 0.1
