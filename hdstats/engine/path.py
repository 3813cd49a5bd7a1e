"""Fits along a sequence of lambdas."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hdstats._progress import counted
from hdstats._typing import Floats
from hdstats.engine.path_solver import GRID_SIZE
from hdstats.engine.problem import Problem
from hdstats.engine.records import Fit
from hdstats.engine.strategies import path_strategy

DECIDED = "more columns would not improve the criterion"


@dataclass(frozen=True)
class SolutionPath:
    """Fits at decreasing lambdas, and why there are no more if the grid went on."""

    fits: tuple[Fit, ...]
    stop_reason: str | None = None
    on_default_grid: bool = False


def solve_all(problem: Problem, lambdas: Floats) -> SolutionPath:
    """Fit at each of some decreasing lambdas."""
    return SolutionPath(
        tuple(map(path_strategy(problem).advance_to, counted(lambdas.tolist(), "lambda", len(lambdas))))
    )


def solve_down_to(problem: Problem, lam: float) -> SolutionPath:
    """Fit on the default grid above lam, then at lam."""
    strategy = path_strategy(problem)
    above = [level for level in map(strategy.path_solver.grid, range(GRID_SIZE)) if level > lam * (1 + 1e-9)]
    return SolutionPath(tuple(map(strategy.advance_to, counted([*above, lam], "lambda", len(above) + 1))))


def solve_path(
    problem: Problem,
    lambdas: Floats | None = None,
    *,
    largest: float = np.inf,
    is_decided: Callable[[list[Fit]], bool] | None = None,
) -> SolutionPath:
    """Fit along the lambdas, or the default ones, until a dead end, until the size exceeds `largest`, or until the fits
    so far decide a criterion's choice.
    """
    fits: list[Fit] = []
    for fit, reason in counted(
        path_strategy(problem).descend(lambdas), "lambda", GRID_SIZE if lambdas is None else len(lambdas)
    ):
        if fits and problem.likelihood.has_collapsed(fit):
            return SolutionPath(tuple(fits), "more columns would make the covariance singular", lambdas is None)
        fits.append(fit)
        if reason is None and largest < np.inf:
            support = problem.support(fit)
            if problem.size(support) > largest or problem.is_too_large(support):
                reason = "more columns were selected than a criterion can judge"
        if reason is None and is_decided is not None and is_decided(fits):
            reason = DECIDED
        if reason or fit.separated:
            reason = reason or "the selected columns separate the outcomes perfectly"
            return SolutionPath(tuple(fits), reason, lambdas is None)
    return SolutionPath(tuple(fits), None, lambdas is None)
