"""Type III hypotheses, which do not depend on how factors are coded.

A term's effect is averaged, with equal weights, over the levels of the other factors. Numeric variables that are not in
the term are held at 0. So in ``a * x`` the slope of x is the mean of the levels' slopes, and a is compared at x = 0.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.design import Design
from hdstats.formula.codings import FactorCoding
from hdstats.formula.columns import Recipe
from hdstats.formula.encoder import FormulaEncoder
from hdstats.inference.wald import WaldTests
from hdstats.missing.encoder import plain

_ROUNDING = 1e-9


class Product(NamedTuple):
    """A function of the numeric variables, times a number for each level of some factors.

    It is a column, whose other factors have 1 for each level; or a contrast of predictions, which averages over those.
    """

    numeric: frozenset[Hashable]
    by_level: dict[FactorCoding, Floats]


class TermHypotheses:
    """The contrasts of one fit's coefficients that test each term."""

    def __init__(self, design: Design, tests: WaldTests) -> None:
        self.tests, self.columns = tests, tests.estimate.fit.columns
        encoder, own = plain(design.encoder), self.columns[self.columns < len(design.names)]
        self.terms = np.array([design.terms[j] for j in own], dtype=object)
        width = tests.likelihood.sample.width
        self.recipes: list[Recipe] = [
            encoder.recipes[j] if isinstance(encoder, FormulaEncoder) else (str(j),) for j in own // width
        ]
        if width > 1:  # a class's coefficient is that of the column times a variable that marks the class
            self.recipes = [(*recipe, f"`{k}`") for recipe, k in zip(self.recipes, own % width, strict=True)]
        self.products = [_column(recipe) for recipe in self.recipes]
        self.sharing: dict[Hashable, list[int]] = {}  # the columns that have each numeric part
        for position, each in enumerate(self.products):
            self.sharing.setdefault(each.numeric, []).append(position)

    def of(self, term: str) -> Floats:
        own, aliased = np.flatnonzero(self.terms == term), self.tests.estimate.aliased
        related = np.unique(np.concatenate([self.sharing[key] for key in {self.products[j].numeric for j in own}]))
        factors = self.products[own[0]].by_level.keys()
        higher = related[[self.products[j].by_level.keys() > factors for j in related]]
        rows = self._in_treatment_basis(own, self._averaged(own, related))
        if (lost := np.intersect1d(np.flatnonzero(aliased), np.union1d(own, higher))).size:
            relations = self._relations[:, np.isin(np.flatnonzero(aliased), lost)]
            if higher.size:
                rows = rows + self._least_correction(rows @ relations, higher, related, relations)
            rows = _estimable(rows, relations)
        rows[:, aliased] = 0
        rows[np.abs(rows) < _ROUNDING] = 0
        return rows[rows.any(axis=1)]

    def _averaged(self, positions: Indices, related: Indices) -> Floats:
        """What these coefficients would be if all other factors had sum contrasts."""
        rows = np.zeros((len(positions), len(self.columns)))
        contrasts = [_coefficient(self.recipes[j]) for j in positions]
        rows[:, related] = _apply(contrasts, [self.products[j] for j in related])
        return rows

    def _in_treatment_basis(self, own: Indices, rows: Floats) -> Floats:
        """Satterthwaite's df for F depend a little on the basis. lmerTest's is differences from first levels."""
        if not any(coding.contrasts for coding in self.products[own[0]].by_level):
            return rows
        change = _apply([_difference(self.recipes[j]) for j in own], [self.products[j] for j in own])
        return change @ rows if np.linalg.matrix_rank(change) == len(own) else rows

    def _least_correction(self, excess: Floats, higher: Indices, related: Indices, relations: Floats) -> Floats:
        """With empty cells, the least of the higher terms' contrasts that makes a term's own estimable.

        Their size is measured on a parameter for each cell of each term. That gives the type III of SAS and lmerTest.
        """
        contrasts = self._averaged(higher, related)
        on_cells = _apply([_coefficient(self.recipes[j]) for j in higher], _cells(self.products[j] for j in related))
        remedies = contrasts @ relations
        remedies[np.abs(remedies) < _ROUNDING] = 0
        directions = np.linalg.lstsq(on_cells @ on_cells.T, remedies)[0]
        return -excess @ np.linalg.pinv(remedies.T @ directions, _ROUNDING) @ directions.T @ contrasts

    @cached_property
    def _relations(self) -> Floats:
        """For each aliased column, a v with X v = 0. A contrast is estimable if it is orthogonal to them."""
        sample, aliased = self.tests.likelihood.sample, self.tests.estimate.aliased
        X = sample.spread(sample.gather(self.columns), self.columns)
        sizes = np.linalg.norm(X, axis=0)
        sizes[sizes == 0] = 1
        X, relations = X / sizes, np.eye(len(sizes))[:, aliased]
        relations[~aliased] = -np.linalg.lstsq(X[:, ~aliased], X[:, aliased])[0]
        relations[np.abs(relations) < _ROUNDING] = 0
        return relations / sizes[:, None] * sizes[aliased]


def _estimable(rows: Floats, relations: Floats) -> Floats:
    """The combinations of the rows that are orthogonal to the relations, by eliminating the last rows."""
    for relation in relations.T:
        excess = rows @ relation
        if (involved := np.flatnonzero(np.abs(excess) > 100 * _ROUNDING)).size:
            last = involved[-1]
            rows = np.delete(rows - np.outer(excess / excess[last], rows[last]), last, axis=0)
    return rows


def _apply(contrasts: Sequence[Product], columns: Sequence[Product]) -> Floats:
    """The value of each contrast of predictions, if the prediction is each column."""
    numbers: dict[Hashable, int] = {}
    left, right = ([numbers.setdefault(each.numeric, len(numbers)) for each in side] for side in (contrasts, columns))
    values: Floats = np.equal.outer(left, right).astype(float)
    contrasted = dict.fromkeys(coding for each in contrasts for coding in each.by_level)
    for coding in contrasted:
        ones = np.ones(len(coding.levels))
        weights = np.array([each.by_level.get(coding, ones / len(ones)) for each in contrasts])
        values *= weights @ np.array([each.by_level.get(coding, ones) for each in columns]).T
    for j in np.flatnonzero(values.any(axis=0)).tolist():
        values[:, j] *= np.prod(
            [each.mean() for coding, each in columns[j].by_level.items() if coding not in contrasted]
        )
    return values


def _split(recipe: Recipe) -> tuple[frozenset[Hashable], list[tuple[FactorCoding, bool, int]]]:
    """The numeric parts, and the factors'."""
    numeric: list[Hashable] = []
    factors = []
    for part in recipe:
        if isinstance(part, str):
            numeric.append(part)
        elif isinstance(part.coding, FactorCoding):
            factors.append((part.coding, part.reduced, part.position))
        else:
            numeric.append((part.coding, part.position))
    return frozenset(numeric), factors


def _column(recipe: Recipe) -> Product:
    numeric, factors = _split(recipe)
    by_level = {each: each.column(np.arange(len(each.levels)), reduced, k) for each, reduced, k in factors}
    return Product(numeric, by_level)


def _difference(recipe: Recipe) -> Product:
    """The contrast that this column's coefficient would be under treatment coding."""
    numeric, factors = _split(recipe)
    return Product(numeric, {each[0]: _level_difference(*each) for each in factors})


def _level_difference(coding: FactorCoding, reduced: bool, position: int) -> Floats:
    weights = np.zeros(len(coding.levels))
    weights[position + 1 if reduced and coding.contrasts else position] = 1
    if reduced:
        weights[0] = -1
    return weights


def _coefficient(recipe: Recipe) -> Product:
    """The contrast that this column's coefficient is."""
    contrast = _difference(recipe)
    for coding, reduced, position in _split(recipe)[1]:
        if coding.contrasts:
            matrix = coding.contrasts[reduced][1]
            contrast.by_level[coding] = np.linalg.pinv(matrix - matrix.mean(axis=0) if reduced else matrix)[position]
    return contrast


def _cells(columns: Iterable[Product]) -> list[Product]:
    """An indicator for each cell of the terms that these columns belong to."""
    terms = dict.fromkeys((each.numeric, tuple(each.by_level)) for each in columns)
    return [
        Product(numeric, dict(zip(codings, cell, strict=True)))
        for numeric, codings in terms
        for cell in product(*(np.eye(len(coding.levels)) for coding in codings))
    ]
