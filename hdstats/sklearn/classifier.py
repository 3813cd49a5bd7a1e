"""The estimator for classes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from hdstats._typing import Floats
from hdstats.likelihoods.glm.response import RareClassError
from hdstats.models import GLM, Model, Multinomial
from hdstats.results import Result
from hdstats.sklearn.base import PenalizedEstimator, read_groups, read_weights
from hdstats.tuning import CrossValidation, Rule, as_rule


class PenalizedClassifier(ClassifierMixin, PenalizedEstimator):
    """Penalized logistic regression: binary for two classes, and for more `hdstats.Multinomial`.

    The parameters are those of `PenalizedRegressor`. Beside `lam` or `select`, the penalty "auto" is the lasso, whose
    estimates stay finite where the classes can be separated.

    Attributes
    ----------
    classes_ : ndarray
        The labels of the rows that have weight, sorted.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        With three or more classes, a column is in use for all or for none, and its coefficients sum to 0.
    intercept_, lam_ : ndarray of shape (1,) or (n_classes,)
        All classes have the same lambda.
    result_ : Result

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 50))
    >>> y = np.where(2 * X[:, 7] + rng.logistic(size=200) > 0, "ill", "well")
    >>> PenalizedClassifier("lasso").fit(X, y).result_.selected
    ['x7']
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit. With ``groups``, lambda is chosen by cross-validation on whole groups."""
        X, y = self._read_training(X, y)
        check_classification_targets(y)
        weights = read_weights(sample_weight, y)
        classes = np.unique(y if weights is None else y[weights > 0])
        if len(classes) == 1:
            raise ValueError(f"y has only one class ({classes.tolist()[0]!r}). A classifier needs two or more.")
        select = self.select if groups is None else self._grouped_rule(read_groups(groups, y))
        options = self._options(weights)
        if len(classes) == 2:
            model: Callable[..., Model[Any]] = partial(GLM, y == classes[1], X, "binomial")
        else:  # a row without weight is left out, whatever its code
            model = partial(
                Multinomial, pd.Categorical.from_codes(np.searchsorted(classes, y) % len(classes), classes), X
            )
        self.classes_, self.result_ = classes, self._fit_classes(model, options, select)
        self.intercept_, self.coef_ = self._coefficients(self.result_)
        self.lam_ = np.full(len(self.coef_), self.result_.lam)
        return self

    def decision_function(self, X: Any) -> Floats:
        """The log odds of the second class, or of each class against the geometric mean of all."""
        scores = self._read_new(X) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return expit(np.column_stack([-scores, scores]))
        return softmax(scores, axis=1)

    def _fit_classes(
        self, model: Callable[..., Model[Any]], options: dict[str, Any], select: str | Rule | None
    ) -> Result:
        """A class with one independent row cannot be cross-validated. By default the lasso's own rule then serves."""
        if self._averages:
            with suppress(RareClassError):
                return self._fit_model(model(**options), select)
        return model(**{"penalty": "lasso"} | options).fit(self.lam, select=select, tol=self.tol, seed=self.seed)

    def _grouped_rule(self, groups: np.ndarray) -> str | Rule | None:
        if self.lam is not None or self.penalty is None:  # nothing is tuned
            return self.select
        rule = as_rule("cv" if self.select is None else self.select)
        if not isinstance(rule, CrossValidation):
            raise ValueError(
                f"select={self.select!r} takes rows to be independent, so it cannot use groups. "
                "Use select='cv' or 'cv1se', or leave groups out."
            )
        return replace(rule, groups=pd.Series(groups))  # a Series follows the rows that have weight
