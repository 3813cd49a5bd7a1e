"""Means over the random effects of levels that a fit has not seen."""

import numpy as np
from scipy import special

from hdstats._typing import Floats
from hdstats.families import Family

# With steps of 0.4, the trapezoid rule is exact to about 1e-9 for these smooth integrands.
_NORMAL_NODES, _LATENT_NODES = np.linspace(-8.8, 8.8, 45), np.linspace(-36, 36, 181)


def marginal_means(family: Family, eta: Floats, variances: Floats) -> Floats:
    """The mean response where the linear predictor is normal about eta."""
    if family.is_bounded:  # of min(exp, 1)
        spreads = np.sqrt(np.maximum(variances, 1e-100))
        below = eta + variances / 2 + special.log_ndtr(-eta / spreads - spreads)
        return np.exp(below) + special.ndtr(eta / spreads)
    if family.link == "log":
        return family.mean(eta + variances / 2)
    if family.link == "probit":
        return family.mean(eta / np.sqrt(1 + variances))
    means, spreads = np.full(len(eta), np.nan), np.sqrt(variances)
    narrow, wide = spreads <= 1, spreads > 1
    centre, spread, masses = eta[narrow], spreads[narrow], np.exp(-(_NORMAL_NODES**2) / 2)
    nodes = zip(_NORMAL_NODES, masses / masses.sum(), strict=True)
    means[narrow] = sum(mass * family.mean(centre + spread * node) for node, mass in nodes)
    # The inverse link is the law of a latent threshold. Averaging over the narrower of the two keeps the other smooth.
    centre, spread, masses = eta[wide], spreads[wide], family.inverse(_LATENT_NODES)[2]
    nodes = zip(_LATENT_NODES, masses / masses.sum(), strict=True)
    means[wide] = sum(mass * special.ndtr((centre - node) / spread) for node, mass in nodes)
    return np.minimum(means, 1)


def shift_per_variance(family: Family, eta: Floats, variances: Floats) -> Floats:
    """The change in eta that moves the marginal mean as a unit of variance does: m'' / 2m', by the heat equation."""
    step = 1e-2 * np.sqrt(1 + variances)
    below, at, above = (marginal_means(family, eta + move, variances) for move in (-step, 0, step))
    rise = above - below
    return np.divide(above - 2 * at + below, rise * step, out=np.zeros(len(eta)), where=rise > 1e-9 * at)
