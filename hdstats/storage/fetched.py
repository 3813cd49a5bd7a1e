"""What storages share whose every read may cost a pass over all the data."""

from abc import abstractmethod
from typing import Any

import numpy as np

from hdstats._core import Matrix
from hdstats._core.remote import RemoteMatrix
from hdstats._typing import Floats, Indices
from hdstats.storage.base import Moments, Rows, Storage


class Fetched(Storage):
    """It keeps the columns that were last asked for, since a fit comes back to the same few."""

    cells_kept = 2**24

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        self._kept: dict[int, Floats] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": {}}

    @abstractmethod
    def products(self, vectors: Floats) -> Floats:
        """vectors @ X, for one vector or for the rows of a matrix, in one pass."""

    @abstractmethod
    def read(self, rows: Rows, columns: Indices) -> Floats:
        """As `take`, but keeping nothing."""

    @abstractmethod
    def _moments(self, shares: Floats) -> Moments:
        """For weights of all rows that sum to 1."""

    def can_keep(self, n_columns: int) -> bool:
        return 2 * len(self) * n_columns <= self.cells_kept

    def lacks(self, columns: Indices) -> bool:
        return not self._kept.keys() >= set(columns.tolist())

    def take(self, rows: Rows, columns: Indices) -> Floats:
        if not (len(columns) and self.can_keep(len(columns))):
            return self.read(rows, columns)
        kept, wanted = self._kept, columns.tolist()  # other threads replace the dict, and never change it
        if absent := sorted(set(wanted) - kept.keys()):
            if (len(kept) + len(absent)) * len(self) > self.cells_kept:
                kept = {j: kept[j].copy() for j in wanted if j in kept}
            self._kept = kept = kept | dict(zip(absent, self.read(None, np.array(absent)).T, strict=True))
        taken = np.array([kept[j] for j in wanted])
        return (taken if rows is None else taken.take(rows, axis=1)).T

    def matrix(self, rows: Rows, weights: Floats, intercept: bool, threads: int, moments: Moments | None) -> Matrix:
        if moments is None:
            shares = weights if rows is None else np.bincount(rows, weights, len(self))
            moments = self._moments(shares / len(weights))
        return RemoteMatrix(self, rows, intercept, moments)
