"""The columns of a matrix that are the fixed counterparts of random effects.

They are not penalized: dropping one would force the mean of its random slope to 0, and pass the trend off as variance.
"""

import numpy as np

from hdstats._typing import Floats
from hdstats.design.matrices import equal_columns
from hdstats.storage import Dense, Storage

_UNEXPLAINED = 1e-9  # 1 - |correlation| of a copy that was rounded to float32, or to five digits


def counterparts(X: Floats | Storage, effect: Floats, intercept: bool) -> list[int]:
    """The columns that equal a random effect's, or else one that is the same in other units or from another origin.

    One is enough, since it spans the rest; and there can be many, such as time times each marker that does not vary.
    """
    is_constant = effect.min() == effect.max()
    if not X.shape[1] or (is_constant and intercept):
        return []
    equal = equal_columns(X, effect)
    if len(equal) or is_constant:
        return equal.tolist()
    standardized = (X if isinstance(X, Storage) else Dense(X)).matrix(None, np.ones(len(effect)), True, 1, None)
    correlations = standardized.products((effect - effect.mean()) / effect.std())[1:]
    return np.flatnonzero(np.abs(correlations) > 1 - _UNEXPLAINED)[:1].tolist()
