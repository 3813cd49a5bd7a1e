from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import hdstats as hd


def positions(fit):
    return [int(name[1:]) for name in fit.selected]


def share_left(X, y, support):
    return sm.OLS(y, np.column_stack([np.ones(len(y)), X[:, list(support)]])).fit().ssr / np.sum((y - y.mean()) ** 2)


def ebic(X, y, support):
    (n, p), k = X.shape, len(support)
    return n * np.log(share_left(X, y, support)) + k * np.log(n * p**2)


def ebicr(X, y, support):
    """Gohain and Jansson (2023), but for a constant."""
    (n, p), k, share = X.shape, len(support), share_left(X, y, support)
    return n * np.log(share) + k * np.log(n / (2 * np.pi)) - (k + 2) * np.log(share) + 2 * k * np.log(p)


def masked(seed, n, p):
    """x0 and x1 matter, with opposite signs, and x2 stands in for their difference."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 2 * rng.normal(size=(n, 1))
    X[:, 2] = X[:, 0] - X[:, 1] + rng.normal(size=n) * 0.7
    return X, X[:, 0] - X[:, 1] + 0.7 * X[:, 3] + 0.4 * rng.normal(size=n)


@pytest.mark.parametrize("seed", range(4))
def test_a_tall_fit_is_the_best_of_all_subsets(seed):
    X, y = masked(seed, 60, 8)
    everything = [each for size in range(9) for each in combinations(range(8), size)]
    assert positions(hd.LM(y, X).fit()) == list(min(everything, key=lambda each: ebic(X, y, each)))


def test_on_real_columns_the_true_support_is_never_better_where_it_often_beats_the_path():
    X, ours, path = hd.datasets.load("khan").filter(regex=r"^G\d").to_numpy()[:50, :1000], 0, 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        truth = rng.choice(1000, 3, replace=False)
        mean = (X[:, truth] / X[:, truth].std(axis=0)) @ rng.choice([-1, 1], 3)
        y = mean + rng.normal(scale=0.6 * mean.std(), size=50)
        least = ebicr(X, y, truth) + 1e-6
        ours += ebicr(X, y, positions(hd.LM(y, X).fit())) > least
        path += ebicr(X, y, positions(hd.LM(y, X, penalty="scad").fit(select="ebicr"))) > least
    assert ours == 0
    assert path >= 3


def test_ebicr_along_a_path_is_the_published_criterion():
    X, y = masked(0, 40, 100)
    path = hd.LM(y, X, penalty="lasso").fit_path()
    scores = path.select("ebicr").tuning["score"].to_numpy()
    finite = np.flatnonzero(np.isfinite(scores))[::5]
    expected = np.array([ebicr(X, y, positions(path.at(path.lambdas[at]))) for at in finite])
    assert_allclose(scores[finite] - scores[0], expected - expected[0], atol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_coefficients_are_those_of_an_ordinary_fit(family):
    X, eta = masked(1, 80, 200)
    y = eta if family == "gaussian" else np.random.default_rng(0).poisson(np.exp(1 + eta / 3))
    fit = hd.GLM(y, X, family).fit()
    peer = sm.GLM(y, sm.add_constant(X[:, positions(fit)]), getattr(sm.families, family.title())()).fit()
    assert len(fit.selected) >= 2
    assert_allclose(fit.params[fit.params != 0], peer.params, rtol=1e-5)


def test_a_mixed_fit_sees_past_a_stand_in():
    X, eta = masked(2, 60, 200)
    groups, rng = np.arange(60).repeat(3), np.random.default_rng(0)
    y = eta[groups] + 0.5 * rng.normal(size=180)
    fit = hd.LMM(y, X[groups], groups).fit()
    peer = sm.MixedLM(y, sm.add_constant(X[groups][:, [0, 1, 3]]), groups).fit(reml=False)
    assert positions(fit) == [0, 1, 3]
    assert_allclose(fit.params[fit.params != 0], peer.fe_params, atol=1e-4)


def test_separated_classes_get_finite_coefficients():
    khan = hd.datasets.load("khan")
    fit = hd.GLM(khan["Y"] == 2, khan.filter(regex=r"^G\d"), "binomial").fit()
    assert 1 <= len(fit.selected) <= 3
    assert np.abs(fit.params).max() < 20


def test_few_rows_of_noise_are_not_interpolated():
    draws = (np.random.default_rng(seed).normal(size=(15, 301)) for seed in range(60))
    assert np.mean([len(hd.LM(each[:, 0], each[:, 1:]).fit().selected) for each in draws]) <= 0.3


@pytest.mark.parametrize("options", [{"lam": 0.3}, {"select": "cv"}])
def test_lam_and_cross_validation_are_scads(options):
    X, y = masked(3, 50, 80)
    assert_allclose(hd.LM(y, X).fit(**options).params, hd.LM(y, X, penalty="scad").fit(**options).params)


def test_bic_among_more_columns_than_rows_stays_on_the_path():
    X, y = masked(4, 60, 200)
    fit = hd.LM(y, X).fit(select="bic")
    assert (fit.chosen_by, fit.selected) == ("BIC, on the path", hd.LM(y, X, penalty="scad").fit(select="bic").selected)


@pytest.mark.parametrize("noise", [1e-4, 1e-5, 1e-6])
def test_the_search_ends_near_an_exact_fit(noise):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(40, 100))
        assert positions(hd.LM(3 * X[:, 0] - 2 * X[:, 2] + noise * rng.normal(size=40), X).fit()) == [0, 2]


def test_nothing_is_selected_where_screening_leaves_no_column():
    X = np.random.default_rng(0).normal(size=(30, 3000))
    assert hd.LM(np.ones(30), X).fit().selected == []
    assert hd.LM(X[:, 0], np.zeros_like(X)).fit().selected == []
