"""What every storage offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hdstats._core import Matrix
from hdstats._typing import Floats, Indices

Rows = Indices | None  # distinct positions in order, or None for all
Moments = tuple[Floats, Floats]  # the columns' weighted means and variances

_CELLS_AT_ONCE = 2**21


class Storage(ABC):
    """A matrix that is never changed."""

    shape: tuple[int, int]
    names: Sequence[str] | None = None
    index: pd.Index | None = None  # the rows' labels
    coding: Any = None  # what the columns' numbers mean, if that can differ between files
    n_covariates = 0  # leading columns that are not penalized

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def cells(self) -> int:
        """The work of one pass."""
        return self.shape[0] * self.shape[1]

    @property
    def is_dense(self) -> bool:
        """Whether its cells are in an array, from which columns are cheap to copy."""
        return False

    @abstractmethod
    def take(self, rows: Rows, columns: Indices) -> Floats:
        """A column-major copy."""

    @abstractmethod
    def matrix(self, rows: Rows, weights: Floats, intercept: bool, threads: int, moments: Moments | None) -> Matrix: ...

    def on_rows(self, rows: Indices) -> "Storage":
        return SomeRows(self, rows)

    def aligned(self, values: Any) -> Any:
        """Values given with this matrix, in the order of its rows if it has labels for them."""
        return values

    @abstractmethod
    def unfinished_columns(self) -> Indices:
        """At least those that hold NaN or infinity."""

    def combine(self, rows: Rows, columns: Indices, coefficients: Floats) -> Floats:
        """The product of some columns with their coefficients, without a large copy."""
        total, step = np.zeros(len(self) if rows is None else len(rows)), max(64, _CELLS_AT_ONCE // len(self))
        for start in range(0, len(columns), step):
            total += self.take(rows, columns[start : start + step]) @ coefficients[start : start + step]
        return total


class SomeRows(Storage):
    """A view. Products multiply the other rows by 0, so that they too must be finite."""

    def __init__(self, whole: Storage, rows: Indices) -> None:
        self.whole, self.rows, self.shape = whole, rows, (len(rows), whole.shape[1])

    def _among_all(self, rows: Rows) -> Indices:
        return self.rows if rows is None else self.rows[rows]

    def take(self, rows: Rows, columns: Indices) -> Floats:
        return self.whole.take(self._among_all(rows), columns)

    def combine(self, rows: Rows, columns: Indices, coefficients: Floats) -> Floats:
        return self.whole.combine(self._among_all(rows), columns, coefficients)

    def matrix(self, rows: Rows, weights: Floats, intercept: bool, threads: int, moments: Moments | None) -> Matrix:
        return self.whole.matrix(self._among_all(rows), weights, intercept, threads, moments)

    def unfinished_columns(self) -> Indices:
        return self.whole.unfinished_columns()
