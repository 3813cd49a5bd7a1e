"""Order statistics of rows that may be repeated."""

import numpy as np

from hdstats._typing import Floats

NORMAL_MAD = 0.6744897501960817  # the median of |Z|


def quantile(values: Floats, freq_weights: Floats, q: float = 0.5) -> float:
    """NumPy's default one, of the values written out so many times each."""
    order = np.argsort(values)
    ends = np.cumsum(freq_weights[order])
    position, share = divmod(q * (ends[-1] - 1), 1)
    low, high = values[order[np.searchsorted(ends, [position, position + (share > 0)], side="right")]]
    return float(low + share * (high - low))


def mad(errors: Floats, freq_weights: Floats) -> float:
    """The median absolute value, scaled to estimate a normal standard deviation."""
    return quantile(np.abs(errors), freq_weights) / NORMAL_MAD
