"""Cox's model with normal random effects."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import scipy.linalg

from hdstats._core import EffectsFactor, Loss
from hdstats._core.cox import FrailtyLoss
from hdstats._core.frailties import Frailties
from hdstats._core.risk_sums import RiskSums
from hdstats._typing import Floats, Indices
from hdstats.covariance.base import INDEPENDENT
from hdstats.covariance.posterior import Posterior
from hdstats.engine import Estimate, Fit, Maximum, Method, Nuisance, QuasiNewton, Subspace
from hdstats.engine.quasi_newton import Objective
from hdstats.likelihoods.cox.frailty_tests import FrailtyTests
from hdstats.likelihoods.cox.likelihood import Cox
from hdstats.likelihoods.cox.risk_sets import RiskSets
from hdstats.likelihoods.cox.sparsity import Sparsity
from hdstats.likelihoods.mixed import WithEffects

_RUNAWAY_THETA, _START, _SETTLED, _FLAT = 20, 0.5, 1e-5, 1e-3


@dataclass(frozen=True)
class Frailty(WithEffects, Cox):
    """As in R's coxme (Ripatti and Palmgren 2000), the coefficients and effects maximize the penalized partial
    likelihood, and theta maximizes Laplace's approximation to its integral. The deviance is from that integral.
    """

    null_precision = 1e-8
    has_own_variance = False

    @property
    def tests(self) -> FrailtyTests:
        return FrailtyTests(self)

    @cached_property
    def theta_unit(self) -> float:
        return (self.sample.weight_unit * self.typical_curvature) ** 0.5

    @cached_property
    def plain(self) -> Cox:
        """The same without frailties. Just the same columns make its likelihood monotone."""
        return Cox(replace(self.sample, covariance=INDEPENDENT), self.ties, self.added_events)

    @cached_property
    def risk_sets(self) -> RiskSets:
        return self.plain.risk_sets

    @cached_property
    def sparsity(self) -> Sparsity:
        return Sparsity.of(self.effects, self.risk_sets, self.sample.freq_weights)

    @property
    def few_clusters(self) -> bool:
        return super().few_clusters or self.sample.n_columns >= self.effects.subject_factor.n_levels

    def is_identified(self) -> bool:
        return self.effects.is_identified(self.sample, with_error=False)

    def runs_away(self, nuisance: Nuisance) -> bool:
        return bool(np.abs(nuisance.theta).max() >= _RUNAWAY_THETA)

    def diverging(self, columns: Indices) -> Indices:
        return self.plain.diverging(columns)

    def _frailties(self, theta: Floats, basis: Floats | None = None) -> Frailties:
        basis = np.empty((self.sample.n_rows, 0)) if basis is None else basis
        layout = self.effects.blocking, self.sparsity
        return Frailties(self.risk_sets, self.sample.offset, *layout, theta, np.asfortranarray(basis))

    def solved(self, eta: Floats, nuisance: Nuisance) -> tuple[Frailties, float]:
        """The frailties at their modes, and half the deviance."""
        frailties = self._frailties(nuisance.theta)
        return frailties, frailties.value(eta, nuisance.theta)

    def loss(self) -> Loss:
        sample, effects = self.sample, self.effects
        optimizer = QuasiNewton(effects.pattern, _RUNAWAY_THETA, 1e-4)

        def retune(loss: FrailtyLoss, eta: Floats) -> tuple[bool, float]:
            before, held = loss.covariance.parameters, loss.frailties.factor.parameters
            theta, found = _minimize(optimizer, partial(loss.frailties.at, eta), held)
            if np.abs(theta - held).max() < _SETTLED:  # the differenced gradient's noise would move it for ever
                theta = held
            loss.move_to(theta)
            loss.covariance.update(theta * self.theta_unit, sample.weights)
            return found, effects.retained(before, theta * self.theta_unit, sample.weights)

        rows = self.risk_sets, sample.weights, sample.weight_unit
        return FrailtyLoss(self._frailties(_START * effects.start), *rows, effects.blocking, self.theta_unit, retune)

    def nuisance(self, loss: Loss) -> Nuisance:
        assert isinstance(loss, FrailtyLoss)
        return Nuisance(loss.frailties.factor.parameters)

    def metric(self, nuisance: Nuisance) -> EffectsFactor:
        return EffectsFactor(self.effects.blocking, nuisance.theta * self.theta_unit, self.sample.weights)

    def sums(self, eta: Floats, nuisance: Nuisance) -> RiskSums:
        return self.solved(eta, nuisance)[0].sums

    def deviance(self, eta: Floats, nuisance: Nuisance) -> float:
        return 2 * self.solved(eta, nuisance)[1]

    def hessian_product(self, columns: Floats, eta: Floats, nuisance: Nuisance) -> Floats:
        return self.solved(eta, nuisance)[0].curved(columns) / self.sample.weight_unit

    def posterior(self, eta: Floats, nuisance: Nuisance) -> Posterior:
        """Its covariances take the baseline hazard as known."""
        frailties = self.solved(eta, nuisance._replace(theta=self.cleaned(nuisance)[0]))[0]
        frailties.factor.update(frailties.factor.parameters, frailties.sums.expected)
        return Posterior(self.effects, frailties.factor, frailties.modes.copy())

    def objective_at(self, estimate: Estimate) -> tuple[Objective, Floats]:
        """That of a final fit as a function of theta alone, and the point where it is least."""
        fit = estimate.fit
        frailties = self._frailties(fit.nuisance.theta, self.span(fit.columns).basis)
        return partial(frailties.at, self.sample.eta(fit)), fit.nuisance.theta.copy()

    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        """Directions of monotone likelihood stay where the model without frailties leaves them."""
        basis, axes = subspace.basis, np.eye(subspace.rank)
        first = self.plain.maximize(subspace, start, "ml", True)
        assert first.uncertainty is not None
        theta = (
            start.nuisance.theta if start is not None and start.converged and not tests else _START * self.effects.start
        )
        if (runaway := first.uncertainty.runaway) is not None:
            axes = scipy.linalg.null_space(runaway.T)
        eta, free = basis @ first.coordinates, basis @ axes
        frailties, optimizer = self._frailties(theta, free), QuasiNewton(self.effects.pattern, 2 * _RUNAWAY_THETA, 1e-4)
        theta, converged = _minimize(optimizer, partial(frailties.at, eta), theta)
        deviance, nuisance, uncertainty = 2 * frailties.value(eta, theta), Nuisance(theta), None
        coordinates = first.coordinates + axes @ frailties.coefficients
        if tests:
            information = free.T @ self.solved(basis @ coordinates, nuisance)[0].curved(free)
            uncertainty = replace(self.uncertainty(information).transformed(axes), runaway=runaway)
        converged = converged and np.isfinite(deviance) and not self.runs_away(nuisance)
        violation = frailties.violation / (self.sample.n_rows**0.5 * self.sample.weight_unit)
        return Maximum(
            coordinates,
            nuisance,
            deviance,
            self._likelihoods(deviance),
            self.design_effect,
            converged,
            violation,
            uncertainty,
        )


def _minimize(optimizer: QuasiNewton, objective: Objective, start: Floats) -> tuple[Floats, bool]:
    """Where a variance is about to leave 0 the objective is so flat that the gradient's error can stop the search."""
    theta, found = optimizer.minimize(objective, start)
    if found or np.abs(theta).max() >= _RUNAWAY_THETA:
        return theta, found
    value, gradient = objective(theta)
    return theta, bool(np.isfinite(value) and np.abs(gradient).max() < _FLAT)
