"""Standard errors from the observed information, which allows for not knowing each row's component."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from hdstats._typing import Floats
from hdstats.engine import Sample, Subspace
from hdstats.mixtures.components import Components
from hdstats.mixtures.em import Ordinary

_SINGULAR = 1e-7  # of an eigenvalue of the information, over that with known memberships
_LEAST_DF = 0.1  # a t law that rejects nothing
_MARGIN = 3.0  # set by simulation, to keep levels from 5% to 0.1% under uneven errors


@dataclass(frozen=True)
class Errors:
    """Shaped as the coefficients, with NaN for one that is aliased or absent."""

    observed: Floats
    corrected: Floats  # for a small sample and a wrong error law
    df: Floats  # of the t law that goes with `corrected`


def standard_errors(model: Ordinary, components: Components) -> Errors | None:
    """None if the information is singular.

    The information is that with known memberships, less the variance of the score over them (Louis 1982). Its
    parameters are each component's coordinates, each log sigma, and the log odds against the last component.

    A component picks the rows that suit it, so only the sum of its squared memberships counts towards its degrees of
    freedom. The corrected error is the larger of the observed and the HC3 sandwich, less biased by those degrees.
    With one component it is that of least squares.

    If errors are larger where a column is extreme, a few rows carry its sandwich, and their residuals are smallest
    just when they have tilted the line most. So its variance gets a margin that falls as 1 / those rows.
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
        counts, precision = memberships[k] * sample.freq_weights, sample.precision / components.variances[k]
        scores = np.zeros_like(mean_scores)
        scores[:, own] = basis * (precision * errors[k])[:, None]
        scores[:, log_sd] = precision * errors[k] ** 2 - 1
        scores[:, odds] = (np.arange(n_components - 1) == k) - shares
        complete[own, own] = (basis.T * (counts * precision)) @ basis
        complete[own, log_sd] = complete[log_sd, own] = 2 * counts @ scores[:, own]
        complete[log_sd, log_sd] = 2 * counts @ (scores[:, log_sd] + 1)
        spread += (scores.T * counts) @ scores
        mean_scores += memberships[k][:, None] * scores
    observed = complete - spread + (mean_scores.T * sample.freq_weights) @ mean_scores
    try:
        retained, vectors = linalg.eigh(observed, complete)
    except linalg.LinAlgError:
        return None
    if retained[0] < _SINGULAR:
        return None
    root, found = vectors / np.sqrt(retained), np.full((3, *components.coefficients.shape), np.nan)
    effective_rows = []  # each row's score is also scaled as if the row were left out
    for k, subspace in enumerate(model.subspaces):
        leverages, *effective = _influence(sample, subspace, memberships[k])
        mean_scores[:, edges[k] : edges[k + 1]] /= np.maximum(1 - leverages, 1e-8)[:, None]
        effective_rows.append(effective)
    for k, subspace in enumerate(model.subspaces):
        own = subspace.to_coefficients @ root[edges[k] : edges[k + 1]]
        plain = np.sum(own**2, axis=1)
        rows = memberships[k] @ sample.freq_weights
        df = np.full(len(own), max(memberships[k] ** 2 @ sample.freq_weights - subspace.rank, _LEAST_DF))
        variances = plain * rows / df
        if n_components > 1:
            parts = (own @ root.T @ mean_scores.T) ** 2
            even, uneven = effective_rows[k]
            variances = np.maximum(plain, parts @ sample.freq_weights) * rows / df * (1 + _MARGIN / uneven)
            # The sandwich's parts carry squared errors, whose kurtosis of 3 cuts their count to a third.
            df = np.clip(np.minimum(even - 1, 3 * _count(parts, sample)), _LEAST_DF, df)
        values = np.where(subspace.kept, [np.sqrt(plain), np.sqrt(variances), df], np.nan)
        found[:, k, np.searchsorted(components.columns, subspace.columns)] = values
    return Errors(*found)


def _influence(sample: Sample, subspace: Subspace, membership: Floats) -> tuple[Floats, Floats, Floats]:
    """With memberships as known weights: each row's leverage, and how many rows each coefficient rests on.

    A rare level has only its own rows. The first count is for even errors. In the second, half of their variance is
    proportional to the square of the column, given the others.
    """
    weighted = subspace.basis.T * np.sqrt(membership * sample.precision)
    gradients = np.linalg.solve((weighted * sample.freq_weights) @ weighted.T, weighted)
    parts = (subspace.to_coefficients @ gradients) ** 2
    mean_squares = (parts @ sample.freq_weights / (membership @ sample.freq_weights))[:, None]
    variances = 1 + parts / np.maximum(membership * mean_squares, 1e-300)
    return np.sum(weighted * gradients, axis=0), _count(parts, sample), _count(parts * variances, sample)


def _count(parts: Floats, sample: Sample) -> Floats:
    """Satterthwaite's number of rows behind each variance, from the rows' parts in it."""
    shares = parts / np.maximum(parts @ sample.freq_weights, 1e-300)[:, None]
    return 1 / np.maximum(shares**2 @ sample.freq_weights, 1e-100)
