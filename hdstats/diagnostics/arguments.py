"""Reads designs, coefficients, supports and weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices
from hdstats.design import array_matrix, frame_or_array, numbered, quote, suggest, table_matrix
from hdstats.penalties import SLOPE


def read_design(X: Any) -> tuple[Floats, Sequence[str]]:
    """The matrix, which may be the user's own memory, and its columns' names."""
    source = frame_or_array("X", X)
    names: Sequence[str]
    if isinstance(source, np.ndarray):
        if source.ndim != 2:
            raise ValueError(f"X must be a matrix with a row for each observation, but has shape {source.shape}.")
        names = numbered("x", source.shape[1])
        matrix = array_matrix(source, names)
    else:
        names = source.names
        matrix = table_matrix(source, names)
    if matrix.size == 0:
        raise ValueError(f"X needs at least one row and one column, but has shape {matrix.shape}.")
    if (bad := np.flatnonzero(~np.isfinite(matrix).all(axis=0))).size:
        raise ValueError(f"X has missing or infinite values in {quote(names[j] for j in bad)}. Fill or drop them.")
    return matrix, names


def read_numbers(argument: str, values: Any) -> Floats:
    vector = np.asarray(values)
    if vector.dtype.kind not in "biuf":
        raise TypeError(f"{argument} must hold real numbers, not {values!r:.60}.")
    if vector.ndim != 1 or vector.size == 0:
        raise ValueError(f"{argument} must be a vector with at least one entry, but has shape {vector.shape}.")
    if (bad := ~np.isfinite(vector)).any():
        raise ValueError(f"{argument} must be finite, but has {vector[bad][0]} at position {bad.argmax()}.")
    return vector.astype(float)


def read_coefficients(beta: Any, names: Sequence[str]) -> Floats:
    """A number for each column, or numbers by name with 0 for the columns left out."""
    if isinstance(beta, Mapping) or _is_labelled(beta):
        beta, vector = pd.Series(beta), np.zeros(len(names))
        if len(beta):
            vector[_distinct("beta", _positions("beta", beta.index, names), names)] = read_numbers("beta", beta)
        return vector
    vector = read_numbers("beta", beta)
    if len(vector) != len(names):
        raise ValueError(f"beta has {len(vector)} entries, but X has {len(names)} columns. Give one for each.")
    return vector


def read_support(support: Any, names: Sequence[str]) -> Indices:
    """Sorted positions, from positions, names or a mask."""
    if _is_labelled(support) and pd.api.types.is_bool_dtype(support):
        support = support.index[support]
    given = np.asarray(list(support) if pd.api.types.is_list_like(support) else [support])
    if given.ndim != 1 or (given.size and given.dtype.kind not in "biuU"):
        raise TypeError(f"support must list positions or names of columns, or be a mask; not {support!r:.60}.")
    if given.dtype.kind == "b":
        if len(given) != len(names):
            raise ValueError(f"support is a mask of length {len(given)}, but X has {len(names)} columns.")
        given = np.flatnonzero(given)
    elif given.dtype.kind == "U":
        given = _positions("support", given, names)
    if given.size == 0:
        raise ValueError("support is empty. Give at least one column.")
    if (outside := (given < 0) | (given >= len(names))).any():
        raise ValueError(f"support has {quote(given[outside])}, but positions in X run from 0 to {len(names) - 1}.")
    return np.sort(_distinct("support", given.astype(np.intp), names))


def read_weights(weights: Any, count: int) -> Floats:
    """SLOPE's sequence."""
    vector = read_numbers("weights", weights)
    if len(vector) != count:
        raise ValueError(f"weights has {len(vector)} entries, but needs {count}: one for each rank.")
    try:
        SLOPE(sequence=vector)
    except ValueError as error:
        raise ValueError(f"weights are not valid for SLOPE: the {error}") from None
    return vector


def _is_labelled(values: Any) -> bool:
    return isinstance(values, pd.Series) and not pd.api.types.is_integer_dtype(values.index)


def _positions(argument: str, labels: Any, names: Sequence[str]) -> Indices:
    known, wanted = {name: j for j, name in enumerate(names)}, list(map(str, labels))
    for label in wanted:
        if label not in known:
            hint = "Drop it, and centre X instead." if label == "Intercept" else suggest(label, names)
            raise ValueError(f"{argument} names {label!r}, which is not a column of X. {hint}")
    return np.array([known[label] for label in wanted], dtype=np.intp)


def _distinct(argument: str, positions: Indices, names: Sequence[str]) -> Indices:
    if (repeated := np.flatnonzero(np.bincount(positions) > 1)).size:
        raise ValueError(f"{argument} gives {quote(names[j] for j in repeated.tolist())} more than once.")
    return positions
