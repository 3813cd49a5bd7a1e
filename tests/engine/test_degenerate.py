"""Legitimate data at the edge of what can be fitted."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from support import KINDS, Case

import hdstats as hd


@pytest.mark.parametrize("select", ["ebic", "cp", "cv"])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "binomial"])
def test_constant_response(kind, select):
    result = Case(kind, n=40, p=6).model(y=np.full(40, 3.0)).fit(select=select)
    assert result.converged
    assert result.selected == []
    assert_allclose(result.fittedvalues, 3)
    assert result.summary().as_text()


@pytest.mark.parametrize("penalty", ["scad", "lasso", "ridge"])
@pytest.mark.parametrize("kind", KINDS)
def test_constant_columns_change_nothing(kind, penalty):
    case = Case(kind, p=6)
    padded = np.column_stack([case.X, np.zeros(120), np.full(120, 0.1)])
    result = case.model(X=padded, penalty=penalty).fit(lam=0.05)
    assert_allclose(result.params, [*case.model(penalty=penalty).fit(lam=0.05).params, 0, 0], atol=1e-4)
    assert not {"x6", "x7"} & set(result.selected)


@pytest.mark.parametrize("kind", KINDS)
def test_duplicated_columns_share_one_lasso_coefficient(kind):
    case = Case(kind, p=6)
    plain = case.model(penalty="lasso").fit(lam=0.03, tol=1e-8)
    result = case.model(X=np.column_stack([case.X, case.X[:, 0]]), penalty="lasso").fit(lam=0.03, tol=1e-8)
    assert result.params["x0"] + result.params["x6"] == pytest.approx(plain.params["x0"], abs=1e-5)
    assert_allclose(result.refit().fittedvalues, plain.refit().fittedvalues, atol=1e-4)


def test_an_aliased_column_has_no_test():
    case = Case("gaussian", p=3)
    result = case.model(X=np.column_stack([case.X, case.X[:, 0] - case.X[:, 1]]), penalty=None).fit()
    peer = sm.OLS(case.y, sm.add_constant(case.X)).fit()
    assert_allclose(result.params, [*peer.params, 0])
    assert_allclose(result.pvalues, [*peer.pvalues, np.nan], rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_a_column_that_is_constant_in_one_fold(kind):
    case = Case(kind, p=5)
    X = np.column_stack([case.X, np.arange(120) == 7])
    result = case.model(X=X, penalty="lasso").fit(select=hd.tuning.CrossValidation(3))
    assert np.isfinite(result.tuning["score"]).all()


@pytest.mark.parametrize("lam", [0.1, 0.5, 5])
def test_one_predictor_is_soft_thresholded(lam):
    case = Case("gaussian", p=1)
    x = case.X[:, 0]
    z = np.mean((x - x.mean()) / x.std() * case.y)
    result = case.model(penalty="lasso").fit(lam)
    assert result.params["x0"] == pytest.approx(np.sign(z) * max(abs(z) - lam, 0) / x.std())


@pytest.mark.parametrize("select", ["ebic", "cv"])
@pytest.mark.parametrize("kind", KINDS)
def test_no_penalized_column_gives_maximum_likelihood(kind, select):
    case = Case(kind, p=2)
    result = case.model(unpenalized=["x0", "x1"]).fit(select=select)
    assert result.selected == []
    assert_allclose(result.params, case.model(penalty=None).fit(reml=False).params, atol=1e-5)


def test_intercept_alone():
    data = pd.DataFrame({"y": [1.0, 2, 4, 9]})
    result = hd.lm("y ~ 1", data).fit()
    assert result.params.to_dict() == pytest.approx({"Intercept": 4})
    assert result.refit().bse["Intercept"] == pytest.approx(data["y"].sem())


@pytest.mark.parametrize("kind", KINDS)
def test_penalty_weight_zero_is_unpenalized_from_the_first_lambda(kind):
    case = Case(kind, p=8)
    first = case.model(penalty_weights={"x5": 0}).fit_path().params.iloc[0]
    alone = case.model(X=case.X[:, [5]], penalty=None).fit(reml=False)
    assert list(first.index[first != 0]) == ["Intercept", "x5"]
    assert_allclose(first[["Intercept", "x5"]], alone.params, atol=1e-5)


@pytest.mark.parametrize("penalty", ["scad", "lasso", "ridge"])
@pytest.mark.parametrize("kind", KINDS)
def test_lambda_zero_is_maximum_likelihood(kind, penalty):
    case = Case(kind, p=6)
    expected = case.model(penalty=None).fit(reml=False).params
    assert_allclose(case.model(penalty=penalty).fit(lam=0).params, expected, atol=1e-5)


def test_lambda_zero_with_an_unscaled_poisson_predictor():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(2e4, 2e5, 100), rng.normal(size=100)])
    y = rng.poisson(np.exp(1 + 4e-5 * X[:, 0]))
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit(tol=1e-12)
    for standardize in (True, False):
        assert_allclose(hd.GLM(y, X, "poisson", standardize=standardize).fit(lam=0).params, peer.params, rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_unpenalized_fits_need_more_rows_than_columns(kind):
    case = Case(kind, n=40, p=50)
    for call in (lambda: case.model().fit(lam=0), lambda: case.model().fit_path([1, 0]), case.model(penalty=None).fit):
        with pytest.raises(ValueError, match=r"40 rows and 51 coefficients"):
            call()


def test_a_response_without_noise():
    X = np.random.default_rng(0).normal(size=(50, 100))
    result = hd.LM(1 + 2 * X[:, 3] - X[:, 8], X).fit()
    assert result.selected == ["x3", "x8"]
    assert_allclose(result.params[["Intercept", "x3", "x8"]], [1, 2, -1], atol=1e-4)


def test_a_huge_effect_does_not_hide_a_modest_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 200))
    assert hd.LM(1000 * X[:, 0] + X[:, 1] + 0.5 * rng.normal(size=80), X).fit().selected == ["x0", "x1"]
