"""A check of the columns that the search calls signals.

The iteration confirms its own choices: a column with a low weight is hardly shrunk, so it looks like a signal, and
its fit lowers sigma. And a correlated neighbour can stand in for a signal that was missed. So the columns are
refitted without a penalty, and the weakest is dropped until all pass two tests.
"""

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.fitting.problem import Problem

_MOST_RIVALS = 4
_RIDGE = 1e-12  # on columns of norm 1: it gives an aliased column a huge variance


def confirmed(problem: Problem, support: Indices, q: float, least_sigma: float) -> Indices:
    """Those of the support that stand, at Benjamini and Yekutieli's level for dependent tests.

    Each must pass their threshold for so many discoveries, and stay significant on its own beside its rivals: the
    columns that correlate with it beyond chance. An overwhelming column is spared the second test, or twins would
    rule each other out and leave their signal unfitted.
    """
    if not len(support):
        return support
    p, room = problem.n_penalized, problem.sample.nobs - len(problem.unpenalized)
    candidates = np.flatnonzero(problem.penalty_weights)
    X, y = _adjusted(problem, candidates)
    kept = np.searchsorted(candidates, support)
    strengths = np.abs(X[:, kept].T @ X)
    strengths[np.arange(len(kept)), kept] = 0
    rivals = {
        column: [other for other in np.argsort(-row)[:_MOST_RIVALS] if row[other] ** 2 > 2 * np.log(p) / room]
        for column, row in zip(kept, strengths, strict=True)
    }
    level, overwhelming = q / np.sum(1 / np.arange(1, p + 1)), 2 * np.sqrt(2 * np.log(p + 1))
    while len(kept):
        df = room - len(kept)
        alone, contested = _t_statistics(X, y, kept, rivals, df, least_sigma)
        among_all, singly = -special.stdtrit(df, np.array([len(kept) / p, 1]) * level / 2)
        margins = np.minimum(alone / among_all, np.maximum(contested / singly, alone / overwhelming))
        if margins.min() >= 1:
            break
        kept = np.delete(kept, margins.argmin())
    return candidates[kept]


def _adjusted(problem: Problem, candidates: Indices) -> tuple[Floats, Floats]:
    """The weighted candidates, of norm 1, and the response, each less its fit on the unpenalized columns."""
    sample, matrix = problem.sample, problem.sample.matrix()
    roots = np.sqrt(sample.precision)[:, None]
    table = np.column_stack([matrix.take(candidates), sample.y - sample.offset - problem.likelihood.shift]) * roots
    if len(problem.unpenalized):
        free = matrix.take(problem.unpenalized) * roots
        table -= free @ (np.linalg.pinv(free, 1e-10) @ table)
    X, norms = table[:, :-1], np.linalg.norm(table[:, :-1], axis=0)
    X /= np.where(norms > 1e-7 * np.linalg.norm(roots), norms, np.inf)
    return X, table[:, -1]


def _t_statistics(
    X: Floats, y: Floats, kept: Indices, rivals: dict[int, list[int]], df: int, least_sigma: float
) -> tuple[Floats, Floats]:
    """Each kept column's |t| in their refit, and its t in the same direction once its rivals are added."""
    chosen = X[:, kept]
    inverse = np.linalg.inv(chosen.T @ chosen + _RIDGE * np.eye(len(kept)))
    estimates = inverse @ (y @ chosen)
    residuals = y - chosen @ estimates
    sigma = max(float(np.linalg.norm(residuals)) / df**0.5, least_sigma)
    alone = np.abs(estimates) / np.sqrt(np.diag(inverse)) / sigma
    contested = alone.copy()
    for at, column in enumerate(kept):
        if others := [other for other in rivals[column] if other not in kept]:
            loadings = inverse @ (chosen.T @ X[:, others])
            novel = X[:, others] - chosen @ loadings
            shares = np.linalg.solve(novel.T @ novel + _RIDGE * np.eye(len(others)), loadings[at])
            estimate, variance = estimates[at] - shares @ (residuals @ novel), inverse[at, at] + shares @ loadings[at]
            contested[at] = np.sign(estimates[at]) * estimate / variance**0.5 / sigma
    return alone, contested
