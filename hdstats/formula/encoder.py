"""Reading a table through a formula: for a fit, and again in the same way for new data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices
from hdstats.design import MISSING, Design, NewEffects, NewRows, Part, ResponseCoding, Table, as_table
from hdstats.design.coefficients import split_intercept
from hdstats.design.records import ResidualTerm
from hdstats.design.rows import Block, KeptRows, check_missing_cells, keep_rows, refuse_infinity, table_blocks
from hdstats.design.subjects import Labels, Subjects, random_design
from hdstats.design.totals import refuse_totals
from hdstats.design.vectors import OFFSETS, WEIGHTS, RowVectors, read_again, refuse_unknown
from hdstats.formula.codings import FactorCoding, NumericCoding, labels_subjects
from hdstats.formula.columns import Coded, Reader, Recipe, recipe_variables
from hdstats.formula.compressed import compressed, is_mostly_zero
from hdstats.formula.expressions import Source, variables_of
from hdstats.formula.factors import Categorical
from hdstats.formula.limits import SizeLimit
from hdstats.formula.typical import Typical, learn_typical
from hdstats.formula.values import Basis, evaluate, evaluate_cells, evaluate_response, is_missing
from hdstats.storage import Storage


@dataclass(frozen=True)
class RandomTerms:
    """The bars of one grouping factor."""

    group: tuple[Source, ...]
    recipes: list[Recipe]
    names: tuple[str, ...]
    blocks: tuple[tuple[int, ...], ...]
    residual: ResidualTerm | None = None


def group_labels(group: Sequence[Source], table: Table, rows: Indices) -> list[Labels]:
    variables = []
    for source in group:
        value = evaluate(source, table, rows)
        if isinstance(value, Basis):
            raise ValueError(f"The grouping factor {str(source)!r} must be one column of labels.")
        declared = isinstance(value, Categorical)
        name = getattr(source, "factor_of", None) or str(source)
        variables.append(Labels(name, value.values if isinstance(value, Categorical) else value, declared))
    return variables


@dataclass(frozen=True)
class FormulaEncoder:
    """The `Encoder` of a design made from a formula. It holds codings, names and means, and no rows."""

    response: Source
    recipes: list[Recipe]  # one for each coefficient, the intercept's included
    names: Sequence[str]
    terms: Sequence[str]
    penalty_weights: Floats
    offsets: list[Source]
    random: tuple[RandomTerms, ...]
    response_coding: ResponseCoding
    missing: str
    vector_columns: Mapping[str, str | None] = field(default_factory=dict)
    subjects: tuple[Subjects, ...] = ()
    typical: Mapping[str, Typical] = field(default_factory=dict)  # for marginal means; `save` leaves it out
    strata: tuple[Source, ...] = ()
    cluster: tuple[Source, ...] = ()

    @property
    def intercept(self) -> bool:
        return self.recipes[:1] == [()]

    def new_rows(self, data: Any, columns: Indices, *, random: bool, **extras: Any) -> NewRows:
        """Encode rows to predict. The extras are ``offset`` and ``exposure``."""
        refuse_unknown(extras, OFFSETS)
        table = as_table(data.to_frame().T if isinstance(data, pd.Series) else data)  # a Series is one row
        reader = Reader(table, np.arange(len(table)))
        effects = []
        for bars, subjects in zip(self.random, self.subjects, strict=True) if random else ():
            codes = locate(bars.group, subjects, table, ", or pass population=True to average over the random effects")
            effects.append(NewEffects(_read_new(reader, bars.recipes), codes))
        X = _read_new(reader, [self.recipes[j] for j in columns])
        offset = self._offset(reader, read_again(table, self.vector_columns, extras, OFFSETS))
        return NewRows(table.index, X, offset, tuple(effects))

    def new_design(self, data: Any, columns: Indices, **extras: Any) -> Design:
        """Encode an independent sample. The extras are those of `new_rows`, and the weights."""
        refuse_unknown(extras, WEIGHTS + OFFSETS)
        split_intercept(columns, self.intercept)
        names, terms = tuple(self.names[j] for j in columns), tuple(self.terms[j] for j in columns)
        recipes, weights = [self.recipes[j] for j in columns], self.penalty_weights[np.asarray(columns, dtype=np.intp)]
        narrowed = replace(self, recipes=recipes, names=names, terms=terms, penalty_weights=weights)
        table = as_table(data)
        vectors = read_again(table, self.vector_columns, extras, WEIGHTS + OFFSETS)
        structure = [*self.offsets, *self.strata, *self.cluster]
        for bars in self.random:
            structure += [*recipe_variables(bars.recipes), *bars.group]
        predictors = recipe_variables(narrowed.recipes)
        kept = settle_rows(table, self.response, predictors, structure, vectors, self.response_coding, self.missing)
        return narrowed.design(Reader(table, kept.positions), vectors, kept, ())

    def parts(self) -> list[tuple[Part, ...]]:
        def describe(part: str | Coded) -> Part:
            if isinstance(part, str):
                return Part(part)
            return Part(str(part.coding.source), part.reduced and isinstance(part.coding, FactorCoding))

        return [tuple(map(describe, recipe)) for recipe in self.recipes]

    def design(self, reader: Reader, vectors: RowVectors, kept: KeptRows, notes: tuple[str, ...]) -> Design:
        """The design on the reader's rows, with an encoder that remembers its classes and subjects."""
        table, rows = reader.table, reader.rows
        outcomes = evaluate_response(self.response, table, rows)
        response, coding = self.response_coding.read(str(self.response), outcomes)
        if self.strata:
            response = coding.stratified(response, group_labels(self.strata, table, rows))
        weights, freq_weights = vectors.take("weights", rows), vectors.take("freq_weights", rows)
        offset = self._offset(reader, vectors)
        found = []
        for bars in self.random:
            labels, Z = group_labels(bars.group, table, rows), np.ascontiguousarray(reader.matrix(bars.recipes))
            own, levels = random_design(labels, Z, bars.names, bars.blocks)
            found.append((replace(own, residual=bars.residual), levels))
        random, subjects = tuple(each[0] for each in found), tuple(each[1] for each in found)
        recipes, has_missing = self.recipes[self.intercept :], False
        if not kept.has_missing and is_mostly_zero(recipes, len(rows)):
            X: Floats | Storage = compressed(reader, recipes)
        else:
            SizeLimit(len(rows), len(table.names)).check(len(recipes))
            X = dense = reader.matrix(recipes)
            has_missing = kept.has_missing and check_missing_cells(dense, self.names[self.intercept :])
        typical = learn_typical(self.recipes, self.offsets, vectors, table, rows)
        return Design(
            response=response,
            X=X,
            intercept=self.intercept,
            names=self.names,
            terms=self.terms,
            penalty_weights=self.penalty_weights,
            weights=weights,
            freq_weights=freq_weights,
            offset=offset,
            random=random,
            index=table.index[rows] if kept.dropped else table.index,
            dropped=kept.dropped,
            notes=notes,
            encoder=replace(
                self, response_coding=coding, vector_columns=vectors.columns, subjects=subjects, typical=typical
            ),
            has_missing=has_missing,
            clusters=Subjects.find(group_labels(self.cluster, table, rows))[1] if self.cluster else None,
            identifiers=tuple(str(each.source) for each in reader.values if labels_subjects(each, len(rows), random)),
        )

    def _offset(self, reader: Reader, vectors: RowVectors) -> Floats | None:
        parts = [NumericCoding(source, [""]).read(reader.table, reader.rows)[:, 0] for source in self.offsets]
        return vectors.total_offset(reader.rows, parts)


def settle_rows(
    table: Table,
    response: Source,
    predictors: Iterable[Source],
    structure: Iterable[Source],
    vectors: RowVectors,
    coding: ResponseCoding,
    missing: str,
) -> KeptRows:
    """Choose the rows from the raw columns, before a transform can spread a gap or hide one."""
    for name in variables_of(response):
        refuse_totals(table, name)
    no_response = is_missing(table, [response])
    no_trials = None
    if coding.has_trials and not isinstance(response, str) and not no_response.all():
        answered = np.flatnonzero(~no_response)
        if (counts := evaluate_cells(response.untrained(), table, answered)).ndim == 2:
            no_trials = np.zeros(len(table), dtype=bool)
            no_trials[answered] = coding.is_empty(counts)
    blocks = _blocks(table, predictors), _blocks(table, structure)
    return keep_rows(str(response), no_response, no_trials, vectors, *blocks, missing)


def _blocks(table: Table, sources: Iterable[Source]) -> Iterable[Block]:
    return table_blocks(table, list(dict.fromkeys(chain.from_iterable(map(variables_of, sources)))))


def _read_new(reader: Reader, recipes: list[Recipe]) -> Floats:
    for names, block in table_blocks(reader.table, recipe_variables(recipes)):
        refuse_infinity(names, block, reader.table.index)
    return reader.matrix(recipes)


def locate(group: Sequence[Source], subjects: Subjects, table: Table, alternative: str = "") -> Indices:
    """Each new row's level, or UNSEEN, or MISSING."""
    if absent := [name for source in group for name in variables_of(source) if name not in table]:
        raise ValueError(f"The new data lack the grouping column {absent[0]!r}. Add it{alternative}.")
    codes = np.full(len(table), MISSING, dtype=np.intp)
    rows = np.flatnonzero(~is_missing(table, group))
    if len(rows):
        codes[rows] = subjects.locate(group_labels(group, table, rows))
    return codes
