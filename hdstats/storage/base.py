"""What every storage offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from hdstats._core.matrix import Matrix
from hdstats._typing import Floats, Indices

Moments = tuple[Floats, Floats]  # the columns' weighted means and variances

_CELLS_AT_ONCE = 2**21


class Storage(ABC):
    """A matrix that is never changed. `rows` are distinct positions in order, or None for all."""

    shape: tuple[int, int]
    names: Sequence[str] | None = None
    n_covariates = 0  # leading columns that are not penalized

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def cells(self) -> int:
        """The work of one pass."""
        return self.shape[0] * self.shape[1]

    @abstractmethod
    def take(self, rows: Indices | None, columns: Indices) -> Floats:
        """A column-major copy."""

    @abstractmethod
    def matrix(self, rows: Indices | None, weights: Floats, intercept: bool, threads: int, moments: Moments | None) -> Matrix: ...

    @abstractmethod
    def on_rows(self, rows: Indices) -> "Storage": ...

    @abstractmethod
    def unfinished_columns(self) -> Indices:
        """At least those that hold NaN or infinity."""

    def combine(self, rows: Indices | None, columns: Indices, coefficients: Floats) -> Floats:
        """The product of some columns with their coefficients, without a large copy."""
        total, step = np.zeros(len(self) if rows is None else len(rows)), max(64, _CELLS_AT_ONCE // len(self))
        for start in range(0, len(columns), step):
            total += self.take(rows, columns[start : start + step]) @ coefficients[start : start + step]
        return total
