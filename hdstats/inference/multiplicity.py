"""Family-wise p-values for a few contrasts, and the levels at which their intervals agree with them.

Each method sees a test through its p-value, as the t statistic that has that p-value. So it adds to whatever the test
already allows for.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy import special

from hdstats._typing import Floats

ADJUSTMENTS = ("tukey", "dunnett", "holm", "bonferroni")

_POINTS = 20_000  # of the multivariate t's quasi-Monte Carlo integral
_SMALLEST = {"tukey": 1e-9, "dunnett": 1e-4}  # below these an integral loses its digits, so Bonferroni's bound stands
_NEARLY_NORMAL = 1e7


def adjust_family(
    method: str, pvalues: Floats, df: Floats, alpha: float, n_means: int, covariance: Callable[[], Floats]
) -> tuple[Floats, Floats]:
    """The adjusted p-values, and each interval's own alpha.

    Tukey's method takes the contrasts as all pairs of `n_means`. Dunnett's needs their `covariance`.
    """
    size = len(pvalues)
    if method == "bonferroni" or size == 1:
        return np.minimum(pvalues * size, 1), np.full(size, alpha / size)
    if method == "holm":
        return _holm(pvalues, alpha)
    tail = partial(_range_tail, n_means) if method == "tukey" else partial(_maximum_tail, _correlations(covariance()))

    def family_wise(pvalue: float, df: float) -> float:
        if size * pvalue < _SMALLEST[method] or pvalue == 1:
            return min(size * pvalue, 1)
        return float(np.clip(tail(-special.stdtrit(df, pvalue / 2), df), pvalue, min(size * pvalue, 1)))

    @cache
    def own_alpha(df: float) -> float:
        from scipy.optimize import brentq

        return brentq(lambda own: family_wise(own, df) - alpha, 0.999 * alpha / size, alpha, xtol=1e-6 * alpha / size)

    df = np.where(df < _NEARLY_NORMAL, np.round(df, 6), np.inf)  # those that differ only by rounding share the search
    return np.array(list(map(family_wise, pvalues, df))), np.array(list(map(own_alpha, df)))


def _holm(pvalues: Floats, alpha: float) -> tuple[Floats, Floats]:
    """The intervals are Bonferroni's; but where only Holm's procedure rejects, at the level at which it does."""
    from statsmodels.stats.multitest import multipletests  # slow to import

    adjusted, levels = multipletests(pvalues, method="holm")[1], np.full(len(pvalues), alpha / len(pvalues))
    only_holm = (adjusted < alpha) & (pvalues >= levels)
    levels[only_holm] = alpha * pvalues[only_holm] / adjusted[only_holm]
    return adjusted, levels


def _range_tail(n_means: int, statistic: float, df: float) -> float:
    from scipy.stats import studentized_range

    return float(studentized_range.sf(np.sqrt(2) * statistic, n_means, df))


def _maximum_tail(correlations: Floats, statistic: float, df: float) -> float:
    """The chance that the largest of correlated t statistics is beyond this one, on either side."""
    from scipy.stats import multivariate_t

    law = multivariate_t(shape=correlations, df=min(df, _NEARLY_NORMAL), allow_singular=True)
    limits = np.full(len(correlations), statistic)
    return 1 - float(law.cdf(limits, lower_limit=-limits, maxpts=_POINTS, random_state=0))


def _correlations(covariance: Floats) -> Floats:
    """If they are unknown, independence is the cautious choice (Šidák 1967)."""
    sizes = np.sqrt(np.diag(covariance))
    return covariance / np.outer(sizes, sizes) if (sizes > 0).all() else np.eye(len(sizes))
