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
    def counts_rows(self) -> bool:
        """Whether it is the index that a table gets by default. AnnData's is text."""
        return self.is_unnamed_index and all(str(each) == str(row) for row, each in enumerate(self.ids))

    @property
    def may_be_row_numbers(self) -> bool:
        """As is left of that index when rows are dropped or reordered."""
        return self.is_unnamed_index and (self.is_integer or self.counts_rows)

    @property
    def is_named_as_id(self) -> bool:
        return any(map(_ID_NAME.fullmatch, self.names)) or not (self.columns or self.is_unnamed_index)

    def __str__(self) -> str:
        return "index" if self.is_unnamed_index else " and ".join(map(repr, self.names))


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
