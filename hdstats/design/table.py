"""The user's data as named columns, read by position and never copied or changed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from hdstats.design.cells import Cells, decoded, is_plain
from hdstats.design.foreign import foreign_frame, foreign_series, from_arrow, is_arrow_dictionary, is_foreign_series
from hdstats.design.messages import quote, suggest
from hdstats.design.sheets import why_absent

_MANY = 32  # columns


class Table:
    """Columns by name. Names are the labels as text, so a column labelled 7 is ``"7"``."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.index = frame.index.copy(deep=True)  # results keep it, and it may be a view of a column
        self.names: list[str] = list(map(str, frame.columns.tolist()))
        self._positions = dict(zip(self.names, range(len(self.names)), strict=True))
        self._repeated = set(repeated(self.names)) if len(self._positions) < len(self.names) else set()
        self._read: dict[str, Cells] = {}
        self._at: dict[int, Cells] = {}
        self.plain: dict[str, np.ndarray] = {}  # the columns read so far that numpy can use as they are

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: str) -> bool:
        return name in self._positions or name in self._read

    def __getitem__(self, name: str) -> Cells:
        cells = self._read.get(name)
        if cells is None:
            if name not in self._positions:
                raise ValueError(f"The data have no column {name!r}. {self.advise(name)}")
            if name in self._repeated:
                raise ValueError(f"The data have several columns named {name!r}. Rename or drop all but one.")
            cells = self._read[name] = self.at(self._positions[name])
            if is_plain(cells):
                self.plain[name] = cells
        return cells

    def at(self, position: int) -> Cells:
        if position not in self._at:
            self._at[position] = _cells(self.frame.iloc[:, position])
        return self._at[position]

    def prefetch(self, names: Sequence[str]) -> None:
        """Read many columns faster than one at a time, at which pandas takes some 30 µs for each."""
        if len(names) < _MANY or self._repeated or len(self._read) >= len(self.names):
            return
        start = 0
        found: dict[str, Cells] = {}
        for _, run in groupby(self.frame.dtypes.tolist()):
            stop = start + len(list(run))
            if stop - start >= _MANY and self.is_one_array(start, stop):
                found.update(zip(self.names[start:stop], self.frame.iloc[:, start:stop].to_numpy().T, strict=True))
            start = stop
        wanted = {name for name in names if name not in found and name not in self._read}
        if 2 * len(wanted) > len(self.names):
            columns = zip(self.names, self.frame.items(), strict=True)
            found.update((name, _cells(column)) for name, (_, column) in columns if name in wanted)
        self._read.update(found)
        self.plain.update((name, cells) for name, cells in found.items() if is_plain(cells))

    def is_one_array(self, start: int, stop: int) -> bool:
        """Whether a run of columns of one dtype are views of one matrix of numbers."""
        first, last = self.at(start), self.at(stop - 1)
        return is_plain(first) and is_plain(last) and first.base is not None and first.base is last.base

    def advise(self, absent: str) -> str:
        return why_absent(absent, self.frame) or suggest(absent, self.names)

    def attach(self, name: str, cells: Cells) -> None:
        """Make a vector from outside the frame readable by name. It is not listed in ``names``."""
        self._read[name] = cells


def _cells(column: pd.Series) -> Cells:
    dtype = column.dtype
    return _standard(column.values if isinstance(dtype, np.dtype) and dtype.kind not in "mM" else column.array)


def _standard(cells: Cells) -> Cells:
    """Whatever library read them, factors are pandas categoricals and text is `str`."""
    if is_plain(cells):
        return cells
    if is_arrow_dictionary(cells.dtype):
        cells = from_arrow(cells.__arrow_array__()).array
    return decoded(cells)


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def is_frame(data: Any) -> bool:
    return isinstance(data, pd.DataFrame | Mapping) or nw.dependencies.is_into_dataframe(data)


def as_table(data: Any) -> Table:
    """Wrap a pandas, polars or Arrow frame, or a dict of columns."""
    if isinstance(data, pd.DataFrame):
        return Table(data)
    if isinstance(data, Mapping):
        one_row = not any(map(pd.api.types.is_list_like, data.values()))
        columns = [data] if one_row else {name: _as_column(values) for name, values in data.items()}
        try:
            return Table(pd.DataFrame(columns, copy=False))
        except ValueError as error:
            shapes = {np.shape(column): name for name, column in data.items()}
            found = ", ".join(f"{name!r} has shape {shape}" for shape, name in shapes.items())
            raise ValueError(f"The data must be 1-D columns of one length, but {found}.") from error
    if is_frame(data):
        return Table(foreign_frame(data))
    raise TypeError(
        f"data must be a data frame (pandas, polars or Arrow) or a dict of columns, "
        f"not {type(data).__name__}. Read a file, or collect a lazy frame, first."
    )


def _as_column(values: Any) -> Any:
    """pandas itself would lose a foreign factor's order, and round integers that have gaps to floats."""
    if is_foreign_series(values):
        return foreign_series(values).array
    if isinstance(values, np.ma.MaskedArray):
        return as_array(values)
    if isinstance(values, list) and pd.api.types.infer_dtype(values) == "integer" and pd.isna(values).any():
        return as_array(values)
    return values


def align(argument: str, values: Any, index: pd.Index) -> Any:
    """Put a Series or DataFrame in the order of ``index``; other values are taken by position."""
    if not isinstance(values, pd.Series | pd.DataFrame) or values.index.equals(index):
        return values
    advice = "Give it the data's index, or pass .to_numpy() to match rows by position."
    if not (index.is_unique and values.index.is_unique):
        labels = values.index if index.is_unique else index
        twice = quote(labels[labels.duplicated()].unique())
        raise ValueError(f"{argument} cannot be aligned with the data: index labels repeat ({twice}). {advice}")
    positions = values.index.get_indexer(index)
    if (positions < 0).any():
        raise ValueError(f"{argument} has no row for the index labels {quote(index[positions < 0])}. {advice}")
    return values.iloc[positions]


def as_array(values: Any) -> np.ndarray:
    """An array in which masked entries are missing, and in which a list's numbers have not become text."""
    if hasattr(values, "__dask_graph__"):  # NumPy's conversion would drop a mask
        values = values.compute()
    if isinstance(values, np.ma.MaskedArray):
        as_floats = values.dtype.kind in ("biuf" if values.ndim == 2 else "bf")  # a vector may be of long identifiers
        return np.where(values.mask, np.nan if as_floats else None, values.data)  # type: ignore[arg-type]
    return np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)


def read_vector(argument: str, values: Any, index: pd.Index) -> Cells:
    """One value for each row of ``index``."""
    values = align(argument, values, index)
    if is_foreign_series(values):
        values = foreign_series(values)
    elif nw.dependencies.is_into_dataframe(values):
        values = as_table(values).frame
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, pd.api.extensions.ExtensionDtype) or getattr(dtype, "kind", "") in ("m", "M"):
        cells = pd.array(values, copy=False)
    else:
        cells = as_array(values)
    if cells.shape not in ((len(index),), (len(index), 1)):
        found = f"has shape {cells.shape}" if cells.ndim else f"is {values!r}"
        raise ValueError(f"{argument} must have one value for each of the {len(index):,} rows, but {found}.")
    return _standard(cells[:, 0] if cells.ndim == 2 else cells)


def column_or_vector(argument: str, values: Any, table: Table) -> Cells:
    """The column that ``values`` names, or else ``values`` in the table's row order."""
    if not isinstance(values, str):
        return read_vector(argument, values, table.index)
    if values not in table:
        raise ValueError(f"{argument}={values!r} is not a column of the data. {table.advise(values)}")
    return table[values]
