"""Builds a design that is mostly dummies as a sparse matrix."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import sparse

from hdstats._typing import Indices
from hdstats.formula.codings import FactorCoding
from hdstats.formula.columns import Coded, Reader, Recipe, dummy_levels
from hdstats.storage import Sparse

_CELLS_WORTH_COMPRESSING, _DENSEST = 2**21, 0.1


def is_mostly_zero(recipes: Sequence[Recipe], n_rows: int) -> bool:
    if len(recipes) * n_rows < _CELLS_WORTH_COMPRESSING:
        return False
    return sum(1 / dummy_levels(recipe) for recipe in recipes) < _DENSEST * len(recipes)


def compressed(reader: Reader, recipes: Sequence[Recipe]) -> Sparse:
    """A column with a dummy is computed on that level's rows alone. There must be no gaps."""

    @cache
    def rows_by_level(coding: FactorCoding) -> list[Indices]:
        codes = reader.read(coding)
        return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=len(coding.levels))))

    numbers, everything = cache(lambda name: reader.matrix([(name,)])[:, 0]), np.arange(len(reader.rows))
    indices, values = [], []
    for recipe in recipes:
        dummy = max(recipe, key=lambda part: dummy_levels((part,)))
        rows = everything
        if isinstance(dummy, Coded) and dummy_levels((dummy,)) > 1:
            rows = rows_by_level(dummy.coding)[dummy.position]
        cells = np.ones(len(rows))
        for part in recipe:
            if isinstance(part, Coded):
                cells *= part.coding.column(reader.read(part.coding)[rows], part.reduced, part.position)
            else:
                cells *= numbers(part)[rows]
        indices.append(rows[cells != 0].astype(np.intc))
        values.append(cells[cells != 0])
    starts = np.append(0, np.cumsum(list(map(len, values))))
    shape = len(everything), len(recipes)
    return Sparse(sparse.csc_array((np.concatenate(values), np.concatenate(indices), starts), shape))
