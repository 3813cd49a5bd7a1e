"""Reading arrays: for a fit, and again in the same way for new rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices, Mask
from hdstats.design.cells import Cells, as_numbers, missing_cells, observed
from hdstats.design.coefficients import INTERCEPT, split_intercept
from hdstats.design.labels import MISSING, UNSEEN
from hdstats.design.matrices import array_matrix, frame_or_array, numbered, table_matrix, take_rows
from hdstats.design.records import Design, NewEffects, NewRows, Part
from hdstats.design.response import ResponseCoding
from hdstats.design.rows import Block, keep_rows, matrix_blocks, missing_block, refuse_infinity
from hdstats.design.sheets import with_stray_row
from hdstats.design.subjects import Labels, Subjects, random_design
from hdstats.design.table import Table, align, as_array, column_or_vector
from hdstats.design.text import NumbersAsTextError
from hdstats.design.vectors import OFFSETS, WEIGHTS, RowVectors, read_again, refuse_unknown
from hdstats.storage import Dense, Storage, as_storage
from hdstats.storage.genotypes import Genotypes


@dataclass(frozen=True)
class Outcomes:
    """A response of several columns, each given as an argument of its own."""

    function: str  # that which joins them in a formula
    columns: dict[str, Any]

    @property
    def name(self) -> str:
        return f"{self.function}({', '.join(_name_of(each, argument) for argument, each in self.columns.items())})"


@dataclass(frozen=True)
class RandomColumns:
    """How ``groups`` and ``exog_re`` were given."""

    subjects: Subjects
    groups_column: str | None
    names: tuple[str, ...]
    by_name: bool
    only_intercept: bool  # then new rows need no exog_re


@dataclass(frozen=True)
class ArrayEncoder:
    """The `Encoder` of a design made from arrays."""

    names: tuple[str, ...]
    intercept: bool
    by_name: bool  # whether X was a frame
    positions: Indices  # of the design's columns in an X that is matched by position
    width: int  # of such an X
    penalty_weights: Floats
    response_coding: ResponseCoding
    missing: str
    vector_columns: Mapping[str, str | None] = field(default_factory=dict)
    random: RandomColumns | None = None
    coding: Any = None  # of the storage that X was
    stratified: bool = False

    def new_rows(self, data: Any, columns: Indices, *, random: bool, **extras: Any) -> NewRows:
        """Encode rows to predict. The extras are ``offset``, ``exposure``, ``groups`` and ``exog_re``."""
        refuse_unknown(extras, (*OFFSETS, *self._random_arguments))
        extras = _aligned(data, extras)
        columns = np.asarray(columns, dtype=np.intp)
        is_predictor = columns >= self.intercept
        predictors, table = self._read(data, columns[is_predictor] - self.intercept, extras)
        X = np.ones((len(table), len(columns)), order="F")
        X[:, is_predictor] = predictors
        refuse_infinity([self.names[j] for j in columns], X, table.index)
        offset = read_again(table, self.vector_columns, extras, OFFSETS).total_offset(np.arange(len(table)))
        if not random or self.random is None:
            return NewRows(table.index, X, offset)

        groups = self._groups(table, extras)
        codes = np.full(len(table), UNSEEN, dtype=np.intp)
        if groups is None and extras.get("exog_re") is None and not self.random.only_intercept:
            # New subjects' random effects are zero, whatever Z holds.
            return NewRows(table.index, X, offset, (NewEffects(np.zeros((len(table), len(self.random.names))), codes),))
        Z, _, _ = _read_effects(extras.get("exog_re"), table.index, self.random)
        refuse_infinity(self.random.names, Z, table.index)
        if groups is not None:
            cells = column_or_vector("groups", groups, table)
            rows = np.flatnonzero(~missing_cells(cells))
            codes[:] = MISSING
            codes[rows] = self.random.subjects.locate([Labels("groups", observed(cells, rows))])
        return NewRows(table.index, X, offset, (NewEffects(Z.copy(), codes),))

    def parts(self) -> list[tuple[Part, ...]]:
        """A column named ``a:b`` is an interaction if ``a`` and ``b`` are columns too."""
        known = set(self.names)
        pieces = (name.split(":") if known.issuperset(name.split(":")) else [name] for name in self.names)
        return [tuple(map(Part, names)) for names in pieces]

    def new_design(self, data: Any, columns: Indices, **extras: Any) -> Design:
        """Encode an independent sample. The extras are those of `new_rows`, ``y`` and the weights."""
        refuse_unknown(
            extras, ("y", *WEIGHTS, *OFFSETS, *self._random_arguments, *(["strata"] if self.stratified else []))
        )
        if self.stratified and extras.get("strata") is None:
            raise ValueError("The model has strata, so pass the new sample's as strata=.")
        if extras.get("y") is None:
            raise ValueError("The model was fitted from arrays, so pass the new sample's response as y=.")
        extras = _aligned(data, extras)
        intercept, predictors = split_intercept(columns, self.intercept)
        X, table = self._read(data, predictors, extras)
        groups = self._groups(table, extras)
        if self.random is not None and groups is None:
            raise ValueError("The model has random effects, so pass the new sample's subjects as groups=.")
        names, weights = tuple(self.names[j] for j in columns), self.penalty_weights[np.asarray(columns, dtype=np.intp)]
        positions = self.positions[predictors]
        narrowed = replace(self, names=names, intercept=intercept, positions=positions, penalty_weights=weights)
        vectors = read_again(table, self.vector_columns, extras, WEIGHTS + OFFSETS)
        return build_design(
            narrowed, extras["y"], X, table, vectors, groups, extras.get("exog_re"), extras.get("strata")
        )

    @property
    def _random_arguments(self) -> tuple[str, ...]:
        return () if self.random is None else ("groups", "exog_re")

    def _groups(self, table: Table, extras: Mapping[str, Any]) -> Any:
        column = self.random and self.random.groups_column
        return column if extras.get("groups") is None and column and column in table else extras.get("groups")

    def _read(self, data: Any, predictors: Indices, extras: Mapping[str, Any]) -> tuple[Floats, Table]:
        """The given columns of the design's X, from new data."""
        names = [self.names[j] for j in predictors + self.intercept]
        if isinstance(data, pd.Series) and self.width > 1:
            data = data.to_frame().T  # one row of a frame
        if (stored := as_storage(data)) is not None:
            if isinstance(stored, Genotypes) and self.coding is not None:
                X = stored.take_as_fitted(names, self.coding)
            else:
                X = stored.take(None, self._positions_in(stored, names, predictors))
            return X, row_table(stored, data, extras.values())
        source = frame_or_array("X", data)
        if isinstance(source, Table) and self.by_name:
            return table_matrix(source, names), source
        if not isinstance(source, Table) and source.ndim == 1:
            source = source[:, None] if self.width == 1 else source[None, :]
        array = source.frame if isinstance(source, Table) else source
        self._check_width(array.shape[1])
        chosen = np.asarray(array.take(self.positions[predictors], axis=1))
        return array_matrix(chosen, names), row_table(source, data, extras.values())

    def _check_width(self, width: int) -> None:
        if width != self.width:
            raise ValueError(
                f"The new X has {width:,} columns, but the model was fitted with {self.width:,}. "
                "Pass the same columns, in the same order."
            )

    def _positions_in(self, stored: Storage, names: list[str], predictors: Indices) -> Indices:
        if not (self.by_name and stored.names):
            self._check_width(stored.shape[1])
            return self.positions[predictors]
        positions = pd.Index(stored.names).get_indexer(names)
        if (positions < 0).any():
            raise ValueError(f"The new data lack the column {names[positions.argmin()]!r}, which the fit uses.")
        return positions


def _aligned(data: Any, extras: dict[str, Any]) -> dict[str, Any]:
    return {name: data.aligned(values) for name, values in extras.items()} if isinstance(data, Storage) else extras


def row_table(source: Table | np.ndarray | Storage, X: Any, others: Iterable[Any]) -> Table:
    """A table whose index labels the rows: X's own, or else that of the first pandas argument that fits."""
    if isinstance(source, Table) and isinstance(X, pd.DataFrame | pd.Series | Mapping):
        return source
    if isinstance(source, Storage) and source.index is not None:
        return Table(pd.DataFrame(index=source.index))
    indexes = (value.index for value in (X, *others) if isinstance(value, pd.Series | pd.DataFrame))
    index = next((each for each in indexes if len(each) == len(source)), pd.RangeIndex(len(source)))
    return Table(source.frame.set_axis(index) if isinstance(source, Table) else pd.DataFrame(index=index))


def build_design(
    encoder: ArrayEncoder,
    y: Any,
    X: Floats | Storage,
    table: Table,
    vectors: RowVectors,
    groups: Any,
    exog_re: Any,
    strata: Any,
) -> Design:
    """Settle the rows, the response and the subjects, for a fit or for an independent sample."""
    name = _name_of(y, "y")
    outcomes, no_response = _read_response(y, table)
    no_trials = encoder.response_coding.is_empty(outcomes) if outcomes.ndim == 2 else None
    predictors = matrix_blocks(X, encoder.names[encoder.intercept :])
    structure: Iterable[Block] = ()
    if groups is not None:
        factor = _name_of(groups, "group")
        labels = column_or_vector("groups", groups, table)
        Z, effects, by_name = _read_effects(exog_re, table.index, encoder.random)
        given_Z = () if exog_re is None else matrix_blocks(Z, effects)
        structure = chain([missing_block(factor, labels)], given_Z)
    if strata is not None:
        stratum, stratum_labels = _name_of(strata, "stratum"), column_or_vector("strata", strata, table)
        structure = chain(structure, [missing_block(stratum, stratum_labels)])
    kept = keep_rows(name, no_response, no_trials, vectors, predictors, structure, encoder.missing)
    rows = kept.positions
    if kept.has_missing and isinstance(X, Storage):
        if not isinstance(X, Dense):
            raise ValueError('missing="impute" needs a dense X in memory. Fill the gaps first, or pass missing="drop".')
        X = X.take(rows, np.arange(X.shape[1]))
    elif kept.has_missing and not kept.dropped and isinstance(X, np.ndarray):
        X = X.copy(order="K")
    else:
        X = take_rows(X, rows)

    used = outcomes[rows] if outcomes.ndim == 2 else observed(outcomes, rows)
    try:
        response, coding = encoder.response_coding.read(name, used)
    except NumbersAsTextError as error:
        raise with_stray_row(error, pd.Series(outcomes, table.index)) from None
    if strata is not None:
        response = coding.stratified(response, [Labels(stratum, observed(stratum_labels, rows))])
        encoder = replace(encoder, stratified=True)
    random = random_columns = None
    if groups is not None:
        Z = Z[rows]
        is_ones = (Z == 1).all(axis=0)
        if encoder.random is None and not by_name:
            effects = tuple(INTERCEPT if ones else z for z, ones in zip(effects, is_ones, strict=True))
        variables = [Labels(factor, observed(labels, rows))]
        random, subjects = random_design(variables, Z, effects, (tuple(range(len(effects))),))
        column = groups if isinstance(groups, str) else None
        random_columns = RandomColumns(subjects, column, effects, by_name, bool(is_ones.all()))
    if isinstance(X, Storage):
        encoder = replace(encoder, coding=X.coding)  # that of the rows kept
    return Design(
        response=response,
        X=X,
        intercept=encoder.intercept,
        names=encoder.names,
        terms=encoder.names,
        penalty_weights=encoder.penalty_weights,
        weights=vectors.take("weights", rows),
        freq_weights=vectors.take("freq_weights", rows),
        offset=vectors.total_offset(rows),
        random=() if random is None else (random,),
        index=table.index[rows] if kept.dropped else table.index,
        dropped=kept.dropped,
        notes=(),
        encoder=replace(encoder, response_coding=coding, vector_columns=vectors.columns, random=random_columns),
        has_missing=kept.has_missing,
    )


def _name_of(values: Any, default: str) -> str:
    if isinstance(values, pd.DataFrame):
        return str(values.columns[0]) if values.shape[1] == 1 else default
    name = values if isinstance(values, str) else getattr(values, "name", None)
    return default if name is None or name == "" else str(name)


def _read_response(y: Any, table: Table) -> tuple[Cells, Mask]:
    """One column of cells, or a matrix of counts; and the rows that lack them."""
    if isinstance(y, Outcomes):
        numbers = [as_numbers(name, column_or_vector(name, each, table)) for name, each in y.columns.items()]
        return np.column_stack(numbers), np.asarray(np.isnan(numbers).any(axis=0))
    shape = as_array(y).shape if isinstance(y, list | tuple) else getattr(y, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        counts, _ = _read_matrix("y", "y", y, table.index, None)
        return counts, np.asarray(np.isnan(counts).any(axis=1))
    cells = column_or_vector("y", y, table)
    return cells, missing_cells(cells)


def _read_effects(exog_re: Any, index: pd.Index, trained: RandomColumns | None) -> tuple[Floats, tuple[str, ...], bool]:
    """Z, its names, and whether the user chose them."""
    if exog_re is None:
        if trained is None:
            return np.ones((len(index), 1)), (INTERCEPT,), False
        if trained.only_intercept:
            return np.ones((len(index), 1)), trained.names, trained.by_name
        raise ValueError(f"Pass exog_re= for the new rows, with the columns {list(trained.names)}.")
    Z, names = _read_matrix("exog_re", "z", exog_re, index, trained.names if trained and trained.by_name else None)
    if trained is None:
        if not Z.shape[1]:
            raise ValueError("exog_re has no columns. Leave it out for a random intercept.")
        return Z, names or numbered("z", Z.shape[1]), names is not None
    if Z.shape[1] != len(trained.names):
        raise ValueError(f"exog_re has {Z.shape[1]} columns, but the model has {list(trained.names)}.")
    return Z, trained.names, trained.by_name


def _read_matrix(
    argument: str, prefix: str, values: Any, index: pd.Index, wanted: Sequence[str] | None
) -> tuple[Floats, tuple[str, ...] | None]:
    """A narrow matrix with a row for each label of ``index``, and its names if it has any."""
    source = frame_or_array(argument, align(argument, values, index))
    if isinstance(source, Table):
        names = tuple(wanted or source.names)
        matrix = table_matrix(source, names)
    else:
        names = None
        if source.ndim == 1:
            source = source[None, :] if len(index) == 1 else source[:, None]
        matrix = array_matrix(source, numbered(prefix, source.shape[1]))
    if len(matrix) != len(index):
        raise ValueError(f"{argument} has {len(matrix):,} rows, but X has {len(index):,}. They must match.")
    return matrix, names
