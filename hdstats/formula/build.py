"""A design from a formula and a table."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, Unpack

import numpy as np

from hdstats._checks import check_flag
from hdstats._parallel import computation
from hdstats.design import NUMERIC, Design, FormulaOptions, ResponseCoding, Table
from hdstats.design.cells import as_numbers, is_numeric, missing_cells
from hdstats.design.coefficients import Coefficients, NotInModelError, refuse_repeated_names
from hdstats.design.joined import JoinedTable, read_data
from hdstats.design.randomization import with_randomization
from hdstats.design.sheets import check_shift, headless, naming_stray_rows, refuse_swept
from hdstats.design.vectors import OFFSETS, WEIGHTS, RowVectors
from hdstats.formula.bars import check_bars, grouping_factors, random_terms
from hdstats.formula.code import Code
from hdstats.formula.columns import Planner, Reader, TermColumns
from hdstats.formula.encoder import FormulaEncoder, settle_rows
from hdstats.formula.expressions import Scope, variables_of
from hdstats.formula.limits import SizeLimit
from hdstats.formula.residual import read_residual
from hdstats.formula.slopes import columns_in_slopes, term_variables
from hdstats.formula.specials import Specials, take_specials
from hdstats.formula.syntax import parse_formula, parse_fragment
from hdstats.formula.terms import Expander, Factor, Term, substitute, term_key, term_label


@computation()
def design_from_formula(
    formula: str,
    data: Any,
    *,
    coding: ResponseCoding = NUMERIC,
    mixed: bool | None = False,
    context: Mapping[str, Any] | None = None,
    **options: Unpack[FormulaOptions],
) -> Design:
    """Check a table and code it as a formula says.

    `coding` reads the response. `mixed` says whether the formula must have bars, must not, or (None) may. `context`
    has the variables and functions that it may use beside the data's columns. The models document the other arguments.

    Examples
    --------
    >>> data = {"y": [1.0, 2.0, 4.0], "arm": ["a", "b", "b"], "g1": [0, 1, 2], "g2": [2, 0, 1]}
    >>> design = design_from_formula("y ~ arm + cols('g*')", data, unpenalized="arm")
    >>> design.names, design.penalty_weights
    (('Intercept', 'arm[T.b]', 'g1', 'g2'), array([0., 0., 1., 1.]))
    """
    missing = options.get("missing", "raise")
    parts = parse_formula(formula)
    check_bars(parts.bars, mixed)
    specials = take_specials(parts.fixed) if coding.takes_strata else Specials([], [])
    residual, bars = read_residual(parts.bars), [bar for bar in parts.bars if bar.structure is None]
    table = read_data(data, options)
    with naming_stray_rows(table.frame):
        notes = check_shift(table.frame)
        scope = Scope(table, {} if context is None else context)
        limit = SizeLimit(len(table), len(table.names))
        arguments = {name: options.get(name) for name in WEIGHTS + OFFSETS}
        vectors = RowVectors.read(table, arguments)

        response = scope.bind(parts.response)
        offsets = [scope.bind(value) for value in parts.offsets]
        grouped = grouping_factors(bars, Expander([], scope.bind, limit))
        group = list(map(scope.bind, chain(*grouped, [] if residual is None else [residual.subject])))
        strata, cluster = (tuple(map(scope.bind, each)) for each in specials)
        group += [*strata, *cluster]
        roles = set(chain(*map(variables_of, [response, *offsets, *group]), _columns_of(arguments, vectors, table)))
        roles.update(table.ids)
        nameless = {name: table.at(table.names.index(name)) for name in headless(table.names)}
        roles.update(name for name, cells in nameless.items() if missing_cells(cells).all())  # a sheet's empty columns
        expander = Expander([name for name in table.names if name not in roles], scope.bind, limit)
        fixed = _code_factors_once(expander.terms(parts.fixed, intercept=True), expander, scope)
        if coding.kind.absorbs_intercept:  # even after - 1, factors lose a level
            fixed = [(), *filter(None, fixed)]
        effects = [expander.terms(bar.effects, intercept=True) for bar in bars]
        visits = [] if residual is None else residual.factors
        effects += [[(factor,)] for factor in visits[:1]]
        factors = dict.fromkeys(chain(chain.from_iterable(chain(fixed, *effects)), visits))
        if parts.response in factors:
            raise ValueError(f"The response {str(response)!r} is also a predictor. Remove it from the right of ~.")
        for name, cells in nameless.items():
            if name in factors and name not in expander.written:
                refuse_swept(name, cells)

        sources = [factor if isinstance(factor, str) else scope.bind(factor) for factor in factors]
        structure = [*offsets, *group, *map(scope.bind, chain(chain.from_iterable(chain(*effects)), visits))]
        kept = settle_rows(table, response, sources, structure, vectors, coding, missing)
        reader = Reader(table, kept.positions)
        planner = Planner(scope, reader, factors, {*expander.written, *visits})
        layout = planner.layout(fixed)
        if coding.kind.absorbs_intercept:
            fixed, layout = fixed[1:], layout.without_intercept()
        refuse_repeated_names(layout.names)

        names, terms = tuple(layout.names), tuple(layout.labels)
        finder = _TermFinder(fixed, layout, scope, limit)
        coefficients = Coefficients(names, terms, fixed[:1] == [()], finder.fragment)
        random = [
            random_terms([(bars[k], effects[k]) for k in positions], tuple(map(scope.bind, term)), planner)
            for term, positions in grouped.items()
        ]
        encoder = FormulaEncoder(
            response=response,
            recipes=layout.recipes,
            names=names,
            terms=terms,
            penalty_weights=coefficients.penalty_weights(options),
            offsets=offsets,
            random=tuple(random if residual is None else [*random, residual.terms(scope, planner)]),
            response_coding=coding,
            missing=missing,
            strata=strata,
            cluster=cluster,
            joining=table.joining if isinstance(table, JoinedTable) else None,
        )
        design = encoder.design(reader, vectors, kept, (*notes, *planner.notes()))
        # The design and its encoder share this array.
        design.penalty_weights[columns_in_slopes(layout.terms, chain(*effects), design, scope)] = 0
        if options.get("randomized") is not None or options.get("baseline") is not None:
            variables = [term_variables(term, scope) for term in layout.terms]
            design = with_randomization(design, variables, coefficients, options)
        return replace(design, independent_rows=check_flag("independent_rows", options.get("independent_rows", False)))


def _columns_of(arguments: Mapping[str, Any], vectors: RowVectors, table: Table) -> Iterable[str]:
    """The columns that serve as weights or offsets, whether passed as ``"w"`` or as ``data["w"]``."""
    for argument, value in arguments.items():
        if isinstance(value, str):
            yield value
        elif (
            hasattr(value, "name")
            and (name := str(value.name)) in table
            and is_numeric(table[name])
            and np.array_equal(as_numbers(name, table[name]), vectors.values[argument], equal_nan=True)
        ):
            yield name


def _declared_factors(factors: Iterable[Factor], scope: Scope) -> dict[str, Code]:
    """``C(g)`` by the name ``g``, for each such factor."""
    codes = (factor for factor in factors if isinstance(factor, Code))
    return {column: code for code in codes if (column := getattr(scope.bind(code), "factor_of", None))}


def _code_factors_once(terms: list[Term], expander: Expander, scope: Scope) -> list[Term]:
    """In ``C(g) + .``, the ``g`` that the dot sweeps in is the same factor."""
    if not _declared_factors(expander.written, scope):
        return terms
    declared = _declared_factors(dict.fromkeys(chain.from_iterable(terms)), scope)
    return substitute(terms, {name: code for name, code in declared.items() if name not in expander.written})


class _TermFinder:
    """Finds the columns of a term however its factors are ordered, and of ``C(g)`` by the name ``g``."""

    def __init__(self, terms: Sequence[Term], layout: TermColumns, scope: Scope, limit: SizeLimit) -> None:
        self.terms, self.layout, self.scope, self.limit = terms, layout, scope, limit

    @cached_property
    def _factors(self) -> dict[Factor, None]:
        return dict.fromkeys(chain.from_iterable(self.terms))

    @cached_property
    def _declared(self) -> dict[str, Code]:
        return _declared_factors(self._factors, self.scope)

    @cached_property
    def _columns(self) -> dict[Hashable, list[int]]:
        columns: dict[Hashable, list[int]] = {term_key(term): [] for term in self.terms}
        for position, term in enumerate(self.layout.terms):
            columns[term_key(term)].append(position)
        return columns

    def _refuse_unknown(self, factor: Factor) -> None:
        """Removed names are checked too, or the misspelt ``age-group`` would be read as ``age``."""
        if factor not in self._factors and factor not in self._declared:
            raise NotInModelError(str(factor))

    def fragment(self, text: str) -> list[int]:
        in_model = [name for name in self.scope.table.names if name in self._factors or name in self._declared]
        expander = Expander(in_model, self._refuse_unknown, self.limit)
        positions = []
        for term in expander.terms(parse_fragment(text), intercept=False):
            declared = term if term_key(term) in self._columns else substitute([term], self._declared)[0]
            if term_key(declared) not in self._columns:
                raise NotInModelError(term_label(term))
            positions += self._columns[term_key(declared)]
        return positions
