"""The recovery conditions, against closed forms, other formulations and the solver's behaviour."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import hdstats as hd
from hdstats import diagnostics as dg

quick = settings(max_examples=20, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 10**6)


def noiseless(X, beta, penalty, lam):
    model = hd.LM(X @ beta, X, penalty=penalty, intercept=False, standardize=False)
    return model.fit(lam=lam, tol=1e-10).params.to_numpy()


def sparse_case(seed, n, p, values):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, p)), rng.permutation(np.append(values, np.zeros(p - len(values))))


def is_only_minimizer(X, beta, weights):
    """The norm is the largest of all signed, permuted sums. No coordinate may move while it stays at beta's."""
    faces = np.array([np.multiply(w, s) for w in permutations(weights) for s in product((1, -1), repeat=len(beta))])
    limits = np.full(len(faces), (faces @ beta).max())
    directions = np.vstack([np.eye(len(beta)), -np.eye(len(beta))])
    return all(linprog(c, faces, limits, X, X @ beta, (None, None)).fun > c @ beta - 1e-7 for c in directions)


@pytest.mark.parametrize(("s", "rho"), [(1, 0.3), (4, 0.6)])
def test_equicorrelation(s, rho):
    X = np.linalg.cholesky(rho + (1 - rho) * np.eye(7)).T
    found = dg.irrepresentable(X, np.arange(7) < s)
    assert found.value == pytest.approx(s * rho / (1 + (s - 1) * rho))
    assert found.holds
    assert found.exact


def test_the_lasso_recovers_signs_exactly_when_irrepresentable():
    cases = [sparse_case(seed, 20, 30, [1, -1, 2, 1]) for seed in range(30)]
    verdicts = [dg.irrepresentable(*case).holds for case in cases]
    assert verdicts == [np.array_equal(np.sign(noiseless(X, b, "lasso", 1e-3)), np.sign(b)) for X, b in cases]
    assert 5 < sum(verdicts) < 25


def test_slope_recovers_the_pattern_exactly_when_irrepresentable():
    weights, cases = np.linspace(3, 1, 8), [sparse_case(seed, 80, 8, [2, -2, 1]) for seed in range(30)]
    verdicts = [dg.slope_irrepresentable(*case, weights).holds for case in cases]
    fits = [noiseless(X, beta, hd.penalties.SLOPE(sequence=weights), 1e-3) for X, beta in cases]
    same = [np.array_equal(dg.slope_pattern(b, tol=1e-9), beta) for b, (_, beta) in zip(fits, cases, strict=True)]
    assert verdicts == same
    assert 5 < sum(verdicts) < 25


@pytest.mark.parametrize(("rho", "value", "with_noise"), [(0.4, 1, True), (0.5, 1, False), (0.6, 3.2 / 3, False)])
def test_slope_with_two_columns(rho, value, with_noise):
    found = dg.slope_irrepresentable(np.linalg.cholesky([[1, rho], [rho, 1]]).T, [1, 0], [2, 1])
    assert (found.value, found.holds, found.holds_with_noise) == (pytest.approx(value), value == 1, with_noise)


@pytest.mark.parametrize("weights", [None, np.linspace(2, 1, 24)], ids=["l1", "sorted"])
def test_a_vanishing_penalty_finds_beta_exactly_when_identifiable(weights):
    penalty = "lasso" if weights is None else hd.penalties.SLOPE(sequence=weights)
    cases = [sparse_case(seed, 12, 24, [1, -1, 2, 1, 3]) for seed in range(16)]
    verdicts = [dg.identifiable(*case, weights).holds for case in cases]
    assert verdicts == [np.abs(noiseless(X, beta, penalty, 1e-6) - beta).max() < 1e-3 for X, beta in cases]
    assert 2 < sum(verdicts) < 14


@pytest.mark.parametrize("weights", [(1, 1, 1), (3, 2, 1), (2, 1, 1), (2, 2, 1), (1, 0, 0), (2, 1, 0)])
def test_uniqueness_on_small_integer_designs_which_are_full_of_ties(weights):
    rng, verdicts = np.random.default_rng(1), []
    for _ in range(20):
        X, beta = rng.integers(-2, 3, (rng.integers(1, 3), 3)), rng.integers(-2, 3, 3) * (rng.random(3) < 0.7)
        verdicts.append(is_only_minimizer(X, beta, weights))
        assert [dg.identifiable(X, beta, weights, exact=exact).holds for exact in (True, False)] == [verdicts[-1]] * 2
    assert len(set(verdicts)) == 2


@quick
@given(seeds, st.integers(1, 6), st.booleans())
def test_bounds_surround_the_program_and_ignore_rotations_and_units(seed, size, is_sorted):
    X, beta = sparse_case(seed, 7, 12, [2, -2, 1, 1, -1, 3][:size])
    weights = np.linspace(2, 1, 12) if is_sorted else None
    exact, bounds = dg.identifiable(X, beta, weights), dg.identifiable(X, beta, weights, exact=False)
    assert exact.exact
    assert bounds.lower - 1e-7 <= exact.value <= bounds.upper + 1e-7
    assert bounds.holds == exact.holds
    rotation = np.linalg.qr(X[:, :7])[0]
    assert dg.identifiable(1e-6 * rotation @ X, -beta, weights).value == pytest.approx(exact.value)
    assert is_sorted or exact.value <= dg.irrepresentable(X, beta).value + 1e-9


@pytest.mark.parametrize("size", [5, 9])
def test_a_large_design_of_low_rank_gets_bounds_on_the_value_of_its_small_form(size):
    X, beta = sparse_case(0, 25, 1000, np.ones(size))
    taller = np.linalg.qr(np.random.default_rng(0).normal(size=(220, 25)))[0] @ X
    small, large = dg.identifiable(X, beta, exact=True), dg.identifiable(taller, beta, exact=False)
    assert 0 < large.lower < small.value < large.upper
    assert large.holds == small.holds


def test_patterns():
    pattern = dg.slope_pattern([4, 0, -1.5, 1.5, -4])
    assert pattern.tolist() == [2, 0, -1, 1, -2]
    assert dg.pattern_matrix(pattern).T.tolist() == [[1, 0, 0, 0, -1], [0, 0, -1, 1, 0]]
    assert dg.pattern_matrix([0, 0]).shape == (2, 0)


@quick
@given(st.lists(st.integers(-4, 4), min_size=1, max_size=8))
def test_the_pattern_matrix_and_the_dual_norm_rebuild_what_they_summarize(b):
    b, weights = np.array(b), np.linspace(2, 0.5, len(b))
    assert np.array_equal(dg.pattern_matrix(dg.slope_pattern(b)) @ np.unique(np.abs(b[b != 0]))[::-1], b)
    corners = [np.array(u) for u in product((0, 1), repeat=len(b)) if any(u)]
    assert dg.slope_dual_norm(b, weights) == pytest.approx(max(u @ abs(b) / weights[: u.sum()].sum() for u in corners))


def test_names_masks_and_positions_agree_and_the_data_are_untouched():
    X = np.random.default_rng(0).normal(size=(12, 4))
    X.flags.writeable, frame = False, pd.DataFrame(X, columns=list("abcd"))
    mask = pd.Series([True, False, True, False], index=list("dcba"))
    for support in (["d", "b"], {"b", "d"}, mask, [False, True, False, True]):
        assert dg.compatibility(frame, support).value == pytest.approx(dg.compatibility(X, [1, 3]).value)
    for beta in ({"d": -1, "b": 2}, pd.Series([-1, 0, 2, 0], index=list("dcba"))):
        assert dg.irrepresentable(frame, beta).value == pytest.approx(dg.irrepresentable(X, [0, 2, 0, -1]).value)


TWINS = np.array([[1.0, 1, 0], [2, 2, 1]])


def test_a_singular_support_is_neither_identifiable_nor_compatible():
    assert dg.identifiable(TWINS, [1, 1, 0]).holds is dg.compatibility(TWINS, [0, 1]).holds is False
    assert dg.irrepresentable(TWINS, [1, 0, 0]).holds is False
    assert dg.slope_irrepresentable(TWINS, [1, 1, 0], [3, 2, 2]).holds


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: dg.irrepresentable(TWINS, [1, 1, 0]), ValueError, "singular.*rank 1.*'x1'"),
        (lambda: dg.slope_irrepresentable(TWINS, [1, -1, 0], [3, 2, 1]), ValueError, "singular.*x0 & x1"),
        (lambda: dg.irrepresentable(TWINS, [1, 0]), ValueError, "2 entries, but X has 3"),
        (lambda: dg.irrepresentable(TWINS, [1, np.nan, 0]), ValueError, "nan at position 1"),
        (lambda: dg.irrepresentable(TWINS, {"Intercept": 1}), ValueError, "centre X"),
        (lambda: dg.irrepresentable([[1, np.inf]], [1, 0]), ValueError, "infinite values in 'x1'"),
        (lambda: dg.irrepresentable([1, 2], [1, 0]), ValueError, "must be a matrix"),
        (lambda: dg.identifiable(TWINS, [1, 0, 0], [1, 2, 3]), ValueError, "weights.*non-increasing"),
        (lambda: dg.slope_dual_norm([1, 2], [1]), ValueError, "needs 2"),
        (lambda: dg.slope_pattern(["a"]), TypeError, "real numbers"),
        (lambda: dg.compatibility(TWINS, []), ValueError, "empty"),
        (lambda: dg.compatibility(TWINS, [3]), ValueError, "from 0 to 2"),
        (lambda: dg.compatibility(TWINS, [1, 1]), ValueError, "more than once"),
        (lambda: dg.compatibility(TWINS, [0.5]), TypeError, "positions or names"),
        (lambda: dg.compatibility(TWINS, ["x11"]), ValueError, "Did you mean 'x1'"),
        (lambda: dg.oracle_bounds(TWINS, [0, 0, 0]), ValueError, "beta is all 0"),
        (lambda: dg.beta_min(TWINS, [1, 0, 0], sigma=0), ValueError, "sigma"),
        (lambda: dg.penalty_properties("slope"), ValueError, "one function of each"),
        (lambda: bool(dg.irrepresentable(TWINS, [1, 0, 0])), TypeError, r"Use \.holds"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
