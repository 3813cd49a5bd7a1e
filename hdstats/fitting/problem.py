"""A penalized model, ready to be fitted on any of its rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg

from hdstats._core.matrix import DenseMatrix
from hdstats._typing import Floats, Indices
from hdstats.fitting.likelihood import Likelihood
from hdstats.fitting.records import Fit
from hdstats.fitting.sample import Sample
from hdstats.penalties import Columns, Penalty


@dataclass(frozen=True)
class Problem:
    likelihood: Likelihood
    penalty: Penalty
    penalty_weights: Floats
    standardize: bool
    tol: float = 1e-5

    @property
    def sample(self) -> Sample:
        return self.likelihood.sample

    @cached_property
    def unpenalized(self) -> Indices:
        return np.flatnonzero(self.penalty_weights == 0)

    @property
    def n_penalized(self) -> int:
        return len(self.penalty_weights) - len(self.unpenalized)

    @cached_property
    def largest_support(self) -> int:
        """The most penalized columns that a criterion may choose: beyond, a refit mostly fits noise."""
        n, room = self.sample.nobs, self.sample.nobs - len(self.unpenalized)
        limit = room / 2 if self.n_penalized < room else min(room / 2, n / np.log(max(n, 3)))
        return max(int(limit), min(1, room - 2))

    def on_rows(self, rows: Indices) -> "Problem":
        return replace(self, likelihood=self.likelihood.on(self.sample.subset(rows)))

    def support(self, fit: Fit) -> Indices:
        """The penalized columns that are not zero."""
        return fit.columns[(self.penalty_weights[fit.columns] > 0) & (fit.coefficients != 0)]

    def with_unpenalized(self, support: Indices) -> Indices:
        return np.sort(np.concatenate([self.unpenalized, support]))

    def describe_columns(self, matrix: DenseMatrix) -> Columns:
        """How the penalty sees the matrix's normalized columns."""
        weights = self.penalty_weights.copy()
        scales = matrix.sds * matrix.units if self.standardize else matrix.units.copy()
        if self.standardize:
            weights[(scales == 0) & (matrix.units > 0)] = 0  # without an intercept, a constant is one
        # Unpenalized columns are held to the strictest scale in use.
        penalized = (weights > 0) & (matrix.units > 0)
        scales[~penalized] = 1 if self.standardize else scales[penalized].min(initial=1)
        scales[matrix.units == 0] = np.inf
        follows_metric = self.standardize and self.sample.grouping is not None
        centres = (matrix.means - matrix.centres) * matrix.units * penalized if follows_metric else None
        return Columns(weights, scales, centres, self.likelihood.response_scale)

    def degrees_of_freedom(self, fit: Fit) -> float:
        """The number of coefficients in use; under a ridge term, the trace of the hat matrix."""
        columns = np.union1d(self.unpenalized, fit.columns)
        ridge = fit.lam * self.penalty.ridge_part(self.likelihood.response_scale)
        sample = self.sample
        matrix = DenseMatrix(
            sample.gather(columns[columns >= sample.intercept]), None, sample.weights, sample.intercept, 1
        )
        if ridge == 0:
            return float(np.count_nonzero(matrix.units))
        seen = replace(self, penalty_weights=self.penalty_weights[columns]).describe_columns(matrix)
        X, eta = matrix.take(np.arange(len(columns))), sample.combine(fit.columns, fit.coefficients)
        shrunk = (seen.weights > 0) & (matrix.units > 0)
        squares = seen.scales[shrunk] ** 2
        if seen.centres is not None:
            centred = X[:, shrunk] - seen.centres[shrunk]
            squares = np.mean(centred * self.likelihood.curve(centred, eta, fit.nuisance), axis=0)
        scaled = X[:, shrunk] / np.sqrt(ridge * seen.weights[shrunk] * squares)
        if scaled.shape[1] > len(scaled):  # the same X X' from n columns
            scaled = scipy.linalg.qr(scaled.T, mode="economic")[1].T
        both = np.column_stack([X[:, ~shrunk], scaled])
        gram = both.T @ self.likelihood.curve(both, eta, fit.nuisance) / sample.n_rows
        free = np.count_nonzero(~shrunk)
        inverse, rank = scipy.linalg.pinvh(gram[:free, :free], return_rank=True)
        spectrum = np.linalg.eigvalsh(gram[free:, free:] - gram[free:, :free] @ inverse @ gram[:free, free:])
        return rank + float(np.sum(spectrum / (1 + spectrum)))
