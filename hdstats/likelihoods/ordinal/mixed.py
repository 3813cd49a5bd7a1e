"""Cumulative link models with random effects."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hdstats._core import EffectsFactor
from hdstats._core.laplace import Laplace
from hdstats._core.ordinal import OrdinalRows
from hdstats._core.rows import Rows
from hdstats._typing import Floats, Indices
from hdstats.covariance.base import INDEPENDENT
from hdstats.covariance.random_effects import RandomEffects
from hdstats.engine import Estimate, Fit, Maximum, Method, Nuisance, Sample, Subspace
from hdstats.likelihoods.glmm.integrated import Integrated
from hdstats.likelihoods.ordinal.information import Information, RowInformation, by_threshold
from hdstats.likelihoods.ordinal.likelihood import Cumulative, Ordinal
from hdstats.likelihoods.ordinal.tests import MixedOrdinalTests


@dataclass(frozen=True)
class MixedOrdinal(Integrated, Cumulative):
    """The thresholds are estimated with theta, and packed as the logs of their gaps after the asinh of the first.

    That stays within the optimizer's limits even where the categories are separated.
    """

    @property
    def tests(self) -> MixedOrdinalTests:
        return MixedOrdinalTests(self)

    @cached_property
    def plain(self) -> Ordinal:
        return Ordinal(replace(self.sample, covariance=INDEPENDENT), self.link)

    def is_identified(self) -> bool:
        return len(self.present) > 1 and super().is_identified()

    def determined(self) -> int | None:
        for position, grouping in enumerate(self.effects.groupings):
            typical = np.empty(grouping.n_levels)
            typical[grouping.codes] = self.codes
            if np.array_equal(typical[grouping.codes], self.codes):
                return position
        return None

    def rows(self, nuisance: Nuisance, offset: Floats) -> Rows:
        return OrdinalRows(self.codes, self.row_weights, offset, self.link, nuisance.thresholds)

    def move(self, rows: Rows, nuisance: Nuisance) -> None:
        assert isinstance(rows, OrdinalRows)
        rows.set_thresholds(nuisance.thresholds)

    @property
    def first_nuisance(self) -> Nuisance:
        return Nuisance(self.effects.start, thresholds=self.null_thresholds)

    def first_fit(self, subspace: Subspace) -> Maximum:
        first = self.plain.maximize(subspace, None, "ml", True)
        return replace(first, nuisance=first.nuisance._replace(theta=self.effects.start))

    def pack(self, nuisance: Nuisance) -> Floats:
        thresholds = nuisance.thresholds
        first = np.arcsinh(thresholds[:1] - self._mean_offset)
        return np.concatenate([nuisance.theta, first, np.log(thresholds[1:] - thresholds[:-1])])

    @cached_property
    def _mean_offset(self) -> float:
        return self.sample.mean(self.sample.offset)

    def _steps(self, parameters: Floats) -> Floats:
        """The derivative of each threshold, and of all above it, in its packed parameter."""
        own = parameters[self.effects.n_parameters :]
        steps = np.exp(own)
        steps[:1] = np.cosh(own[:1])
        return steps

    def unpack(self, parameters: Floats) -> Nuisance:
        d, steps = self.effects.n_parameters, self._steps(parameters)
        steps[:1] = np.sinh(parameters[d : d + 1]) + self._mean_offset
        return Nuisance(parameters[:d].copy(), thresholds=steps.cumsum())

    def saturated_llf(self, nuisance: Nuisance) -> float:
        return 0.0

    @cached_property
    def _categories(self) -> Indices:
        return self.codes.astype(np.intp)

    def negative_llf(self, laplace: Laplace, eta: Floats, parameters: Floats) -> tuple[float, Floats]:
        """A packed parameter raises both thresholds of the higher categories, which is like lowering their eta."""
        nuisance = self.unpack(parameters)
        self.move(laplace.rows, nuisance)
        value, by_theta = laplace.at(eta, nuisance.theta)
        by_upper, by_both = (np.bincount(self._categories, each) for each in (laplace.by_parameter, laplace.residual))
        by_step = by_upper[:-1] + by_both[:0:-1].cumsum()[::-1]
        return value, np.concatenate([by_theta, by_step * self._steps(parameters)])

    def information(self, laplace: Laplace, nuisance: Nuisance, *, observed: bool) -> tuple[Information, EffectsFactor]:
        """With the random effects at their modes."""
        at = np.asarray(laplace.rows.predictor), nuisance.thresholds, self.row_weights
        rows = (
            RowInformation.observed(self.link, self.codes, *at) if observed else RowInformation.expected(self.link, *at)
        )
        factor = EffectsFactor(self.effects.blocking, nuisance.theta, rows.curvatures)
        return Information(rows, factor.whiten), factor

    def expected_information(self, laplace: Laplace, nuisance: Nuisance) -> tuple[EffectsFactor, Floats]:
        information, factor = self.information(laplace, nuisance, observed=False)
        return factor, information.rows.curvatures

    def hessian_product(self, columns: Floats, eta: Floats, nuisance: Nuisance) -> Floats:
        information, factor = self.information(self.solved(eta, nuisance)[0], nuisance, observed=True)
        return factor.solve(columns - information.shares @ information.regression(columns)) / self.sample.weight_unit

    def derivatives(self, fit: Fit, *, observed: bool) -> tuple[Information, Floats]:
        objective, x = self.around(fit, np.empty((self.sample.n_rows, 0)))
        objective(x)
        upper, both = np.asarray(objective.laplace.by_parameter), np.asarray(objective.laplace.residual)
        scores = by_threshold(self.codes, len(fit.nuisance.thresholds), -upper, upper - both)
        return self.information(objective.laplace, fit.nuisance, observed=observed)[0], scores

    def threshold_errors(self, estimate: Estimate) -> tuple[Floats, Floats]:
        (regression, covariance), d = self.variance_errors(estimate), self.effects.n_parameters
        steps, X = self._steps(self.pack(estimate.fit.nuisance)), self.sample.gather(estimate.fit.columns)
        jacobian = np.tri(len(steps)) * steps
        return jacobian @ regression[d:] + self.sample.weights @ X / len(X), jacobian @ covariance[d:, d:] @ jacobian.T

    def _held_out_total(self, testing: Sample, codes: Floats, eta: Floats, nuisance: Nuisance) -> float:
        assert isinstance(testing.covariance, RandomEffects)
        weights = testing.precision * testing.freq_weights
        rows = OrdinalRows(codes, weights, testing.offset, self.link, nuisance.thresholds)
        return Laplace(testing.covariance.blocking, rows, nuisance.theta).at(eta, nuisance.theta)[0]

    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        if self.added is not None:
            return self.augmented_maximum(subspace, start, method, tests)
        return super().maximize(subspace, start, method, tests)
