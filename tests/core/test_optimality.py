"""Every solution meets its optimality conditions, recomputed here without the solver."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from support import KINDS, Case, quick

import hdstats as hd

PENALTIES = ["lasso", "ridge", "elastic_net", "scad", "mcp"]


def lasso_top(case, **options):
    return case.model(penalty="lasso", **options).fit_path().lambdas[0]


@pytest.mark.parametrize("p", [20, 400])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("kind", KINDS)
def test_default_path_carries_its_certificate(kind, penalty, p):
    case = Case(kind, n=80, p=p)
    path, top = case.model(penalty=penalty).fit_path(), lasso_top(case)
    assert len(path) > 10
    for lam in path.lambdas[:-1:7]:
        result = path.at(lam)
        violation = case.violation(result)
        assert result.converged
        assert violation <= min(1e-5 * top, 1e-3 * lam) * 1.01
        assert violation <= result.kkt_violation + 1e-8 * top


@quick
@given(
    kind=st.sampled_from(KINDS),
    penalty=st.sampled_from(PENALTIES),
    standardize=st.booleans(),
    p=st.integers(3, 150),
    seed=st.integers(0, 1000),
    fraction=st.floats(0.55, 1.1),
)
def test_weighted_problems(kind, penalty, standardize, p, seed, fraction):
    case, rng = Case(kind, n=100, p=p, seed=seed), np.random.default_rng(seed)
    weights, penalty_weights = rng.uniform(0.5, 4, 100), rng.uniform(0.7, 2, p) * (np.arange(p) != 2)
    options = {"weights": weights, "penalty_weights": penalty_weights, "standardize": standardize}
    top = lasso_top(case, **options)
    result = case.model(penalty=penalty, **options).fit(fraction * top, tol=1e-8)
    assert case.violation(result, weights, penalty_weights, standardize) <= 2e-8 * top


@pytest.mark.parametrize("penalty", ["lasso", "elastic_net", "scad", "mcp"])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_path_starts_at_the_last_empty_model(kind, penalty, standardize):
    case = Case(kind)
    model = case.model(X=case.X / 10, penalty=penalty, standardize=standardize, unpenalized=["x5"])
    path = model.fit_path()
    assert path.at(path.lambdas[0]).selected == []
    assert path.params["x5"].iloc[0] != 0
    assert np.count_nonzero(path.params.iloc[1]) > 2


@pytest.mark.parametrize("covariance", ["unstructured", "diagonal", "identity"])
def test_variances_maximize_the_likelihood_given_the_coefficients(covariance):
    case = Case("mixed", p=60)
    result = case.model(covariance=covariance).fit(0.2)
    errors = case.y - result.predict(population=True)
    roots = {
        "unstructured": lambda v: np.array([[v[1], 0], [v[2], v[3]]]),
        "diagonal": lambda v: np.diag(v[1:3]),
        "identity": lambda v: v[1] * np.eye(2),
    }

    def cov_re(values):
        return roots[covariance](values) @ roots[covariance](values).T

    def minus_llf(values):
        between = (case.groups[:, None] == case.groups) * (case.Z @ cov_re(values) @ case.Z.T)
        return -stats.multivariate_normal(cov=between + values[0] ** 2 * np.eye(len(errors))).logpdf(errors)

    best = optimize.minimize(minus_llf, [1, 1, 0.5, 1], tol=1e-7)
    assert result.llf == pytest.approx(-best.fun, abs=1e-6)
    assert_allclose(result.cov_re["group"], cov_re(best.x), atol=1e-3)


@pytest.mark.parametrize("p", [10, 1500])
def test_ridge_has_its_closed_form(p):
    case = Case("gaussian", n=60, p=p)
    X = stats.zscore(case.X)
    result = hd.LM(case.y, X, penalty="ridge").fit(0.3, tol=1e-10)
    inverse = np.linalg.inv(X @ X.T + 60 * 0.3 * np.eye(60))
    assert_allclose(result.params[1:], X.T @ inverse @ (case.y - case.y.mean()), atol=1e-9)
    assert result.df_model == pytest.approx(1 + np.trace(X @ X.T @ inverse))


def test_elastic_net_with_far_more_active_columns_than_rows():
    case = Case("gaussian", n=40, p=1200)
    result = case.model(penalty=hd.penalties.ElasticNet(0.003)).fit(1.0, tol=1e-8)
    assert len(result.selected) > 400
    assert case.violation(result) < 1e-7


@pytest.mark.parametrize("penalty", ["lasso", "scad", "mcp"])
def test_nearly_collinear_columns_up_to_saturation(penalty):
    case = Case("gaussian", n=50, p=200)
    case.X = 0.03 * case.X + case.X[:, :1]
    top = lasso_top(case)
    result = case.model(penalty=penalty).fit(1e-4 * top)
    assert result.converged
    assert case.violation(result) <= 1.01e-7 * top
    assert 30 < len(result.selected) < 50
