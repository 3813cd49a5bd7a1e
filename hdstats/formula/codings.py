"""How one factor of a term becomes columns: learned from the training data, and then fixed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import encode_contrasts

from hdstats._typing import Floats, Indices
from hdstats.design import Cells, RandomDesign, Table, as_numbers, in_formula, is_categorical, is_numeric, quote
from hdstats.design.labels import MISSING, UNSEEN, find_levels, level_codes, refuse_variant_spellings
from hdstats.design.rows import never_observed
from hdstats.design.text import refuse_missing_markers, refuse_numbers_as_text
from hdstats.formula.expressions import Source, variables_of
from hdstats.formula.factors import Categorical
from hdstats.formula.values import Basis, evaluate, evaluate_cells, is_missing

_WRITTEN_DATE = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](\d\d?|[A-Za-z]{3})[-/.]\d{2,4})\b")
SUBJECT_NAME = re.compile(r"(u?subj(ect)?|patient|participant|person)[_. ]?(id)?|id", re.IGNORECASE)


@dataclass(eq=False)
class NumericCoding:
    """An expression that gives one column of numbers, or several."""

    source: Source
    suffixes: list[str]
    redundant: int | None = None

    @property
    def spans_intercept(self) -> bool:
        return self.redundant is not None

    def names(self, reduced: bool) -> dict[int, str]:
        """The names of the columns, by the position that `column` takes."""
        skipped = self.redundant if reduced else None
        return {k: f"{self.source}{suffix}" for k, suffix in enumerate(self.suffixes) if k != skipped}

    def read(self, table: Table, rows: Indices) -> Floats:
        complete = ~is_missing(table, [self.source])[rows]
        matrix = np.full((len(rows), len(self.suffixes)), np.nan, order="F")
        if complete.any():
            cells = evaluate_cells(self.source, table, rows[complete])
            numbers = cells if cells.ndim == 2 else as_numbers(str(self.source), cells)[:, None]
            if numbers.shape[1] != len(self.suffixes):
                raise ValueError(
                    f"{str(self.source)!r} gives {numbers.shape[1]} columns where the model needs "
                    f"{len(self.suffixes)}. Use an expression that always gives that many."
                )
            matrix[complete] = numbers
        return matrix

    def column(self, matrix: Floats, reduced: bool, position: int) -> Floats:
        return matrix[:, position]


@dataclass(eq=False)
class FactorCoding:
    """A factor, with treatment contrasts unless others are given."""

    source: Source
    levels: list[Any]
    spans_intercept: bool = True
    contrasts: dict[bool, tuple[list[str], Floats]] | None = None  # by `reduced`: names, levels x columns

    def names(self, reduced: bool) -> dict[int, str]:
        """The names of the columns, by the position that `column` takes."""
        if self.contrasts:
            return dict(enumerate(self.contrasts[reduced][0]))
        prefix = f"{self.source}[T." if reduced else f"{self.source}["
        return {k: f"{prefix}{level}]" for k, level in enumerate(self.levels) if k or not reduced}

    def read(self, table: Table, rows: Indices) -> Indices:
        complete = ~is_missing(table, [self.source])[rows]
        codes = np.full(len(rows), MISSING, dtype=np.intp)
        if complete.any():
            codes[complete] = self.codes(evaluate_cells(self.source, table, rows[complete]))
        return codes

    def codes(self, values: Cells) -> Indices:
        name = str(self.source)
        codes = level_codes(name, self.levels, values)
        if (codes == UNSEEN).any():
            raise ValueError(
                f"{name!r} has {quote(find_levels(name, values[codes == UNSEEN]))}, but is a factor with the "
                f"levels {quote(self.levels, 10)}. Recode those rows or leave them out."
            )
        return codes

    def column(self, codes: Indices, reduced: bool, position: int) -> Floats:
        values = self.contrasts[reduced][1][codes, position] if self.contrasts else codes == position
        return np.where(codes == MISSING, np.nan, values)


Coding = NumericCoding | FactorCoding


def learn_coding(source: Source, table: Table, rows: Indices, *, swept: bool) -> tuple[Coding, np.ndarray] | None:
    """A factor's coding, and what its ``read`` would return. A column of numbers needs neither."""
    if isinstance(source, str) and is_numeric(table[source]):
        return None
    complete = rows[~is_missing(table, [source])[rows]]
    if not len(complete):
        raise never_observed(str(source))
    learned = _learn(source, table, complete, swept)
    if learned is None or len(complete) == len(rows):
        return learned
    return learned[0], learned[0].read(table, rows)


def _learn(source: Source, table: Table, rows: Indices, swept: bool) -> tuple[Coding, np.ndarray] | None:
    value = evaluate(source, table, rows)
    if isinstance(value, Basis):
        return NumericCoding(source, value.suffixes, value.redundant), value.matrix
    if isinstance(value, Categorical):
        coding = _declared_factor(source, value)
        return coding, coding.codes(value.values)
    if is_numeric(value):
        return None if isinstance(source, str) else (NumericCoding(source, [""]), value[:, None])
    coding = FactorCoding(source, _implied_levels(str(source), value, swept))
    return coding, coding.codes(value)


def _implied_levels(name: str, values: Cells, swept: bool) -> list[Any]:
    """The levels of a column that is a factor only because it is not numeric."""
    levels = find_levels(name, values)
    written = in_formula(name)
    remove = f"Leave it out with `. - {written}`" if swept else "Leave it out"
    declared = is_categorical(values)
    if not declared:
        first = levels[0]
        is_time = values.dtype.kind in "mM" or isinstance(first, date | time | timedelta | pd.Period)
        if is_time or (swept and all(_WRITTEN_DATE.match(str(level)) for level in levels)):
            raise ValueError(
                f"{name!r} holds dates or times, such as {values[0]}. {remove}, convert it to a number "
                f"such as days since the start, or write C({written}) for a factor."
            )
        if isinstance(first, complex):
            raise ValueError(f"{name!r} holds complex numbers, such as {first}. Use their real parts or sizes.")
        refuse_numbers_as_text(name, levels, cells=values)
    if swept and is_identifier(len(levels), len(values), declared):
        raise ValueError(
            f"{name!r} looks like an identifier: it has {len(levels):,} values in {len(values):,} rows "
            f"({quote(levels, 3)}). {remove}, or name it in the formula if it is a factor."
        )
    if not declared:
        refuse_missing_markers(name, levels)
        refuse_variant_spellings(name, levels)
    return levels


def is_identifier(levels: int, rows: int, declared: bool) -> bool:
    if levels == rows > 3:
        return True
    return not declared and (levels > max(5, rows / 2) or levels > max(20, rows / 20))


def labels_subjects(coding: Coding, rows: int, random: Iterable[RandomDesign]) -> bool:
    """Whether a factor's levels seem to be subjects: it also groups random effects, has a telling name, or has many."""
    if not isinstance(coding, FactorCoding):
        return False
    count, columns = len(coding.levels), variables_of(coding.source)
    groups = any(count == len(each.levels) and column in each.factor for each in random for column in columns)
    return groups or any(map(SUBJECT_NAME.fullmatch, columns)) or is_identifier(count, rows, declared=False)


def _declared_factor(source: Source, marked: Categorical) -> FactorCoding:
    name = str(source)
    levels = find_levels(name, marked.values)
    if marked.levels is None and not is_categorical(marked.values):
        refuse_missing_markers(name, levels, as_written=True)
    if marked.levels is not None:
        used = set(levels)
        levels = [level for level in dict.fromkeys(marked.levels) if marked.keep_unused or level in used]
        if not levels:
            raise ValueError(f"None of the levels in {name!r} occurs. The data have {quote(used)}.")
    if marked.contrasts is None:
        return FactorCoding(source, levels, marked.spans_intercept)
    contrasts = {reduced: _contrasts(name, levels, marked.contrasts, reduced) for reduced in (False, True)}
    return FactorCoding(source, levels, marked.spans_intercept, contrasts)


def _contrasts(name: str, levels: list[Any], contrasts: Any, reduced: bool) -> tuple[list[str], Floats]:
    try:
        coded = encode_contrasts(pd.Series(levels), contrasts, levels=levels, reduced_rank=reduced, output="pandas")
    except Exception as error:
        raise ValueError(f"Cannot code {name!r}, whose levels are {quote(levels, 10)}: {error}") from error
    template = coded.__formulaic_metadata__.get_format()
    return [template.format(name=name, field=column) for column in coded.columns], coded.to_numpy(np.float64)
