import numpy as np
import pytest

from billhook.policies import gdl


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("budget", [0, 0.01, 0.4, 1])
@pytest.mark.parametrize("rows", [1, 7, 100, 12_960])
def test_batches_halve_and_stay_within_the_budget(rows, budget):
    sizes = gdl.batch_sizes(rows, budget)
    assert sum(sizes) <= budget * rows
    assert [*sizes, 0] == [int(budget * rows / 2 ** (i + 1)) for i in range(len(sizes) + 1)]


def test_ties_for_the_native_colour_are_drawn_evenly(rng):
    native = gdl.native_colours(np.tile([0.2, 0.9, 0.2], (4000, 1)), rng)
    np.testing.assert_allclose(np.bincount(native) / 4000, [0.5, 0, 0.5], atol=0.03)


@pytest.mark.parametrize("batch", [0, 50, 1000])
def test_only_rows_that_gain_move_and_only_to_a_native_colour(rng, batch):
    errors, colours = (rng.random((1000, 4)) < 0.5) * 1.0, rng.integers(0, 4, 1000)
    before, least = errors[np.arange(1000), colours], errors.min(axis=1)
    moved = gdl.move_rows(errors, colours, batch, rng)
    rows = np.flatnonzero(moved != colours)
    assert len(rows) == pytest.approx(min(batch, (before > least).sum()), rel=0.01)
    assert (before[rows] == 1).all()
    assert (errors[rows, moved[rows]] == 0).all()


@pytest.mark.parametrize("heat", [0.5, 1, 4])
def test_a_row_moves_with_the_annealed_probability(rng, heat):
    errors = np.tile([heat / 10_000, 0], (10_000, 1))
    moved = gdl.move_rows(errors, np.zeros(10_000, int), 10_000, rng)
    assert moved.mean() == pytest.approx(np.exp(-1 / heat), abs=0.02)


def test_a_full_batch_does_not_favour_the_first_rows(rng):
    moved = gdl.move_rows(np.tile([1.0, 0], (2000, 1)), np.zeros(2000, int), 400, rng)
    assert moved[1000:].sum() == pytest.approx(200, abs=40)


def test_the_mixture_deals_each_subsets_share_evenly(rng):
    colours = np.arange(300) % 3
    flows = np.bincount(colours * 3 + gdl.mix_rows(colours, 3, 0.4, rng)).reshape(3, 3)
    assert flows.tolist() == [[60, 20, 20], [20, 60, 20], [20, 20, 60]]


def test_the_meta_sample_takes_its_share_of_every_subset(rng):
    colours = np.repeat([0, 1, 3], [200, 40, 2])
    rows = gdl.meta_sample(colours, 0.1, rng)
    assert np.bincount(colours[np.unique(rows)]).tolist() == [20, 4, 0, 1]


def test_starting_colours_follow_the_most_informative_feature(rng):
    X = rng.normal(size=(900, 5)).astype(np.float32)
    X[:, 0], X[:, 1], X[:, 4] = np.arange(900), 7, np.nan
    labels = (X[:, 3] + rng.normal(size=900) > 0) * 1
    thirds = np.argsort(np.argsort(X[:, 3])) // 300
    assert gdl.sorted_colours(X, labels, 3, rng).tolist() == thirds.tolist()
    assert gdl.Split.fit(X, labels, 3).colours(X).tolist() == thirds.tolist()


@pytest.mark.parametrize(
    ("column", "colours"),
    [
        ([0] * 8 + [1, 1], [0] * 8 + [1, 1]),
        ([0, 1, 2] + [3] * 7, [0, 0, 0] + [1] * 7),
        ([1, 2, 3, np.nan], [0, 1, 2, 2]),
        ([5, 5], [0, 0]),
        ([np.nan, np.nan], [0, 0]),
    ],
)
def test_a_split_copes_with_ties_and_gaps(column, colours):
    X = np.array(column, dtype=np.float32)[:, None]
    assert gdl.Split.fit(X, np.arange(len(X)) % 2, 3).colours(X).tolist() == colours
