"""The cone's constants, the bounds built on them, and the penalties' properties."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

import hdstats as hd
from hdstats import diagnostics as dg
from hdstats import penalties


def compatibility_by_slsqp(X, s):
    n, p = X.shape
    inside, values = 1.0 * (np.arange(2 * p - s) < s), []
    limits = [{"type": "eq", "fun": lambda b: inside @ b - 1}, {"type": "ineq", "fun": lambda b: 3 - (1 - inside) @ b}]
    for signs in product((1, -1), repeat=s):
        A = np.hstack([X[:, :s] * signs, X[:, s:], -X[:, s:]])
        gram = A.T @ A * s / n
        found = minimize(
            lambda b, gram=gram: (b @ gram @ b, 2 * gram @ b),
            inside / s,
            jac=True,
            bounds=[(0, None)] * len(inside),
            constraints=limits,
            tol=1e-13,
        )
        values.append(found.fun)
    return min(values)


@pytest.mark.parametrize(("n", "p", "s"), [(20, 8, 3), (9, 10, 2), (8, 10, 3), (3, 10, 2), (6, 3, 3)])
def test_compatibility_against_another_solver(n, p, s):
    X = np.random.default_rng(n).normal(size=(n, p)) * np.where(np.arange(p) < s, 1, 0.3)
    found, expected = dg.compatibility(X, range(s)), compatibility_by_slsqp(X, s)
    assert found.exact
    assert found.value == pytest.approx(expected, abs=1e-8)
    assert found.holds == (expected > 1e-8)


def test_equicorrelation_has_both_constants_one_less_rho():
    X = np.linalg.cholesky(6 * (0.4 + 0.6 * np.eye(6))).T
    for found in (dg.compatibility(X, [0, 1]), dg.restricted_eigenvalue(X, [0, 1])):
        assert (found.value, found.exact) == (pytest.approx(0.6), True)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(2, 8), st.sampled_from([0.05, 0.3, 1]))
def test_bounds_surround_a_search_of_the_cone(seed, n, size):
    X = np.random.default_rng(seed).normal(size=(n, 3)) * [1, 1, size]
    angles = np.linspace(0, np.pi, 20001)
    inside = np.array([np.cos(angles), np.sin(angles)])
    fitted, room = X[:, :2] @ inside, 3 * np.abs(inside).sum(axis=0)
    outside = np.clip(-X[:, 2] @ fitted / (X[:, 2] @ X[:, 2]), -room, room)
    squares = np.mean((fitted + X[:, 2:] * outside) ** 2, axis=0)
    found, rough = dg.restricted_eigenvalue(X, [0, 1]), dg.compatibility(X, [0, 1], max_exact=0)
    assert found.lower - 1e-12 <= squares.min() <= found.upper + 1e-6
    assert rough.lower - 1e-12 <= (18 * squares / room**2).min() <= rough.upper + 1e-6


def test_a_large_support_gets_labelled_bounds():
    X = np.random.default_rng(0).normal(size=(60, 20))
    exact, rough = dg.compatibility(X, range(7)), dg.compatibility(X, range(7), max_exact=6)
    assert (exact.exact, rough.exact) == (True, False)
    assert 0 < rough.lower == rough.value < exact.value <= rough.upper + 1e-9


def test_oracle_bounds_and_beta_min_hold_in_simulation():
    rng = np.random.default_rng(0)
    X, beta = rng.choice([-1.0, 1.0], (100, 120)), np.append([1.0, -1.0], np.zeros(118))
    beta *= 1.01 * dg.beta_min(X, beta, 0.5).threshold
    bounds = dg.oracle_bounds(X, beta, 0.5)
    assert (dg.beta_min(X, beta, 0.5).holds, dg.beta_min(X, 0.98 * beta, 0.5).holds) == (True, False)
    assert bounds.lam == pytest.approx(np.sqrt((9 + 2 * np.log(120)) / 100))
    assert bounds.fast == pytest.approx(32 * bounds.lam**2 / dg.compatibility(X, [0, 1]).value)
    for _ in range(30):
        model = hd.LM(X @ beta + 0.5 * rng.normal(size=100), X, penalty="lasso", intercept=False, standardize=False)
        error = model.fit(lam=bounds.lam).params.to_numpy() - beta
        assert np.mean((X @ error) ** 2) <= bounds.prediction_error
        assert np.mean((X @ error) ** 2) + 2 * bounds.lam * np.abs(error).sum() <= bounds.fast
        assert np.abs(error).max() < abs(beta[0])


@pytest.mark.parametrize(
    ("penalty", "lam", "expected"),
    [
        (penalties.Lasso(), 1, (False, True, True, np.inf)),
        (penalties.Ridge(), 1, (False, False, True, np.inf)),
        (penalties.ElasticNet(), 1, (False, True, True, np.inf)),
        (penalties.SCAD(), 0.5, (True, True, True, 1.85)),
        (penalties.MCP(), 2, (True, True, True, 6)),
        (penalties.L0(), 1, (True, True, False, 0)),
        (penalties.Bridge(0.5), 1, (True, True, False, np.inf)),
        (penalties.Bridge(1.5), 1, (False, False, True, np.inf)),
        (penalties.SICA(1), 0.24, (True, True, True, np.inf)),  # continuous while 2 lam (a + 1) <= a^2
        (penalties.SICA(1), 0.26, (True, True, False, np.inf)),
    ],
    ids=str,
)
def test_properties_match_theory_and_the_solvers_step(penalty, lam, expected):
    found, step = dg.penalty_properties(penalty, lam), penalty.shape().proximal_step
    assert (found.unbiased, found.sparse, found.continuous, pytest.approx(found.unbiased_beyond)) == expected
    assert step(found.threshold * (1 - 1e-6), 1, lam) == 0 < step(found.threshold + 1e-6, 1, lam)


def test_a_users_penalty_that_jumps_away_from_zero():
    class CappedL1(penalties.Concave):
        def value(self, t, lam):
            return lam * min(t, 3)

        def derivative(self, t, lam):
            return lam * (t < 3)

    found = dg.penalty_properties(CappedL1())
    assert (found.unbiased, found.sparse, found.continuous) == (True, True, False)
    assert (found.threshold, found.unbiased_beyond) == pytest.approx((1, 3))
