"""The values of one column or expression, in one of three forms: numbers, a basis, or labels."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd
from formulaic.materializers import FactorValues
from formulaic.utils.cast import as_columns

from hdstats._typing import Floats, Indices, Mask
from hdstats.design import (
    Cells,
    Table,
    as_numbers,
    is_categorical,
    is_numeric,
    missing_cells,
    observed,
    quote,
    read_vector,
    show,
)
from hdstats.design.labels import find_levels
from hdstats.formula.expressions import Expression, Source, variables_of
from hdstats.formula.factors import Categorical


@dataclass(frozen=True)
class Basis:
    """Several numeric columns, as from a spline."""

    matrix: Floats
    suffixes: list[str]
    redundant: int | None  # the column to drop beside an intercept, if together they span one


def is_missing(table: Table, sources: Iterable[Source]) -> Mask:
    missing = np.zeros(len(table), dtype=bool)
    for source in sources:
        for name in variables_of(source):
            missing |= missing_cells(table[name])
    return missing


def evaluate(source: Source, table: Table, rows: Indices) -> Cells | Basis | Categorical:
    """Evaluate on rows without gaps, and refuse any result that is missing or infinite."""
    if isinstance(source, str):
        return _complete(source, table[source], table, rows, rows)
    if source.only_for is not None and source.only_for != _digest(source, table, rows):
        raise ValueError(
            f"{source.label!r} cannot be computed for other data than the fit's, because its value in a row depends "
            "on the other rows. Make it a column of the data, or write it with fixed numbers or with summaries, "
            "as in cut(x, quantile(x), include.lowest=TRUE)."
        )
    if not source.may_mix_rows:
        return _computed(source, table, rows)
    source.keep_summaries(table, rows)
    value = _computed(source, table, rows)
    source.may_mix_rows = False
    if _depends_on_other_rows(source.unchecked(), _cells(value), table, rows):
        source.only_for = _digest(source, table, rows)
    return value


def _depends_on_other_rows(source: Expression, whole: Cells, table: Table, rows: Indices) -> bool:
    """Whether the values change among only the rows where the first variable is low, or high, or in a row alone."""
    if not source.variables:
        return False
    order = np.argsort(pd.factorize(table[source.variables[0]][rows], sort=True)[0], kind="stable")
    third = len(rows) // 3 + 1
    for part in order[:third][::-1], order[third:], order[:1], order[third - 1 : third], order[-1:]:
        try:
            with warnings.catch_warnings(action="ignore"):
                values = _cells(_computed(source, table, rows[part]))
        except ValueError:
            if len(part) > 1:  # a sound function may still fail on one row
                return True
            continue
        if values.shape != whole[part].shape or not _agree(values, whole, part):
            return True
    return False


def _agree(values: Cells, whole: Cells, part: Indices) -> bool:
    if is_numeric(values) and is_numeric(whole):
        size = np.ptp(whole.astype(np.float64), axis=0)
        return np.allclose(values, whole[part], rtol=1e-9, atol=1e-6 * size)
    return bool(values.tolist() == whole[part].tolist())


def _digest(source: Expression, table: Table, rows: Indices) -> bytes:
    columns = [pd.util.hash_array(np.asarray(observed(table[name], rows))) for name in source.variables]
    return sha256(np.array(columns).tobytes()).digest()


def _computed(source: Expression, table: Table, rows: Indices) -> Cells | Basis | Categorical:
    value = source.evaluate(table, rows)
    metadata = getattr(value, "__formulaic_metadata__", None)
    if isinstance(value, Categorical):
        return replace(value, values=_vector(source, value.values, table, rows))
    if not (isinstance(value, dict) or len(getattr(value, "shape", ())) == 2):
        values = _vector(source, value, table, rows)
        return Categorical(values) if metadata and metadata.kind.value == "categorical" else values
    columns = {key: column for key, column in as_columns(value).items() if not str(key).startswith("__")}
    numbers = [as_numbers(source.label, _vector(source, column, table, rows)) for column in columns.values()]
    names = [(metadata.format if metadata else "[{field}]").format(name="", field=key) for key in columns]
    dropped = list(columns).index(metadata.drop_field) if metadata and metadata.spans_intercept else None
    return Basis(np.array(numbers).reshape(len(columns), len(rows)).T, names, dropped)


def evaluate_cells(source: Source, table: Table, rows: Indices) -> Cells:
    """Evaluate to a plain vector, or to a matrix where there are several columns."""
    return _cells(evaluate(source, table, rows))


def evaluate_response(source: Source, table: Table, rows: Indices) -> Cells:
    """As `evaluate_cells`, but ``C(y, levels=[...])`` keeps its order, which says what a success is.

    It is an ordered categorical unless the alphabet had a part in that order.
    """
    value = evaluate(source, table, rows)
    if isinstance(source, Expression):
        source.only_for = None  # a response is never predicted from, and another sample may have ranks of its own
    if not isinstance(value, Categorical):
        return _cells(value)
    listed = [] if value.levels is None else value.levels
    levels = dict.fromkeys([*listed, *find_levels(str(source), value.values)])
    has_own_order = is_numeric(value.values) or (is_categorical(value.values) and value.values.ordered)
    is_ordered = has_own_order if value.levels is None else len(levels) == len(set(listed))
    return pd.Categorical(np.asarray(value.values), list(levels), is_ordered)


def _cells(value: Cells | Basis | Categorical) -> Cells:
    if isinstance(value, Basis):
        return value.matrix[:, 0] if value.matrix.shape[1] == 1 else value.matrix
    return value.values if isinstance(value, Categorical) else value


def _vector(source: Source, value: Any, table: Table, rows: Indices) -> Cells:
    value = value.__wrapped__ if isinstance(value, FactorValues) else value
    cells = read_vector(f"The term {str(source)!r}", value, pd.RangeIndex(len(rows)))
    return _complete(source, cells, table, rows, np.arange(len(rows)))


def _complete(source: Source, cells: Cells, table: Table, rows: Indices, positions: Indices) -> Cells:
    """The cells at ``positions``, which stand for the table's ``rows``."""
    invalid = np.zeros(len(rows), dtype=bool) if isinstance(source, str) else missing_cells(cells)
    if not invalid.any():
        cells = observed(cells, positions)
        invalid = np.isinf(cells) if is_numeric(cells) else invalid
    if invalid.any():
        row = rows[invalid.argmax()]
        inputs = ", ".join(f"{name} = {show(table[name][row])}" for name in dict.fromkeys(variables_of(source)))
        raise ValueError(
            f"{str(source)!r} gives {quote(cells[invalid][:1])} in {invalid.sum():,} of {len(rows):,} rows, first in "
            f"row {show(table.index[row])}, where {inputs}. Change the term, or correct or leave out those rows."
        )
    return cells
