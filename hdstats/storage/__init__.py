"""Ways to hold a design. The fitting code sees each only as a `Storage`, and the solver only as its `Matrix`."""

from typing import Any

import numpy as np
from scipy import sparse

from hdstats.storage.base import Moments, Storage
from hdstats.storage.local import Dense, Sparse, copy_rows
from hdstats.storage.ordering import row_order
from hdstats.storage.remote import Remote


def as_storage(X: Any) -> Storage | None:
    """The storage of a matrix that is not to be turned into an array of float64 in memory; else None."""
    if isinstance(X, Storage):
        return X
    if sparse.issparse(X):
        if X.ndim != 2 or X.dtype.kind not in "biuf":
            raise ValueError(
                f"A sparse X must be a matrix of real numbers, but has shape {X.shape} and dtype {X.dtype}."
            )
        return Sparse(X)
    if type(X).__module__.split(".")[0] in ("dask", "zarr") and hasattr(X, "chunks"):
        return Remote(X)
    if type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.flags.forc and X.flags.aligned:
        dense = Dense(np.asarray(X))
        if X.dtype == np.float32 or (X.dtype == np.float64 and dense.is_mapped):
            return dense
    return None


__all__ = ["Dense", "Moments", "Remote", "Sparse", "Storage", "as_storage", "copy_rows", "row_order"]
