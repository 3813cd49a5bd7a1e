"""Ordinary fits and refits against statsmodels."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from support import STATSMODELS_FAMILIES, Case

import hdstats as hd

links = sm.families.links
EXTRAS = ["plain", "weights", "freq_weights", "offset"]


def extra(name, n):
    rng = np.random.default_rng(1)
    values = {
        "weights": rng.uniform(0.5, 2, n),
        "freq_weights": rng.integers(1, 4, n),
        "offset": 0.3 * rng.normal(size=n),
    }
    return {} if name == "plain" else {name: values[name]}


def peer_glm(y, X, family, weights=None, **keywords):
    return sm.GLM(y, sm.add_constant(X), family, var_weights=weights, **keywords).fit(tol=1e-13, maxiter=500)


def assert_same_tests(ours, pvalues, peer):
    assert_allclose(ours.params, peer.params, rtol=1e-5, atol=1e-7)
    assert_allclose(ours.bse, peer.bse, rtol=1e-5)
    assert_allclose(ours.zvalues, peer.tvalues, rtol=1e-4, atol=1e-6)
    assert_allclose(pvalues, peer.pvalues, rtol=1e-3)
    assert_allclose(ours.cov_params(), peer.cov_params(), rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("name", ["plain", "weights", "offset"])
def test_least_squares(name, intercept):
    case, keywords = Case("gaussian", n=40, p=5), extra(name, 40)
    X = sm.add_constant(case.X) if intercept else case.X
    peer = sm.WLS(case.y - keywords.get("offset", 0), X, keywords.get("weights", 1.0)).fit()
    ours = case.model(penalty=None, intercept=intercept, **keywords).fit()
    assert_same_tests(ours, ours.pvalues, peer)
    assert_allclose(ours.conf_int(0.1), peer.conf_int(0.1))
    assert_allclose(ours.resid, peer.resid, atol=1e-10)
    assert (ours.llf, ours.scale, ours.nobs) == pytest.approx((peer.llf, peer.scale, 40))
    assert ours.aic == pytest.approx(peer.aic + 2)  # statsmodels does not count the error variance


@pytest.mark.parametrize("name", EXTRAS)
@pytest.mark.parametrize("kind", STATSMODELS_FAMILIES)
def test_ordinary_glm(kind, name):
    case, keywords, family = Case(kind, p=5), extra(name, 120), STATSMODELS_FAMILIES[kind]
    ours = hd.GLM(case.y, case.X, family, penalty=None, overdispersion=False, **keywords).fit(use_t=False)
    peer = peer_glm(case.y, case.X, family, **keywords)
    assert_same_tests(ours, ours.pvalues, peer)
    assert_allclose(ours.conf_int(), peer.conf_int(), rtol=1e-4, atol=1e-6)
    assert_allclose(ours.fittedvalues, peer.fittedvalues, rtol=1e-5, atol=1e-8)
    assert ours.scale == pytest.approx(peer.scale, rel=1e-5)
    if kind in ("poisson", "negative_binomial") or (kind == "binomial" and name != "weights"):
        assert (ours.llf, ours.aic) == pytest.approx((peer.llf, peer.aic))


@pytest.mark.parametrize("name", EXTRAS)
@pytest.mark.parametrize("kind", STATSMODELS_FAMILIES)
def test_refit(kind, name):
    case, keywords, family = Case(kind, n=200, effect=1.5), extra(name, 200), STATSMODELS_FAMILIES[kind]
    result = hd.GLM(case.y, case.X, family, overdispersion=False, unpenalized=["x9"], **keywords).fit()
    columns = sorted([9] + [int(column[1:]) for column in result.selected])
    refit = result.refit()
    assert result.selected
    assert list(refit.params.index) == ["Intercept"] + [f"x{j}" for j in columns]
    assert_same_tests(refit.nominal, refit.pvalues_nominal, peer_glm(case.y, case.X[:, columns], family, **keywords))


@pytest.mark.parametrize(
    ("kind", "family", "link"),
    [
        ("binomial", sm.families.Binomial, links.Probit),
        ("binomial", sm.families.Binomial, links.CLogLog),
        ("poisson", sm.families.Poisson, links.Sqrt),
        ("poisson", sm.families.Poisson, links.Identity),
        ("gamma", sm.families.Gamma, links.InversePower),
        ("gamma", sm.families.Gamma, links.Identity),
        ("gamma", sm.families.Gaussian, links.Log),
    ],
)
def test_other_links(kind, family, link):
    case = Case(kind, p=3, effect=0.4)
    y = case.y if kind == "binomial" else case.y + 2
    with warnings.catch_warnings(action="ignore"):  # statsmodels warns of links that can leave the range
        family = family(link())
        peer = peer_glm(y, case.X, family)
    ours = hd.GLM(y, case.X, family, penalty=None, overdispersion=False).fit(use_t=False)
    assert_same_tests(ours, ours.pvalues, peer)


def test_successes_and_failures():
    rng = np.random.default_rng(0)
    X, trials = rng.normal(size=(50, 3)), rng.integers(1, 20, 50)
    successes = rng.binomial(trials, 1 / (1 + np.exp(-X[:, 0])))
    y = np.column_stack([successes, trials - successes])
    ours = hd.GLM(y, X, "binomial", penalty=None, overdispersion=False).fit()
    peer = peer_glm(y, X, sm.families.Binomial())
    assert_same_tests(ours, ours.pvalues, peer)
    assert ours.llf == pytest.approx(peer.llf)


def test_estimated_negative_binomial_dispersion():
    case = Case("negative_binomial", n=300, p=3)
    peer = sm.NegativeBinomial(case.y, sm.add_constant(case.X)).fit(disp=0, gtol=1e-7, maxiter=500)
    ours = hd.GLM(case.y, case.X, "negative_binomial", penalty=None).fit()
    assert_allclose([*ours.params, ours.alpha], peer.params, rtol=1e-4)
    assert ours.llf == pytest.approx(peer.llf)


def test_overdispersed_counts_have_at_least_quasi_poisson_errors():
    case = Case("negative_binomial", n=300, p=3)
    peer = sm.GLM(case.y, sm.add_constant(case.X), sm.families.Poisson()).fit(scale="X2", tol=1e-12)
    ours = hd.GLM(case.y, case.X, "poisson", penalty=None).fit()
    assert_allclose(ours.params, peer.params, rtol=1e-6)
    assert ours.scale == pytest.approx(peer.scale)
    assert (ours.bse >= 0.9999 * peer.bse).all()
    assert (ours.bse <= 2 * peer.bse).all()


@pytest.mark.parametrize("reml", [True, False])
def test_mixed_refit(reml):
    case = Case("mixed", n=160, p=12, effect=2)
    result = hd.LMM(case.y, case.X, case.groups).fit()
    refit, columns = result.refit(reml=reml), [int(name[1:]) for name in result.selected]
    peer = sm.MixedLM(case.y, sm.add_constant(case.X[:, columns]), case.groups).fit(reml=reml, gtol=1e-7)
    assert_allclose(refit.nominal.params, peer.fe_params, rtol=1e-4)
    assert_allclose(refit.nominal.bse, peer.bse_fe, rtol=0.02)  # statsmodels inverts the joint observed information
    assert_allclose(refit.cov_re["group"], peer.cov_re, rtol=1e-3)
    assert_allclose(refit.fittedvalues, peer.fittedvalues, atol=1e-3)
    assert (refit.llf, refit.scale) == pytest.approx((peer.llf, peer.scale), abs=1e-4)
