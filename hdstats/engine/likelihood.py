"""What paths, criteria and tests need to know about a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from hdstats._core.loss import Loss
from hdstats._core.solver import Solver
from hdstats._typing import Floats, Indices, Mask
from hdstats.engine.pooling import pooled
from hdstats.engine.records import Estimate, Fit, Likelihoods, Uncertainty
from hdstats.engine.sample import Sample
from hdstats.engine.subspace import ColumnPool, Subspace
from hdstats.engine.support_cap import Stratum


@dataclass(frozen=True)
class Maximum:
    """An ordinary fit in the coordinates of a subspace."""

    coordinates: Floats
    nuisance: Floats
    deviance: float
    likelihoods: Likelihoods
    scale: float
    converged: bool = True
    violation: float = 0.0
    uncertainty: Uncertainty | None = None


@dataclass(frozen=True)
class Likelihood(ABC):
    """A kind of model on a sample. Linear predictors `eta` leave out the offset."""

    sample: Sample

    null_precision: ClassVar[float] = 1e-12  # of the fit at which a path starts
    depends_on_path: ClassVar[bool] = False  # whether the way to a lambda decides the fit, even under a convex penalty
    needs_sandwich: ClassVar[bool] = False  # whether even an ordinary fit's own covariance needs that guard

    def on(self, sample: Sample) -> Self:
        return replace(self, sample=sample)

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
    def shift(self) -> float:
        """What is taken off the intercept before solving."""

    @property
    @abstractmethod
    def response_scale(self) -> float:
        """The unit in which penalties that are not scale-free measure coefficients."""

    @property
    def typical_curvature(self) -> float:
        """The loss's second derivative in eta, in the model without predictors."""
        return 1.0

    @property
    def lambda_unit(self) -> float:
        """The solver's loss and lambda are this multiple of the user's."""
        return 1.0

    @property
    def criterion_basis(self) -> Hashable:
        """Criteria compare only fits for which this is the same."""
        return None

    def working_variance(self, fit: Fit, scale: float) -> float:
        """That of the errors in `linearize`, times weight_unit, for an ordinary fit with this scale."""
        return scale

    def to_response(self, eta: Floats) -> Floats:
        """Undo any transformation that was made of y - offset."""
        return eta

    def check_intervals(self, observation: bool) -> None:  # noqa: B027
        """Refuse if there is no valid interval for a new observation, or else for its fitted value."""

    def mean_working_weight(self, fit: Fit) -> float:
        return 1.0

    def gradient_dispersion(self, estimate: Estimate, fit: Fit) -> float:
        """The variance of an unrelated column's gradient at a fit, given its refit, over the mean working weight."""
        return estimate.scale

    def metric(self, columns: Floats, nuisance: Floats) -> Floats:
        """A @ columns, where x'Ax/n is the squared scale of a centred column."""
        return columns * self.sample.weights[:, None]

    def whiten(self, columns: Floats, nuisance: Floats) -> Floats:
        """B @ columns, for a B with B'B = A that mixes no subjects."""
        return columns * np.sqrt(self.sample.weights)[:, None]

    def whiten_transposed(self, columns: Floats, nuisance: Floats) -> Floats:
        return self.whiten(columns, nuisance)

    @abstractmethod
    def linearize(self, columns: Floats, fit: Fit) -> tuple[Floats, Floats]:
        """The columns and residuals of the least-squares problem that the model is like near a fit.

        Its errors are independent, with the variance `working_variance` / weight_unit.
        """

    @abstractmethod
    def working_residuals(self, fit: Fit) -> Floats:
        """A column's gradient is its product with these, in the model's metric."""

    def cov_type(self, power: float, searched: bool) -> float | None:
        """The sandwich, if any, that backs up the model's standard errors.

        A search of many columns finds any whose outliers happen to meet those of the response. And the covariance of
        a subject's rows is never known to be right.
        """
        return power if searched or self.sample.subjects is not None else None

    def strata(self) -> list[Stratum]:
        """Those of the variances that columns could use up long before they use up the rows."""
        return []

    def subject_level(self, columns: Indices) -> Mask:
        """The columns that vary only as the random effects can, and so are informed by subjects alone."""
        return np.zeros(len(columns), dtype=bool)

    def level_df(self, columns: Indices) -> Floats:
        """A cap on the degrees of freedom of each column's test, where few levels of a factor inform it."""
        return np.full(len(columns), np.inf)

    @abstractmethod
    def conjugate_gap(self, fit: Fit, factor: float) -> float:
        """The loss's part of the duality gap, where the dual point is the residual times a factor."""

    @property
    def has_classes(self) -> bool:
        return False

    @cached_property
    def wider(self) -> "Likelihood | None":
        """A model with more variance parameters, if tests need one."""
        return None

    @property
    def few_clusters(self) -> bool:
        """Whether the columns could fit the data exactly, even if the rows outnumber them."""
        return False

    def attainable_gain(self, columns: Indices) -> float:
        """A bound on how far other columns could lower -2 llf from its value on these, if one is worth finding."""
        return np.inf

    def is_identified(self) -> bool:
        """Whether the sample can tell the variance parameters apart."""
        return self.sample.nobs > 1

    def can_fit_full_model(self, columns: Indices) -> bool:
        """Whether an ordinary fit on all these columns gives tests that are accurate and have power."""
        return len(columns) <= self.n_independent / 2

    @property
    def n_independent(self) -> int:
        """The rows, or the clusters that the model leaves out."""
        return self.sample.nobs if self.sample.clusters is None else int(self.sample.clusters.max()) + 1

    @property
    def information(self) -> float:
        """The rows, or a GLM's events if those are fewer."""
        return self.sample.nobs

    def screening_size(self) -> int:
        """How many columns chosen on other data are worth testing on this sample."""
        return max(1, int(self.n_independent / np.log(self.n_independent + 2)))

    def last_testable(self, supports: list[Indices]) -> Indices:
        """The last of a path's supports, none above `screening_size`, that leaves something to test with."""
        return supports[-1]

    @abstractmethod
    def loss(self) -> Loss:
        """A fresh loss for the solver."""

    def solve(self, solver: Solver, loss: Loss, lam: float, tolerance: float) -> tuple[bool, float]:
        """Run a solver of that loss. Return whether it converged, and the violation."""
        return solver.solve(lam, tolerance), solver.violation

    def nuisance(self, loss: Loss) -> Floats:
        """The loss's present variance parameters."""
        return np.empty(0)

    @abstractmethod
    def deviance(self, eta: Floats, nuisance: Floats) -> float: ...

    @abstractmethod
    def held_out_loss(self, eta: Floats, fit: Fit, training_nobs: int) -> float:
        """The mean loss of predictions from another sample's fit."""

    @abstractmethod
    def evaluate(self, eta: Floats, nuisance: Floats, df: float) -> tuple[Likelihoods, float]:
        """The likelihoods and the scale of a penalized fit with df degrees of freedom."""

    @abstractmethod
    def hessian_product(self, columns: Floats, eta: Floats, nuisance: Floats) -> Floats:
        """M @ columns, where X'MX/n is the solver's (expected) Hessian."""

    @abstractmethod
    def maximize(self, subspace: Subspace, start: Fit | None, reml: bool, tests: bool) -> Maximum: ...

    def pool(self, columns: Indices) -> ColumnPool:
        return ColumnPool(self.sample, columns, self.sample.y - self.sample.offset - self.shift)

    def estimate(
        self,
        columns: Indices,
        *,
        pool: ColumnPool | None = None,
        start: Fit | None = None,
        reml: bool = False,
        tests: bool = False,
    ) -> Estimate | None:
        """The unpenalized fit on sorted columns, with its uncertainty if `tests`. None if it is saturated.

        Tests pool multiple imputations of any gaps, unless the columns come from a given `pool`.
        """
        if len(columns) > 2 * self.sample.nobs:
            return None
        subspace = (pool or self.pool(columns)).span(columns)
        if self.is_saturated(subspace):
            return None
        found = self.maximize(subspace, start, reml, tests)
        coefficients = subspace.to_coefficients @ found.coordinates
        if self.sample.intercept:
            coefficients[0] += self.shift
        uncertainty = found.uncertainty and found.uncertainty.transformed(subspace.to_coefficients)
        separated = uncertainty is not None and uncertainty.runaway is not None
        converged = found.converged and not separated
        fit = Fit(
            0.0,
            columns,
            coefficients,
            found.nuisance,
            found.deviance,
            converged,
            found.violation,
            columns,
            separated,
        )
        single = Estimate(fit, ~subspace.kept, found.likelihoods, found.scale, reml, uncertainty)
        if not (tests and converged and pool is None and self.sample.rows_with_missing(columns).any()):
            return single
        samples, own = self.sample.imputations(columns, self.imputation_response(fit)), np.arange(len(columns))
        return pooled(single, [self.on(sample).estimate(own, reml=reml, tests=True) for sample in samples])

    def imputation_response(self, fit: Fit) -> Floats:
        """The response, on a scale on which the columns depend on it about linearly. NaN where it says nothing."""
        return self.sample.y - self.sample.offset

    def is_saturated(self, subspace: Subspace) -> bool:
        """Whether the columns leave nothing to estimate a variance from."""
        return subspace.rank >= self.sample.nobs

    def fits_most_rows(self, rank: int) -> bool:
        """Whether a fit with so many coefficients leaves most residuals at exactly 0."""
        return False

    def can_separate(self) -> bool:
        """Whether the likelihood may rise for ever along some direction."""
        return False

    def runs_away(self, nuisance: Floats) -> bool:
        """Whether a fit that failed here did so because a variance was growing without limit."""
        return False

    def diverging(self, columns: Indices) -> Indices:
        """Those of the columns whose unpenalized coefficients are infinite."""
        if not self.can_separate():
            return columns[:0]
        columns = np.union1d(columns, np.arange(int(self.sample.intercept)))
        estimate = self.estimate(columns, pool=self.pool(columns), tests=True)
        if estimate is None or estimate.uncertainty is None:
            return columns
        return columns[estimate.uncertainty.diverged]
