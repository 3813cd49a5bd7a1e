"""The values at which marginal means hold a variable: a factor's levels, or a number's mean."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices
from hdstats.design import Cells, Table, is_numeric, missing_cells, observed
from hdstats.design.cells import is_plain
from hdstats.design.labels import find_levels
from hdstats.design.rows import table_blocks
from hdstats.design.vectors import OFFSETS, RowVectors
from hdstats.formula.codings import FactorCoding
from hdstats.formula.columns import Coded, Recipe
from hdstats.formula.expressions import Expression, Source, variables_of


class Typical(NamedTuple):
    """A number that has just two values is held at both, as in emmeans, so that 0 and 1 act as labels would."""

    values: Cells
    spread: float | None = None  # a number's range; None for a factor, which has no slope


def offset_variable(argument: str, columns: Mapping[str, str | None]) -> str:
    """The name of ``offset=`` or ``exposure=``: its column, or "(exposure)" if it came as values."""
    return columns[argument] or f"({argument})"


def typical_numbers(X: Floats, freq_weights: Floats | None) -> list[Typical]:
    """Those of each column, whose gaps are NaN."""
    weights = np.ones(len(X)) if freq_weights is None else freq_weights
    means = weights @ X / weights.sum()
    for column in np.flatnonzero(np.isnan(means)):
        seen = ~np.isnan(X[:, column])
        means[column] = np.average(X[seen, column], weights=weights[seen])
    low, high = np.fmin.reduce(X, axis=0), np.fmax.reduce(X, axis=0)
    are_few = ~((low < X) & (high > X)).any(axis=0)
    return [
        Typical(np.unique([least, most]) if few else mean, most - least)
        for mean, least, most, few in zip(means[:, None], low.tolist(), high.tolist(), are_few.tolist(), strict=True)
    ]


def learn_typical(
    recipes: Sequence[Recipe], offsets: Sequence[Source], vectors: RowVectors, table: Table, rows: Indices
) -> dict[str, Typical]:
    """Those that the design cannot give back. It has the numbers that are columns, and the levels of plain factors."""
    others = [recipe for recipe in recipes if len(recipe) != 1 or type(recipe[0]) is not str]  # seldom many
    parts = dict.fromkeys(chain.from_iterable(others))
    codings = [part.coding for part in parts if isinstance(part, Coded)]
    computed = [coding for coding in dict.fromkeys(codings) if isinstance(coding.source, Expression)]
    in_products = [part for part in parts if isinstance(part, str)]
    if in_products:
        columns = set(recipes)
        in_products = [name for name in in_products if (name,) not in columns]
    inputs = list(dict.fromkeys(chain(*map(variables_of, [*(coding.source for coding in computed), *offsets]))))
    factors = {name: each for each in computed if isinstance(each, FactorCoding) for name in variables_of(each.source)}

    freq_weights = vectors.take("freq_weights", rows)
    typical: dict[str, Typical] = {}
    numbers = [*in_products, *(name for name in inputs if name not in factors and _is_real(table[name]))]
    for names, block in table_blocks(table, numbers):
        typical.update(
            zip(names, typical_numbers(block if len(rows) == len(table) else block[rows], freq_weights), strict=True)
        )
    for name in set(inputs).difference(numbers):
        typical[name] = _typical_input(name, table[name], rows, factors.get(name), freq_weights)
    for argument in vectors.values.keys() & OFFSETS:
        (values,) = typical_numbers(vectors.values[argument][rows, None], freq_weights)
        typical.setdefault(offset_variable(argument, vectors.columns), values)
    return typical


def _is_real(cells: Cells) -> bool:
    return is_plain(cells) and cells.dtype.kind != "b"


def _typical_input(
    name: str, cells: Cells, rows: Indices, factor: FactorCoding | None, freq_weights: Floats | None
) -> Typical:
    """A number or a date has levels if a factor tells all its values apart, as ``C(visit)`` does and ``cut`` not."""
    seen = ~missing_cells(cells)[rows]
    values, weights = observed(cells, rows[seen]), None if freq_weights is None else freq_weights[seen]
    distinct = pd.unique(values)
    is_continuous = len(distinct) > (2 if factor is None else max(len(factor.levels), 2))
    if is_numeric(values) and (is_continuous or (factor is None and values.dtype.kind != "b")):
        return typical_numbers(values.astype(np.float64)[:, None], weights)[0]
    if values.dtype.kind in "mM" and is_continuous:
        return Typical(pd.array([pd.Series(values).repeat(1 if weights is None else weights).mean()]))
    levels = find_levels(name, distinct)
    if factor is not None and set(factor.levels) == set(levels):  # in the order that C(levels=) or relevel() gave
        levels = factor.levels
    positions = {level: position for position, level in enumerate(distinct.tolist())}
    return Typical(distinct[[positions[level] for level in levels]])
