"""Several fits side by side."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from hdstats._typing import Floats


@dataclass(frozen=True)
class Scores:
    """A fit's criteria and coefficients, and all that two fits must share for their criteria to compare."""

    label: str
    figures: Mapping[str, float]
    params: pd.Series
    y: Floats
    nobs: int
    is_density: bool = True
    basis: Hashable = None  # the loss and its scale
    n_units: int | None = None
    by_quadrature: bool = False


@runtime_checkable
class Scored(Protocol):
    def scores(self, *, by_laplace: bool = False) -> Scores: ...


def compare(results: Iterable[Scored] | Mapping[str, Scored]) -> pd.DataFrame:
    """Criteria, and then the coefficients in use, with a column for each fit.

    Parameters
    ----------
    results : list or dict of results
        Fits of one response on the same rows. A dict names them; otherwise their penalties do.

    Returns
    -------
    DataFrame
        NaN marks a term that a fit leaves out.

    Examples
    --------
    >>> import hdstats as hd
    >>> data = hd.simulate.regression(100, 200, n_signals=2).data
    >>> hd.compare([hd.lm("y ~ .", data, penalty=name).fit() for name in ("lasso", "scad")]).loc["n_selected"]
    Lasso    2.0
    SCAD     2.0
    Name: n_selected, dtype: float64
    """
    listed = list(results.values() if isinstance(results, Mapping) else results if np.iterable(results) else [])
    if not listed or not all(isinstance(result, Scored) for result in listed):
        raise TypeError("compare takes a list or dict of fitted results, such as [model.fit(), other.fit()].")
    fits = [result.scores() for result in listed]
    if len({fit.by_quadrature for fit in fits}) > 1:  # Laplace's error can exceed any difference between the models
        fits = [result.scores(by_laplace=True) for result in listed]
    labels = list(results) if isinstance(results, Mapping) else _numbered([fit.label for fit in fits])
    first = np.sort(fits[0].y)
    for label, fit in zip(labels, fits, strict=True):
        if fit.nobs != fits[0].nobs or not np.array_equal(np.sort(fit.y), first):
            raise ValueError(
                f"Criteria compare only fits of the same response on the same rows, but {label!r} ({fit.nobs} rows) "
                f"and {labels[0]!r} ({fits[0].nobs} rows) differ. "
                + ("Drop the rows that either lacks first." if fit.nobs != fits[0].nobs else "So do their responses.")
            )
    if len({fit.is_density for fit in fits}) > 1:
        raise ValueError(
            "Criteria cannot compare a density with a probability, such as a Gaussian with a binomial fit."
        )
    if len({fit.basis for fit in fits}) > 1:
        raise ValueError(
            "Criteria cannot compare these fits, which measure their errors by different losses or robust scales, "
            "or have different risk sets. Compare the penalties of one model, or ordinary fits under one loss."
        )
    if len({fit.n_units for fit in fits}) > 1:
        raise ValueError(
            "Criteria cannot compare these fits: some count the rows that share their candidates as one unit, and "
            "others do not. Give them all a random effect for those units."
        )
    terms = pd.concat([fit.params[fit.params != 0] for fit in fits], axis=1, keys=labels, sort=False)
    return pd.concat([pd.DataFrame([fit.figures for fit in fits], index=labels).astype(float).T, terms])


def _numbered(labels: list[str]) -> list[str]:
    return [
        f"{label} {labels[: position + 1].count(label)}" if labels.count(label) > 1 else label
        for position, label in enumerate(labels)
    ]
