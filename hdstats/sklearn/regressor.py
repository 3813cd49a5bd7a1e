"""The estimator for a measured response."""

from typing import Any, Self

from sklearn.base import RegressorMixin

from hdstats._typing import Floats
from hdstats.models import LM, LMM
from hdstats.sklearn.base import PenalizedEstimator, read_groups, read_weights


class PenalizedRegressor(RegressorMixin, PenalizedEstimator):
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
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(60, 200))
    >>> PenalizedRegressor(select="ebic").fit(X, 3 * X[:, 7] + np.sin(np.arange(60))).coef_.nonzero()
    (array([7]),)
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit, with a random intercept for each of ``groups`` if given. Rows are matched by position."""
        X, y = self._read_training(X, y, y_numeric=True)
        options = self._options(read_weights(sample_weight, y))
        model = LM(y, X, **options) if groups is None else LMM(y, X, read_groups(groups, y), **options)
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
        return self.result_.predict(X, groups=read_groups(groups, X)).to_numpy(copy=True)
