"""The fits of a block of features, and the statistics of their contrasts."""

from dataclasses import dataclass

import numpy as np

from hdstats._typing import Floats, Indices, Mask


@dataclass(frozen=True)
class Estimates:
    """The first axis is the features', but for `shapes`. A feature with a reason has NaN for its coefficients.

    The coefficients' covariance is scale * shapes[shape_of], so that features with the same rows can share one. The
    estimate of a contrast's variance c'Vc has the relative variance 2 / df, plus (c'S c / c'Vc)^2 for each of the
    `sensitivities` S, which are also without the scale.
    """

    coefficients: Floats
    scales: Floats
    shapes: Floats
    shape_of: Indices
    sensitivities: Floats
    df: Floats
    df_caps: Floats  # by coefficient, or without any columns
    theta: Floats
    error_variances: Floats  # or dispersions
    nobs: Floats
    means: Floats
    reasons: dict[int, str]
    blind_spots: dict[int, Floats]  # columns v: a contrast c has no test if |c v|^2 exceeds its shape
    on_boundary: Mask

    def single(self, contrast: Floats, cap_factors: Floats | float = 1.0) -> Floats:
        """Three lines: the estimates, their standard errors and df.

        A contrast has at most the df of the coefficients in it, each times its factor.
        """
        estimates, covariances, sensitivities, caps = self._reduced(contrast[None], cap_factors)
        shapes = covariances[:, 0, 0]
        relative = np.sum((sensitivities[:, :, 0, 0] / shapes[:, None]) ** 2, axis=1)
        with np.errstate(divide="ignore"):
            df = np.minimum(np.where(relative > 0, 2 / (2 / self.df + relative), self.df), caps)
        return np.array([estimates[:, 0], np.sqrt(shapes * self.scales), np.where(np.isnan(shapes), np.nan, df)])

    def joint(self, contrasts: Floats, cap_factors: Floats | float) -> Floats:
        """Two lines: Wald's F and its df, which Fai and Cornelius (1996) combine along the principal axes."""
        estimates, covariances, sensitivities, caps = self._reduced(contrasts, cap_factors)
        rank, usable = len(contrasts), np.isfinite(covariances[:, 0, 0])
        variances, axes = np.linalg.eigh(np.where(usable[:, None, None], covariances, np.eye(rank)))
        usable &= variances[:, 0] > 1e-13 * variances[:, -1]  # not so in a sandwich of too few clusters
        axes = axes / np.sqrt(np.where(usable[:, None], variances, np.nan))[:, None]
        statistics = np.mean(np.einsum("ga,gab->gb", estimates, axes) ** 2, axis=1) / self.scales
        relative = np.sum(np.sum(sensitivities @ axes[:, None] * axes[:, None], axis=2) ** 2, axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            each = np.minimum(2 / (2 / self.df[:, None] + relative), caps[:, None])
            df = np.where(each.min(axis=1) <= 2, each.min(axis=1), 2 + 1 / np.mean(1 / (each - 2), axis=1))
        return np.array([statistics, np.where(usable, df, np.nan)])

    def _reduced(self, contrasts: Floats, cap_factors: Floats | float) -> tuple[Floats, Floats, Floats, Floats]:
        """The contrasts' estimates, shapes, sensitivities and cap on df. The first two are NaN without a test."""
        used = contrasts.any(axis=0)
        C = contrasts[:, used]
        estimates = self.coefficients[:, used] @ C.T
        covariances = (C @ self.shapes[:, used][:, :, used] @ C.T)[self.shape_of]
        lost = np.isnan(estimates.sum(axis=1) + covariances.sum(axis=(1, 2)))
        for feature, directions in self.blind_spots.items():
            unseen = np.sum((contrasts @ directions) ** 2, axis=1)
            lost[feature] |= np.any(unseen > np.diag(covariances[feature]))
        estimates[lost], covariances[lost] = np.nan, np.nan
        caps = np.full(len(lost), np.inf)
        if self.df_caps.size:
            caps = np.maximum((self.df_caps * cap_factors)[:, used].min(axis=1), 1)
        return estimates, covariances, C @ self.sensitivities[:, :, used][..., used] @ C.T, caps
