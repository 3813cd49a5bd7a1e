"""The features' values, read a block at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.design import Table, as_numbers
from hdstats.design.assays import TableAssay
from hdstats.design.joined import JoinedTable, Link

_CELLS_AT_ONCE, _MOST_AT_ONCE = 2**19, 1024
_CELLS_READ_AHEAD = 2**23


class Block:
    """Its values may be given as a function, which the process that first needs them calls."""

    def __init__(self, values: Floats | Callable[[], Floats], reasons: dict[int, str]) -> None:
        self._values = values
        self.reasons = reasons  # why a feature could not be read, by its position in the block

    @property
    def values(self) -> Floats:
        """Features x rows, with NaN for a missing cell."""
        # Not a cached_property: before Python 3.12 all blocks would share its lock, and Dask's workers would deadlock.
        if callable(self._values):
            self._values = self._values()
        return self._values


class _ReadAhead:
    """Reads the columns of many blocks at once, where each read costs a pass over the assay."""

    def __init__(self, link: Link, columns: Indices, rows: Indices) -> None:
        self._link, self._columns, self._rows = link, columns, rows
        self._start, self._values = 0, np.empty((0, len(rows)))

    def take(self, start: int, count: int) -> Floats:
        if not self._start <= start <= self._start + len(self._values) - count:
            stop = start + count * max(1, _CELLS_READ_AHEAD // (count * len(self._link.assay)))
            self._values = np.empty((0, len(self._rows)))  # so that two are never held
            self._start, self._values = start, self._link.take(self._columns[start:stop], self._rows).T
        return self._values[start - self._start :][:count].copy()


@dataclass(frozen=True)
class Features:
    """Some columns of a table, on the rows that the model uses."""

    table: Table
    positions: Indices
    rows: Indices
    link: Link  # to the table's own columns, or to the assay that has the features
    columns: Indices  # their positions there
    ahead: tuple[_ReadAhead, int] | None = None  # for one of the `parts`, and where it starts

    @classmethod
    def of(cls, table: Table, positions: Indices, rows: Indices) -> "Features":
        n_own = table.frame.shape[1]
        if not isinstance(table, JoinedTable) or positions[0] < n_own:
            return cls(table, positions, rows, Link(TableAssay(table), np.arange(len(table))), positions)
        links, columns = zip(*(table.sources[j - n_own] for j in positions.tolist()), strict=True)
        if links[0] is not links[-1]:
            raise ValueError("The features must all be in the AnnData, or all in features=. Fit each set on its own.")
        return cls(table, positions, rows, links[0], np.array(columns))

    @property
    def names(self) -> list[str]:
        return [self.table.names[j] for j in self.positions.tolist()]

    def __len__(self) -> int:
        return len(self.positions)

    def some(self, chosen: Sequence[int] | Indices) -> "Features":
        return Features(self.table, self.positions[chosen], self.rows, self.link, self.columns[chosen])

    def parts(self, cells_each: int) -> list["Features"]:
        """Blocks of a size that no number of workers changes, if a feature's work needs so many cells."""
        step = int(np.clip(_CELLS_AT_ONCE // max(cells_each, len(self.rows)), 1, _MOST_AT_ONCE))
        parts = {
            start: self.some(np.arange(start, min(start + step, len(self)))) for start in range(0, len(self), step)
        }
        if self.link.assay.is_shared or not self.link.assay.is_streamed:
            return list(parts.values())
        ahead = _ReadAhead(self.link, self.columns, self.rows)
        return [replace(part, ahead=(ahead, start)) for start, part in parts.items()]

    def read(self, rows: Indices | None = None) -> Block:
        """On the model's rows, or on those at these positions among them."""
        if self.ahead is not None and rows is None:
            return Block(self.ahead[0].take(self.ahead[1], len(self)), {})
        rows, assay = self.rows if rows is None else self.rows[rows], self.link.assay
        if assay.is_shared:
            distinct, codes = np.unique(self.link.rows[rows], return_inverse=True)
            return Block(partial(_repeated, assay.reader(distinct, self.columns), codes), {})
        is_number = assay.is_number[self.columns]
        if is_number.all():
            return Block(self.link.take(self.columns, rows).T, {})
        values, reasons = np.full((len(self), len(rows)), np.nan), {}
        values[is_number] = self.link.take(self.columns[is_number], rows).T
        for k in np.flatnonzero(~is_number).tolist():
            try:
                values[k] = as_numbers(self.table.names[self.positions[k]], self.table.at(self.positions[k])[rows])
            except (TypeError, ValueError) as error:
                reasons[k] = str(error)
        return Block(values, reasons)


def _repeated(read: Callable[[], Floats], codes: Indices) -> Floats:
    return read().T.take(codes, axis=1)
