import numpy as np
import pytest

from billhook.core.settings import ROUTERS
from billhook.policies import routers

pytestmark = pytest.mark.filterwarnings("error")
every_router = pytest.mark.parametrize("name", ROUTERS)


def sources(rows, seed):
    """Three sources that differ in two small columns, beside a huge one of noise."""
    rng = np.random.default_rng(seed)
    colours = rng.integers(0, 3, rows)
    X = rng.normal(size=(rows, 5)) * [0.15, 0.15, 1e6, 0, np.nan]
    X[:, :2] += colours[:, None]
    X[rng.random(X.shape) < 0.05] = np.nan
    return X.astype(np.float32), colours


@every_router
def test_rows_go_to_their_source(name):
    X, colours = sources(300, 1)
    shares = routers.fit(name, *sources(600, 0), 0, specialists=4).shares(X)
    assert (shares.argmax(axis=1) == colours).mean() > 0.95
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert not shares[:, 3].any()


@every_router
def test_an_answer_depends_on_neither_the_batch_nor_the_arrays_it_was_fitted_on(name):
    (X, colours), (asked, _) = sources(200, 0), sources(40, 1)
    expected = routers.fit(name, X, colours, 2**40).shares(asked)
    router = routers.fit(name, X, colours, 2**40)
    X[:], colours[:] = 0, 0
    assert np.vstack([router.shares(row[None]) for row in asked]).tolist() == expected.tolist()
    assert router.shares(asked[:0]).shape == (0, 3)


@every_router
@pytest.mark.parametrize("columns", [0, 1, 2])
@pytest.mark.parametrize("rows", [1, 2, 7])
def test_extreme_values_and_tiny_samples_still_give_shares(name, rows, columns):
    values = np.array([np.nan, 0, 1e-40, 3e38, -3e38, np.inf, -np.inf], dtype=np.float32)
    X = np.column_stack([values[::-1], values])[:, :columns]
    shares = routers.fit(name, X[:rows], np.arange(rows) % 2, 0).shares(X)
    np.testing.assert_allclose(shares.sum(axis=1), np.ones(7))


def test_all_tied_neighbours_vote_as_in_a_plain_search():
    rng = np.random.default_rng(0)
    X, asked = rng.choice([0, 1, 2, 3, np.nan], (2, 150, 5)).astype(np.float32)
    colours = rng.integers(0, 3, 150)
    shares = routers.fit("neighbour", X, colours, 0).shares(asked)
    for row, answer in zip(asked, shares, strict=True):
        # In thirds of a column's span, these sums are exact.
        distances = np.nan_to_num((X - row) ** 2, nan=9 / 4)[:, ~np.isnan(row)].sum(axis=1)
        votes = np.bincount(colours[distances == distances.min()], minlength=3)
        np.testing.assert_allclose(answer, votes / votes.sum())
    assert (shares.max(axis=1) < 1).any()


def test_bayes_matches_counting_by_hand():
    rng = np.random.default_rng(0)
    X, colours = (rng.random((80, 4)) < 0.3).astype(np.float32), rng.integers(0, 3, 80)
    for row, answer in zip(X, routers.fit("bayes", X, colours, 0).shares(X), strict=True):
        subsets = [X[colours == colour] for colour in range(3)]
        odds = [len(s) * (((s == row).sum(axis=0) + 1) / (len(s) + 2)).prod() for s in subsets]
        np.testing.assert_allclose(answer, np.divide(odds, sum(odds)))
