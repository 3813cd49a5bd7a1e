"""The EM iteration, and its M step without a penalty."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

import numpy as np

from hdstats._parallel import stop_if_abandoned
from hdstats._typing import Floats, Indices
from hdstats.engine import Likelihood, Sample
from hdstats.mixtures.components import CollapseError, Components, assemble, refuse_exact_fit, refuse_few_rows

MAX_CYCLES = 1000
ML_TOLERANCE = 1e-8

# From the parameters and their memberships to the next parameters, and the KKT violation that those leave.
MStep = Callable[[Components, Floats], tuple[Components, float]]


@dataclass(frozen=True)
class Solution:
    components: Components
    llf: float
    violation: float
    converged: bool
    lam: float = 0.0


@dataclass(frozen=True)
class _Point:
    components: Components
    errors: Floats
    memberships: Floats
    llf: float

    @classmethod
    def at(cls, components: Components, sample: Sample) -> "_Point":
        errors = components.errors(sample)
        return cls(components, errors, *components.expect(sample, errors))

    def distance(self, other: "_Point", sample: Sample) -> float:
        """The largest move of a component: of its line in error SDs, and relatively of its SD and its proportion.

        By Cauchy and Schwarz, the first bounds the change in every standardized column's gradient.
        """
        old, new, counts = self.components, other.components, self.memberships * sample.freq_weights
        squares = (counts * (other.errors - self.errors) ** 2) @ sample.precision / counts.sum(axis=1)
        spreads, shares = np.log(new.variances / old.variances) / 2, np.log(new.proportions / old.proportions)
        return float(np.abs([np.sqrt(squares / old.variances), spreads, shares]).max())


def iterate(sample: Sample, maximize: MStep, start: Components, tolerance: float, cycles: int) -> Solution:
    """Find parameters that an EM step leaves in place.

    Each cycle takes two steps and leaps along their parabola (SQUAREM; Varadhan and Roland 2008), because plain
    EM crawls where components overlap.
    """

    def step(point: _Point) -> tuple[_Point, float]:
        components, violation = maximize(point.components, point.memberships)
        following = _Point.at(components, sample)
        return following, violation + point.distance(following, sample)

    point, longest = step(_Point.at(start, sample))[0], 2.0
    for remaining in reversed(range(cycles)):
        stop_if_abandoned()
        first, violation = step(point)
        if violation <= tolerance or not remaining:
            break
        second, second_violation = step(first)
        move = first.memberships - point.memberships
        bend = second.memberships - first.memberships - move
        speed, curvature = (np.sum(each**2 @ sample.freq_weights) for each in (move, bend))
        length = min(np.sqrt(speed / (curvature + 1e-300)), longest)
        origin, point = point, second
        if length > 1 and second_violation > tolerance:
            allowed, longest = longest, max(2.0, length / 4)
            with suppress(CollapseError):
                leap = _extrapolate([each.components for each in (origin, first, second)], length)
                landed, landing_violation = step(_Point.at(leap, sample))
                if landing_violation <= length * violation:
                    point, longest = landed, max(allowed, 2 * length)
    return Solution(point.components, point.llf, violation, violation <= tolerance)


def _extrapolate(steps: list[Components], length: float) -> Components:
    weights = np.array([(1 - length) ** 2, 2 * length * (1 - length), length**2])
    columns, last = reduce(np.union1d, (each.columns for each in steps)), steps[-1]
    lines = np.array([each.on_columns(columns) for each in steps])
    logs = np.log([[each.variances / last.variances, each.proportions / last.proportions] for each in steps])
    variance_factors, proportion_factors = np.exp(np.clip(np.tensordot(weights, logs, 1), -1, 1))
    proportions = last.proportions * proportion_factors
    coefficients = np.tensordot(weights, lines, 1) * (lines[-1] != 0)
    return Components(columns, coefficients, last.variances * variance_factors, proportions / proportions.sum())


class Ordinary:
    """The unpenalized mixture in which each component has its own sorted columns."""

    def __init__(self, likelihood: Likelihood, columns: list[Indices]) -> None:
        self.likelihood, self.columns = likelihood, columns
        for own in columns:
            refuse_few_rows(likelihood.sample.nobs, len(own))
        pool = likelihood.pool(np.unique(np.concatenate(columns)))
        self.subspaces = [pool.span(own) for own in columns]

    @property
    def ranks(self) -> Floats:
        return np.array([subspace.rank for subspace in self.subspaces])

    def fit(self, start: Components, tolerance: float = ML_TOLERANCE, cycles: int = MAX_CYCLES) -> Solution:
        return iterate(self.likelihood.sample, self._maximize, start, tolerance, cycles)

    def _maximize(self, current: Components, memberships: Floats) -> tuple[Components, float]:
        likelihood, sample = self.likelihood, self.likelihood.sample
        response, rows = sample.y - sample.offset - likelihood.shift, memberships @ sample.freq_weights
        lines, variances = [], np.empty(len(current))
        for k, subspace in enumerate(self.subspaces):
            refuse_few_rows(rows[k], subspace.rank)
            weights, basis = memberships[k] * sample.freq_weights * sample.precision, subspace.basis
            weighted = basis.T * weights
            # A column may be constant on a component's rows. A ridge at rounding level keeps that solvable.
            gram = weighted @ basis + 1e-14 * weights.sum() * np.eye(subspace.rank)
            coordinates = np.linalg.solve(gram, weighted @ response)
            squares = weights @ (response - basis @ coordinates) ** 2
            refuse_exact_fit(squares / weights.sum(), likelihood)
            coefficients = subspace.to_coefficients @ coordinates
            coefficients[: int(sample.intercept)] += likelihood.shift
            lines.append((subspace.columns, coefficients))
            variances[k] = squares / rows[k]
        return assemble(lines, variances, rows / rows.sum()), 0.0
