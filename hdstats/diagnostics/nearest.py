"""The point nearest 0 in the sum of two polytopes."""

from dataclasses import dataclass

import numpy as np

from hdstats._typing import Floats

_ENTERING = 100  # columns in one round
ZERO = 1e-8  # a distance that is this small beside the corners' lengths


@dataclass(frozen=True)
class Nearest:
    """Bounds on the distance. `upper` is attained, with these shares of the corners."""

    lower: float
    upper: float
    shares: Floats
    rounds: int


def nearest(corners: Floats, others: Floats, rounds: int, enough: float = np.inf) -> Nearest:
    """Minimize |corners a + others b| over a in the simplex and |b|_1 <= 1, or prove it to be at least `enough`.

    The vertices are sums of a corner and a signed other column. Each round solves for the nearest point of a few,
    and adds those that lie furthest behind it. The furthest of all gives a separating plane, and so the lower bound.
    """
    from scipy.optimize import nnls

    unit, lower = float(np.linalg.norm(corners, axis=0).min()), 0.0
    vertices, owners = corners, np.arange(corners.shape[1])
    for count in range(1, rounds + 1):
        # Non-negative least squares against (0, ..., 0, unit) gives a multiple of the nearest point's weights.
        system = np.vstack([vertices, np.full(len(owners), unit)])
        weights = nnls(system, np.append(np.zeros(len(corners)), unit), maxiter=30 * len(owners))[0]
        weights /= weights.sum()
        point, shares = vertices @ weights, np.bincount(owners, weights, corners.shape[1]).astype(float)
        upper = float(np.linalg.norm(point))
        if upper <= ZERO * unit:
            return Nearest(0.0, 0.0, shares, count)
        heights, gradients = point @ corners / upper, point @ others / upper
        lower = max(lower, float(heights.min() - np.abs(gradients).max(initial=0)))
        if lower >= min(enough, upper * (1 - 1e-9)) or not gradients.size:
            break
        best = np.argsort(-np.abs(gradients))[: min(_ENTERING, len(corners))]
        # The best columns go with the corners in turn, lowest first; and the very best with every corner.
        partners = np.append(np.resize(np.argsort(heights), len(best)), np.arange(len(heights)))
        entering = np.append(best, np.full(len(heights), best[0]))
        added = corners[:, partners] - others[:, entering] * np.sign(gradients[entering])
        vertices, owners = np.hstack([vertices[:, weights > 0], added]), np.append(owners[weights > 0], partners)
    return Nearest(lower, upper, shares, count)
