"""Cumulative link models: what all share, and the model of independent rows."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hdstats._core import Loss
from hdstats._core.ordinal import OrdinalLoss, row_derivatives
from hdstats._typing import Floats, Indices
from hdstats.engine import (
    Estimate,
    Fit,
    Likelihood,
    Likelihoods,
    Maximum,
    Method,
    Nuisance,
    Sample,
    Subspace,
    Uncertainty,
)
from hdstats.engine.subspace import coordinates_of, unpenalized_solver
from hdstats.families import Family
from hdstats.likelihoods.ordinal.information import Information, RowInformation, by_threshold
from hdstats.likelihoods.ordinal.response import Ordered
from hdstats.likelihoods.ordinal.tests import OrdinalTests

_LARGEST_LOSS = -np.log(1e-5)  # of a held-out row: one confident miss must not decide alone
_BEYOND = 100.0  # from the other thresholds to that of an end category without rows


@dataclass(frozen=True)
class Cumulative(Likelihood):
    """P(y <= j) = F(theta_j - eta). The thresholds of a `Nuisance` lie between the categories that this sample has,
    and are relative to its weighted mean of eta.

    With `added`, fits are to augmented data: each row gains half that weight in the lowest category, and half in the
    highest.
    """

    link: str
    added: Floats | None = field(default=None, kw_only=True)

    @property
    def shift(self) -> float:
        return 0.0

    @property
    def response(self) -> Ordered:
        assert isinstance(self.sample.response, Ordered)
        return self.sample.response

    @cached_property
    def present(self) -> Floats:
        """The categories that have rows."""
        return np.unique(self.sample.y)

    @cached_property
    def codes(self) -> Floats:
        """Each row's position among those."""
        return np.searchsorted(self.present, self.sample.y).astype(float)

    @cached_property
    def null_thresholds(self) -> Floats:
        """The best ones if the offset is constant."""
        below = np.cumsum(np.bincount(self.codes.astype(np.intp), self.sample.weights))
        quantile = Family("binomial", self.link).predictor
        return np.array([quantile(share) for share in below[:-1] / below[-1]]) + self.sample.mean(self.sample.offset)

    def thresholds(self, fit: Fit) -> Floats:
        """Those that go with the fit's coefficients, in the data's own units."""
        return fit.nuisance.thresholds + self.sample.mean(self.sample.eta(fit))

    def all_thresholds(self, fit: Fit) -> Floats:
        """Between all the levels. A category without rows gets no probability."""
        own = self.thresholds(fit)
        padded = np.concatenate([[own.min(initial=0) - _BEYOND], own, [own.max(initial=0) + _BEYOND]])
        return padded[np.searchsorted(self.present, np.arange(len(self.response.levels) - 1), "right")]

    def is_identified(self) -> bool:
        return len(self.present) > 1 and super().is_identified()

    def is_saturated(self, subspace: Subspace) -> bool:
        return subspace.rank + 1 >= self.sample.nobs or super().is_saturated(subspace)

    def can_separate(self) -> bool:
        return True

    def imputation_response(self, fit: Fit) -> Floats:
        """The categories' mid-ranks."""
        shares = np.bincount(self.codes.astype(np.intp), self.sample.weights) / self.sample.n_rows
        return (np.cumsum(shares) - shares / 2)[self.codes.astype(np.intp)]

    def held_out_losses(self, held_out: Floats, training: Likelihood, fits: Sequence[Fit]) -> Floats:
        """Rows of a category that the training rows lack have the same loss under every fit."""
        assert isinstance(training, Cumulative)
        seen, weights = np.isin(self.sample.y, training.present), held_out * self.sample.precision
        totals = np.full(len(fits), _LARGEST_LOSS * weights[~seen].sum())
        if held_out[seen].any():
            testing = self.sample.part(held_out * seen)
            codes = np.searchsorted(training.present, testing.y).astype(float)
            for position, (fit, eta, own) in enumerate(
                zip(fits, testing.etas(fits), training.sample.etas(fits), strict=True)
            ):
                totals[position] += self._held_out_total(testing, codes, eta - training.sample.mean(own), fit.nuisance)
        return 2 * totals / weights.sum()

    @abstractmethod
    def _held_out_total(self, testing: Sample, codes: Floats, eta: Floats, nuisance: Nuisance) -> float:
        """The negative log-likelihood of other rows."""

    @abstractmethod
    def derivatives(self, fit: Fit, *, observed: bool) -> tuple[Information, Floats]:
        """The information at a final fit, and each row's scores in the thresholds, in units of log-likelihood."""

    @abstractmethod
    def threshold_errors(self, estimate: Estimate) -> tuple[Floats, Floats]:
        """The regression of the errors of `thresholds` on the coefficients', and the covariance of what is left."""

    def augmented_maximum(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        """The maximum on every row three times over: as it is, in the lowest category and in the highest."""
        assert self.added is not None
        sample, n = self.sample, self.sample.n_rows
        rows, added, columns = np.tile(np.arange(n), 3), self.added / sample.freq_weights / 2, np.arange(subspace.rank)
        tripled = replace(
            sample.on_matrix(np.asfortranarray(subspace.basis[rows])),
            response=replace(sample.response, y=np.append(sample.y, np.repeat(self.present[[0, -1]], n))),
            precision=np.concatenate([sample.precision, added, added]),
            freq_weights=sample.freq_weights[rows],
            offset=sample.offset[rows],
            covariance=sample.covariance.subset(rows),
            clusters=None,
        )
        if start is not None:
            start = replace(
                start, columns=columns, coefficients=subspace.coordinates(sample.eta(start), sample.weights)
            )
        model = replace(self, sample=tripled, added=None)
        found = model.estimate(columns, method, start=start, tests=tests)
        assert found is not None
        fit, nuisance = found.fit, found.fit.nuisance._replace(thresholds=model.thresholds(found.fit))
        outcome = fit.converged, fit.violation, found.uncertainty
        return Maximum(fit.coefficients, nuisance, fit.deviance, found.likelihoods, 1.0, *outcome)


@dataclass(frozen=True)
class Ordinal(Cumulative):
    """The loss is that at the best thresholds for eta, so its curvature is a Schur complement."""

    @property
    def tests(self) -> OrdinalTests:
        return OrdinalTests(self)

    @cached_property
    def typical_curvature(self) -> float:
        thresholds = self.null_thresholds - self.sample.mean(self.sample.offset)
        return max(RowInformation.expected(self.link, np.zeros(1), thresholds, np.ones(1)).curvatures[0], 1e-12)

    def _loss(self, thresholds: Floats) -> OrdinalLoss:
        return OrdinalLoss(self.codes, self.sample.weights, self.sample.offset, self.link, thresholds)

    def loss(self) -> Loss:
        return self._loss(self.null_thresholds)

    def nuisance(self, loss: Loss) -> Nuisance:
        assert isinstance(loss, OrdinalLoss)
        return Nuisance(thresholds=loss.thresholds)

    @property
    def _total_weight(self) -> float:
        return self.sample.n_rows * self.sample.weight_unit

    def deviance(self, eta: Floats, nuisance: Nuisance) -> float:
        """At the best thresholds, for which those given are a start."""
        return 2 * self._total_weight * self._loss(nuisance.thresholds).at(eta)

    def predictor(self, eta: Floats) -> Floats:
        """What goes with the thresholds of a `Nuisance`."""
        return eta - self.sample.mean(eta) + self.sample.offset

    def evaluate(self, eta: Floats, nuisance: Nuisance, df: float) -> tuple[Likelihoods, float]:
        losses = row_derivatives(self.link, self.codes, self.predictor(eta), nuisance.thresholds)[0]
        llf = -float(self.sample.weights @ losses) * self.sample.weight_unit
        return Likelihoods(llf, llf, len(nuisance.thresholds)), 1.0

    def _held_out_total(self, testing: Sample, codes: Floats, eta: Floats, nuisance: Nuisance) -> float:
        losses = row_derivatives(self.link, codes, eta + testing.offset, nuisance.thresholds)[0]
        return float(testing.precision * testing.freq_weights @ np.minimum(losses, _LARGEST_LOSS))

    def information(self, eta: Floats, nuisance: Nuisance, *, observed: bool) -> Information:
        at = self.predictor(eta), nuisance.thresholds, self.sample.weights * self.sample.weight_unit
        rows = (
            RowInformation.observed(self.link, self.codes, *at) if observed else RowInformation.expected(self.link, *at)
        )
        return Information(rows, lambda X: X * np.sqrt(rows.curvatures)[:, None])

    def scores(self, eta: Floats, nuisance: Nuisance) -> Floats:
        """Each row's in the thresholds, at weight 1. That in eta is minus their sum."""
        _, upper, lower, *_ = row_derivatives(self.link, self.codes, self.predictor(eta), nuisance.thresholds)
        return by_threshold(self.codes, len(nuisance.thresholds), upper, -lower)

    def derivatives(self, fit: Fit, *, observed: bool) -> tuple[Information, Floats]:
        eta, weights = self.sample.eta(fit), self.sample.weights * self.sample.weight_unit
        return self.information(eta, fit.nuisance, observed=observed), self.scores(eta, fit.nuisance) * weights[:, None]

    def hessian_product(self, columns: Floats, eta: Floats, nuisance: Nuisance) -> Floats:
        information = self.information(eta, nuisance, observed=True)
        rows = information.rows
        return (
            columns * rows.curvatures[:, None] - rows.cross @ information.regression(columns)
        ) / self.sample.weight_unit

    def threshold_errors(self, estimate: Estimate) -> tuple[Floats, Floats]:
        information = self.information(self.sample.eta(estimate.fit), estimate.fit.nuisance, observed=True)
        return information.regression(self.sample.gather(estimate.fit.columns)), information.inverse

    def diverging(self, columns: Indices) -> Indices:
        return super().diverging(columns) if columns.size else columns

    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        if self.added is not None:
            return self.augmented_maximum(subspace, start, method, tests)
        sample, basis, k = self.sample, subspace.basis, subspace.rank
        coordinates, loss, converged, violation = np.zeros(k), self._loss(self.null_thresholds), True, 0.0
        if start is not None and start.converged:
            coordinates = subspace.coordinates(sample.eta(start), sample.weights)
        if k and len(self.present) > 1:
            solver = unpenalized_solver(basis, sample.weights, loss, coordinates)
            converged, violation = self.solve(solver, loss, 0.0, 1e-12 * self.typical_curvature)
            coordinates = coordinates_of(solver, k)
        eta = basis @ coordinates
        deviance, nuisance = 2 * self._total_weight * loss.at(eta), self.nuisance(loss)
        likelihoods = Likelihoods(-deviance / 2, -deviance / 2, len(nuisance.thresholds))
        uncertainty = self._uncertainty(basis, eta, nuisance) if tests else None
        return Maximum(coordinates, nuisance, deviance, likelihoods, 1.0, converged, violation, uncertainty)

    def _uncertainty(self, basis: Floats, eta: Floats, nuisance: Nuisance) -> Uncertainty:
        curvatures, directions = np.linalg.eigh(basis.T @ self.hessian_product(basis, eta, nuisance) / len(eta))
        # The solver follows a separating direction until its gradient, and with it its curvature, is gone.
        flat = curvatures < 1e-8 * self.typical_curvature
        inverse = (directions[:, ~flat] / curvatures[~flat]) @ directions[:, ~flat].T
        return Uncertainty(inverse / self._total_weight, np.inf, runaway=directions[:, flat] if flat.any() else None)
