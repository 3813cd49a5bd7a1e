"""The multinomial logit model. Its coefficients are log odds against the reference class."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from hdstats._core import Loss
from hdstats._core.multinomial import MultinomialLoss
from hdstats._typing import Floats, Indices
from hdstats.engine import (
    Fit,
    Likelihood,
    Likelihoods,
    Maximum,
    Method,
    Nuisance,
    Sandwiches,
    Subspace,
    Tests,
    Uncertainty,
)
from hdstats.engine.stacked import StackedPool, StackedSubspace
from hdstats.families import Family
from hdstats.likelihoods.glm.likelihood import Generalized
from hdstats.likelihoods.glm.response import Binomial
from hdstats.likelihoods.multinomial.newton import Objective, log_probabilities
from hdstats.likelihoods.multinomial.response import Nominal


@dataclass(frozen=True)
class MultinomialLikelihood(Likelihood):
    """Its sample is a `StackedSample`. A precision weight multiplies a row's log-likelihood."""

    @property
    def tests(self) -> "MultinomialTests":
        return MultinomialTests(self)

    @property
    def response(self) -> Nominal:
        assert isinstance(self.sample.response, Nominal)
        return self.sample.response

    @cached_property
    def counts(self) -> Floats:
        """Classes x rows, with a sum of 1."""
        return self.response.shares * self.sample.weights / self.sample.n_rows

    @property
    def total(self) -> float:
        """What the counts were divided by."""
        return self.sample.n_rows * self.sample.weight_unit

    @cached_property
    def _frequencies(self) -> Floats:
        """Those of the classes, kept above 0 for a subset that lacks one."""
        return np.maximum(self.counts.sum(axis=1), 0.5 / (self.total + self.sample.n_rows))

    @property
    def shift(self) -> float:
        return 0.0

    @property
    def typical_curvature(self) -> float:
        """The mean over orthonormal contrasts of the classes."""
        return float(self._frequencies @ (1 - self._frequencies)) / (len(self.counts) - 1)

    def loss(self) -> Loss:
        return MultinomialLoss(self.response.shares, self.sample.weights)

    def log_probabilities(self, eta: Floats) -> Floats:
        return log_probabilities(eta.reshape(-1, self.sample.n_rows))

    @cached_property
    def _saturated(self) -> float:
        return float(special.xlogy(self.counts, self.response.shares).sum())

    def deviance(self, eta: Floats, nuisance: Nuisance) -> float:
        return 2 * self.total * max(self._saturated - float(np.vdot(self.counts, self.log_probabilities(eta))), 0)

    def evaluate(self, eta: Floats, nuisance: Nuisance, df: float) -> tuple[Likelihoods, float]:
        llf = self.total * float(np.vdot(self.counts, self.log_probabilities(eta)))
        return Likelihoods(llf, llf, 0), 1.0

    def held_out_loss(self, eta: Floats, fit: Fit, training_nobs: int) -> float:
        """One confident miss must not decide alone."""
        return 2 * (self._saturated - float(np.vdot(self.counts, self.log_probabilities(eta).clip(np.log(1e-5)))))

    def hessian_product(self, columns: Floats, eta: Floats, nuisance: Nuisance) -> Floats:
        p = np.exp(self.log_probabilities(eta))[1:, :, None]
        runs = columns.reshape(*p.shape[:2], -1)
        return (self.sample.weights[:, None] * p * (runs - np.sum(p * runs, axis=0))).reshape(columns.shape)

    def imputation_response(self, fit: Fit) -> Floats:
        return self.response.shares[1:].T

    def can_separate(self) -> bool:
        return not self.response.shares.all()

    def diverging(self, columns: Indices) -> Indices:
        """Intercepts alone are finite unless a class is absent."""
        if columns.max(initial=-1) < self.sample.n_intercepts and self.counts.any(axis=1).all():
            return columns[:0]
        return super().diverging(columns)

    def pool(self, columns: Indices) -> StackedPool:
        return StackedPool(self.sample, columns)

    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        assert isinstance(subspace, StackedSubspace)
        sample, objective, rarest = self.sample, Objective(subspace), float(self._frequencies.min())
        null = np.repeat(np.log(self._frequencies[1:] / self._frequencies[0]), sample.n_rows)
        guesses = [null] if start is None else [null, sample.eta(start)]
        # Along a separating direction the curvature vanishes with the score, and tests must be able to tell.
        tolerance = 1e-11 * rarest if tests else 1e-8
        starts = [subspace.coordinates(eta, sample.weights) for eta in guesses]
        coordinates, violation = objective.maximize(self.counts, starts, max(tolerance, 1e-14))
        eta, uncertainty = objective.eta(coordinates).ravel(), None
        if tests:
            information = objective.information(np.exp(self.log_probabilities(eta)), self.counts.sum(axis=0))
            curvatures, directions = np.linalg.eigh(information)
            flat = curvatures < (1e-8 * rarest if self.can_separate() else 1e-300)
            covariance = (directions[:, ~flat] / curvatures[~flat]) @ directions[:, ~flat].T / self.total
            uncertainty = Uncertainty(covariance, np.inf, runaway=directions[:, flat] if flat.any() else None)
        likelihoods, deviance = self.evaluate(eta, Nuisance(), subspace.rank)[0], self.deviance(eta, Nuisance())
        return Maximum(coordinates, Nuisance(), deviance, likelihoods, 1.0, violation <= 1e-8, violation, uncertainty)


class MultinomialTests(Tests[MultinomialLikelihood]):
    statistic = "likelihood ratio"

    def _probabilities(self, fit: Fit) -> Floats:
        return np.exp(self.likelihood.log_probabilities(self.likelihood.sample.eta(fit)).clip(-200))

    def working_residuals(self, fit: Fit) -> Floats:
        return (self.likelihood.response.shares - self._probabilities(fit))[1:].ravel()

    def linearize(self, columns: Floats, fit: Fit) -> tuple[Floats, Floats]:
        """As binary choices, each between one class and all before it, whose scores are uncorrelated."""
        p, y = self._probabilities(fit), self.likelihood.response.shares
        earlier, chosen_earlier = np.cumsum(p, axis=0)[:-1], np.cumsum(y, axis=0)[:-1]
        p, y, roots = p[1:], y[1:], np.sqrt(self.likelihood.sample.weights)
        sds = np.sqrt(p * earlier / (p + earlier))
        residuals = (y * earlier - chosen_earlier * p) / (p + earlier) / sds
        runs = columns.reshape(*p.shape, columns.shape[1])
        whitened, sums = np.empty(runs.shape), np.zeros(runs.shape[1:])
        for k, run in enumerate(runs):
            whitened[k] = (run - sums / earlier[k, :, None]) * (sds[k] * roots)[:, None]
            sums += p[k, :, None] * run
        return whitened.reshape(columns.shape), (residuals * roots).ravel()

    def cov_type(self, sandwich: Sandwiches, searched: bool = True) -> Sandwiches | None:
        """The probabilities fix the variance of a row's class. Only the dependence between rows is in doubt."""
        return None if self.likelihood.sample.subjects is None else sandwich

    @property
    def is_collapsible(self) -> bool:
        return False

    @property
    def largest_full_model(self) -> float:
        """Each column needs several rows of the rarest class."""
        return min(self.likelihood.sample.effective_size / 10, super().largest_full_model)

    def augmented(self, columns: Indices) -> Likelihood:
        likelihood, sample = self.likelihood, self.likelihood.sample
        counts = likelihood.counts * likelihood.total
        if (subspace := likelihood.pool(columns).span(columns)).rank:
            counts = counts + Objective(subspace).firth_counts(counts)
        totals = counts.sum(axis=0)
        response = replace(likelihood.response, proportions=counts / totals)
        return likelihood.on(replace(sample, response=response, precision=totals / sample.freq_weights))

    def marginal_models(self) -> list[Likelihood]:
        """Each class against the rest, in an order that the data decide."""
        sample = self.likelihood.sample
        codes = sample.ranked_response.y
        responses = [Binomial(sample.response.name, (codes == code).astype(float)) for code in np.unique(codes)]
        return [Generalized(replace(sample.plain, response=each), Family("binomial")) for each in responses]
