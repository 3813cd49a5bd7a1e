"""The fits of many features, and their tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices, Mask
from hdstats.inference.wald import Wald


@dataclass(frozen=True)
class Estimates:
    """The first axis is the features', but for `shapes`. A feature with a reason has NaN for its coefficients.

    The coefficients' covariance is scale * shapes[shape_of], so that features with the same rows can share one. The
    estimate of a contrast's variance c'Vc has the relative variance 2 / df, plus (c'S c / c'Vc)^2 for each of the
    `sensitivities` S, which are also without the scale.

    A fit whose random effects have a singular covariance takes it as known, so its df leap. They would give a
    comparison of a few subjects the df of all their rows. So a fit that is marked `on_boundary` keeps the others' df.
    """

    coefficients: Floats
    scales: Floats
    shapes: Floats
    shape_of: Indices
    sensitivities: Floats
    df: Floats
    df_caps: Floats  # by coefficient, or without any columns: a contrast has at most the df of those in it
    theta: Floats
    error_variances: Floats  # or dispersions
    nobs: Floats
    means: Floats
    reasons: dict[int, str]
    null_spaces: dict[int, Floats]  # columns v with X v = 0 in the feature's own rows
    on_boundary: Mask

    @classmethod
    def joined(cls, parts: Sequence["Estimates"]) -> "Estimates":
        starts = np.cumsum([0, *(len(each.df) for each in parts)]).tolist()
        shape_starts = np.cumsum([0, *(len(each.shapes) for each in parts)])
        parts = [replace(each, shape_of=each.shape_of + at) for each, at in zip(parts, shape_starts, strict=False)]
        fields: dict[str, Any] = {}
        for name, first in vars(parts[0]).items():
            values = [getattr(each, name) for each in parts]
            if isinstance(first, dict):
                fields[name] = {
                    at + k: one for each, at in zip(values, starts, strict=False) for k, one in each.items()
                }
            else:
                fields[name] = np.concatenate(values)
        return cls(**fields)

    def single(self, contrast: Floats) -> Wald:
        estimates, covariances, sensitivities, caps = self._reduced(contrast[None])
        shapes = covariances[:, 0, 0]
        relative = np.sum((sensitivities[:, :, 0, 0] / shapes[:, None]) ** 2, axis=1)
        with np.errstate(divide="ignore"):
            df = np.minimum(np.where(relative > 0, 2 / (2 / self.df + relative), self.df), caps)
        return Wald(
            estimates[:, 0], np.sqrt(shapes * self.scales), self._evened(np.where(np.isnan(shapes), np.nan, df))
        )

    def joint(self, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
        """F, its denominator's df, and p. Fai and Cornelius (1996) combine the df along the principal axes."""
        estimates, covariances, sensitivities, caps = self._reduced(contrasts)
        rank, usable = len(contrasts), np.isfinite(covariances[:, 0, 0])
        variances, axes = np.linalg.eigh(np.where(usable[:, None, None], covariances, np.eye(rank)))
        usable &= variances[:, 0] > 1e-13 * variances[:, -1]  # not so in a sandwich of too few clusters
        axes = axes / np.sqrt(np.where(usable[:, None], variances, np.nan))[:, None]
        statistics = np.mean(np.einsum("ga,gab->gb", estimates, axes) ** 2, axis=1) / self.scales
        relative = np.sum(np.sum(sensitivities @ axes[:, None] * axes[:, None], axis=2) ** 2, axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            each = np.minimum(2 / (2 / self.df[:, None] + relative), caps[:, None])
            df = np.where(each.min(axis=1) <= 2, each.min(axis=1), 2 + 1 / np.mean(1 / (each - 2), axis=1))
        df = self._evened(np.where(usable, df, np.nan))
        return (
            statistics,
            df,
            np.where(np.isinf(df), special.chdtrc(rank, rank * statistics), special.fdtrc(rank, df, statistics)),
        )

    def _evened(self, df: Floats) -> Floats:
        inside = np.isfinite(df) & ~self.on_boundary
        if not (inside.any() and self.on_boundary.any()):
            return df
        typical = np.median(df[inside] / self.nobs[inside]) * self.nobs
        return np.where(self.on_boundary, np.minimum(df, np.maximum(typical, 1)), df)

    def _reduced(self, contrasts: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The contrasts' estimates, shapes, sensitivities and cap on df. The first two are NaN without a test."""
        used = contrasts.any(axis=0)
        C = contrasts[:, used]
        estimates, covariances = (
            self.coefficients[:, used] @ C.T,
            (C @ self.shapes[:, used][:, :, used] @ C.T)[self.shape_of],
        )
        lost = np.isnan(estimates.sum(axis=1) + covariances.sum(axis=(1, 2)))
        for feature, null_space in self.null_spaces.items():
            lost[feature] |= np.any(
                np.sum((contrasts @ null_space) ** 2, axis=1) > 1e-10 * np.diag(covariances[feature])
            )
        estimates[lost], covariances[lost] = np.nan, np.nan
        caps = self.df_caps[:, used].min(axis=1) if self.df_caps.size else np.full(len(lost), np.inf)
        return estimates, covariances, C @ self.sensitivities[:, :, used][..., used] @ C.T, caps
