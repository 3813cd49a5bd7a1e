"""What a fit leaves behind."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from hdstats._typing import Floats, Indices, Mask

Method = Literal["ml", "reml", "quadrature"]  # in a generalized mixed model, "ml" is by Laplace's approximation


class Nuisance(NamedTuple):
    """The parameters other than coefficients. A model leaves those that it lacks at their defaults."""

    theta: Floats = np.empty(0)  # of the rows' covariance
    alpha: float = 0.0  # a negative binomial's
    scale: float = np.nan  # a robust loss's


@dataclass(frozen=True)
class Sorting:
    """The clusters of a sorted penalty's solution, and the parts of its duality gap that the solver knows."""

    sequence: Floats
    columns: Indices
    ranks: Indices  # of each column's cluster: 1 for the smallest magnitude
    magnitudes: Floats  # of the clusters, largest first
    dual_factor: float  # the residual times this is dual feasible
    slackness: float  # the penalty, less the product of the coefficients with that residual's gradient

    @property
    def n_clusters(self) -> int:
        return len(self.magnitudes)

    def n_tied(self, groups: Indices | None) -> int:
        """How many degrees of freedom the ties remove."""
        return len(self.columns if groups is None else np.unique(groups[self.columns])) - self.n_clusters


@dataclass(frozen=True)
class Fit:
    """Coefficients in the data's own units. Columns that are not listed have coefficient 0."""

    lam: float
    columns: Indices
    coefficients: Floats
    nuisance: Nuisance
    deviance: float  # for a linear or mixed model, the (generalized) residual sum of squares
    converged: bool
    violation: float
    unshrunk: Indices  # the columns that the penalty does not shrink
    separated: bool = False  # some coefficients are on their way to infinity
    sorting: Sorting | None = None
    reweighting: tuple[Indices, Floats] | None = None  # the columns of an adaptive stage, and their weights
    firth: bool = False  # the coefficients are Firth's, since the likelihood has no finite maximum

    def dense(self, n_columns: int) -> Floats:
        """The coefficients of all columns."""
        coefficients = np.zeros(n_columns)
        coefficients[self.columns] = self.coefficients
        return coefficients


@dataclass(frozen=True)
class Likelihoods:
    llf: float
    criterion_llf: float  # what criteria use: never restricted, and allowing for overdispersion
    n_nuisance: int  # parameters other than coefficients
    n_events: float | None = None  # if criteria count these, and not the rows


@dataclass(frozen=True)
class Uncertainty:
    """The covariance V of estimates, and how well V itself is known.

    Without `sensitivities` every contrast has `df` degrees of freedom. With them, an estimate of c'Vc has
    variance sum of (c'S c)^2 over those matrices S, which gives Satterthwaite's degrees of freedom.
    """

    covariance: Floats
    df: float
    sensitivities: Floats | None = None
    runaway: Floats | None = None  # columns: the directions in which the estimate diverges
    scale: float = np.nan  # the error variance to which a linear model's V is proportional
    shortfall: Floats | None = None  # what V lacks because the rows' covariance has many estimated parameters

    def transformed(self, T: Floats) -> "Uncertainty":
        """That of T times the estimates."""
        lengths = np.linalg.norm(T, axis=1, keepdims=True)
        sensitivities = None if self.sensitivities is None else T @ self.sensitivities @ T.T
        runaway = None if self.runaway is None else T @ self.runaway / np.where(lengths > 0, lengths, 1)
        shortfall = None if self.shortfall is None else T @ self.shortfall @ T.T
        return Uncertainty(T @ self.covariance @ T.T, self.df, sensitivities, runaway, self.scale, shortfall)

    @property
    def diverged(self) -> Mask:
        if self.runaway is None:
            return np.zeros(len(self.covariance), dtype=bool)
        return np.linalg.norm(self.runaway, axis=1) > 1e-4

    @property
    def standard_errors(self) -> Floats:
        """NaN for an aliased or diverged estimate."""
        variances = np.diag(self.covariance)
        return np.sqrt(np.where((variances > 0) & ~self.diverged, variances, np.nan))

    def degrees_of_freedom(self, contrasts: Floats) -> Floats:
        if self.sensitivities is None:
            return np.full(len(contrasts), self.df)
        variances = np.sum(contrasts @ self.covariance * contrasts, axis=1)
        variances = np.where(variances > 0, variances, np.nan)
        relative = np.sum(contrasts @ self.sensitivities * contrasts, axis=2) / variances
        return 2 / np.sum(relative**2, axis=0)


@dataclass(frozen=True)
class Estimate:
    """An unpenalized fit. Its `fit` lists every column asked for, with 0 for the aliased ones."""

    fit: Fit
    aliased: Mask
    likelihoods: Likelihoods
    scale: float
    method: Method
    uncertainty: Uncertainty | None
    pooled: int = 0  # how many imputations it combines

    def at_scale(self, scale: float) -> "Estimate":
        """A linear model's, if its error variance is known."""
        assert self.uncertainty is not None
        if self.pooled:
            raise ValueError("A known sigma cannot be combined with imputed predictors, whose errors add to it.")
        covariance = self.uncertainty.covariance * (scale / self.uncertainty.scale)
        df = self.uncertainty.df if scale == self.scale else np.inf
        return replace(self, scale=scale, uncertainty=Uncertainty(covariance, df, scale=scale))

    @property
    def rank(self) -> int:
        return len(self.aliased) - int(self.aliased.sum())
