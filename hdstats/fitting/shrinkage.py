"""Ledoit and Wolf's shrinkage of correlations."""

import numpy as np

from hdstats._typing import Floats


def ledoit_wolf_share(Z: Floats, singular_values: Floats) -> float:
    """The a at which (1 - a) R + a I is nearest the true correlations, for centred columns Z of mean square 1."""
    squares = np.sum((singular_values**2 / len(Z)) ** 2) - Z.shape[1]  # of the correlations off the diagonal
    noise = (np.mean(np.sum(Z**2, axis=1) ** 2 - np.sum(Z**4, axis=1)) - squares) / max(len(Z) - 1, 1)
    return float(np.clip(noise / squares, 1e-3, 1)) if squares > 0 else 1.0
