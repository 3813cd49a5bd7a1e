"""Firth's estimates for Cox's model (Heinze and Schemper 2001), which are finite even under a monotone likelihood.

They are the maximum-likelihood estimates of augmented data. In each term of the partial likelihood, a row gains half
its leverage as events: mass p_i |z_i - mean z|^2 / 2, for columns z in which the information is the identity.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hdstats._core.risk_sums import RiskSums
from hdstats._typing import Indices

if TYPE_CHECKING:
    from hdstats.likelihoods.cox.likelihood import Cox

_MOST_STEPS, _PRECISION = 500, 1e-7


def augmented(likelihood: "Cox", columns: Indices) -> "Cox":
    """The model on the augmented data of these columns. The leverages leave out any frailties."""
    sets, basis = likelihood.risk_sets, likelihood.span(columns).basis
    if not basis.size:
        return likelihood
    sums, eta, masses = RiskSums(sets, likelihood.sample.offset), np.zeros(len(basis)), sets.masses[:, None]
    for _ in range(_MOST_STEPS):
        sums.at(eta)
        curvatures, directions = np.linalg.eigh(basis.T @ sums.curved(basis))
        Z = basis @ (directions / np.sqrt(np.maximum(curvatures, 1e-12 * curvatures[-1])))
        squares, means = np.sum(Z**2, axis=1, keepdims=True), sums.means(Z)
        of_means = np.sum(means**2, axis=1, keepdims=True)
        by_term = np.maximum(masses * (sums.means(squares) - of_means), 0)[:, 0] / 2
        by_row = squares[:, 0] * sums.expected - 2 * np.sum(Z * sums.shares(masses * means), axis=1)
        by_row = np.maximum(by_row + sums.shares(masses * of_means)[:, 0], 0) / 2
        # One of Newton's steps on the augmented data
        larger = RiskSums(replace(sets, masses=sets.masses + by_term), likelihood.sample.offset)
        larger.at(eta)
        step = Z @ np.linalg.lstsq(Z.T @ larger.curved(Z), (sets.events + by_row - larger.expected) @ Z)[0]
        if (longest := np.abs(step).max() / max(np.abs(eta).max(), 1)) < _PRECISION:
            break
        eta += step * min(1, 1 / longest)
    return replace(likelihood, added_events=(by_row, by_term))
