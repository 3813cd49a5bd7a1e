"""The likelihood of repeated measures, and Kenward and Roger's derivatives of it."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from hdstats._core import Loss
from hdstats._core.patterned import BlockDiagonal, PatternedLoss
from hdstats._typing import Floats
from hdstats.covariance.conditional import ConditionalErrors
from hdstats.covariance.patterns import BlockMetric, Patterns
from hdstats.covariance.repeated import RepeatedMeasures
from hdstats.engine import Estimate, Fit, Likelihoods, Maximum, Method, Nuisance, Subspace, Uncertainty
from hdstats.engine.variance_derivatives import VarianceDerivatives
from hdstats.likelihoods.gaussian.correlated import Correlated, parameter_spread
from hdstats.likelihoods.gaussian.likelihood import GaussianTests
from hdstats.likelihoods.mixed import WithSubjects
from hdstats.likelihoods.mmrm.deviance import Deviance, Scoring

_REPORTED, _COMPARED = 1e-9, 1e-5  # how far -2 llf may be from its minimum: in a fit with tests, and in any other


@dataclass(frozen=True)
class Repeated(WithSubjects, Correlated):
    """The scale is the errors' mean variance."""

    @property
    def tests(self) -> "RepeatedTests":
        return RepeatedTests(self)

    @property
    def covariance(self) -> RepeatedMeasures:
        assert isinstance(self.sample.covariance, RepeatedMeasures)
        return self.sample.covariance

    @property
    def patterns(self) -> Patterns:
        return self.covariance.patterns

    def metric(self, nuisance: Nuisance) -> BlockMetric:
        """The last is kept, since tests ask for the same one many times."""
        key, (last, metric) = nuisance.theta.tobytes(), self._last_metric[0]
        if metric is None or key != last:
            factor = self.sample.weight_unit / self.covariance.unit(nuisance.theta)
            metric = BlockMetric(self.patterns, self.patterns.matrices(nuisance.theta) * factor)
            self._last_metric[0] = key, metric
        return metric

    @cached_property
    def _last_metric(self) -> list[tuple[bytes, BlockMetric | None]]:
        return [(b"", None)]

    def _deviance_and_determinant(self, eta: Floats, nuisance: Nuisance) -> tuple[float, float]:
        metric, weight_unit = self.metric(nuisance), self.sample.weight_unit
        rss = float(np.sum(metric.whiten(self.errors(eta)[:, None]) ** 2)) * weight_unit
        return rss, metric.log_determinant + self.log_precision - self.sample.nobs * np.log(weight_unit)

    def loss(self) -> Loss:
        patterns, scoring = self.patterns, Scoring()

        def retune(theta: Floats, eta: Floats) -> tuple[Floats, BlockDiagonal, bool, float]:
            errors, before = self.response - eta, self.metric(Nuisance(theta))
            if self.sample.weights @ errors**2 * self.sample.weight_unit <= self.rounding_rss:
                return theta, patterns.expanded(before.inverses), True, 1.0  # rounding error says nothing of theta
            start = Deviance(patterns, patterns.gather(errors[:, None]), False, theta)
            point, found = scoring.minimize(start, _COMPARED)
            if point is start:
                return theta, patterns.expanded(before.inverses), found, 1.0
            after = self.metric(Nuisance(point.theta))
            return point.theta, patterns.expanded(after.inverses), found, after.retained(before)

        theta = self.covariance.start(self.response)
        inverse = patterns.expanded(self.metric(Nuisance(theta)).inverses)
        return PatternedLoss(self.response, self.sample.weights, theta, inverse, retune)

    def nuisance(self, loss: Loss) -> Nuisance:
        assert isinstance(loss, PatternedLoss)
        return Nuisance(loss.theta)

    def conditioning(self, nuisance: Nuisance) -> float:
        return self.metric(nuisance).conditioning

    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        covariance, columns = self.covariance, self.with_residual(subspace)
        theta = covariance.start(columns[:, -1])
        if exact := self.exact_fit(subspace, theta, tests):
            return exact
        at = partial(Deviance, self.patterns, self.patterns.gather(columns), False)
        point, count = at(theta), covariance.n_residual
        if start is not None:  # but a variance of 0 is always stationary, so random effects start afresh
            warm = at(np.append(start.nuisance.theta[:count], theta[count:]))
            point = warm if np.isfinite(warm.value) else point  # that fit may have ended at a singular matrix
        found = self._maximize_from(point, subspace, method == "reml", tests)
        if found.converged or not tests:
            return found
        # With few subjects the likelihood has no bound, and a search from elsewhere may meet a proper maximum.
        point = at(covariance.start(columns[:, -1], correlated=False))
        again = self._maximize_from(point, subspace, method == "reml", tests)
        return again if again.converged else found

    def _maximize_from(self, start: Deviance, subspace: Subspace, reml: bool, tests: bool) -> Maximum:
        covariance, scoring, blocks, theta = self.covariance, Scoring(), start.columns, start.theta
        tolerance = _REPORTED if tests else _COMPARED
        point, converged = scoring.minimize(start, _COMPARED if reml else tolerance)
        llf = self._llf(point, 0.0)
        criterion_llf = llf if converged else -np.inf  # near a singular matrix it has no bound
        if reml:
            theta = (
                np.append(point.theta[: covariance.n_residual], theta[covariance.n_residual :]) if converged else theta
            )
            point, converged = scoring.minimize(Deviance(self.patterns, blocks, True, theta), tolerance)
            # log det X'V^-1 X, for the columns in their original units
            pivots = np.diag(point.factor)[:-1] * np.abs(np.diag(subspace.R)) / subspace.pool.units[subspace.positions]
            llf = self._llf(point, 2 * np.log(pivots).sum())
        rss, likelihoods = point.rss * covariance.unit(point.theta), Likelihoods(llf, criterion_llf, len(theta))
        coordinates, uncertainty = subspace.least_squares + point.coefficients, _uncertainty(point) if tests else None
        return Maximum(
            coordinates, Nuisance(point.theta), rss, likelihoods, rss / point.df, converged, 0.0, uncertainty
        )

    def _llf(self, point: Deviance, volume: float) -> float:
        return self.log_likelihood(point.rss, point.df, point.metric.log_determinant + self.log_precision + volume)

    def posterior(self, eta: Floats, nuisance: Nuisance) -> ConditionalErrors:
        return ConditionalErrors(self.patterns, nuisance.theta, self.errors(eta))

    def relative_covariances(self, nuisance: Nuisance) -> list[Floats]:
        covariance, unit = self.covariance, self.covariance.unit(nuisance.theta)
        return [each @ each.T / unit for each in covariance.effects.loadings(nuisance.theta[covariance.n_residual :])]

    def on_boundary(self, nuisance: Nuisance) -> list[bool]:
        """The search comes near a variance of 0, and never reaches it."""
        size = np.sqrt(self.covariance.unit(nuisance.theta) / self.sample.weight_unit)
        return [np.abs(np.linalg.eigvalsh(root)).min() < 1e-3 * size for root in self.covariance.roots(nuisance.theta)]


def _uncertainty(point: Deviance) -> Uncertainty:
    """Phi = (X'V^-1 X)^-1 = R'R has the derivatives R'F_a R. Its shortfall is Kenward and Roger's."""
    root, spread = (
        point.inverse_factor[:-1, :-1] * np.sqrt(point.rss / point.df),
        parameter_spread(point.second_order[0]),
    )
    changes = np.tensordot(spread.T, point.second_order[1], 1)
    shortfall = 2 * (point.squared_changes(spread) - np.sum(changes @ changes, axis=0))
    return Uncertainty(root.T @ root, point.df, root.T @ changes @ root, shortfall=root.T @ shortfall @ root)


class RepeatedTests(GaussianTests):
    likelihood: Repeated

    def at_estimate(self, estimate: Estimate) -> tuple[Deviance, Subspace]:
        likelihood, subspace = self.likelihood, self.likelihood.span(estimate.fit.columns)
        blocks = likelihood.patterns.gather(likelihood.with_residual(subspace))
        return Deviance(likelihood.patterns, blocks, estimate.method == "reml", estimate.fit.nuisance.theta), subspace

    def variance_derivatives(self, estimate: Estimate) -> VarianceDerivatives:
        """With the observed information, as in R's mmrm."""
        point, subspace = self.at_estimate(estimate)
        root = point.inverse_factor[:-1, :-1] @ subspace.to_coefficients.T * np.sqrt(point.rss / point.df)
        # The whitened X is Q times this, on the columns that are not aliased.
        inverse = np.zeros_like(root)
        inverse[:, subspace.kept] = np.linalg.inv(root[:, subspace.kept]).T
        spread = parameter_spread(point.second_order[0])
        slopes, curvature = (
            inverse.T @ each @ inverse for each in (-point.second_order[1], point.squared_changes(spread))
        )
        return VarianceDerivatives(root.T @ root, slopes, curvature, spread @ spread.T)
