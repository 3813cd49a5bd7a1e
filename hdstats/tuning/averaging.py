"""Which penalties a fit for prediction averages, and with what weights. benchmarks/prediction.py measures the whole."""

import numpy as np

from hdstats._typing import Floats
from hdstats.engine import GRID_SIZE, Likelihood, Problem, SolutionPath, path_strategy, solve_path
from hdstats.penalties import ElasticNet, Lasso, Penalty, Ridge

_STRIDE = 3  # held-out loss is flat about its minimum, so every third lambda of a path will do
_RIDGE_DEPTH = 1e-6  # over the rank: the last lambda is then 1e-5 of the mean eigenvalue
_SHARPNESS = 8  # equal weights were 11% worse, and any power from 2 to 16 about as good
_LEAST_WEIGHT = 0.05  # a member with less adds columns and no accuracy
_RIDGE_RANK, _RIDGE_CELLS = 1000, 2 * 10**7  # ridge holds all its columns, and costs the cube of their rank


def averaged_penalties(problem: Problem) -> list[Penalty]:
    """From the sparsest to the densest."""
    n, p = problem.sample.n_rows, problem.sample.n_columns
    is_mixed = not problem.sample.covariance.is_diagonal  # n rotated columns cannot then stand for all
    if is_mixed or min(n, p) > _RIDGE_RANK or n * p > _RIDGE_CELLS:
        return [Lasso(), ElasticNet(0.1)]
    return [Lasso(), ElasticNet(0.1), Ridge()]


def coarse_path(problem: Problem) -> SolutionPath:
    """Ridge's default grid ends by its rotated columns, which differ between repeated rows and frequency weights."""
    if problem.penalty.selects:
        path = solve_path(problem)
        return SolutionPath((*path.fits[:-1:_STRIDE], path.fits[-1]), path.stop_reason)
    depth = _RIDGE_DEPTH / min(problem.sample.nobs, problem.sample.n_columns)
    return solve_path(
        problem, path_strategy(problem).path_solver.top * np.geomspace(1, depth, GRID_SIZE // _STRIDE + 1)
    )


def averaging_weights(likelihood: Likelihood, losses: Floats) -> Floats:
    """From the members' cross-validated losses: about equal for near ties, and 0 for a member that is far worse."""
    if not np.isfinite(losses).any():
        return np.full(len(losses), 1 / len(losses))
    weights = likelihood.efficiencies(losses) ** _SHARPNESS
    weights[weights < _LEAST_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()
