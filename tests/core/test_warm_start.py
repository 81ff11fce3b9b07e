"""A model with other settings starts from what an older one remembers."""

import numpy as np
import pytest

from billhook import Classifier
from billhook.core.settings import ModelSettings
from billhook.errors import ConfigError
from tests.core.streams import numeric, taught, taught_table, untidy
from tests.daemon.mailroom import messages, only

SMALL = {"chunk_size": 50, "window_rows": 1000, "pool_size": 10, "k": 4}
GDL, TREES = {"specialists": 2}, {"members": "trees"}
CHUNK_TREES = {"members": "chunk-trees", "vote": "majority"}
CHANGES = [
    ({}, {"policy": "all"}),
    ({}, {"chunk_size": 7, "matrix_rows": 100}),
    ({}, GDL),
    (GDL | {"specialist_field": "colour", "specialists": 3}, {"specialists": 0}),
    ({}, CHUNK_TREES),
    (TREES, {"members": "mixed"}),
]


def mail(n_rows):
    made = messages(n_rows)
    return only(made, "text"), [each["label"] for each in made]


def error(model, records, labels):
    return np.mean(np.array(model.classes)[model.probabilities(records).argmax(axis=1)] != labels)


@pytest.mark.parametrize(("old", "changes"), CHANGES)
@pytest.mark.parametrize("stream", [untidy, mail])
def test_it_is_as_good_as_the_old_model_or_one_that_always_had_its_settings(stream, old, changes):
    records, labels = stream(1_230)
    first = taught(records[:730], labels[:730], **SMALL | old)
    before, settings = first.digest(), first.settings.but(**changes)
    second = first.warm_start(settings)
    assert (second.settings, second.learned, first.digest()) == (settings, 730, before)
    native = taught(records[:730], labels[:730], **vars(settings))
    unseen = records[730:], labels[730:]
    assert error(second, *unseen) <= max(error(native, *unseen), error(first, *unseen)) + 0.05
    reloaded = Classifier.from_bytes(first.to_bytes()).warm_start(settings)
    reloaded = Classifier.from_bytes(reloaded.to_bytes())
    for each in (second, reloaded):
        each.learn_records(records[730:850], labels[730:850])
    assert second.digest() == reloaded.digest()


def test_what_a_table_knew_of_rare_categories_is_carried_over():
    records = [{"customer": f"c{n % 600}", "x": n % 7} for n in range(3_000)]
    labels = [bool(hash(n % 600 * 0.37) % 11 % 2) for n in range(3_000)]
    first = taught(records, labels, **SMALL)
    second = first.warm_start(first.settings.but(seed=1))
    assert error(second, records, labels) <= error(first, records, labels) + 0.03 < 0.1


@pytest.mark.parametrize("changes", [{"seed": 1}, GDL])
def test_a_label_from_before_the_start_can_be_taken_back(changes):
    records, labels = mail(300)
    odd = {"text": "quarterly zebra invoice for the xylophone department"}
    first = taught(
        [*records[:150], *[odd] * 3, *records[150:]],
        [*labels[:150], *["spam"] * 3, *labels[150:]],
        **SMALL,
    )
    second = first.warm_start(first.settings.but(**changes))
    sure = second.predict_proba_one(odd)["spam"]
    for _ in range(3):
        second.correct(odd, "spam", None)
    assert second.predict_proba_one(odd)["spam"] < sure - 0.1


@pytest.mark.parametrize("values", [(0.0, 1.0), ("no", "yes"), (None, "2025-01-31T09:30")])
def test_a_field_that_is_now_ignored_is_not_relied_on(values):
    table = numeric(1_500)
    table["leak"] = [values[label] for label in table["label"].tolist()]
    first = taught_table(table[:1_000], **SMALL)
    second = first.warm_start(first.settings.but(ignore="leak"))
    answers = second.predict_many(table[1_000:].drop(columns="label"))
    assert (answers != table["label"][1_000:]).mean() < 0.1


def test_a_budget_holds_from_the_start():
    table = numeric(4_000)
    table["label"] = np.where(
        table["label"] ^ (table["c"] < 0.1) & (table["d"] < 0.5), "ham", "spam"
    )
    first = taught_table(table[:2_000], max_false_positives=0.02)
    answers = first.warm_start(first.settings.but(seed=1)).predict_many(
        table[2_000:].drop(columns="label")
    )
    is_good = table["label"][2_000:] == "ham"
    assert (answers[is_good] != "ham").mean() < 0.04 and (answers[~is_good] == "spam").mean() > 0.7


@pytest.mark.parametrize("n_rows", [0, 1, 3])
def test_a_model_with_next_to_nothing_can_be_followed(n_rows):
    records, labels = untidy(60)
    second = taught(records[:n_rows], labels[:n_rows]).warm_start(ModelSettings(specialists=2))
    second.probabilities(records)
    second.learn_records(records[n_rows:], labels[n_rows:])
    assert Classifier.from_bytes(second.to_bytes()).learned == 60


def test_settings_that_are_not_named_stay_unless_they_would_be_idle():
    old = ModelSettings.of(pool_size=10, prune_interval=3, chunk_size=20)
    assert old.but(pool_size=80) == ModelSettings(pool_size=80, prune_interval=3, chunk_size=20)
    assert old.but(policy="all") == ModelSettings.of(pool_size=10, policy="all", chunk_size=20)
    with pytest.raises(ConfigError, match="no effect"):
        old.but(router="tree")
