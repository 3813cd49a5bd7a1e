"""Polynomials and splines, which remember their training range and knots."""

from typing import Any

import numpy as np
from formulaic.materializers import FactorValues
from formulaic.transforms import TRANSFORMS, stateful_transform

from hdstats._typing import Floats


@stateful_transform
def poly(x: Any, degree: int = 1, raw: bool = False, *, _state: Any = None) -> FactorValues:
    """formulaic's ``poly``, which on too few distinct values would scale rounding errors up to a column."""
    if not (_state or raw) and degree >= (distinct := len(np.unique(x))):
        raise ValueError(f"the degree must be less than the number of distinct values, {distinct}")
    return TRANSFORMS["poly"](x, degree, raw, _state=_state)


@stateful_transform
def bs(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "extend",
    *,
    intercept: bool = False,
    Boundary_knots: Any = None,
    _state: Any = None,
) -> FactorValues:
    """formulaic's ``bs``, which as in R continues its end pieces: new data seldom stay within the old range."""
    if Boundary_knots is not None:
        lower_bound, upper_bound = sorted(Boundary_knots)
    knots = None if knots is None else np.ravel(knots)
    arguments = x, df, knots, degree, include_intercept or intercept, lower_bound, upper_bound, extrapolation
    if _state:
        return TRANSFORMS["bs"](*arguments, _state=_state)
    basis = TRANSFORMS["bs"](*arguments, _state=_state)
    order, taken = degree + 1, _state["knots"]  # formulaic takes the knots as they come
    _state["knots"] = _knot_sequence(taken[order:-order], taken[0], taken[-1], order).tolist()
    return basis if _state["knots"] == taken else TRANSFORMS["bs"](*arguments, _state=_state)


@stateful_transform
def ns(
    x: Any, df: int | None = None, knots: Any = None, *, Boundary_knots: Any = None, _state: Any = None
) -> dict[int, np.ndarray]:
    """A natural cubic spline without intercept: ``df`` columns, from ``df - 1`` knots at quantiles."""
    from scipy.interpolate import BSpline  # slow to import, and rarely needed

    x = np.asarray(x, dtype=np.float64)
    if not _state:
        if (df is None) == (knots is None) or (df is not None and df < 1):
            raise ValueError("give either df, 1 or more, or knots")
        lower, upper = (x.min(), x.max()) if Boundary_knots is None else sorted(Boundary_knots)
        inner = np.ravel(knots) if df is None else np.quantile(x[(lower <= x) & (x <= upper)], np.arange(1, df) / df)
        _state["knots"] = _knot_sequence(inner, lower, upper, 4)
        if len(np.unique(inner)) < len(inner) and len(_state["knots"]) - 7 >= (distinct := len(np.unique(x))):
            raise ValueError(f"the knots {inner} are too many for {distinct} distinct values; use fewer")
    all_knots = _state["knots"]
    ends = all_knots[[0, -1]]
    # Without the first B-spline every column is zero at the lower end, so none spans the intercept.
    splines = BSpline(all_knots, np.eye(len(all_knots) - 4)[:, 1:], 3)
    straight_at_ends = np.linalg.qr(splines(ends, nu=2).T, mode="complete")[0][:, 2:]
    inside = np.clip(x, *ends)
    basis = (splines(inside) + (x - inside)[:, None] * splines(inside, nu=1)) @ straight_at_ends
    return dict(enumerate(basis.T, start=1))


def _knot_sequence(inner: Any, lower: float, upper: float, order: int) -> Floats:
    """The knots in order, with ``order`` copies of each end.

    Tied values put several quantiles on one spot. A copy beyond ``order`` would only add a column of zeros.
    """
    inner = np.asarray(inner, dtype=np.float64)
    if lower == upper:
        raise ValueError(f"a spline needs values that vary, but all are {lower:g}")
    if not ((lower <= inner) & (inner <= upper)).all():
        raise ValueError(f"the knots {inner} must lie inside the data's range, {lower:g} to {upper:g}")
    places, copies = np.unique(np.r_[[lower, upper] * order, inner], return_counts=True)
    return np.repeat(places, np.minimum(copies, order))
