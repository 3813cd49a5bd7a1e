"""SLOPE's patterns and its dual norm."""

from typing import Any

import numpy as np

from hdstats._checks import check_number
from hdstats._typing import Floats, Indices
from hdstats.diagnostics.arguments import read_numbers, read_weights


def slope_pattern(b: Any, *, tol: float = 0.0) -> Indices:
    """Each entry's sign times the rank of its magnitude among the distinct non-zero ones.

    Parameters
    ----------
    b : array_like
    tol : float
        A magnitude within this of the next smaller one, or of 0, ties with it.

    Examples
    --------
    >>> slope_pattern([4, 0, -1.5, 1.5, -4]).tolist()
    [2, 0, -1, 1, -2]
    """
    return pattern_of(read_numbers("b", b), check_number("tol", tol, at_least=0))


def pattern_of(x: Floats, tol: float = 0.0) -> Indices:
    used, ranks = np.flatnonzero(x), np.zeros(len(x), dtype=np.intp)
    order = used[np.argsort(np.abs(x[used]))]
    ranks[order] = np.sign(x[order]) * np.cumsum(np.diff(np.abs(x[order]), prepend=0) > tol)
    return ranks


def pattern_matrix(m: Any) -> Floats:
    """U, with a column for each cluster, the largest first, that holds the signs of its members.

    Parameters
    ----------
    m : array_like
        A pattern, or any vector that has it.

    Examples
    --------
    >>> pattern_matrix([2, 0, -1, 1]).T.astype(int).tolist()
    [[1, 0, 0, 0], [0, 0, -1, 1]]
    """
    pattern = pattern_of(read_numbers("m", m))
    ranks = np.abs(pattern)
    return (np.sign(pattern)[:, None] * (ranks[:, None] == np.arange(ranks.max(), 0, -1))).astype(float)


def slope_dual_norm(x: Any, weights: Any) -> float:
    """The largest ratio of the sum of the i largest magnitudes of x to the sum of the first i weights.

    Parameters
    ----------
    x : array_like
    weights : array_like
        Non-negative and non-increasing, and as many as x has entries.

    Examples
    --------
    >>> slope_dual_norm([3, -3], [2, 1])
    2.0
    """
    x = read_numbers("x", x)
    return dual_norm(x, read_weights(weights, len(x)))


def dual_norm(x: Floats, weights: Floats) -> float:
    return float(partial_sum_ratios(np.abs(x), weights).max(initial=0))


def partial_sum_ratios(values: Floats, weights: Floats) -> Floats:
    """For each i, the sum of the i largest values over that of the first i weights."""
    return np.cumsum(np.sort(values)[::-1][: len(weights)]) / np.cumsum(weights)


def clusters(beta: Floats, weights: Floats) -> list[tuple[Indices, Floats]]:
    """The members of each non-zero cluster, the largest first, and the weights of the ranks that it takes."""
    order = np.argsort(-np.abs(beta), kind="stable")[: np.count_nonzero(beta)]
    cuts = np.flatnonzero(np.diff(np.abs(beta[order]))) + 1
    return list(zip(np.split(order, cuts), np.split(weights[: len(order)], cuts), strict=True)) if order.size else []


def merged_columns(X: Floats, signs: Floats, sets: list[Indices]) -> Floats:
    """XU, without forming U. Columns that cancel give exactly 0."""
    merged = np.zeros((len(X), len(sets)))
    for column, members in zip(merged.T, sets, strict=True):
        total = X[:, members] @ signs[members]
        column[:] = total * (np.abs(total).max() > 1e-12 * np.abs(X[:, members]).max())
    return merged
