"""Generalized linear fits whose means may lie on the edge of their range, as a risk of 1 does under the log link."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdstats._core import BoundedLoss, Solver
from hdstats._typing import Floats, Mask
from hdstats.engine import Sample
from hdstats.families import Family

_ROUNDS, _FIRST_STIFFNESS = 60, 100
_TOUCHING = 1e-4  # of a typical row's distance from the edge


@dataclass(frozen=True)
class Boundary:
    """Only a row whose response is on an edge can reach it. Predictors here include the offset."""

    sample: Sample
    family: Family
    typical_mean: float

    @cached_property
    def sides(self) -> Floats:
        """1 for a row that must stay above an edge, -1 for one that must stay below, else 0."""
        low, high = np.isfinite(self.family.edges)
        return 1.0 * (low & (self.sample.y == 0)) - (high & (self.sample.y == 1))

    @cached_property
    def edges(self) -> Floats:
        return np.select([self.sides > 0, self.sides < 0], self.family.edges, 0.0)

    @cached_property
    def _typical_curvature(self) -> float:
        _, slope, variance = self.family.moments(np.full(1, self.family.predictor(self.typical_mean)), 0)
        return float(slope[0] ** 2 / variance[0])

    @cached_property
    def _typical_distance(self) -> float:
        return float(np.abs(np.subtract(self.family.edges, self.family.predictor(self.typical_mean))).min())

    def loss(self, shift: float, alpha: float) -> BoundedLoss:
        sample, family = self.sample, self.family
        rows = sample.y, sample.weights, sample.offset + shift
        return BoundedLoss(*rows, family.name, family.link, alpha, self.sides, self.edges, self._typical_curvature)

    def solve(self, solver: Solver, loss: BoundedLoss, lam: float, tolerance: float) -> tuple[bool, float]:
        """The method of multipliers. A row's distance beyond its edge, as a gradient, counts as a violation too."""
        loss.stiffness, gap = _FIRST_STIFFNESS * self._typical_curvature, np.inf
        for _ in range(_ROUNDS):
            solver.reevaluate()
            converged = solver.solve(lam, max(tolerance, solver.rounding))
            previous, gap = gap, loss.update_multipliers() * self._typical_curvature
            if not converged or gap <= max(tolerance, solver.rounding):
                return converged, max(solver.violation, gap)
            if gap > previous / 10:
                loss.stiffness *= 5
        return False, max(solver.violation, gap)

    def touching(self, predictor: Floats) -> Mask:
        return (self.sides != 0) & (self.sides * (predictor - self.edges) <= _TOUCHING * self._typical_distance)

    def inside(self, predictor: Floats) -> Floats:
        """The predictors at which to take the rows' variances.

        A row on an edge would have none, and tests would take its mean as known. So if any is, all stay as far inside
        as half an event at the typical rate would put those rows.
        """
        touching, limits = self.touching(predictor), list(self.family.edges)
        if not touching.any():
            return predictor
        sample = self.sample
        trials = sample.freq_weights * (sample.precision if self.family.is_binomial else 1)
        if count := trials[touching & (self.sides > 0)].sum():
            limits[0] = self.family.predictor(1 / (2 * count + 1 / self.typical_mean))
        if count := trials[touching & (self.sides < 0)].sum():
            limits[1] = self.family.predictor(1 - 1 / (2 * count + 1 / (1 - self.typical_mean)))
        return np.clip(predictor, limits[0], limits[1])
