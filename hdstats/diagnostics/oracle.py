"""What theory promises of the lasso's error under normal noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hdstats._checks import check_number
from hdstats._parallel import computation
from hdstats._typing import Floats
from hdstats.diagnostics.arguments import read_coefficients, read_design
from hdstats.diagnostics.cone import Cone
from hdstats.diagnostics.records import Condition
from hdstats.diagnostics.span import squared_lengths


@dataclass(frozen=True)
class OracleBounds:
    """Bounds on the error h of the lasso at `lam`, which hold together with at least this `probability`.

    Attributes
    ----------
    lam, probability : float
    slow : float
        ``3 lam |beta|_1``, which bounds ``|X h|^2 / n`` on any design.
    fast : float
        ``16 lam^2 s / phi^2``, which bounds ``|X h|^2 / n + 2 lam |h|_1``. It is infinite if phi^2 may be 0.
    compatibility : Condition
        phi^2, whose lower bound is used.
    """

    lam: float
    probability: float
    slow: float
    fast: float
    compatibility: Condition

    @property
    def prediction_error(self) -> float:
        """The better bound on ``|X h|^2 / n``."""
        return min(self.slow, self.fast)

    @property
    def l1_error(self) -> float:
        """The bound on ``|h|_1``."""
        return self.fast / (2 * self.lam)


@dataclass(frozen=True)
class BetaMin:
    """Whether the signals are large enough for the lasso at `lam` to keep them all, with their signs.

    Attributes
    ----------
    value : float
        The smallest magnitude of a signal.
    holds : bool
        Whether it exceeds `threshold`. That is sufficient with this `probability`, but far from necessary.
    threshold : float
        ``1.5 lam min(s / phi^2, sqrt(s) / kappa^2)``, from the lower bounds on the compatibility constant and the
        restricted eigenvalue.
    rate : float
        ``sigma sqrt(s log(p) / n) / phi^2``: the usual order of magnitude, which promises nothing.
    lam, probability : float
    """

    value: float
    holds: bool
    threshold: float
    rate: float
    lam: float
    probability: float


@computation()
def oracle_bounds(X: Any, beta: Any, sigma: float = 1.0, *, t: float = 3.0) -> OracleBounds:
    """Bound the errors of a lasso that is fitted to these columns without an intercept or standardization.

    Parameters
    ----------
    X : array_like or DataFrame
    beta : array_like, Series or dict
        The true coefficients, not all 0.
    sigma : float
        The standard deviation of the independent normal errors.
    t : float
        The bounds hold with probability at least ``1 - 2 exp(-t^2 / 2)`` at
        ``lam = 2 sigma sqrt((t^2 + 2 log p) / n)``, times the largest root mean square of a column.
    """
    X, beta, lam, probability = _setting(X, beta, sigma, t)
    constant = Cone(X, np.flatnonzero(beta)).compatibility
    fast = _divided(16 * lam**2 * np.count_nonzero(beta), constant)
    return OracleBounds(lam, probability, float(3 * lam * np.abs(beta).sum()), fast, constant)


@computation()
def beta_min(X: Any, beta: Any, sigma: float = 1.0, *, t: float = 3.0) -> BetaMin:
    """Compare the smallest signal with a bound on the lasso's error in any signal.

    Parameters
    ----------
    X, beta, sigma, t
        As in `oracle_bounds`.
    """
    X, beta, lam, probability = _setting(X, beta, sigma, t)
    (n, p), support = X.shape, np.flatnonzero(beta)
    cone, s, smallest = Cone(X, support), len(support), float(np.abs(beta[support]).min())
    # While no column's product with the noise exceeds lam / 2, optimality gives |X h|^2 / n <= 1.5 lam |h_S|_1.
    threshold = 1.5 * lam * min(_divided(s, cone.compatibility), _divided(s**0.5, cone.restricted_eigenvalue))
    rate = _divided(sigma * _largest_rms(X) * np.sqrt(s * np.log(p) / n), cone.compatibility)
    return BetaMin(smallest, smallest > threshold, threshold, rate, lam, probability)


def _setting(X: Any, beta: Any, sigma: float, t: float) -> tuple[Floats, Floats, float, float]:
    sigma, t = check_number("sigma", sigma, above=0), check_number("t", t, above=0)
    X, names = read_design(X)
    beta = read_coefficients(beta, names)
    if not (beta.any() and X.any()):
        raise ValueError(f"{'X' if beta.any() else 'beta'} is all 0, which leaves no signal to bound the error of.")
    lam = 2 * sigma * _largest_rms(X) * np.sqrt((t**2 + 2 * np.log(len(names))) / len(X))
    return X, beta, float(lam), max(float(1 - 2 * np.exp(-(t**2) / 2)), 0.0)


def _largest_rms(X: Floats) -> float:
    return float(np.sqrt(squared_lengths(X).max() / len(X)))


def _divided(numerator: float, constant: Condition) -> float:
    return float(numerator / constant.lower) if constant.lower > 0 else np.inf
