"""Cox's model with normal random effects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg

from hdstats._core import EffectsFactor, Loss
from hdstats._core.cox import FrailtyLoss
from hdstats._core.risk_sums import RiskSums
from hdstats._typing import Floats, Indices
from hdstats.covariance.base import INDEPENDENT
from hdstats.covariance.posterior import Posterior
from hdstats.engine import Fit, Maximum, Method, Nuisance, QuasiNewton, Subspace
from hdstats.engine.quasi_newton import Objective
from hdstats.likelihoods.cox.determinant import Determinant
from hdstats.likelihoods.cox.frailty_tests import FrailtyTests
from hdstats.likelihoods.cox.likelihood import Cox
from hdstats.likelihoods.mixed import WithEffects

_RUNAWAY_THETA, _START, _DIFFERENCE = 20, 0.5, 1e-6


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
    def determinant(self) -> Determinant:
        return Determinant(self.effects, self.risk_sets, self.sample.freq_weights)

    @property
    def few_clusters(self) -> bool:
        return super().few_clusters or self.sample.n_columns >= self.effects.subject_factor.n_levels

    def is_identified(self) -> bool:
        return self.effects.is_identified(self.sample, with_error=False)

    def runs_away(self, nuisance: Nuisance) -> bool:
        return bool(np.abs(nuisance.theta).max() >= _RUNAWAY_THETA)

    def diverging(self, columns: Indices) -> Indices:
        return self.plain.diverging(columns)

    def _loss(
        self, theta: Floats, retune: Callable[[FrailtyLoss, Floats], tuple[bool, float]] | None = None
    ) -> FrailtyLoss:
        sample = self.sample
        rows = self.risk_sets, sample.weights, sample.offset, sample.weight_unit
        return FrailtyLoss(*rows, self.effects.blocking, theta, self.theta_unit, retune)

    def solved(self, eta: Floats, nuisance: Nuisance) -> tuple[FrailtyLoss, float]:
        """The loss at the frailties' modes, and half the penalized deviance."""
        loss = self._loss(nuisance.theta)
        return loss, loss.at(eta)

    def objective(self, loss: FrailtyLoss, eta_at: Callable[[], Floats]) -> Objective:
        """Half the deviance as a function of theta. `eta_at` gives the linear predictor at the loss's present theta.

        The penalized part is a minimum, so its gradient is the partial derivative. The determinant's is differenced.
        """

        def parts(theta: Floats) -> tuple[float, float]:
            loss.move_to(theta)
            value = loss.at(eta_at())
            return value, self.determinant(loss, self.sample.offset) / 2 if np.isfinite(value) else np.inf

        def half_deviance(theta: Floats) -> tuple[float, Floats]:
            ahead = np.array([parts(theta + step)[1] for step in _DIFFERENCE * np.eye(len(theta))])
            value, determinant = parts(theta)
            if not np.isfinite([*ahead, determinant]).all():
                return np.inf, np.zeros(len(theta))
            residuals = self.risk_sets.events - loss.sums.expected
            gradient = loss.factor.bilinear_gradient(residuals[:, None], np.asarray(loss.modes)[:, None])
            return value + determinant, (ahead - determinant) / _DIFFERENCE - gradient

        return half_deviance

    def loss(self) -> Loss:
        effects, optimizer = self.effects, QuasiNewton(self.effects.pattern, _RUNAWAY_THETA, 1e-4)

        def retune(loss: FrailtyLoss, eta: Floats) -> tuple[bool, float]:
            before = loss.covariance.parameters
            theta, found = optimizer.minimize(self.objective(loss, lambda: eta), loss.factor.parameters)
            loss.move_to(theta)
            loss.covariance.update(theta * self.theta_unit, self.sample.weights)
            return found, effects.retained(before, theta * self.theta_unit, self.sample.weights)

        return self._loss(_START * effects.start, retune)

    def nuisance(self, loss: Loss) -> Nuisance:
        assert isinstance(loss, FrailtyLoss)
        return Nuisance(loss.factor.parameters)

    def metric(self, nuisance: Nuisance) -> EffectsFactor:
        return EffectsFactor(self.effects.blocking, nuisance.theta * self.theta_unit, self.sample.weights)

    def sums(self, eta: Floats, nuisance: Nuisance) -> RiskSums:
        return self.solved(eta, nuisance)[0].sums

    def deviance(self, eta: Floats, nuisance: Nuisance) -> float:
        loss, value = self.solved(eta, nuisance)
        return 2 * value + self.determinant(loss, self.sample.offset)

    def hessian_product(self, columns: Floats, eta: Floats, nuisance: Nuisance) -> Floats:
        return self.solved(eta, nuisance)[0].curved(columns) / self.sample.weight_unit

    def posterior(self, eta: Floats, nuisance: Nuisance) -> Posterior:
        """Its covariances take the baseline hazard as known."""
        loss = self.solved(eta, nuisance._replace(theta=self.cleaned(nuisance)[0]))[0]
        return Posterior(self.effects, loss.factor, np.array(loss.modes))

    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        """Directions of monotone likelihood stay where the model without frailties leaves them."""
        basis, axes, runaway = subspace.basis, np.eye(subspace.rank), None
        if start is not None and start.converged and not tests:
            coordinates, theta = self.start_at(subspace, start), start.nuisance.theta
        else:
            first, theta = self.plain.maximize(subspace, None, "ml", True), _START * self.effects.start
            assert first.uncertainty is not None
            coordinates, runaway = first.coordinates, first.uncertainty.runaway
            axes = axes if runaway is None else scipy.linalg.null_space(runaway.T)
        held, free = coordinates - axes @ (coordinates @ axes), np.asfortranarray(basis @ axes)
        model = self.on(replace(self.sample, offset=self.sample.offset + basis @ held)) if runaway is not None else self
        moved, theta, converged, violation = model.maximize_in(free, coordinates @ axes, theta, 1e-6 if tests else 1e-4)
        loss, value = model.solved(free @ moved, Nuisance(theta))
        deviance, uncertainty = 2 * value + self.determinant(loss, model.sample.offset), None
        if tests:
            uncertainty = replace(self.uncertainty(free.T @ loss.curved(free)).transformed(axes), runaway=runaway)
        converged = converged and not self.runs_away(Nuisance(theta))
        likelihoods = self._likelihoods(deviance)
        return Maximum(
            held + axes @ moved, Nuisance(theta), deviance, likelihoods, 1.0, converged, violation, uncertainty
        )

    def maximize_in(
        self, basis: Floats, start: Floats, theta: Floats, precision: float
    ) -> tuple[Floats, Floats, bool, float]:
        loss, last = self._loss(theta), (start, True, 0.0)

        def profiled() -> Floats:
            nonlocal last
            last = self.solved_in(basis, last[0] if last[1] else start, loss)
            return basis @ last[0]

        optimizer = QuasiNewton(self.effects.pattern, 2 * _RUNAWAY_THETA, precision)
        theta, found = optimizer.minimize(self.objective(loss, profiled), theta)
        loss.move_to(theta)
        profiled()
        return last[0], theta, found and last[1], last[2]
