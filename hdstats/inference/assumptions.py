"""Checks of a design against what an FDR method assumes."""

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.inference.double_selection import DoubleSelection

_COLUMNS_CHECKED = 200
_FALSE_ALARMS, _CLOSE = 1e-3, 0.65


def refusal(method: str, reason: str) -> ValueError:
    return ValueError(f"method={method!r} cannot keep its level here: {reason}. Use the default method.")


def _some_candidates(controls: DoubleSelection) -> Indices:
    """Positions of those that the response calls for, and of others spread evenly."""
    candidates = controls.nodewise.candidates
    spread = np.linspace(0, len(candidates) - 1, min(len(candidates), _COLUMNS_CHECKED)).astype(np.intp)
    return np.union1d(spread, np.flatnonzero(np.isin(candidates, controls.base.fit.columns)))


def _correlations(controls: DoubleSelection) -> tuple[Floats, Floats]:
    """Those of some candidates with all others, and the sample size behind each row."""
    nodewise, positions = controls.nodewise, _some_candidates(controls)
    correlations = nodewise.standardized[:, positions].T @ nodewise.standardized
    correlations[np.arange(len(positions)), positions] = 0
    return correlations, nodewise.sample_sizes(nodewise.candidates[positions], correlations)[:, None]


def require_uncorrelated(controls: DoubleSelection, method: str) -> None:
    """Refuse if one correlation, or the mean of their squares, is beyond chance."""
    correlations, sizes = _correlations(controls)
    largest = np.minimum(np.max(correlations**2, axis=1, keepdims=True), 1)
    tail = special.betainc(np.maximum(sizes - 1, 1) / 2, 0.5, 1 - largest).min() * correlations.size
    excess = np.mean(correlations**2 * sizes) - 1
    if tail < _FALSE_ALARMS or excess > 0.1 + 8 / np.sqrt(correlations.size):
        reason = f"the columns are correlated (up to {np.sqrt(largest.max()):.2f})"
        raise refusal(method, f"{reason}, so that it would report the neighbours of real effects")


def require_rows_for_knockoffs(controls: DoubleSelection) -> None:
    if controls.problem.sample.nobs > controls.problem.sample.n_rows:
        reason = "each observation needs its own knockoff, so freq_weights must be written out as rows"
        raise refusal("knockoff", reason)


def require_gaussian_columns(controls: DoubleSelection) -> None:
    problem, columns = controls.problem, controls.nodewise.candidates[_some_candidates(controls)]
    if problem.penalty_weights[controls.lower_terms[0]].any():
        raise refusal("knockoff", "normal knockoffs cannot imitate interactions")
    X = problem.sample.gather(columns)
    if any(1 < len(np.unique(column)) <= min(5, len(X) / 4) for column in X.T):
        raise refusal("knockoff", "normal knockoffs cannot imitate factors, or other columns of few values")
    if has_close_neighbours(controls, 0.05) and problem.sample.n_independent < 2 * problem.n_penalized:
        raise refusal("knockoff", f"correlations above {_CLOSE} need more subjects to be imitated")


def has_close_neighbours(controls: DoubleSelection, share: float = 0.5) -> bool:
    """Whether more than this share of the candidates have a strong correlation that is beyond chance."""
    correlations, sizes = _correlations(controls)
    chance = np.sqrt(-np.expm1(-2 * np.log(correlations.size / _FALSE_ALARMS) / sizes[:, 0]))
    return bool(np.mean(np.abs(correlations).max(axis=1) > np.maximum(chance, _CLOSE)) > share)
