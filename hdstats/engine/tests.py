"""How a kind of model is tested: which statistic and covariance a column gets, and the rows' scores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, Literal, TypeVar

import numpy as np

from hdstats._typing import Floats, Indices, Mask
from hdstats.engine.likelihood import Likelihood
from hdstats.engine.records import Estimate, Fit, Method
from hdstats.engine.variance_derivatives import VarianceDerivatives

# The plain sandwich, the unbiased one and the jackknife. For independent rows they are HC0, HC2 and HC3.
Sandwiches = Literal["CR0", "CR2", "CR3"]
Kind = TypeVar("Kind", bound=Likelihood)


@dataclass(frozen=True)
class Tests(ABC, Generic[Kind]):
    """The defaults suit a model with normal errors."""

    likelihood: Kind

    statistic: ClassVar[Literal["wald", "likelihood ratio"]] = "wald"  # that of a test which accounts for selection
    needs_sandwich: ClassVar[bool] = False  # whether even an ordinary fit's own covariance needs one beside it
    cluster_sandwich: ClassVar[Sandwiches] = "CR2"  # that of an ordinary fit with clusters
    bounds_residuals: ClassVar[bool] = False  # whether scores are a robust loss's, all measured by one pilot scale

    @abstractmethod
    def linearize(self, columns: Floats, fit: Fit) -> tuple[Floats, Floats]:
        """The columns and residuals of the least-squares problem that the model is like near a fit.

        Its errors are independent, with the variance `working_variance` / weight_unit.
        """

    @abstractmethod
    def working_residuals(self, fit: Fit) -> Floats:
        """A column's gradient is its product with these, in the model's metric."""

    def influences(self, columns: Floats, fit: Fit) -> Floats | None:
        """Each row's term in the error of these columns' coefficients, where `linearize` only approximates it."""
        return None

    @property
    def uses_sandwich_alone(self) -> bool:
        """Whether an ordinary fit's covariance is the sandwich's, and not the model's."""
        return self.likelihood.sample.clusters is not None

    def working_response(self, columns: Indices) -> Floats:
        """What other columns have to explain, to first order, beside these."""
        null = self.likelihood.estimate(columns)
        assert null is not None
        return self.working_residuals(null.fit)

    def working_variance(self, fit: Fit, scale: float) -> float:
        """That of the errors in `linearize`, times weight_unit, for an ordinary fit with this scale."""
        return scale

    def mean_working_weight(self, fit: Fit) -> float:
        return 1.0

    def gradient_dispersion(self, estimate: Estimate, fit: Fit) -> float:
        """The variance of an unrelated column's gradient at a fit, given its refit, over the mean working weight."""
        return estimate.scale

    def cov_type(self, sandwich: Sandwiches, searched: bool = True) -> Sandwiches | None:
        """The sandwich, if one must back up the model's standard errors.

        A search of many columns finds any whose outliers happen to meet those of the response. And the covariance of
        a subject's rows is never known to be right.
        """
        return sandwich if searched or self.needs_sandwich or self.likelihood.sample.subjects is not None else None

    def likelihood_ratio(self, null: Estimate, full: Estimate) -> float:
        """Twice its log, over the dispersion."""
        eta = self.likelihood.sample.eta(null.fit)
        return max(self.likelihood.deviance(eta, full.fit.nuisance) - full.fit.deviance, 0) / full.scale

    def score_statistic(self, columns: Floats, tested: Mask, null: Estimate) -> float:
        """For adding the tested columns to the fit of the others."""
        design, residuals = self.linearize(columns, null.fit)
        rest = design[:, tested]
        rest = rest - design[:, ~tested] @ np.linalg.lstsq(design[:, ~tested], rest, rcond=1e-9)[0]
        explained = (residuals @ rest) @ np.linalg.lstsq(rest, residuals, rcond=1e-9)[0]
        return float(explained * self.likelihood.sample.weight_unit / (null.scale + 1e-300))

    def level_df(self, columns: Indices) -> Floats:
        """A cap on the degrees of freedom of each column's test, where few levels of a factor inform it."""
        return np.full(len(columns), np.inf)

    def variance_derivatives(self, estimate: Estimate) -> VarianceDerivatives | None:
        """Those of a fit by REML, if the model has Kenward and Roger's tests."""
        return None

    @property
    def overdispersed_model(self) -> Likelihood | None:
        """A model with more variance parameters, if tests need one."""
        return None

    @property
    def n_separable(self) -> float:
        """How many outcomes there are, if they are events or classes that a fit may come near to separating; else 0."""
        sample = self.likelihood.sample
        return sample.nobs if sample.response.is_categorical else 0

    @property
    def is_collapsible(self) -> bool:
        """False if leaving out a signal shrinks the other coefficients, even those of unrelated columns."""
        return True

    def can_fit_full_model(self, columns: Indices) -> bool:
        """Whether an ordinary fit on all these columns gives tests that are accurate and have power."""
        sample, subjects = self.likelihood.sample, self.likelihood.sample.covariance.subjects
        if len(columns) > self.largest_full_model or subjects is None:
            return len(columns) <= self.largest_full_model
        return len(columns) <= sample.nobs / 3 and sample.subject_level(columns).sum() <= (subjects.max() + 1) / 2

    @property
    def largest_full_model(self) -> float:
        return self.likelihood.sample.n_independent / 2

    def screening_size(self) -> int:
        """How many columns chosen on other data are worth testing on this sample."""
        n = self.likelihood.sample.n_independent
        return max(1, int(n / np.log(n + 2)))

    def augmented(self, columns: Indices) -> Likelihood:
        """The model on Firth's augmented data for these columns, if its likelihood can be unbounded."""
        return self.likelihood

    def marginal_models(self) -> list[Likelihood]:
        """Models with one linear predictor, on the plain sample. A column that matters in any matters in this one."""
        return [self.likelihood]

    def finite_estimate(self, columns: Indices, method: Method) -> Estimate | None:
        """The ordinary fit with its uncertainty; or Firth's, if that is infinite."""
        estimate = self.likelihood.estimate(columns, method, tests=True)
        if estimate is None or not self.likelihood.is_unbounded(estimate.fit):
            return estimate
        return self.firth_estimate(columns, method) or estimate

    def firth_estimate(self, columns: Indices, method: Method) -> Estimate | None:
        """With the likelihoods of the real data. None if it fails."""
        likelihood, estimate = self.likelihood, self.augmented(columns).estimate(columns, method, tests=True)
        if estimate is None or not estimate.fit.converged:
            return None
        fit = estimate.fit
        eta = likelihood.sample.eta(fit)
        likelihoods, scale = likelihood.evaluate(eta, fit.nuisance, estimate.rank)
        fit = replace(fit, deviance=likelihood.deviance(eta, fit.nuisance), firth=True)
        return replace(estimate, fit=fit, likelihoods=likelihoods, scale=scale)
