"""A path that does not miss a good local minimum which is already known."""

from collections.abc import Iterator

import numpy as np

from hdstats._core import Solver
from hdstats.engine.path_solver import GRID_SIZE, PathSolver
from hdstats.engine.problem import Problem
from hdstats.engine.records import Fit


class WarmStartPathSolver(PathSolver):
    """A second solver waits at the problem's warm start, until just before a further column would join that fit.

    It takes over there, unless the path has found the warm start's columns and scale by itself.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        warm_start, likelihood = problem.warm_start, problem.likelihood
        assert warm_start is not None
        matrix, start = self.matrix, np.zeros(self.matrix.n_columns)
        columns = warm_start.columns[matrix.units[warm_start.columns] > 0]
        coefficients = warm_start.coefficients[matrix.units[warm_start.columns] > 0]
        start[columns] = coefficients / matrix.units[columns]
        if matrix.intercept:
            start[0] += coefficients[1:] @ matrix.centres[columns[1:]] - likelihood.shift
        loss, penalty = likelihood.final_loss(), problem.penalty.compile(self.columns)
        self.final_scale = likelihood.nuisance(loss).scale
        solver = Solver(matrix, loss, penalty, columns, start)
        gradients = solver.gradients() * (penalty.block_gains > 0) * (penalty.block_weights > 0)
        gradients[columns] = 0
        entry = solver.entry_level(gradients) / likelihood.lambda_unit
        self.handover = max(entry / self.ratio**2, self.grid(2 * GRID_SIZE))
        solver.start_screening()
        self.warm_support, self.waiting = problem.support(warm_start), [(loss, penalty, solver)]

    def default_lambdas(self, first: int = 0) -> Iterator[float]:
        """A path that has filled up with other columns leaps to the handover."""
        for step in range(first, 3 * GRID_SIZE):
            if not self.waiting:
                yield from super().default_lambdas(step)
                return
            if self.is_lost and self.grid(step) > self.handover:
                self.level = self.grid(step)
            else:
                yield self.grid(step)

    def solve(self, lam: float) -> Fit:
        if self.waiting and lam <= self.handover and lam < self.top:
            waiting, scale = self.waiting.pop(), self.problem.likelihood.nuisance(self.loss).scale
            on_track = scale <= self.final_scale and np.isin(self.warm_support, self.solver.coefficients()[0]).all()
            if self.is_lost or not on_track:
                self.loss, self.penalty, self.solver = waiting
        fit = super().solve(lam)
        self.is_lost = bool(self.waiting) and (self.is_lost or self.problem.is_too_large(self.problem.support(fit)))
        return fit
