"""Any model as least squares near one fit."""

from collections.abc import Iterator

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.diagnostics.span import Span, squared_lengths
from hdstats.engine import Fit, Problem

_CELLS_AT_ONCE, _MOST_CELLS, _CELLS_OF_A_BLOCK = 2**17, 2**26, 2**23


def blocks_of_candidates(problem: Problem, held: Indices) -> list[Indices]:
    """All at once, if dense copies are affordable. Otherwise in blocks, each with the candidates that are `held`."""
    candidates = np.flatnonzero(problem.penalty_weights)
    if candidates.size == 0:
        raise ValueError("A diagnosis needs penalized columns to choose from, but this model has none.")
    if (cells := problem.sample.n_rows * len(candidates)) <= _MOST_CELLS:
        return [candidates]
    count = min(cells // _CELLS_OF_A_BLOCK, len(candidates))
    return [np.union1d(block, held) for block in np.array_split(candidates, count)]


class LocalDesign:
    """Penalized columns `Z`, the fit's among them, and the working response `y`: whitened, beside the unpenalized.

    Z is in the data's units, and y's errors are independent with this `variance`. Positions count `columns`.
    An `earlier` one of the same columns lends its Z if the whitening has not changed.
    """

    def __init__(
        self, problem: Problem, columns: Indices, fit: Fit, scale: float, earlier: "LocalDesign | None" = None
    ) -> None:
        self.problem, self.fit, self.variance = problem, fit, scale / problem.sample.weight_unit
        self.columns, self._matrix = columns, problem.sample.matrix()
        self.sds = self._matrix.sds[self.columns]
        kept, residuals = problem.likelihood.tests.linearize(self._centred(problem.unpenalized), fit)
        span = Span(kept)
        arbitrary = np.cos(np.arange(problem.sample.n_rows) ** 2.0)[:, None]
        self.probe = problem.likelihood.tests.linearize(arbitrary, fit)[0]
        self.Z: Floats = (
            earlier.Z if earlier and np.array_equal(earlier.probe, self.probe) else self._residualized(span)
        )
        self.y = span.residuals(residuals) + self.Z @ self.coefficients(fit)

    def _residualized(self, span: Span) -> Floats:
        Z = np.empty((len(span.basis), len(self.columns)), order="F")
        for chunk in self._chunks():
            part = self.problem.likelihood.tests.linearize(self._centred(self.columns[chunk]), self.fit)[0]
            left = span.residuals(part)
            Z[:, chunk] = left * (squared_lengths(left) > 1e-14 * squared_lengths(part))
        return Z

    def coefficients(self, fit: Fit) -> Floats:
        return np.bincount(fit.columns, fit.coefficients, self.problem.sample.n_columns)[self.columns].astype(float)

    def penalty_scales(self) -> Floats:
        """What turns each coefficient into the one that a penalty on single columns sees, before its weight."""
        problem = self.problem
        if problem.standardize and problem.sample.covariance.is_diagonal:
            return self.sds
        return np.concatenate([problem.column_scales(self.columns[part], self.fit.nuisance) for part in self._chunks()])

    def in_group_coordinates(self, beta: Floats, weights: Floats) -> tuple[Floats, Floats, Indices]:
        """Columns, coefficients and groups for which the group lasso is the plain sum of Euclidean norms."""
        problem, Z, beta, n = self.problem, np.empty_like(self.Z), beta.copy(), len(self.Z)
        assert problem.groups is not None
        groups = np.unique(problem.groups[self.columns], return_inverse=True)[1]
        for members in _by_width(groups, _CELLS_AT_ONCE // n):
            X = self._centred(self.columns[members.ravel()])
            X -= problem.sample.weights @ X / n
            X = problem.likelihood.metric(self.fit.nuisance).whiten(X).T.reshape(*members.shape, n)
            sds = np.where(self.sds[members] > 0, self.sds[members], np.inf)[..., None]
            values, vectors = np.linalg.eigh(X @ X.transpose(0, 2, 1) / (n * sds * sds.transpose(0, 2, 1)))
            independent = values > 1e-11
            factors = weights[members] * np.sqrt(np.maximum(independent.sum(axis=1, keepdims=True), 1))
            axes = np.eye(members.shape[1])
            if problem.standardize:
                factors, axes = factors * np.sqrt(values * independent), (vectors / sds).transpose(0, 2, 1)
                beta[members] = np.einsum("gij,gi->gj", vectors, beta[members] * self.sds[members])
            Z.T[members] = axes / np.where(factors > 0, factors, np.inf)[..., None] @ self.Z.T[members]
            beta[members] *= factors
        return Z, beta, groups

    def _centred(self, columns: Indices) -> Floats:
        """In the data's units, less their means if there is an intercept."""
        units = self._matrix.units[columns]
        return self._matrix.take(columns) / np.where(units > 0, units, np.inf)

    def _chunks(self) -> Iterator[slice]:
        step = max(1, _CELLS_AT_ONCE // self.problem.sample.n_rows)
        return (slice(start, start + step) for start in range(0, len(self.columns), step))


def _by_width(groups: Indices, most_columns: int) -> Iterator[Indices]:
    """Batches of equally wide groups, with a row of members for each."""
    order = np.argsort(groups, kind="stable")
    widths = np.bincount(groups)[groups[order]]
    for width in np.unique(widths):
        members, step = order[widths == width].reshape(-1, width), max(1, most_columns // width)
        yield from np.split(members, range(step, len(members), step))
