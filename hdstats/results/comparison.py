"""Several fits side by side."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hdstats.likelihoods.glmm.likelihood import GeneralizedMixed
from hdstats.results.base import Result
from hdstats.results.ordinary import OrdinaryResult

_FIGURES = ("lam", "llf", "aic", "bic", "ebic", "hbic")


def compare(results: Any) -> pd.DataFrame:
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
    fits: list[Any] = list(
        results.values() if isinstance(results, Mapping) else results if np.iterable(results) else [None]
    )
    if not fits or not all(isinstance(fit, Result) for fit in fits):
        raise TypeError("compare takes a list or dict of fitted results, such as [model.fit(), other.fit()].")
    labels = list(results) if isinstance(results, Mapping) else _numbered([fit._label for fit in fits])
    first = np.sort(fits[0]._bound.design.y)
    for label, fit in zip(labels, fits, strict=True):
        if fit.nobs != fits[0].nobs or not np.array_equal(np.sort(fit._bound.design.y), first):
            raise ValueError(
                f"Criteria compare only fits of the same response on the same rows, but {label!r} ({fit.nobs} rows) "
                f"and {labels[0]!r} ({fits[0].nobs} rows) differ. Drop the rows that either lacks first."
            )
    if len({fit.family.has_scale for fit in fits}) > 1:
        raise ValueError(
            "Criteria cannot compare a density with a probability, such as a Gaussian with a binomial fit."
        )
    if len({fit._bound.likelihood.criterion_basis for fit in fits}) > 1:
        raise ValueError(
            "Criteria cannot compare these fits, which measure their errors by different losses or robust scales. "
            "Compare the penalties of one robust model, or ordinary fits under one loss."
        )
    if len({fit._criterion_inputs.n_units for fit in fits}) > 1:
        raise ValueError(
            "Criteria cannot compare these fits: some count the rows that share their candidates as one unit, and "
            "others do not. Give them all a random effect for those units."
        )
    scored = fits if all(map(_is_by_quadrature, fits)) else list(map(_by_laplace, fits))
    figures = [
        {"n_selected": len(fit.selected), **{name: getattr(fit, name) for name in _FIGURES}, "converged": fit.converged}
        for fit in scored
    ]
    for figure, fit in zip(figures, scored, strict=True):
        figure["llf"] = fit._ml_llf
    terms = pd.concat([fit.params[fit.params != 0] for fit in fits], axis=1, keys=labels, sort=False)
    return pd.concat([pd.DataFrame(figures, index=labels).astype(float).T, terms])


def _is_by_quadrature(fit: Result) -> bool:
    likelihood = fit._bound.likelihood
    return isinstance(fit, OrdinaryResult) and isinstance(likelihood, GeneralizedMixed) and likelihood.uses_quadrature


def _by_laplace(fit: Any) -> Any:
    """Paths use Laplace's approximation, whose error can exceed any difference between the models."""
    return replace(fit, _estimate=fit._bound.likelihood.estimate(fit._fit.columns)) if _is_by_quadrature(fit) else fit


def _numbered(labels: list[str]) -> list[str]:
    return [
        f"{label} {labels[: position + 1].count(label)}" if labels.count(label) > 1 else label
        for position, label in enumerate(labels)
    ]
