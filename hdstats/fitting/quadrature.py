"""Adaptive Gauss-Hermite quadrature, for a model with one scalar random effect."""

from functools import cache

import numpy as np
from scipy import special

from hdstats._core.laplace import Laplace
from hdstats._typing import Floats
from hdstats.fitting.grouping import Grouping

_rule = cache(special.roots_hermitenorm)


def integrate(
    laplace: Laplace, grouping: Grouping, points: int, eta: Floats, theta: Floats
) -> tuple[float, Floats, Floats]:
    """What `Laplace` approximates with one point: the value, its negative gradient in eta, and its gradient in theta.

    A subject's nodes are its mode plus multiples of its spread, (1 + u'Du)^-1/2. The gradient lets both move.
    """
    if not np.isfinite(laplace.at(eta, theta)[0]):
        return np.inf, 0 * eta, 0 * theta
    codes, total, z = grouping.codes, grouping.totals, grouping.Z[:, 0]
    modes, predictor, scores = np.array(laplace.modes), np.array(laplace.predictor), np.array(laplace.scores)
    curvatures, information, drifts = map(np.array, (laplace.curvatures, laplace.information, laplace.drifts))
    (nodes, masses), u = _rule(points), theta[0] * z
    spreads = (1 + total(information * u**2)) ** -0.5
    moves = np.outer(nodes, spreads)
    effects = modes + moves
    losses, node_scores = np.swapaxes([laplace.score_rows(predictor + u * move[codes]) for move in moves], 0, 1)
    logs = (np.log(masses) + nodes**2 / 2)[:, None] - np.array([total(loss) for loss in losses]) - effects**2 / 2
    integrals = special.logsumexp(logs, axis=0)
    shares = np.exp(logs - integrals)
    value = -np.sum(integrals + np.log(spreads / np.sqrt(2 * np.pi))) - laplace.saturated_loss

    node_scores = shares[:, codes] * np.where(shares[:, codes] > 0, node_scores, 0)
    slopes = np.array([total(u * each) for each in node_scores]) - shares * effects  # of the log density, by share
    stiffness = (1 + np.sum(slopes * moves, axis=0)) * spreads**2
    pulls = stiffness[codes] * u**2 * drifts / 2
    response = ((total(pulls * u) - slopes.sum(axis=0)) / (1 + total(curvatures * u**2)))[codes]
    pulls -= response * curvatures * u
    by_theta = stiffness[codes] * information * u + pulls * modes[codes] + response * scores
    by_theta -= np.sum(node_scores * effects[:, codes], axis=0)
    return float(value), node_scores.sum(axis=0) - pulls, np.array([z @ by_theta])
