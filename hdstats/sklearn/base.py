"""What the estimators share."""

from dataclasses import KW_ONLY, dataclass, fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from hdstats._typing import Floats, Mask
from hdstats.models import Model
from hdstats.penalties import Penalty, as_penalty
from hdstats.results import AveragedResult, Result
from hdstats.tuning import CrossValidation, Rule, as_rule

_NESTED: dict[str, Any] = {"penalty": as_penalty, "select": as_rule}


class _SparseModelName(str):
    """`SelectFromModel` keeps the coefficients that are not 0 only if it finds "Lasso" in the class's name.

    Otherwise it keeps those above their mean size, which of an empty model is all. It has no tag or other hook.
    """

    def __contains__(self, part: object) -> bool:
        return part == "Lasso" or super().__contains__(part)  # type: ignore[operator]


@dataclass(eq=False, repr=False)
class PenalizedEstimator(SelectorMixin, BaseEstimator):
    """The parameters that all estimators share, and their translation for a model."""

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


def read_weights(sample_weight: Any, y: np.ndarray) -> Floats | None:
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


def read_groups(groups: Any, rows: np.ndarray) -> np.ndarray:
    check_consistent_length(groups, rows)
    return np.asarray(groups, dtype=object if isinstance(groups, list | tuple) else None)
