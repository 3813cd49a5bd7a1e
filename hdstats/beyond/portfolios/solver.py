"""Minimizes w'Cw + lambda J(w), for a sorted-L1 norm J, within bounds and under linear constraints."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdstats._core.allocation import BoundedNorm, alternate
from hdstats._typing import Floats
from hdstats.beyond.inputs import ROUNDING

MOST_ROUNDS = 2000
_STEPS = 25  # in a round


@dataclass(frozen=True)
class Allocation:
    lam: float
    weights: Floats
    subgradient: Floats  # of the penalty and the bounds, at the weights
    rho: float  # the step size that the solver ended with
    violation: float


@dataclass(frozen=True)
class Constraints:
    """lower <= w <= upper, sum(w) = 1, and means @ w >= target if there is one."""

    lower: Floats
    upper: Floats
    means: Floats | None
    target: float | None

    def check_feasible(self, names: tuple[str, ...]) -> None:
        if (crossed := (self.lower > self.upper) | np.isposinf(self.lower) | np.isneginf(self.upper)).any():
            at = crossed.argmax()
            raise ValueError(
                f"The constraints are infeasible: {names[at]!r} must lie between {self.lower[at]:g} and "
                f"{self.upper[at]:g}."
            )
        if not self.lower.sum() - 1e-12 <= 1 <= self.upper.sum() + 1e-12:
            raise ValueError(
                f"The constraints are infeasible: the weights must sum to 1, but the bounds allow only sums from "
                f"{self.lower.sum():g} to {self.upper.sum():g}. Widen them."
            )
        if self.means is not None and self.target is not None:
            highest = self._highest_return(self.means)
            if self.target > highest + 1e-12 * np.abs(self.means).max():
                raise ValueError(
                    f"The constraints are infeasible: target_return is {self.target:g}, but no portfolio within the "
                    f"bounds has a mean above {highest:g}. Lower it, or widen the bounds."
                )

    def _highest_return(self, means: Floats) -> float:
        """By duality, the least over v of v + the most that (means - v) @ w can be in the box. Some mean attains it."""
        gains = means - means[:, None]
        held = np.where(gains > 0, self.upper, np.where(gains < 0, self.lower, 0))
        return float((means + (gains * held).sum(axis=1)).min())


class _Plane:
    """The variance on the affine set `normals @ w = values`, along its principal axes. The normals are orthonormal."""

    def __init__(self, covariance: Floats, normals: Floats, values: Floats) -> None:
        self.normals, self.values, self.origin = normals, values, values @ normals
        self.curvatures, vectors = np.linalg.eigh(2 * self.project(self.project(covariance).T))
        self.curvatures = np.maximum(self.curvatures, 0)
        self.axes = np.asfortranarray(self.project(vectors))
        self.slope = 2 * (covariance @ self.origin) @ self.axes

    def project(self, x: Floats) -> Floats:
        return x - self.normals.T @ (self.normals @ x)


class PortfolioProblem:
    """It works in units of the mean variance, so that the returns' own units change nothing."""

    def __init__(self, covariance: Floats, sequence: Floats, constraints: Constraints) -> None:
        self._unit = float(np.diag(covariance).mean()) or 1.0
        self._covariance, self._constraints = covariance / self._unit, constraints
        self._norm = BoundedNorm(sequence, constraints.lower, constraints.upper)
        self._even = np.full(len(covariance), len(covariance) ** -0.5)
        self._budget = _Plane(self._covariance, self._even[None], self._even[:1])

    @property
    def is_singular(self) -> bool:
        """Whether some trade of no net cost has no variance."""
        return bool(self._budget.curvatures[1] <= ROUNDING)

    def solve(self, lam: float, start: Allocation | None, tol: float) -> Allocation:
        means, target = self._constraints.means, self._constraints.target
        free = self._solve_on(self._budget, lam, start, tol)
        if means is None or target is None or means @ free.weights >= target or np.ptp(means) == 0:
            return free
        return self._solve_on(self._frontier, lam, start or free, tol)  # by convexity, the target then binds

    @cached_property
    def _frontier(self) -> _Plane:
        means, target = self._constraints.means, self._constraints.target
        assert means is not None
        assert target is not None
        centred = means - means.mean()
        length = np.linalg.norm(centred)
        values = np.array([self._even[0], (target - means.mean()) / length])
        return _Plane(self._covariance, np.array([self._even, centred / length]), values)

    def _solve_on(self, plane: _Plane, lam: float, start: Allocation | None, tol: float) -> Allocation:
        weights, subgradient, rho = self._even**2, np.zeros(len(self._even)), 1.0
        if start is not None:
            weights, subgradient, rho = start.weights.copy(), start.subgradient.copy(), start.rho
        quadratic, review = (plane.axes, plane.curvatures, plane.origin, plane.slope), 1
        for count in range(1, MOST_ROUNDS + 1):
            dual, primal = alternate(self._norm, lam / self._unit, *quadratic, weights, subgradient, rho, _STEPS)
            stationarity = np.abs(plane.project(2 * self._covariance @ weights + subgradient)).max()
            feasibility = np.abs(plane.normals @ weights - plane.values).max() / self._even[0]
            violation = float(max(stationarity / max(1, lam / self._unit), feasibility))
            if violation <= tol:
                break
            if count == review:  # balance the two residuals, ever more rarely so that the iteration settles
                review += 1 + count // 4
                balance = np.clip((dual + 1e-300) / (rho * primal + 1e-300), 0.04, 25) ** 0.5
                rho = float(np.clip(rho * balance, 1e-8, 1e8))
        return Allocation(lam, weights + 0.0, subgradient, rho, violation)
