"""The far tail of a linear statistic whose errors need not be normal.

A column that is rarely non-zero, or has a few large values, averages too few errors for the central limit theorem.
"""

import numpy as np

from hdstats._typing import Floats

_EXTREMES, _GROUPS = 40, 40  # values that are kept at each end, and groups into which the rest are pooled
_BLUR = 0.2  # the SD of a normal part of each error, which lets the sum pass the largest that the sample can give
_MOST_STEPS, _SETTLED = 50, 1e-4
_LARGEST = 1e4  # a total beyond any threshold, and short of where rounding spoils the formula


def normal_score(weights: Floats, errors: Floats, total: float) -> float:
    """The z with P(Z > z) = P(sum_i weights_i e_i > total), where each e_i is drawn from the standardized errors.

    The weights have norm 1. This is Barndorff-Nielsen's saddlepoint formula, whose relative error stays small far out.
    """
    if total < 1 or np.ptp(errors) == 0:  # the formula is singular at the centre, where no test needs it
        return total
    total = min(total, _LARGEST)
    (a, counts), (e, shares) = _atoms(weights), _atoms(errors)
    shares = shares / len(errors)
    e = e - shares @ e
    # The normal part also stands for the variance that pooling loses.
    terms = np.outer(a, e * np.sqrt((1 - _BLUR**2) / np.var(errors)))
    blur, tops = 1 - float(counts @ terms**2 @ shares), terms.max(axis=1)
    terms -= tops[:, None]
    lower, upper, s = 0.0, total / blur, total
    for _ in range(_MOST_STEPS):  # Newton's method within a bracket, for K'(s) = total; K generates the cumulants
        tilted = np.exp(s * terms) * shares
        masses = tilted.sum(axis=1)
        means = np.einsum("ij,ij->i", tilted, terms) / masses
        gain = s * (total - counts @ tops) - counts @ np.log(masses) - blur * s**2 / 2  # s total - K(s)
        excess = float(counts @ (means + tops)) + blur * s - total
        curvature = float(counts @ (np.einsum("ij,ij,ij->i", tilted, terms, terms) / masses - means**2)) + blur
        if abs(excess) < _SETTLED:
            break
        lower, upper = (lower, s) if excess > 0 else (s, upper)
        s = newton if lower < (newton := s - excess / curvature) < upper else (lower + upper) / 2
    root = np.sqrt(2 * gain)
    return float(root + np.log(s * np.sqrt(curvature) / root) / root)


def _atoms(values: Floats) -> tuple[Floats, Floats]:
    """A few values and their counts, which stand for all, so that the cost does not grow as n^2."""
    n = len(values)
    if n <= 2 * _EXTREMES + _GROUPS:
        return values, np.ones(n)
    middle = np.linspace(_EXTREMES, n - _EXTREMES, _GROUPS, endpoint=False).astype(int)
    starts = np.concatenate([np.arange(_EXTREMES), middle, np.arange(n - _EXTREMES, n)])
    counts = np.diff(starts, append=n).astype(float)
    return np.add.reduceat(np.sort(values), starts) / counts, counts
