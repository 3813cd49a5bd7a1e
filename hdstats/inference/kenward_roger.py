"""Kenward and Roger's (1997) small-sample tests, without the term in the second derivatives of V.

That term is 0 where V is linear in its parameters. Without it the tests do not depend on the parameterization.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hdstats._typing import Floats
from hdstats.engine import Uncertainty, VarianceDerivatives


@dataclass(frozen=True, kw_only=True)
class KenwardRoger(Uncertainty):
    """`covariance` is Phi + 2 Phi {sum of W_ij (Q_ij - P_i Phi P_j)} Phi.

    The rest is kept in coordinates in which Phi = root root' is I, and the variance parameters have W = I.
    """

    root: Floats
    slopes: Floats

    @classmethod
    def of(cls, derivatives: VarianceDerivatives, residual_df: float) -> Self:
        root = _root(derivatives.covariance)
        slopes = np.tensordot(_root(derivatives.parameter_covariance).T, root.T @ derivatives.slopes @ root, 1)
        bias = root.T @ derivatives.curvature @ root - np.sum(slopes @ slopes, axis=0)
        return cls(derivatives.covariance + root @ (bias + bias.T) @ root.T, residual_df, root=root, slopes=slopes)

    def degrees_of_freedom(self, contrasts: Floats) -> Floats:
        """For one contrast they are Satterthwaite's, from the unadjusted variance."""
        directions = contrasts @ self.root
        variances = np.sum(directions**2, axis=1)
        relative = np.sum(directions @ self.slopes * directions, axis=2) / np.where(variances > 0, variances, np.nan)
        return 2 / np.sum(relative**2, axis=0)

    def f_approximation(self, contrasts: Floats) -> tuple[float, float]:
        """The factor for Wald's F of q independent contrasts, and its denominator's degrees of freedom.

        They match its first two moments to an F law's, and are exact for a balanced analysis of variance and for
        Hotelling's test. Both are NaN if no F law has those moments.
        """
        q = len(contrasts)
        if q == 1:
            return 1.0, float(self.degrees_of_freedom(contrasts)[0])
        basis = np.linalg.qr((contrasts @ self.root).T)[0]
        slopes = basis.T @ self.slopes @ basis
        A1, A2 = np.sum(np.trace(slopes, axis1=1, axis2=2) ** 2), np.sum(slopes**2)
        B, g = (A1 + 6 * A2) / (2 * q), ((q + 1) * A1 - (q + 4) * A2) / ((q + 2) * A2)
        c1, c2, c3 = np.array([g, q - g, q + 2 - g]) / (3 * q + 2 * (1 - g))
        inverse_mean = 1 - A2 / q
        if max(abs(inverse_mean), abs(1 - c2 * B)) < 1e-7:  # an exact test on 2 df, where the rest is 0 / 0
            return 1.0, 2.0
        spread = (inverse_mean / (1 - c2 * B)) ** 2 * (1 + c1 * B)  # q rho (1 - c3 B), in the paper's terms
        df = 4 + (q + 2) * (1 - c3 * B) / (spread - (1 - c3 * B))
        factor = df * inverse_mean / (df - 2)
        return (float(factor), float(df)) if df > 0 and factor > 0 else (np.nan, np.nan)


def _root(covariance: Floats) -> Floats:
    """R with R R' = covariance, accurate whatever the units of its rows, of which some may be 0."""
    sizes = np.sqrt(np.diag(covariance))
    used = sizes > 0
    values, vectors = np.linalg.eigh(covariance[np.ix_(used, used)] / np.outer(sizes[used], sizes[used]))
    root = np.zeros((len(sizes), len(values)))
    root[used] = sizes[used, None] * vectors * np.sqrt(np.maximum(values, 0))
    return root
