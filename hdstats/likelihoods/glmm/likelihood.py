"""Generalized linear mixed models."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg

from hdstats._core import EffectsFactor, Loss
from hdstats._core.laplace import Laplace, LaplaceLoss
from hdstats._core.quadrature import Quadrature
from hdstats._typing import Floats, Indices
from hdstats.covariance.base import INDEPENDENT
from hdstats.covariance.grouping import Grouping
from hdstats.covariance.posterior import Posterior
from hdstats.engine import Estimate, Fit, Likelihoods, Maximum, Method, Nuisance, QuasiNewton, Subspace, Uncertainty
from hdstats.families import Family
from hdstats.likelihoods.glm.likelihood import Generalized
from hdstats.likelihoods.glmm.objective import RUNAWAY_THETA, LaplaceObjective, can_integrate, point_counts
from hdstats.likelihoods.glmm.tests import GLMMTests
from hdstats.likelihoods.mixed import WithEffects


@dataclass(frozen=True)
class GeneralizedMixed(WithEffects, Generalized):
    """Laplace's approximation; or by the method "quadrature", so many `points` of that.

    None takes as many as each fit needs to converge, if the random effects allow quadrature at all.

    The deviance is twice Laplace's value. The metric is that of a linear mixed model whose rows all have the typical
    working weight: it moves with theta alone, and at theta = 0 it is the GLM's.
    """

    points: int | None = 1

    null_precision = 1e-8

    @property
    def tests(self) -> GLMMTests:
        return GLMMTests(self)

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
        return (self.sample.weight_unit * self.typical_curvature) ** 0.5

    @cached_property
    def plain(self) -> Generalized:
        """The same without random effects. It is separated by just the same columns."""
        return Generalized(replace(self.sample, covariance=INDEPENDENT), self.family, False, self.alpha)

    @cached_property
    def typical_curvature(self) -> float:
        return self.plain.typical_curvature

    @cached_property
    def _weights(self) -> Floats:
        return self.sample.precision * self.sample.freq_weights

    @property
    def has_own_variance(self) -> bool:
        return self.family.estimates_alpha or (self.family.is_binomial and self.sample.precision.max() <= 1)

    @property
    def few_clusters(self) -> bool:
        return self.sample.n_columns >= self.effects.subject_factor.n_levels

    def attainable_gain(self, columns: Indices) -> float:
        """No fit beats the saturated one."""
        null = self.estimate(columns)
        return np.inf if null is None else 2 * (self.saturated_llf(0.0) - null.likelihoods.criterion_llf)

    def is_identified(self) -> bool:
        return self.effects.is_identified(self.sample, self.has_own_variance) and self.determined() is None

    def determined(self) -> int | None:
        """A factor within whose levels the outcome is always 0, or always 1: its variance has no upper limit."""
        for position, grouping in enumerate(self.effects.groupings if self.family.is_binomial else ()):
            if not np.any(grouping.totals(self.sample.y) * grouping.totals(1 - self.sample.y)):
                return position
        return None

    def runs_away(self, nuisance: Nuisance) -> bool:
        """The columns and the random effects together then separate the outcomes."""
        return bool(np.abs(nuisance.theta).max() >= RUNAWAY_THETA)

    def diverging(self, columns: Indices) -> Indices:
        return self.plain.diverging(columns)

    def laplace(self, nuisance: Nuisance, shift: float = 0.0, points: int = 1) -> Laplace:
        sample, family, blocking = self.sample, self.family, self.effects.blocking
        rows = sample.y, self._weights, sample.offset + shift
        kind = Laplace if points == 1 else Quadrature
        return kind(blocking, *rows, family.name, family.link, nuisance.alpha, nuisance.theta)

    def solved(self, eta: Floats, nuisance: Nuisance) -> tuple[Laplace, float]:
        laplace = self.laplace(nuisance)
        return laplace, laplace.at(eta, nuisance.theta)[0]

    def loss(self) -> Loss:
        effects, optimizer = self.effects, QuasiNewton(self.effects.pattern, RUNAWAY_THETA, 1e-4)

        def retune(loss: LaplaceLoss, eta: Floats) -> tuple[bool, float]:
            before, laplace = loss.covariance.parameters, loss.laplace
            theta, found = optimizer.minimize(lambda at: laplace.at(eta, at), laplace.factor.parameters)
            loss.move_to(theta)
            loss.covariance.update(theta * self.theta_unit, self.sample.weights)
            return found, effects.retained(before, theta * self.theta_unit, self.sample.weights)

        laplace = self.laplace(Nuisance(effects.start, self.alpha), self.shift)
        return LaplaceLoss(laplace, effects.blocking, self.theta_unit, retune)

    def nuisance(self, loss: Loss) -> Nuisance:
        assert isinstance(loss, LaplaceLoss)
        return Nuisance(loss.laplace.factor.parameters, self.alpha)

    def deviance(self, eta: Floats, nuisance: Nuisance) -> float:
        return 2 * self.solved(eta, nuisance)[1]

    def posterior(self, eta: Floats, nuisance: Nuisance) -> Posterior:
        laplace = self.solved(eta, nuisance._replace(theta=self.cleaned(nuisance)[0]))[0]
        return Posterior(self.effects, laplace.factor, np.array(laplace.modes))

    def metric(self, nuisance: Nuisance) -> EffectsFactor:
        return EffectsFactor(self.effects.blocking, nuisance.theta * self.theta_unit, self.sample.weights)

    def hessian_product(self, columns: Floats, eta: Floats, nuisance: Nuisance) -> Floats:
        return self.solved(eta, nuisance)[0].factor.solve(columns) / self.sample.weight_unit

    def conjugate_gap(self, fit: Fit, factor: float) -> float:
        """Laplace's value need not be convex."""
        return np.nan

    def saturated_llf(self, alpha: float) -> float:
        return self._count_likelihood(self.sample.y, 1 - self.sample.y, alpha)

    @cached_property
    def overdispersed_model(self) -> "GeneralizedMixed | None":
        """The model that lets counts vary more: the negative binomial, or for trials a random effect for each row."""
        n, groupings = self.sample.n_rows, self.effects.groupings
        if self.family.estimates_alpha or not self.may_overdisperse or any(each.n_levels == n for each in groupings):
            return None
        if self.family.is_count:
            return replace(self, family=Family("negative_binomial"))
        rows = Grouping.build(np.arange(n), np.ones((n, 1)), [[0]], "diagonal")
        sample = replace(self.sample, covariance=replace(self.effects, groupings=(*groupings, rows)))
        return replace(self, sample=sample, overdispersion=False, points=1)

    def _judge(self, objective: LaplaceObjective, x: Floats) -> tuple[Likelihoods, float, Floats]:
        """The likelihoods at a point; and how far overdispersion raises a typical row's variance, and each's.

        The `overdispersed_model` is fitted in the same basis, if a little excess variance raises the likelihood.
        """
        model, llf, nuisance = self.overdispersed_model, -objective(x)[0], objective.nuisance(x)
        count = self.effects.n_parameters + self.family.estimates_alpha
        plain = Likelihoods(llf, llf, count), 1.0, np.ones(self.sample.n_rows)
        if model is None or not np.isfinite(llf):
            return plain
        information = np.array(objective.laplace.information)
        mu = self.family.mean(np.array(objective.laplace.predictor))
        nuisance = nuisance if self.family.is_count else nuisance._replace(theta=np.append(nuisance.theta, 0))
        points = objective.points if self.family.is_count else 1
        other = LaplaceObjective(model, objective.basis, objective.offset, nuisance, points)
        start, least = other.point(x[: objective.k], nuisance), nuisance.alpha**0.5
        narrow, wide = (other(np.append(start[:-1], least + step))[0] for step in (0, 0.1 / information.max() ** 0.5))
        if wide >= narrow:
            return plain
        found = other.minimize(np.append(start[:-1], least + 0.3), 1e-4)[0]
        variance, overdispersed_llf = found[-1] ** 2, max(-other(found)[0], llf)
        if self.family.is_count:
            excess = np.maximum(self._excess(mu, nuisance.alpha, variance), 1)
        else:
            excess = np.maximum(1 + variance * information / self.sample.freq_weights, 1)
        return Likelihoods(llf, overdispersed_llf, count + 1), float(np.average(excess, weights=information)), excess

    def evaluate(self, eta: Floats, nuisance: Nuisance, df: float) -> tuple[Likelihoods, float]:
        objective = LaplaceObjective(self, np.empty((len(eta), 0), order="F"), eta, nuisance)
        return self._judge(objective, objective.point(np.empty(0), nuisance))[:2]

    def objective_at(self, estimate: Estimate) -> tuple[LaplaceObjective, Floats]:
        """That of a final fit, in an orthonormal basis of its columns, and the point where it is least."""
        return self._around(estimate.fit, self.span(estimate.fit.columns).basis)

    def _around(self, fit: Fit, X: Floats) -> tuple[LaplaceObjective, Floats]:
        """The objective in changes to the coefficients of X, and the fit's own point."""
        objective = LaplaceObjective(self, np.asfortranarray(X), self.sample.eta(fit), fit.nuisance, self._first_points)
        x = objective.point(np.zeros(X.shape[1]), fit.nuisance)
        if self.uses_quadrature and self.points is None:
            objective.refine(x)
        return objective, x

    def variance_errors(self, estimate: Estimate) -> tuple[Floats, Floats]:
        """For a final fit: the regression of theta's error on the coefficients', and the covariance of what is left."""
        assert estimate.uncertainty is not None
        fit, free = estimate.fit, np.isfinite(estimate.uncertainty.standard_errors)
        objective, x = self._around(fit, self.sample.gather(fit.columns[free]))
        regression = np.zeros((objective.d, len(free)))
        regression[:, free], covariance = objective.variance_errors(x)
        return regression, covariance

    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        """Directions that separate the outcomes stay where the model without random effects leaves them."""
        sample, basis, runaway = self.sample, subspace.basis, None
        nuisance, axes = Nuisance(self.effects.start, self.family.alpha or 0.0), np.eye(subspace.rank)
        if start is not None and start.converged and not tests:
            coordinates, nuisance = subspace.coordinates(sample.eta(start) - self.shift, sample.weights), start.nuisance
        else:
            family = replace(self.family, alpha=0.0) if self.family.estimates_alpha else self.family
            first = replace(self.plain, family=family).maximize(subspace, None, "ml", True)
            assert first.uncertainty is not None
            coordinates, runaway = first.coordinates, first.uncertainty.runaway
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
        likelihoods, scale, excess = self._judge(objective, x)
        value, uncertainty = self.saturated_llf(nuisance.alpha) - likelihoods.llf, None
        converged = converged and not self.runs_away(nuisance)
        if tests:
            covariance = objective.covariance(x, excess) if converged else np.full((k, k), np.nan)
            uncertainty = Uncertainty(axes @ covariance @ axes.T, np.inf, runaway=runaway)
        violation = float(np.abs(gradient[:k]).max(initial=0) / self._weights.sum())
        return Maximum(held + axes @ x[:k], nuisance, 2 * value, likelihoods, scale, converged, violation, uncertainty)
