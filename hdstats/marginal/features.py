"""The features' values, read a block at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.design import Table, as_numbers

_CELLS_AT_ONCE, _MOST_AT_ONCE = 2**19, 1024


class Block(NamedTuple):
    values: Floats  # features x rows, with NaN for a missing cell
    reasons: dict[int, str]  # why a feature could not be read, by its position in the block


@dataclass(frozen=True)
class Features:
    """Some columns of a table, on the rows that the model uses."""

    table: Table
    positions: Indices
    rows: Indices

    @property
    def names(self) -> list[str]:
        return [self.table.names[j] for j in self.positions.tolist()]

    def __len__(self) -> int:
        return len(self.positions)

    def some(self, chosen: Sequence[int] | Indices) -> "Features":
        return Features(self.table, self.positions[chosen], self.rows)

    def parts(self, cells_each: int) -> list["Features"]:
        """Blocks of a size that no number of workers changes, if a feature's work needs so many cells."""
        step = int(np.clip(_CELLS_AT_ONCE // cells_each, 1, _MOST_AT_ONCE))
        return [self.some(np.arange(start, min(start + step, len(self)))) for start in range(0, len(self), step)]

    def blocks(self, cells_each: int) -> Iterator[Block]:
        return (part.read() for part in self.parts(cells_each))

    def read(self, rows: Indices | None = None) -> Block:
        """On the model's rows, or on those at these positions among them."""
        rows = self.rows if rows is None else self.rows[rows]
        reasons: dict[int, str] = {}
        first, count = int(self.positions[0]), len(self)
        is_run = np.array_equal(self.positions, np.arange(first, first + count))
        frame = self.table.frame.iloc[:, slice(first, first + count) if is_run else self.positions]
        if all(isinstance(each, np.dtype) and each.kind in "biuf" for each in set(frame.dtypes.tolist())):
            return Block(np.take(frame.to_numpy().T, rows, axis=1).astype(np.float64, copy=False), reasons)
        values = np.full((count, len(rows)), np.nan)
        for k, position in enumerate(self.positions.tolist()):
            try:
                values[k] = as_numbers(self.table.names[position], self.table.at(position)[rows])
            except (TypeError, ValueError) as error:
                reasons[k] = str(error)
        return Block(values, reasons)
