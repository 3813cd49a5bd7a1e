"""Intervals for new observations and for their means."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from hdstats._typing import Floats, Mask
from hdstats.design import MISSING, UNSEEN, NewEffects, NewRows, Table, as_table
from hdstats.design.array_encoder import ArrayEncoder
from hdstats.design.vectors import RowVectors
from hdstats.engine import Estimate
from hdstats.inference.wald import WaldTests
from hdstats.likelihoods.glm.predictive import bounded_means, response_limits
from hdstats.likelihoods.glmm.integrated import Integrated
from hdstats.likelihoods.glmm.population import marginal_means, shift_per_variance
from hdstats.missing.encoder import plain
from hdstats.results.fitted import FittedModel

_CHUNK = 256  # rows whose joint covariance is formed at once


def predict_interval(
    model: FittedModel,
    tests: WaldTests,
    data: Any,
    alpha: float,
    observation: bool,
    population: bool,
    extras: dict[str, Any],
) -> pd.DataFrame:
    """The error of a linear predictor is c'(estimates - coefficients), plus independent random effects and noise."""
    extras, family, random = dict(extras), model.family, model.design.random
    weights, estimate = extras.pop("weights", None), tests.estimate
    if isinstance(data, pd.Series) and not isinstance(plain(model.design.encoder), ArrayEncoder):
        data = data.to_frame().T
    is_weighted = weights is not None or model.design.weights is not None
    if model.design.residual is not None and is_weighted and (observation or not population):
        raise ValueError(
            "With weights, a residual covariance has intervals only for the population's mean. "
            "Pass kind='mean' and population=True."
        )
    averaged = bool(random) and population and not (observation or family.is_linear)
    rows = _rows(model, data, bool(random) and (observation or not population), population, extras)
    eta = model.predict(data, population, True, extras).to_numpy()
    precision = _precision(model, data, rows.index, weights) if observation else np.ones(len(eta))
    if averaged:
        effects = model.effect_columns(data, extras)
        spread = model.predictor.effect_variances(effects).sum(axis=0)
        shifts = shift_per_variance(family, eta, spread)
        contrasts, effect_variance = _marginal_errors(model, estimate, rows.X, effects, shifts)
    else:
        contrasts, effect_variance = _mixed_errors(model, rows)
    valid = np.isfinite(eta + effect_variance + precision) & np.isfinite(contrasts).all(axis=1)
    valid &= _estimable(model, estimate.aliased, rows.X)
    contrasts = np.where(valid[:, None] & ~estimate.aliased, contrasts, 0)
    variance, df = _uncertainty(tests, contrasts)
    variance[~valid] = np.nan

    if family.is_linear:
        assert estimate.uncertainty is not None
        parts: list[tuple[Floats, Floats | float]] = [(variance, df)]
        if model.design.residual is None:
            parts.append((observation * estimate.scale / precision, estimate.uncertainty.df))
        else:  # the errors are among the effects, and the expected value is that given the subject's other visits
            effect_variance = effect_variance * observation
        parts += [(effect_variance, min(len(each.levels) for each in random) - 1)] if random else []
        variance, df = _total(parts)
        df = df if tests.use_t else np.full(len(df), np.inf)
    else:
        variance += effect_variance
    if family.is_linear or not observation:
        margin = -special.stdtrit(df, alpha / 2) * np.sqrt(variance)
        ends = eta - margin, eta + margin
        means = [marginal_means(family, end, spread) if averaged else bounded_means(family, end, eta) for end in ends]
        limits = np.sort(means, axis=0)
    else:
        limits, known = np.full((2, len(eta)), np.nan), np.isfinite(variance)
        predictor, dispersion = (eta[known], np.sqrt(variance[known]), df[known]), model.fit.nuisance.alpha
        limits[:, known] = response_limits(family, predictor, estimate.scale, dispersion, precision[known], alpha)
    mean = model.predict(data, population, False, extras).to_numpy()
    return pd.DataFrame({"mean": mean, "lower": limits[0], "upper": limits[1]}, index=rows.index)


def _rows(model: FittedModel, data: Any, with_effects: bool, population: bool, extras: dict[str, Any]) -> NewRows:
    design, columns = model.design, model.fit.columns
    random, from_arrays = design.random if with_effects else (), isinstance(plain(design.encoder), ArrayEncoder)
    if data is None:
        effects = tuple(NewEffects(each.Z, each.codes) for each in random)
        rows = NewRows(design.index, model.sample.gather(columns), design.offset, effects)
        rows.X[model.sample.rows_with_missing(columns)] = np.nan
    else:
        rows = plain(design.encoder).new_rows(data, columns, random=bool(random) and not population, **extras)
        if random and from_arrays and extras.get("exog_re") is None and np.any(random[0].Z != 1):
            raise ValueError(
                f"The interval depends on the random effects' columns {list(random[0].names)}: pass exog_re=."
            )
    if random and population:
        unseen = np.full(len(rows.index), UNSEEN)
        return replace(rows, random=tuple(NewEffects(Z, unseen) for Z in model.effect_columns(data, extras)))
    return rows


def _precision(model: FittedModel, data: Any, index: pd.Index, weights: Any) -> Floats:
    design, binomial = model.design, model.family.is_binomial
    if weights is None and data is not None and design.response.trials is None:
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
        precision = model.sample.precision
    elif design.weights is not None or design.response.trials is not None:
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


def _mixed_errors(model: FittedModel, rows: NewRows) -> tuple[Floats, Floats]:
    """Henderson's prediction-error variance, as contrasts of the coefficients and the random effects' own share.

    A subject's predicted effects are C Z'D (y - X beta), so they take up part of any error in beta.
    """
    if not rows.random:
        return rows.X, np.zeros(len(rows.X))
    training = model.sample.gather(model.fit.columns)
    absorbed, variance = model.posterior().prediction_errors(rows.random, training)
    unlabelled = np.any([each.codes == MISSING for each in rows.random], axis=0)
    return rows.X - absorbed, np.where(unlabelled, np.nan, model.effect_scale * variance)


def _marginal_errors(
    model: FittedModel, estimate: Estimate, X: Floats, effects: list[Floats], shifts: Floats
) -> tuple[Floats, Floats]:
    """A population's mean depends on theta too. By the delta method, that adds to the contrasts the part of theta's
    error that goes with the coefficients', and the rest is independent of them.
    """
    likelihood = model.bound.likelihood
    assert isinstance(likelihood, Integrated)
    if not (model.fit.converged or model.fit.separated):
        return X, np.full(len(shifts), np.nan)
    structure, slopes = likelihood.effects, []
    for Z, grouping, root in zip(effects, structure.groupings, structure.roots(model.fit.nuisance.theta), strict=True):
        standard = Z @ grouping.transform  # a row's variance is |S z|^2
        slopes.append(2 * np.einsum("ra,pab,rb->rp", standard @ root, grouping.cells, standard))
    by_theta = np.hstack(slopes) * shifts[:, None]
    regression, covariance = likelihood.variance_errors(estimate)
    by_theta = np.pad(by_theta, ((0, 0), (0, len(covariance) - structure.n_parameters)))
    return X + by_theta @ regression, np.maximum(np.sum(by_theta @ covariance * by_theta, axis=1), 0)


def _estimable(model: FittedModel, aliased: Mask, X: Floats) -> Mask:
    """Whether each row obeys the relations that made columns aliased. The data say nothing about the others."""
    if not aliased.any():
        return np.ones(len(X), dtype=bool)
    training = model.sample.gather(model.fit.columns)
    sizes = np.abs(training).max(axis=0)
    sizes[sizes == 0] = 1
    training, X = training / sizes, X / sizes
    relations = np.linalg.lstsq(training[:, ~aliased], training[:, aliased])[0]
    return np.asarray(np.isclose(X[:, aliased], X[:, ~aliased] @ relations, rtol=1e-6, atol=1e-6).all(axis=1))


def _uncertainty(tests: WaldTests, contrasts: Floats) -> tuple[Floats, Floats]:
    """Each contrast's variance, and its degrees of freedom."""
    variance, df = np.zeros(len(contrasts)), np.full(len(contrasts), np.inf)
    used = np.flatnonzero(contrasts.any(axis=1))
    for start in range(0, len(used), _CHUNK):
        rows = used[start : start + _CHUNK]
        variance[rows] = np.maximum(np.diag(tests.covariance(contrasts[rows])), 0)
        df[rows] = tests.degrees_of_freedom(contrasts[rows])
    return variance, df


def _total(parts: list[tuple[Floats, Floats | float]]) -> tuple[Floats, Floats]:
    """The sum of estimated variances, with Satterthwaite's degrees of freedom were they perfectly correlated.

    That is exact in a linear model, where they are multiples of one estimate, and errs on the safe side elsewhere.
    """
    total = np.asarray(sum(variance for variance, _ in parts))
    spread = sum(np.where(variance > 0, variance / np.sqrt(np.maximum(df, 1e-300)), 0) for variance, df in parts)
    return total, np.divide(total, spread, out=np.full(len(total), np.inf), where=spread > 0) ** 2
