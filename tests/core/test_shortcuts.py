"""What is done for speed gives what the long way gives."""

import numpy as np
import pandas as pd
import pytest

from billhook import Classifier
from billhook.core.features.encode import Encoder, encode
from tests.core.streams import numeric, taught, untidy


def noisy_numbers(n_rows):
    table = numeric(n_rows)
    labels = table.pop("label") + np.random.default_rng(0).integers(2, size=n_rows)
    return table.to_dict("records"), labels.tolist()


@pytest.mark.parametrize("stream", [untidy, noisy_numbers])
@pytest.mark.parametrize("settings", [{}, {"vote": "majority"}, {"specialists": 2}])
def test_a_label_is_the_likeliest_class_though_not_every_voter_is_asked(stream, settings):
    records, labels = stream(1_500)
    model = Classifier(**settings)
    for first in range(0, 1_200, 150):
        model.learn_records(records[first : first + 150], labels[first : first + 150])
        later = pd.DataFrame(records[1_200:])
        in_order_of_ties = model.predict_proba_many(later)[list(model.classes)]
        likeliest = in_order_of_ties.idxmax(axis=1).tolist()
        assert model.predict_many(later).tolist() == likeliest
        assert list(map(model.predict_one, records[1_200:1_230])) == likeliest[:30]


@pytest.mark.parametrize("settings", [{}, {"specialists": 2}])
@pytest.mark.parametrize("batch", [1, 100])
def test_asking_first_does_not_change_what_is_learned(settings, batch):
    records, labels = untidy(600)
    records = [{name: each[name] for name in ("size", "text")} for each in records]
    model = Classifier(**settings)
    for first in range(0, 600, batch):
        model.probabilities(records[first : first + batch])
        model.learn_records(records[first : first + batch], labels[first : first + batch])
    assert model.digest() == taught(records, labels, **settings).digest()


@pytest.mark.parametrize("change", [lambda x: x.update(a=2.0), lambda x: x.get("b", []).append(3)])
@pytest.mark.parametrize("extra", [{}, {"b": [1.5]}])
def test_a_record_changed_after_it_was_asked_about_is_learned_as_changed(change, extra):
    model, record = Classifier(), {"a": 1.0} | {name: list(items) for name, items in extra.items()}
    model.predict_one(record)
    change(record)
    model.learn_one(record, "yes")
    assert model.digest() == taught([record], ["yes"]).digest()


@pytest.mark.parametrize("odd", [1.5, 7, None, np.nan, 1e40, 10**400, "2", True])
def test_dicts_of_numbers_are_read_together_as_they_are_one_by_one(odd):
    records, encoder = [{"a": 1, "b.c": 0.5}, {"a": odd, "b.c": -2.0}], Encoder()
    for record in records:
        encoder.add(record)
    np.testing.assert_equal(vars(encode(records)), vars(encoder.batch()))
