"""Ledoit and Wolf's shrinkage of covariances towards their diagonal."""

import numpy as np

from hdstats._typing import Floats


def ledoit_wolf_share(Z: Floats, singular_values: Floats | None = None) -> float:
    """The a at which (1 - a) S + a diag(S) is nearest the true covariance, for centred columns Z of like sizes.

    It is the summed variance of the entries off the diagonal, over their sum of squares.
    """
    n, cells = len(Z), Z * Z
    if singular_values is None:
        whole = np.sum((Z.T @ Z if Z.shape[1] <= n else Z @ Z.T) ** 2)  # both have the same norm
    else:
        whole = np.sum(singular_values**4)
    squares = (whole - np.sum(cells.sum(axis=0) ** 2)) / n**2
    noise = (np.mean(cells.sum(axis=1) ** 2 - np.einsum("ij,ij->i", cells, cells)) - squares) / max(n - 1, 1)
    return float(np.clip(noise / squares, 1e-3, 1)) if squares > 1e-12 * whole / n**2 else 1.0
