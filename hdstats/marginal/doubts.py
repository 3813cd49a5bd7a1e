"""Whether the data contradict the covariance that the features' tests rest on."""

import numpy as np
from scipy import special

from hdstats.marginal.counts import Trend
from hdstats.marginal.passes import fit_features
from hdstats.marginal.setting import Setting

_CHECKED, _CHECKED_BY_ORDINARY_FITS = 200, 40  # features
_LEVEL, _SHARE = 0.01, 0.1


def contradicted(setting: Setting, trend: Trend | None) -> list[str]:
    """The coefficients whose sandwich variance exceeds the model's, beyond chance at 1%, in a tenth of some features.

    Features are correlated, so a share is asked for that is far above the level.
    """
    layout, sample = setting.layout, setting.layout.likelihood.sample
    if layout.likelihood.tests.uses_sandwich_alone or layout.likelihood.tests.cov_type("CR2") is None:
        return []
    order, count = np.argsort(setting.features.names), _CHECKED if layout.is_linear else _CHECKED_BY_ORDINARY_FITS
    features = setting.features.some(np.sort(order[np.unique(np.linspace(0, len(order) - 1, count).astype(np.intp))]))
    robust = setting.clustered(np.arange(sample.n_rows) if sample.units is None else sample.units).layout
    fits = [fit_features(each, features, False, setting.libraries, trend).estimates for each in (layout, robust)]
    names, found = np.array(setting.names, dtype=object)[setting.kept], []
    for name, contrast, is_own in zip(names, np.eye(len(names)), layout.own, strict=True):
        model, sandwich = (each.single(contrast) for each in fits)
        ratios = (sandwich.standard_errors / model.standard_errors) ** 2
        beyond = (special.chdtrc(sandwich.df, sandwich.df * ratios) < _LEVEL)[np.isfinite(ratios)]
        if name != "Intercept" and (is_own or layout.are_responses) and beyond.sum() > max(_SHARE * len(beyond), 1):
            found.append(name)
    return found
