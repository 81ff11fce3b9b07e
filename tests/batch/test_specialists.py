from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import estimator_checks_generator

from billhook import Specialists
from billhook.core.settings import ROUTERS


def sites(rows, seed, misfiled=0.0):
    """Three sites with a rule each. Some rows are filed under a site drawn at random."""
    rng = np.random.default_rng(seed)
    site, votes = rng.integers(0, 3, rows), rng.integers(0, 3, (rows, 6))
    frame = pd.DataFrame(np.array(["low", "mid", "top"])[votes]).add_prefix("q")
    frame["site"], frame["load"] = (
        np.array(["north", "south", "west"])[site],
        rng.integers(0, 4, rows),
    )
    mine = np.take_along_axis(votes, 2 * site[:, None] + [0, 1], axis=1)
    labels = np.where(mine.sum(axis=1) + frame["load"] > 3, "fault", "fine")
    groups = np.where(rng.random(rows) < misfiled, rng.integers(0, 3, rows), site)
    return frame, pd.Series(labels), groups


class Contrary(KNeighborsClassifier):
    """Gets each of its own rows wrong."""

    def predict(self, X):
        return 1 - super().predict(X)


X, y, GROUPS = sites(900, 0, misfiled=0.6)
TEST = sites(1500, 1)[:2]


# The array API check skips itself unless SciPy was started in a special mode.
CHECKS = [
    pytest.param(estimator, check, id=check.func.__name__)
    for estimator, check in estimator_checks_generator(Specialists())
    if "array_api" not in check.func.__name__
]


@pytest.mark.parametrize(("estimator", "check"), CHECKS)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("router", ROUTERS)
def test_routing_beats_voting_on_unlike_sources(router):
    routed, voted = (Specialists(0, router=r).fit(*sites(900, 0)) for r in (router, "vote"))
    assert routed.score(*TEST) > voted.score(*TEST) + 0.1


def test_gdl_beats_moving_nothing_and_moving_rows_at_random():
    # As in the paper's data, the rows cover a grid, and a rule without noise labels them.
    grid = np.random.default_rng(0).permutation(list(product(range(5), repeat=5)))
    labels = grid[:, 0] * grid[:, 1] + grid[:, 4] > grid[:, 2] * grid[:, 3] + 2

    def accuracy(**options):
        groups = {"groups": np.arange(len(grid)) % 10}
        with config_context(enable_metadata_routing=True):
            system = Specialists(**options).set_fit_request(groups=True)
            return cross_val_score(system, grid, labels, params=groups).mean()

    assert accuracy() > max(accuracy(budget=0), accuracy(moves="random")) + 0.01


@pytest.mark.parametrize("moves", ["gdl", "random"])
@pytest.mark.parametrize("budget", [0, 0.02, 0.4, 1])
def test_traffic_stays_within_the_budget(budget, moves):
    groups = GROUPS.copy()
    system = Specialists(budget, moves=moves).fit(X, y, groups=groups)
    assert system.moved_ == (system.colours_ != GROUPS).mean()
    assert system.moved_ <= system.traffic_ <= budget
    assert (system.moved_ > 0) == (system.n_iter_ > 0) == (budget > 0)
    assert groups.tolist() == GROUPS.tolist()


def test_each_specialist_is_trained_on_the_rows_that_it_ends_with():
    system = Specialists().fit(X, y, GROUPS)
    sizes = [tree.tree_.n_node_samples[0] for tree in system.estimators_]
    assert sizes == np.bincount(system.colours_).tolist() != np.bincount(GROUPS).tolist()


def test_the_router_learns_from_the_meta_sample_alone():
    assert len(Specialists(meta_sample=0.1).fit(X, y).router_.colours) == pytest.approx(90, abs=2)


def test_a_seed_fixes_the_result_even_with_a_random_estimator():
    def fitted(seed):
        system = Specialists(0.05, seed=seed, estimator=RandomForestClassifier(3)).fit(X, y)
        return system.predict_proba(X).tolist()

    assert fitted(1) == fitted(1) != fitted(2)


def test_groups_may_have_names_one_class_or_one_row():
    groups = ["alone", *y[1:]]
    system = Specialists(estimator=RidgeClassifier()).fit(X, y, groups)
    assert system.groups_.tolist() == ["alone", "fault", "fine"]
    assert system.score(X, y) > 0.95


def test_a_specialist_that_loses_every_row_is_never_asked():
    frame, labels = pd.DataFrame({"load": range(100)}), ["a", "b"] * 50
    groups = [0, 0, *[1, 2] * 49]
    system = Specialists(1, estimator=Contrary(1)).fit(frame, labels, groups)
    assert 0 not in system.colours_
    assert system.predict(frame).tolist() == labels


@pytest.mark.parametrize(
    "untidy",
    [
        lambda frame: frame.astype(str),
        lambda frame: frame.astype(object),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype("category"),
        lambda frame: frame.set_axis(frame.index[::-1] // 2),
        lambda frame: frame.assign(site=frame["site"].str.upper() + " "),
    ],
)
def test_column_types_and_the_index_change_nothing(untidy):
    expected = Specialists().fit(X, y, GROUPS).predict(TEST[0]).tolist()
    system = Specialists().fit(untidy(X), y, GROUPS)
    assert system.predict(untidy(TEST[0])).tolist() == expected
    assert system.predict(TEST[0]).tolist() == expected


@pytest.mark.parametrize("router", ROUTERS)
def test_gaps_identifiers_dates_and_unseen_categories_are_taken_in_stride(router):
    def untidy(frame, word):
        rows = np.arange(len(frame))
        return frame.assign(
            q0=frame["q0"].mask(rows % 30 == 0, None).mask(rows % 30 == 1, word),
            load=frame["load"].mask(rows % 40 == 2).mask(rows % 40 == 3, np.inf),
            id=[f"{word}{row}" for row in rows],
            day=pd.to_datetime(pd.Series(["2020-01-01", None] * (len(frame) // 2))),
            blank=None,
        )

    frame, labels, groups = sites(900, 0)
    system = Specialists(router=router).fit(untidy(frame, "old"), labels, groups)
    assert system.score(untidy(TEST[0], "new"), TEST[1]) > 0.9
    assert system.estimators_[0].n_features_in_ < 30


def test_a_question_mark_among_measurements_is_a_missing_value():
    loads = pd.DataFrame({"load": ["?", *map(str, range(1, 100))]})
    system = Specialists(specialists=1).fit(loads, np.arange(100) > 50)
    assert system.predict(pd.DataFrame({"load": [20.5, 80.5]})).tolist() == [False, True]


def test_it_can_be_tuned_by_a_grid_search():
    search = GridSearchCV(Specialists(), {"router": ["vote", "tree"]}, cv=2)
    assert search.fit(*sites(600, 0)[:2]).best_estimator_.score(*TEST) > 0.7


@pytest.mark.parametrize(
    ("name", "parameters", "arguments"),
    [
        ("budget", {"budget": 40}, {}),
        ("budget", {"budget": np.nan}, {}),
        ("meta_sample", {"meta_sample": -1}, {}),
        ("specialists", {"specialists": 0}, {}),
        ("router", {"router": "nearest"}, {}),
        ("moves", {"moves": None}, {}),
        ("seed", {"seed": 0.5}, {}),
        ("X", {}, {"X": X[:0]}),
        ("y", {}, {"y": y[:5]}),
        ("y", {}, {"y": y.mask(y.index == 3)}),
        ("groups", {}, {"groups": [0, 1]}),
        ("groups", {}, {"groups": [None, *GROUPS[1:]]}),
        ("groups", {}, {"X": TEST[0], "y": TEST[1], "groups": range(1500)}),
    ],
)
def test_a_bad_argument_is_named(name, parameters, arguments):
    with pytest.raises(ValueError, match=rf"^{name}\b"):
        Specialists(**parameters).fit(**{"X": X, "y": y} | arguments)
