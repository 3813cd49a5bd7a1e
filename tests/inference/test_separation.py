"""Columns that separate a binary outcome, or the zeros of a count."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special
from support import quick

import hdstats as hd


def jeffreys_maximum(y, X):
    def loss(beta):
        eta = X @ beta
        information = X.T * (special.expit(eta) * special.expit(-eta)) @ X
        return np.logaddexp(0, eta).sum() - y @ eta - np.linalg.slogdet(information)[1] / 2

    return optimize.minimize(loss, np.zeros(X.shape[1]), method="Nelder-Mead", tol=1e-12).x


@pytest.mark.parametrize("penalty", ["scad", "lasso"])
def test_a_perfect_marker_gets_firths_estimate_and_is_discovered(penalty):
    X = np.random.default_rng(0).normal(size=(80, 200))
    y = 1.0 * (X[:, 5] > 0)
    result = hd.GLM(y, X, "binomial", penalty=penalty).fit()
    refit, expected = result.refit(), jeffreys_maximum(y, sm.add_constant(X[:, 5]))
    assert result.converged
    assert refit.converged
    assert result.selected == result.fdr().discoveries == ["x5"]
    assert_allclose(refit.params, expected, atol=1e-4)
    assert_allclose(refit.nominal.params, expected, atol=1e-4)
    assert refit.pvalues["x5"] < 1e-4
    assert 0 < refit.conf_int().loc["x5", 0] < expected[1]
    assert refit.llf == pytest.approx(sm.Logit(y, sm.add_constant(X[:, 5])).loglike(expected), abs=1e-4)
    if penalty == "scad":
        assert_allclose(result.params[["Intercept", "x5"]], expected, atol=1e-4)


@quick
@given(st.integers(1, 30), st.integers(1, 30), st.integers(3, 30))
def test_an_arm_without_events_gets_haldanes_odds_ratio(events, others, treated):
    """Firth's method adds a half to each cell of a 2 x 2 table."""
    y, arm = np.repeat([1, 0, 0], [events, others, treated]), np.repeat([0.0, 1.0], [events + others, treated])
    refit = hd.GLM(y, arm[:, None], "binomial", unpenalized=[0]).fit().refit()
    assert refit.params["x0"] == pytest.approx(
        np.log(0.5 / (treated + 0.5) * (others + 0.5) / (events + 0.5)), abs=1e-5
    )


def test_an_arm_without_counts_gets_half_a_count():
    y, arm = np.array([2, 3, 1, 2, 2, 0, 0, 0, 0, 0]), np.repeat([0.0, 1.0], 5)
    result = hd.GLM(y, arm[:, None], "poisson", unpenalized=[0]).fit()
    assert_allclose([result.params["x0"], result.refit().params["x0"]], np.log(0.5 / 10.5), atol=1e-5)


@pytest.mark.parametrize("tumour", [1, 2, 3, 4])
def test_every_tumour_type_has_a_converged_fit_and_finite_tests(tumour):
    khan = hd.datasets.load("khan")
    result = hd.GLM(khan["Y"] == tumour, khan.drop(columns="Y"), "binomial").fit()
    assert result.converged
    assert result.selected
    assert (result.refit().summary_frame().drop(columns="df", errors="ignore").abs() < 25).all(axis=None)


def test_separation_does_not_let_the_proxies_of_a_marker_pass():
    """One factor lies behind the marker and 150 other columns, and there are only five batches."""
    for seed in range(3):
        rng = np.random.default_rng(seed)
        factor, batch = rng.normal(size=57), np.arange(57) % 5
        X = np.column_stack([factor, factor[:, None] + 0.7 * rng.normal(size=(57, 150)), rng.normal(size=(57, 150))])
        result = hd.GLMM(factor > 0.3, X, batch, penalty="lasso").fit()
        assert "x0" in result.selected
        assert set(result.fdr(method="debiased").discoveries) <= {"x0"}


@pytest.mark.parametrize("link", ["probit", "cloglog"])
@pytest.mark.parametrize("seed", range(3))
def test_other_links_stay_finite(link, seed):
    X = np.random.default_rng(seed).normal(size=(120, 20))
    refit = hd.GLM(X[:, 0] > 0, X, "binomial", link=link).fit().refit()
    assert refit.converged
    assert refit.pvalues["x0"] < 1e-6


def test_imputations_that_separate_stay_finite():
    X = np.random.default_rng(0).normal(size=(120, 20))
    y = X[:, 0] > 0
    X[::9, 0] = np.nan
    refit = hd.GLM(y, X, "binomial", missing="impute").fit().refit()
    assert refit.converged
    assert refit.pvalues["x0"] < 0.05
