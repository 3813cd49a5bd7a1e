"""Tests in a cumulative link model."""

from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.engine import Estimate, Fit, Likelihood, Sandwiches, Tests
from hdstats.likelihoods.glmm.tests import IntegratedTests

if TYPE_CHECKING:
    from hdstats.likelihoods.ordinal.likelihood import Cumulative, Ordinal
    from hdstats.likelihoods.ordinal.mixed import MixedOrdinal

Kind = TypeVar("Kind", bound="Cumulative")

_MOST_ROUNDS, _PRECISION = 50, 1e-5


class CumulativeTests(Tests[Kind]):
    statistic = "likelihood ratio"

    def cov_type(self, sandwich: Sandwiches, searched: bool = True) -> Sandwiches | None:
        """Categories have no variance function to get wrong, but a subject's covariance may be."""
        return sandwich if self.likelihood.sample.subjects is not None or self.has_fractional_weights else None

    @property
    def largest_full_model(self) -> float:
        """Wald tests need several rows outside the commonest category for each coefficient."""
        return min(self.likelihood.sample.effective_size / 10, super().largest_full_model)

    def screening_size(self) -> int:
        return max(1, min(super().screening_size(), int(self.likelihood.sample.effective_size / 5)))


class OrdinalTests(CumulativeTests["Ordinal"]):
    is_collapsible = False

    def working_residuals(self, fit: Fit) -> Floats:
        return -self.likelihood.scores(self.likelihood.sample.eta(fit), fit.nuisance).sum(axis=1)

    def linearize(self, columns: Floats, fit: Fit) -> tuple[Floats, Floats]:
        information, scores = self.likelihood.derivatives(fit, observed=False)
        residuals = -scores.sum(axis=1) / np.sqrt(information.rows.curvatures)
        columns, residuals = information.profiled(information.whiten(columns), residuals)
        unit = self.likelihood.sample.weight_unit**0.5
        return columns / unit, residuals / unit

    def influences(self, columns: Floats, fit: Fit) -> Floats:
        information, scores = self.likelihood.derivatives(fit, observed=True)
        return information.influences(columns, scores)[0]

    def mean_working_weight(self, fit: Fit) -> float:
        information = self.likelihood.derivatives(fit, observed=False)[0]
        return float(information.rows.curvatures.mean()) / self.likelihood.sample.weight_unit

    def likelihood_ratio(self, null: Estimate, full: Estimate) -> float:
        return max(null.fit.deviance - full.fit.deviance, 0)

    def augmented(self, columns: Indices) -> Likelihood:
        return replace(self.likelihood, added=_leverages(self.likelihood, columns))


class MixedOrdinalTests(IntegratedTests["MixedOrdinal"], CumulativeTests["MixedOrdinal"]):
    def linearize(self, columns: Floats, fit: Fit) -> tuple[Floats, Floats]:
        model: MixedOrdinal = self.likelihood
        laplace = model.scored(model.sample.eta(fit), fit.nuisance)
        information, factor = model.information(laplace, fit.nuisance, observed=False)
        return information.profiled(*self.whitened(columns, laplace, factor, information.rows.curvatures))

    def augmented(self, columns: Indices) -> Likelihood:
        return replace(self.likelihood, added=_leverages(self.likelihood.plain, columns))


def _leverages(likelihood: "Ordinal", columns: Indices) -> Floats:
    """The rows', with a constant column, at the fit to the data that they themselves augment.

    For two categories and the logit link, that fit is Firth's.
    """
    sample, subspace = likelihood.sample, likelihood.span(columns)
    design = np.column_stack([np.ones(sample.n_rows), subspace.basis])
    weights, fit = sample.weights, None
    leverages = np.zeros(sample.n_rows)
    for _ in range(_MOST_ROUNDS):
        previous, leverages = leverages, np.sum(np.linalg.qr(design * np.sqrt(weights)[:, None])[0] ** 2, axis=1)
        if np.abs(leverages - previous).max() < _PRECISION:
            break
        estimate = replace(likelihood, added=leverages).estimate(columns, pool=subspace.pool, start=fit)
        if estimate is None:
            break
        fit = estimate.fit
        weights = likelihood.information(sample.eta(fit), fit.nuisance, observed=False).rows.curvatures
    return np.maximum(leverages, 1e-12)
