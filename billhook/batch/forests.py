"""Prunes a fitted scikit-learn forest or AdaBoost model."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.ensemble import AdaBoostClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data

from billhook.arrays import Doubles, Ints
from billhook.errors import ConfigError
from billhook.policies.checks import check_names
from billhook.policies.pruning import prune


def prune_forest(
    model: Any,
    X: Any,
    y: ArrayLike,
    k: int = 25,
    *,
    objective: str = "paper",
    **options: Any,
) -> Any:
    """Return a copy of `model` that keeps the k members that do best together on `X` and `y`.

    `model` is a fitted random forest, extra-trees or AdaBoost classifier, or a pipeline that
    ends in one. The copy is of the same class and needs only scikit-learn. Its members vote with
    equal weights, as the objective assumes, and `kept_` holds their places in the original.
    `options` are those of `billhook.prune`: policy, solver, weights and seed.

    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> forest = RandomForestClassifier(30, random_state=0).fit(X[::2], y[::2])
    >>> len(prune_forest(forest, X[1::2], y[1::2], k=7).estimators_)
    7
    """
    if isinstance(model, Pipeline):
        rows = model[:-1].transform(X) if len(model) > 1 else X
        last = prune_forest(model[-1], rows, y, k, objective=objective, **options)
        smaller = copy.copy(model)
        smaller.steps = [*copy.deepcopy(model.steps[:-1]), (model.steps[-1][0], last)]
        return smaller
    _check_model(model)
    X = validate_data(model, X, reset=False, accept_sparse="csr", ensure_all_finite="allow-nan")
    truth = _class_numbers(model, check_names("y", y, (X.shape[0],)))
    votes = _votes(model, X)
    errors = (
        _residuals(model, X, votes, truth) if objective == "residual" else votes != truth[:, None]
    )
    chosen = prune(errors, k, objective=objective, labels=truth, votes=votes, **options)
    return _keep(model, chosen.members)


def _check_model(model: Any) -> None:
    if not isinstance(model, RandomForestClassifier | ExtraTreesClassifier | AdaBoostClassifier):
        raise ConfigError(
            "model must be a RandomForestClassifier, ExtraTreesClassifier or AdaBoostClassifier, "
            f"not {type(model).__name__}; give any other ensemble's errors to billhook.prune"
        )
    check_is_fitted(model)
    if getattr(model, "n_outputs_", 1) > 1:
        raise ConfigError(f"model must predict one label, not {model.n_outputs_}")


def _class_numbers(model: Any, y: NDArray[Any]) -> Ints:
    numbers = {label: number for number, label in enumerate(model.classes_.tolist())}
    try:
        return np.array([numbers[label] for label in y.tolist()])
    except KeyError as error:
        raise ConfigError(f"y holds {error}, which is not among the model's classes") from None


def _votes(model: Any, X: Any) -> Ints:
    votes = np.column_stack([member.predict(X) for member in model.estimators_])
    # AdaBoost's members answer with labels, and a forest's with their places in `classes_`.
    if isinstance(model, AdaBoostClassifier):
        return np.searchsorted(model.classes_, votes)
    return votes.astype(np.int64)


def _residuals(model: Any, X: Any, votes: Ints, truth: Ints) -> Doubles:
    certain = np.eye(len(model.classes_))
    # AdaBoost counts votes, where a forest averages probabilities.
    if isinstance(model, AdaBoostClassifier):
        said = certain[votes]
    else:
        said = np.stack([member.predict_proba(X) for member in model.estimators_], axis=1)
    return said - certain[truth][:, None]


def _keep(model: Any, members: Ints) -> Any:
    smaller = copy.copy(model)
    smaller.estimators_ = [model.estimators_[member] for member in members]
    smaller.n_estimators = len(members)
    smaller.kept_ = members
    if isinstance(model, AdaBoostClassifier):
        smaller.estimator_weights_ = np.ones(len(members))
        smaller.estimator_errors_ = model.estimator_errors_[members]
    # These describe the whole forest.
    for stale in ("oob_score_", "oob_decision_function_"):
        vars(smaller).pop(stale, None)
    return copy.deepcopy(smaller)
