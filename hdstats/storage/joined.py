"""A design whose features stay in their assay, where one row can serve all of a subject's visits."""

import numpy as np

from hdstats._core import Matrix
from hdstats._core.joined import JoinedMatrix
from hdstats._typing import Floats, Indices
from hdstats.storage.base import Moments, Rows, Storage


class Joined(Storage):
    """Column j is the `sources[j]`-th of `own`'s columns followed by the assay's, whose row i is their `codes[i]`-th.

    The assay may have columns that are not in use.
    """

    def __init__(self, own: Storage, assay: Storage, codes: Indices, sources: Indices) -> None:
        self.own, self.assay, self.codes, self.sources = own, assay, codes, sources
        self.shape = len(codes), len(sources)

    @property
    def cells(self) -> int:
        return self.own.cells + self.assay.cells

    @property
    def is_dense(self) -> bool:
        return self.own.is_dense and self.assay.is_dense

    def _assay_rows(self, rows: Rows) -> tuple[Rows, Indices]:
        """The distinct ones that some rows need, and each row's position among them."""
        distinct, codes = np.unique(self.codes if rows is None else self.codes[rows], return_inverse=True)
        return None if len(distinct) == len(self.assay) else distinct, codes

    def take(self, rows: Rows, columns: Indices) -> Floats:
        sources, first = self.sources[columns], self.own.shape[1]
        is_own = sources < first
        if is_own.all():
            return self.own.take(rows, sources)
        codes = self.codes if rows is None else self.codes[rows]
        features = self.assay.take(None, sources[~is_own] - first).T.take(codes, axis=1).T
        if not is_own.any():
            return features
        taken = np.empty((len(codes), len(sources)), order="F")
        taken[:, is_own], taken[:, ~is_own] = self.own.take(rows, sources[is_own]), features
        return taken

    def combine(self, rows: Rows, columns: Indices, coefficients: Floats) -> Floats:
        sources, first = self.sources[columns], self.own.shape[1]
        is_own = sources < first
        features = self.assay.combine(None, sources[~is_own] - first, coefficients[~is_own])
        own = self.own.combine(rows, sources[is_own], coefficients[is_own])
        return own + features[self.codes if rows is None else self.codes[rows]]

    def matrix(self, rows: Rows, weights: Floats, intercept: bool, threads: int, moments: Moments | None) -> Matrix:
        first, (distinct, codes) = self.own.shape[1], self._assay_rows(rows)
        of_own = of_assay = None
        if moments is not None:
            both = np.zeros((2, first + self.assay.shape[1]))
            both[:, self.sources] = moments
            of_own, of_assay = (both[0, :first], both[1, :first]), (both[0, first:], both[1, first:])
        totals = np.bincount(codes, weights).astype(np.float64)
        own = self.own.matrix(rows, weights, intercept, threads, of_own)
        assay = self.assay.matrix(distinct, totals * (len(totals) / len(codes)), intercept, threads, of_assay)
        return JoinedMatrix(own, assay, codes, self.sources)

    def unfinished_columns(self) -> Indices:
        found = np.append(self.own.unfinished_columns(), self.own.shape[1] + self.assay.unfinished_columns())
        return np.flatnonzero(np.isin(self.sources, found))
