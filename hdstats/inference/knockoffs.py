"""Knockoff columns: as like the real ones as can be, and unrelated to the response given those."""

import numpy as np
import scipy.linalg

from hdstats._typing import Floats
from hdstats.covariance.shrinkage import ledoit_wolf_share


def fixed_x(Z: Floats, fixed: Floats, rng: np.random.Generator) -> Floats | None:
    """Equicorrelated copies of columns of length 1, all orthogonal to `fixed` (Barber and Candès 2015).

    They have Z's Gram matrix G, and G - s I with Z. None if the columns are collinear.
    """
    eigenvalues, axes = np.linalg.eigh(Z.T @ Z)
    if eigenvalues.size == 0 or eigenvalues[0] < 1e-8:
        return None
    s, known = min(1, 1.5 * eigenvalues[0]), np.column_stack([fixed, Z])
    fresh = np.linalg.qr(np.column_stack([known, rng.standard_normal(Z.shape)]))[0][:, known.shape[1] :]
    return (Z @ axes * (1 - s / eigenvalues) + fresh * np.sqrt(2 * s - s**2 / eigenvalues)) @ axes.T


def model_x(X: Floats, rng: np.random.Generator) -> Floats:
    """Gaussian copies of centred, independent rows (Candès et al. 2018), with an estimated covariance.

    The correlations are shrunk to 0 by the share a that Ledoit and Wolf's rule gives. Sigma = (1 - a) R + a I
    is then a multiple of the identity outside the span of the rows, and is used through their SVD alone.
    """
    n, sizes = len(X), np.sqrt(np.mean(X**2, axis=0))
    live = sizes > 1e-9 * sizes.max(initial=0)
    copies, Z = np.zeros_like(X), X[:, live] / sizes[live]
    if Z.size == 0:
        return copies
    U, d, Vt = scipy.linalg.svd(Z, full_matrices=False)
    share = ledoit_wolf_share(Z, d)
    eigenvalues = (1 - share) * d**2 / n + share
    s = share if Z.shape[1] > len(d) else min(eigenvalues[-1], 1)
    fresh, outside = rng.standard_normal(Z.shape), np.sqrt(2 * s - s**2 / share) if Z.shape[1] > len(d) else 0
    inside = U * (d * (1 - s / eigenvalues)) + fresh @ Vt.T * (np.sqrt(2 * s - s**2 / eigenvalues) - outside)
    copies[:, live] = (inside @ Vt + outside * fresh) * sizes[live]
    return copies


def knockoff_qvalues(statistics: Floats) -> Floats:
    """The least q at which the knockoff+ threshold selects each column; 1 if none does."""
    order = np.argsort(-np.abs(statistics), kind="stable")
    ordered = statistics[order]
    last = np.searchsorted(-np.abs(ordered), -np.abs(ordered), side="right") - 1  # ties go together
    shares = ((1 + np.cumsum(ordered < 0)) / np.maximum(np.cumsum(ordered > 0), 1))[last]
    qvalues = np.ones(len(statistics))
    qvalues[order] = np.where(ordered > 0, np.minimum(np.minimum.accumulate(shares[::-1])[::-1], 1), 1)
    return qvalues
