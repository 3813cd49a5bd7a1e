"""Outliers by SLOPE (Virouleau et al. 2017): each row gets a shift, and the shifts a sorted penalty of their own."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hdstats._core.sorted_l1 import proximal_step
from hdstats._typing import Floats
from hdstats.engine import Fit, Nuisance
from hdstats.likelihoods.robust.likelihood import PilotScale
from hdstats.likelihoods.robust.m_estimation import MEstimation
from hdstats.losses import Smooth
from hdstats.penalties import sequences

_CUT, _VARIANCE_WITHIN_CUT = 3.0, 0.97334  # of a standard normal


@dataclass(frozen=True)
class Shifted(Smooth):
    """The least of |u - m|^2 / 2 + SLOPE(m) over the shifts m. It is smooth and convex, so the solver never sees m."""

    q: float

    def scores(self, errors: Floats) -> Floats:
        weights, values = sequences.for_columns("bh", self.q, len(errors), len(errors)), np.empty(len(errors))
        shifts = proximal_step(errors, weights)
        order = np.argsort(-np.abs(shifts))
        values[order] = weights * np.abs(shifts[order])
        return np.array([values + (errors - shifts) ** 2 / 2, errors - shifts, shifts == 0])

    def shifts(self, errors: Floats) -> Floats:
        return errors - self.scores(errors)[1]


def shifted_fit(
    model: MEstimation, robust: Fit, df: float, q: float, sigma: float | None, solve: Callable[[MEstimation], Fit]
) -> tuple[Fit, Floats]:
    """The joint fit of coefficients and shifts, and the shifts in the response's units.

    An unknown sigma comes from the rows that the robust fit explains. It is then measured again in the joint fit,
    whose residuals include the influence that the outliers keep.
    """
    shape = Shifted(q)

    def residuals(fit: Fit) -> Floats:
        return model.errors_of(fit) * fit.nuisance.scale

    def spread(errors: Floats) -> float:
        variance = errors @ errors / max(len(errors) - df, 1) / _VARIANCE_WITHIN_CUT
        return max(float(np.sqrt(variance)), model.least_scale)

    def at(scale: float) -> Fit:
        pilot_scale = PilotScale(replace(robust, nuisance=Nuisance(scale=scale)), 1.0, 1.0)
        return solve(replace(model, shape=shape, pilot_scale=pilot_scale))

    if sigma is None:
        errors, sigma = residuals(robust), robust.nuisance.scale
        for _ in range(3):
            explained = np.abs(errors) <= _CUT * sigma
            sigma = spread(errors[explained])
        sigma = spread(residuals(at(sigma))[explained])
    fit = at(sigma)
    return fit, shape.shifts(model.errors_of(fit)) * fit.nuisance.scale / model.roots
