"""A tall path that ends early leads to the choice that the whole path gives."""

import numpy as np
import pytest

import hdstats as hd


def model(n, p, signals, noise=1.0, penalty="scad"):
    rng = np.random.default_rng(n + signals)
    X = rng.normal(size=(n, p))
    return hd.LM(X[:, :signals].sum(axis=1) + noise * rng.normal(size=n), X, penalty=penalty)


@pytest.mark.parametrize("n", [420, 900])
def test_a_few_signals_end_the_path_early(n):
    few = model(n, 400, 3)
    result, whole = few.fit(), few.fit_path()
    assert "would not improve" in result.path.stop_reason
    assert len(result.path.at(result.path.lambdas[-1]).selected) < 200
    assert result.lam == whole.select().lam
    assert result.path.select("aic").lam == whole.select("aic").lam


@pytest.mark.parametrize("n", [420, 900])
def test_many_signals_are_all_reached(n):
    assert {f"x{j}" for j in range(170)} <= set(model(n, 400, 170, noise=0.3).fit().selected)


def test_a_pair_that_matters_only_together_is_reached_after_the_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 400))
    X[:, 1] = X[:, 0] + 0.03 * X[:, 1]
    result = hd.LM(3000 * (X[:, 1] - X[:, 0]) + rng.normal(size=900), X, penalty="scad").fit()
    assert {"x0", "x1"} <= set(result.selected)
