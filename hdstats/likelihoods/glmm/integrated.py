"""Models whose random effects are integrated out numerically, whatever the law of their rows."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import scipy.linalg

from hdstats._core import EffectsFactor, Loss
from hdstats._core.laplace import Laplace, LaplaceLoss
from hdstats._core.quadrature import Quadrature
from hdstats._core.rows import Rows
from hdstats._typing import Floats, Indices
from hdstats.covariance.posterior import Posterior
from hdstats.engine import (
    Estimate,
    Fit,
    Likelihood,
    Likelihoods,
    Maximum,
    Method,
    Nuisance,
    QuasiNewton,
    Subspace,
    Uncertainty,
)
from hdstats.likelihoods.glmm.objective import RUNAWAY_THETA, LaplaceObjective, can_integrate, point_counts, widened
from hdstats.likelihoods.mixed import WithEffects


@dataclass(frozen=True)
class Integrated(WithEffects):
    """Laplace's approximation; or by the method "quadrature", so many `points` of that.

    None takes as many as each fit needs to converge, if the random effects allow quadrature at all.

    The deviance is twice Laplace's value, times any dispersion. The metric is that of a linear mixed model whose rows
    all have the typical working weight: it moves with the variances alone, and at theta = 0 it is the `plain` model's.
    """

    points: int | None = field(default=1, kw_only=True)

    null_precision = 1e-8

    # What a kind of row supplies

    @property
    @abstractmethod
    def plain(self) -> Likelihood:
        """The same without random effects. It is separated by just the same columns."""

    @abstractmethod
    def rows(self, nuisance: Nuisance, offset: Floats) -> Rows: ...

    @abstractmethod
    def move(self, rows: Rows, nuisance: Nuisance) -> None:
        """Give the rows these values of any parameters that are estimated."""

    @property
    @abstractmethod
    def first_nuisance(self) -> Nuisance:
        """Where a path starts."""

    @abstractmethod
    def first_fit(self, subspace: Subspace) -> Maximum:
        """The fit without random effects, with its uncertainty, and with a start for the nuisance parameters."""

    @abstractmethod
    def pack(self, nuisance: Nuisance) -> Floats:
        """theta, then any parameters of the rows that are estimated, on a scale without bounds."""

    @abstractmethod
    def unpack(self, parameters: Floats) -> Nuisance: ...

    @abstractmethod
    def negative_llf(self, laplace: Laplace, eta: Floats, parameters: Floats) -> tuple[float, Floats]:
        """With its gradient in the packed parameters. `laplace` is left at this point."""

    @abstractmethod
    def saturated_llf(self, nuisance: Nuisance) -> float: ...

    def dispersion(self, nuisance: Nuisance) -> float:
        return 1.0

    def expected_information(self, laplace: Laplace, nuisance: Nuisance) -> tuple[EffectsFactor, Floats]:
        """Each row's at the modes, after the factor that has those weights."""
        return laplace.factor, np.asarray(laplace.rows.information)

    def judge(self, objective: LaplaceObjective, x: Floats) -> tuple[Likelihoods, float, Floats]:
        """The likelihoods and the scale at a point, and how far overdispersion raises each row's variance."""
        llf, scale = -objective(x)[0], self.dispersion(objective.nuisance(x))
        return Likelihoods(llf, llf, len(x) - objective.k), scale, np.ones(self.sample.n_rows)

    # What follows from that

    @property
    def best_method(self) -> Method:
        return "quadrature" if self.uses_quadrature else "ml"

    @property
    def uses_quadrature(self) -> bool:
        """Whether final fits do. Their likelihoods cannot then be compared with those of other fits."""
        return self.points != 1 and can_integrate(self.effects)

    @property
    def _first_points(self) -> int:
        return (self.points or point_counts(self.effects)[0]) if self.uses_quadrature else 1

    @cached_property
    def theta_unit(self) -> float:
        """At dispersion 1."""
        return (self.sample.weight_unit * self.typical_curvature) ** 0.5

    def _stretch(self, nuisance: Nuisance) -> float:
        return self.theta_unit / self.dispersion(nuisance) ** 0.5

    def cleaned(self, nuisance: Nuisance) -> tuple[Floats, list[bool]]:
        return self.effects.cleaned(nuisance.theta, self._stretch(nuisance))

    @cached_property
    def typical_curvature(self) -> float:
        return self.plain.typical_curvature

    @cached_property
    def row_weights(self) -> Floats:
        return self.sample.precision * self.sample.freq_weights

    @property
    def few_clusters(self) -> bool:
        return self.sample.n_columns >= self.effects.subject_factor.n_levels

    def attainable_gain(self, columns: Indices) -> float:
        """No fit beats the saturated one."""
        null = self.estimate(columns)
        return np.inf if null is None else 2 * (self.saturated_llf(Nuisance()) - null.likelihoods.criterion_llf)

    def is_identified(self) -> bool:
        return self.effects.is_identified(self.sample, self.has_own_variance) and self.determined() is None

    def determined(self) -> int | None:
        """A factor within whose levels the outcome never varies, if that leaves its variance no upper limit."""
        return None

    def runs_away(self, nuisance: Nuisance) -> bool:
        """The columns and the random effects together then separate the outcomes."""
        return bool(np.abs(nuisance.theta).max() >= RUNAWAY_THETA)

    def diverging(self, columns: Indices) -> Indices:
        return self.plain.diverging(columns)

    def laplace(self, nuisance: Nuisance, shift: float = 0.0, points: int = 1) -> Laplace:
        kind = Laplace if points == 1 else Quadrature
        return kind(self.effects.blocking, self.rows(nuisance, self.sample.offset + shift), nuisance.theta)

    def _centred(self, values: Floats) -> Floats:
        """Thresholds are relative to the mean of eta."""
        sample = self.sample
        return values - sample.weights @ values / sample.n_rows if sample.response.absorbs_intercept else values

    def solved(self, eta: Floats, nuisance: Nuisance) -> tuple[Laplace, float]:
        laplace = self.laplace(nuisance)
        return laplace, laplace.at(self._centred(eta), nuisance.theta)[0]

    def scored(self, eta: Floats, nuisance: Nuisance) -> Laplace:
        """With the residuals that tests use."""
        return self.solved(eta, nuisance)[0]

    def loss(self) -> Loss:
        effects, weights, first = self.effects, self.sample.weights, self.pack(self.first_nuisance)
        optimizer = QuasiNewton(widened(effects.pattern, len(first)), RUNAWAY_THETA, 1e-4)

        def retune(loss: LaplaceLoss, eta: Floats) -> tuple[bool, float]:
            before, objective = loss.covariance.parameters, partial(self.negative_llf, loss.laplace, eta)
            loss.parameters, found = optimizer.minimize(objective, loss.parameters)
            nuisance = self.unpack(loss.parameters)
            self.move(loss.laplace.rows, nuisance)
            loss.move_to(nuisance.theta)
            loss.covariance.update(nuisance.theta * self._stretch(nuisance), weights)
            return found, effects.retained(before, loss.covariance.parameters, weights)

        laplace = self.laplace(self.first_nuisance, self.shift)
        return LaplaceLoss(laplace, effects.blocking, self._stretch(self.first_nuisance), retune, first)

    def nuisance(self, loss: Loss) -> Nuisance:
        assert isinstance(loss, LaplaceLoss)
        return self.unpack(loss.parameters)

    def deviance(self, eta: Floats, nuisance: Nuisance) -> float:
        return 2 * self.solved(eta, nuisance)[1] * self.dispersion(nuisance)

    def posterior(self, eta: Floats, nuisance: Nuisance) -> Posterior:
        laplace = self.solved(eta, nuisance._replace(theta=self.cleaned(nuisance)[0]))[0]
        return Posterior(self.effects, laplace.factor, np.array(laplace.modes))

    def metric(self, nuisance: Nuisance) -> EffectsFactor:
        return EffectsFactor(self.effects.blocking, nuisance.theta * self._stretch(nuisance), self.sample.weights)

    def hessian_product(self, columns: Floats, eta: Floats, nuisance: Nuisance) -> Floats:
        laplace = self.solved(eta, nuisance)[0]
        return self.expected_information(laplace, nuisance)[0].solve(columns) / laplace.rows.unit

    def conjugate_gap(self, fit: Fit, factor: float) -> float:
        """Laplace's value need not be convex."""
        return np.nan

    def evaluate(self, eta: Floats, nuisance: Nuisance, df: float) -> tuple[Likelihoods, float]:
        objective = LaplaceObjective(self, np.empty((len(eta), 0), order="F"), self._centred(eta), nuisance)
        return self.judge(objective, objective.point(np.empty(0), nuisance))[:2]

    def objective_at(self, estimate: Estimate) -> tuple[LaplaceObjective, Floats]:
        """That of a final fit, in an orthonormal basis of its columns, and the point where it is least."""
        return self.around(estimate.fit, self.span(estimate.fit.columns).basis)

    def around(self, fit: Fit, X: Floats) -> tuple[LaplaceObjective, Floats]:
        """The objective in changes to the coefficients of X, and the fit's own point."""
        X, eta = np.asfortranarray(self._centred(X)), self._centred(self.sample.eta(fit))
        objective = LaplaceObjective(self, X, eta, fit.nuisance, self._first_points)
        x = objective.point(np.zeros(X.shape[1]), fit.nuisance)
        if self.uses_quadrature and self.points is None:
            objective.refine(x)
        return objective, x

    def variance_errors(self, estimate: Estimate) -> tuple[Floats, Floats]:
        """For a final fit: the regression of the packed parameters' errors on the coefficients', and the covariance
        of what is left.
        """
        assert estimate.uncertainty is not None
        fit, free = estimate.fit, np.isfinite(estimate.uncertainty.standard_errors)
        objective, x = self.around(fit, self.sample.gather(fit.columns[free]))
        regression = np.zeros((len(x) - objective.k, len(free)))
        regression[:, free], covariance = objective.variance_errors(x)
        return regression, covariance

    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        """Directions that separate the outcomes stay where the model without random effects leaves them."""
        sample, basis, runaway, axes = self.sample, subspace.basis, None, np.eye(subspace.rank)
        if start is not None and start.converged and not tests:
            coordinates, nuisance = subspace.coordinates(sample.eta(start) - self.shift, sample.weights), start.nuisance
        else:
            first = self.first_fit(subspace)
            assert first.uncertainty is not None
            coordinates, nuisance, runaway = first.coordinates, first.nuisance, first.uncertainty.runaway
            axes = axes if runaway is None else scipy.linalg.null_space(runaway.T)
        held = coordinates - axes @ (coordinates @ axes)
        points, precision = self._first_points if method == "quadrature" else 1, 1e-6 if tests else 1e-4
        objective = LaplaceObjective(self, np.asfortranarray(basis @ axes), basis @ held + self.shift, nuisance, points)
        x = objective.point(coordinates @ axes, nuisance._replace(alpha=nuisance.alpha or 0.1))
        if points > 1 and self.points is None:
            x, converged = objective.minimize_integral(x, precision)
        else:
            x, converged = objective.minimize(x, precision)
        k, nuisance, gradient = axes.shape[1], objective.nuisance(x), objective(x)[1]
        violation = float(np.abs(gradient[:k]).max(initial=0) / (sample.n_rows * objective.laplace.rows.unit))
        likelihoods, scale, excess = self.judge(objective, x)
        deviance, uncertainty = 2 * (self.saturated_llf(nuisance) - likelihoods.llf) * self.dispersion(nuisance), None
        converged = converged and not self.runs_away(nuisance)
        if tests:
            covariance = objective.covariance(x, excess) if converged else np.full((k, k), np.nan)
            uncertainty = Uncertainty(axes @ covariance @ axes.T, np.inf, runaway=runaway)
        return Maximum(held + axes @ x[:k], nuisance, deviance, likelihoods, scale, converged, violation, uncertainty)
