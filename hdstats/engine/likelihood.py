"""A kind of model on a sample: the objective that paths, criteria and ordinary fits work with."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from hdstats._core import Loss, Solver
from hdstats._parallel import map_fits
from hdstats._typing import Floats, Indices
from hdstats.covariance.base import Metric, RowWeights, Stratum
from hdstats.engine.pooling import pooled
from hdstats.engine.records import Estimate, Fit, Likelihoods, Method, Nuisance, Uncertainty
from hdstats.engine.sample import Sample
from hdstats.engine.subspace import ColumnPool, Subspace

if TYPE_CHECKING:
    from hdstats.engine.tests import Tests


@dataclass(frozen=True)
class Maximum:
    """An ordinary fit in the coordinates of a subspace."""

    coordinates: Floats
    nuisance: Nuisance
    deviance: float
    likelihoods: Likelihoods
    scale: float
    converged: bool = True
    violation: float = 0.0
    uncertainty: Uncertainty | None = None


@dataclass(frozen=True)
class Likelihood(ABC):
    """Linear predictors `eta` leave out the offset. The defaults suit a convex loss on independent rows."""

    sample: Sample

    null_precision: ClassVar[float] = 1e-12  # of the fit at which a path starts
    depends_on_path: ClassVar[bool] = False  # whether the way to a lambda decides the fit, even under a convex penalty
    is_least_squares: ClassVar[bool] = False  # on independent normal errors, where closed forms and exact tests hold

    def on(self, sample: Sample) -> Self:
        return replace(self, sample=sample)

    def singly_imputed(self) -> Self:
        """Its tests take the conditional means of any missing cells as observed."""
        return self.on(replace(self.sample, missing=None))

    def clustered(self, name: str, clusters: Indices | None) -> Self:
        """With the independent units, if any, that the user gave under this name."""
        if clusters is None:
            return self
        replace(self.sample, clusters=None).check_whole_subjects(name, clusters)
        if clusters.max() == 0:
            raise ValueError(f"{name} has the same label in every row. It needs at least two.")
        return self.on(replace(self.sample, clusters=clusters))

    @property
    @abstractmethod
    def tests(self) -> "Tests[Any]": ...

    # What the solver needs

    @property
    @abstractmethod
    def shift(self) -> float:
        """What is taken off the intercept before solving."""

    @property
    def response_scale(self) -> float:
        """The unit in which penalties that are not scale-free measure coefficients."""
        return 1.0

    @property
    def typical_curvature(self) -> float:
        """The loss's second derivative in eta, in the model without predictors."""
        return 1.0

    @property
    def lambda_unit(self) -> float:
        """The solver's loss and lambda are this multiple of the user's."""
        return 1.0

    @abstractmethod
    def loss(self) -> Loss:
        """A fresh loss for the solver."""

    def final_loss(self) -> Loss:
        """The same as it is at the end of a path, for a warm start."""
        return self.loss()

    def solve(self, solver: Solver, loss: Loss, lam: float, tolerance: float) -> tuple[bool, float]:
        """Run a solver of that loss. Return whether it converged, and the violation."""
        return solver.solve(lam, tolerance), solver.violation

    def nuisance(self, loss: Loss) -> Nuisance:
        """The loss's present ones."""
        return Nuisance()

    def metric(self, nuisance: Nuisance) -> Metric:
        """The A for which x'Ax/n is the squared scale of a centred column."""
        return RowWeights(self.sample.weights)

    # Its value at a fit

    @abstractmethod
    def deviance(self, eta: Floats, nuisance: Nuisance) -> float: ...

    @abstractmethod
    def evaluate(self, eta: Floats, nuisance: Nuisance, df: float) -> tuple[Likelihoods, float]:
        """The likelihoods and the scale of a penalized fit with df degrees of freedom."""

    @abstractmethod
    def hessian_product(self, columns: Floats, eta: Floats, nuisance: Nuisance) -> Floats:
        """M @ columns, where X'MX/n is the solver's (expected) Hessian."""

    def held_out_loss(self, eta: Floats, fit: Fit, training_nobs: int) -> float:
        """The mean loss of predictions from another sample's fit."""
        return self.deviance(eta, fit.nuisance) / (self.sample.n_rows * self.sample.weight_unit)

    def held_out_losses(self, held_out: Floats, training: "Likelihood", fits: Sequence[Fit]) -> Floats:
        """That of each fit of the training rows, on the others. `held_out` counts each row's repeats among those."""
        testing = self.on(self.sample.part(held_out))
        pairs = zip(testing.sample.etas(fits), fits, strict=True)
        return np.array([testing.held_out_loss(eta, fit, training.sample.nobs) for eta, fit in pairs])

    @property
    def held_out_weights(self) -> Floats:
        """Each row's weight in that mean."""
        return self.sample.precision

    def efficiencies(self, losses: Floats) -> Floats:
        """The least of some held-out losses over each, on a scale like that of squared error."""
        losses = np.maximum(losses, 1e-300)
        return losses.min() / losses

    def conjugate_gap(self, fit: Fit, factor: float) -> float:
        """The loss's part of the duality gap, where the dual point is the residual times a factor; NaN if unknown."""
        return np.nan

    @property
    def criterion_basis(self) -> Hashable:
        """Criteria compare only fits for which this is the same."""
        return None

    # Ordinary fits

    @property
    def best_method(self) -> Method:
        """The most accurate, for fits that are reported or tested. Criteria compare fits by "ml"."""
        return "ml"

    @abstractmethod
    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum: ...

    def pool(self, columns: Indices) -> ColumnPool:
        return ColumnPool(self.sample, columns, self.sample.y - self.sample.offset - self.shift)

    def span(self, columns: Indices) -> Subspace:
        return self.pool(columns).span(columns)

    def estimate(
        self,
        columns: Indices,
        method: Method = "ml",
        *,
        pool: ColumnPool | None = None,
        start: Fit | None = None,
        tests: bool = False,
    ) -> Estimate | None:
        """The unpenalized fit on sorted columns, with its uncertainty if `tests`. None if it is saturated.

        Tests pool multiple imputations of any missing cells, unless the columns come from a given `pool`.
        """
        if len(columns) > 2 * self.sample.nobs * self.sample.width:
            return None
        subspace = (pool or self.pool(columns)).span(columns)
        if self.is_saturated(subspace):
            return None
        found = self.maximize(subspace, start, method, tests)
        coefficients = subspace.to_coefficients @ found.coordinates
        if self.sample.intercept:
            coefficients[0] += self.shift
        uncertainty = found.uncertainty and found.uncertainty.transformed(subspace.to_coefficients)
        separated = uncertainty is not None and uncertainty.runaway is not None
        converged = found.converged and not separated
        fit = Fit(
            0.0, columns, coefficients, found.nuisance, found.deviance, converged, found.violation, columns, separated
        )
        single = Estimate(fit, ~subspace.kept, found.likelihoods, found.scale, method, uncertainty)
        if not (tests and converged and pool is None and self.sample.rows_with_missing(columns).any()):
            return single
        draws = self.sample.imputations(columns, self.imputation_response(fit))

        def imputed(number: int) -> Estimate | None:
            return self.on(draws[number]()).estimate(np.arange(len(columns)), method, tests=True)

        effort = self.sample.n_rows * len(columns) ** 2 // 10
        return pooled(single, map_fits(imputed, range(len(draws)), len(draws), effort, "imputation"))

    def imputation_response(self, fit: Fit) -> Floats:
        """The response, on a scale on which the columns depend on it about linearly. NaN where it says nothing."""
        return self.sample.y - self.sample.offset

    # Where its maximum stops meaning anything

    def is_identified(self) -> bool:
        """Whether the sample can tell the variance parameters apart."""
        return self.sample.covariance.is_identified(self.sample, with_error=True)

    def strata(self) -> list[Stratum]:
        return self.sample.covariance.strata(self.sample)

    def is_saturated(self, subspace: Subspace) -> bool:
        """Whether the columns leave nothing to estimate a variance from."""
        return subspace.rank >= self.sample.nobs * self.sample.width

    @property
    def few_clusters(self) -> bool:
        """Whether the columns could fit the data exactly, even if the rows outnumber them."""
        return False

    def attainable_gain(self, columns: Indices) -> float:
        """A bound on how far other columns could lower -2 llf from its value on these, if one is worth finding."""
        return np.inf

    def fits_most_rows(self, rank: int) -> bool:
        """Whether a fit with so many coefficients leaves most residuals at exactly 0."""
        return False

    def can_separate(self) -> bool:
        """Whether the likelihood may rise for ever along some direction."""
        return False

    def runs_away(self, nuisance: Nuisance) -> bool:
        """Whether a fit that failed here did so because a variance was growing without limit."""
        return False

    def conditioning(self, nuisance: Nuisance) -> float:
        """For a covariance that can become singular, how near it is: 1 for independent rows of one variance."""
        return 1.0

    def has_collapsed(self, fit: Fit) -> bool:
        """Whether it failed because it fits some contrast of each subject's rows exactly."""
        return not fit.converged and self.conditioning(fit.nuisance) > 1e4

    def is_unbounded(self, fit: Fit) -> bool:
        return fit.separated or (not fit.converged and self.runs_away(fit.nuisance))

    def diverging(self, columns: Indices) -> Indices:
        """Those of the columns whose unpenalized coefficients are infinite."""
        if not self.can_separate():
            return columns[:0]
        columns = np.union1d(columns, np.arange(self.sample.n_intercepts))
        estimate = self.estimate(columns, pool=self.pool(columns), tests=True)
        if estimate is None or estimate.uncertainty is None:
            return columns
        return columns[estimate.uncertainty.diverged]
