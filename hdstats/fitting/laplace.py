"""Generalized linear mixed models. Their nuisance parameters are the negative binomial's alpha, else 0, and theta."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg

from hdstats._core.effects import EffectsFactor
from hdstats._core.glm import inverse_link
from hdstats._core.laplace import Laplace, LaplaceLoss
from hdstats._core.loss import Loss
from hdstats._typing import Floats, Indices
from hdstats.fitting import dispersion
from hdstats.fitting.effects import Posterior, WithEffects
from hdstats.fitting.generalized import Generalized
from hdstats.fitting.likelihood import Maximum
from hdstats.fitting.quadrature import integrate
from hdstats.fitting.quasi_newton import QuasiNewton, differenced
from hdstats.fitting.records import Estimate, Fit, Likelihoods, Uncertainty
from hdstats.fitting.subspace import Subspace

LINKS = {"binomial": ("logit", "probit", "cloglog"), "poisson": ("log",), "negative_binomial": ("log",)}

# On the link's scale, where it leaves the rows no chance of their own. Laplace's value may still have a minimum
# beyond, but as an artefact.
_RUNAWAY_THETA = 20


@dataclass(frozen=True)
class GeneralizedMixed(WithEffects, Generalized):
    """Laplace's approximation; or for final fits, those asked for with `reml`, quadrature on so many `points`.

    The deviance is twice Laplace's value. The metric is that of a linear mixed model whose rows all have the typical
    working weight: it moves with theta alone, and at theta = 0 it is the GLM's.
    """

    points: int = 1

    null_precision = 1e-8

    @cached_property
    def theta_unit(self) -> float:
        return (self.sample.weight_unit * self.typical_curvature) ** 0.5

    @cached_property
    def plain(self) -> Generalized:
        """The same without random effects. It is separated by just the same columns."""
        return Generalized(replace(self.sample, random=None), self.family, False, self.alpha)

    @cached_property
    def typical_curvature(self) -> float:
        return self.plain.typical_curvature

    @cached_property
    def _weights(self) -> Floats:
        return self.sample.precision * self.sample.repeats

    @property
    def has_own_variance(self) -> bool:
        return self.family.estimates_alpha or (self.has_classes and self.sample.precision.max() <= 1)

    @property
    def is_scarce(self) -> bool:
        return self.sample.n_columns >= self.structure.subjects.n_levels

    def attainable_gain(self, columns: Indices) -> float:
        """No fit beats the saturated one."""
        null = self.estimate(columns)
        return np.inf if null is None else 2 * (self._saturated_llf(0.0) - null.likelihoods.criterion_llf)

    def is_identified(self) -> bool:
        return super().is_identified() and self.determined() is None

    def determined(self) -> int | None:
        """A factor within whose levels the outcome is always 0, or always 1: its variance has no upper limit."""
        for position, grouping in enumerate(self.structure.groupings if self.has_classes else ()):
            if not np.any(grouping.totals(self.sample.y) * grouping.totals(1 - self.sample.y)):
                return position
        return None

    def runs_away(self, nuisance: Floats) -> bool:
        """The columns and the random effects together then separate the outcomes."""
        return bool(np.abs(nuisance[1:]).max() >= _RUNAWAY_THETA)

    def diverging(self, columns: Indices) -> Indices:
        return self.plain.diverging(columns)

    def _laplace(self, nuisance: Floats, shift: float = 0.0) -> Laplace:
        sample, family, blocking = self.sample, self.family, self.structure.blocking
        return Laplace(
            blocking,
            sample.y,
            self._weights,
            sample.offset + shift,
            family.name,
            family.link,
            nuisance[0],
            nuisance[1:],
        )

    def _solved(self, eta: Floats, nuisance: Floats) -> tuple[Laplace, float]:
        laplace = self._laplace(nuisance)
        return laplace, laplace.at(eta, nuisance[1:])[0]

    def _at(self, fit: Fit) -> Laplace:
        return self._solved(self.sample.combine(fit.columns, fit.coefficients), fit.nuisance)[0]

    def loss(self) -> Loss:
        structure, optimizer = self.structure, QuasiNewton(self.structure.pattern, _RUNAWAY_THETA, 1e-4)

        def retune(loss: LaplaceLoss, eta: Floats) -> tuple[bool, float]:
            before, laplace = loss.covariance.parameters, loss.laplace
            theta, found = optimizer.minimize(lambda at: laplace.at(eta, at), laplace.factor.parameters)
            loss.move_to(theta)
            loss.covariance.update(theta * self.theta_unit, self.sample.weights)
            return found, structure.retained(before, theta * self.theta_unit, self.sample.weights)

        laplace = self._laplace(np.append(self.alpha, structure.start), self.shift)
        return LaplaceLoss(laplace, structure.blocking, self.theta_unit, retune)

    def nuisance(self, loss: Loss) -> Floats:
        assert isinstance(loss, LaplaceLoss)
        return np.append(self.alpha, loss.laplace.factor.parameters)

    def deviance(self, eta: Floats, nuisance: Floats) -> float:
        return 2 * self._solved(eta, nuisance)[1]

    def posterior(self, eta: Floats, nuisance: Floats) -> Posterior:
        laplace = self._solved(eta, np.append(nuisance[0], self.cleaned(nuisance)[0]))[0]
        return Posterior(self.structure, laplace.factor, np.array(laplace.modes))

    def _metric(self, nuisance: Floats) -> EffectsFactor:
        return EffectsFactor(self.structure.blocking, nuisance[1:] * self.theta_unit, self.sample.weights)

    def metric(self, columns: Floats, nuisance: Floats) -> Floats:
        return self._metric(nuisance).solve(np.asfortranarray(columns))

    def whiten(self, columns: Floats, nuisance: Floats) -> Floats:
        return self._metric(nuisance).whiten(columns)

    def whiten_transposed(self, columns: Floats, nuisance: Floats) -> Floats:
        return self._metric(nuisance).whiten_transposed(columns)

    def curve(self, columns: Floats, eta: Floats, nuisance: Floats) -> Floats:
        return self._solved(eta, nuisance)[0].factor.solve(np.asfortranarray(columns)) / self.sample.weight_unit

    def mean_working_weight(self, fit: Fit) -> float:
        """The curvature over the metric: the larger of that within subjects and that between them."""
        laplace, ones = self._at(fit), np.ones((self.sample.n_rows, 1))
        between = laplace.factor.solve(ones).sum() / self.metric(ones, fit.nuisance).sum()
        return float(max(np.mean(laplace.information), between)) / self.sample.weight_unit

    def gradient_dispersion(self, estimate: Estimate, fit: Fit) -> float:
        return max(estimate.scale, self._wider_law(self._at(fit), fit.nuisance[0])[1])

    def conjugate_gap(self, fit: Fit, factor: float) -> float:
        """Laplace's value need not be convex."""
        return np.nan

    def working_residuals(self, fit: Fit) -> Floats:
        residual = np.array(self._at(fit).residual) / self.sample.weight_unit
        return residual / self.sample.weights + self._metric(fit.nuisance).between(residual)

    def linearize(self, columns: Floats, fit: Fit) -> tuple[Floats, Floats]:
        laplace = self._at(fit)
        residual = np.array(laplace.residual)
        working = residual / np.maximum(laplace.information, 1e-300) + laplace.factor.between(residual)
        whitened = laplace.factor.whiten(np.column_stack([columns, working])) / self.sample.weight_unit**0.5
        return whitened[:, :-1], whitened[:, -1]

    def bias(self, estimate: Estimate) -> Floats:
        return np.zeros(len(estimate.fit.columns))

    def likelihood_ratio(self, null: Estimate, full: Estimate) -> float:
        """The variances are estimated in both: held at the larger model's, they would make it Wald's statistic."""
        gain = full.likelihoods.llf - null.likelihoods.llf
        if self._may_overdisperse:
            gain = min(gain, full.likelihoods.criterion_llf - null.likelihoods.criterion_llf)
        return (
            2 * max(gain, 0) * self._bartlett_factor(full.fit.columns, np.setdiff1d(full.fit.columns, null.fit.columns))
        )

    def _bartlett_factor(self, columns: Indices, tested: Indices) -> float:
        """Maximum likelihood understates a variance by the share of its m levels that k columns take up.

        (m - k - 1/2) / m corrects a linear model's ratio for that. The levels are those of the coarsest factor within
        which the tested column is constant, or else the rows.
        """
        X, own = self.sample.gather(columns), np.isin(columns, tested)
        counts = [(self.sample.nobs, len(columns))]
        for grouping in self.structure.groupings:
            constant = (X[np.unique(grouping.codes, return_index=True)[1]][grouping.codes] == X).all(axis=0)
            counts += [(grouping.n_levels, int(constant.sum()))] * int(constant[own].all())
        m, k = min(counts)
        return max(m - k - 0.5, 0) / m

    def _saturated_llf(self, alpha: float) -> float:
        return self._count_likelihood(self.sample.y, 1 - self.sample.y, alpha)

    def _wider_law(self, laplace: Laplace, alpha: float) -> tuple[float, float, Floats]:
        """With the modes held, the best negative binomial or beta-binomial: its gain in likelihood, and by what factor
        it raises the variance of a typical row, and of each.
        """
        sample = self.sample
        if self.family.estimates_alpha or not self._may_overdisperse:
            return 0.0, 1.0, np.ones(sample.n_rows)
        mu, rest, _ = inverse_link(self.family.link, np.asarray(laplace.predictor))
        theta, information = laplace.factor.parameters, np.array(laplace.information)
        factor = EffectsFactor(self.structure.blocking, theta, information)

        def log_likelihood(wider: float) -> float:
            factor.update(theta, information / self._excess(mu, alpha, wider))
            return self._count_likelihood(mu, rest, wider) - factor.log_determinant / 2

        wider = max(dispersion.best_alpha(log_likelihood, self._least_alpha), alpha)
        excess = self._excess(mu, alpha, wider)
        return (
            max(log_likelihood(wider) - log_likelihood(alpha), 0),
            float(np.average(excess, weights=information)),
            excess,
        )

    def _judge(self, laplace: Laplace, value: float, nuisance: Floats) -> tuple[Likelihoods, float, Floats]:
        """The likelihoods, the dispersion, and each row's excess variance."""
        llf = self._saturated_llf(nuisance[0]) - value
        gain, scale, excess = self._wider_law(laplace, nuisance[0]) if np.isfinite(value) else (0, 1.0, np.ones(1))
        count = self.structure.n_parameters + int(self.family.estimates_alpha or gain > 0)
        return Likelihoods(llf, llf + gain, count), scale, excess

    def evaluate(self, eta: Floats, nuisance: Floats, df: float) -> tuple[Likelihoods, float]:
        return self._judge(*self._solved(eta, nuisance), nuisance)[:2]

    def maximize(self, subspace: Subspace, start: Fit | None, reml: bool, tests: bool) -> Maximum:
        """Directions that separate the outcomes stay where the model without random effects leaves them."""
        sample, basis, runaway = self.sample, subspace.basis, None
        nuisance, axes = np.append(self.family.alpha or 0.0, self.structure.start), np.eye(subspace.rank)
        if start is not None and start.converged and not tests:
            eta = sample.combine(start.columns, start.coefficients)
            coordinates, nuisance = subspace.coordinates(eta - self.shift, sample.weights), start.nuisance
        else:
            plain = replace(
                self.plain, family=replace(self.family, alpha=0.0) if self.family.estimates_alpha else self.family
            )
            first = plain.maximize(subspace, None, False, True)
            assert first.uncertainty is not None
            coordinates, runaway = first.coordinates, first.uncertainty.runaway
            axes = axes if runaway is None else scipy.linalg.null_space(runaway.T)
        held = coordinates - axes @ (coordinates @ axes)
        surface = _Surface(self, np.asfortranarray(basis @ axes), basis @ held + self.shift, nuisance)
        x, converged = surface.minimize(surface.point(coordinates @ axes, nuisance), 1, 1e-6 if tests else 1e-4)
        if reml and self.points > 1:
            x, converged = surface.minimize(x, self.points, 1e-6)
        value, gradient = surface(x)
        k, nuisance = axes.shape[1], surface.nuisance(x)
        value, converged = value + self._saturated_llf(nuisance[0]), converged and not self.runs_away(nuisance)
        laplace = self._solved(surface.basis @ x[:k] + surface.offset, nuisance)[0]
        likelihoods, scale, excess = self._judge(laplace, value, nuisance)
        uncertainty = None
        if tests:
            covariance = surface.covariance(x, laplace, excess) if converged else np.full((k, k), np.nan)
            uncertainty = Uncertainty(axes @ covariance @ axes.T, np.inf, runaway=runaway)
        violation = float(np.abs(gradient[:k]).max(initial=0) / self._weights.sum())
        return Maximum(held + axes @ x[:k], nuisance, 2 * value, likelihoods, scale, converged, violation, uncertainty)


class _Surface:
    """The negative log-likelihood at x: coordinates in a basis, then theta, then the root of any alpha to estimate."""

    def __init__(self, model: GeneralizedMixed, basis: Floats, offset: Floats, nuisance: Floats) -> None:
        self.model, self.basis, self.offset, self.points = model, basis, offset, 1
        self.laplace, self.k, self.alpha = model._laplace(nuisance), basis.shape[1], float(nuisance[0])
        self.free_alpha, self.d = model.family.estimates_alpha, model.structure.n_parameters
        self.saturated = model._saturated_llf(self.alpha)

    def point(self, coordinates: Floats, nuisance: Floats) -> Floats:
        return np.concatenate([coordinates, nuisance[1:], [nuisance[0] ** 0.5 or 0.3] * self.free_alpha])

    def nuisance(self, x: Floats) -> Floats:
        return np.append(x[-1] ** 2 if self.free_alpha else self.alpha, x[self.k : self.k + self.d])

    def minimize(self, x: Floats, points: int, precision: float) -> tuple[Floats, bool]:
        self.points, pattern = points, self.model.structure.pattern
        if self.free_alpha:
            pattern = np.pad(pattern, (0, 1), constant_values=-1)
            pattern[-1, -1] = self.d
        optimizer = QuasiNewton(pattern, 2 * _RUNAWAY_THETA, precision)
        return optimizer.minimize(self, x, lambda: self.basis.T @ self.laplace.factor.solve(self.basis))

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        eta, theta, by_root = self.basis @ x[: self.k] + self.offset, x[self.k : self.k + self.d], []
        if self.free_alpha:
            step = 1e-4 * (0.1 + abs(x[-1]))
            above, below = (self._at(eta, theta, (x[-1] + move) ** 2)[0] for move in (step, -step))
            by_root = [(above - below) / (2 * step)]
        value, residual, by_theta = self._at(eta, theta, x[-1] ** 2)
        return value, np.concatenate([-residual @ self.basis, by_theta, by_root])

    def _at(self, eta: Floats, theta: Floats, alpha: float) -> tuple[float, Floats, Floats]:
        if self.free_alpha:
            self.laplace.set_alpha(alpha)
            self.saturated = self.model._saturated_llf(alpha)
        if self.points > 1:
            value, residual, by_theta = integrate(self.laplace, self.model.structure.subjects, self.points, eta, theta)
        else:
            (value, by_theta), residual = self.laplace.at(eta, theta), np.asarray(self.laplace.residual)
        return value - self.saturated, residual, by_theta

    def covariance(self, x: Floats, laplace: Laplace, excess: Floats) -> Floats:
        """The coefficients' block of the inverse Hessian, plus what the rows' excess variance adds to it."""
        k, hessian = self.k, differenced(self, x, range(len(x)))
        hessian = (hessian + hessian.T) / 2
        # A variance on the boundary can leave flat directions, which the coefficients do not depend on.
        information = (
            hessian[:k, :k] - hessian[:k, k:] @ scipy.linalg.pinvh(hessian[k:, k:], rtol=1e-8) @ hessian[k:, :k]
        )
        curved = laplace.factor.solve(self.basis)
        if np.linalg.eigvalsh(information).min(initial=1) <= 0:
            information = self.basis.T @ curved
        covariance = np.linalg.inv(information)
        influence = curved @ covariance * np.sqrt((excess - 1) / np.maximum(laplace.information, 1e-300))[:, None]
        return covariance + influence.T @ influence
