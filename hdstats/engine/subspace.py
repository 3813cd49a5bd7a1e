"""Orthonormal bases for small sets of columns, in which ordinary fits are well conditioned."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from hdstats._core import DenseMatrix, Loss, Solver
from hdstats._core.factorizations import householder
from hdstats._parallel import solver_threads
from hdstats._typing import Floats, Indices, Mask
from hdstats.engine.sample import Sample
from hdstats.penalties import Lasso
from hdstats.penalties.base import Columns

_ALIASED = 1e-7  # a normalized column this close to the span of earlier ones adds nothing, as in R
_LONG_QR = 2e9  # rows x columns^2, which takes about a tenth of a second


def triangle(A: Floats) -> Floats:
    """The square R of A = Q R. A is overwritten."""
    rows, k = A.shape
    if rows >= k and rows * k * k >= _LONG_QR:
        householder(packed := np.asfortranarray(A), solver_threads())
    else:
        packed = lapack.dgeqrf(A, lwork=32 * k, overwrite_a=True)[0]
    return np.triu(packed[:k]) if rows >= k else np.vstack([np.triu(packed), np.zeros((k - rows, k))])


def independent(R: Floats) -> Mask:
    """The columns that are not combinations of earlier ones."""
    keep, basis = np.zeros(R.shape[1], dtype=bool), np.empty((len(R), 0))
    for j, column in enumerate(R.T):
        for _ in range(2):
            column = column - basis @ (column @ basis)
        if (length := np.linalg.norm(column)) > _ALIASED:
            keep[j], basis = True, np.column_stack([basis, column / length])
    return keep


class ColumnPool:
    """Some columns and a response, factored once, so that each subset costs a small QR."""

    def __init__(self, sample: Sample, columns: Indices, response: Floats) -> None:
        self.columns, self.intercept = columns, sample.intercept
        stored = sample.gather(columns[columns >= sample.intercept])
        matrix = DenseMatrix(stored, None, sample.weights, sample.intercept, 1)
        if sample.response.absorbs_intercept:
            matrix.centre_columns()
        self.centres, self.units = matrix.centres, matrix.units
        self.normalized = matrix.take(np.arange(len(columns)))
        scaled = np.empty((sample.n_rows, len(columns) + 1), order="F")
        scaled[:, :-1], scaled[:, -1] = self.normalized, response
        scaled *= np.sqrt(sample.weights / sample.n_rows)[:, None]
        self.triangle = triangle(scaled)

    def _triangle_of(self, positions: Indices) -> Floats:
        if len(positions) == len(self.columns):
            return self.triangle
        return triangle(self.triangle[:, np.append(positions, -1)])

    def span(self, columns: Indices) -> "Subspace":
        """Both the pool's columns and these are sorted, and include the intercept if there is one."""
        positions = np.searchsorted(self.columns, columns)
        R = self._triangle_of(positions)
        kept = np.abs(np.diag(R)[:-1]) > _ALIASED
        if not kept.all():
            kept = independent(R[:, :-1])
            R = triangle(R[:, np.append(kept, True)])
        return Subspace(self, columns, kept, positions[kept], R[:-1, :-1], R[:-1, -1], R[-1, -1] ** 2)


@dataclass(frozen=True)
class Subspace:
    """The kept columns, normalized, are basis @ R. The basis has weighted mean squares 1."""

    pool: ColumnPool
    columns: Indices
    kept: Mask
    positions: Indices
    R: Floats
    least_squares: Floats  # the response's coordinates
    mean_square: float  # of its residual

    @property
    def rank(self) -> int:
        return len(self.positions)

    @cached_property
    def basis(self) -> Floats:
        columns = self.pool.normalized[:, self.positions]
        return blas.dtrsm(1.0, self.R, columns, side=1, overwrite_b=True) if self.rank else columns

    @cached_property
    def to_coefficients(self) -> Floats:
        """The matrix that turns coordinates into every column's coefficient, in original units."""
        T = np.zeros((len(self.columns), self.rank))
        if self.rank:
            T[self.kept] = lapack.dtrtri(self.R)[0] * self.pool.units[self.positions, None]
        if self.pool.intercept:
            self._uncentre(T)
        return T

    def _uncentre(self, T: Floats) -> None:
        T[0] -= self.pool.centres[self.positions] @ T[self.kept]

    def coordinates(self, eta: Floats, weights: Floats) -> Floats:
        """Those of the projection of a linear predictor."""
        return (weights * eta) @ self.basis / len(eta)


def unpenalized_solver(basis: Floats, weights: Floats, loss: Loss, start: Floats) -> Solver:
    k = len(start)
    matrix = DenseMatrix(basis, None, weights, False, solver_threads())
    return Solver(matrix, loss, Lasso().compile(Columns(np.zeros(k), np.ones(k))), np.arange(k), start)


def coordinates_of(solver: Solver, rank: int) -> Floats:
    return np.bincount(*solver.coefficients(), rank).astype(float)
