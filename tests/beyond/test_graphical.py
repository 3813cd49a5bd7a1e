"""Graphs equal R's glasso and cvxpy, and meet their optimality conditions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats
from sorted_support import PENALTIES, RETURNS, bh, check_record, sorted_norm
from support import stored

import hdstats as hd
from hdstats.beyond.graphs import inference, solver


def chain(n=300, p=12, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, p))
    for j in range(1, p):
        X[:, j] += 0.7 * X[:, j - 1]
    return pd.DataFrame(X).add_prefix("v")


@pytest.mark.parametrize("case", stored("glasso")["fits"])
def test_the_lasso_equals_glasso(case):
    returns = RETURNS.iloc[: case["rows"]].to_numpy() / 100
    result = hd.graphical(returns, penalty="lasso", standardize=case["standardize"]).fit(case["lam"])
    scales = returns.std(axis=0) if case["standardize"] else np.ones(30)
    ours = (result.precision.to_numpy() * np.outer(scales, scales))[np.tril_indices(30)]
    np.testing.assert_allclose(ours, case["upper"], rtol=0, atol=1e-4)
    np.testing.assert_array_equal(ours == 0, np.array(case["upper"]) == 0)


@pytest.mark.parametrize("case", stored("cvxpy")["graph"])
def test_it_equals_cvxpy(case):
    S = RETURNS.iloc[: case["rows"], : case["columns"]].corr()
    result = hd.graphical(covariance=S, penalty=PENALTIES[case["penalty"]]).fit(case["lam"])
    np.testing.assert_allclose(result.precision.to_numpy()[np.triu_indices(12)], case["solution"], rtol=0, atol=1e-5)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(4, 30), st.integers(2, 9), st.floats(0.02, 0.6), st.booleans(), st.booleans())
def test_the_pull_is_a_subgradient(seed, n, p, lam, equal, standardize):
    X, upper = chain(n, p, seed).to_numpy(), np.triu_indices(p, 1)
    weights = np.ones(len(upper[0])) if equal else bh(len(upper[0]))
    result = hd.graphical(X, penalty=hd.penalties.SLOPE(sequence=weights), standardize=standardize).fit(lam)
    scales = X.std(axis=0) if standardize else np.ones(p)
    precision = result.precision.to_numpy() * np.outer(scales, scales)
    pull = np.linalg.inv(precision) - np.cov((X / scales).T, ddof=0)
    assert np.abs(np.diag(pull)).max() < 1e-6
    assert (np.sort(np.abs(pull[upper]))[::-1].cumsum() <= lam * weights.cumsum() + 1e-6).all()
    assert pull[upper] @ precision[upper] == pytest.approx(lam * sorted_norm(precision[upper], weights), abs=1e-5)


@pytest.mark.parametrize("penalty", PENALTIES.values())
def test_the_default_finds_a_chain_whatever_the_units_and_order(penalty):
    data, units = chain(), np.geomspace(1e-6, 1e6, 12)
    result = hd.graphical(data, penalty=penalty).fit()
    assert {*zip(result.edges.source, result.edges.target, strict=True)} == {(f"v{j}", f"v{j + 1}") for j in range(11)}
    assert (result.edges["partial_correlation"] > 0).all()
    moved = hd.graphical(((data + 50) * units).iloc[::-1, ::-1], penalty=penalty).fit()
    from_matrix = hd.graphical(covariance=data.cov(ddof=0).iloc[::-1], nobs=300, penalty=penalty).fit()
    expected = result.precision
    np.testing.assert_allclose(moved.precision.iloc[::-1, ::-1] * np.outer(units, units), expected, atol=1e-6)
    np.testing.assert_allclose(from_matrix.precision, expected, atol=1e-6)


def test_no_penalty_gives_the_textbook_partial_correlations():
    data = chain(50, 4)
    result, others = hd.graphical(data).fit(0), np.column_stack([np.ones(50), data[["v1", "v3"]]])
    residuals = data[["v0", "v2"]] - others @ np.linalg.lstsq(others, data[["v0", "v2"]])[0]
    assert result.partial_correlations.loc["v0", "v2"] == pytest.approx(residuals.corr().iloc[0, 1])
    np.testing.assert_allclose(result.covariance, data.cov(ddof=0))


def test_the_path_starts_empty_and_scores_refits():
    data = chain()
    model = hd.graphical(data)
    path = model.fit_path()
    assert path.criteria["n_selected"].iloc[0] == 0 < path.criteria["n_selected"].iloc[1]
    np.testing.assert_allclose(path.at(path.lambdas[9]).precision, model.fit(path.lambdas[9]).precision, atol=1e-6)
    assert path.select().lam == model.fit().lam
    deviance = 300 * (12 + np.log(1 - np.diag(data.corr(), 1) ** 2).sum())  # a tree's refit has a closed form
    assert path.criteria["ebic"].min() == pytest.approx(deviance + 11 * (np.log(300) + 2 * np.log(66)))
    assert path.plot(Figure().subplots()).get_ylabel() == "partial correlation"
    assert len(path.select().plot(Figure().subplots()).collections[0].get_segments()) == 11
    assert "0 edges" in path.at(path.lambdas[0]).plot(Figure().subplots()).get_xlabel()


def test_the_result_is_a_record():
    check_record(hd.graphical(chain().rename(columns={"v3": "<b>&"})).fit(0.1), "precision", "<b>&")


@pytest.mark.parametrize("penalty", PENALTIES.values())
def test_an_unfinished_fit_says_so(penalty, monkeypatch):
    monkeypatch.setattr(solver, "MOST_SWEEPS", 1)
    monkeypatch.setattr(solver, "MOST_STEPS", 2)
    with pytest.warns(hd.ConvergenceWarning, match="KKT"):
        assert not hd.graphical(RETURNS, penalty=penalty).fit(0.02).converged


@pytest.mark.parametrize(
    ("arguments", "lam", "message"),
    [
        ({"covariance": [[1, 2], [2, 1]]}, 0.1, "semidefinite.*-1"),
        ({"covariance": [[1, 0.2], [0.3, 1]]}, 0.1, "symmetric"),
        ({"covariance": np.ones((2, 3))}, 0.1, "square"),
        ({"covariance": np.eye(3)}, None, "nobs"),
        ({"covariance": np.eye(3), "penalty": "slope"}, 0.1, "nobs"),
        ({"data": chain().assign(twin=-2 * chain()["v1"])}, None, "'v1' and 'twin' are perfectly"),
        ({"data": chain(8)}, 0, "singular"),
        ({"data": chain().assign(v2=0.1)}, 0.1, "no variance: 'v2'"),
        ({"data": chain().shift()}, 0.1, r"missing in 'v0' \(1\)"),
        ({"data": chain().assign(v2=np.inf)}, 0.1, "'v2' holds inf"),
        ({"data": chain().assign(id="a")}, 0.1, "'id' must be numeric"),
        ({"data": chain(), "covariance": np.eye(12)}, 0.1, "not both"),
        ({"data": chain(), "penalty": "scad"}, 0.1, "penalty must be"),
        ({"data": chain(), "penalty": hd.penalties.SLOPE(sequence=[2, 1])}, 0.1, "66 pairs"),
        ({"data": np.ones((3, 2001))}, 0.1, "limit is 2,000"),
        ({"data": chain()}, -1, "lam must be"),
    ],
)
def test_bad_input_is_refused(arguments, lam, message):
    with pytest.raises(ValueError, match=message):
        hd.graphical(**arguments).fit(lam)


def test_a_singular_covariance_in_single_precision():
    covariance = np.cov(np.random.default_rng(0).normal(size=(12, 8)))
    single, double = (hd.graphical(covariance=each, nobs=8).fit(0.1) for each in (covariance.astype("f4"), covariance))
    np.testing.assert_allclose(single.precision, double.precision, atol=1e-4)


def least_squares_pvalues(y, x, controls):
    """The model's and HC3's for the slope of x, by the textbook."""
    design = np.column_stack([x, np.ones(len(y)), controls])
    inverse, df = np.linalg.pinv(design), len(y) - design.shape[1]
    slope, residuals = inverse[0] @ y, y - design @ inverse @ y
    squares = (inverse[0] * residuals / (1 - np.diag(design @ inverse))) ** 2
    variances = [inverse[0] @ inverse[0] * (residuals @ residuals) / df, squares.sum()]
    return 2 * stats.t.sf(abs(slope) / np.sqrt(variances), [df, min(df, 3 * squares.sum() ** 2 / (squares @ squares))])


@pytest.mark.parametrize("n", [60, 29])
def test_each_pair_is_tested_from_both_ends(n):
    data = chain(n, 6) + np.random.default_rng(1).normal(size=(n, 1))
    Z, C, expected = stats.zscore(data.to_numpy()), data.corr().to_numpy(), np.zeros((6, 6, 2))
    for i, j in zip(*np.nonzero(1 - np.eye(6)), strict=True):
        rest = np.setdiff1d(range(6), [i, j])
        controls = Z[:, rest]
        if n < 30:  # a few variables, and the one principal component that stands out, of the others alone
            chosen = inference._forward_selection(C, n, i, (), without=j)
            controls = np.column_stack([Z[:, chosen], controls @ np.linalg.eigh(C)[1][rest, -1]])
        expected[i, j] = least_squares_pvalues(Z[:, i], Z[:, j], controls)
    expected = np.maximum(expected, expected.transpose(1, 0, 2))[np.triu_indices(6, 1)]
    for model, wanted in [
        (hd.graphical(data), expected.max(axis=1)),
        (hd.graphical(covariance=data.cov(), nobs=n), expected[:, 0]),
    ]:
        found = model.fit(1).fdr(0.9999).candidates.sort_values(["source", "target"])
        np.testing.assert_allclose(found["p-value"], wanted, rtol=1e-6)
        np.testing.assert_allclose(found["q-value"], stats.false_discovery_control(wanted), rtol=1e-6)


def test_discoveries_leave_out_an_edge_that_the_penalty_takes():
    """Two variables with the same two strong parents correlate more than either does with a parent."""
    X = np.random.default_rng(0).normal(size=(500, 4))
    X[:, 2:] += 2 * X[:, :2].sum(axis=1, keepdims=True)
    result = hd.graphical(X, penalty="lasso").fit()
    report = result.fdr(0.05)
    assert result.precision.loc["x2", "x3"] != 0
    assert set(report.discoveries) == {("x0", "x1"), ("x0", "x2"), ("x0", "x3"), ("x1", "x2"), ("x1", "x3")}
    exact = hd.graphical(X).fit(0).partial_correlations
    np.testing.assert_allclose(report.table["partial_correlation"], [exact.at[pair] for pair in report.discoveries])
    assert "x0 – x2" in report.as_text()
    assert len(report.plot(Figure().subplots()).collections[0].get_segments()) == 5


def test_pvalues_of_independent_variables_are_not_too_small_in_a_wide_table():
    covariances = [np.cov(np.random.default_rng(seed).normal(size=(60, 10))) for seed in range(25)]
    reports = [hd.graphical(covariance=each, nobs=10, penalty="lasso").fit(1).fdr(0.1) for each in covariances]
    assert sum(bool(report.discoveries) for report in reports) <= 5


def test_pvalues_do_not_depend_on_the_level():
    X = np.random.default_rng(0).normal(size=(60, 8))
    X[0, :2] = 12
    result = hd.graphical(X).fit(1)
    pd.testing.assert_frame_equal(result.fdr(1e-9).candidates, result.fdr(0.1).candidates)


def test_a_common_scale_makes_no_discoveries():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 30)) / np.sqrt(rng.chisquare(3, (80, 1)))
    assert hd.graphical(covariance=np.cov(X.T), nobs=80).fit(1).fdr().discoveries
    report = hd.graphical(X).fit(1).fdr()
    assert report.discoveries == []
    assert "Discoveries" in str(report)


def test_impossible_tests_are_refused():
    for model, q, message in [
        (hd.graphical(chain()), 1, "q must be"),
        (hd.graphical(covariance=np.eye(3)), 0.1, "nobs"),
        (hd.graphical(chain().eval("total = v1 + v5")), 0.1, "linear combination"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(1).fdr(q)
