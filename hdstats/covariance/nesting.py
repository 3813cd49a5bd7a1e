"""Whether one covariance of the rows is a special case of another."""

import numpy as np

from hdstats._typing import Floats
from hdstats.covariance.base import Covariance
from hdstats.covariance.grouping import Grouping, is_nested
from hdstats.covariance.random_effects import RandomEffects

_ROUNDING = 1e-7


def boundary_count(smaller: Covariance, larger: Covariance) -> int | None:
    """How many of the larger's variances, or blocks of them, the smaller holds on their boundary.

    None if it is not a special case of the larger. Both are of the same rows, in the same order.
    """
    if not isinstance(larger, RandomEffects):
        return 0 if smaller.is_diagonal and larger.is_diagonal else None
    if not (smaller.is_diagonal or isinstance(smaller, RandomEffects)):
        return None
    reached = [np.zeros(each.pattern.shape) for each in larger.groupings]
    for inner in smaller.groupings if isinstance(smaller, RandomEffects) else ():
        for total, outer in zip(reached, larger.groupings, strict=True):
            if (coordinates := _coordinates(inner, outer)) is not None:
                total += coordinates @ coordinates.T
                break
        else:
            return None
    return sum(map(_singular_blocks, larger.groupings, reached))


def _coordinates(inner: Grouping, outer: Grouping) -> Floats | None:
    """The A with Z_inner = Z_outer A, if the levels are the same and the outer's pattern allows every A G A'."""
    if inner.n_levels != outer.n_levels or not is_nested(inner.codes, outer.codes):
        return None
    A = np.asarray(np.linalg.lstsq(outer.Z, inner.Z)[0], dtype=float)
    if np.abs(outer.Z @ A - inner.Z).max() > _ROUNDING:
        return None
    allowed = all(np.allclose(outer.root(outer.parameters(G)), G, atol=_ROUNDING) for G in A @ inner.cells @ A.T)
    return A if allowed else None


def _singular_blocks(grouping: Grouping, covariance: Floats) -> int:
    """A block is a set of effects that may correlate, or that share one variance."""
    pattern = grouping.pattern
    blocks = np.unique((pattern >= 0) | (np.diag(pattern) == np.diag(pattern)[:, None]), axis=0)
    return sum(int(np.linalg.eigvalsh(covariance[np.ix_(block, block)])[0] < 1e-11) for block in blocks)
