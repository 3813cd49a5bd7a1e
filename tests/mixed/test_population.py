"""Means over random effects, against numerical integration."""

import numpy as np
import pytest
from mixed_support import model, multicentre
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import hdstats as hd

MEANS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "log": np.exp,
}


def averaged(link, eta, variances):
    eta, spread = np.asarray(eta), np.sqrt(variances)
    return integrate.quad_vec(lambda u: MEANS[link](eta + spread * u) * stats.norm.pdf(u), -12, 12, epsrel=1e-10)[0]


@pytest.mark.parametrize("link", MEANS)
def test_unseen_levels_are_averaged_over(link):
    family = "poisson" if link == "log" else "binomial"
    data = multicentre(family)
    result = model(data, "(time | patient) + (1 | batch)", family, "time + g1", link=link, penalty=None).fit()
    new = data.head(4).assign(time=[0, 0.4, 1, 4])
    Z = np.column_stack([np.ones(4), new["time"]])
    patient, batch = np.sum(Z @ result.cov_re["patient"].to_numpy() * Z, axis=1), result.cov_re["batch"].iloc[0, 0]
    mixed = new.assign(patient=[0, -1, 0, -1], batch=[0, 0, -1, -1])
    variances = patient * [0, 1, 0, 1] + batch * np.array([0, 0, 1, 1])
    assert_allclose(result.predict(mixed), averaged(link, result.predict(mixed, linear=True), variances), rtol=1e-7)

    bare = new[["time", "g1"]]
    eta = result.predict(bare, population=True, linear=True)
    assert_allclose(eta, bare @ result.params[1:] + result.params["Intercept"])
    assert_allclose(result.predict(bare, population=True), averaged(link, eta, patient + batch), rtol=1e-7)
    assert_allclose(result.predict(population=True), result.predict(data.assign(patient=-1, batch=-1)))
    assert_allclose(result.predict_interval(mixed, kind="mean")["mean"], result.predict(mixed))
    assert result.predict(bare.assign(time=np.nan), population=True).isna().all()


def test_the_populations_risk_is_the_observed_one():
    data = hd.datasets.load("toenail")
    result = hd.glmm("outcome ~ treatment * time + (1 | patientID)", data, penalty=None).fit()
    assert result.predict(population=True).mean() == pytest.approx(0.214, abs=0.01)


def test_arrays_take_random_slopes_from_their_fixed_twins():
    data = multicentre("binomial")
    Z, X = np.column_stack([np.ones(len(data)), data["time"]]), data[["g1", "time"]]
    expected = model(data, "(time | patient)", "binomial", "g1 + time", penalty=None).fit().predict(population=True)
    result = hd.GLMM(data["y"], X, data["patient"], Z, penalty=None).fit()
    for options in ({}, {"population": True}, {"exog_re": Z}):
        assert_allclose(result.predict(X, **options), expected, rtol=1e-5)
    with pytest.raises(ValueError, match="exog_re="):
        hd.GLMM(data["y"], X[["g1"]], data["patient"], Z, penalty=None).fit().predict(X[["g1"]])


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_interval_for_a_populations_mean_allows_for_the_variances_error(family):
    """The delta method, on the Hessian of a likelihood that is integrated on a grid."""
    rng, grid, link = np.random.default_rng(0), np.linspace(-7, 7, 281), "log" if family == "poisson" else "logit"
    means = MEANS[link](-2 + (1.5 if link == "log" else 3) * rng.normal(size=(400, 1))).repeat(4, axis=1)
    y = rng.poisson(means) if link == "log" else rng.binomial(1, means)
    data = {"y": y.ravel(), "g": np.arange(1600) // 4}
    result = hd.glmm("y ~ 1 + (1 | g)", data, family, penalty=None, overdispersion=False).fit()

    def llf(x):
        eta = x[0] + x[1] * grid
        logs = y.sum(axis=1)[:, None] * eta - 4 * (np.exp(eta) if link == "log" else np.logaddexp(0, eta))
        return special.logsumexp(logs - grid**2 / 2, axis=1).sum()

    x, moves = np.array([result.params.iloc[0], result.cov_re["g"].iloc[0, 0] ** 0.5]), 1e-3 * np.eye(2)
    hessian = [[llf(x + a + b) - llf(x + a - b) - llf(x - a + b) + llf(x - a - b) for a in moves] for b in moves]
    ahead, behind = (averaged(link, (x + sign * moves)[:, 0], (x + sign * moves)[:, 1] ** 2) for sign in (1, -1))
    slopes = (ahead - behind) / 2e-3
    error = np.sqrt(slopes @ np.linalg.solve(-np.array(hessian) / 4e-6, slopes))
    mean, lower, upper = result.predict_interval(alpha=0.9, kind="mean", population=True).iloc[0]
    assert lower < mean < upper
    assert (upper - lower) / 2 == pytest.approx(stats.norm.isf(0.45) * error, rel=5e-3)
