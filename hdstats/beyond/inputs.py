"""Checked tables of numbers and covariance matrices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg

from hdstats._checks import check_count, check_number
from hdstats._typing import Floats
from hdstats.design import Table, array_matrix, as_numbers, frame_or_array, listing, numbered, quote, repeated
from hdstats.design.rows import refuse_infinity
from hdstats.design.sheets import naming_stray_rows

ROUNDING = 1e-10  # an eigenvalue or an asymmetry this small, against the variances, counts as 0


@dataclass(frozen=True)
class Moments:
    """A covariance matrix, with the rows that it came from if they were given."""

    names: tuple[str, ...]
    covariance: Floats
    nobs: int | None
    rows: Floats | None = None
    dropped: int = 0


def read_matrix(argument: str, values: Any, most_columns: int) -> tuple[Floats, tuple[str, ...], pd.Index]:
    """The numbers, with NaN for gaps; the columns' names; and the rows' labels."""
    source = frame_or_array(argument, values)
    shape = source.frame.shape if isinstance(source, Table) else source.shape
    if len(shape) != 2 or shape[1] < 2:
        raise ValueError(f"{argument} must have at least two columns, but has shape {shape}.")
    if shape[1] > most_columns:
        raise ValueError(f"{argument} has {shape[1]:,} columns, and the limit is {most_columns:,}. Pass fewer.")
    if isinstance(source, Table):
        names, index = tuple(source.names), source.index
        if twice := repeated(names):
            raise ValueError(f"{argument} has several columns named {quote(twice)}. Rename or drop all but one.")
        source.prefetch(names)
        advice = "Leave it out, or make it the index."
        with naming_stray_rows(source.frame):
            matrix = np.column_stack([as_numbers(name, source[name], advice) for name in names])
    else:
        names, index = numbered("x", shape[1]), pd.RangeIndex(shape[0])
        matrix = array_matrix(source, names)
    refuse_infinity(names, matrix, index)
    return matrix, names, index


def covariance_of(rows: Floats) -> Floats:
    """With divisor n. A constant column's variance is exactly 0."""
    centred = rows - rows[0]
    centred -= centred.mean(axis=0)
    return centred.T @ centred / len(rows)


def from_rows(matrix: Floats, names: tuple[str, ...], missing: str) -> Moments:
    absent = np.isnan(matrix)
    if check_missing(missing) == "raise" and absent.any():
        counts = listing(f"{name!r} ({count})" for name, count in zip(names, absent.sum(axis=0), strict=True) if count)
        raise ValueError(f"Values are missing in {counts}. Fill them, or pass missing='drop' to leave those rows out.")
    rows = matrix[~absent.any(axis=1)]
    if len(rows) < 3:
        raise ValueError(f"At least 3 complete rows are needed, but there are {len(rows)}.")
    with np.errstate(over="ignore", invalid="ignore"):
        covariance = covariance_of(rows)
    if not np.isfinite(covariance).all():
        raise ValueError("The values are so large that their variances overflow. Rescale them.")
    return Moments(names, covariance, len(rows), rows, len(matrix) - len(rows))


def from_covariance(values: Any, nobs: int | None, most_columns: int) -> Moments:
    matrix, names, index = read_matrix("covariance", values, most_columns)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"covariance must be square, but has shape {matrix.shape}.")
    if isinstance(values, pd.DataFrame) and set(labels := index.map(str)) == set(names):
        matrix = matrix[labels.get_indexer(names)]
    if np.isnan(matrix).any():
        raise ValueError(f"covariance has a missing value in column {names[np.isnan(matrix).any(axis=0).argmax()]!r}.")
    scales = np.sqrt(np.abs(np.diag(matrix)))
    scales[scales == 0] = scales.max() or 1
    scaled = matrix / np.outer(scales, scales)
    if (asymmetry := np.abs(scaled - scaled.T)).max() > 1e-6:
        i, j = np.unravel_index(asymmetry.argmax(), matrix.shape)
        raise ValueError(
            f"covariance must be symmetric, but has {matrix[i, j]:.8g} and {matrix[j, i]:.8g} for "
            f"{names[i]!r} and {names[j]!r}."
        )
    if np.asarray(values).dtype == np.float32:  # rounding has moved any eigenvalues of 0, to either side
        spectrum, axes = np.linalg.eigh(scaled)
        scaled = axes * (spectrum * (np.abs(spectrum) > 1e-7 * len(names))) @ axes.T
        matrix = scaled * np.outer(scales, scales)
    if not exceeds(scaled, -ROUNDING * len(names)):
        raise ValueError(
            "covariance must be positive semidefinite, but scaled to unit variances it has the eigenvalue "
            f"{np.linalg.eigvalsh(scaled)[0]:.3g}. Rounding or pairwise deletion can do this: pass the rows instead."
        )
    return Moments(names, (matrix + matrix.T) / 2, None if nobs is None else check_count("nobs", nobs, 3))


def check_one_source(argument: str, rows: Any, covariance: Any, nobs: int | None) -> None:
    if (rows is None) == (covariance is None):
        raise ValueError(f"Give either {argument} or covariance=, and not both.")
    if rows is not None and nobs is not None:
        raise ValueError(f"nobs goes with covariance=. With {argument}, the rows are counted.")


def exceeds(matrix: Floats, floor: float) -> bool:
    """Whether all eigenvalues are above `floor`."""
    return scipy.linalg.lapack.dpotrf(matrix - floor * np.eye(len(matrix)), overwrite_a=True)[1] == 0


def check_missing(missing: str) -> str:
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}.")
    return missing


def check_tol(tol: float) -> float:
    return check_number("tol", tol, above=0, below=1)
