"""Standard errors from the observed information, which allows for not knowing each row's component."""

import numpy as np
from scipy import linalg

from hdstats._typing import Floats
from hdstats.mixtures.components import Components
from hdstats.mixtures.em import Ordinary

_SINGULAR = 1e-7  # of an eigenvalue of the information, over that with known memberships


def standard_errors(model: Ordinary, components: Components) -> Floats | None:
    """Those of `components.coefficients`: NaN where aliased or absent. None if the information is singular.

    The information is that with known memberships, less the variance of the score over them (Louis 1982). Its
    parameters are each component's coordinates, each log sigma, and the log odds against the last component.
    """
    sample, n_components = model.likelihood.sample, len(components)
    memberships, errors = components.expect(sample)[0], components.errors(sample)
    edges = np.cumsum([0, *(subspace.rank for subspace in model.subspaces)])
    odds, shares = slice(edges[-1] + n_components, None), components.proportions[:-1]
    size = edges[-1] + 2 * n_components - 1
    complete, spread, mean_scores = np.zeros((size, size)), np.zeros((size, size)), np.zeros((sample.n_rows, size))
    complete[odds, odds] = sample.nobs * (np.diag(shares) - np.outer(shares, shares))
    for k, subspace in enumerate(model.subspaces):
        own, log_sd, basis = slice(edges[k], edges[k + 1]), edges[-1] + k, subspace.basis
        counts, precision = memberships[k] * sample.repeats, sample.precision / components.variances[k]
        scores = np.zeros_like(mean_scores)
        scores[:, own] = basis * (precision * errors[k])[:, None]
        scores[:, log_sd] = precision * errors[k] ** 2 - 1
        scores[:, odds] = (np.arange(n_components - 1) == k) - shares
        complete[own, own] = (basis.T * (counts * precision)) @ basis
        complete[own, log_sd] = complete[log_sd, own] = 2 * counts @ scores[:, own]
        complete[log_sd, log_sd] = 2 * counts @ (scores[:, log_sd] + 1)
        spread += (scores.T * counts) @ scores
        mean_scores += memberships[k][:, None] * scores
    observed = complete - spread + (mean_scores.T * sample.repeats) @ mean_scores
    try:
        retained, vectors = linalg.eigh(observed, complete)
    except linalg.LinAlgError:
        return None
    if retained[0] < _SINGULAR:
        return None
    root, found = vectors / np.sqrt(retained), np.full(components.coefficients.shape, np.nan)
    for k, subspace in enumerate(model.subspaces):
        lengths = np.linalg.norm(subspace.to_coefficients @ root[edges[k] : edges[k + 1]], axis=1)
        found[k, np.searchsorted(components.columns, subspace.columns)] = np.where(subspace.kept, lengths, np.nan)
    return found
