"""Which coefficients belong to the lower-order terms of each interaction."""

from itertools import combinations

import numpy as np

from hdstats._typing import Indices
from hdstats.design.records import Design, Part


def _pairs(parts: list[tuple[Part, ...]], only_with_reference: bool = False) -> Indices:
    """Two rows: an interaction's column, and a column of a term that lacks some of its factors."""
    columns: dict[frozenset[str], list[int]] = {}
    for column, factors in enumerate(parts):
        columns.setdefault(frozenset(factor.name for factor in factors), []).append(column)
    pairs = []
    for column, factors in enumerate(parts):
        if len(factors) > 1:
            whole = frozenset(factor.name for factor in factors)
            removable = [factor.name for factor in factors if factor.has_reference or not only_with_reference]
            for size in range(1, len(whole)):
                for removed in combinations(removable, size):
                    pairs += [(column, lower) for lower in columns.get(whole.difference(removed), [])]
    return np.array(pairs, dtype=np.intp).reshape(-1, 2).T


def _parts(design: Design) -> list[tuple[Part, ...]]:
    """None at all if no term is an interaction, since describing many thousands of columns takes long."""
    return design.encoder.parts() if any(":" in name for name in design.names) else []


def parents(design: Design) -> Indices:
    """Pair each interaction with its main effects, and with whichever of its lower interactions the model has."""
    parts = design.encoder.parts()
    main_effects = {factors[0].name for factors in parts if len({factor.name for factor in factors}) == 1}
    for term, factors in zip(design.terms, parts, strict=True):
        if absent := [factor.name for factor in factors if factor.name not in main_effects]:
            raise ValueError(
                f"hierarchy=True keeps main effects with their interactions, but the model has "
                f"{term!r} without {absent[0]!r}. Add it, for example by writing * in place of :."
            )
    return _pairs(parts)


def lower_terms(design: Design) -> Indices:
    """Pair each interaction with whichever of its lower terms the model has."""
    return _pairs(_parts(design))


def margins(design: Design) -> Indices:
    """Pair each penalized interaction with the terms that a change of reference level would mix into it."""
    pairs = _pairs(_parts(design), only_with_reference=True)
    return pairs[:, design.penalty_weights[pairs[0]] > 0]
