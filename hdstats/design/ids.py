"""Sample ids: where a table may keep them, and why those of two tables fail to match."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hdstats.design.cells import Cells, decoded, holds_numbers, is_whole, missing_cells, observed
from hdstats.design.labels import refuse_rounded_identifiers
from hdstats.design.messages import show
from hdstats.design.table import Table

INDEX = "index"  # what ``on=`` calls an index that has no name
_ID_NAME = re.compile(
    r"(u?subj(ect)?|sample|patient|participant|person|individual|donor|animal|mouse|specimen|[ipse]?id)"
    r"[ ._]?(id|no|number|name|code)?|unnamed: 0",
    re.IGNORECASE,
)
# What pandas, polars, Arrow and R call row labels that have become a column.
_NO_NAME = re.compile(r"index|Unnamed: 0|level_0|__index_level_0__|\.\.\.1|X|")
_ROW_NUMBER = re.compile(r"0|[1-9]\d*")
_LATEST_FIRST_ROW = 1000  # of a small table; labels that all lie beyond it are ids


@dataclass(frozen=True)
class Key:
    """The columns, or levels of the index, that together name each row's sample."""

    table: Table
    names: tuple[str, ...]

    @cached_property
    def ids(self) -> list[Hashable]:
        """Each row's, or None. Numbers are equal whatever their dtype, and categories are their labels."""
        columns = [_labels(name, key_cells(self.table, name)) for name in self.names]
        return columns[0] if len(columns) == 1 else [None if None in row else row for row in zip(*columns, strict=True)]

    @cached_property
    def distinct(self) -> dict[Hashable, None]:
        return dict.fromkeys(each for each in self.ids if each is not None)

    @property
    def is_distinct(self) -> bool:
        return len(self.distinct) == len(self.ids) - self.ids.count(None)

    @cached_property
    def loose(self) -> set[str]:
        return set(map(loosely, self.distinct))

    @property
    def columns(self) -> list[str]:
        return [name for name in self.names if name in self.table]

    @property
    def is_unnamed_index(self) -> bool:
        return self.names == (INDEX,) and INDEX not in self.table

    @cached_property
    def is_integer(self) -> bool:
        return all(isinstance(each, int | float) for each in self.distinct)

    @cached_property
    def may_be_row_numbers(self) -> bool:
        """Small whole numbers without a name, as a default index leaves when rows are dropped, reordered or saved."""
        if len(self.names) > 1 or not _NO_NAME.fullmatch(self.names[0]):
            return False
        texts = list(map(_as_text, self.distinct))  # AnnData's are text
        are_numbers = all(map(_ROW_NUMBER.fullmatch, texts))
        return are_numbers and min(map(int, texts), default=0) <= max(len(self.ids), _LATEST_FIRST_ROW)

    @property
    def has_row_zero(self) -> bool:
        return self.may_be_row_numbers and "0" in self.loose

    @cached_property
    def counts_rows(self) -> bool:
        """Whether it numbers the rows in order, from 0 or, as in R, from 1."""
        first = 0 if self.has_row_zero else 1
        return self.may_be_row_numbers and all(_as_text(each) == str(k) for k, each in enumerate(self.ids, first))

    @property
    def is_default_index(self) -> bool:
        return self.has_row_zero and self.counts_rows

    @cached_property
    def has_other_ids(self) -> bool:
        """Whether its table has ids that are surely no row numbers."""
        others = (key for key in keys(self.table, any_integers=False) if not key.may_be_row_numbers)
        return any(key.is_named_as_id or 2 * len(key.distinct) > len(self.ids) for key in others)

    @property
    def is_named_as_id(self) -> bool:
        return any(map(_ID_NAME.fullmatch, self.names)) or not (self.columns or self.is_unnamed_index)

    def __str__(self) -> str:
        return "index" if self.is_unnamed_index else " and ".join(map(repr, self.names))


def keys(table: Table, *, any_integers: bool) -> list[Key]:
    names = dict.fromkeys([*(index_names(table) or [INDEX]), *id_columns(table, any_integers=any_integers)])
    return [Key(table, (name,)) for name in names]


def index_names(table: Table) -> list[str]:
    return [str(name) for name in table.index.names if name is not None]


def has_key(table: Table, name: str) -> bool:
    return name in table or name in index_names(table) or name == INDEX


def key_cells(table: Table, name: str) -> Cells:
    if name in table:
        return table[name]
    levels = list(map(str, table.index.names))
    index = table.index.get_level_values(levels.index(name)) if name in levels else table.index.to_flat_index()
    return decoded(index.to_numpy() if isinstance(index.dtype, np.dtype) and index.dtype.kind != "M" else index.array)


def _labels(name: str, cells: Cells) -> list[Hashable]:
    rows = np.flatnonzero(~missing_cells(cells))
    values = observed(cells, rows)
    refuse_rounded_identifiers(name, values)
    labels: list[Hashable] = [None] * len(cells)
    for row, label in zip(rows.tolist(), values.tolist(), strict=True):
        labels[row] = label
    return labels


def id_columns(table: Table, *, any_integers: bool) -> list[str]:
    """Those that hold text, and those of whole numbers: all, or only those that are named as ids are."""
    found = []
    for name, dtype in zip(table.names, table.frame.dtypes.tolist(), strict=True):
        is_text = dtype.kind in "OUST" and not holds_numbers(table[name])
        if is_text or _ID_NAME.fullmatch(name) or (any_integers and dtype.kind in "iuO"):
            found.append(name)
    return [name for name in found if can_be_ids(table[name])]


def can_be_ids(cells: Cells) -> bool:
    if cells.dtype.kind == "f":
        return is_whole(np.asarray(cells[~missing_cells(cells)], dtype=np.float64))
    return cells.dtype.kind != "b" and (cells.dtype != object or all(map(pd.api.types.is_hashable, cells)))


def _as_text(label: Hashable) -> str:
    return " ".join(map(_as_text, label)) if isinstance(label, tuple) else str(label).removesuffix(".0")


# Each step forgives one more way in which programs and people respell an id.
_RESPELLINGS: tuple[tuple[str, Callable[[str], str]], ...] = (
    ("one table has integers where the other has text", str),
    ("one table has spaces around them", str.strip),
    ("they differ in case", str.casefold),
    ("R has put an X before those that start with a digit", lambda text: re.sub(r"^[Xx](?=\d)", "", text)),
    ("their punctuation differs, as when R turns dashes into dots", lambda text: re.sub(r"[\W_]+", ".", text)),
    ("one table has lost their leading zeros", lambda text: re.sub(r"(?<!\d)0+(?=\d)", "", text)),
)


def loosely(label: Hashable) -> str:
    text = _as_text(label)
    for _, respell in _RESPELLINGS:
        text = respell(text)
    return text


def likely_cause(ours: Iterable[Hashable], theirs: Iterable[Hashable]) -> tuple[str, str] | None:
    """Why some of the ids that are left over on the two sides may be the same ones, and such a pair."""
    by_spelling = {loosely(each): each for each in theirs}
    pair = next(((each, by_spelling[text]) for each in ours if (text := loosely(each)) in by_spelling), None)
    if pair is None:
        return None
    causes = [_RESPELLINGS[0][0]] if isinstance(pair[0], str) != isinstance(pair[1], str) else []
    for k, (cause, _) in enumerate(_RESPELLINGS[1:], 1):  # a step is needed if the others do not suffice
        texts = list(map(_as_text, pair))
        for _, respell in _RESPELLINGS[:k] + _RESPELLINGS[k + 1 :]:
            texts = list(map(respell, texts))
        if texts[0] != texts[1]:
            causes.append(cause)
    return ", and ".join(causes or [_RESPELLINGS[0][0]]), f"{show(pair[0])} and {show(pair[1])}"
