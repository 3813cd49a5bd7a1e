"""From terms to the recipe of each column, and from recipes to a matrix."""

from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.design.cells import as_numbers, is_plain
from hdstats.design.coefficients import INTERCEPT
from hdstats.design.messages import quote
from hdstats.design.table import Table
from hdstats.formula.codings import Coding, FactorCoding, learn_coding
from hdstats.formula.expressions import Scope, variables_of
from hdstats.formula.full_rank import new_pieces
from hdstats.formula.limits import SizeLimit
from hdstats.formula.terms import Factor, Term, term_key, term_label


class Coded(NamedTuple):
    """One of the columns of a coding."""

    coding: Coding
    reduced: bool
    position: int


Recipe = tuple[str | Coded, ...]  # what to multiply; a str is a numeric column of the data


@dataclass
class Layout:
    """The columns that a list of terms gives."""

    recipes: list[Recipe] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # of each column's term
    terms: list[Term] = field(default_factory=list)  # of each column


class Reader:
    """Computes columns on some rows of a table, evaluating each factor once."""

    def __init__(self, table: Table, rows: Indices) -> None:
        self.table, self.rows = table, rows
        self.values: dict[Coding, Any] = {}

    def matrix(self, recipes: Sequence[Recipe]) -> Floats:
        """Fill an F-ordered matrix in place, so that nothing else of its size is ever allocated."""
        table = self.table
        rows = None if len(self.rows) == len(table) else self.rows

        def read(part: str | Coded) -> np.ndarray:
            if not isinstance(part, str):
                return self._coded(*part)
            cells = table[part]
            if not is_plain(cells):
                return as_numbers(part, cells[self.rows], "It was numeric in the fit.")
            return cells if rows is None else cells[rows]

        matrix = np.empty((len(self.rows), len(recipes)), order="F")
        try:
            with np.errstate(all="ignore", over="raise"):
                for column, recipe in zip(matrix.T, recipes, strict=True):
                    column[...] = read(recipe[0]) if recipe else 1.0
                    for part in recipe[1:]:
                        column *= read(part)
        except FloatingPointError:
            culprits = quote(recipe_variables([recipe]))
            raise ValueError(f"The product of {culprits} is too large for float64. Rescale them.") from None
        return matrix

    def _coded(self, coding: Coding, reduced: bool, position: int) -> Floats:
        if coding not in self.values:
            self.values[coding] = coding.read(self.table, self.rows)
        return coding.column(self.values[coding], reduced, position)


def recipe_variables(recipes: Iterable[Recipe]) -> list[str]:
    """The data's columns that the recipes read."""
    parts = dict.fromkeys(chain.from_iterable(recipes))
    names = (variables_of(part if isinstance(part, str) else part.coding.source) for part in parts)
    return list(dict.fromkeys(chain.from_iterable(names)))


class Planner:
    """Learns each factor's coding from the training rows, and lays out terms with them."""

    def __init__(
        self, scope: Scope, reader: Reader, factors: Iterable[Factor], written: Container[Factor]
    ) -> None:
        self.limit = SizeLimit(len(reader.rows), len(scope.table.names))
        self.codings: dict[Factor, Coding] = {}  # plain numeric columns have none
        table = scope.table
        for factor in factors:
            if isinstance(factor, str) and is_plain(table[factor]):
                continue
            if learned := learn_coding(scope.bind(factor), table, reader.rows, swept=factor not in written):
                self.codings[factor], reader.values[learned[0]] = learned

    def notes(self) -> tuple[str, ...]:
        return tuple(
            f"The factor {str(factor)!r} has only one level ({quote(coding.levels)}), so it has no effect to estimate."
            for factor, coding in self.codings.items()
            if isinstance(coding, FactorCoding) and len(coding.levels) == 1
        )

    def layout(self, terms: Sequence[Term]) -> Layout:
        """Lay out terms that are in order of degree."""
        codings = self.codings
        options = cache(self._options)
        plain = codings.keys().isdisjoint
        plans: dict[Term, list[list[tuple[list[Any], list[str]]]]] = {}
        # A term of plain columns comes before any that contains it, so all can be entered at once.
        spanned: set[Hashable] = set(map(term_key, filter(plain, terms))) if codings else set()
        for term in terms if codings else ():
            if not plain(term):
                spans = tuple([factor in codings and codings[factor].spans_intercept for factor in term])
                pieces = new_pieces(term, spans, spanned)
                plans[term] = [[options(term[k], reduced) for k, reduced in piece] for piece in pieces]
        widths = (prod([len(names) for _, names in piece]) for plan in plans.values() for piece in plan)
        self.limit.check(len(terms) - len(plans) + sum(widths))

        layout = Layout()
        for term in terms:
            if term not in plans:
                layout.recipes.append(term)  # type: ignore[arg-type]
                layout.names.append(label := ":".join(term) if term else INTERCEPT)  # type: ignore[arg-type]
                layout.labels.append(label)
                layout.terms.append(term)
                continue
            for piece in plans[term]:
                # The first factor varies fastest, as in formulaic and R.
                parts, names = zip(*reversed(piece), strict=True)
                layout.recipes += [recipe[::-1] for recipe in product(*parts)]
                layout.names += [":".join(name[::-1]) for name in product(*names)]
            added = len(layout.names) - len(layout.terms)
            layout.labels += [term_label(term)] * added
            layout.terms += [term] * added
        return layout

    def _options(self, factor: Factor, reduced: bool) -> tuple[list[Any], list[str]]:
        """The columns that one factor offers to a product, and their names."""
        if factor not in self.codings:
            return [factor], [str(factor)]
        coding = self.codings[factor]
        names = coding.names(reduced)
        return [Coded(coding, reduced, position) for position in names], list(names.values())
