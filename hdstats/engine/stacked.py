"""A sample, and its subspaces, for a model in which each row has a linear predictor for each class but one.

A vector such as eta holds one run of the rows for each predictor. `design.stacked` numbers the coefficients.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.linalg import blas

from hdstats._core import Matrix
from hdstats._core.stacked import StackedMatrix
from hdstats._typing import Floats, Indices, Mask
from hdstats.design import Response
from hdstats.design.stacked import columns_of
from hdstats.engine.records import Fit
from hdstats.engine.sample import Sample
from hdstats.engine.subspace import ColumnPool, Subspace, triangle


class StackedSample(Sample):
    @classmethod
    def of(cls, sample: Sample) -> Self:
        return cls(*(getattr(sample, each.name) for each in fields(sample)))

    @cached_property
    def width(self) -> int:
        return len(self.response.suffixes)

    @cached_property
    def plain(self) -> Sample:
        return Sample(*(getattr(self, each.name) for each in fields(self)))

    @cached_property
    def root(self) -> Floats:
        """That of the sum of squares about the mean over all classes, where the reference has coefficient 0."""
        return np.linalg.cholesky(np.eye(self.width) - 1 / (self.width + 1)).astype(float)

    @cached_property
    def ranked_response(self) -> Response:
        """Classes are ranked by their sizes, and then by how far their means of the columns are from the others'."""
        matrix, codes = self.plain.matrix(), self.y.astype(np.intp)
        sizes = np.bincount(codes, self.freq_weights)
        distances = [np.linalg.norm(matrix.products(self.weights * (codes == k))).round(9) for k in range(len(sizes))]
        return replace(self.response, y=np.argsort(np.lexsort((distances, sizes)))[codes].astype(float))

    def matrix(self) -> Matrix:
        return StackedMatrix(self.plain.matrix(), self.width)

    def gather(self, columns: Indices) -> Floats:
        """Each coefficient's column, on the plain rows."""
        distinct, positions = np.unique(columns // self.width, return_inverse=True)
        return self.plain.gather(distinct)[:, positions]

    def by_row(self, values: Floats) -> Floats:
        return values.reshape(self.width, self.n_rows).T

    def spread(self, X: Floats, columns: Indices) -> Floats:
        return spread(X, columns % self.width, self.width)

    def eta(self, fit: Fit) -> Floats:
        columns, table = self.table(fit)
        return np.concatenate([self.plain.eta(replace(fit, columns=columns, coefficients=each)) for each in table.T])

    def etas(self, fits: Sequence[Fit]) -> Iterator[Floats]:
        columns = np.unique(np.concatenate([fit.columns for fit in fits]) // self.width)
        X = self.plain.gather(columns)
        for own, table in map(self.table, fits):
            yield (X[:, np.searchsorted(columns, own)] @ table).ravel(order="F")

    def table(self, fit: Fit) -> tuple[Indices, Floats]:
        """The fit's columns, and their coefficients with a column for each predictor."""
        columns, positions = np.unique(fit.columns // self.width, return_inverse=True)
        table = np.zeros((len(columns), self.width))
        table[positions, fit.columns % self.width] = fit.coefficients
        return columns, table

    def rows_with_missing(self, columns: Indices) -> Mask:
        return self.plain.rows_with_missing(columns_of(columns, self.width))

    def imputations(self, columns: Indices, response: Floats) -> list[Callable[[], Sample]]:
        def stacked(draw: Callable[[], Sample]) -> Sample:
            return self.of(draw())

        return [partial(stacked, draw) for draw in self.plain.imputations(columns_of(columns, self.width), response)]


def spread(X: Floats, predictors: Indices, width: int) -> Floats:
    """Each column in its predictor's run of rows, with 0 in the others."""
    stacked = np.zeros((len(predictors), width, len(X)))
    stacked[np.arange(len(predictors)), predictors] = X.T
    return stacked.reshape(len(predictors), width * len(X)).T


class StackedPool(ColumnPool):
    """Different predictors' columns are orthogonal, so one factor of the plain columns serves them all."""

    def __init__(self, sample: Sample, columns: Indices) -> None:
        self.columns, self.intercept, self.width = columns, sample.intercept, sample.width
        distinct, self.places = np.unique(columns // self.width, return_inverse=True)
        self.plain, self.predictors = ColumnPool(sample.plain, distinct, np.zeros(sample.n_rows)), columns % self.width
        self.centres, self.units = self.plain.centres[self.places], self.plain.units[self.places]
        factor = spread(self.plain.triangle[:, self.places], self.predictors, self.width)
        self.triangle = np.column_stack([factor, np.zeros(len(factor))])

    @cached_property
    def normalized(self) -> Floats:  # type: ignore[override]
        return spread(self.plain.normalized[:, self.places], self.predictors, self.width)

    def _triangle_of(self, positions: Indices) -> Floats:
        """This pool's own factor is not triangular."""
        return triangle(self.triangle[:, np.append(positions, -1)])

    def span(self, columns: Indices) -> "StackedSubspace":
        found = super().span(columns)
        return StackedSubspace(*(getattr(found, each.name) for each in fields(found)))


@dataclass(frozen=True)
class StackedSubspace(Subspace):
    """Each coordinate belongs to one predictor, and its basis vector is 0 in the other predictors' rows."""

    pool: StackedPool

    @cached_property
    def predictors(self) -> Indices:
        return self.pool.predictors[self.positions]

    @cached_property
    def compact(self) -> Floats:
        """The basis vectors, each in its own predictor's rows."""
        columns = self.pool.plain.normalized[:, self.pool.places[self.positions]]
        return blas.dtrsm(1.0, self.R, columns, side=1, overwrite_b=True) if self.rank else columns

    @cached_property
    def basis(self) -> Floats:
        return spread(self.compact, self.predictors, self.pool.width)

    def _uncentre(self, T: Floats) -> None:
        shifts = self.pool.centres[self.positions] * (self.predictors == np.arange(self.pool.width)[:, None])
        T[: self.pool.width] -= shifts @ T[self.kept]

    def coordinates(self, eta: Floats, weights: Floats) -> Floats:
        products = (eta.reshape(self.pool.width, -1) * weights) @ self.compact
        return products[self.predictors, np.arange(self.rank)] / len(weights)
