"""What the linear models with a robust loss share."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdstats._core import Loss, ScaledLoss
from hdstats._order import mad, quantile
from hdstats._typing import Floats
from hdstats.engine import Fit, Likelihood, Likelihoods, Maximum, Nuisance, Subspace, Uncertainty
from hdstats.likelihoods.robust.tests import RobustTests

_MAD_EFFICIENCY = 0.37
_FAR = 4.0  # scales, beyond which a residual is an outlier's
_ABSURD = 1e8  # scales of the response


@dataclass(frozen=True)
class PilotScale:
    """What a pilot fit says of the errors. All the models on a path are measured by it."""

    fit: Fit
    slope_variance: float  # of psi(u)
    mean_curvature: float  # of psi'(u)

    @property
    def scale(self) -> float:
        return self.fit.nuisance.scale


@dataclass(frozen=True)
class Robust(Likelihood):
    """The loss is the mean of s^2 rho(u), for the residuals u in units of each row's scale s / root."""

    pilot_scale: PilotScale | None

    @property
    def tests(self) -> RobustTests:
        return RobustTests(self)

    @abstractmethod
    def scores(self, errors: Floats) -> Floats:
        """rho, psi and (an estimate of) psi' of standardized residuals, as three rows."""

    @abstractmethod
    def loss(self) -> ScaledLoss: ...

    @abstractmethod
    def own_llf(self, errors: Floats, scale: float) -> float:
        """The quasi-likelihood of standardized residuals where there is no pilot scale."""

    @abstractmethod
    def covariance(self, basis: Floats, errors: Floats) -> Floats:
        """That of the coordinates in a basis, at scale 1."""

    @cached_property
    def roots(self) -> Floats:
        return np.sqrt(self.sample.precision)

    @cached_property
    def counts(self) -> Floats:
        return self.sample.freq_weights / self.sample.weight_unit

    @cached_property
    def _centre(self) -> float:
        return quantile(self.sample.y - self.sample.offset, self.sample.freq_weights)

    @property
    def shift(self) -> float:
        return self._centre if self.sample.intercept else 0.0

    @cached_property
    def response(self) -> Floats:
        """An absurd value is drawn in, lest its loss round the other rows' away. Its influence stays the same."""
        reach = _ABSURD * self.response_scale
        return np.clip(self.sample.y - self.sample.offset, self._centre - reach, self._centre + reach) - self.shift

    def _spread(self, deviations: Floats) -> float:
        """Their MAD; or, where most are 0, that of the others."""
        freq_weights, differs = self.sample.freq_weights, deviations != 0
        if spread := mad(deviations, freq_weights):
            return spread
        return mad(deviations[differs], freq_weights[differs]) if differs.any() else 1.0

    @cached_property
    def response_scale(self) -> float:
        return self._spread(self.sample.y - self.sample.offset - self._centre)

    @cached_property
    def null_scale(self) -> float:
        return self._spread(self.response * self.roots)

    @cached_property
    def least_scale(self) -> float:
        """That of a fit which is exact in most rows. Ties in the response would pass for that, and hide the errors."""
        values, codes = np.unique(self.response, return_inverse=True)
        counts = np.bincount(codes, self.sample.freq_weights)
        if len(values) == 1 or counts.max() < max(self.sample.nobs / 3, 2):
            return 1e-7 * self.null_scale
        others = codes != counts.argmax()
        deviations = (self.response - values[counts.argmax()]) * self.roots
        return mad(deviations[others], self.sample.freq_weights[others]) / 3

    def imputation_response(self, fit: Fit) -> Floats:
        """Without the outliers. The residuals of rows with gaps also hold what was missed, so they spread more."""
        errors, incomplete = self.errors_of(fit), self.sample.rows_with_missing(fit.columns)
        errors = np.abs(errors - np.median(errors))
        spreads = np.where(incomplete, max(mad(errors[incomplete], self.sample.freq_weights[incomplete]), 1), 1)
        return np.where(errors > _FAR * spreads, np.nan, self.response)

    @property
    def criterion_basis(self) -> Hashable:
        pilot = self.pilot_scale
        return pilot and (round(np.log(pilot.scale), 6), round(pilot.slope_variance, 6))

    def _average(self, values: Floats) -> float:
        return float(self.sample.freq_weights @ values) / self.sample.nobs

    def standardized(self, eta: Floats, scale: float) -> Floats:
        return (self.response - (eta - self.shift)) * self.roots / scale

    def errors_of(self, fit: Fit) -> Floats:
        return self.standardized(self.sample.eta(fit), fit.nuisance.scale)

    def moments(self, errors: Floats, rank: int) -> tuple[float, float]:
        """The variance of psi, allowing for the coefficients fitted, and the mean of psi'."""
        _, slopes, curvatures = self.scores(errors)
        variance = self._average(slopes**2) * self.sample.nobs / max(self.sample.nobs - rank, 1)
        # Neither vanishes unless the fit is exact, or has rejected nearly every row.
        typical = self.typical_curvature
        return max(variance, 1e-6 * typical**2), max(self._average(curvatures), 1e-3 * typical)

    def test_df(self, rank: int) -> float:
        """A scale as robust as the MAD has the precision of a standard deviation on 37% of the rows."""
        return max(_MAD_EFFICIENCY * (self.sample.nobs - rank), 1)

    @property
    def held_scale(self) -> float:
        """That at which a path ends."""
        return self.least_scale if self.pilot_scale is None else self.pilot_scale.scale

    def final_loss(self) -> ScaledLoss:
        loss = self.loss()
        loss.scale = self.held_scale
        return loss

    @property
    def pilot(self) -> PilotScale:
        assert self.pilot_scale is not None
        return self.pilot_scale

    def curvatures(self, errors: Floats) -> Floats:
        """Positive row weights with the mean of psi'."""
        curvatures = np.maximum(self.scores(errors)[2], 1e-6 * self.typical_curvature)
        return curvatures * self.moments(errors, 0)[1] / self._average(curvatures)

    def hessian_product(self, columns: Floats, eta: Floats, nuisance: Nuisance) -> Floats:
        weights = self.counts * self.roots**2 * self.curvatures(self.standardized(eta, nuisance.scale))
        return columns * weights[:, None] / self.lambda_unit

    def nuisance(self, loss: Loss) -> Nuisance:
        assert isinstance(loss, ScaledLoss)
        return Nuisance(scale=loss.scale)

    def deviance(self, eta: Floats, nuisance: Nuisance) -> float:
        losses = self.scores(self.standardized(eta, nuisance.scale))[0]
        return 2 * float(nuisance.scale**2 * self.sample.freq_weights @ losses)

    def held_out_loss(self, eta: Floats, fit: Fit, training_nobs: int) -> float:
        """Less what outliers add to the pilot's loss: the same at every lambda, it would swamp the standard errors."""
        scale, errors = self.pilot.scale, self.errors_of(self.pilot.fit)
        excess = self.scores(errors)[0] - self.scores(np.clip(errors, -_FAR, _FAR))[0]
        losses = self.scores(self.standardized(eta, scale))[0] - excess
        return 2 * scale**2 * float(self.counts @ losses) / len(losses)

    def evaluate(self, eta: Floats, nuisance: Nuisance, df: float) -> tuple[Likelihoods, float]:
        """Times E psi' / E psi^2, twice the drop in the sum of rho is chi-squared for a column without effect."""
        sample, measure, scale = self.sample, self.pilot_scale, nuisance.scale
        if measure is None:
            llf = self.own_llf(self.standardized(eta, scale), scale)
        else:
            total = sample.freq_weights @ self.scores(self.standardized(eta, measure.scale))[0]
            llf = -total * measure.mean_curvature / measure.slope_variance
            llf -= sample.nobs * np.log(np.sqrt(2 * np.pi) * measure.scale)
        llf = float(llf + sample.freq_weights @ np.log(self.roots))
        return Likelihoods(llf, llf, 1), scale**2

    def _maximum(
        self, subspace: Subspace, coordinates: Floats, scale: float, converged: bool, violation: float, tests: bool
    ) -> Maximum:
        eta, nuisance, uncertainty = subspace.basis @ coordinates + self.shift, Nuisance(scale=scale), None
        if tests:
            covariance = scale**2 * self.covariance(subspace.basis, self.standardized(eta, scale))
            uncertainty = Uncertainty(covariance, self.test_df(subspace.rank))
        likelihoods, deviance = self.evaluate(eta, nuisance, subspace.rank)[0], self.deviance(eta, nuisance)
        return Maximum(coordinates, nuisance, deviance, likelihoods, scale**2, converged, violation, uncertainty)
