"""The gamma mixed model with the log link."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from hdstats._core import EffectsFactor
from hdstats._core.laplace import Laplace
from hdstats._core.rows import GammaRows, Rows
from hdstats._typing import Floats, Indices
from hdstats.engine import Fit, Maximum, Nuisance, Subspace
from hdstats.likelihoods.glm import dispersion
from hdstats.likelihoods.glmm.likelihood import GeneralizedMixed

_LEAST_DISPERSION = 1e-12  # of a start


@dataclass(frozen=True)
class GammaMixed(GeneralizedMixed):
    """Given its random effects, a row's variance is alpha mu^2 over its precision.

    The dispersion alpha is estimated with theta, along a path too, and is packed as half its log.
    """

    @property
    def has_own_variance(self) -> bool:
        return True

    def dispersion(self, nuisance: Nuisance) -> float:
        return nuisance.alpha

    def rows(self, nuisance: Nuisance, offset: Floats) -> Rows:
        return GammaRows(self.sample.y, self.row_weights, offset, nuisance.alpha)

    def move(self, rows: Rows, nuisance: Nuisance) -> None:
        assert isinstance(rows, GammaRows)
        rows.set_dispersion(nuisance.alpha)

    def _sharing(self, deviance: float) -> Nuisance:
        """Half of a fit's deviance for the rows, and half for the random effects."""
        alpha = max(deviance / (2 * self.sample.nobs), _LEAST_DISPERSION)
        return Nuisance(self.effects.start * min(alpha / self.sample.weight_unit, 1) ** 0.5, alpha)

    @cached_property
    def first_nuisance(self) -> Nuisance:
        return self._sharing(self.plain.deviance(np.full(self.sample.n_rows, self.shift), Nuisance()))

    def first_fit(self, subspace: Subspace) -> Maximum:
        first = self.plain.maximize(subspace, None, "ml", True)
        return replace(first, nuisance=self._sharing(first.deviance))

    def pack(self, nuisance: Nuisance) -> Floats:
        return np.append(nuisance.theta, np.log(nuisance.alpha) / 2)

    def unpack(self, parameters: Floats) -> Nuisance:
        return Nuisance(parameters[:-1].copy(), float(np.exp(2 * parameters[-1])))

    @cached_property
    def _precisions(self) -> tuple[Floats, Floats, float]:
        """The distinct ones, how many rows have each, and the sum of the logs of the responses."""
        sample = self.sample
        values, codes = np.unique(sample.precision, return_inverse=True)
        counts = np.bincount(codes, sample.freq_weights).astype(float)
        return values, counts, float(sample.freq_weights @ np.log(sample.y))

    def saturated_llf(self, nuisance: Nuisance) -> float:
        precisions, counts, log_y = self._precisions
        ones = np.ones(len(counts))
        return float(counts @ dispersion.gamma(ones, ones, precisions / nuisance.alpha)) - log_y

    def negative_llf(self, laplace: Laplace, eta: Floats, parameters: Floats) -> tuple[float, Floats]:
        nuisance, (precisions, counts, _) = self.unpack(parameters), self._precisions
        self.move(laplace.rows, nuisance)
        value, by_theta = laplace.at(eta, nuisance.theta)
        shapes = precisions / nuisance.alpha
        by_log = np.sum(laplace.by_parameter) + counts * shapes @ (np.log(shapes) - special.digamma(shapes))
        return value - self.saturated_llf(nuisance), np.append(by_theta, 2 * by_log)

    def expected_information(self, laplace: Laplace, nuisance: Nuisance) -> tuple[EffectsFactor, Floats]:
        information = np.asarray(laplace.rows.weights)
        return EffectsFactor(self.effects.blocking, nuisance.theta, information), information

    def attainable_gain(self, columns: Indices) -> float:
        return np.inf

    @property
    def held_out_weights(self) -> Floats:
        return np.ones(self.sample.n_rows)

    def held_out_loss(self, eta: Floats, fit: Fit, training_nobs: int) -> float:
        """-2 log density of new subjects, per row. The dispersion differs from fit to fit, so a deviance won't do."""
        return 2 * (self.solved(eta, fit.nuisance)[1] - self.saturated_llf(fit.nuisance)) / self.sample.nobs

    def efficiencies(self, losses: Floats) -> Floats:
        """This loss is about the logarithm of a variance, plus a constant."""
        return np.exp(losses.min() - losses)
