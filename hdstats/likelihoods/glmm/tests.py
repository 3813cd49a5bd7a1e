"""Tests in a generalized linear mixed model."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from hdstats._core import EffectsFactor
from hdstats._core.laplace import Laplace
from hdstats._typing import Floats, Indices
from hdstats.covariance.levels import effective_df
from hdstats.engine import Estimate, Fit, Tests
from hdstats.likelihoods.glm.tests import GLMTests
from hdstats.likelihoods.mixed import corrected_likelihood_ratio

if TYPE_CHECKING:
    from hdstats.likelihoods.glmm.integrated import Integrated
    from hdstats.likelihoods.glmm.likelihood import GeneralizedMixed


Kind = TypeVar("Kind", bound="Integrated")


class IntegratedTests(Tests[Kind]):
    statistic = "likelihood ratio"
    is_collapsible = True  # the random effects take up much of the signals that a fit leaves out

    def _at(self, fit: Fit) -> tuple[Laplace, EffectsFactor, Floats]:
        """With the expected information, as a factor and by row."""
        laplace = self.likelihood.scored(self.likelihood.sample.eta(fit), fit.nuisance)
        return laplace, *self.likelihood.expected_information(laplace, fit.nuisance)

    def mean_working_weight(self, fit: Fit) -> float:
        """The curvature over the metric: the larger of that within subjects and that between them."""
        (laplace, factor, information), ones = self._at(fit), np.ones((self.likelihood.sample.n_rows, 1))
        between = factor.solve(ones).sum() / self.likelihood.metric(fit.nuisance).solve(ones).sum()
        return float(max(np.mean(information), between)) / laplace.rows.unit

    def gradient_dispersion(self, estimate: Estimate, fit: Fit) -> float:
        eta = self.likelihood.sample.eta(fit)
        return max(estimate.scale, self.likelihood.evaluate(eta, fit.nuisance, 0)[1])

    def working_residuals(self, fit: Fit) -> Floats:
        laplace = self.likelihood.scored(self.likelihood.sample.eta(fit), fit.nuisance)
        residual = np.array(laplace.residual) / laplace.rows.unit
        return residual / self.likelihood.sample.weights + self.likelihood.metric(fit.nuisance).between(residual)

    def linearize(self, columns: Floats, fit: Fit) -> tuple[Floats, Floats]:
        return self.whitened(columns, *self._at(fit))

    def whitened(
        self, columns: Floats, laplace: Laplace, factor: EffectsFactor, information: Floats
    ) -> tuple[Floats, Floats]:
        residual = np.array(laplace.residual)
        working = residual / np.maximum(information, 1e-300) + factor.between(residual)
        whitened = factor.whiten(np.column_stack([columns, working])) / laplace.rows.unit**0.5
        return whitened[:, :-1], whitened[:, -1]

    def likelihood_ratio(self, null: Estimate, full: Estimate) -> float:
        assert null.method == full.method, "Only one of the fits is by quadrature."
        return corrected_likelihood_ratio(self.likelihood, null, full)

    def level_df(self, columns: Indices) -> Floats:
        return effective_df(self.likelihood.effects, self.likelihood.sample, columns)


class GLMMTests(IntegratedTests["GeneralizedMixed"], GLMTests["GeneralizedMixed"]):
    @property
    def overdispersed_model(self) -> "GeneralizedMixed | None":
        return self.likelihood.overdispersed_model
