"""Weights, offset and exposure: the arguments that have one number for each row."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices, Mask
from hdstats.design.cells import as_numbers
from hdstats.design.messages import quote, show
from hdstats.design.table import Table, column_or_vector

WEIGHTS = ("weights", "freq_weights")
OFFSETS = ("offset", "exposure")

_RULES: dict[str, tuple[str, Callable[[Floats], Mask]]] = {
    "weights": ("finite and 0 or more", lambda values: values >= 0),
    "freq_weights": ("whole numbers, 0 or more", lambda values: (values >= 0) & (values == np.rint(values))),
    "offset": ("finite", np.isfinite),
    "exposure": ("finite and positive", lambda values: values > 0),
}


@dataclass(frozen=True)
class RowVectors:
    """The arguments that were given, on all rows, with NaN for a gap."""

    values: dict[str, Floats]
    columns: dict[str, str | None]  # the column that each was read from; None where it came as values
    index: pd.Index

    @classmethod
    def read(cls, table: Table, arguments: Mapping[str, Any]) -> "RowVectors":
        given = {argument: value for argument, value in arguments.items() if value is not None}
        columns = {argument: value if isinstance(value, str) else None for argument, value in given.items()}
        values = {
            argument: as_numbers(columns[argument] or argument, column_or_vector(argument, value, table))
            for argument, value in given.items()
        }
        return cls(values, columns, table.index)

    def take(self, argument: str, rows: Indices) -> Floats | None:
        """A checked copy of one argument on ``rows``."""
        if argument not in self.values:
            return None
        values = self.values[argument][rows]
        rule, holds = _RULES[argument]
        invalid = ~(np.isnan(values) | (np.isfinite(values) & holds(values)))
        if invalid.any():
            column = f" (column {self.columns[argument]!r})" if self.columns[argument] else ""
            raise ValueError(
                f"{argument}{column} must be {rule}, but has {quote(np.unique(values[invalid]))}, "
                f"first in row {show(self.index[rows[invalid][0]])}. Correct those rows or leave them out."
            )
        return values

    def total_offset(self, rows: Indices, others: Iterable[Floats] = ()) -> Floats | None:
        """The sum of ``offset``, the log of ``exposure`` and a formula's offsets."""
        offset, exposure = self.take("offset", rows), self.take("exposure", rows)
        parts = [*others, offset, None if exposure is None else np.log(exposure)]
        present = [part for part in parts if part is not None]
        return np.sum(present, axis=0) if present else None


def read_again(
    table: Table, trained: Mapping[str, str | None], extras: Mapping[str, Any], arguments: Iterable[str]
) -> RowVectors:
    """Read ``arguments`` for new data: from ``extras``, or else from the columns named in the fit."""
    sources = {}
    for argument in arguments:
        given = extras.get(argument)
        sources[argument] = trained.get(argument) if given is None else given
        if argument in OFFSETS and argument in trained and sources[argument] is None:
            raise ValueError(f"The model was fitted with {argument}= values. Pass {argument}= for the new rows.")
        if argument in OFFSETS and argument not in trained and given is not None:
            raise ValueError(f"The model was fitted without {argument}=, so leave it out for new rows too.")
    return RowVectors.read(table, sources)


def refuse_unknown(extras: Mapping[str, Any], allowed: tuple[str, ...]) -> None:
    unknown = [name for name, value in extras.items() if value is not None and name not in allowed]
    if unknown:
        raise TypeError(f"{unknown[0]}= does not apply here. The arguments for new data are {quote(allowed, 9)}.")
