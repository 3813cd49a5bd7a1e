"""Screening from the two-byte copy must never hide a violator."""

import numpy as np
import pytest

import hdstats as hd


def awkward_columns(rng, n, p):
    X = rng.normal(size=(n, p)) + 0.4 * rng.normal(size=(n, 1))
    X[:, ::7] = rng.standard_t(1.5, size=X[:, ::7].shape)  # one cell takes up the whole range of a byte
    X[:, 1::7] = rng.random(X[:, 1::7].shape) < 0.03
    X[:, 2::7] = 1e6 + 1e-2 * X[:, 2::7]
    X[:, 3] = 5
    return X


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("n", "p", "weighted"), [(45, 2503, False), (130, 901, True), (1100, 1201, False)])
def test_every_column_meets_its_condition_along_the_path(order, n, p, weighted):
    rng = np.random.default_rng(n)
    X = np.asarray(awkward_columns(rng, n, p), order=order)
    weights = rng.lognormal(sigma=2 * weighted, size=n)
    centred = X - np.average(X, axis=0, weights=weights) * (np.arange(p) != 3) - 5 * (np.arange(p) == 3)
    scales = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    scales[scales == 0] = np.inf
    y = (centred / scales)[:, :12].sum(axis=1) + rng.standard_t(2, size=n)
    model = hd.LM(y, X, penalty="lasso", weights=weights)
    top = np.abs(weights * y @ centred / scales).max() / weights.sum()
    path = model.fit_path(top * np.geomspace(1, 0.03, 40))
    for lam, beta in zip(path.lambdas, path.params.to_numpy()[:, 1:], strict=True):
        gradient = weights * (y - centred @ beta) @ centred / scales / weights.sum()
        breaches = np.where(beta == 0, np.abs(gradient) - lam, np.abs(gradient - lam * np.sign(beta)))
        assert breaches.max() <= 1.01e-5 * top
