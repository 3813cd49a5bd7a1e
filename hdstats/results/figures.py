"""Gathers, from a result, the numbers that its plots draw."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from hdstats._checks import check_count, check_number
from hdstats._typing import Floats
from hdstats.design import RandomDesign, suggest
from hdstats.likelihoods.robust.ranks import Ranks
from hdstats.report import Axes, data_plots, estimate_plots, literal
from hdstats.report.layout import Line
from hdstats.results.coefficient_table import coefficient_lines, model_labels, wanted_rows
from hdstats.results.fitted import FittedModel
from hdstats.results.survival import martingale_residuals


def forest_rows(model: FittedModel, wanted: Any) -> list[int]:
    """The positions, among the fit's coefficients, of those that the user named or of their terms' columns."""
    design, columns = model.design, model.fit.columns
    names, terms = [design.names[column] for column in columns], [design.terms[column] for column in columns]
    if wanted is None:
        return list(range(model.sample.n_intercepts * (len(names) > model.sample.width), len(names)))
    return wanted_rows(wanted, names, terms)


def forest_lines(model: FittedModel, names: Iterable[str], labels: Mapping[Any, str] | None) -> list[Line]:
    """The rows that `table` would give these coefficients."""
    fitted = {model.design.names[column] for column in model.fit.columns}
    named = model_labels(model.predictor, model.design.response.name, labels)
    return coefficient_lines(model.predictor, named, list(names), fitted)


def residuals(model: FittedModel, scale: float, kind: str, ax: Axes | None) -> Axes:
    if kind not in ("fitted", "qq"):
        raise ValueError(f"kind must be 'fitted' or 'qq', not {kind!r}.")
    if model.family.name == "cox" and kind == "fitted":
        eta = model.predict(None, False, True, {}).to_numpy()
        return data_plots.residuals(eta, martingale_residuals(model).to_numpy(), "martingale residual", ax)
    if not model.family.has_mean:
        raise ValueError(f"hd.{model.family.name} has no residuals for kind={kind!r}.")
    fitted = model.predict(None, False, False, {}).to_numpy()
    family, sample, values = model.family, model.sample, model.design.y - fitted
    label = "standardized residual"
    if isinstance(model.bound.likelihood, Ranks):
        fitted, label = model.eta, "standardized residual of the rank"
        values = sample.y - fitted
    if not family.is_linear:
        eta, alpha = model.predict(None, False, True, {}).to_numpy(), model.fit.nuisance.alpha
        # Deviance residuals are the closer to normal; Pearson's have mean 0 at every fitted value.
        if kind == "qq":
            values, label = np.sign(values) * np.sqrt(family.deviances(sample.y, eta, alpha)), "deviance residual"
        else:
            values, label = values / np.sqrt(np.maximum(family.moments(eta, alpha)[2], 1e-300)), "Pearson residual"
    values = values * np.sqrt(sample.precision / (scale if scale > 0 else 1))
    if kind == "qq":
        return data_plots.normal_quantiles(np.repeat(values, sample.freq_weights.astype(int)), label, ax)
    return data_plots.residuals(fitted, values, label, ax)


def _random_design(model: FittedModel, factor: str | None = None) -> RandomDesign:
    factors, design = list(model.predictor.cov_re), model.design
    if factor is not None and (not isinstance(factor, str) or factor not in factors):
        raise ValueError(f"factor must be one of {', '.join(map(repr, factors))}, not {factor!r}.")
    return design.random[design.subject_position if factor is None else factors.index(factor)]


def random_effects(model: FittedModel, effect: str | None, factor: str | None, alpha: float, ax: Axes | None) -> Axes:
    random, alpha = _random_design(model, factor), check_number("alpha", alpha, above=0, below=1)
    if random.residual is not None:
        if not model.predictor.cov_re:
            raise ValueError("This model has no random effects. Its errors' covariance is in cov_residual.")
        random = model.design.random[0]
    if effect is not None and (not isinstance(effect, str) or effect not in random.names):
        raise ValueError(f"effect must be one of {', '.join(map(repr, random.names))}, not {effect!r}.")
    k = 0 if effect is None else random.names.index(effect)
    posterior, position = model.posterior(), list(model.predictor.cov_re).index(random.factor)
    variances = posterior.covariances(position)[:, k, k]
    margins = -special.ndtri(alpha / 2) * np.sqrt(model.effect_scale * np.maximum(variances, 0))
    label = f"random effect: {literal(random.names[k])} ({100 * (1 - alpha):g}% interval)"
    effects = pd.Series(posterior.effects()[position][:, k], random.levels, name=random.names[k])
    return estimate_plots.caterpillar(effects, margins, label, random.factor, ax)


def trajectories(model: FittedModel, x: Any, subjects: Any, ax: Axes | None) -> Axes:
    random, design = _random_design(model), model.design
    if isinstance(subjects, str) or pd.api.types.is_list_like(subjects):
        labels, known = [subjects] if isinstance(subjects, str) else list(subjects), list(random.levels)
        if unknown := [label for label in labels if label not in known]:
            raise ValueError(f"{unknown[0]!r} is not a {random.factor} of this fit.")
        codes = [known.index(label) for label in labels]
    else:
        count, sizes = check_count("subjects", subjects, 1), np.bincount(random.codes)
        order = np.argsort(-np.bincount(random.codes, design.y) / sizes, kind="stable")
        if np.sum(well_observed := sizes[order] >= np.median(sizes)) >= count:
            order = order[well_observed]
        codes = order[np.unique(((np.arange(count) + 0.5) / count * len(order)).astype(int))].tolist()
    name = x if isinstance(x, str) else str(getattr(x, "name", None) or "x")
    values, fitted = _row_values(model, x), model.predict(None, False, False, {}).to_numpy()
    highlighted, titles = {code: random.levels[code] for code in codes}, (name, design.response.name, random.factor)
    return data_plots.trajectories(values, design.y, fitted, random.codes, highlighted, titles, ax)


def _row_values(model: FittedModel, x: Any) -> Floats:
    random, design = _random_design(model), model.design
    if isinstance(x, str):
        if x in design.names:
            return model.sample.gather(np.array([design.names.index(x)]))[:, 0]
        if x in random.names:
            return random.Z[:, random.names.index(x)]
        raise ValueError(
            f"{x!r} is not a column of this model. Pass its values instead, as in data[{x!r}]. "
            f"{suggest(x, design.names)}"
        )
    if isinstance(x, pd.Series) and not x.index.equals(design.index):
        if not (x.index.is_unique and design.index.isin(x.index).all()):
            raise ValueError("The index of x must have each label of the rows used, once.")
        x = x.loc[design.index]
    values = np.asarray(x, dtype=float)
    if values.shape != design.y.shape:
        raise ValueError(f"x needs a value for each of the {len(design.y)} rows used, but has shape {values.shape}.")
    return values
