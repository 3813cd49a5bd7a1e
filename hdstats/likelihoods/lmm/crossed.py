"""The linear mixed model with several grouping factors, nested or crossed."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from hdstats._core import CrossedLoss, EffectsFactor, Loss
from hdstats._parallel import solver_threads
from hdstats._typing import Floats
from hdstats.covariance.grouping import Grouping
from hdstats.engine import QuasiNewton, differenced
from hdstats.likelihoods.lmm.likelihood import Factor, Mixed, Profile

_LARGEST_THETA = 1e7  # beyond it the error variance is lost in the rounding of the others


@dataclass(frozen=True)
class Crossed(Mixed):
    def covariance(self, theta: Floats | None) -> EffectsFactor:
        scaled = self.effects.start if theta is None else theta * self.theta_unit
        return EffectsFactor(self.effects.blocking, scaled, self.sample.weights, solver_threads())

    def profile(self, covariance: Factor, k: int, reml: bool) -> "CrossedProfile":
        assert isinstance(covariance, EffectsFactor)
        return CrossedProfile(self, covariance, self.sample.nobs - k * reml, reml)

    def _ml_start(self, residual: Floats) -> Floats | None:
        """A one-way analysis of variance for each effect. Each step of the search from there costs a factorization."""
        weights, variances = self.sample.weights, []
        total = weights @ residual**2 / len(residual)
        for grouping in self.effects.groupings:
            totals, m = grouping.totals, grouping.n_levels
            by_level = [totals(weights * z * residual) ** 2 / (totals(weights * z**2) + 1e-300) for z in grouping.Z.T]
            squares = np.sum(by_level, axis=1)
            variances.append(np.maximum(squares - m * total, np.sqrt(m) * total) / len(residual))
        error = max(total - sum(map(np.sum, variances)), total / 5)
        roots = [np.diag(np.sqrt(each / error)) for each in variances]
        return np.concatenate(list(map(Grouping.parameters, self.effects.groupings, roots))) / self.theta_unit

    def _restricted(self, covariance: Factor, profile: Profile, k: int) -> tuple[Factor, Profile]:
        """It goes on from the maximum likelihood, with that search's Hessian."""
        assert isinstance(profile, CrossedProfile)
        profile.reml, profile.df = True, self.sample.nobs - k
        return covariance, profile

    def loss(self) -> Loss:
        effects, weights = self.effects, self.sample.weights
        optimizer = QuasiNewton(effects.pattern, _LARGEST_THETA, 1e-4)

        def retune(loss: CrossedLoss, eta: Floats) -> tuple[bool, float]:
            errors, before = self.response - eta, loss.covariance.parameters
            if weights @ errors**2 * self.sample.weight_unit <= self.rounding_rss:
                return True, 1.0  # the residual is rounding error, which says nothing about theta
            found = self.profile(loss.covariance, 0, False).move(errors[:, None], optimizer)
            return found, effects.retained(before, loss.covariance.parameters, weights)

        return CrossedLoss(self.response, weights, effects.blocking, effects.start, retune)

    def leaves_no_error(self) -> bool:
        """Under huge variances, regressing on the effects again and again leaves what they cannot fit."""
        covariance, rest = self.covariance(1e3 * self.effects.start / self.theta_unit), self.response[:, None]
        for _ in range(4):
            rest = covariance.split(rest)[1]
        spare = self.sample.nobs > len(self.effects.blocking.cell)
        return bool(spare and 1e-20 * (self.response @ self.response) > np.sum(rest**2))


class CrossedProfile:
    """The deviance of `ProfiledDeviance`, with its methods, for an `EffectsFactor`. Columns are [X y]."""

    def __init__(self, likelihood: Mixed, covariance: EffectsFactor, df: int, reml: bool) -> None:
        self.weights = likelihood.sample.weights
        self.optimizer = QuasiNewton(likelihood.effects.pattern, _LARGEST_THETA, 1e-5)
        self.covariance, self.df, self.reml = covariance, df, reml

    def fit(self, columns: Floats) -> bool:
        converged = self.move(columns, self.optimizer)
        self._evaluate(columns)
        return converged

    def move(self, columns: Floats, optimizer: QuasiNewton) -> bool:
        """Leave the covariance at the minimum."""
        theta, converged = optimizer.minimize(lambda at: self._halved(columns, at), self.covariance.parameters)
        self._move_to(theta)
        return converged

    def derivatives(self, columns: Floats) -> tuple[Floats, Floats, Floats]:
        theta, products = self.covariance.parameters, []

        def recording(at: Floats) -> tuple[float, Floats]:
            outcome = self._halved(columns, at)
            products.append((at, self.information_factor @ self.information_factor.T, np.log(self.rss)))
            return outcome

        hessian = differenced(recording, theta, range(len(theta)), recording(theta)[1])
        self._move_to(theta)
        self._evaluate(columns)
        moves, informations, log_rss = (np.array(each[1:]) - each[0] for each in zip(*products, strict=True))
        root = solve_triangular(self.information_factor, np.eye(columns.shape[1] - 1), lower=True)
        overlaps = -root @ (informations / np.diag(moves)[:, None, None]) @ root.T
        return hessian + hessian.T, log_rss / np.diag(moves), overlaps

    def with_error_variance(self, columns: Floats, x: Floats) -> tuple[float, Floats]:
        """Half the deviance at theta and the log of the error variance, which x lists, and its gradient."""
        self._move_to(x[:-1])
        effects, weighted = self._evaluate(columns)
        squares = self.rss / np.exp(x[-1])
        weighted[:, -1] *= squares / self.df
        by_theta = self.covariance.determinant_gradient() / 2 - self.covariance.bilinear_gradient(weighted, effects)
        value = self.value + self.df * (x[-1] - np.log(self.rss)) + squares
        return value / 2, np.append(by_theta, (self.df - squares) / 2)

    def _move_to(self, theta: Floats) -> None:
        if not np.array_equal(theta, self.covariance.parameters):
            self.covariance.update(theta, self.weights)

    def _evaluate(self, columns: Floats) -> tuple[Floats, Floats]:
        """Return the effects and the weighted rests of the columns whose lengths the deviance depends on."""
        effects, rests = self.covariance.split(columns)
        k, weighted = columns.shape[1] - 1, rests * self.weights[:, None]
        factor, failed = lapack.dpotrf(effects.T @ effects + rests.T @ weighted, lower=True)
        factor = np.eye(k + 1) if failed else factor
        self.rss, self.information_factor = factor[k, k] ** 2, factor[:k, :k]
        self.value = np.inf if failed else self.covariance.log_determinant + self.df * np.log(self.rss)
        self.value += 2 * self.reml * np.log(np.diag(factor)[:k]).sum()
        whitener = lapack.dtrtri(factor, lower=True)[0]
        self.coefficients = -whitener[k, :k] * factor[k, k]
        whitener[k] *= self.df**0.5
        whitener = whitener[0 if self.reml else k :]
        return (whitener @ effects.T).T, (whitener @ weighted.T).T

    def _halved(self, columns: Floats, theta: Floats) -> tuple[float, Floats]:
        """Half the deviance, and its gradient. That of x'W^-1 x is -2 (D rest)' dU b."""
        self._move_to(theta)
        effects, weighted = self._evaluate(columns)
        gradient = self.covariance.determinant_gradient() / 2 - self.covariance.bilinear_gradient(weighted, effects)
        return self.value / 2, gradient
