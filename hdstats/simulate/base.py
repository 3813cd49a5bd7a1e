"""What every simulation returns, and how it draws a response."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from hdstats._typing import Floats

Seed = int | np.random.Generator

_FAMILIES = ("gaussian", "binomial", "poisson", "negative_binomial")
_MAX_LOG_COUNT = 36.0  # float64 holds every whole number up to about exp(36.7)


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulated table, the model that generated it, and the truth.

    Attributes
    ----------
    data : pandas.DataFrame
        The response ``y`` and every predictor.
    formula : str
        The generating model, with all candidate columns.
    unpenalized : str or None
        The terms to pass as ``unpenalized=``.
    params : pandas.Series
        Every true coefficient, zeros included, named and ordered as in a fit of `formula`.
    signals : list of str
        The penalized columns whose true coefficient is not zero.
    family : str
    """

    data: pd.DataFrame = field(repr=False)
    formula: str
    unpenalized: str | None
    params: pd.Series = field(repr=False)
    signals: list[str]
    family: str = "gaussian"


def draw_response(rng: np.random.Generator, predictor: Floats, family: str, error_sd: float) -> np.ndarray:
    if family not in _FAMILIES:
        raise ValueError(f"family must be one of {', '.join(_FAMILIES)}; got {family!r}")
    if family == "gaussian":
        return rng.normal(predictor, error_sd)
    if family == "binomial":
        return (predictor > rng.logistic(size=len(predictor))).astype(np.int64)
    if predictor.max() > _MAX_LOG_COUNT:
        raise ValueError("The mean counts overflow. Use fewer or smaller effects.")
    return rng.poisson(np.exp(predictor) * (1 if family == "poisson" else rng.gamma(2, 0.5, len(predictor))))


def as_frame(leading: dict[str, np.ndarray], X: Floats, names: list[str]) -> pd.DataFrame:
    return pd.concat([pd.DataFrame(leading), pd.DataFrame(X, columns=names, copy=False)], axis=1)
