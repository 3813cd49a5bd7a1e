from types import SimpleNamespace

import numpy as np
import pytest


@pytest.fixture
def spoiled():
    """60 x 80, with three signals, and gross outliers in the first six rows."""
    rng = np.random.default_rng(1)
    X, beta = rng.standard_normal((60, 80)), np.pad([2.0, -2.0, 1.5], (0, 77))
    y = X @ beta + 0.5 * rng.standard_normal(60) + 200 * (np.arange(60) < 6)
    return SimpleNamespace(y=y, X=X, beta=beta, rng=rng, signals=["x0", "x1", "x2"])
