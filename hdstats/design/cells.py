"""What one column holds: numbers, labels or gaps."""

from itertools import filterfalse
from typing import Any

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices, Mask
from hdstats.design.messages import quote, show
from hdstats.design.text import as_text, refuse_numbers_as_text, visible

Cells = Any  # a 1-D numpy array or pandas extension array

_REAL_KINDS = ("floating", "mixed-integer-float", "decimal", "empty")
_DTYPE_OF_OBJECTS = {"boolean": np.bool_, "integer": np.int64, **dict.fromkeys(_REAL_KINDS, np.float64)}


def is_plain(cells: Cells) -> bool:
    """Whether numpy can do arithmetic on the cells as they are."""
    return type(cells) is np.ndarray and cells.dtype.kind in "biuf"


def is_numeric(cells: Cells) -> bool:
    return cells.dtype.kind in "biuf"


def holds_numbers(cells: Cells) -> bool:
    """Also true of integers that are kept as objects, for their length or their gaps."""
    return is_numeric(cells) or pd.api.types.infer_dtype(cells) == "integer"


def is_categorical(cells: Cells) -> bool:
    return isinstance(cells.dtype, pd.CategoricalDtype)


def decoded(cells: Cells) -> Cells:
    """The cells with text in place of bytes, which SAS and HDF5 files give."""
    if is_categorical(cells):
        categories = np.asarray(cells.categories)
        return cells.map(as_text, na_action="ignore") if _has_bytes(categories) else cells
    if not _has_bytes(cells):
        return cells
    return np.fromiter(map(as_text, cells), dtype=object, count=len(cells))


def _has_bytes(cells: Cells) -> bool:
    if cells.dtype.kind not in "OS" or isinstance(cells.dtype, pd.StringDtype):
        return False
    return any(issubclass(kind, bytes) for kind in set(map(type, cells)))


def missing_cells(cells: Cells) -> Mask:
    """NaN, None, NA, NaT, and text in which there is nothing to see."""
    if cells.dtype.kind == "f":  # nullable and Arrow floats can hold NaN beside their own NA
        return np.isnan(as_numbers("", cells))
    missing = np.asarray(pd.isna(cells))
    if cells.dtype.kind in "OUT":
        texts = np.asarray(cells, dtype=object).tolist()
        if blanks := set(filterfalse(visible, {text for text in texts if isinstance(text, str)})):
            return missing | np.array([isinstance(text, str) and text in blanks for text in texts], dtype=bool)
    return missing


def observed(cells: Cells, rows: Indices) -> Cells:
    """The cells of ``rows``, none of them missing, in the dtype they would have in a table without gaps."""
    taken = cells[rows]
    if is_categorical(taken) or taken.dtype.kind in "mM":
        return taken
    values = np.asarray(taken)
    if values.dtype.kind in "OUST":
        values = values.astype(object, copy=False)
        try:
            values = values.astype(_dtype_of_objects(values), copy=False)
        except OverflowError:  # identifiers too long for int64
            return values
    has_nan = type(cells) is np.ndarray and values.dtype.kind == "f" and pd.isna(cells).any()
    if has_nan and is_whole(values) and not too_long_for_floats(values).any():
        return values.astype(np.int64)  # a gap is what made pandas read these as floats
    return values


def _dtype_of_objects(values: np.ndarray) -> type:
    kind = pd.api.types.infer_dtype(values)
    if kind == "decimal":  # databases keep long identifiers as decimals
        floats = values.astype(np.float64)
        if too_long_for_floats(floats).any() and np.abs(floats).max() < 2.0**63 and not (values % 1).any():
            return np.int64
    return _DTYPE_OF_OBJECTS.get(kind, object)


def too_long_for_floats(values: np.ndarray) -> Mask:
    """Where a float can no longer tell a whole number from the next."""
    return np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)


def is_whole(values: Floats) -> bool:
    return bool(((values == np.rint(values)) & (np.abs(values) < 2.0**62)).all())


def as_numbers(name: str, cells: Cells, advice: str = "") -> Floats:
    """The cells as float64, with NaN for a gap. The result may be the user's own array."""
    if is_plain(cells):
        return cells.astype(np.float64, copy=False)
    if is_numeric(cells):
        return cells.to_numpy(dtype=np.float64, na_value=np.nan)
    rows = np.flatnonzero(~missing_cells(cells))
    numbers = np.full(len(cells), np.nan)
    if len(rows):
        values = observed(np.asarray(cells) if is_categorical(cells) else cells, rows)
        if not holds_numbers(values):
            distinct = distinct_values(name, values)
            refuse_numbers_as_text(name, distinct, offer_factor=False)
            raise ValueError(f"{name!r} must be numeric, but holds {quote(distinct)}. {advice}".strip())
        numbers[rows] = values
    return numbers


def distinct_values(name: str, values: Cells) -> list[Any]:
    try:
        return list(dict.fromkeys(values.tolist()))
    except TypeError:
        nested = next(value for value in values if not pd.api.types.is_hashable(value))
        raise TypeError(f"{name!r} must hold one number or label in a cell, but has {show(nested)}.") from None
