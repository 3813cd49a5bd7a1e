"""Tests in a Cox model with frailties."""

from typing import TYPE_CHECKING

import numpy as np

from hdstats._core import EffectsFactor
from hdstats._typing import Floats, Indices
from hdstats.covariance.levels import effective_df
from hdstats.engine import Estimate, Fit
from hdstats.likelihoods.cox.tests import CoxTests
from hdstats.likelihoods.mixed import corrected_likelihood_ratio

if TYPE_CHECKING:
    from hdstats.likelihoods.cox.frailty import Frailty


class FrailtyTests(CoxTests["Frailty"]):
    likelihood: "Frailty"

    is_collapsible = True  # the frailties take up much of the signals that a fit leaves out

    def working_residuals(self, fit: Fit) -> Floats:
        model = self.likelihood
        residual = self.martingale_residuals(fit) / model.sample.weight_unit
        return residual / model.sample.weights + model.metric(fit.nuisance).between(residual)

    def linearize(self, columns: Floats, fit: Fit) -> tuple[Floats, Floats]:
        """As in a linear mixed model whose rows have `row_variances` for weights."""
        model, sample = self.likelihood, self.likelihood.sample
        weights = self.row_variances * sample.weight_unit
        factor = EffectsFactor(model.effects.blocking, fit.nuisance.theta, weights)
        residual = self.martingale_residuals(fit)
        working = residual / weights + factor.between(residual)
        # The baseline hazard takes up a constant: within strata, and overall in the model's own metric.
        whitened = factor.whiten(
            np.column_stack([self.within_strata(columns, weights), working, np.ones(len(weights))])
        )
        ones = whitened[:, -1] / np.linalg.norm(whitened[:, -1])
        whitened = (whitened - np.outer(ones, ones @ whitened)) / sample.weight_unit**0.5
        return whitened[:, :-2], whitened[:, -2]

    def influences(self, columns: Floats, fit: Fit) -> None:
        return None

    def likelihood_ratio(self, null: Estimate, full: Estimate) -> float:
        return corrected_likelihood_ratio(self.likelihood, null, full)

    def level_df(self, columns: Indices) -> Floats:
        return effective_df(self.likelihood.effects, self.likelihood.sample, columns)
