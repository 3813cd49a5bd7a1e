"""Which coefficients belong to the lower-order terms of each interaction."""

from collections.abc import Callable, Iterable
from itertools import chain, combinations

import numpy as np

from hdstats._typing import Indices
from hdstats.design.records import Design, Part

Key = frozenset[str]


def _pairs(design: Design, below: Callable[[int, tuple[Part, ...], dict], Iterable[Key]]) -> Indices:
    """Two rows: a penalized interaction's column, and a column of one of its lower terms."""
    parts = design.encoder.parts()
    columns: dict[Key, list[int]] = {}
    for column, factors in enumerate(parts):
        columns.setdefault(frozenset(factor.name for factor in factors), []).append(column)
    pairs = [
        (column, lower)
        for column, factors in enumerate(parts)
        if len(factors) > 1
        for key in below(column, factors, columns)
        for lower in columns.get(key, [])
    ]
    return np.array(pairs, dtype=np.intp).reshape(-1, 2).T


def _without_some(factors: tuple[Part, ...], removable: list[str]) -> Iterable[Key]:
    whole = frozenset(factor.name for factor in factors)
    removals = chain.from_iterable(combinations(removable, size + 1) for size in range(len(removable)))
    return [whole.difference(names) for names in removals if len(names) < len(whole)]


def parents(design: Design) -> Indices:
    """Pair each interaction with its main effects, and with whichever of its lower interactions the model has."""

    def checked(column: int, factors: tuple[Part, ...], columns: dict) -> Iterable[Key]:
        names = [factor.name for factor in factors]
        if absent := [name for name in names if frozenset([name]) not in columns]:
            raise ValueError(
                f"hierarchy=True keeps main effects with their interactions, but the model has "
                f"{design.terms[column]!r} without {absent[0]!r}. Add it, for example by writing * in place of :."
            )
        return _without_some(factors, names)

    return _pairs(design, checked)


def lower_terms(design: Design) -> Indices:
    """Pair each interaction with whichever of its lower terms the model has."""
    return _pairs(design, lambda _, factors, __: _without_some(factors, [factor.name for factor in factors]))


def margins(design: Design) -> Indices:
    """Pair each interaction with the terms that a change of reference level would mix into it."""
    return _pairs(
        design,
        lambda column, factors, _: (
            _without_some(factors, [factor.name for factor in factors if factor.has_reference])
            if design.penalty_weights[column] > 0
            else []
        ),
    )
