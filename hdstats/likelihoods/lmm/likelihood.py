"""The linear mixed model."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from scipy.linalg import solve_triangular

from hdstats._core import CrossedLoss, EffectsFactor, Loss
from hdstats._core.covariance import GroupedCovariance
from hdstats._core.mixed import MixedLoss
from hdstats._core.profile import ProfiledDeviance
from hdstats._typing import Floats, Indices, Mask
from hdstats.covariance.base import Stratum
from hdstats.covariance.grouping import is_nested
from hdstats.covariance.posterior import Posterior
from hdstats.engine import Fit, Likelihoods, Maximum, Method, Nuisance, Subspace, Uncertainty
from hdstats.likelihoods.gaussian.correlated import Correlated, parameter_spread
from hdstats.likelihoods.lmm.tests import MixedTests
from hdstats.likelihoods.mixed import WithEffects

if TYPE_CHECKING:
    from hdstats.likelihoods.lmm.crossed import CrossedProfile

# For one grouping factor, and for several.
Factor: TypeAlias = GroupedCovariance | EffectsFactor
Profile: TypeAlias = "ProfiledDeviance | CrossedProfile"


@dataclass(frozen=True)
class Mixed(WithEffects, Correlated):
    """With one grouping factor. The core works with weights of mean 1, so its theta is ours times `theta_unit`."""

    @property
    def tests(self) -> MixedTests:
        return MixedTests(self)

    @cached_property
    def theta_unit(self) -> float:
        return self.sample.weight_unit**0.5

    @cached_property
    def subject_bases(self) -> tuple[Floats, Floats]:
        return self.effects.subject_factor.orthogonalize(self.sample.weights)

    def metric(self, nuisance: Nuisance) -> Factor:
        return self.covariance(nuisance.theta)

    def covariance(self, theta: Floats | None) -> Factor:
        subjects, scaled = self.effects.subject_factor, self.effects.start if theta is None else theta * self.theta_unit
        return GroupedCovariance(subjects.codes, self.sample.weights, *self.subject_bases, subjects.pattern, scaled)

    def profile(self, covariance: Factor, k: int, reml: bool) -> Profile:
        assert isinstance(covariance, GroupedCovariance)
        return ProfiledDeviance(covariance, k, self.sample.nobs, reml)

    def _ml_start(self, residual: Floats) -> Floats | None:
        return None

    def _restricted(self, covariance: Factor, profile: Profile, k: int) -> tuple[Factor, Profile]:
        """The pair for REML. It starts afresh, since the maximum likelihood may be a local one on the boundary."""
        covariance = self.covariance(None)
        return covariance, self.profile(covariance, k, True)

    def leaves_no_error(self) -> bool:
        """Whether a response that varies is fitted exactly by the random effects, with rows to spare."""
        spare = self.sample.nobs > np.count_nonzero(np.diagonal(self.subject_bases[1], axis1=1, axis2=2))
        size = float(self.response @ self.response)
        within = self.effects.subject_factor.beyond(self.response, self.subject_bases[0], self.sample.weights)
        return bool(spare and size > 0 and np.sum(within**2) <= 1e-20 * size)

    def strata(self) -> list[Stratum]:
        """The error variance has the dimensions that no random effect reaches, if there are any."""
        subjects = self.effects.subject_factor
        used = np.count_nonzero(np.diagonal(self.subject_bases[1], axis1=1, axis2=2))
        for each in self.effects.groupings:
            if not is_nested(subjects.codes, each.codes):
                used += (each.n_levels - 1) * each.Z.shape[1]
        spare = self.sample.n_rows - int(used)
        return [*super().strata(), Stratum(spare, self._varies_within)] if spare > 0 else super().strata()

    def _varies_within(self, columns: Indices) -> Mask:
        return ~self.sample.subject_level(columns)

    def loss(self) -> Loss:
        covariance = self.covariance(None)
        assert isinstance(covariance, GroupedCovariance)
        return MixedLoss(self.response, covariance, self.sample.nobs)

    def nuisance(self, loss: Loss) -> Nuisance:
        assert isinstance(loss, MixedLoss | CrossedLoss)
        return Nuisance(loss.covariance.parameters / self.theta_unit)

    def _deviance_and_determinant(self, eta: Floats, nuisance: Nuisance) -> tuple[float, float]:
        covariance, errors = self.metric(nuisance), self.errors(eta)
        rss = float(errors @ covariance.solve(errors[:, None])[:, 0]) * self.sample.weight_unit
        return rss, covariance.log_determinant

    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        sample, k = self.sample, subspace.rank
        if exact := self.exact_fit(subspace, np.zeros(self.effects.n_parameters), tests):
            return exact
        columns = self.with_residual(subspace)
        covariance = self.covariance(self._ml_start(columns[:, k]) if start is None else start.nuisance.theta)
        profile = self.profile(covariance, k, False)
        converged = profile.fit(columns)
        rss, df = profile.rss * sample.weight_unit, sample.nobs
        llf = criterion_llf = self.log_likelihood(rss, df, covariance.log_determinant)
        if method == "reml":
            covariance, profile = self._restricted(covariance, profile, k)
            converged = profile.fit(columns)
            rss, df = profile.rss * sample.weight_unit, sample.nobs - k
            # log det X'W^-1 X, for the columns in their original units
            pivots = np.diag(profile.information_factor) * np.abs(np.diag(subspace.R)) * self.theta_unit
            volume = 2 * np.log(pivots / subspace.pool.units[subspace.positions]).sum()
            llf = self.log_likelihood(rss, df, covariance.log_determinant + volume)
        theta = covariance.parameters / self.theta_unit
        coordinates = subspace.least_squares + profile.coefficients
        uncertainty, violation = None, 0.0
        if tests:
            uncertainty = self._uncertainty(covariance, profile, columns, df)
            residual = covariance.solve((self.response - subspace.basis @ coordinates)[:, None])
            violation = float(np.abs(subspace.basis.T @ residual).max(initial=0)) / sample.n_rows
        likelihoods = Likelihoods(llf, criterion_llf, len(theta) + 1)
        return Maximum(coordinates, Nuisance(theta), rss, likelihoods, rss / df, converged, violation, uncertainty)

    def _uncertainty(self, covariance: Factor, profile: Profile, columns: Floats, df: int) -> Uncertainty:
        """V = sigma^2 (X'W^-1 X)^-1, and its sensitivity to theta and to u = log(sigma^2 / rss(theta)).

        In those parameters the deviance's Hessian is block diagonal: the profile's for theta, and df for u.
        """
        k = columns.shape[1] - 1
        if not np.isfinite(profile.value):
            return Uncertainty(np.full((k, k), np.nan), df)
        root = solve_triangular(profile.information_factor, np.eye(k), lower=True) * np.sqrt(profile.rss / df)
        hessian, log_rss_gradient, overlaps = profile.derivatives(columns)
        if overlaps.shape[1] < k:
            overlaps = self.profile(covariance, k, True).derivatives(columns)[2]
        V = root.T @ root
        gradients = root.T @ overlaps @ root + log_rss_gradient[:, None, None] * V
        spread = parameter_spread(hessian)
        return Uncertainty(V, df, np.concatenate([np.tensordot(spread.T, gradients, 1), [V * np.sqrt(2 / df)]]))

    def posterior(self, eta: Floats, nuisance: Nuisance) -> Posterior:
        sample = self.sample
        factor = EffectsFactor(self.effects.blocking, self.cleaned(nuisance)[0], sample.precision * sample.freq_weights)
        return Posterior(self.effects, factor, factor.split(self.errors(eta)[:, None])[0][:, 0])
