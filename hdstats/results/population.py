"""Means over the random effects of levels that a fit has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.families import Family
from hdstats.formula.encoder import FormulaEncoder
from hdstats.likelihoods.specification import BoundModel
from hdstats.missing.encoder import plain

# With steps of 0.4, the trapezoid rule is exact to about 1e-9 for these smooth integrands.
_NORMAL_NODES, _LATENT_NODES = np.linspace(-8.8, 8.8, 45), np.linspace(-36, 36, 181)


def marginal_means(family: Family, eta: Floats, variances: Floats) -> Floats:
    """The mean response where the linear predictor is normal about eta."""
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


def effect_columns(bound: BoundModel, data: Any, extras: dict[str, Any]) -> list[Floats]:
    """Each factor's Z for some rows, which need no labels."""
    design, encoder = bound.design, plain(bound.design.encoder)
    if data is None:
        return [random.Z for random in design.random]
    if isinstance(encoder, FormulaEncoder):
        encoders = [replace(encoder, recipes=bars.recipes) for bars in encoder.random]
        return [each.new_rows(data, np.arange(len(each.recipes)), random=False, **extras).X for each in encoders]
    if extras.get("exog_re") is not None:
        return [encoder.new_rows(data, np.arange(0), random=True, **extras).random[0].Z]
    slopes = np.any(design.random[0].Z != 1, axis=0)
    X = encoder.new_rows(data, _equal_columns(bound, design.random[0].Z[:, slopes]), random=False, **extras).X
    Z = np.ones((len(X), len(slopes)))
    Z[:, slopes] = X
    return [Z]


def _equal_columns(bound: BoundModel, slopes: Floats) -> Indices:
    """The fixed columns that are these random slopes."""
    free = np.flatnonzero(bound.design.penalty_weights == 0)
    equal = np.all(bound.likelihood.sample.gather(free)[:, :, None] == slopes[:, None], axis=0)
    if not equal.any(axis=0).all():
        names = list(bound.design.random[0].names)
        raise ValueError(f"The answer for new subjects depends on the random effects' columns {names}: pass exog_re=.")
    return free[np.nonzero(equal.T & (equal.T.cumsum(axis=1) == 1))[1]]
