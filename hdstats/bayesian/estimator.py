"""Adaptive Bayesian SLOPE from start to end: a lasso, the search, a check of what it found, and the final fit."""

from dataclasses import dataclass, replace

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.bayesian.confirmation import confirmed
from hdstats.bayesian.iteration import Iteration, State
from hdstats.bayesian.regression import Regression, reweighted
from hdstats.engine import GRID_SIZE, Estimate, Fit, PathSolver, Problem
from hdstats.penalties import Lasso, sequences

_SEARCH, _FINAL = (1e-2, 50), (1e-4, 500)  # SLOBE's tolerance, and its most steps
_LARGEST_SHARE = 0.6  # of the residual degrees of freedom, that a refit may spend


@dataclass(frozen=True)
class Solution:
    """Weights and probabilities are by coefficient. A weight is infinite where the column was ruled out."""

    fit: Fit
    inclusion: Floats
    penalty_weights: Floats
    row_weights: Floats
    sequence: Floats


def solve(
    regression: Regression, q: float, sigma: float | None, confirm: bool, rng: np.random.Generator | None
) -> Solution:
    """By stochastic approximation if there is an `rng`, else by SLOBE."""
    problem = regression.problem
    candidates = np.flatnonzero(problem.penalty_weights)
    sequence = sequences.for_columns("bh", q, len(candidates), problem.sample.nobs)

    def run(columns: Indices, start: Fit, variance: float, limits: tuple[float, int]) -> tuple[State, bool]:
        iteration = Iteration(regression, columns, sequence, sigma)
        state = iteration.start(start, variance**0.5)
        return iteration.slobe(state, *limits) if rng is None else (iteration.saem(state, rng), True)

    state, settled = run(candidates, *_start(problem), _SEARCH if confirm else _FINAL)
    is_final = False
    while confirm:  # a final fit changes the rows' weights, so it is checked in turn
        likely = np.flatnonzero((state.beliefs.inclusion > 0.5) & (state.magnitudes > 0))
        strongest = likely[np.argsort(-state.magnitudes[likely], kind="stable")[: _most_columns(problem)]]
        weighted = reweighted(problem, state.row_weights)
        kept = confirmed(weighted, np.sort(candidates[strongest]), q, sigma or regression.least_sigma)
        if is_final and len(kept) == len(candidates):
            break
        candidates, refit, is_final = kept, _refit(weighted, kept), True
        state, settled = run(candidates, refit.fit, refit.scale, _FINAL)

    penalized = problem.penalty_weights > 0
    inclusion, weights = np.where(penalized, state.beliefs.inclusion_at_zero, 1), np.where(penalized, np.inf, 0)
    inclusion[candidates], weights[candidates] = state.beliefs.inclusion, state.beliefs.weights
    fit = replace(state.fit, converged=state.fit.converged and settled)
    return Solution(fit, inclusion, weights, state.row_weights, sequence)


def _most_columns(problem: Problem) -> int:
    return int(_LARGEST_SHARE * (problem.sample.nobs - len(problem.unpenalized)))


def _refit(problem: Problem, support: Indices) -> Estimate:
    estimate = problem.likelihood.estimate(problem.with_unpenalized(support))
    assert estimate is not None
    return estimate


def _start(problem: Problem) -> tuple[Fit, float]:
    """The refit of the lasso that generalized cross-validation chooses, which needs no folds.

    The error variance is the lasso's own: the refit's is far too small on wide data.
    """
    path_solver, room = PathSolver(replace(problem, penalty=Lasso())), problem.sample.nobs - len(problem.unpenalized)
    scored = []
    for step in range(0, GRID_SIZE, 3):
        fit = path_solver.solve(path_solver.grid(step))
        support = problem.support(fit)
        if len(support) > _most_columns(problem):
            break
        scored.append((fit.deviance / (room - len(support)) ** 2, support))
    score, support = min(scored, key=lambda entry: entry[0])
    return _refit(problem, support).fit, score * (room - len(support))
