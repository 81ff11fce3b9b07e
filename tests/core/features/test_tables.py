"""Arrays, polars frames and Arrow tables teach and answer as pandas frames do."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from billhook import Classifier

N_ROWS = 150
COLUMNS = {
    "size": [n % 7 / 7 for n in range(N_ROWS)],
    "card": [None if n % 5 == 0 else 2**62 + n % 3 for n in range(N_ROWS)],
    "colour": [("red", "blue", None)[n % 3] for n in range(N_ROWS)],
    "at": [datetime(2025, 1, 1 + n % 28, n % 24) for n in range(N_ROWS)],
    "tags": [["a", "b"][: n % 3] for n in range(N_ROWS)],
    "to": [{"n": n % 4} for n in range(N_ROWS)],
}
RECORDS = pa.table(COLUMNS).to_pylist()
LABELS = ["spam" if n % 7 < 3 else "ham" for n in range(N_ROWS)]


@pytest.mark.parametrize(
    ("table", "series"), [(pl.DataFrame, pl.Series), (pa.table, lambda v: pa.chunked_array([v]))]
)
def test_other_libraries_frames_are_read_as_their_records_are(table, series):
    model, expected, X = Classifier(), Classifier(), table(COLUMNS)
    assert len(model.predict_many(X)) == N_ROWS
    model.learn_many(X, series(LABELS), series([2.0] * N_ROWS))
    expected.learn_records(RECORDS, LABELS, [2.0] * N_ROWS)
    assert model.digest() == expected.digest()
    p, labels = model.predict_proba_many(X), model.predict_many(X)
    assert (type(p), type(labels)) == (type(X), type(series(LABELS)))
    assert pa.table(p).column_names == ["ham", "spam"]
    np.testing.assert_array_equal(p["spam"], expected.probabilities(RECORDS)[:, 0])
    assert np.asarray(labels).tolist() == list(map(expected.predict_one, RECORDS))


def test_an_array_gets_arrays_with_the_classes_in_sorted_order():
    X, model = np.random.default_rng(0).random((300, 2)), Classifier()
    X[0, 0] = 0.9
    y = (X[:, 0] > 0.5).astype(int)
    model.learn_many(X, y)
    assert (model.classes, model.classes_) == ((1, 0), [0, 1])
    assert ((model.predict_proba_many(X)[:, 1] > 0.5) == y).mean() > 0.9
    assert (model.predict_many(X) == y).mean() > 0.9
    assert model.predict_proba_many(pd.DataFrame(X)).columns.tolist() == [0, 1]
    assert model.predict_one({0: 0.95, 1: 0.5}) == 1


def test_a_polars_category_of_digits_is_a_category():
    model = Classifier()
    model.learn_many(pl.DataFrame({"zip": ["7", "8"] * 50}, {"zip": pl.Categorical}), [0, 1] * 50)
    assert model.fields().fields[0].read_as == "category"


@pytest.mark.parametrize("X", [np.zeros(3), [{"a": 1}], pl.LazyFrame({"a": [1]})])
def test_what_is_no_table_is_named(X):
    with pytest.raises(TypeError, match=type(X).__name__):
        Classifier().predict_many(X)
