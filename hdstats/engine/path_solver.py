"""One solver on one problem: its grid of lambdas, its tolerance, and its solutions in the data's units."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from hdstats._core import Solver
from hdstats._core.slope import SortedPenalty
from hdstats._parallel import stop_if_abandoned
from hdstats._typing import Floats, Indices
from hdstats.design.stacked import completed
from hdstats.engine.problem import Problem
from hdstats.engine.records import Fit, Sorting
from hdstats.penalties import Separable

GRID_SIZE = 100


class PathSolver:
    """Starts at the model with no penalized column, and solves each lambda from the last solution."""

    is_lost = False  # whether the last fit is a poor local minimum, which a default path leaves out

    def __init__(self, problem: Problem) -> None:
        self.problem, sample = problem, problem.sample
        self.matrix, self.loss = sample.matrix(), problem.likelihood.loss()
        self.columns, self.redundancies = problem.arrange_columns(self.matrix)
        self.penalty = problem.penalty.compile(self.columns)
        self.block_weights, usable = self.penalty.block_weights.copy(), self.penalty.block_gains > 0
        penalized = usable & (self.block_weights > 0)
        unpenalized = np.flatnonzero(usable & ~penalized)
        # Least squares on a tall design runs from one Gram matrix, with no further pass over the rows.
        tall = self.loss.is_least_squares and sample.n_columns <= min(1000, sample.n_rows // 2)
        self.solver = Solver(self.matrix, self.loss, self.penalty, unpenalized, np.zeros(sample.n_columns), tall)
        at_null = self._run(0.0, problem.likelihood.null_precision * self.solver.residual_size)
        self.null_value = self.solver.value
        self.null_conditioning = problem.likelihood.conditioning(problem.likelihood.nuisance(self.loss))
        gradients = self.solver.gradients() * penalized
        gradients[gradients <= 4 * self.solver.rounding * self.penalty.block_gains] = 0
        self._set_gradient_scale(bool(gradients.any()))
        if problem.penalty.selects:
            # The grid spans a fixed range of gradients, whatever power of them lambda is.
            depth = 1e-2 if sample.nobs <= sample.n_columns or problem.likelihood.few_clusters else 1e-4
            bottom, top = self.solver.entry_level(depth * gradients), self.solver.entry_level(gradients)
            self.top, depth = (top, bottom / top) if top else (1.0, depth)
        else:
            self.top, depth = self._shrinkage_range(
                np.flatnonzero((self.columns.weights > 0) & (self.matrix.units > 0))
            )
        self.top /= problem.likelihood.lambda_unit
        self.ratio = depth ** (1 / (GRID_SIZE - 1))
        self.level = self.top
        self.divergence: dict[bytes, bool] = {}

        # Solving again at the top would move a mixed model's variances within their tolerance, and let a column in.
        self._null_fit: Fit | None = None
        is_mixed = not sample.covariance.is_diagonal
        if at_null and is_mixed and problem.penalty.selects and not isinstance(self.penalty, SortedPenalty):
            self._null_fit = self._read(self.top, True, problem.tol * self.gradient_top)

        if tall or not problem.penalty.selects:
            self.solver.admit(np.flatnonzero(penalized))
        else:
            self.solver.start_screening()

    def _set_gradient_scale(self, any_gradient: bool) -> None:
        """Tolerances are relative to the lasso's largest lambda, or to the largest gradient if that is less."""
        penalized = (self.columns.weights > 0) & any_gradient
        gradients = np.abs(self.solver.surveyed_gradient[penalized]) / self.columns.scales[penalized]
        lasso_top = float(np.max(gradients / self.columns.weights[penalized], initial=0))
        self.gradient_top = min(lasso_top, float(gradients.max(initial=0))) or self.solver.rounding
        self.gradient_per_lambda = self.gradient_top / (lasso_top or self.gradient_top or 1)

    def _shrinkage_range(self, penalized: Indices) -> tuple[float, float]:
        """Like ridge's, from a tenth of a degree of freedom down to a ten-thousandth of the mean eigenvalue."""
        problem, columns = self.problem, self.columns
        assert isinstance(problem.penalty, Separable)
        eigenvalues = columns.curvature / (columns.weights[penalized] * columns.scales[penalized] ** 2)
        if not (eigenvalues.any() and self.gradient_top):
            return 1.0, 1e-4
        bottom = 1e-4 * eigenvalues.min() * max(1, len(penalized) / problem.sample.nobs)
        shape, levels = problem.penalty.shape(columns.response_scale), []
        for ridge in (10 * eigenvalues.sum(), bottom):
            t = self.gradient_top / (eigenvalues.mean() + ridge)
            levels.append(float(ridge * t / shape.evaluate(t, 1)[1]))
        return levels[0], levels[1] / levels[0]

    def grid(self, step: int) -> float:
        return self.top * self.ratio**step

    def default_lambdas(self, first: int = 0) -> Iterator[float]:
        """The grid, continued for as long as a very strong signal has kept weaker ones from entering."""
        problem = self.problem
        for step in range(first, 3 * GRID_SIZE):
            if step >= GRID_SIZE and not (
                problem.penalty.selects
                and not problem.is_too_large(np.setdiff1d(self.solver.coefficients()[0], problem.unpenalized))
                and not (problem.likelihood.can_separate() and self.solver.value < 0.02 * self.null_value)
                and self.solver.largest_score() > 2
            ):
                return
            yield self.grid(step)

    @cached_property
    def _stride(self) -> int:
        """The steps of the grid between solutions on the way to a lambda; 0 if none are needed."""
        if self.problem.likelihood.depends_on_path:
            return 1
        return 0 if not self.problem.penalty.selects else 8 if self.problem.penalty.convex else 1

    def advance_to(self, lam: float) -> Fit:
        """Solve at lam by way of the default grid, which decides the local minimum of a non-convex penalty."""
        if self._stride and lam < self.level * self.ratio ** (1.5 * self._stride):
            for step in range(self._stride, 2 * GRID_SIZE, self._stride):
                if lam * (1 + 1e-9) < self.grid(step) < self.level:
                    self.solve(self.grid(step))
        return self.solve(lam)

    def solve(self, lam: float) -> Fit:
        stop_if_abandoned()
        level = lam * self.problem.likelihood.lambda_unit
        near_lambda = max(1e-3 * level * self.gradient_per_lambda, 1e-12 * self.gradient_top)
        tolerance = min(self.problem.tol * self.gradient_top, near_lambda)
        if not self.problem.penalty.selects:  # lambda is no gradient here, and the last digits are cheap
            tolerance /= 100
        if self.problem.parents is not None:
            self.penalty.block_weights[:] = self.block_weights
        if lam >= self.top == self.level and self._null_fit is not None:
            return replace(self._null_fit, lam=lam)
        converged = self._converge(level, tolerance)
        while self.problem.parents is not None and self._free_missing_parents():
            converged = self._converge(level, tolerance)
        self.level = lam
        fit = self._read(lam, converged, tolerance)
        if self._ran_away(converged) or (self.solver.value < 0.02 * self.null_value and self._diverges(fit.unshrunk)):
            return replace(fit, converged=False, separated=True)
        return fit

    def _ran_away(self, converged: bool) -> bool:
        return not converged and self.problem.likelihood.runs_away(self.problem.likelihood.nuisance(self.loss))

    def _diverges(self, columns: Indices) -> bool:
        if (key := columns.tobytes()) not in self.divergence:
            self.divergence[key] = bool(self.problem.likelihood.diverging(columns).size)
        return self.divergence[key]

    def _run(self, lam: float, tolerance: float) -> bool:
        converged, violation = self.problem.likelihood.solve(self.solver, self.loss, lam, tolerance)
        self.violation = violation / self.problem.likelihood.lambda_unit
        return converged

    def _converge(self, lam: float, tolerance: float) -> bool:
        problem, converged = self.problem, self._run(lam, tolerance)
        if converged or problem.penalty.convex or self._ran_away(converged):
            return converged
        # Cautious steps may stall near a saddle, and coefficients and variances may circle for ever. A neighbouring
        # solution is another start.
        for detour in (1, -1, 3):
            self._run(lam * self.ratio**detour, tolerance)
            if self._run(lam, tolerance):
                return True
        return False

    def _free_missing_parents(self) -> bool:
        """Lift the penalty from the zero columns that an interaction needs. Return whether there were any."""
        present = np.union1d(self.solver.coefficients()[0], self.problem.unpenalized)
        blocks = np.unique(self.penalty.blocks_of(np.setdiff1d(self.problem.with_parents(present), present)))
        blocks = blocks[(self.penalty.block_weights[blocks] > 0) & (self.penalty.block_gains[blocks] > 0)]
        if blocks.size:
            self.penalty.block_weights[blocks] = 0
            self.solver.admit(blocks)
        return bool(blocks.size)

    def _read(self, lam: float, converged: bool, tolerance: float) -> Fit:
        sample, likelihood = self.problem.sample, self.problem.likelihood
        columns, coefficients = self.solver.coefficients()
        unshrunk = self.solver.unshrunk(tolerance, self.columns.scales)
        if self.redundancies:
            columns, coefficients = self._shortest(columns, coefficients)
        if sample.width > 1:
            columns, coefficients, unshrunk = self._whole_columns(columns, coefficients, unshrunk)
        if sample.intercept and (len(columns) == 0 or columns[0] != 0):
            columns, coefficients = np.concatenate(([0], columns)), np.concatenate(([0.0], coefficients))
        self.matrix.restore(columns, coefficients, likelihood.shift)
        deviance = 2 * max(self.solver.value, 0) * sample.n_rows * sample.weight_unit
        nuisance = likelihood.nuisance(self.loss)
        fit = Fit(lam, columns, coefficients, nuisance, deviance, converged, self.violation, unshrunk)
        if not isinstance(self.penalty, SortedPenalty):
            return fit
        assert self.columns.sequence is not None
        ranks, magnitudes = self.penalty.clusters()
        ranks = ranks[self.penalty.blocks_of(columns)]
        used = ranks > 0
        sorting = Sorting(self.columns.sequence, columns[used], ranks[used], magnitudes, *self.penalty.duality())
        return replace(fit, sorting=sorting)

    def _whole_columns(self, columns: Indices, values: Floats, unshrunk: Indices) -> tuple[Indices, Floats, Indices]:
        """A column's coefficients come and go together, even if one of them or its gradient happens to be 0."""
        sample = self.problem.sample
        whole = completed(
            np.append(np.arange(sample.n_intercepts), columns[columns >= sample.n_intercepts]), sample.width
        )
        if len(whole) > len(columns):
            values = np.bincount(np.searchsorted(whole, columns), values, len(whole)).astype(float)
        if unshrunk.max(initial=-1) >= sample.n_intercepts:
            unshrunk = np.setdiff1d(unshrunk, completed(np.setdiff1d(columns, unshrunk), sample.width))
        return whole, values, completed(unshrunk, sample.width)

    def _shortest(self, columns: Indices, values: Floats) -> tuple[Indices, Floats]:
        """The same fit, shared among all the columns of a group that has more than its rank."""
        dense = np.zeros(self.matrix.n_columns)
        dense[columns] = values
        for members, null_space in self.redundancies:
            dense[members] -= null_space @ (dense[members] @ null_space)
        return np.flatnonzero(dense), dense[dense != 0]

    def dead_end(self, fit: Fit) -> str | None:
        """Why no smaller lambda is worth solving, if so."""
        problem, sample, support = self.problem, self.problem.sample, self.problem.support(fit)
        if fit.separated:
            return "the selected columns separate the outcomes perfectly"
        if not fit.converged:
            return "the fit did not converge"
        if not problem.is_too_large(support):
            return None
        unexplained, wide = self.solver.value / (self.null_value or 1), sample.n_columns >= sample.nobs
        if problem.penalty.selects and wide and unexplained < 1e-3:
            return "the fit is saturated"
        if not problem.penalty.convex and problem.likelihood.fits_most_rows(len(fit.columns)):
            return "the fit passes through most of the rows"
        if problem.likelihood.conditioning(fit.nuisance) > 5 * self.null_conditioning:
            return "more columns would make the covariance singular"
        few_clusters = problem.likelihood.few_clusters
        if not sample.covariance.is_diagonal and (sample.n_columns >= sample.nobs / 2 or few_clusters):
            size = len(support) if fit.sorting is None or problem.groups is not None else fit.sorting.n_clusters
            most = problem.largest_support if few_clusters else sample.nobs / 2
            if size > most if problem.penalty.selects else wide and unexplained < 0.02:
                return "too few rows are left to estimate the variances"
        return None
