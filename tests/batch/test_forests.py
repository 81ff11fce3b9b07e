import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from billhook import prune, prune_forest

pytestmark = pytest.mark.filterwarnings("error")

_X, _y = make_classification(900, 10, n_informative=6, n_classes=3, random_state=0)
X, y = pd.DataFrame(_X).add_prefix("f"), np.array(["spam", "ham", "eggs"])[_y]
TRAIN, TUNE, TEST = ((X[i : i + 300], y[i : i + 300]) for i in (0, 300, 600))
MODELS = [
    RandomForestClassifier(30, oob_score=True, random_state=0),
    ExtraTreesClassifier(30, random_state=0),
    AdaBoostClassifier(DecisionTreeClassifier(max_depth=4), n_estimators=30, random_state=0),
]


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param).fit(*TRAIN)


@pytest.mark.parametrize("objective", ["paper", "balanced", "residual"])
def test_a_smaller_model_of_the_same_kind_comes_back(model, objective):
    before = model.predict_proba(TEST[0])
    smaller = prune_forest(model, *TUNE, k=11, objective=objective)
    assert type(smaller) is type(model)
    assert len(smaller.estimators_) == smaller.n_estimators == 11
    assert smaller.score(*TEST) > model.score(*TEST) - 0.06
    assert not hasattr(smaller, "oob_score_")
    assert not set(map(id, smaller.estimators_)) & set(map(id, model.estimators_))
    assert model.predict_proba(TEST[0]).tolist() == before.tolist()


def test_the_members_are_those_that_prune_chooses_and_they_vote_equally(model):
    def votes(members, rows):
        said = np.column_stack([member.predict(rows.to_numpy()) for member in members])
        return said if said.dtype.kind == "U" else model.classes_[said.astype(int)]

    smaller = prune_forest(model, *TUNE, k=9)
    kept = prune(votes(model.estimators_, TUNE[0]) != TUNE[1][:, None], 9).members
    assert smaller.kept_.tolist() == kept.tolist()
    said = votes([model.estimators_[i] for i in kept], TEST[0])
    backing = (said == smaller.predict(TEST[0])[:, None]).sum(axis=1)
    most = np.max([(said == label).sum(axis=1) for label in model.classes_], axis=0)
    assert backing.tolist() == most.tolist()


def test_a_pipeline_is_pruned_through_its_transformers():
    whole = make_pipeline(StandardScaler(), clone(MODELS[1])).fit(*TRAIN)
    smaller = prune_forest(whole, *TUNE, k=9)
    alone = prune_forest(whole[-1], whole[0].transform(TUNE[0]), TUNE[1], k=9)
    assert smaller.predict(X).tolist() == alone.predict(whole[0].transform(X)).tolist()
    assert len(whole[-1].estimators_) == 30


@pytest.mark.parametrize("rows", [csr_matrix(_X), np.where(_X > 2, np.nan, _X)])
def test_sparse_rows_and_missing_values_work_as_they_do_in_the_forest(rows):
    whole = RandomForestClassifier(12, random_state=0).fit(rows, _y + 5)
    assert prune_forest(whole, rows, _y + 5, k=5, policy="kappa").score(rows, _y + 5) > 0.9


def test_a_bad_argument_is_named(model):
    for pattern, arguments in [
        ("^k=31 .* 30", (model, *TUNE, 31)),
        ("^y must be shaped", (model, TUNE[0], y)),
        ("^y holds '?0", (model, TUNE[0], np.zeros(300, int))),
        ("feature names", (model, TUNE[0].iloc[:, ::-1], TUNE[1])),
        ("^model .* GradientBoostingClassifier", (GradientBoostingClassifier(), *TUNE)),
    ]:
        with pytest.raises(ValueError, match=pattern):
            prune_forest(*arguments)
    with pytest.raises(NotFittedError):
        prune_forest(clone(model), *TUNE)
