"""Tests in a Cox model."""

from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from hdstats._typing import Floats, Indices, Mask
from hdstats.covariance.grouping import summing
from hdstats.engine import Estimate, Fit, Likelihood, Sandwiches, Tests
from hdstats.likelihoods.cox import firth

if TYPE_CHECKING:
    from hdstats.likelihoods.cox.likelihood import Cox

Kind = TypeVar("Kind", bound="Cox")


class CoxTests(Tests[Kind]):
    statistic = "likelihood ratio"
    cluster_sandwich = "CR0"  # Lin and Wei's, as in R's survival
    is_collapsible = False

    @property
    def uses_sandwich_alone(self) -> bool:
        """As in R's survival, weights that are not whole numbers are those of a sample."""
        return super().uses_sandwich_alone or self.has_fractional_weights

    @property
    def n_separable(self) -> float:
        return self.likelihood.n_events

    def martingale_residuals(self, fit: Fit) -> Floats:
        """Weighted: the gradient of the log-likelihood in eta."""
        model = self.likelihood
        return model.risk_sets.events - model.sums(model.sample.eta(fit), fit.nuisance).expected

    def working_residuals(self, fit: Fit) -> Floats:
        sample = self.likelihood.sample
        return self.martingale_residuals(fit) / (sample.weights * sample.weight_unit)

    @cached_property
    def row_variances(self) -> Floats:
        """Of the weighted martingale residuals: a row's weight times the share of events in its stratum.

        A row's own cumulative hazard would not do, since it depends on the residual. Nor would its chance of an event
        under the fit: with few events, a few rows would then have all the weight.
        """
        sample, response = self.likelihood.sample, self.likelihood.response
        events, totals = (np.bincount(response.codes, sample.weights * each) for each in (response.event, 1))
        return sample.weights * np.maximum(events[response.codes] / totals[response.codes], 1e-12)

    def within_strata(self, columns: Floats, weights: Floats) -> Floats:
        codes = self.likelihood.response.codes
        means = summing(codes) @ (columns * weights[:, None]) / (np.bincount(codes, weights)[:, None] + 1e-300)
        return columns - means[codes]

    def linearize(self, columns: Floats, fit: Fit) -> tuple[Floats, Floats]:
        """The score is exact. The information is that of a column whose law is the same in all risk sets."""
        sample, weights = self.likelihood.sample, self.row_variances
        roots = np.sqrt(weights)
        residuals = self.martingale_residuals(fit) / (sample.weight_unit * roots)
        return self.within_strata(columns, weights) * roots[:, None], residuals

    def score_statistic(self, columns: Floats, tested: Mask, null: Estimate) -> float:
        """By the observed information. `linearize` would overstate it for a rare column whose rows die early."""
        model, fit = self.likelihood, null.fit
        information = columns.T @ model.hessian_product(columns, model.sample.eta(fit), fit.nuisance)
        score = self.martingale_residuals(fit) @ columns * tested
        return float(score @ np.linalg.lstsq(information, score, 1e-12)[0] / (model.sample.weight_unit * null.scale))

    def influences(self, columns: Floats, fit: Fit) -> Floats | None:
        """The score residuals, the integrals of (x - its mean in the risk set) dM, over the information."""
        model, sets = self.likelihood, self.likelihood.risk_sets
        sums = model.sums(model.sample.eta(fit), fit.nuisance)
        means = sums.means(columns)
        at_events = summing(sets.slots, len(sets.times)) @ means / np.maximum(np.diff(sets.term_starts), 1)[:, None]
        scores = sets.events[:, None] * (columns - at_events[sets.leaves // 2])
        scores -= np.asarray(sums.expected)[:, None] * columns - sums.shares(sets.masses[:, None] * means)
        return scores @ model.uncertainty(columns.T @ sums.curved(columns)).covariance / model.design_effect

    def mean_working_weight(self, fit: Fit) -> float:
        return self.likelihood.typical_curvature

    def cov_type(self, sandwich: Sandwiches, searched: bool = True) -> Sandwiches | None:
        """An event, like a binary outcome, cannot be overdispersed. A subject's events can, as can weighted ones."""
        sample = self.likelihood.sample
        return sandwich if sample.subjects is not None or np.any(sample.precision != 1) else None

    @property
    def largest_full_model(self) -> float:
        """Wald tests need several events for each coefficient."""
        return min(self.likelihood.n_events / 10, super().largest_full_model)

    def screening_size(self) -> int:
        return max(1, min(super().screening_size(), int(self.likelihood.n_events / 5)))

    def augmented(self, columns: Indices) -> Likelihood:
        return firth.augmented(self.likelihood, columns)
