"""The functions that a formula can call: formulaic's, and the R spellings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS, stateful_transform


@dataclass(frozen=True)
class Categorical:
    """Values marked as a factor, with the user's choices for its coding."""

    values: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True
    keep_unused: bool = False


def C(values: Any, contrasts: Any = None, *, levels: Any = None, spans_intercept: bool = True) -> Categorical:
    """formulaic's ``C``, with the arguments kept as data so that the coding can be stored."""
    return Categorical(values, contrasts, None if levels is None else list(levels), spans_intercept)


def hashed(values: Any, levels: int, contrasts: Any = None, *, spans_intercept: bool = False) -> Categorical:
    buckets = np.asarray(TRANSFORMS["hashed"](values, levels).__wrapped__)
    return Categorical(buckets, contrasts, range(levels), spans_intercept, keep_unused=True)


def cbind(*columns: Any) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(*columns))


@stateful_transform
def poly(x: Any, degree: int = 1, raw: bool = False, *, _state: Any = None) -> Any:
    """formulaic's ``poly``, which on too few distinct values would scale rounding errors up to a column."""
    if not (_state or raw) and degree >= (distinct := len(np.unique(x))):
        raise ValueError(f"the degree must be less than the number of distinct values, {distinct}")
    return TRANSFORMS["poly"](x, degree, raw, _state=_state)


@stateful_transform
def bs(x: Any, *arguments: Any, extrapolation: str = "extend", _state: Any = None, **options: Any) -> Any:
    """formulaic's ``bs``, which as in R continues its end pieces: new data seldom stay within the old range."""
    return TRANSFORMS["bs"](x, *arguments, extrapolation=extrapolation, _state=_state, **options)


@stateful_transform
def ns(x: Any, df: int | None = None, knots: Any = None, *, _state: Any = None) -> dict[int, np.ndarray]:
    """A natural cubic spline without intercept: ``df`` columns, from ``df - 1`` knots at quantiles."""
    from scipy.interpolate import BSpline  # slow to import, and rarely needed

    x = np.asarray(x, dtype=np.float64)
    if not _state:
        if (df is None) == (knots is None) or (df is not None and df < 1):
            raise ValueError("give either df, 1 or more, or knots")
        inner = np.sort(np.ravel(knots)) if df is None else np.quantile(x, np.arange(1, df) / df)
        if (np.diff([x.min(), *inner, x.max()]) <= 0).any():
            raise ValueError(f"the knots {inner} must differ and lie inside the data's range; use fewer")
        _state["knots"] = np.r_[[x.min()] * 4, inner, [x.max()] * 4]
    all_knots = _state["knots"]
    ends = all_knots[[0, -1]]
    # Without the first B-spline every column is zero at the lower end, so none spans the intercept.
    splines = BSpline(all_knots, np.eye(len(all_knots) - 4)[:, 1:], 3)
    straight_at_ends = np.linalg.qr(splines(ends, nu=2).T, mode="complete")[0][:, 2:]
    inside = np.clip(x, *ends)
    basis = (splines(inside) + (x - inside)[:, None] * splines(inside, nu=1)) @ straight_at_ends
    return dict(enumerate(basis.T, start=1))


FACTOR_MAKERS = {"C": C, "factor": C, "hashed": hashed}

FUNCTIONS: dict[str, Any] = {
    **TRANSFORMS,
    **FACTOR_MAKERS,
    "bs": bs,
    "cbind": cbind,
    "exp10": lambda x: 10.0**x,  # formulaic's raises x to the tenth power
    "log1p": np.log1p,
    "ns": ns,
    "poly": poly,
    "sqrt": np.sqrt,
    "TRUE": True,
    "FALSE": False,
}
