"""Walks the solver down a sequence of lambdas."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hdstats._core.solver import Solver
from hdstats._parallel import stop_if_abandoned
from hdstats._typing import Floats
from hdstats.fitting.problem import Problem
from hdstats.fitting.records import Fit

GRID_SIZE = 100


@dataclass(frozen=True)
class Trace:
    """Fits at decreasing lambdas, and why there are no more if the grid went on."""

    fits: tuple[Fit, ...]
    stop_reason: str | None = None


class Walker:
    """A solver that starts at the model with no penalized column and only ever moves to smaller lambdas."""

    def __init__(self, problem: Problem) -> None:
        self.problem, sample = problem, problem.sample
        self.matrix, self.loss = sample.matrix(), problem.likelihood.loss()
        self.columns = problem.describe_columns(self.matrix)
        live = self.matrix.units > 0
        penalized = live & (self.columns.weights > 0)
        self.solver = Solver(
            self.matrix,
            self.loss,
            problem.penalty.compile(self.columns),
            np.flatnonzero(live & ~penalized),
            np.zeros(sample.n_columns),
        )
        self.solver.solve(0.0, 1e-12 * self.solver.residual_size)
        self.null_value = self.solver.value
        pulls = self.solver.pulls() * penalized
        pulls[pulls <= 4 * self.solver.rounding / self.columns.scales] = 0

        # Penalty weights below 1 raise lambda without raising the gradients that the tolerance is about.
        lasso_top = float(np.max(pulls[penalized] / self.columns.weights[penalized], initial=0))
        self.gradient_top = min(lasso_top, float(pulls.max(initial=0))) or self.solver.rounding
        self.gradient_per_lambda = self.gradient_top / (lasso_top or self.gradient_top or 1)
        if problem.penalty.selects:
            self.top = self.solver.entry_level(pulls) or 1.0
            depth = 1e-2 if sample.nobs <= sample.n_columns else 1e-4
        else:
            self.top, depth = self._ridge_range(np.flatnonzero(penalized))
        self.ratio = depth ** (1 / (GRID_SIZE - 1))
        self.level = self.top

        # Least squares on a tall design runs from one Gram matrix, with no further pass over the rows.
        tall = self.loss.is_least_squares and sample.n_columns <= min(1000, sample.n_rows // 2)
        if tall or not problem.penalty.selects:
            self.solver.admit(np.flatnonzero(penalized))
        else:
            self.solver.start_screening()

    def _ridge_range(self, penalized: np.ndarray) -> tuple[float, float]:
        """From a tenth of a degree of freedom down to a ten-thousandth of the mean eigenvalue."""
        problem, sample = self.problem, self.problem.sample
        curvature = 1.0
        if sample.grouping is None:
            fit = self._read(0.0, True, 0.0)
            eta = sample.combine(fit.columns, fit.coefficients)
            curvature = float(problem.likelihood.curve(np.ones((sample.n_rows, 1)), eta, fit.nuisance).mean())
        stiffness = self.columns.weights[penalized] * self.columns.scales[penalized] ** 2
        eigenvalues = curvature / (stiffness * problem.penalty.ridge_part(self.columns.response_scale))
        if not eigenvalues.any():
            return 1.0, 1e-4
        top = 10 * float(eigenvalues.sum())
        return top, 1e-4 * float(eigenvalues.min()) * max(1, len(penalized) / sample.nobs) / top

    def grid(self, step: int) -> float:
        return self.top * self.ratio**step

    def solve(self, lam: float) -> Fit:
        stop_if_abandoned()
        tolerance = min(
            self.problem.tol * self.gradient_top,
            max(1e-3 * lam * self.gradient_per_lambda, 1e-12 * self.gradient_top),
        )
        if not self.problem.penalty.selects:  # lambda is no gradient here, and the last digits are cheap
            tolerance /= 100
        converged = self.solver.solve(lam, tolerance)
        if self.problem.sample.grouping is not None and not self.problem.penalty.convex:
            # Coefficients and variances may circle for ever. A neighbouring solution is another start.
            for detour in (1, -1, 3):
                if converged or not self.solver.solve(lam * self.ratio**detour, tolerance):
                    continue
                converged = self.solver.solve(lam, tolerance)
            converged = converged or self.solver.solve(lam, tolerance)
        self.level = lam
        fit = self._read(lam, converged, tolerance)
        if self.solver.value < 0.02 * self.null_value and self.problem.likelihood.diverging(fit.unshrunk).size:
            return replace(fit, converged=False, separated=True)
        return fit

    def walk_to(self, lam: float) -> Fit:
        """Solve at lam by way of the default grid, which decides the local minimum of a non-convex penalty."""
        stride = 8 if self.problem.penalty.convex else 1
        if self.problem.penalty.selects and lam < self.level * self.ratio ** (1.5 * stride):
            for step in range(stride, 2 * GRID_SIZE, stride):
                if lam * (1 + 1e-9) < self.grid(step) < self.level:
                    self.solve(self.grid(step))
        return self.solve(lam)

    def _read(self, lam: float, converged: bool, tolerance: float) -> Fit:
        sample, likelihood = self.problem.sample, self.problem.likelihood
        columns, values, gradients = self.solver.coefficients()
        unshrunk = columns[np.abs(gradients) <= tolerance * self.columns.scales[columns] + self.solver.rounding]
        coefficients = values * self.matrix.units[columns]
        if sample.intercept:
            if len(columns) == 0 or columns[0] != 0:
                columns, coefficients = np.concatenate(([0], columns)), np.concatenate(([0.0], coefficients))
            coefficients[0] += likelihood.shift - coefficients @ self.matrix.centres[columns]
        deviance = 2 * max(self.solver.value, 0) * sample.n_rows * sample.weight_unit
        nuisance = likelihood.nuisance(self.loss)
        return Fit(lam, columns, coefficients, nuisance, deviance, converged, self.solver.violation, unshrunk)

    def default_lambdas(self) -> Iterator[float]:
        """The grid, continued for as long as a very strong signal has kept weaker ones from entering."""
        for step in range(3 * GRID_SIZE):
            if step >= GRID_SIZE and not (
                self.problem.penalty.selects
                and len(self.solver.coefficients()[0]) <= self.problem.largest_support + len(self.problem.unpenalized)
                and self.solver.largest_score() > 2
            ):
                return
            yield self.grid(step)

    def dead_end(self, fit: Fit, size: int) -> str | None:
        """Why no smaller lambda is worth solving, if so."""
        problem, sample = self.problem, self.problem.sample
        if fit.separated:
            return "the selected columns separate the outcomes perfectly"
        if not fit.converged:
            return "the fit did not converge"
        if size <= problem.largest_support:
            return None
        unexplained, wide = self.solver.value / (self.null_value or 1), sample.n_columns >= sample.nobs
        if problem.penalty.selects and wide and unexplained < 1e-3:
            return "the fit is saturated"
        if sample.grouping is not None and sample.n_columns >= sample.nobs / 2:
            crowded = size > sample.nobs / 2 if problem.penalty.selects else wide and unexplained < 0.02
            if crowded:
                return "too few rows are left to estimate the variances"
        return None


def solve_all(problem: Problem, lambdas: Floats) -> Trace:
    """Fit at each of some decreasing lambdas."""
    walker = Walker(problem)
    return Trace(tuple(walker.walk_to(float(lam)) for lam in lambdas))


def lambdas_down_to(problem: Problem, lam: float) -> Floats:
    """The default grid above lam, then lam."""
    walker = Walker(problem)
    grid = np.array([walker.grid(step) for step in range(GRID_SIZE)])
    return np.append(grid[grid > lam * (1 + 1e-9)], lam)


def trace_path(problem: Problem, lambdas: Floats | None = None, *, largest: int | None = None) -> Trace:
    """Fit along the lambdas, or the default ones, until a dead end or until the support exceeds `largest`."""
    walker, fits = Walker(problem), []
    for lam in walker.default_lambdas() if lambdas is None else lambdas:
        fits.append(fit := walker.walk_to(float(lam)))
        size = len(problem.support(fit))
        reason = walker.dead_end(fit, size)
        if reason is None and largest is not None and size > largest:
            reason = f"more than {largest} columns were selected"
        if reason:
            return Trace(tuple(fits), reason)
    return Trace(tuple(fits))
