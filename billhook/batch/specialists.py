"""Greedy Data Labeling (Turinsky and Grossman) as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from billhook.arrays import Bools, Doubles, Floats, Ints
from billhook.batch.columns import Columns
from billhook.errors import ConfigError
from billhook.policies import checks, gdl, routers

MAX_SPECIALISTS = 1_000


class Specialists(ClassifierMixin, BaseEstimator):
    """One model for each subset of the rows, and a router that picks which of them answers.

    Fitting moves rows that their own specialist gets wrong to one that gets them right.

    Parameters
    ----------
    budget : the largest share of the rows that may move (the paper's lambda). 0 moves nothing.
    specialists : how many subsets to cut when `fit` is given no `groups`.
    router : "neighbour", "tree" or "bayes"; or "vote", the baseline in which all answer.
    meta_sample : the share of each subset that the router learns from (the paper's mu).
    moves : "gdl", or "random", the baseline that mixes the subsets blindly.
    estimator : the classifier to clone for each subset. By default, a decision tree.
    seed : seeds every random choice.

    Attributes
    ----------
    groups_ : the name of each specialist.
    colours_ : for each training row, the index of the specialist that it ended in.
    moved_ : the share of the rows that ended outside the subset they started in.
    traffic_ : moves as a share of the rows; a row that moves twice counts twice.
    n_iter_ : rounds in which rows moved.

    >>> frame = pd.DataFrame({"site": list("aaaabbbb"), "load": [1, 2, 8, 9] * 2})
    >>> faults = ["no", "no", "yes", "yes", "yes", "yes", "no", "no"]
    >>> system = Specialists().fit(frame, faults, groups=frame["site"])
    >>> system.predict(pd.DataFrame({"site": ["a", "b"], "load": [7, 7]})).tolist()
    ['yes', 'no']
    """

    def __init__(
        self,
        budget: float = 0.4,
        *,
        specialists: int = 3,
        router: str = "neighbour",
        meta_sample: float = 1.0,
        moves: str = "gdl",
        estimator: Any = None,
        seed: int = 0,
    ) -> None:
        self.budget = budget
        self.specialists = specialists
        self.router = router
        self.meta_sample = meta_sample
        self.moves = moves
        self.estimator = estimator
        self.seed = seed

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from `X` and `y`, each row starting in the subset that `groups` names.

        Without `groups`, rows are sorted by the most informative column and cut into equal parts.
        """
        self._check_parameters()
        frame = self._frame(X, reset=True)
        y = column_or_1d(y, warn=True)
        checks.check_names("y", y, (len(frame),))
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        self.columns_ = Columns.fit(frame)
        codes = self.columns_.codes(frame)
        table = self.columns_.spread(codes)
        rng = np.random.default_rng(self.seed)
        if groups is None:
            groups = gdl.sorted_colours(codes, labels, self.specialists, rng)
        start, self.groups_ = pd.factorize(
            checks.check_names("groups", groups, (len(frame),)), sort=True
        )
        if len(self.groups_) > MAX_SPECIALISTS:
            raise ConfigError(
                f"groups has {len(self.groups_):,} values; the limit is {MAX_SPECIALISTS:,}"
            )
        self._reallocate(table, labels, start, rng)
        self.moved_ = float((self.colours_ != start).mean())
        self.router_ = None if self.router == "vote" else self._fit_router(table, rng)
        return self

    def predict_proba(self, X: Any) -> Doubles:
        """Return (rows, classes): the chosen specialist's probabilities, or the mean of all."""
        check_is_fitted(self)
        table = self.columns_.spread(self.columns_.codes(self._frame(X, reset=False)))
        if self.router_ is None:
            voices = np.ones((len(table), len(self.groups_)), dtype=np.bool_)
        else:
            chosen = self.router_.shares(table).argmax(axis=1)
            voices = chosen[:, None] == np.arange(len(self.groups_))
        total = np.zeros((len(table), len(self.classes_)))
        for model, asked in zip(self.estimators_, voices.T, strict=True):
            if asked.any():
                total[np.ix_(asked, model.classes_)] += _probabilities(model, table[asked])
        return total / total.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _check_parameters(self) -> None:
        checks.check_share("budget", self.budget)
        checks.check_share("meta_sample", self.meta_sample)
        checks.check_whole("specialists", self.specialists, 1, MAX_SPECIALISTS)
        checks.check_whole("seed", self.seed, 0)
        checks.check_choice("router", self.router, [*routers.ROUTERS, "vote"])
        checks.check_choice("moves", self.moves, ["gdl", "random"])

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):
            X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        elif X.empty:
            raise ConfigError(f"X must have at least one row and one column, not {X.shape}")
        validate_data(self, X, reset=reset, skip_check_array=True)
        return pd.DataFrame(X)

    def _reallocate(
        self, table: Floats, labels: Ints, start: Ints, rng: np.random.Generator
    ) -> None:
        count = len(self.groups_)
        self.colours_, self.traffic_, self.n_iter_ = start, 0.0, 0
        self.estimators_ = [self._train(table, labels, start == colour) for colour in range(count)]
        if self.moves == "random":
            self._move(table, labels, gdl.mix_rows(start, count, self.budget, rng))
            return
        for batch in gdl.batch_sizes(len(table), self.budget):
            wrong = np.column_stack([model.predict(table) != labels for model in self.estimators_])
            if not self._move(table, labels, gdl.move_rows(wrong * 1.0, self.colours_, batch, rng)):
                break

    def _move(self, table: Floats, labels: Ints, colours: Ints) -> bool:
        """Adopt `colours`, and train the specialists that they touch. False if no row moves."""
        moving = colours != self.colours_
        if not moving.any():
            return False
        # One that has lost every row keeps its last model. No router will pick it.
        for colour in np.intersect1d(np.union1d(colours[moving], self.colours_[moving]), colours):
            self.estimators_[colour] = self._train(table, labels, colours == colour)
        self.colours_ = colours
        self.traffic_ += float(moving.mean())
        self.n_iter_ += 1
        return True

    def _train(self, table: Floats, labels: Ints, rows: Bools) -> Any:
        # A tree with leaves of one row gets all its own rows right, and GDL would move none.
        model = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2)
        # Many classifiers refuse rows of a single class, as a specialist's may well be.
        if self.estimator is not None and np.ptp(labels[rows]):
            model = clone(self.estimator)
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, self.seed % 2**32))
        return model.fit(table[rows], labels[rows])

    def _fit_router(self, table: Floats, rng: np.random.Generator) -> routers.Router:
        rows = gdl.meta_sample(self.colours_, self.meta_sample, rng)
        return routers.fit(
            self.router, table[rows], self.colours_[rows], self.seed, len(self.groups_)
        )


def _probabilities(model: Any, table: Floats) -> Doubles:
    if hasattr(model, "predict_proba"):
        return model.predict_proba(table)
    return model.predict(table)[:, None] == model.classes_
