"""Data with classes, and the multinomial model's optimality conditions in dense numpy."""

import numpy as np
import pandas as pd
from scipy import special


def subtypes(n=150, p=40, classes=3, seed=0, effect=1.5):
    """Correlated columns of unequal scale. x0 marks the second class, and x1 orders them all."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    eta = effect * (np.outer(X[:, 0], 1.5 * np.eye(classes)[1]) + np.outer(X[:, 1], np.linspace(-1, 1, classes)))
    y = np.array(list("ABCDEFGH"))[np.argmax(eta + rng.gumbel(size=(n, classes)), axis=1)]
    return pd.DataFrame(X * rng.uniform(0.5, 3, p) + rng.normal(size=p)).add_prefix("x").assign(y=y)


def centred(params, classes):
    """Columns x classes, from coefficients against the first class."""
    table = np.insert(np.reshape(np.asarray(params), (-1, classes - 1)), 0, 0, axis=1)
    return table - table.mean(axis=1, keepdims=True)


def kkt_violation(X, y, params, slope, weights=None):
    """`slope(t)` is the derivative of each column's penalty at the norms t of the standardized coefficients."""
    indicators = pd.get_dummies(y).to_numpy(dtype=float)
    shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
    table, X = centred(params, indicators.shape[1]), np.asarray(X)
    sds = np.sqrt(shares @ (X - shares @ X) ** 2)[:, None]
    residuals = shares[:, None] * (indicators - special.softmax(table[0] + X @ table[1:], axis=1))
    slopes, gradients = table[1:] * sds, (X - shares @ X).T @ residuals / sds
    t = np.linalg.norm(slopes, axis=1)
    excess = np.linalg.norm(gradients - slopes * (slope(t) / np.where(t > 0, t, 1))[:, None], axis=1)
    return max((excess - slope(t) * (t == 0)).max(), np.linalg.norm(residuals.sum(axis=0)))
