"""RNA-seq counts as log counts per million, with TMM normalization and precision weights."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hdstats._typing import Floats
from hdstats.design import show
from hdstats.marginal.features import Block, Features

_CELLS_AT_ONCE = 2**22
_TRIM_OF_RATIOS, _TRIM_OF_LEVELS, _SPAN = 0.3, 0.05, 0.5


class Libraries(NamedTuple):
    """By row."""

    totals: Floats
    factors: Floats

    @property
    def log_millions(self) -> Floats:
        return np.log2((self.totals * self.factors + 1) / 1e6)

    def log_cpm(self, block: Block) -> Block:
        """A feature that was never counted has none, since only the libraries' sizes would move it."""
        unseen = dict.fromkeys(np.flatnonzero(np.fmax.reduce(block.values, 1) == 0).tolist(), "All its counts are 0.")
        return Block(np.log2(block.values + 0.5) - self.log_millions, unseen | block.reasons)


class Trend(NamedTuple):
    """The root of the errors' SD as a function of the log count (Law et al. 2014)."""

    log_counts: Floats
    roots: Floats

    @classmethod
    def of(cls, log_counts: Floats, variances: Floats) -> "Trend":
        from statsmodels.nonparametric.smoothers_lowess import lowess  # slow to import

        known = np.isfinite(variances)
        if known.sum() < 10:
            raise ValueError(
                "counts=True learns how the variance follows the mean, from at least 10 features that have residuals, "
                f"but there are {known.sum()}."
            )
        x, y = log_counts[known], variances[known] ** 0.25
        x, y = lowess(y, x, _SPAN, 3, 0.01 * np.ptp(x)).T
        return cls(x, np.maximum(y, 1e-2 * np.median(y)))

    def precisions(self, log_counts: Floats) -> Floats:
        return np.interp(np.nan_to_num(log_counts), *self) ** -4.0


def libraries(features: Features, index: pd.Index) -> Libraries:
    """The factors are trimmed means of the log ratios to a typical row (Robinson and Oshlack 2010).

    They use the features with some count above 0. A row with gaps is compared on the features that it has, and its
    total is enlarged by the share of all reads that the others hold on average.
    """
    n, usable = len(features.rows), []
    totals, covered, whole = np.zeros(n), np.zeros(n), 0.0
    for part in features.parts(n):
        values = part.read().values
        if (wrong := (values < 0) | np.isinf(values)).any():
            feature, row = np.argwhere(wrong)[0]
            raise ValueError(
                f"counts=True needs raw counts, but {part.names[feature]!r} is {values[feature, row]:g} in row "
                f"{show(index[row])}. For values that are already logarithms, leave it out."
            )
        observed, values = ~np.isnan(values), np.nan_to_num(values)
        means = values.sum(axis=1) / np.maximum(observed.sum(axis=1), 1)
        usable.append(means > 0)
        totals, covered, whole = totals + values.sum(axis=0), covered + means @ observed, whole + means.sum()
    if not totals.all():
        raise ValueError(f"Row {show(index[totals.argmin()])} has no counts. Leave it out.")
    totals *= np.round(whole / covered, 12)
    counted = features.some(np.flatnonzero(np.concatenate(usable)))
    groups = np.array_split(np.arange(n), min(n, 1 + n * len(counted) // _CELLS_AT_ONCE))
    quartiles = np.concatenate([np.nanquantile(counted.read(rows).values, 0.75, axis=0) for rows in groups]) / totals
    if np.median(quartiles) > 0:
        typical = np.abs(quartiles - quartiles.mean()).argmin()
    else:
        typical = np.concatenate([np.nansum(np.sqrt(counted.read(rows).values), axis=0) for rows in groups]).argmax()
    reference = counted.read(np.array([typical])).values[:, 0]
    samples = zip((each for rows in groups for each in counted.read(rows).values.T), totals, strict=True)
    logs = np.array([_trimmed_log_ratio(*each, reference, totals[typical]) for each in samples])
    return Libraries(totals, np.exp2(logs - logs.mean()))


def _trimmed_log_ratio(counts: Floats, total: float, reference: Floats, reference_total: float) -> float:
    """Each feature is weighted by the inverse of its binomial variance."""
    both = (counts > 0) & (reference > 0)
    own, other = counts[both] / total, reference[both] / reference_total
    ratios, kept = np.log2(own / other), np.ones(len(own), dtype=bool)
    for values, trim in ((ratios, _TRIM_OF_RATIOS), (np.log2(own) + np.log2(other), _TRIM_OF_LEVELS)):
        ranks, cut = pd.Series(values).rank().to_numpy(), np.floor(len(values) * trim)
        kept &= (ranks >= cut + 1) & (ranks <= len(values) - cut)
    variances = ((1 - own) / counts[both] + (1 - other) / reference[both])[kept]
    return float(np.average(ratios[kept], weights=1 / variances)) if kept.any() and variances.all() else 0.0
