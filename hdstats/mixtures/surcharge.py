"""What the likelihood overstates because a component chooses its own rows.

Among n rows, some few always lie close to a plane. Such spurious maxima are often the highest, and BIC's charge for
each parameter does not grow as they close in. So maxima, supports and numbers of components are all ranked with this
surcharge on -2 log-likelihood. It only ranks: no estimate is moved by it.
"""

import numpy as np

from hdstats._typing import Floats
from hdstats.engine import Sample
from hdstats.mixtures.components import Components

_COLUMNS_AT_ONCE = 64
_LEAST_SPARE = 0.1  # rows; it keeps the surcharge finite, so that even poor fits have an order


def distinct_shares(sample: Sample) -> Floats:
    """Each row's repeats over those of all rows equal to it. They sum to the number of distinct rows."""
    codes = np.unique(sample.y - sample.offset, return_inverse=True)[1]
    for first in range(0, sample.n_columns, _COLUMNS_AT_ONCE):
        if codes.max() + 1 == sample.n_rows:
            break
        block = sample.gather(np.arange(first, min(first + _COLUMNS_AT_ONCE, sample.n_columns)))
        codes = np.unique(np.column_stack([codes, block]), axis=0, return_inverse=True)[1].ravel()
    return sample.freq_weights / np.bincount(codes, sample.freq_weights)[codes]


def surcharge(rows: Floats, distinct: Floats, sizes: Floats, variances: Floats) -> Floats:
    """From each component's rows, distinct rows m, coefficients d and variance. Any leading axes count mixtures.

    A line that is r times more precise than the pooled variance fills r^(-d/2) of the room that its coefficients
    have, so Laplace's approximation of the marginal likelihood charges d log r beyond BIC. AICc adds
    2 (d + 1) (d + 2) / (m - d - 2) for a variance from few rows. Repeats multiply the likelihood, and so both terms.
    """
    if rows.shape[-1] == 1:
        return np.zeros(rows.shape[:-1])
    pooled = np.sum(rows * variances, axis=-1, keepdims=True) / rows.sum(axis=-1, keepdims=True)
    narrow = sizes * np.log(np.maximum(pooled / variances, 1))
    few = 2 * (sizes + 1) * (sizes + 2) / np.maximum(distinct - sizes - 2, _LEAST_SPARE)
    return np.sum(rows / distinct * (narrow + few), axis=-1)


def surcharge_of(components: Components, sizes: Floats, sample: Sample, shares: Floats) -> float:
    """`shares` are the sample's `distinct_shares`."""
    memberships = components.expect(sample)[0]
    return float(surcharge(memberships @ sample.freq_weights, memberships @ shares, sizes, components.variances))
