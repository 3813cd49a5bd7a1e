"""Lambdas on and off the grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import KINDS, Case


@pytest.mark.parametrize("penalty", ["scad", "mcp"])
@pytest.mark.parametrize("kind", KINDS)
def test_one_nonconvex_lambda_lands_on_the_path(kind, penalty):
    model = Case(kind, p=150).model(penalty=penalty)
    path = model.fit_path()
    position = min(len(path) - 2, 30)
    assert_allclose(model.fit(path.lambdas[position]).params, path.params.iloc[position], atol=1e-3)


@pytest.mark.parametrize("penalty", ["lasso", "scad", "mcp"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_lambda_off_the_grid_is_solved(kind, penalty):
    case = Case(kind, p=10)
    path = case.model(penalty=penalty).fit_path(tol=1e-8)
    lam = np.sqrt(path.lambdas[14] * path.lambdas[15])
    result = path.at(lam)
    assert result.lam == lam
    assert case.violation(result) < 1e-6


@pytest.mark.parametrize("penalty", ["lasso", "elastic_net", "ridge"])
@pytest.mark.parametrize("kind", KINDS[:-1])
def test_warm_and_cold_starts_agree(kind, penalty):
    model = Case(kind, n=60, p=90).model(penalty=penalty)
    lambdas = np.geomspace(1, 0.05, 12)
    assert_allclose(model.fit(0.05, tol=1e-9).params, model.fit_path(lambdas, tol=1e-9).params.iloc[-1], atol=1e-5)


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_columns_that_stay_at_zero_could_have_been_left_out(kind):
    case = Case(kind, n=60, p=600)
    wide = case.model(penalty="lasso").fit(0.12, tol=1e-9)
    columns = [int(name[1:]) for name in wide.selected]
    narrow = case.model(X=case.X[:, columns], penalty="lasso").fit(0.12, tol=1e-9)
    assert case.violation(wide) < 1e-7
    assert_allclose(narrow.params, wide.params[["Intercept", *wide.selected]], atol=1e-5)


def test_every_given_lambda_is_solved_largest_first():
    case = Case("gaussian", n=30, p=60)
    path = case.model(penalty="lasso").fit_path([1e-4, 50, 0.3, 1e-3])
    assert_array_equal(path.lambdas, [50, 0.3, 1e-3, 1e-4])
    assert_array_equal(path.params.index, path.lambdas)
    assert_array_equal(path.criteria["n_selected"], (path.params.iloc[:, 1:] != 0).sum(axis=1))
    assert all(case.violation(path.at(lam)) <= 1e-3 * lam for lam in path.lambdas)


@pytest.mark.parametrize("kind", KINDS)
def test_selecting_on_a_path_equals_fitting(kind):
    model = Case(kind).model()
    assert_allclose(model.fit_path().select("bic").params, model.fit(select="bic").params)
