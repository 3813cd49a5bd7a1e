"""The covariance matrices of a subject's errors over the visits, as functions of unconstrained parameters."""

from dataclasses import dataclass

import numpy as np

from hdstats._typing import Floats

TITLES = {
    "us": "unstructured",
    "cs": "compound symmetry",
    "csh": "heterogeneous compound symmetry",
    "ar1": "AR(1)",
    "ar1h": "heterogeneous AR(1)",
    "toep": "Toeplitz",
    "toeph": "heterogeneous Toeplitz",
    "ad": "ante-dependence",
    "adh": "heterogeneous ante-dependence",
    "sp_exp": "exponential in time",
}
_SMALLEST_SCALE = 1e-50  # beside random effects one may tend to 0, and its square must not underflow


@dataclass(frozen=True)
class Structure:
    """theta holds the logs of the scales, and then what sets the correlations.

    A position is a visit's number from 0, or under sp_exp a time. Its methods take a stack of thetas, and are
    analytic in them, so that a complex step gives their exact derivatives.
    """

    name: str
    n_visits: int
    spacing: float = 1.0  # under sp_exp, a typical time between visits

    @property
    def is_continuous(self) -> bool:
        return self.name == "sp_exp"

    @property
    def kind(self) -> str:
        return self.name.removesuffix("h")

    @property
    def n_scales(self) -> int:
        return self.n_visits if self.name == "us" or self.name.endswith("h") else 1

    @property
    def n_parameters(self) -> int:
        count = self.n_visits - 1
        return self.n_scales + {"us": count * (count + 1) // 2, "toep": count, "ad": count}.get(self.kind, 1)

    def covariances(self, theta: Floats, first: Floats, second: Floats) -> Floats:
        """Those of the errors at these pairs of positions."""
        scales, rest = np.exp(theta[..., : self.n_scales]) + _SMALLEST_SCALE, theta[..., self.n_scales :]
        if self.is_continuous:
            return scales**2 * np.exp(-np.abs(first - second) / self.range(theta))
        a, b = np.maximum(first, second).astype(np.intp), np.minimum(first, second).astype(np.intp)
        products = scales**2 if self.n_scales == 1 else scales[..., a] * scales[..., b]
        ones, count = np.ones_like(theta[..., :1]), self.n_visits
        if self.kind == "cs":  # positive definite from -1 / (count - 1) to 1
            return products * np.where(a == b, 1, 1 - count / (count - 1 + np.exp(rest)))
        if self.kind in ("ar1", "toep"):
            partial = np.tanh(rest)
            by_lag = _autocorrelations(partial) if self.kind == "toep" else partial.repeat(count - 1, -1).cumprod(-1)
            return products * np.concatenate([ones, by_lag], -1)[..., a - b]
        lower = np.eye(count) * ones[..., None]
        if self.kind == "ad":  # each correlation is the product of those between the neighbours on the way
            for visit in range(1, count):
                lower[..., visit, :visit] = lower[..., visit - 1, :visit] * np.tanh(rest[..., visit - 1, None])
            return products * lower[..., a, b]
        lower[(..., *np.tril_indices(count, -1))] = rest
        return products * (lower @ lower.swapaxes(-1, -2))[..., a, b]

    def range(self, theta: Floats) -> Floats:
        """Under sp_exp, the time over which the correlation falls by the factor e. It stays finite."""
        return self.spacing * np.exp(30 * np.tanh(theta[..., 1:] / 30))

    def start(self, moments: Floats) -> Floats:
        """A theta near this estimate of the matrix, which need not be positive definite."""
        if self.is_continuous:
            return np.zeros(2)
        sds = np.sqrt(np.maximum(np.diag(moments), 1e-8))
        correlations = moments / np.outer(sds, sds)
        if self.kind == "us":
            values, vectors = np.linalg.eigh(correlations)
            lower = np.linalg.cholesky(vectors * np.maximum(values, 0.05) @ vectors.T)
            below = (lower / np.diag(lower)[:, None])[np.tril_indices(self.n_visits, -1)]
            return np.append(np.log(sds * np.diag(lower)), below)
        rho = float(np.clip(np.diag(correlations, 1).mean(), -0.9, 0.9))
        count, scales = self.n_parameters - self.n_scales, np.log(sds) if self.n_scales > 1 else [0.0]
        if self.kind == "cs":
            return np.append(scales, np.log1p(self.n_visits * max(rho, 0) / (1 - max(rho, 0))))
        partial = np.eye(count)[0] if self.kind == "toep" else np.ones(count)
        return np.append(scales, np.arctanh(rho) * partial)


def _autocorrelations(partial: Floats) -> Floats:
    """By Durbin and Levinson's recursion. Any partial ones between -1 and 1 give a positive definite matrix."""
    by_lag, slopes = np.zeros_like(partial), np.zeros_like(partial)  # the slopes predict an error from earlier ones
    unexplained = np.ones_like(partial[..., 0])
    for k in range(partial.shape[-1]):
        last, earlier = partial[..., k], slopes[..., :k]
        by_lag[..., k] = np.sum(earlier[..., ::-1] * by_lag[..., :k], axis=-1) + last * unexplained
        slopes[..., :k], slopes[..., k] = earlier - last[..., None] * earlier[..., ::-1], last
        unexplained = unexplained * (1 - last**2)
    return by_lag
