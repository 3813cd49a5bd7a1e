"""Features by samples, as an AnnData's matrix or a table of their own. Only what is asked for is read."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from hdstats._typing import Floats, Indices, Mask
from hdstats.design.cells import Cells
from hdstats.design.messages import suggest
from hdstats.design.table import Table, as_array, as_table, is_anndata, is_frame
from hdstats.storage import Dense, Remote, Sparse, Storage
from hdstats.storage.base import Rows
from hdstats.storage.streamed import CompressedTiles, DenseTiles, Streamed

_CELLS_AT_ONCE = 2**19
_MOST_COPIED = 2**20  # cells, or non-zeros, of a sparse or backed matrix: a copy is faster, and outlives its file


class Assay(ABC):
    names: list[str]
    samples: Table  # where its ids may be
    is_number: Mask  # the columns that `take` can read
    is_shared = False  # a worker on another machine can read it for itself
    remote: Remote | None = None  # if Dask has it
    is_streamed = False  # a read of a few columns may cost a pass over all

    def __len__(self) -> int:
        return len(self.samples)

    @abstractmethod
    def column(self, position: int) -> Cells:
        """In its own dtype."""

    @abstractmethod
    def take(self, rows: Rows, columns: Indices) -> Floats:
        """A column-major copy, with NaN for a gap."""

    def reader(self, rows: Indices, columns: Indices) -> Callable[[], Floats]:
        """`take`, for later. If the assay `is_shared`, it pickles without these cells or any others."""
        return partial(self.take, rows, columns)

    def unfinished(self, columns: Indices) -> Indices:
        """Those of some columns that may hold NaN or infinity."""
        with np.errstate(all="ignore"):
            sums = [self.take(None, columns[part]).sum(axis=0) for part in self.chunks(len(columns))]
        return columns[~np.isfinite(np.concatenate(sums))]

    def chunks(self, count: int) -> list[slice]:
        step = max(1, _CELLS_AT_ONCE * (16 if self.is_streamed else 1) // max(1, len(self)))
        return [slice(start, start + step) for start in range(0, count, step)]

    def in_place(self, rows: Indices, columns: Indices) -> tuple[Storage, Indices] | None:
        """These rows, and where these columns are among theirs; or None if they had better be a dense copy."""
        return None


class TableAssay(Assay):
    def __init__(self, table: Table) -> None:
        self.samples, self.names = table, table.names
        self.is_number = np.array([dtype.kind in "biuf" for dtype in table.frame.dtypes.tolist()], dtype=bool)

    def column(self, position: int) -> Cells:
        return self.samples.at(position)

    def take(self, rows: Rows, columns: Indices) -> Floats:
        parts = [self._take(rows, columns[part]) for part in self.chunks(len(columns))]
        if len(parts) == 1:
            return parts[0]
        return np.vstack([np.empty((0, len(self) if rows is None else len(rows))), *(part.T for part in parts)]).T

    def _take(self, rows: Rows, columns: Indices) -> Floats:
        is_run = (np.diff(columns) == 1).all()
        frame = self.samples.frame.iloc[:, slice(columns[0], columns[-1] + 1) if is_run else columns]
        values = frame.to_numpy(dtype=np.float64)
        return np.array(values, order="F") if rows is None else values.T.take(rows, axis=1).T


class MatrixAssay(Assay):
    """An AnnData's `X`, or one of its layers."""

    def __init__(self, data: Any, layer: str | None) -> None:
        self.samples, self.names = as_table(data), list(map(str, data.var_names.tolist()))
        self.is_number = np.ones(len(self.names), dtype=bool)
        self._matrix = _layer(data, layer)
        self.storage = _storage(self._matrix)
        self.is_streamed = not isinstance(self.storage, Dense)
        self.is_shared = _library(self._matrix) == "zarr"
        self.remote = self.storage if isinstance(self.storage, Remote) else None

    def column(self, position: int) -> Cells:
        return self.storage.take(None, np.array([position]))[:, 0].astype(self._matrix.dtype.newbyteorder("="))

    def take(self, rows: Rows, columns: Indices) -> Floats:
        return self.storage.take(rows, columns)

    def reader(self, rows: Indices, columns: Indices) -> Callable[[], Floats]:
        return partial(_storage(self._matrix).take, rows, columns)

    def unfinished(self, columns: Indices) -> Indices:
        if not self.is_streamed or self._is_small(len(self), len(columns)):
            return super().unfinished(columns)
        return columns[np.isin(columns, self.storage.unfinished_columns())]

    def in_place(self, rows: Indices, columns: Indices) -> tuple[Storage, Indices] | None:
        if not self.is_streamed or self._is_small(len(rows), len(columns)):
            return None
        if sparse.issparse(self._matrix) and self._matrix.nnz <= _MOST_COPIED:
            return Sparse(sparse.csr_array(self._matrix)[rows][:, columns]), np.arange(len(columns))
        return (self.storage if len(rows) == len(self) else self.storage.on_rows(rows)), columns

    @staticmethod
    def _is_small(rows: int, columns: int) -> bool:
        return rows * columns <= _MOST_COPIED


def as_assay(features: Any, layer: str | None) -> Assay:
    if is_anndata(features):
        return MatrixAssay(features, layer)
    if not is_frame(features):
        raise TypeError(
            "features must have names and sample ids: a data frame (pandas, polars or Arrow) or an AnnData, not "
            f"{type(features).__name__}. Give an array both, as with pd.DataFrame(X, index=ids, columns=names), or for "
            "a sparse, Dask or Zarr array AnnData(X, obs=pd.DataFrame(index=ids), var=pd.DataFrame(index=names))."
        )
    return TableAssay(as_table(features))


def _layer(data: Any, layer: str | None) -> Any:
    layers = [name for name in data.layers if name is not None]
    if layer is not None and layer not in layers:
        advice = suggest(str(layer), layers) if layers else "It has none."
        raise ValueError(f"The AnnData has no layer {layer!r}. {advice} layer='X' is its main matrix.")
    matrix = data.X if layer is None else data.layers[layer]
    if matrix is None:
        raise ValueError(f"The AnnData has no matrix X. Pass layer=, or its obs alone. {suggest('', layers)}")
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"The AnnData's matrix must hold real numbers, but has the dtype {matrix.dtype}.")
    return matrix


def _library(matrix: Any) -> str:
    return type(matrix).__module__.partition(".")[0]


def _storage(matrix: Any) -> Storage:
    if _library(matrix) == "dask":
        return Remote(matrix)
    if sparse.issparse(matrix):
        matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
        parts = matrix.data, matrix.indices, matrix.indptr
    elif hasattr(matrix, "group"):  # backed and sparse: the file has SciPy's three arrays
        parts = matrix.group["data"], matrix.group["indices"], matrix.group["indptr"]
    elif isinstance(matrix, np.ndarray) and not isinstance(matrix, np.memmap):
        return Dense(as_array(matrix))
    else:
        return Streamed(DenseTiles(matrix))
    return Streamed(CompressedTiles(*parts, matrix.shape, matrix.format == "csr"))
