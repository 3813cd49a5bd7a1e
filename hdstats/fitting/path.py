"""Fits along a sequence of lambdas."""

from dataclasses import dataclass

import numpy as np

from hdstats._typing import Floats
from hdstats.fitting.problem import Problem
from hdstats.fitting.records import Fit
from hdstats.fitting.routes import route
from hdstats.fitting.walker import GRID_SIZE


@dataclass(frozen=True)
class Trace:
    """Fits at decreasing lambdas, and why there are no more if the grid went on."""

    fits: tuple[Fit, ...]
    stop_reason: str | None = None
    on_default_grid: bool = False


def solve_all(problem: Problem, lambdas: Floats) -> Trace:
    """Fit at each of some decreasing lambdas."""
    return Trace(tuple(map(route(problem).walk_to, lambdas.tolist())))


def solve_down_to(problem: Problem, lam: float) -> Trace:
    """Fit on the default grid above lam, then at lam."""
    way = route(problem)
    above = [level for level in map(way.walker.grid, range(GRID_SIZE)) if level > lam * (1 + 1e-9)]
    return Trace(tuple(map(way.walk_to, [*above, lam])))


def trace_path(problem: Problem, lambdas: Floats | None = None, *, largest: float = np.inf) -> Trace:
    """Fit along the lambdas, or the default ones, until a dead end or until the size exceeds `largest`."""
    fits = []
    for fit, reason in route(problem).descend(lambdas):
        fits.append(fit)
        if reason is None and largest < np.inf:
            support = problem.support(fit)
            if problem.size(support) > largest or problem.is_too_large(support):
                reason = "more columns were selected than a criterion can judge"
        if reason or fit.separated:
            return Trace(tuple(fits), reason or "the selected columns separate the outcomes perfectly", lambdas is None)
    return Trace(tuple(fits), None, lambdas is None)
