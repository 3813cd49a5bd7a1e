"""The estimator for times to an event, with scikit-survival's conventions."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from hdstats._typing import Floats
from hdstats.likelihoods.cox.concordance import pairs_in_order
from hdstats.likelihoods.cox.response import Survival
from hdstats.likelihoods.cox.risk_sets import RiskSets, Ties
from hdstats.models import Cox
from hdstats.results import Result
from hdstats.sklearn.base import PenalizedEstimator, read_groups, read_weights


@dataclass(frozen=True, eq=False)
class StepFunction:
    """It is `start` before the times `x`, has the values `y` from each of them on, and is NaN after the last."""

    x: Floats
    y: Floats
    start: float

    def __call__(self, times: Any) -> Floats:
        values = np.append(self.start, self.y)[np.searchsorted(self.x, times, "right")]
        return np.where(np.greater(times, self.x[-1]), np.nan, values)[()]


@dataclass(eq=False, repr=False)
class PenalizedCox(PenalizedEstimator):
    """A penalized Cox model, or with ``groups`` one with a frailty for each group.

    `y` is a structured array, as from scikit-survival's ``Surv.from_arrays``: a boolean field for the event, then
    the time. The other parameters are those of `PenalizedRegressor`; `fit_intercept` has no effect.

    Parameters
    ----------
    ties : {"efron", "breslow"}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    lam_ : float
    unique_times_ : ndarray
        The training rows' times, at which survival functions are given.
    result_ : Result

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 200))
    >>> time = rng.exponential(np.exp(-X[:, 7]))
    >>> y = np.rec.fromarrays([time < 2, time.clip(max=2)], names="event,time")
    >>> PenalizedCox(select="ebic").fit(X, y).coef_.nonzero()
    (array([7]),)
    """

    _: KW_ONLY
    ties: Ties = "efron"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit, with a frailty for each of ``groups`` if given. Rows are matched by position."""
        event, time = _read_outcomes(y)
        X, time = self._read_training(X, time, y_numeric=True)
        weights, groups = read_weights(sample_weight, time), None if groups is None else read_groups(groups, time)
        options = {name: value for name, value in self._options(weights).items() if name != "intercept"}
        self.result_ = self._fit_model(Cox(time, event, X, groups=groups, ties=self.ties, **options), self.select)
        self.coef_, self.lam_ = self.result_.params.to_numpy(copy=True), self.result_.lam
        self.unique_times_ = np.unique(time if weights is None else time[weights > 0])
        return self

    def predict(self, X: Any) -> Floats:
        """The risk score X beta: the higher, the earlier the event."""
        return self._read_new(X) @ self.coef_

    def predict_survival_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """A function of time for each row; or with `return_array`, their values at `unique_times_`."""
        values = self.result_.predict_survival(self._read_new(X), self.unique_times_, population=True).to_numpy(
            copy=True
        )
        return values if return_array else np.array([StepFunction(self.unique_times_, each, 1) for each in values])

    def predict_cumulative_hazard_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """Likewise, the negative logarithms of those."""
        with np.errstate(divide="ignore"):
            values = -np.log(self.predict_survival_function(X, return_array=True))
        return values if return_array else np.array([StepFunction(self.unique_times_, each, 0) for each in values])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance of the risk scores."""
        (event, time), risks = _read_outcomes(y), self.predict(X)
        if len(time) != len(risks):
            raise ValueError(f"X has {len(risks)} rows, but y has {len(time)}.")
        ones, weights = np.ones(len(time)), read_weights(sample_weight, time)
        sets = RiskSets.of(Survival("", time, event=1.0 * event), ones if weights is None else weights, ones, "breslow")
        concordant, pairs = pairs_in_order(risks, sets)
        if not pairs.any():
            raise ValueError("No row outlasts an event, so there is no concordance.")
        return float(concordant.sum() / pairs.sum())

    def _coefficients(self, result: Result) -> tuple[Floats, Floats]:
        return np.zeros(1), result.params.to_numpy()[None]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _read_outcomes(y: Any) -> tuple[np.ndarray, Floats]:
    y = np.asarray(y)
    names = list(y.dtype.names or ())
    if y.ndim != 1 or len(names) != 2 or y.dtype[0].kind != "b" or y.dtype[1].kind not in "iuf":
        raise ValueError(
            "y must be a structured array with two fields: a boolean for the event, then the time. Make it with "
            "np.rec.fromarrays([event, time], names='event,time'), or with scikit-survival's Surv.from_arrays."
        )
    if not np.isfinite(time := y[names[1]].astype(np.float64)).all():
        raise ValueError("y has times that are missing or infinite.")
    return np.array(y[names[0]]), time
