"""Gamma responses and risk ratios in mixed models."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import stored, table

import hdstats as hd

GRID = np.linspace(-7, 7, 1401)
MASSES = stats.norm.pdf(GRID) / stats.norm.pdf(GRID).sum()


def visits(family, base=0.3, seed=0, subjects=40, p=6):
    rng = np.random.default_rng(seed)
    subject = np.arange(subjects).repeat(5)
    X = rng.normal(size=(len(subject), p))
    mean = base * np.exp(X[:, :2] @ [0.6, -0.6] + 0.5 * rng.normal(size=subjects)[subject])
    y = rng.gamma(2, mean / 2) if family == "gamma" else 1.0 * (rng.uniform(size=len(mean)) < mean)
    return pd.DataFrame(X).add_prefix("x").assign(y=y, subject=subject, w=rng.uniform(0.5, 2, len(y)))


def fit(data, family, fixed="x0 + x1", **options):
    return hd.glmm(f"y ~ {fixed} + (1 | subject)", data, family, link="log", **{"penalty": None} | options).fit()


def integral(data, params, sd, dispersion=None):
    """The log-likelihood, by a sum over a fine grid of each subject's effect."""
    eta = params[0] + data[["x0", "x1"]].to_numpy() @ params[1:]
    mu, y = np.exp(eta[:, None] + sd * GRID), data[["y"]].to_numpy()
    if dispersion is None:
        risks = (1 + mu**-20.0) ** (-1 / 20)
        logs = np.log(np.maximum(np.where(y, risks, 1 - risks), 1e-300))
    else:
        shape = data[["w"]].to_numpy() / dispersion
        logs = stats.gamma.logpdf(y, shape, scale=mu / shape)
    return special.logsumexp(logs.reshape(-1, 5, len(GRID)).sum(axis=1), 1, MASSES).sum()


@pytest.mark.parametrize("peer", stored("log_links")["fits"], ids=lambda peer: peer["formula"])
def test_laplaces_fit_is_that_of_glmmtmb_or_glmer(peer):
    data = table("pbcseq" if peer["data"] == "pbcseq" else f"{peer['data']}.csv")
    data = data.assign(year=data["day"] / 365, period=data["day"] // 365) if "day" in data else data
    options = {"link": "log", "penalty": None, "quadrature": 1, "overdispersion": False}
    result = hd.glmm(peer["formula"], data, peer["family"], **options).fit()
    assert result.llf == pytest.approx(peer["llf"], abs=1e-5)
    assert result.scale == pytest.approx(peer["scale"], rel=1e-4)
    assert_allclose(result.params, peer["params"], atol=5e-5)
    assert_allclose(result.bse, peer["bse"], rtol=1e-4)
    for factor, covariance in peer["cov_re"].items():
        assert_allclose(result.cov_re[factor], covariance, rtol=2e-3, atol=1e-9)


def test_a_weighted_gamma_fit_maximizes_the_integral():
    data = visits("gamma")
    result = fit(data, "gamma", weights="w")
    x = np.array([*result.params, result.cov_re["subject"].iloc[0, 0] ** 0.5, result.scale])
    assert result.llf == pytest.approx(integral(data, x[:3], *x[3:]), abs=2e-3)
    assert_allclose(optimize.approx_fprime(x, lambda x: integral(data, x[:3], *x[3:]), 1e-6), 0, atol=0.02)
    assert result.aic == pytest.approx(2 * 5 - 2 * result.llf)


def test_a_gamma_fit_does_not_depend_on_the_units_of_the_response_or_the_weights():
    data = visits("gamma")
    first, second = (fit(each, "gamma", weights="w") for each in (data, data.eval("y = y * 1e6").eval("w = w * 1e3")))
    assert_allclose(second.params - first.params, [np.log(1e6), 0, 0], atol=1e-5)
    assert_allclose([*second.bse, second.scale, second.icc], [*first.bse, 1e3 * first.scale, first.icc], rtol=1e-4)


def test_a_gamma_models_shares_and_intervals():
    data = visits("gamma", subjects=200)
    result = fit(data, "gamma")
    variance, limits = result.cov_re["subject"].iloc[0, 0], result.variance_intervals()
    assert result.icc == pytest.approx(variance / (variance + stats.loggamma.var(1 / result.scale)))
    assert limits.loc["Residual: CV"].iloc[1] < 0.5**0.5 < limits.loc["Residual: CV"].iloc[2]
    new = visits("gamma", seed=1, subjects=200)
    intervals = result.predict_interval(new, 0.2, population=True)
    assert new["y"].between(intervals["lower"], intervals["upper"]).mean() == pytest.approx(0.8, abs=0.04)


def test_a_penalized_gamma_fit_is_stationary_on_the_scale_of_the_glm():
    data, names = visits("gamma"), [f"x{j}" for j in range(6)]
    model = hd.glmm("y ~ cols('x*') + (1 | subject)", data, "gamma", penalty="lasso", standardize=False)
    result = model.fit(0.1, tol=1e-7)
    ratios = (data["y"] / result.predict()).to_numpy().reshape(-1, 5)
    # Laplace's value over a random intercept: the conditional score, less the slope of half the log determinant.
    relative = result.cov_re["subject"].iloc[0, 0] / result.scale
    growth = 1 + relative * ratios.sum(axis=1, keepdims=True)
    residuals = ratios - 1 + result.scale * relative * ratios / (2 * growth**2)
    gradient, beta = residuals.ravel() @ data[names] / len(data), result.params[names]
    assert result.selected[:2] == ["x0", "x1"]
    assert_allclose(gradient[beta != 0], 0.1 * np.sign(beta[beta != 0]), atol=1e-5)
    assert gradient.abs().max() < 0.1 + 1e-5


def test_risks_that_would_pass_1_are_capped(tmp_path):
    data = visits("binomial", base=0.45)
    result = fit(data, "binomial")
    sd = result.cov_re["subject"].iloc[0, 0] ** 0.5
    assert result.converged
    assert result.llf == pytest.approx(integral(data, result.params.to_numpy(), sd), abs=0.01)
    assert "The model caps a risk at 1" in " ".join(str(result.summary()).split())
    assert result.ratios().columns[0] == "risk ratio"
    eta = result.predict(population=True, linear=True).to_numpy()
    result.save(tmp_path / "fit.hdstats")
    expected = np.minimum(np.exp(eta[:, None] + sd * GRID), 1) @ MASSES
    assert_allclose(hd.load(tmp_path / "fit.hdstats").predict(data, population=True), expected, atol=1e-5)
    assert result.predict().max() == 1


def test_laplaces_approximation_fails_aloud_near_the_cap():
    with pytest.warns(hd.ConvergenceWarning, match="risk is above 0.9"):
        result = fit(visits("binomial", base=0.45), "binomial", quadrature=1)
    assert result.bse.isna().all()


def test_counts_of_trials_have_adjusted_tests_near_the_cap():
    rng, data = np.random.default_rng(0), visits("binomial", p=3)
    risks = np.minimum(0.5 * np.exp(0.3 * data["x0"] + 0.3 * rng.normal(size=40).repeat(5)), 1)
    data["y"] = rng.binomial(10, risks)
    refit = hd.glmm("cbind(y, 10 - y) ~ cols('x*') + (1 | subject)", data, link="log").fit().refit()
    assert refit.params["x0"] == pytest.approx(0.3, abs=0.05)
    assert refit.pvalues["x0"] < 1e-4


@pytest.mark.parametrize("family", ["gamma", "binomial"])
def test_the_workflow_finds_the_signals(family):
    model = hd.glmm("y ~ cols('x*') + (1 | subject)", visits(family, subjects=60), family, link="log")
    result = model.fit()
    assert result.selected == sorted(result.fdr().discoveries) == ["x0", "x1"]
    assert_allclose(result.refit().params[1:], [0.6, -0.6], atol=0.2)
    assert model.validate(folds=2).predictions.notna().all(axis=None)
    if family == "gamma":
        assert {"x0", "x1"} <= set(model.fit(select=hd.tuning.CrossValidation(3)).selected)
