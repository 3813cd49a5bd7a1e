"""The linear mixed model. Its nuisance parameters are the grouping's theta."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from hdstats._core.covariance import GroupedCovariance
from hdstats._core.loss import Loss
from hdstats._core.mixed import MixedLoss
from hdstats._core.profile import ProfiledDeviance
from hdstats._typing import Floats, Indices, Mask
from hdstats.fitting.grouping import Grouping
from hdstats.fitting.likelihood import Maximum
from hdstats.fitting.linear import Linear
from hdstats.fitting.records import Fit, Likelihoods, Uncertainty
from hdstats.fitting.subspace import Subspace

_BOUNDARY = 1e-5  # a random effect this small beside the error is 0


@dataclass(frozen=True)
class Mixed(Linear):
    """The core works with weights of mean 1, so its theta is ours times `_theta_unit`."""

    @property
    def grouping(self) -> Grouping:
        assert self.sample.grouping is not None
        return self.sample.grouping

    @cached_property
    def factors(self) -> tuple[Floats, Floats]:
        return self.grouping.orthogonalize(self.sample.weights)

    @cached_property
    def _theta_unit(self) -> float:
        return self.sample.weight_unit**0.5

    def covariance(self, theta: Floats | None) -> GroupedCovariance:
        grouping = self.grouping
        scaled = grouping.parameters(np.eye(len(grouping.pattern))) if theta is None else theta * self._theta_unit
        return GroupedCovariance(grouping.codes, self.sample.weights, *self.factors, grouping.pattern, scaled)

    def is_identified(self) -> bool:
        grouping = self.grouping
        return grouping.n_subjects > 1 and grouping.is_identified(self.factors[1], self.sample.nobs)

    def carries(self, columns: Indices) -> bool:
        return (
            len(columns) <= min(self.sample.nobs / 3, self.n_independent / 2)
            and self.subject_level(columns).sum() <= self.grouping.n_subjects / 2
        )

    def last_testable(self, supports: list[Indices]) -> Indices:
        union, m = np.unique(np.concatenate(supports)), self.grouping.n_subjects
        between = union[self.subject_level(union)]
        return next(s for s in reversed(supports) if np.isin(s, between).sum() <= m / np.log(m + 2))

    def within(self, values: Floats) -> Floats:
        """What the random effects cannot reach of a column."""
        grouping, weighted = self.grouping, self.sample.weights * values
        return values - sum(q * grouping.totals(q * weighted)[grouping.codes] for q in self.factors[0].T)

    def is_saturated(self, subspace: Subspace) -> bool:
        """Also if they span a random effect: all its values by subject, as one arbitrary set of them shows."""
        if not self.grouping.n_subjects <= subspace.rank < self.sample.nobs:
            return super().is_saturated(subspace)
        effects = self.grouping.Z * np.cos(self.grouping.codes**2 + 1.0)[:, None]
        rest = effects - subspace.basis @ (subspace.basis.T * self.sample.weights @ effects) / len(effects)
        return bool(np.any(np.sum(rest**2, axis=0) <= 1e-16 * np.sum(effects**2, axis=0)))

    def leaves_no_error(self) -> bool:
        """Whether a response that varies is fitted exactly by the random effects, with rows to spare."""
        spare = self.sample.nobs > np.count_nonzero(np.diagonal(self.factors[1], axis1=1, axis2=2))
        size = float(self.response @ self.response)
        return bool(spare and size > 0 and np.sum(self.within(self.response) ** 2) <= 1e-20 * size)

    def subject_level(self, columns: Indices) -> Mask:
        centred = [column - self.sample.intercept * column[0] for column in self.sample.gather(columns).T]
        return np.array([np.sum(self.within(x) ** 2) <= 1e-12 * (x @ x) for x in centred], dtype=bool)

    def loss(self) -> Loss:
        return MixedLoss(self.response, self.covariance(None), self.sample.nobs)

    def nuisance(self, loss: Loss) -> Floats:
        assert isinstance(loss, MixedLoss)
        return loss.covariance.parameters / self._theta_unit

    def _deviance_and_determinant(self, eta: Floats, theta: Floats) -> tuple[float, float]:
        covariance, errors = self.covariance(theta), self.errors(eta)
        rss = float(errors @ covariance.solve(errors[:, None])[:, 0]) * self.sample.weight_unit
        return rss, covariance.log_determinant

    def deviance(self, eta: Floats, nuisance: Floats) -> float:
        return self._deviance_and_determinant(eta, nuisance)[0]

    def held_out_loss(self, eta: Floats, fit: Fit, training_nobs: int) -> float:
        """-2 log density of new subjects, per row. Unlike squared error it weighs rows as the model does."""
        rss, log_determinant = self._deviance_and_determinant(eta, fit.nuisance)
        variance = max(fit.deviance, self.rounding_rss) / training_nobs
        total = log_determinant - self.log_precision + rss / variance
        return float(np.log(2 * np.pi * variance)) + total / self.sample.nobs

    def evaluate(self, eta: Floats, nuisance: Floats, df: float) -> tuple[Likelihoods, float]:
        rss, log_determinant = self._deviance_and_determinant(eta, nuisance)
        llf = self.log_likelihood(rss, self.sample.nobs, log_determinant)
        return Likelihoods(llf, llf, len(nuisance) + 1), rss / self.sample.nobs

    def metric(self, columns: Floats, nuisance: Floats) -> Floats:
        return self.covariance(nuisance).solve(np.asfortranarray(columns))

    def whiten(self, columns: Floats, nuisance: Floats) -> Floats:
        return self.covariance(nuisance).whiten(np.asfortranarray(columns))

    def whiten_transposed(self, columns: Floats, nuisance: Floats) -> Floats:
        return self.covariance(nuisance).whiten_transposed(columns)

    def maximize(self, subspace: Subspace, start: Fit | None, reml: bool, tests: bool) -> Maximum:
        sample, k = self.sample, subspace.rank
        if subspace.mean_square * sample.n_rows * sample.weight_unit <= self.rounding_rss:
            exact = Linear.maximize(self, subspace, None, False, tests)
            theta = np.zeros(self.grouping.n_parameters)
            likelihoods = Likelihoods(exact.likelihoods.llf, exact.likelihoods.llf, len(theta) + 1)
            return Maximum(exact.coordinates, theta, 0.0, likelihoods, 0.0, uncertainty=exact.uncertainty)
        # The least-squares residual stands in for y, so that a good fit cancels no digits.
        columns = np.empty((sample.n_rows, k + 1), order="F")
        columns[:, :k], columns[:, k] = (
            subspace.basis,
            self.response - subspace.basis @ subspace.least_squares,
        )
        covariance = self.covariance(None if start is None else start.nuisance)
        profile = ProfiledDeviance(covariance, k, sample.nobs, False)
        converged = profile.fit(columns)
        rss, df = profile.rss * sample.weight_unit, sample.nobs
        llf = criterion_llf = self.log_likelihood(rss, df, covariance.log_determinant)
        if reml:
            covariance = self.covariance(None)
            profile = ProfiledDeviance(covariance, k, sample.nobs, True)
            converged = profile.fit(columns)
            rss, df = profile.rss * sample.weight_unit, sample.nobs - k
            # log det X'W^-1 X, for the columns in their original units
            pivots = np.diag(profile.information_factor) * np.abs(np.diag(subspace.R)) * self._theta_unit
            volume = 2 * np.log(pivots / subspace.pool.units[subspace.positions]).sum()
            llf = self.log_likelihood(rss, df, covariance.log_determinant + volume)
        theta = covariance.parameters / self._theta_unit
        coordinates = subspace.least_squares + profile.coefficients
        uncertainty, violation = None, 0.0
        if tests:
            uncertainty = self._uncertainty(covariance, profile, columns, df, reml)
            residual = covariance.solve((self.response - subspace.basis @ coordinates)[:, None])
            violation = float(np.abs(subspace.basis.T @ residual).max(initial=0)) / sample.n_rows
        likelihoods = Likelihoods(llf, criterion_llf, len(theta) + 1)
        return Maximum(coordinates, theta, rss, likelihoods, rss / df, converged, violation, uncertainty)

    def _uncertainty(
        self, covariance: GroupedCovariance, profile: ProfiledDeviance, columns: Floats, df: int, reml: bool
    ) -> Uncertainty:
        """V = sigma^2 (X'W^-1 X)^-1, and its sensitivity to theta and to u = log(sigma^2 / rss(theta)).

        In those parameters the deviance's Hessian is block diagonal: the profile's for theta, and df for u.
        """
        k = columns.shape[1] - 1
        if not np.isfinite(profile.value):
            return Uncertainty(np.full((k, k), np.nan), df)
        root = solve_triangular(profile.information_factor, np.eye(k), lower=True) * np.sqrt(profile.rss / df)
        hessian, log_rss_gradient, overlaps = profile.derivatives(columns)
        if not reml:
            overlaps = ProfiledDeviance(covariance, k, self.sample.nobs, True).derivatives(columns)[2]
        V = root.T @ root
        gradients = root.T @ overlaps @ root + log_rss_gradient[:, None, None] * V
        sizes = np.sqrt(np.abs(np.diag(hessian))) + 1e-100
        curvatures, directions = np.linalg.eigh(hessian / np.outer(sizes, sizes))
        curved = curvatures > 1e-8
        spread = directions[:, curved] / sizes[:, None] * np.sqrt(2 / curvatures[curved])
        return Uncertainty(V, df, np.concatenate([np.tensordot(spread.T, gradients, 1), [V * np.sqrt(2 / df)]]))

    def _root(self, theta: Floats) -> tuple[Floats, bool]:
        """S with negligible directions removed, and whether there were any."""
        root = self.grouping.root(theta)
        values, vectors = np.linalg.eigh(root)
        kept = np.abs(values) * self._theta_unit > _BOUNDARY
        if kept.all():
            return root, False
        root = (vectors[:, kept] * values[kept]) @ vectors[:, kept].T
        return root * (self.grouping.pattern >= 0), True

    def on_boundary(self, theta: Floats) -> bool:
        return self._root(theta)[1]

    def relative_covariance(self, theta: Floats) -> Floats:
        """That of the random effects on the user's columns, over the error variance."""
        loading = self.grouping.transform @ self._root(theta)[0]
        return loading @ loading.T

    def random_effects(self, eta: Floats, theta: Floats) -> Floats:
        """Each subject's conditional mean T S^2 Z'W^-1 r, on the user's columns."""
        grouping, root = self.grouping, self._root(theta)[0]
        residual = self.covariance(theta).solve(self.errors(eta)[:, None])[:, 0] * self.sample.weight_unit
        scores = np.column_stack([grouping.totals(z * residual) for z in grouping.Z.T])
        return scores @ root @ root @ grouping.transform.T
