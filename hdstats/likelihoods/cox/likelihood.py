"""Cox's partial likelihood."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from hdstats._core import Loss
from hdstats._core.cox import CoxLoss
from hdstats._core.risk_sums import RiskSums
from hdstats._typing import Floats, Indices
from hdstats.covariance.base import Stratum
from hdstats.engine import ColumnPool, Fit, Likelihood, Likelihoods, Maximum, Method, Nuisance, Subspace, Uncertainty
from hdstats.engine.subspace import coordinates_of, independent, triangle, unpenalized_solver
from hdstats.likelihoods.cox.response import Survival
from hdstats.likelihoods.cox.risk_sets import RiskSets, Ties
from hdstats.likelihoods.cox.tests import CoxTests


@dataclass(frozen=True)
class Cox(Likelihood):
    ties: Ties
    added_events: tuple[Floats, Floats] | None = None  # Firth's, by row and by term

    shift = 0.0

    @property
    def tests(self) -> CoxTests[Any]:
        return CoxTests(self)

    @property
    def response(self) -> Survival:
        assert isinstance(self.sample.response, Survival)
        return self.sample.response

    @cached_property
    def risk_sets(self) -> RiskSets:
        sets = RiskSets.of(self.response, self.sample.precision, self.sample.freq_weights, self.ties)
        if self.added_events is None:
            return sets
        return replace(sets, events=sets.events + self.added_events[0], masses=sets.masses + self.added_events[1])

    @cached_property
    def n_events(self) -> float:
        return float(self.sample.freq_weights @ self.response.event)

    @cached_property
    def typical_curvature(self) -> float:
        return self.sample.mean(self.response.event)

    @property
    def criterion_basis(self) -> Hashable:
        return "cox", self.ties, self.n_events, round(self._at(-self.sample.offset)[1], 6)

    def sums(self, eta: Floats, nuisance: Nuisance) -> RiskSums:
        """Those at a fit, with any frailties."""
        return self._at(eta)[0]

    def _at(self, eta: Floats) -> tuple[RiskSums, float]:
        sums = RiskSums(self.risk_sets, self.sample.offset)
        return sums, sums.at(eta)

    def loss(self) -> Loss:
        return CoxLoss(self.risk_sets, self.sample.weights, self.sample.offset, self.sample.weight_unit)

    def deviance(self, eta: Floats, nuisance: Nuisance) -> float:
        return 2 * (self.risk_sets.saturated_llf - self._at(eta)[1])

    def evaluate(self, eta: Floats, nuisance: Nuisance, df: float) -> tuple[Likelihoods, float]:
        return self._likelihoods(self.deviance(eta, nuisance)), self.design_effect

    def _likelihoods(self, deviance: float) -> Likelihoods:
        llf = self.risk_sets.saturated_llf - deviance / 2
        return Likelihoods(llf, llf / self.design_effect, self.sample.covariance.n_parameters, self.n_events)

    @cached_property
    def design_effect(self) -> float:
        """Kish's: the factor by which sampling weights inflate a likelihood ratio. It is the model's scale."""
        events = self.sample.precision * self.sample.freq_weights * self.response.event
        return float(events @ self.sample.precision / events.sum()) if self.tests.has_fractional_weights else 1.0

    def hessian_product(self, columns: Floats, eta: Floats, nuisance: Nuisance) -> Floats:
        return self._at(eta)[0].curved(columns) / self.sample.weight_unit

    def held_out_losses(self, held_out: Floats, training: Likelihood, fits: Sequence[Fit]) -> Floats:
        """The deviance of all rows less that of the training rows (Verweij and van Houwelingen 1993).

        A fold's own risk sets would be too small.
        """
        rows = np.flatnonzero(self.sample.freq_weights > held_out)
        gains = [
            self.deviance(eta, fit.nuisance) - training.deviance(eta[rows], fit.nuisance)
            for eta, fit in zip(self.sample.etas(fits), fits, strict=True)
        ]
        return np.array(gains) / (held_out @ self.held_out_weights)

    def efficiencies(self, losses: Floats) -> Floats:
        """For each event, the loss is like the logarithm of a variance, plus a constant."""
        return np.exp((losses.min() - losses) / self.typical_curvature)

    def imputation_response(self, fit: Fit) -> Floats:
        """The event, and the cumulative hazard without predictors (White and Royston 2009)."""
        hazards = np.asarray(self._at(-self.sample.offset)[0].expected) / (
            self.sample.weights * self.sample.weight_unit
        )
        return np.column_stack([each for each in (self.response.event, hazards) if np.ptp(each)] or [hazards])

    @property
    def few_clusters(self) -> bool:
        """About one column for each event can put them all in order."""
        return self.sample.n_columns >= self.n_events

    def strata(self) -> list[Stratum]:
        return [*super().strata(), Stratum(round(self.n_events), partial(np.ones_like, dtype=bool))]

    def attainable_gain(self, columns: Indices) -> float:
        """No fit beats the saturated one."""
        null = self.estimate(columns)
        return np.inf if null is None else null.fit.deviance / self.design_effect

    def can_separate(self) -> bool:
        return True

    def diverging(self, columns: Indices) -> Indices:
        return super().diverging(columns) if columns.size else columns

    def pool(self, columns: Indices) -> ColumnPool:
        return _InformedPool(self, columns, self._at(-self.sample.offset)[0])

    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        sample, basis, nuisance = self.sample, subspace.basis, Nuisance()
        coordinates, converged, violation = np.zeros(subspace.rank), True, 0.0
        if start is not None and start.converged:
            coordinates = subspace.coordinates(sample.eta(start), sample.weights)
        if subspace.rank:
            loss = self.loss()
            solver = unpenalized_solver(basis, sample.weights, loss, coordinates)
            converged, violation = self.solve(solver, loss, 0.0, 1e-12 * self.typical_curvature)
            coordinates = coordinates_of(solver, subspace.rank)
        sums, llf = self._at(basis @ coordinates)
        uncertainty = self.uncertainty(basis.T @ sums.curved(basis)) if tests else None
        deviance = 2 * (self.risk_sets.saturated_llf - llf)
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

    def uncertainty(self, information: Floats) -> Uncertainty:
        """The solver follows a direction of monotone likelihood until its gradient, and so its curvature, is gone."""
        curvatures, directions = np.linalg.eigh(information)
        flat = curvatures < 1e-8 * self.risk_sets.events.sum()
        covariance = self.design_effect * (directions[:, ~flat] / curvatures[~flat]) @ directions[:, ~flat].T
        return Uncertainty(covariance, np.inf, runaway=directions[:, flat] if flat.any() else None)


class _InformedPool(ColumnPool):
    """A column is also aliased if it adds nothing within the risk sets, as a function of the stratum or of time."""

    def __init__(self, likelihood: Cox, columns: Indices, null: RiskSums) -> None:
        sample = likelihood.sample
        super().__init__(sample, columns, np.zeros(sample.n_rows))
        size = likelihood.typical_curvature * sample.weight_unit * np.sqrt(sample.n_rows)
        self._informed = triangle(null.curved(self.normalized) / size) if columns.size else np.empty((0, 0))

    def span(self, columns: Indices) -> Subspace:
        if not columns.size:
            return super().span(columns)
        R = triangle(self._informed[:, np.searchsorted(self.columns, columns)])
        if np.abs(np.diag(R)).min() > 1e-6:
            return super().span(columns)
        kept = independent(R)
        subspace = super().span(columns[kept])
        kept[kept] = subspace.kept
        return replace(subspace, columns=columns, kept=kept)
