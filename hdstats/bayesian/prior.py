"""The spike-and-slab prior, and the updates of its latent variables.

Magnitudes t are in standard errors: |coefficient| times the column's norm, over sigma. Their density is
proportional to c^(number of signals) exp(-J(w t)), where J is the sorted-L1 norm and w is c for a signal, else 1.
Each of p columns is a signal with probability theta ~ Beta(1, p), and c is uniform on (0, 1).
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hdstats._typing import Floats


@dataclass(frozen=True)
class Beliefs:
    inclusion: Floats  # each column's probability of being a signal, or a draw of whether it is
    share: float  # theta
    ratio: float  # c

    @property
    def weights(self) -> Floats:
        return 1 - (1 - self.ratio) * self.inclusion

    @property
    def inclusion_at_zero(self) -> float:
        return self.share * self.ratio / (1 - self.share + self.share * self.ratio)


def savings(magnitudes: Floats, beliefs: Beliefs, sequence: Floats) -> Floats:
    """How much J falls as each column's weight alone goes from 1 to c.

    It is the integral, from c t to t, of the sequence at the rank that the column would have among the others.
    """
    weighted, rising = magnitudes * beliefs.weights, sequence[::-1]
    knots = np.append(0, np.sort(weighted))
    # Above its own place, a column is no longer among those that outrank it.
    below = np.append(0, np.cumsum(np.diff(knots) * rising))
    above = np.append(0, np.cumsum(np.diff(knots) * np.roll(rising, 1)))
    lower_part = np.interp(weighted, knots, below) - np.interp(beliefs.ratio * magnitudes, knots, below)
    beyond_knots = sequence[:1] * np.maximum(magnitudes - knots[-1], 0)
    return lower_part + np.interp(magnitudes, knots, above) - np.interp(weighted, knots, above) + beyond_knots


def updated(
    beliefs: Beliefs, magnitudes: Floats, sequence: Floats, n_candidates: int, rng: np.random.Generator | None
) -> Beliefs:
    """One Gibbs sweep over theta, c and the signals; without `rng`, their conditional means.

    The candidates that `magnitudes` leaves out count as noise.
    """
    signals = float(beliefs.inclusion.sum())
    rate = float(beliefs.inclusion @ savings(magnitudes, beliefs, sequence)) / (1 - beliefs.ratio)
    a, b = 1 + signals, 2 * n_candidates - signals
    share = a / (a + b) if rng is None else rng.beta(a, b)
    ratio = min(truncated_gamma(a, rate, rng), 1 - 1e-9)
    saved = savings(magnitudes, Beliefs(beliefs.inclusion, share, ratio), sequence)
    inclusion = special.expit(special.logit(share) + np.log(ratio) + saved)
    return Beliefs(inclusion if rng is None else 1.0 * (rng.random(len(saved)) < inclusion), share, ratio)


def truncated_gamma(shape: float, rate: float, rng: np.random.Generator | None) -> float:
    """The mean of a gamma law cut off at 1, or a draw from it."""
    mass = special.gammainc(shape, rate)
    if mass < 1e-200 or rate < 1e-9:  # the rate is negligible beside the shape
        return shape / (shape + 1) if rng is None else (1 - rng.random()) ** (1 / shape)
    if rng is None:
        return float(shape / rate * special.gammainc(shape + 1, rate) / mass)
    return float(special.gammaincinv(shape, (1 - rng.random()) * mass) / rate)
