"""scikit-learn estimators, for pipelines and searches. ``import hdstats`` does not load this module."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, fields, is_dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hdstats._typing import Floats, Mask
from hdstats.likelihoods.glm.response import RareClassError
from hdstats.models import GLM, LM, LMM, Model, Multinomial
from hdstats.penalties import Penalty, as_penalty
from hdstats.results import AveragedResult, Result
from hdstats.tuning import CrossValidation, Rule, as_rule

__all__ = ["PenalizedClassifier", "PenalizedRegressor"]

_NESTED: dict[str, Any] = {"penalty": as_penalty, "select": as_rule}


class _SparseModelName(str):
    """`SelectFromModel` keeps the coefficients that are not 0 only if it finds "Lasso" in the class's name.

    Otherwise it keeps those above their mean size, which of an empty model is all. It has no tag or other hook.
    """

    def __contains__(self, part: object) -> bool:
        return part == "Lasso" or super().__contains__(part)  # type: ignore[operator]


@dataclass(eq=False, repr=False)
class _Penalized(SelectorMixin, BaseEstimator):
    """The parameters that both estimators share, and their translation for a model."""

    penalty: str | Penalty | None = "auto"
    _: KW_ONLY
    lam: float | None = None
    select: str | Rule | None = None
    unpenalized: Any = None
    penalty_weights: Any = None
    fit_intercept: bool = True
    standardize: bool = True
    weighting: str = "auto"
    tol: float | None = None
    seed: int = 0

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__name__ = _SparseModelName(cls.__name__)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, also the settings of a penalty or rule object, such as ``penalty__l1_ratio``."""
        params = super().get_params(deep)
        for name in _NESTED if deep else ():
            if is_dataclass(owner := params.get(name)):
                params |= {f"{name}__{each.name}": getattr(owner, each.name) for each in fields(owner)}
        return params

    def set_params(self, **params: Any) -> Self:
        """Penalties and rules are immutable, so a setting such as ``penalty__l1_ratio`` makes a new one."""
        nested = {key: params.pop(key) for key in list(params) if key.startswith(("penalty__", "select__"))}
        super().set_params(**params)
        for name, read in _NESTED.items():
            if settings := {key.partition("__")[2]: nested[key] for key in nested if key.startswith(name)}:
                given = getattr(self, name)
                owner: Any = None if given in (None, "auto") else read(given)
                known = [each.name for each in fields(owner)] if is_dataclass(owner) else []
                if unknown := [key for key in settings if key not in known]:
                    raise ValueError(f"{name}={given!r} has no setting {unknown[0]!r}. Its settings are {known}.")
                setattr(self, name, replace(owner, **settings))
        return self

    def transform(self, X: Any) -> Floats:
        """The columns of `get_support`. There may be none."""
        return self._read_new(X)[:, self.get_support()]

    def _get_support_mask(self) -> Mask:
        """The columns in the model: those selected, and the unpenalized ones.

        An average may use every column, so its lasso selects for it.
        """
        check_is_fitted(self)
        result = self.result_.members["Lasso"] if isinstance(self.result_, AveragedResult) else self.result_
        return np.count_nonzero(self._coefficients(result)[1], axis=0) > 0

    @property
    def _averages(self) -> bool:
        return self.penalty == "auto" and self.lam is None and self.select is None

    def _fit_model(self, model: Model[Any], select: str | Rule | None) -> Result:
        if not self._averages:
            return model.fit(self.lam, select=select, tol=self.tol, seed=self.seed)
        # Whole numbers are often class weights or a bootstrap's counts. Such a row must not help to predict itself.
        sample = model.problem.sample
        has_repeats = sample.units is None and sample.nobs > sample.n_rows >= CrossValidation.folds
        if select is None and self.weighting == "auto" and has_repeats:
            select = CrossValidation(groups=np.arange(sample.n_rows))
        return model.fit(goal="predict", select=select, tol=self.tol, seed=self.seed)

    def _read_training(self, X: Any, y: Any, **checks: Any) -> tuple[Any, np.ndarray]:
        # Results keep X, so it must be ours.
        X, y = validate_data(self, X, y, dtype=np.float64, copy=True, ensure_min_samples=2, **checks)
        names = getattr(self, "feature_names_in_", None)
        return X if names is None else pd.DataFrame(X, columns=names, copy=False), y

    def _read_new(self, X: Any) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def _options(self, weights: Floats | None) -> dict[str, Any]:
        if self.weighting not in ("auto", "frequency", "precision"):
            raise ValueError(f"weighting must be 'auto', 'frequency' or 'precision', not {self.weighting!r}.")
        are_counts = self.weighting == "auto" and weights is not None and (weights == np.rint(weights)).all()
        repeats = self.weighting == "frequency" or are_counts
        return {
            **({} if self.penalty == "auto" else {"penalty": self.penalty}),
            "unpenalized": self.unpenalized,
            "penalty_weights": self.penalty_weights,
            "intercept": self.fit_intercept,
            "standardize": self.standardize,
            "freq_weights" if repeats else "weights": weights,
        }

    def _coefficients(self, result: Result) -> tuple[Floats, Floats]:
        """The intercepts and slopes, with a row for each of three or more classes. Those sum to 0 over the classes."""
        rows = result.params.to_numpy(copy=True).reshape(self.n_features_in_ + self.fit_intercept, -1).T
        if len(rows) > 1:
            rows = np.vstack([np.zeros(rows.shape[1]), rows])
            rows -= rows.mean(axis=0)
        return (rows[:, 0], rows[:, 1:]) if self.fit_intercept else (np.zeros(len(rows)), rows)


class PenalizedRegressor(RegressorMixin, _Penalized):
    """A penalized linear model, or with ``groups`` a linear mixed model with a random intercept.

    Parameters
    ----------
    penalty : str, hdstats.penalties.Penalty or None
        "auto" gives ``fit(goal="predict")``, an average of cross-validated sparse and dense fits; or, beside
        `lam` or `select`, the models' default penalty. None gives an ordinary fit.
    lam : float, optional
        The penalty's level, on glmnet's scale. By default `select` chooses it.
    select : str or hdstats.tuning.Rule, optional
        As in a model's ``fit``: by default "ebic", or the penalty's own rule.
    unpenalized : list of str or int, optional
        Names or positions of the columns that are always in the model.
    penalty_weights : dict or array_like, optional
        Multipliers of lambda, by name or one for each column.
    fit_intercept, standardize : bool
    weighting : {"auto", "frequency", "precision"}
        Whether ``sample_weight`` repeats rows or gives their precisions. "auto" takes whole numbers as repeats,
        but the default average then keeps a row's repeats in one fold.
    tol : float, optional
        The KKT violation allowed, as a fraction of the lasso's largest lambda.
    seed : int
        For cross-validation's folds.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_, lam_ : float
        An average has no single lambda, so its `lam_` is NaN.
    result_ : Result
        The fit itself, with ``summary()`` and the rest.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 200))
    >>> PenalizedRegressor(select="ebic").fit(X, 3 * X[:, 7] + np.sin(np.arange(60))).coef_.nonzero()
    (array([7]),)
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit, with a random intercept for each of ``groups`` if given. Rows are matched by position."""
        X, y = self._read_training(X, y, y_numeric=True)
        options = self._options(_read_weights(sample_weight, y))
        model = LM(y, X, **options) if groups is None else LMM(y, X, _read_groups(groups, y), **options)
        self.result_ = self._fit_model(model, self.select)
        intercepts, slopes = self._coefficients(self.result_)
        self.intercept_, self.coef_ = float(intercepts[0]), slopes[0]
        self.lam_, self._is_mixed = self.result_.lam, groups is not None
        return self

    def predict(self, X: Any, groups: Any = None) -> Floats:
        """The population's mean, plus the random intercept of each of ``groups`` that the fit has seen."""
        X = self._read_new(X)
        if groups is None:
            return X @ self.coef_ + self.intercept_
        if not self._is_mixed:
            raise ValueError("The model was fitted without groups, so it has no random intercepts. Leave them out.")
        return self.result_.predict(X, groups=_read_groups(groups, X)).to_numpy(copy=True)


class PenalizedClassifier(ClassifierMixin, _Penalized):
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
        weights = _read_weights(sample_weight, y)
        classes = np.unique(y if weights is None else y[weights > 0])
        if len(classes) == 1:
            raise ValueError(f"y has only one class ({classes.tolist()[0]!r}). A classifier needs two or more.")
        select = self.select if groups is None else self._grouped_rule(_read_groups(groups, y))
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


def _read_weights(sample_weight: Any, y: np.ndarray) -> Floats | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(y), sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != y.shape:
        raise ValueError(f"sample_weight must have shape {y.shape}, one number for each row, not {weights.shape}.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must be 0 or more, but has {weights.min():g}.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least one row needs a weight.")
    return weights


def _read_groups(groups: Any, rows: np.ndarray) -> np.ndarray:
    check_consistent_length(groups, rows)
    return np.asarray(groups, dtype=object if isinstance(groups, list | tuple) else None)
