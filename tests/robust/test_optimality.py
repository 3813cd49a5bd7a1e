"""Robust fits against peers, linear programs, and optimality conditions recomputed in NumPy."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from support import quick, stored

import hdstats as hd

NORMS = {"huber": sm.robust.norms.HuberT(), "tukey": sm.robust.norms.TukeyBiweight()}
PSI = {**{name: norm.psi for name, norm in NORMS.items()}, "dpd": lambda u: u * np.exp(-0.3 * u**2 / 2)}


def real_data(name):
    if name == "stackloss":
        data = sm.datasets.stackloss.load_pandas()
        return data.endog, data.exog
    visits = hd.datasets.load("pbcseq")
    return np.log(visits["bili"]), visits[["age", "albumin", "ast", "protime"]]


@pytest.mark.parametrize("name", ["stackloss", "pbcseq"])
@pytest.mark.parametrize("loss", NORMS)
def test_ordinary_fits_equal_rlm(name, loss):
    y, X = real_data(name)
    ours = hd.LM(y, X, loss=loss, penalty=None).fit(use_t=False)
    theirs = sm.RLM(y, sm.add_constant(X), NORMS[loss]).fit(conv="coefs", tol=1e-13, maxiter=500)
    np.testing.assert_allclose(ours.params, theirs.params, rtol=1e-7)
    np.testing.assert_allclose(ours.cov_params(), theirs.cov_params(), rtol=1e-6)
    np.testing.assert_allclose(ours.pvalues, theirs.pvalues, atol=1e-7)
    assert ours.scale == pytest.approx(theirs.scale**2, rel=1e-7)


@pytest.mark.parametrize("peer", stored("quantreg"), ids=lambda peer: str(peer["q"]))
def test_ordinary_fits_equal_rq(peer):
    loss, weights = hd.losses.Quantile(peer["q"]), "stage" if peer["weighted"] else None
    result = hd.lm(peer["formula"], hd.datasets.load("pbcseq"), loss=loss, weights=weights, penalty=None).fit()
    np.testing.assert_allclose(result.params, peer["params"], rtol=1e-9)
    assert np.sum(np.abs(result.resid) < 1e-11) >= len(result.params)  # a vertex
    if not peer["weighted"]:
        assert result.llf == pytest.approx(peer["llf"], rel=1e-9)


@pytest.mark.parametrize("q", [0.1, 0.5])
def test_quantile_errors_are_the_asymptotic_ones(q):
    n, loss = 2000, hd.losses.Quantile(q)
    tables = np.random.default_rng(0).normal(size=(12, n, 3))
    errors = np.mean([hd.LM(2 * each[:, 0], each[:, 1:], loss=loss, penalty=None).fit().bse for each in tables], axis=0)
    np.testing.assert_allclose(errors, 2 * np.sqrt(q * (1 - q) / n) / stats.norm.pdf(stats.norm.ppf(q)), rtol=0.1)


@pytest.mark.parametrize("loss", ["quantile", "huber", "tukey"])
def test_a_response_of_mostly_ties_selects_no_noise(loss):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(100, 12)), np.where(rng.random(100) < 0.6, 0, rng.exponential(size=100))
    result = hd.LM(y, X, loss=loss).fit()
    assert result.selected == []
    assert result.outliers().sigma > 0.1


def test_a_small_sample_of_noise_selects_nothing():
    samples = (np.random.default_rng(seed).normal(size=(20, 101)) for seed in range(5))
    assert not any(hd.LM(table[:, 0], table[:, 1:], loss="tukey").fit().selected for table in samples)


def test_dpd_minimizes_the_divergence_in_coefficients_and_scale(spoiled):
    y, X, alpha = spoiled.y, sm.add_constant(spoiled.X[:, :3]), 0.5

    def divergence(point):
        sigma = np.exp(point[-1])
        integral = (2 * np.pi * sigma**2) ** (-alpha / 2) / np.sqrt(1 + alpha)
        return integral - (1 + 1 / alpha) * np.mean(stats.norm.pdf(y, X @ point[:-1], sigma) ** alpha)

    best = optimize.minimize(divergence, [0, *spoiled.beta[:3], 0], tol=1e-9).x
    result = hd.LM(y, X[:, 1:], loss=hd.losses.DPD(alpha), penalty=None).fit()
    np.testing.assert_allclose([*result.params, np.log(result.scale) / 2], best, atol=1e-5)


@pytest.mark.parametrize("penalty", ["lasso", "scad"])
@pytest.mark.parametrize("loss", PSI)
def test_kkt_conditions_along_a_weighted_path(spoiled, loss, penalty):
    X, w, offset = spoiled.X, spoiled.rng.uniform(0.5, 2, 60), spoiled.rng.normal(size=60)
    path = hd.LM(spoiled.y + offset, X, loss=loss, penalty=penalty, weights=w, offset=offset).fit().path
    centred = X - np.average(X, axis=0, weights=w)
    sds = np.sqrt(np.average(centred**2, axis=0, weights=w))
    for lam in path.lambdas[::4]:
        fit = path.at(lam)
        s, beta = fit.scale**0.5, fit.params.to_numpy()[1:] * sds
        pulls = s * np.sqrt(w) * PSI[loss](fit.resid.to_numpy() * np.sqrt(w) / s) / w.sum()
        gradient = pulls @ centred / sds
        slopes = lam if penalty == "lasso" else np.clip((3.7 * lam - np.abs(beta)) / 2.7, 0, lam)
        worst = np.where(beta == 0, np.abs(gradient) - lam, np.abs(gradient - slopes * np.sign(beta))).max()
        assert fit.converged
        assert max(worst, abs(pulls.sum())) <= min(fit.kkt_violation + 1e-10, 1e-3 * lam)


def lasso_excess(y, X, q, share):
    """How far a fit's objective is above the linear program's optimum, relative to that."""
    (n, p), sds = X.shape, X.std(axis=0)
    lam = share * np.sqrt(q * (1 - q))
    result = hd.LM(y, X, loss=hd.losses.Quantile(q), penalty="lasso").fit(lam)
    assert result.converged
    costs = np.concatenate([[0, 0], lam * sds, lam * sds, np.full(n, q / n), np.full(n, (1 - q) / n)])
    ones = np.ones((n, 1))
    best = optimize.linprog(costs, A_eq=np.hstack([ones, -ones, X, -X, np.eye(n), -np.eye(n)]), b_eq=y).fun
    errors = result.resid.to_numpy()
    return (np.mean(errors * (q - (errors < 0))) + lam * sds @ np.abs(result.params.to_numpy()[-p:])) / best - 1


@settings(quick, max_examples=15)
@given(st.integers(0, 10**6), st.floats(0.05, 0.95), st.floats(0.02, 0.5), st.sampled_from([5, 50]), st.booleans())
def test_quantile_lasso_reaches_the_linear_programs_optimum(seed, q, share, p, tied):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((30, p)) * rng.uniform(0.1, 10, p)
    y = X[:, 0] + rng.standard_t(3, 30)
    assert abs(lasso_excess(np.round(y) if tied else y, X, q, share)) < 1e-6


def test_a_non_convex_quantile_path_ends_once_it_passes_through_most_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 80))
    y = 2 * X[:, 0] + rng.standard_t(3, 40)
    path = hd.LM(y, X, loss="quantile").fit_path()
    assert path.stop_reason == "the fit passes through most of the rows"
    fitted_rows = [np.sum(np.abs(path.at(lam).resid) < 1e-4) for lam in path.lambdas[-2:]]
    assert fitted_rows[0] <= 20 < fitted_rows[1]


def test_a_quantile_fit_that_stops_early_says_so(spoiled, monkeypatch):
    model = hd.LM(spoiled.y, spoiled.X, loss="quantile", penalty="lasso")
    monkeypatch.setattr("hdstats.likelihoods.robust.quantile._ROUNDS", 1)
    with pytest.warns(hd.ConvergenceWarning):
        result = model.fit(0.05)
    assert not result.converged
    assert result.kkt_violation > 1e-5


def test_rank_fits_are_least_squares_on_ranks_and_predict_quantiles(spoiled):
    y, X = np.round(spoiled.y), spoiled.X[:, :3]
    ranks = (stats.rankdata(y) - 30.5) / 60
    result, plain = hd.LM(y, X, loss="rank", penalty=None).fit(), sm.OLS(ranks, sm.add_constant(X)).fit()
    np.testing.assert_allclose(result.params, plain.params, atol=1e-12)
    np.testing.assert_allclose(result.bse, np.maximum(plain.bse, plain.HC2_se))
    np.testing.assert_allclose(result.predict(X), np.interp(plain.fittedvalues, np.sort(ranks), np.sort(y)))
    np.testing.assert_allclose(hd.LM(np.exp(y / 10), X, loss="rank", penalty=None).fit().params, result.params)
