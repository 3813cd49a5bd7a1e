"""Normal errors: what holds under any covariance, and the linear model of independent rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdstats._core import Loss
from hdstats._typing import Floats, Indices
from hdstats.engine import Fit, Likelihood, Likelihoods, Maximum, Method, Nuisance, Subspace, Tests, Uncertainty


@dataclass(frozen=True)
class Gaussian(Likelihood):
    @property
    def tests(self) -> "GaussianTests":
        return GaussianTests(self)

    @cached_property
    def shift(self) -> float:
        return self.sample.mean(self.sample.y - self.sample.offset) if self.sample.intercept else 0.0

    @cached_property
    def response(self) -> Floats:
        return self.sample.y - self.sample.offset - self.shift

    @cached_property
    def response_scale(self) -> float:
        return self.sample.mean((self.response - self.sample.mean(self.response)) ** 2) ** 0.5 or 1.0

    @cached_property
    def rounding_rss(self) -> float:
        """Below this a residual is rounding error. All exact fits tie there, so the smallest wins."""
        sample = self.sample
        size = 1e-24 * sample.mean(self.response**2) + 1e-30 * sample.mean(sample.y**2)
        return max(size * sample.n_rows * sample.weight_unit, 1e-300)

    @cached_property
    def log_precision(self) -> float:
        return float(self.sample.freq_weights @ np.log(self.sample.precision))

    def log_likelihood(self, rss: float, df: float, log_determinant: float = 0.0) -> float:
        """The Gaussian one, at the variance rss / df."""
        variance = max(rss, self.rounding_rss) / df
        return float(self.log_precision - log_determinant - df * (1 + np.log(2 * np.pi * variance))) / 2

    def errors(self, eta: Floats) -> Floats:
        return self.sample.y - self.sample.offset - eta

    def hessian_product(self, columns: Floats, eta: Floats, nuisance: Nuisance) -> Floats:
        return self.metric(nuisance).solve(columns)

    def conjugate_gap(self, fit: Fit, factor: float) -> float:
        return (1 - factor) ** 2 * fit.deviance / (2 * self.sample.n_rows * self.sample.weight_unit)

    def least_squares(self, subspace: Subspace, tests: bool) -> Maximum:
        total_weight = self.sample.n_rows * self.sample.weight_unit
        rss, df = subspace.mean_square * total_weight, self.sample.nobs - subspace.rank
        llf = self.log_likelihood(rss, self.sample.nobs)
        variance = max(rss, self.rounding_rss) / df / total_weight
        scale = variance * total_weight
        uncertainty = Uncertainty(variance * np.eye(subspace.rank), df, scale=scale) if tests else None
        likelihoods = Likelihoods(llf, llf, 1)
        return Maximum(subspace.least_squares, Nuisance(), rss, likelihoods, rss / df, uncertainty=uncertainty)


@dataclass(frozen=True)
class Linear(Gaussian):
    is_least_squares = True

    def loss(self) -> Loss:
        return Loss(self.response, self.sample.weights)

    def deviance(self, eta: Floats, nuisance: Nuisance) -> float:
        return float(self.sample.weights @ self.errors(eta) ** 2) * self.sample.weight_unit

    def held_out_loss(self, eta: Floats, fit: Fit, training_nobs: int) -> float:
        return self.sample.mean(self.errors(eta) ** 2)

    def evaluate(self, eta: Floats, nuisance: Nuisance, df: float) -> tuple[Likelihoods, float]:
        rss, nobs = self.deviance(eta, nuisance), self.sample.nobs
        llf = self.log_likelihood(rss, nobs)
        return Likelihoods(llf, llf, 1), rss / max(nobs - df, 1)

    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        return self.least_squares(subspace, tests)


class GaussianTests(Tests[Gaussian]):
    def working_residuals(self, fit: Fit) -> Floats:
        return self.likelihood.errors(self.likelihood.sample.eta(fit))

    def working_response(self, columns: Indices) -> Floats:
        return self.likelihood.sample.y - self.likelihood.sample.offset

    def linearize(self, columns: Floats, fit: Fit) -> tuple[Floats, Floats]:
        metric = self.likelihood.metric(fit.nuisance)
        return metric.whiten(columns), metric.whiten(self.working_residuals(fit)[:, None])[:, 0]
