"""A table with the columns of assays beside its own, as if they had been merged."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices
from hdstats.design.assays import Assay, MatrixAssay, TableAssay, as_assay
from hdstats.design.cells import Cells
from hdstats.design.ids import Key, has_key
from hdstats.design.matching import Match, match_samples
from hdstats.design.messages import quote
from hdstats.design.table import Table, as_table, is_anndata, repeated

JOINING = ("features", "on", "layer")
MAIN_MATRIX = "X"  # what ``layer=`` calls it


class Joining(NamedTuple):
    """How a fit's data were put together. New data are read likewise, unless they come with other arguments."""

    on: dict[str, str] | None = None
    layer: str | None = None


@dataclass(frozen=True, eq=False)
class Link:
    """An assay, as the table sees it."""

    assay: Assay
    rows: Indices  # the assay's row for each of the table's, or -1

    def take(self, columns: Indices, rows: Indices | None = None) -> Floats:
        """Some of the assay's columns on the table's rows, with NaN where those have no sample."""
        codes = self.rows if rows is None else self.rows[rows]
        distinct, positions = np.unique(np.maximum(codes, 0), return_inverse=True)
        taken = self.assay.take(None if len(distinct) == len(self.assay) else distinct, columns)
        if not np.array_equal(distinct, codes):
            taken = taken.T.take(positions, axis=1).T
            taken[codes < 0] = np.nan
        return taken


class JoinedTable(Table):
    """`frame` has only the data's own columns. A feature is read when it is named, and never just to be swept in."""

    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__(frame)
        self.joining = Joining()
        self.links: list[Link] = []
        self.sources: list[tuple[Link, int]] = []  # of the columns after the frame's

    def add(self, assay: Assay, rows: Indices, what: str, without: Sequence[str] = ()) -> None:
        link, skipped = Link(assay, rows), set(without)
        columns = [j for j, name in enumerate(assay.names) if name not in skipped]
        names = [assay.names[j] for j in columns]
        if clashing := [name for name in names if name in self]:
            raise ValueError(
                f"{quote(clashing)} would name both a column of {what}. Rename or drop one of each, so that a formula "
                "can tell them apart."
            )
        self.links.append(link)
        self.sources += [(link, j) for j in columns]
        self._positions.update(zip(names, range(len(self.names), len(self.names) + len(names)), strict=True))
        self.names += names
        self._repeated.update(repeated(names))
        self.features.update(name for j, name in zip(columns, names, strict=True) if assay.is_number[j])
        self.features -= self._repeated

    def at(self, position: int) -> Cells:
        if position < self.frame.shape[1] or position in self._at:
            return super().at(position)
        link, column = self.sources[position - self.frame.shape[1]]
        cells = link.assay.column(column)
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "iub" and (link.rows < 0).any():
            cells = cells.astype(object)  # floats would round long integers
        self._at[position] = pd.api.extensions.take(cells, link.rows, allow_fill=True)
        return self._at[position]

    def by_link(self, names: Sequence[str]) -> Iterator[tuple[Link, Indices, Indices]]:
        """Which of these names are each assay's features, and their columns there."""
        first = self.frame.shape[1]
        found = [
            (k, self.sources[self._positions[name] - first]) for k, name in enumerate(names) if name in self.features
        ]
        for link in self.links:
            if pairs := [(k, column) for k, (owner, column) in found if owner is link]:
                places, columns = np.array(pairs, dtype=np.intp).T
                yield link, places, columns

    def prefetch(self, names: Sequence[str]) -> None:
        """Features go to `plain` alone: they are floats there, and a formula may yet ask for one in its own dtype."""
        super().prefetch([name for name in names if name not in self.features])
        unread = [name for name in names if name not in self.plain]
        for link, places, columns in self.by_link(unread):
            self.plain.update(zip([unread[k] for k in places], link.take(columns).T, strict=True))

    def incomplete_features(self, names: Sequence[str]) -> Iterator[tuple[list[str], Floats]]:
        """Blocks of those that may have gaps, and of one more, which shows the rows that are not blank."""
        for link, _, columns in self.by_link(names):
            suspects = np.union1d(link.assay.unfinished(columns), columns[:1])
            for part in link.assay.chunks(len(suspects)):
                yield [link.assay.names[j] for j in suspects[part]], link.take(suspects[part])

    def join(self, assay: Assay, match: Match) -> None:
        ids = match.theirs.columns + _second_ids(match) if isinstance(assay, TableAssay) else []
        self.add(assay, match.rows, "the data and a feature", ids)
        self.unmatched, self.notes = match.rows < 0, match.notes()
        self.ids = match.ours.columns if len(match.on) == 1 else []


def _second_ids(match: Match) -> list[str]:
    """The other columns of both tables that name the same samples, such as a barcode, or are saved row numbers."""
    data, samples = match.ours.table, match.theirs.table
    found = []
    for name in data.names:
        if name not in samples:
            continue
        if Key(samples, (name,)).counts_rows:
            found.append(name)
        elif samples[name].dtype.kind in "OUT":
            other = Match(Key(data, (name,)), Key(samples, (name,)))
            if len(other.theirs.distinct) == len(samples) and np.array_equal(other.rows, match.rows):
                found.append(name)
    return found


def read_data(data: Any, options: Mapping[str, Any], trained: Joining | None = None) -> Table:
    """The data, with an AnnData's matrix and with the ``features`` among the options. `trained` is for new data."""
    features, on, layer = map(options.get, JOINING)
    if on is not None and features is None:
        raise ValueError("on= says how to join features=, which is not given.")
    if layer is not None and not (is_anndata(data) or is_anndata(features)):
        raise ValueError("layer= chooses a matrix of an AnnData, but neither the data nor the features are one.")
    own = as_table(data)
    if features is None and not is_anndata(data):
        return own
    trained = trained or Joining()
    layer = trained.layer if layer is None else layer
    table = JoinedTable(own.frame)
    layers = _layers([each for each in (data, features) if is_anndata(each)], layer)
    if is_anndata(data) and data.n_vars:
        table.add(MatrixAssay(data, layers[0]), np.arange(len(own)), "obs and a feature")
    match = None
    if features is not None:
        assay = as_assay(features, layers[-1] if layers else None)
        if on is None and trained.on and _has_keys(own, trained.on) and _has_keys(assay.samples, trained.on.values()):
            on = trained.on
        table.join(assay, match := match_samples(own, assay, on))
    table.joining = Joining(None if match is None else _lasting(match), layer)
    return table


def _lasting(match: Match) -> dict[str, str] | None:
    """Row numbers that happened to agree say nothing of another pair of tables."""
    is_numbered = match.ours.may_be_row_numbers and (match.ours.has_row_zero or match.is_of_one_table)
    return None if is_numbered or match.theirs.is_default_index else match.on


def _has_keys(table: Table, names: Iterable[str]) -> bool:
    return all(has_key(table, name) and not Key(table, (name,)).is_default_index for name in names)


def _layers(sources: list[Any], layer: str | None) -> list[str | None]:
    """Of two AnnData, one may lack the layer, and then gives its main matrix."""
    has_it = [layer in each.layers for each in sources]
    if any(has_it):
        return [layer if has else None for has in has_it]
    return [None if layer == MAIN_MATRIX else layer] * len(sources)
