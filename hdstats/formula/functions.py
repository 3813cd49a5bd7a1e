"""The functions that a formula can call: formulaic's, and R's. A dot in R's name is an underscore here."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS
from scipy import special

from hdstats.formula import factors, splines
from hdstats.formula.survival import SURVIVAL_FUNCTIONS


def c(*values: Any) -> np.ndarray:
    return np.concatenate([np.ravel(value) for value in values])


def cbind(*columns: Any) -> np.ndarray:
    return np.column_stack(np.broadcast_arrays(*columns))


def seq(start: float, to: float, by: float = 1) -> np.ndarray:
    step = abs(by) if to >= start else -abs(by)
    return start + step * np.arange(int((to - start) / step + 1e-10) + 1)


def log(x: Any, base: float | None = None) -> np.ndarray:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def ifelse(test: Any, yes: Any, no: Any) -> np.ndarray:
    return np.where(test, yes, no)


def _summary(function: Callable[..., Any]) -> Callable[..., np.ndarray | float]:
    """R's ``na.rm`` changes nothing, since rows with gaps never reach a function."""
    return lambda x, *arguments, na_rm=True, **options: function(np.asarray(x), *arguments, **options)


FACTOR_MAKERS = {
    "C": factors.C,
    "as_factor": factors.factor,
    "as_ordered": factors.ordered,
    "factor": factors.factor,
    "hashed": factors.hashed,
    "ordered": factors.ordered,
}

_READERS = ("as_character", "as_integer", "as_numeric", "dummy", "interaction", "is_element", "relevel")
FACTOR_READERS = {name: getattr(factors, name) for name in _READERS}

SUMMARIES = {
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "quantile": _summary(lambda x, probs=(0, 0.25, 0.5, 0.75, 1): np.quantile(x, probs)),
    "sd": _summary(partial(np.std, ddof=1)),
    "var": _summary(partial(np.var, ddof=1)),
}

_AS_IN_NUMPY = ("cos", "expm1", "floor", "log1p", "pi", "sign", "sin", "sqrt", "tan", "tanh")

FUNCTIONS: dict[str, Any] = {
    **TRANSFORMS,
    **FACTOR_MAKERS,
    **FACTOR_READERS,
    **SUMMARIES,
    **SURVIVAL_FUNCTIONS,
    **{name: getattr(np, name) for name in _AS_IN_NUMPY},
    "acos": np.arccos,
    "asin": np.arcsin,
    "atan": np.arctan,
    "bs": splines.bs,
    "c": c,
    "cbind": cbind,
    "ceiling": np.ceil,
    "cut": factors.cut,
    "exp10": lambda x: 10.0**x,  # formulaic's raises x to the tenth power
    "ifelse": ifelse,
    "log": log,
    "ns": splines.ns,
    "plogis": special.expit,
    "pmax": lambda *values: reduce(np.maximum, values),
    "pmin": lambda *values: reduce(np.minimum, values),
    "poly": splines.poly,
    "qlogis": special.logit,
    "seq": seq,
    "Inf": np.inf,
    "TRUE": True,
    "FALSE": False,
}
