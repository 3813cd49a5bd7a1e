"""From terms to the recipe of each column, and from recipes to a matrix."""

from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, filterfalse, groupby, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.design import INTERCEPT, Table, as_numbers, quote
from hdstats.design.rows import BLOCK_CELLS
from hdstats.design.text import missing_markers
from hdstats.formula.codings import Coding, FactorCoding, learn_coding
from hdstats.formula.expressions import Scope, variables_of
from hdstats.formula.full_rank import Piece, new_pieces
from hdstats.formula.limits import MAX_CELLS, SizeLimit
from hdstats.formula.terms import Factor, Term, term_key, term_label


class Coded(NamedTuple):
    """One of the columns of a coding."""

    coding: Coding
    reduced: bool
    position: int


Recipe = tuple[str | Coded, ...]  # what to multiply; a str is a numeric column of the data
Choices = tuple[tuple[Any, ...], tuple[str, ...]]  # the columns that a factor offers, and their names


@dataclass
class TermColumns:
    """The columns that a list of terms gives."""

    recipes: list[Recipe] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # of each column's term
    terms: list[Term] = field(default_factory=list)  # of each column

    def without_intercept(self) -> "TermColumns":
        return TermColumns(self.recipes[1:], self.names[1:], self.labels[1:], self.terms[1:])

    def add_plain(self, terms: list[Any]) -> None:
        """Add terms made of numeric columns alone. Each is its own recipe."""
        labels = [":".join(term) if term else INTERCEPT for term in terms]
        self.recipes += terms
        self.names += labels
        self.labels += labels
        self.terms += terms

    def add_product(self, term: Term, factors: list[Choices]) -> None:
        """Add every product of one column from each factor. The first varies fastest, as in formulaic."""
        parts, names = zip(*reversed(factors), strict=True)
        self.recipes += [recipe[::-1] for recipe in product(*parts)]
        self.names += [":".join(name[::-1]) for name in product(*names)]
        added = len(self.names) - len(self.terms)
        self.labels += [term_label(term)] * added
        self.terms += [term] * added


class Reader:
    """Computes columns on some rows of a table, evaluating each factor once."""

    def __init__(self, table: Table, rows: Indices) -> None:
        self.table, self.rows = table, rows
        self.values: dict[Coding, np.ndarray] = {}

    def matrix(self, recipes: Sequence[Recipe]) -> Floats:
        """Fill an F-ordered matrix in place, so that nothing else of its size is ever allocated."""
        plain, rows = self.table.plain, self.rows
        all_rows = len(rows) == len(self.table)
        coded = lru_cache(maxsize=32)(self._coded)  # the same few dummies multiply thousands of columns

        def read(part: Any) -> np.ndarray:
            if part in plain:
                return plain[part] if all_rows else plain[part][rows]
            if isinstance(part, Coded):
                return coded(*part)
            return as_numbers(part, self.table[part][rows], "It was numeric in the fit.")

        matrix = np.empty((len(rows), len(recipes)), order="F")
        by_column, ones = matrix.T, np.ones(len(rows))
        width = max(1, BLOCK_CELLS // max(1, len(rows)))
        for start in range(0, len(recipes), width):
            chunk, block = recipes[start : start + width], by_column[start : start + width]
            for depth in range(max(1, *map(len, chunk))):
                parts = [read(recipe[depth]) if depth < len(recipe) else ones for recipe in chunk]
                if depth == 0:
                    np.concatenate(parts, out=block.reshape(-1))
                    continue
                with np.errstate(all="ignore"):
                    block *= np.concatenate(parts, dtype=np.float64).reshape(block.shape)
                if (overflowed := np.isinf(block).any(axis=1)).any():
                    culprits = quote(recipe_variables([chunk[int(overflowed.argmax())]]))
                    raise ValueError(f"The product of {culprits} is too large for float64. Rescale them.")
        return matrix

    def _coded(self, coding: Coding, reduced: bool, position: int) -> Floats:
        return coding.column(self.read(coding), reduced, position)

    def read(self, coding: Coding) -> np.ndarray:
        if coding not in self.values:
            self.values[coding] = coding.read(self.table, self.rows)
        return self.values[coding]


def dummy_levels(recipe: Recipe) -> int:
    """A column is non-zero in about one of so many rows."""
    levels = 1
    for part in recipe:
        if isinstance(part, Coded) and isinstance(part.coding, FactorCoding) and not part.coding.contrasts:
            levels *= len(part.coding.levels)
    return levels


def recipe_variables(recipes: Iterable[Recipe]) -> list[str]:
    """The data's columns that the recipes read."""
    parts = dict.fromkeys(chain.from_iterable(recipes))
    names = (variables_of(part if isinstance(part, str) else part.coding.source) for part in parts)
    return list(dict.fromkeys(chain.from_iterable(names)))


class Planner:
    """Learns each factor's coding from the training rows, and lays out terms with them."""

    def __init__(self, scope: Scope, reader: Reader, factors: Iterable[Factor], written: Container[Factor]) -> None:
        self.limit = SizeLimit(len(reader.rows), len(scope.table.names))
        self.codings: dict[Factor, Coding] = {}  # plain numeric columns have none
        table = scope.table
        self._choices: dict[tuple[Factor, bool], Choices] = {}
        for factor in filterfalse(table.plain.__contains__, factors):
            if factor in table.features:
                continue
            if learned := learn_coding(scope.bind(factor), table, reader.rows, swept=factor not in written):
                self.codings[factor], reader.values[learned[0]] = learned

    def notes(self) -> tuple[str, ...]:
        notes = []
        for factor, coding in self.codings.items():
            levels, subject = coding.levels if isinstance(coding, FactorCoding) else [], f"The factor {str(factor)!r}"
            if len(levels) == 1:
                notes.append(f"{subject} has only one level ({quote(levels)}), so it has no effect to estimate.")
            elif markers := missing_markers(levels):
                notes.append(f"{subject} takes {quote(markers)} as a level, not as a missing value.")
        return tuple(notes)

    def layout(self, terms: Sequence[Term]) -> TermColumns:
        """Lay out terms that are in order of degree."""
        pieces = self._pieces(terms)
        layout = TermColumns()
        for has_codings, run in groupby(terms, pieces.__contains__):
            if not has_codings:
                layout.add_plain(list(run))
                continue
            for term in run:
                for piece in pieces[term]:
                    layout.add_product(term, [self._columns(term[k], reduced) for k, reduced in piece])
        return layout

    def _pieces(self, terms: Sequence[Term]) -> dict[Term, tuple[Piece, ...]]:
        """The pieces of each term that is not a product of plain columns, once their size is known to fit."""
        if not self.codings:
            self.limit.check(len(terms))
            return {}
        is_plain_term = self.codings.keys().isdisjoint
        spanning = {factor for factor, coding in self.codings.items() if coding.spans_intercept}
        # A term of plain columns comes before any that contains it, so all can be entered at once.
        spanned: set[Hashable] = set(map(term_key, filter(is_plain_term, terms)))
        width = full = len(spanned)  # all the columns, and as many full ones as hold their non-zeros
        pieces = {}
        for term in filterfalse(is_plain_term, terms):
            spans = tuple(map(spanning.__contains__, term))
            if len(term) > 10:
                self.limit.check(2 ** sum(spans))
            pieces[term] = new_pieces(term, spans, spanned)
            for piece in pieces[term]:
                choices = [self._columns(term[k], reduced)[0] for k, reduced in piece]
                count = prod(map(len, choices))
                width, full = width + count, full + count // dummy_levels(tuple(each[0] for each in choices if each))
        self.limit.check(width, sparse=10 * full < width and 2 * full * self.limit.rows < MAX_CELLS)
        return pieces

    def _columns(self, factor: Factor, reduced: bool) -> Choices:
        if factor not in self.codings:
            return (factor,), (str(factor),)
        if (factor, reduced) not in self._choices:
            coding = self.codings[factor]
            names = coding.names(reduced)
            parts = tuple(Coded(coding, reduced, position) for position in names)
            self._choices[factor, reduced] = parts, tuple(names.values())
        return self._choices[factor, reduced]
