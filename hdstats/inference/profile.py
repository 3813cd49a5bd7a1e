"""Profile-likelihood limits: the extremes of a quantity over the parameters that a likelihood-ratio test accepts."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from hdstats._typing import Floats
from hdstats.engine.quasi_newton import Objective, differenced

_STEP = 1e-5
_LEAST_CURVATURE = 0.25  # so that a unit step is short even where the likelihood is flat


class LikelihoodRegion:
    """Where a negative log-likelihood is within half a chi-squared quantile on 1 df of its minimum.

    The search works in z, for which the Hessian at the minimum is I. A root of a variance is stationary at 0, so it
    starts a little way along `inward`, a direction in which the variances grow.
    """

    def __init__(self, objective: Objective, minimum: Floats, inward: Floats, alpha: float) -> None:
        hessian = differenced(objective, minimum, range(len(minimum)))
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        self.objective, self.minimum = objective, minimum
        self.axes = axes / np.sqrt(np.maximum(curvatures, _LEAST_CURVATURE))
        self.radius = -special.ndtri(alpha / 2)
        self.level = objective(minimum)[0] + self.radius**2 / 2
        self.start = np.linalg.solve(self.axes, inward)
        self.start *= self.radius / 3 / np.linalg.norm(self.start)

    def limit(self, quantity: Callable[[Floats], float], sign: int) -> float:
        """The greatest value for a sign of 1, and the least for -1. NaN if the search fails."""
        from scipy.optimize import minimize  # slow to import

        def at(z: Floats) -> float:
            return quantity(self.minimum + self.axes @ z)

        def slope(z: Floats) -> Floats:
            return np.array([at(z + step) - at(z - step) for step in _STEP * np.eye(len(z))]) / (2 * _STEP)

        @lru_cache(maxsize=1)
        def slack(*z: float) -> tuple[float, Floats]:
            value, gradient = self.objective(self.minimum + self.axes @ z)
            return self.level - value, -gradient @ self.axes

        first, unit = at(self.start), np.linalg.norm(slope(self.start))

        def loss(z: Floats) -> tuple[float, Floats]:
            """A monotone function of the quantity, which grows slowly enough for a far limit to be reached safely."""
            change = (at(z) - first) / unit
            return -sign * np.arcsinh(change), -sign * slope(z) / unit / np.hypot(1, change)

        inside = {"type": "ineq", "fun": lambda z: slack(*z)[0], "jac": lambda z: slack(*z)[1]}
        with np.errstate(all="ignore"):
            options = {"ftol": 1e-9, "maxiter": 200}
            found = minimize(loss, self.start, jac=True, method="SLSQP", constraints=inside, options=options)
        return at(found.x) if found.success else np.nan
