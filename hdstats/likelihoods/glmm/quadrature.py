"""Gauss-Hermite rules, and the models that they serve."""

from functools import cache

import numpy as np
from scipy import special

from hdstats._typing import Floats
from hdstats.covariance.random_effects import RandomEffects

# Each has about half as many points again as the last, so that their difference measures the coarser one's error.
_POINTS = (5, 7, 11, 15, 21, 31, 45, 67, 101, 151, 227)
_MOST_NODES = 101**2


def can_integrate(effects: RandomEffects) -> bool:
    """Several factors do not split into an integral for each subject, and three effects need too many nodes."""
    return len(effects.groupings) == 1 and len(effects.pattern) <= 2


def point_counts(effects: RandomEffects) -> list[int]:
    """The numbers of points for each effect to try in turn."""
    return [points for points in _POINTS if points ** len(effects.pattern) <= _MOST_NODES]


@cache
def rule(points: int) -> tuple[Floats, Floats]:
    """The nodes t for a standard normal variable, and the logs of their masses times exp(t^2 / 2)."""
    nodes, masses = special.roots_hermitenorm(points)
    return nodes, np.log(masses / np.sqrt(2 * np.pi)) + nodes**2 / 2
