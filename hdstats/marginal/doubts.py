"""Whether the data contradict the covariance that the features' tests rest on."""

import numpy as np
import pandas as pd
from scipy import special

from hdstats._typing import Indices
from hdstats.marginal.counts import Trend
from hdstats.marginal.passes import fit_features
from hdstats.marginal.setting import Setting
from hdstats.marginal.tests import FeatureTests

_CHECKED, _CHECKED_BY_ORDINARY_FITS = 200, 40  # features
_LEVEL, _SHARE = 0.01, 0.1
_COLUMNS, _GROUPINGS, _FEWEST_LEVELS = 100, 5, 4


def contradicted(setting: Setting, trend: Trend | None) -> tuple[list[str], str | None]:
    """The coefficients whose standard errors are too small, and any unused column whose levels show it.

    The rows of a model without random effects may be of subjects that the formula does not name.
    """
    layout, sample = setting.layout, setting.layout.likelihood.sample
    if layout.likelihood.tests.uses_sandwich_alone or layout.likelihood.tests.cov_type("CR2") is None:
        return [], None
    order, count = np.argsort(setting.features.names), _CHECKED if layout.is_linear else _CHECKED_BY_ORDINARY_FITS
    features = setting.features.some(np.sort(order[np.unique(np.linspace(0, len(order) - 1, count).astype(np.intp))]))
    model = fit_features(layout, features, False, setting.libraries, trend).tests
    own = np.arange(sample.n_rows) if sample.units is None else sample.units
    for column, clusters in [(None, own), *([] if setting.bound.design.random else _groupings(setting))]:
        robust = fit_features(setting.clustered(clusters).layout, features, False, setting.libraries, trend).tests
        if names := _understated(setting, model, robust):
            return names, column
    return [], None


def _groupings(setting: Setting) -> list[tuple[str, Indices]]:
    """The unused columns of labels that repeat, those with the most levels first."""
    features, named, found = setting.features, setting.formula.named(), []
    frame = features.table.frame
    for position in np.setdiff1d(np.arange(frame.shape[1]), features.positions)[:_COLUMNS].tolist():
        name, cells = features.table.names[position], frame.iloc[features.rows, position]
        if name not in named and not pd.api.types.is_float_dtype(cells):
            codes, levels = pd.factorize(cells.astype(str), use_na_sentinel=False)
            if _FEWEST_LEVELS <= len(levels) < len(codes):
                found.append((name, codes))
    return sorted(found, key=lambda each: -each[1].max())[:_GROUPINGS]


def _understated(setting: Setting, model: FeatureTests, robust: FeatureTests) -> list[str]:
    """The coefficients whose sandwich variance exceeds the model's, beyond chance at 1%, in a tenth of the features.

    Features are correlated, so a share is asked for that is far above the level.
    """
    layout, names, found = setting.layout, np.array(setting.names, dtype=object)[setting.kept], []
    for name, contrast, is_own in zip(names, np.eye(len(names)), layout.own, strict=True):
        sandwich = robust.single(contrast)
        ratios = (sandwich.standard_errors / model.single(contrast).standard_errors) ** 2
        beyond = (special.chdtrc(sandwich.df, sandwich.df * ratios) < _LEVEL)[np.isfinite(ratios)]
        if name != "Intercept" and (is_own or layout.are_responses) and beyond.sum() > max(_SHARE * len(beyond), 1):
            found.append(name)
    return found
