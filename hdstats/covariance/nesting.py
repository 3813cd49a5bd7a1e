"""Whether one covariance of the rows is a special case of another."""

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.covariance.base import Covariance
from hdstats.covariance.grouping import Grouping, is_constant_within, is_nested
from hdstats.covariance.random_effects import RandomEffects
from hdstats.covariance.repeated import RepeatedMeasures

_ROUNDING = 1e-7
_WIDER = {
    "cs": ("toep", "us"),
    "ar1": ("toep", "ad", "us"),
    "toep": ("us",),
    "ad": ("us",),
    "sp_exp": ("ad", "us"),
}  # correlations


def boundary_count(smaller: Covariance, larger: Covariance) -> int | None:
    """How many of the larger's variances, or blocks of them, the smaller holds on their boundary.

    None if it is not a special case of the larger. Both are of the same rows, in the same order.
    """
    if isinstance(larger, RepeatedMeasures):
        return _within_repeated(smaller, larger)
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


def _within_repeated(smaller: Covariance, larger: RepeatedMeasures) -> int | None:
    """Independence is inside every structure but sp_exp, whose correlation cannot be negative."""
    structure, boundaries, is_plain = larger.structure, int(larger.structure.is_continuous) * larger.n_arms, True
    groupings = smaller.groupings if isinstance(smaller, RandomEffects | RepeatedMeasures) else ()
    if isinstance(smaller, RepeatedMeasures):
        own, positions = smaller.structure, _same_visits(smaller, larger)
        has_correlations = own.kind == structure.kind or structure.kind in _WIDER.get(own.kind, ())
        has_variances = own.n_scales <= structure.n_scales and is_nested(larger.arms, smaller.arms)
        if not (_same_levels(smaller.codes, larger.codes) and positions and has_correlations and has_variances):
            return None
        boundaries, is_plain = 0, own.n_scales == 1
    rest = tuple(each for each in groupings if not _is_absorbed(each, larger, is_plain))
    count = boundary_count(RandomEffects(rest), larger.effects)
    return None if count is None else count + boundaries


def _same_visits(smaller: RepeatedMeasures, larger: RepeatedMeasures) -> bool:
    """Their order means nothing to compound symmetry or to an unstructured matrix, and neither does a time's unit."""
    if larger.structure.is_continuous:
        first, second = ((each.positions - each.positions.min()) / np.ptp(each.positions) for each in (smaller, larger))
        return bool(np.abs(first - second).max() < _ROUNDING)
    own, other = (np.unique(each.positions, return_inverse=True)[1] for each in (smaller, larger))
    if smaller.structure.kind == "cs" or larger.structure.kind == "us":
        return _same_levels(own, other)
    return np.array_equal(smaller.positions if smaller.structure.kind != "sp_exp" else own, larger.positions)


def _is_absorbed(grouping: Grouping, larger: RepeatedMeasures, has_equal_variances: bool) -> bool:
    """Whether the residual covariance can stand for these random effects."""
    if not _same_levels(grouping.codes, larger.codes) or np.ptp(larger.precision):
        return False
    if larger.structure.name == "us":
        return bool(is_constant_within(np.unique(larger.positions, return_inverse=True)[1], grouping.Z).all())
    return has_equal_variances and larger.structure.kind in ("cs", "toep") and not np.ptp(grouping.Z, axis=0).any()


def _same_levels(first: Indices, second: Indices) -> bool:
    return is_nested(first, second) and is_nested(second, first)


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
