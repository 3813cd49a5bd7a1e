"""Matrices given as arrays or as frames of numbers."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from hdstats._typing import Floats, Indices
from hdstats.design.cells import as_numbers
from hdstats.design.sheets import naming_stray_rows
from hdstats.design.table import Table, as_array, as_table, is_frame
from hdstats.storage import Dense, Storage, copy_rows

_USE_A_FORMULA = "Code it as numbers, or use a formula, which codes factors for you."
_UNEXPLAINED = 1e-9  # 1 - |correlation| of a copy that was rounded to float32, or to five digits


def frame_or_array(argument: str, values: Any) -> Table | np.ndarray:
    """A table where the columns have names, else an array of one or two dimensions.

    Only a NumPy array shares its memory with the array that is returned.
    """
    if scipy.sparse.issparse(values):
        values = values.toarray()
    if isinstance(values, pd.Series) and values.name is not None:
        values = values.to_frame()
    if is_frame(values):
        return as_table(values)
    array = as_array(values)
    if array.ndim not in (1, 2):
        found = f"has shape {array.shape}" if array.ndim else f"is {values!r}"
        raise ValueError(f"{argument} must be a matrix with a row for each observation, but {found}.")
    return array if isinstance(values, np.ndarray) else array.copy(order="K")


@lru_cache(maxsize=4)
def numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple([f"{prefix}{j}" for j in range(count)])


def table_matrix(table: Table, names: Sequence[str]) -> Floats:
    """The named columns as a contiguous matrix. It is a copy, so that later edits of the frame change no result."""
    if len(names) > 1 and names == table.names and _is_one_array(table):
        return np.array(table.frame.to_numpy(), dtype=np.float64, order="K")
    table.prefetch(names)
    matrix = np.empty((len(table), len(names)), order="F")
    with naming_stray_rows(table.frame):
        for column, name in zip(matrix.T, names, strict=True):
            column[:] = as_numbers(name, table[name], _USE_A_FORMULA)
    return matrix


def _is_one_array(table: Table) -> bool:
    return table.is_one_array(0, len(table.names)) and set(table.frame.dtypes) == {table[table.names[0]].dtype}


def array_matrix(array: np.ndarray, names: Sequence[str]) -> Floats:
    """A contiguous float64 matrix: ``array`` itself, where it is one already."""
    if array.dtype.kind in "biuf":
        usable = (array.flags.c_contiguous or array.flags.f_contiguous) and array.flags.aligned
        return array.astype(np.float64, order="K" if usable else "F", copy=not usable)
    matrix = np.empty(array.shape, order="F")
    for j, name in enumerate(names):
        matrix[:, j] = as_numbers(name, array[:, j], _USE_A_FORMULA)
    return matrix


def take_rows(matrix: Floats | Storage, rows: Indices) -> Floats | Storage:
    if len(rows) == len(matrix):
        return matrix
    if isinstance(matrix, Storage):
        return matrix.on_rows(rows)
    return copy_rows(matrix, rows)


def equal_columns(X: Floats | Storage, column: Floats) -> Indices:
    """The columns of X that equal ``column``. Nearly all are ruled out by their moments, or by a few rows."""
    if isinstance(X, Storage):
        means, variances = X.matrix(None, np.ones(len(X)), False, 1, None).moments
        size = 1e-9 * np.mean(column**2)
        alike = np.flatnonzero(((means - column.mean()) ** 2 <= size) & (np.abs(variances - column.var()) <= size))
        return alike[equal_columns(X.take(None, alike), column)]
    candidates = np.arange(X.shape[1])
    rows = np.argsort(-np.abs(column))  # zeros last: in sparse data they rule out little
    start = 0
    while len(candidates) and start < len(rows):
        batch = rows[start : start + min(2 * start + 1, max(1, 2**16 // len(candidates)))]
        candidates = candidates[(X[np.ix_(batch, candidates)] == column[batch, None]).all(axis=0)]
        start += len(batch)
    return candidates


def counterparts(X: Floats | Storage, effect: Floats, intercept: bool) -> list[int]:
    """The columns that equal a random effect's, or else one that is the same in other units or from another origin.

    They are not penalized: dropping one would force the mean of its random slope to 0, and pass the trend off as
    variance.

    One is enough, since it spans the rest; and there can be many, such as time times each marker that does not vary.
    """
    is_constant = effect.min() == effect.max()
    if not X.shape[1] or (is_constant and intercept):
        return []
    equal = equal_columns(X, effect)
    if len(equal) or is_constant:
        return equal.tolist()
    standardized = (X if isinstance(X, Storage) else Dense(X)).matrix(None, np.ones(len(effect)), True, 1, None)
    correlations = standardized.products((effect - effect.mean()) / effect.std())[1:]
    return np.flatnonzero(np.abs(correlations) > 1 - _UNEXPLAINED)[:1].tolist()
