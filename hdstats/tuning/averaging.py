"""Which penalties a fit for prediction averages, and with what weights. benchmarks/prediction.py measures the whole."""

from dataclasses import replace

import numpy as np

from hdstats._typing import Floats
from hdstats.engine import GRID_SIZE, Likelihood, Problem, Sample, SolutionPath, path_strategy, solve_path
from hdstats.penalties import MCP, ElasticNet, Lasso, Penalty, Ridge

_STRIDE = 3  # held-out loss is flat about its minimum, so every third lambda of a path will do
_RIDGE_DEPTH = 1e-6  # over the rank: the last lambda is then 1e-5 of the mean eigenvalue
_SHARPNESS = 8  # equal weights were 11% worse, and any power from 2 to 16 about as good
_LEAST_WEIGHT = 0.05  # a member with less adds columns and no accuracy
_RIDGE_RANK = 1000  # ridge costs the cube of its columns' rank
_DENSE_CELLS = 2 * 10**7  # ridge and the kurtosis read every cell, however the design is stored
_CELLS_AT_ONCE = 2**20


def averaged_problems(problem: Problem) -> list[Problem]:
    """From the sparsest to the densest.

    The dense members scale a heavy-tailed column by its fourth moment, where standardizing uses the second. Otherwise a
    column whose spread comes from a few rows fits those rows at little cost, and extrapolates on the next such row.
    """
    sample = problem.sample
    n, p = sample.n_rows, sample.n_columns
    is_small = n * p <= _DENSE_CELLS
    scales = np.maximum(_kurtosis(sample) / 3, 1) ** 0.25 if problem.standardize and is_small else 1.0
    members: list[tuple[Penalty, Floats | float]] = [(Lasso(), 1.0), (ElasticNet(0.1), scales)]
    if problem.likelihood.is_least_squares:  # on binary responses, unshrunken coefficients gained nothing
        members.insert(0, (MCP(6), 1.0))
    is_mixed = not sample.covariance.is_diagonal  # n rotated columns cannot then stand for all
    if is_small and min(n, p) <= _RIDGE_RANK and not is_mixed:
        members.append((Ridge(), scales**2))
    return [replace(problem, penalty=each, penalty_weights=problem.penalty_weights * by) for each, by in members]


def _kurtosis(sample: Sample) -> Floats:
    """Of each column: 3 for a normal one, and 0 for a constant."""
    sds, shares = sample.matrix().sds, sample.weights / sample.n_rows
    kurtosis, varying = np.zeros(sample.n_columns), np.flatnonzero(sds)
    for columns in np.array_split(varying, 1 + sample.n_rows * len(varying) // _CELLS_AT_ONCE):
        X = sample.gather(columns)
        squares = ((X - shares @ X) / sds[columns]) ** 2
        kurtosis[columns] = shares @ squares**2
    return kurtosis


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
