"""A check of the columns that the search calls signals.

The iteration confirms its own choices: a column with a low weight is hardly shrunk, so it looks like a signal, and
its fit lowers sigma. And a correlated neighbour can stand in for a signal that was missed. So the columns are
refitted without a penalty, and the weakest is dropped until all pass three tests.
"""

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.bayesian.tails import normal_score
from hdstats.engine import Problem
from hdstats.inference.sandwich import Sandwich

_MOST_RIVALS = 4
_RIDGE = 1e-12  # on columns of norm 1: it gives an aliased column a huge variance


def confirmed(problem: Problem, support: Indices, q: float, least_sigma: float) -> Indices:
    """Those of the support that stand, at Benjamini and Yekutieli's level for dependent tests.

    Each must pass their threshold for so many discoveries, and stay significant on its own beside its rivals: the
    columns that correlate with it beyond chance. An overwhelming column is spared the second test, or twins would
    rule each other out and leave their signal unfitted. Once all pass both, each must reach that threshold without
    assuming normal errors.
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
            margins = _tail_margins(problem, candidates[kept], X[:, kept], y, alone, among_all)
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


def _tail_margins(problem: Problem, columns: Indices, X: Floats, y: Floats, t: Floats, threshold: float) -> Floats:
    """Each column's evidence over the threshold, when the errors follow the law of the residuals.

    The residuals without the column are the errors if it is noise. But a strong signal in a few rows gives them long
    tails of its own. So it may pass by those of the whole refit instead, if a sandwich vouches for its own rows.
    """
    df = problem.sample.nobs - len(problem.unpenalized) - len(columns)
    directions = X @ np.linalg.inv(X.T @ X + _RIDGE * np.eye(len(columns)))
    residuals = y - X @ (y @ directions)
    directions *= np.sign(y @ directions) / np.linalg.norm(directions, axis=0)
    scores = np.zeros(len(columns))
    for at, direction in enumerate(directions.T):
        errors = residuals + direction * (direction @ y)
        scores[at] = normal_score(direction, errors, direction @ y / np.linalg.norm(errors) * (df + 1) ** 0.5)
    # On the scale of the errors without the column, a statistic t becomes t sqrt((df + 1) / (df + t^2)).
    margins = scores / (threshold * np.sqrt((df + 1) / (df + threshold**2)))
    if margins.min() < 1:
        robust = _sandwich_statistics(problem, columns, directions)
        for at in np.flatnonzero(margins < 1).tolist():
            second = min(robust[at], normal_score(directions[:, at], residuals, t[at]))
            margins[at] = max(margins[at], second / threshold)
    return margins


def _sandwich_statistics(problem: Problem, columns: Indices, directions: Floats) -> Floats:
    """Each column's |t| by HC3. It is 0 if it rests on rows that are fitted exactly, which may just be outliers."""
    estimate = problem.likelihood.estimate(problem.with_unpenalized(columns))
    assert estimate is not None
    sandwich = Sandwich.of(problem.likelihood, estimate, "CR3")
    contrasts = 1.0 * (estimate.fit.columns == columns[:, None])
    errors = np.sqrt(np.diag(sandwich.covariance(contrasts)))
    exact = np.sum(sandwich.basis**2, axis=1) > 1 - 1e-9
    statistics = np.abs(contrasts @ estimate.fit.coefficients) / np.where(errors > 0, errors, np.nan)
    return np.where(exact @ directions**2 < 0.5, np.nan_to_num(statistics, nan=np.inf), 0)
