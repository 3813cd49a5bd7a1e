"""Intervals for new observations and for their means."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from hdstats._typing import Floats, Mask
from hdstats.design.array_encoder import ArrayEncoder
from hdstats.design.labels import MISSING, UNSEEN
from hdstats.design.records import NewEffects, NewRows
from hdstats.design.table import Table, as_table
from hdstats.design.vectors import RowVectors
from hdstats.likelihoods.glmm.likelihood import GeneralizedMixed
from hdstats.missing.encoder import plain
from hdstats.results.population import effect_columns, marginal_means, shift_per_variance
from hdstats.results.predictive import bounded_means, response_limits

if TYPE_CHECKING:
    from hdstats.results.ordinary import OrdinaryResult

_CHUNK = 256  # rows whose joint covariance is formed at once


def predict_interval(
    fit: "OrdinaryResult", data: Any, alpha: float, observation: bool, population: bool, extras: dict[str, Any]
) -> pd.DataFrame:
    """The error of a linear predictor is c'(estimates - coefficients), plus independent random effects and noise."""
    extras, family, random = dict(extras), fit.family, fit._bound.design.random
    weights = extras.pop("weights", None)
    if isinstance(data, pd.Series) and not isinstance(plain(fit._bound.design.encoder), ArrayEncoder):
        data = data.to_frame().T
    averaged = bool(random) and population and not (observation or family.is_linear)
    rows = _rows(fit, data, bool(random) and (observation or not population), population, extras)
    eta = fit.predict(data, population=population, linear=True, **extras).to_numpy()
    precision = _precision(fit, data, rows.index, weights) if observation else np.ones(len(eta))
    if averaged:
        spread = fit._effect_variances(data, extras).sum(axis=0)
        shifts = shift_per_variance(family, eta, spread)
        contrasts, effect_variance = _marginal_errors(fit, rows.X, effect_columns(fit._bound, data, extras), shifts)
    else:
        contrasts, effect_variance = _mixed_errors(fit, rows)
    valid = np.isfinite(eta + effect_variance + precision) & np.isfinite(contrasts).all(axis=1)
    valid &= _estimable(fit, rows.X)
    contrasts = np.where(valid[:, None] & ~fit._estimate.aliased, contrasts, 0)
    variance, df = _uncertainty(fit, contrasts)
    variance[~valid] = np.nan

    if family.is_linear:
        assert fit._estimate.uncertainty is not None
        parts = [(variance, df), (observation * fit.scale / precision, fit._estimate.uncertainty.df)]
        parts += [(effect_variance, min(len(each.levels) for each in random) - 1)] if random else []
        variance, df = _total(parts)
        df = df if fit.use_t else np.full(len(df), np.inf)
    else:
        variance += effect_variance
    if family.is_linear or not observation:
        margin = -special.stdtrit(df, alpha / 2) * np.sqrt(variance)
        ends = eta - margin, eta + margin
        means = [marginal_means(family, end, spread) if averaged else bounded_means(family, end, eta) for end in ends]
        limits = np.sort(means, axis=0)
    else:
        limits, known = np.full((2, len(eta)), np.nan), np.isfinite(variance)
        limits[:, known] = response_limits(
            family,
            (eta[known], np.sqrt(variance[known]), df[known]),
            fit.scale,
            float(fit._fit.nuisance[0]),
            precision[known],
            alpha,
        )
    mean = fit.predict(data, population=population, **extras).to_numpy()
    return pd.DataFrame({"mean": mean, "lower": limits[0], "upper": limits[1]}, index=rows.index)


def _rows(fit: "OrdinaryResult", data: Any, with_effects: bool, population: bool, extras: dict[str, Any]) -> NewRows:
    design, columns = fit._bound.design, fit._fit.columns
    random, from_arrays = design.random if with_effects else (), isinstance(plain(design.encoder), ArrayEncoder)
    if data is None:
        effects = tuple(NewEffects(each.Z, each.codes) for each in random)
        rows = NewRows(design.index, fit._bound.likelihood.sample.gather(columns), design.offset, effects)
        if (missing := fit._bound.likelihood.sample.missing) is not None:
            rows.X[np.isnan(missing.table[:, np.isin(missing.columns + design.intercept, columns)]).any(axis=1)] = (
                np.nan
            )
    else:
        rows = plain(design.encoder).new_rows(data, columns, random=bool(random) and not population, **extras)
        if random and from_arrays and extras.get("exog_re") is None and np.any(random[0].Z != 1):
            raise ValueError(
                f"The interval depends on the random effects' columns {list(random[0].names)}: pass exog_re=."
            )
    if random and population:
        unseen = np.full(len(rows.index), UNSEEN)
        return replace(rows, random=tuple(NewEffects(Z, unseen) for Z in effect_columns(fit._bound, data, extras)))
    return rows


def _precision(fit: "OrdinaryResult", data: Any, index: pd.Index, weights: Any) -> Floats:
    design, binomial = fit._bound.design, fit.family.name == "binomial"
    if weights is None and data is not None and design.trials is None:
        weights = getattr(plain(design.encoder), "vector_columns", {}).get("weights")  # the column named in the fit
    if weights is not None:
        if isinstance(weights, str) and data is None:
            raise TypeError("weights can name a column only of new data.")
        table = as_table(data) if isinstance(weights, str) else Table(pd.DataFrame(index=index))
        weights = np.full(len(index), weights) if isinstance(weights, int | float | np.number) else weights
        precision = RowVectors.read(table, {"weights": weights}).take("weights", np.arange(len(index)))
        if precision is None or np.any(precision == 0):
            raise ValueError("weights must be positive: a row of weight 0 has infinite variance.")
    elif data is None:
        precision = fit._bound.likelihood.sample.precision
    elif design.weights is not None or design.trials is not None:
        what = "numbers of trials" if binomial else "precision weights"
        raise ValueError(f"The spread of a new observation depends on its weight. Pass the rows' {what} as weights=.")
    else:
        precision = np.ones(len(index))
    if binomial and len(precision) and np.all(precision == 1):
        raise ValueError(
            "A new binary outcome is 0 or 1, so an interval for it says nothing. Use kind='mean' for its "
            "probability, or pass numbers of trials as weights= for a proportion."
        )
    if binomial and np.any(np.abs(precision - np.round(precision)) > 1e-6):
        raise ValueError("A binomial's weights must be whole numbers of trials for this interval. Use kind='mean'.")
    return precision


def _mixed_errors(fit: "OrdinaryResult", rows: NewRows) -> tuple[Floats, Floats]:
    """Henderson's prediction-error variance, as contrasts of the coefficients and the random effects' own share.

    A subject's predicted effects are C Z'D (y - X beta), so they take up part of any error in beta.
    """
    if not rows.random:
        return rows.X, np.zeros(len(rows.X))
    training = fit._bound.likelihood.sample.gather(fit._fit.columns)
    absorbed, variance = fit._posterior().prediction_errors(rows.random, training)
    unlabelled = np.any([each.codes == MISSING for each in rows.random], axis=0)
    return rows.X - absorbed, np.where(unlabelled, np.nan, fit._effect_scale * variance)


def _marginal_errors(fit: "OrdinaryResult", X: Floats, effects: list[Floats], shifts: Floats) -> tuple[Floats, Floats]:
    """A population's mean depends on theta too. By the delta method, that adds to the contrasts the part of theta's
    error that goes with the coefficients', and the rest is independent of them.
    """
    likelihood = fit._bound.likelihood
    assert isinstance(likelihood, GeneralizedMixed)
    if not (fit.converged or fit._fit.separated):
        return X, np.full(len(shifts), np.nan)
    structure, slopes = likelihood.structure, []
    for Z, grouping, root in zip(effects, structure.groupings, structure.roots(fit._fit.nuisance[1:]), strict=True):
        standard = Z @ grouping.transform  # a row's variance is |S z|^2
        slopes.append(2 * np.einsum("ra,pab,rb->rp", standard @ root, grouping.cells, standard))
    by_theta = np.hstack(slopes) * shifts[:, None]
    regression, covariance = likelihood.variance_errors(fit._estimate)
    return X + by_theta @ regression, np.maximum(np.sum(by_theta @ covariance * by_theta, axis=1), 0)


def _estimable(fit: "OrdinaryResult", X: Floats) -> Mask:
    """Whether each row obeys the relations that made columns aliased. The data say nothing about the others."""
    aliased = fit._estimate.aliased
    if not aliased.any():
        return np.ones(len(X), dtype=bool)
    training = fit._bound.likelihood.sample.gather(fit._fit.columns)
    sizes = np.abs(training).max(axis=0)
    sizes[sizes == 0] = 1
    training, X = training / sizes, X / sizes
    relations = np.linalg.lstsq(training[:, ~aliased], training[:, aliased])[0]
    return np.asarray(np.isclose(X[:, aliased], X[:, ~aliased] @ relations, rtol=1e-6, atol=1e-6).all(axis=1))


def _uncertainty(fit: "OrdinaryResult", contrasts: Floats) -> tuple[Floats, Floats]:
    """Each contrast's variance, and its degrees of freedom."""
    variance, df = np.zeros(len(contrasts)), np.full(len(contrasts), np.inf)
    used = np.flatnonzero(contrasts.any(axis=1))
    for start in range(0, len(used), _CHUNK):
        rows = used[start : start + _CHUNK]
        variance[rows] = np.maximum(np.diag(fit._tested.covariance(contrasts[rows])), 0)
        df[rows] = fit._tested.degrees_of_freedom(contrasts[rows])
    return variance, df


def _total(parts: list[tuple[Any, Any]]) -> tuple[Floats, Floats]:
    """The sum of estimated variances, with Satterthwaite's degrees of freedom were they perfectly correlated.

    That is exact in a linear model, where they are multiples of one estimate, and errs on the safe side elsewhere.
    """
    total = np.asarray(sum(variance for variance, _ in parts))
    spread = sum(np.where(variance > 0, variance / np.sqrt(np.maximum(df, 1e-300)), 0) for variance, df in parts)
    return total, np.divide(total, spread, out=np.full(len(total), np.inf), where=spread > 0) ** 2
