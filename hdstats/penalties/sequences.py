"""SLOPE's decreasing weights, for n observations and a false discovery rate q."""

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices

COLUMN_SEQUENCES = ("gaussian", "bh", "log", "oscar")
GROUP_SEQUENCES = ("corrected", "mean", "max")


def for_columns(kind: str, q: float, p: int, n: int) -> Floats:
    ranks = np.arange(1, p + 1)
    if kind == "log":
        return np.sqrt(2 * np.log(2 * p / ranks))
    if kind == "oscar":
        return 1.0 + q * (p - ranks)
    weights = -special.ndtri(ranks * q / (2 * max(p, 1)))
    if kind == "gaussian":  # the shrinkage of the columns already in adds to the noise that the next one sees
        total = 0.0
        for i in range(1, p):
            total += weights[i - 1] ** 2
            weights[i] *= np.sqrt(1 + total / max(n - i - 1, 1e-300))
            if weights[i] > weights[i - 1]:
                weights[i:] = weights[i - 1]
                break
    return weights


def for_groups(kind: str, q: float, ranks: Indices, n: int) -> Floats:
    """Quantiles of chi / sqrt(rank), the norm of noise in a group's gradient (Brzyski et al. 2019)."""
    if len(ranks) == 0:
        return np.empty(0)
    distinct, counts = np.unique(ranks, return_counts=True)
    tails, shares = q * np.arange(1, len(ranks) + 1) / len(ranks), counts / len(ranks)
    if kind == "max":
        return np.sqrt(special.chdtri(distinct, tails[:, None]) / distinct).max(axis=1)
    if kind == "mean":
        return _mixture_quantiles(tails, distinct, shares, 1.0)
    weights = np.repeat(_mixture_quantiles(tails[:1], distinct, shares, 1.0), len(ranks))
    for i in range(1, len(ranks)):
        spare = n - distinct * i
        if spare.min() <= 1:
            break
        variances = spare / n + distinct * (weights[:i] @ weights[:i]) / (spare - 1)
        weight = _mixture_quantiles(tails[i : i + 1], distinct, shares, variances)[0]
        if weight > weights[i - 1]:
            break
        weights[i:] = weight
    return weights


def _mixture_quantiles(tails: Floats, ranks: Indices, shares: Floats, variances: Floats | float) -> Floats:
    """Upper quantiles of a mixture of the laws of sqrt(variance chi^2 / rank), by bisection."""
    each = special.chdtri(ranks, tails[:, None]) * variances / ranks
    low, high = each.min(axis=1), each.max(axis=1)
    while np.any(high - low > 1e-13 * high):
        middle = (low + high) / 2
        too_low = special.chdtrc(ranks, middle[:, None] * ranks / variances) @ shares > tails
        low, high = np.where(too_low, middle, low), np.where(too_low, high, middle)
    return np.sqrt(high)
