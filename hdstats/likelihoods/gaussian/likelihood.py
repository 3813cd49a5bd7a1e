"""The linear model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdstats._core.loss import Loss
from hdstats._typing import Floats
from hdstats.engine.likelihood import Likelihood, Maximum
from hdstats.engine.records import Fit, Likelihoods, Uncertainty
from hdstats.engine.subspace import Subspace


@dataclass(frozen=True)
class Linear(Likelihood):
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

    def loss(self) -> Loss:
        return Loss(self.response, self.sample.weights)

    def errors(self, eta: Floats) -> Floats:
        return self.sample.y - self.sample.offset - eta

    def deviance(self, eta: Floats, nuisance: Floats) -> float:
        return float(self.sample.weights @ self.errors(eta) ** 2) * self.sample.weight_unit

    def held_out_loss(self, eta: Floats, fit: Fit, training_nobs: int) -> float:
        return self.sample.mean(self.errors(eta) ** 2)

    def evaluate(self, eta: Floats, nuisance: Floats, df: float) -> tuple[Likelihoods, float]:
        rss, nobs = self.deviance(eta, nuisance), self.sample.nobs
        llf = self.log_likelihood(rss, nobs)
        return Likelihoods(llf, llf, 1), rss / max(nobs - df, 1)

    def hessian_product(self, columns: Floats, eta: Floats, nuisance: Floats) -> Floats:
        return self.metric(columns, nuisance)

    def working_residuals(self, fit: Fit) -> Floats:
        return self.errors(self.sample.combine(fit.columns, fit.coefficients))

    def linearize(self, columns: Floats, fit: Fit) -> tuple[Floats, Floats]:
        return self.whiten(columns, fit.nuisance), self.whiten(self.working_residuals(fit)[:, None], fit.nuisance)[:, 0]

    def conjugate_gap(self, fit: Fit, factor: float) -> float:
        return (1 - factor) ** 2 * fit.deviance / (2 * self.sample.n_rows * self.sample.weight_unit)

    def maximize(self, subspace: Subspace, start: Fit | None, reml: bool, tests: bool) -> Maximum:
        total_weight = self.sample.n_rows * self.sample.weight_unit
        rss, df = subspace.mean_square * total_weight, self.sample.nobs - subspace.rank
        llf = self.log_likelihood(rss, self.sample.nobs)
        variance = max(rss, self.rounding_rss) / df / total_weight
        return Maximum(
            subspace.least_squares,
            np.empty(0),
            rss,
            Likelihoods(llf, llf, 1),
            rss / df,
            uncertainty=Uncertainty(variance * np.eye(subspace.rank), df, scale=variance * total_weight)
            if tests
            else None,
        )
