"""Quantile regression."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from hdstats._core import CheckLoss, Loss, Solver
from hdstats._order import mad, quantile
from hdstats._typing import Floats
from hdstats.engine import Fit, Maximum, Method, Subspace
from hdstats.likelihoods.robust.likelihood import Robust

_FIRST_WIDTH, _LEAST_WIDTH, _NARROWING, _ROUNDS = 0.03, 1e-5, 0.4, 200
_GAP_SHARE = 0.01  # of the tolerance
_FIRST_SLACK, _GAP_SLACK = 0.3, 30  # the violation that an early round may leave, over lambda and over the last gap


@dataclass(frozen=True)
class QuantileRegression(Robust):
    """rho is the check loss over the normal density at the quantile, which gives it a mean curvature near 1.

    So the solver's objective is `lambda_unit` times the user's, and SCAD bends where it does under least squares.
    """

    q: float

    null_precision = 1e-9

    @cached_property
    def _steepness(self) -> float:
        return float(np.sqrt(2 * np.pi) * np.exp(special.ndtri(self.q) ** 2 / 2))

    @cached_property
    def _typical_root(self) -> float:
        return self._average(self.sample.precision) ** 0.5

    @cached_property
    def roots(self) -> Floats:
        """A weight multiplies its row's check loss, as a Laplace law's precision does."""
        return self.sample.precision / self._typical_root

    @property
    def held_scale(self) -> float:
        """No smaller than the solver can resolve, should the pilot fit most rows exactly."""
        return self.null_scale if self.pilot_scale is None else max(self.pilot_scale.scale, 1e-3 * self.null_scale)

    @property
    def lambda_unit(self) -> float:
        return self._steepness * self.held_scale / self._typical_root

    @property
    def criterion_basis(self) -> Hashable:
        return self.q, super().criterion_basis

    @cached_property
    def _reach(self) -> float:
        """Hall and Sheather's bandwidth, as a share of the rows on either side of the quantile."""
        z = special.ndtri(self.q)
        reach = (special.ndtri(0.975) ** 2 * 1.5 / self._steepness**2 / (2 * z**2 + 1) / self.sample.nobs) ** (1 / 3)
        return float(min(reach, 0.9 * min(self.q, 1 - self.q)))

    def test_df(self, rank: int) -> float:
        """The density rests on the rows within the bandwidth."""
        return max(self._reach * (self.sample.nobs - rank), 1)

    def scores(self, errors: Floats) -> Floats:
        """psi' is a spike at 0. Powell's normal kernel shares it among the rows; a difference of quantiles sizes it.

        The kernel's own size is too small at the median and too large in the tails.
        """
        q, freq_weights, levels = self.q, self.sample.freq_weights, (self.q - self._reach, self.q + self._reach)
        fitted = np.abs(errors) < 1e-7
        free = ~fitted if 0 < fitted.mean() < 0.25 else slice(None)  # a fit's own zeros say nothing of the density
        low, high = (quantile(errors[free], freq_weights[free], level) for level in levels)
        width = max(high - low, float(np.ptp(special.ndtri(levels))) / 2)
        slopes, kernel = q - (errors < 0), np.exp(-(np.minimum(np.abs(errors / width), 30) ** 2) / 2)
        density = kernel / self._average(kernel) * 2 * self._reach / width
        # The rows that a fit passes through have residuals of either sign, by rounding.
        return self._steepness * np.array([errors * slopes, np.where(fitted, q - 0.5, slopes), density])

    def moments(self, errors: Floats, rank: int) -> tuple[float, float]:
        return self._steepness**2 * self.q * (1 - self.q), super().moments(errors, rank)[1]

    def fits_most_rows(self, rank: int) -> bool:
        """A fit passes through a row for each of its coefficients."""
        return rank > self.sample.n_rows / 2

    def loss(self) -> CheckLoss:
        low, high = self._steepness * (self.q - 1), self._steepness * self.q
        return CheckLoss(self.response, self.counts, self.roots, self.held_scale, low, high)

    def solve(self, solver: Solver, loss: Loss, lam: float, tolerance: float) -> tuple[bool, float]:
        """The method of multipliers, which reaches the kinked loss's optimum through smooth problems.

        Each solve makes the coefficients stationary for slopes a within the loss's range. They are subgradients, and
        the fit is optimal, once the mean of rho(u) - a u vanishes. That gap counts as a violation too.
        While it is wide, the multipliers will move again, so a rough solve will do.
        """
        assert isinstance(loss, CheckLoss)
        low, high = self._steepness * (self.q - 1), self._steepness * self.q
        slack = _FIRST_SLACK * lam
        for number in range(_ROUNDS):
            loss.width = max(_FIRST_WIDTH * _NARROWING**number, _LEAST_WIDTH)
            solver.reevaluate()
            converged = solver.solve(lam, max(tolerance, slack))
            errors, slopes = np.asarray(loss.errors), np.asarray(loss.scored)[1]
            gap = self._average(np.maximum((low - slopes) * errors, (high - slopes) * errors))
            gap *= loss.scale / self._typical_root
            np.asarray(loss.multipliers)[:] = slopes
            closed = gap <= _GAP_SHARE * tolerance + solver.rounding
            if converged and closed and (slack <= tolerance or solver.violation <= tolerance):
                return True, max(solver.violation, gap)
            slack = 0 if closed else min(slack, _GAP_SLACK * gap)
        return False, max(solver.violation, gap)

    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        """A vertex, by the simplex method on the dual program: the most y'a with X'a = 0 and q - 1 <= a <= q."""
        from scipy.optimize import linprog  # slow to import

        sample, basis = self.sample, subspace.basis
        coordinates, converged, violation = np.zeros(subspace.rank), True, 0.0
        if subspace.rank:
            # Which of several optimal vertices is found must not depend on the order of the rows.
            y, unit = self.response, self.null_scale / self._typical_root
            order = np.lexsort([*basis.T.round(8), sample.weights, y])
            bounds = np.outer(sample.weights[order], [self.q - 1, self.q])
            options = {"presolve": False, "primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
            costs = -y[order] / unit
            program = linprog(costs, None, None, basis[order].T, coordinates, bounds, "highs-ds", options=options)
            converged, violation = program.status == 0, np.inf
            if converged:
                coordinates = -unit * program.eqlin.marginals
                violation = float(np.abs(program.eqlin.residual).max()) / sample.n_rows
        errors = self.standardized(basis @ coordinates + self.shift, 1.0)
        scale = max(mad(errors - quantile(errors, sample.freq_weights), sample.freq_weights), self.least_scale)
        if start is not None:
            scale = self.held_scale
        return self._maximum(subspace, coordinates, scale, converged, violation, tests)

    def own_llf(self, errors: Floats, scale: float) -> float:
        """The asymmetric Laplace law's, at its best scale."""
        spread = max(self._average(errors * (self.q - (errors < 0))) * scale, self.least_scale)
        return float(self.sample.nobs * (np.log(self.q * (1 - self.q) / spread) - 1))

    def covariance(self, basis: Floats, errors: Floats) -> Floats:
        """Powell's sandwich, which lets the errors' density differ between rows."""
        X = basis * (self.roots * np.sqrt(self.sample.freq_weights))[:, None]
        half = np.linalg.solve(X.T * np.maximum(self.scores(errors)[2], 1e-12) @ X, X.T)
        return self.moments(errors, 0)[0] * half @ half.T
