"""Finds rows that repeat one measurement of the candidates, such as a subject's visits beside a baseline assay."""

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.engine.sample import Sample

_PROBES, _CELLS_AT_ONCE = 64, 2**20
_FEW_VALUES = 5  # a column with more is continuous
_JOINTLY = 3  # so many continuous columns tell the units apart, even if they are rounded


def shared_rows(sample: Sample, candidates: Indices) -> Indices | None:
    """Each row's unit, if more continuous candidates are constant within units than there are units.

    The candidates can then fit any value for each unit, so rows of one unit are no independent evidence for them.
    A few columns propose the units, and the rest confirm them.
    """
    p, n = len(candidates), sample.n_rows
    if p <= _FEW_VALUES:
        return None
    probes, most = candidates[np.unique(np.linspace(0, p - 1, _PROBES).astype(np.intp))], min(p, sample.nobs) - 1
    if n > 2 * p and sample.rows is None:  # the first rows rule most tall designs out
        probes = probes[_n_values(sample.X.take(np.arange(2 * p), probes - sample.intercept)) <= most]
    X = sample.gather(probes)
    counts = _n_values(X)
    order = np.argsort(-counts, kind="stable")
    X = X[:, order[(counts[order] > _FEW_VALUES) & (counts[order] <= most)]]
    if X.shape[1] <= _JOINTLY:
        return None
    sets = X[:, : X.shape[1] // _JOINTLY * _JOINTLY].reshape(n, -1, _JOINTLY)
    keys = sum(sets[:, :, k] * np.pi**k for k in range(_JOINTLY))  # equal where the rows of a set are
    for position in np.flatnonzero(_n_values(np.asarray(keys)) <= most):
        units, first = _distinct_rows(sets[:, position])
        proposed = len(first) <= most and np.sum((X[first][units] == X).all(axis=0)) > _JOINTLY
        if proposed and _outnumbered(sample, candidates, units, first):
            return units
    return None


def _n_values(X: Floats) -> Indices:
    return 1 + np.count_nonzero(np.diff(np.sort(X, axis=0), axis=0), axis=0)


def _distinct_rows(X: Floats) -> tuple[Indices, Indices]:
    """Each row's number among the distinct ones, and a row of each.

    Rows of zeros all count as distinct: they are an interaction's outside its arm, and repeat no measurement.
    """
    order, units = np.lexsort(X.T), np.empty(len(X), dtype=np.intp)
    is_new = np.append(True, np.diff(X[order], axis=0).any(axis=1)) | ~X[order].any(axis=1)
    units[order] = np.cumsum(is_new) - 1
    return units, order[is_new]


def _outnumbered(sample: Sample, candidates: Indices, units: Indices, first: Indices) -> bool:
    count, step = 0, max(1, _CELLS_AT_ONCE // sample.n_rows)
    for start in range(0, len(candidates), step):
        X = sample.gather(candidates[start : start + step])
        count += int(np.sum(_n_values(X[first][:, (X[first][units] == X).all(axis=0)]) > _FEW_VALUES))
        if count > len(first):
            return True
    return False
