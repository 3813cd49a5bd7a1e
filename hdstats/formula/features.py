"""Builds a design whose features stay in their assays."""

from collections.abc import Callable, Sequence

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.design.joined import JoinedTable, Link
from hdstats.formula.columns import Recipe, recipe_variables
from hdstats.storage import Dense, Storage
from hdstats.storage.joined import Joined


def with_features(
    table: JoinedTable,
    rows: Indices,
    recipes: Sequence[Recipe],
    build: Callable[[Sequence[Recipe]], Floats | Storage],
    as_array: bool,
) -> Floats | Storage:
    """The columns that are just a feature come from their assay, and `build` computes the others.

    The result is an array if that is asked for, or if it is no larger than a copy of the assays would be.
    """
    names = [recipe[0] if len(recipe) == 1 and isinstance(recipe[0], str) else "" for recipe in recipes]
    links = list(table.by_link(names))
    placed = np.setdiff1d(np.arange(len(recipes)), [k for _, places, _ in links for k in places.tolist()]).astype(
        np.intp
    )
    others = [recipes[k] for k in placed]
    table.prefetch(recipe_variables(others))
    X = build(others)
    for link, places, columns in links:
        own = X if isinstance(X, Storage) else Dense(X)
        distinct, codes = np.unique(link.rows[rows], return_inverse=True)
        stored = None if as_array else link.assay.in_place(distinct, columns)
        placed, before = np.union1d(placed, places), placed
        old, new = np.searchsorted(placed, before), np.searchsorted(placed, places)
        if as_array or (stored is None and len(distinct) == len(rows) and isinstance(X, np.ndarray)):
            X = np.empty((len(rows), len(placed)), order="F")
            X[:, old] = own.take(None, np.arange(len(old)))
            _fill(X, new, link, columns, rows)
            continue
        if stored is None:
            copy, everything = np.empty((len(distinct), len(columns)), order="F"), np.arange(len(columns))
            _fill(copy, everything, Link(link.assay, distinct), columns, None)
            stored = Dense(copy), everything
        sources = np.empty(len(placed), dtype=np.intp)
        sources[old], sources[new] = np.arange(len(old)), len(old) + stored[1]
        X = Joined(own, stored[0], codes, sources)
    return X


def _fill(X: Floats, places: Indices, link: Link, columns: Indices, rows: Indices | None) -> None:
    for part in link.assay.chunks(len(columns)):
        X[:, places[part]] = link.take(columns[part], rows)
