"""Tests in a generalized linear model."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.engine import Estimate, Fit, Likelihood, Sandwiches, Tests
from hdstats.likelihoods.glm import firth

if TYPE_CHECKING:
    from hdstats.likelihoods.glm.likelihood import Generalized

Kind = TypeVar("Kind", bound="Generalized")


class GLMTests(Tests[Kind]):
    statistic = "likelihood ratio"

    def _standardized(self, fit: Fit) -> tuple[Floats, Floats]:
        """The root of each row's working weight, and its Pearson residual."""
        sample = self.likelihood.sample
        mu, slope, variance = self.likelihood.moments(sample.eta(fit), fit.nuisance.alpha)
        return slope / np.sqrt(variance), (sample.y - mu) / np.sqrt(variance)

    def working_residuals(self, fit: Fit) -> Floats:
        return np.multiply(*self._standardized(fit))

    def linearize(self, columns: Floats, fit: Fit) -> tuple[Floats, Floats]:
        (factors, residuals), roots = self._standardized(fit), np.sqrt(self.likelihood.sample.weights)
        return columns * roots[:, None] * factors[:, None], residuals * roots

    def mean_working_weight(self, fit: Fit) -> float:
        return self.likelihood.mean_curvature(self.likelihood.sample.eta(fit), fit.nuisance)

    def gradient_dispersion(self, estimate: Estimate, fit: Fit) -> float:
        """Pearson's scale is too small where the excess variance grows with the mean, and a refit absorbs it."""
        if not self.likelihood.may_overdisperse:
            return estimate.scale
        sample = self.likelihood.sample
        observed = sample.mean(sample.precision * self.working_residuals(fit) ** 2) / self.mean_working_weight(fit)
        return max(estimate.scale, observed * sample.nobs / (sample.nobs - estimate.rank))

    def cov_type(self, sandwich: Sandwiches, searched: bool = True) -> Sandwiches | None:
        """The variance function may be wrong, unless the rows are binary; and so may a subject's covariance."""
        model = self.likelihood
        in_doubt = model.family.has_scale or model.may_overdisperse or model.sample.subjects is not None
        return sandwich if in_doubt or (model.family.is_binomial and self.has_fractional_weights) else None

    @property
    def is_collapsible(self) -> bool:
        return not self.likelihood.family.is_binomial

    @property
    def largest_full_model(self) -> float:
        """Wald tests need several events, or rows if those are fewer, for each coefficient."""
        return min(self.likelihood.sample.effective_size / 10, super().largest_full_model)

    def screening_size(self) -> int:
        return max(1, min(super().screening_size(), int(self.likelihood.sample.effective_size / 5)))

    def augmented(self, columns: Indices) -> Likelihood:
        return firth.augmented(self.likelihood, columns)
