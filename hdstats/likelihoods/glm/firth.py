"""Firth's (1993) estimates, which are finite even where columns separate the outcomes.

Under a canonical link they are the maximum-likelihood estimates of augmented data: a row of leverage h gains h/2
events and, if it is binomial, h/2 non-events. Other links and mixed models are fitted to the same augmented data.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.families import Family

if TYPE_CHECKING:
    from hdstats.likelihoods.glm.likelihood import Generalized

_MOST_STEPS, _PRECISION, _LONGEST_STEP = 500, 1e-7, 1.0
_CANONICAL = {True: Family("binomial"), False: Family("poisson")}


def augmented(likelihood: "Generalized", columns: Indices) -> "Generalized":
    """The model on the augmented data of these columns."""
    sample = likelihood.sample
    added = _leverages(likelihood, columns) / sample.freq_weights
    precision = sample.precision + added * likelihood.family.is_binomial
    y = (sample.y * sample.precision + added / 2) / precision
    overdispersion = likelihood.overdispersion and not sample.response.is_categorical
    return replace(likelihood, sample=sample.with_y(y, precision=precision), overdispersion=overdispersion)


def _leverages(likelihood: "Generalized", columns: Indices) -> Floats:
    """Those at Firth's estimate, by scoring on the augmented data of the last step.

    They come from the canonical link where the model's own could take a mean out of its range.
    """
    sample, binomial = likelihood.sample, likelihood.family.is_binomial
    family = likelihood.family if likelihood.family.link in ("probit", "cloglog") else _CANONICAL[binomial]
    basis, counts = likelihood.span(columns).basis, sample.precision * sample.freq_weights
    eta = sample.offset.copy()
    if sample.intercept and not binomial:
        eta += np.log((counts @ sample.y + 0.5) / (counts @ np.exp(eta)))
    for _ in range(_MOST_STEPS):
        mu, slope, variance = family.moments(eta, 0)
        ratio = slope / np.maximum(variance, 1e-300)
        information = basis.T * (counts * slope * ratio) @ basis
        leverages = counts * slope * ratio * np.sum(basis @ np.linalg.pinv(information, hermitian=True) * basis, axis=1)
        score = (counts * (sample.y - mu) + leverages * (0.5 - mu * binomial)) * ratio
        information += binomial * (basis.T * (leverages * slope * ratio) @ basis)
        step = basis @ np.linalg.lstsq(information, score @ basis)[0]
        # A row that is already fitted at its extreme may move freely towards it.
        longest = np.max(np.abs(step) / np.maximum(np.abs(eta) * binomial, 1))
        if longest < _PRECISION:
            break
        eta += step * min(1, _LONGEST_STEP / longest)
    return leverages
