"""P-values on the data that chose the columns."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests
from support import Case

import hdstats as hd


def refit_of_about_five(model):
    path = model.fit().path
    return path.at(path.lambdas[np.argmax(path.criteria["n_selected"] >= 5)]).refit()


def test_few_candidates_are_tested_in_the_model_with_all():
    case = Case("gaussian", p=10, effect=0.4)
    refit = case.model(penalty="lasso").fit(0.05).refit()
    holm = multipletests(sm.OLS(case.y, sm.add_constant(case.X)).fit().pvalues[1:], method="holm")[1]
    assert_allclose(refit.pvalues[refit.selected], holm[[int(name[1:]) for name in refit.selected]], rtol=1e-6)


def test_noise_looks_significant_only_to_the_textbook():
    rng, nominal, adjusted = np.random.default_rng(0), 0, 0
    for _ in range(60):
        refit = refit_of_about_five(hd.LM(rng.normal(size=50), rng.normal(size=(50, 200)), penalty="lasso"))
        nominal += (refit.pvalues_nominal[refit.selected] < 0.05).any()
        adjusted += (refit.pvalues[refit.selected] < 0.05).any()
    assert nominal == 60
    assert adjusted <= 7  # 3 are expected, and a rate of 20% would pass once in 15 seeds


def test_null_genes_are_not_significant_in_a_trial():
    study = hd.simulate.trial(n_genes=150, effects=())
    refit = refit_of_about_five(hd.lmm(study.formula, study.data, unpenalized="treatment * time", penalty="lasso"))
    assert refit.pvalues_nominal[refit.selected].min() < 0.05 < refit.pvalues[refit.selected].min()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_real_effects_are_found_and_intervals_agree_with_pvalues(family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 150))
    eta = 1 + 0.6 * X[:, 0] - 0.6 * X[:, 1]
    y = rng.poisson(np.exp(eta)) if family == "poisson" else eta + 0.5 * rng.normal(size=120)
    refit = refit_of_about_five(hd.GLM(y, X, family, penalty="lasso"))
    pvalues, limits = refit.pvalues, refit.conf_int()
    assert list(pvalues.index[pvalues < 0.05]) == ["Intercept", "x0", "x1"]
    assert ((limits[0] > 0) | (limits[1] < 0)).equals(pvalues < 0.05)
    truth = [{"Intercept": 1, "x0": 0.6, "x1": -0.6}.get(name, 0) for name in limits.index]
    assert ((limits[0] < truth) & (limits[1] > truth))[1:].all()


def test_a_main_effect_keeps_its_meaning_when_its_interactions_are_not_selected():
    rng = np.random.default_rng(0)
    data = {"treated": np.arange(200) % 2, "age": rng.normal(60, 5, 200), "weight": rng.normal(80, 8, 200)}
    data["y"] = 2 * data["treated"] + rng.normal(size=200)
    refit = hd.lm("y ~ treated * (age + weight)", data, unpenalized="treated").fit().refit()
    assert refit.selected == []
    assert refit.pvalues["treated"] < 1e-6


def test_subjects_given_to_cross_validation_are_the_clusters_of_the_tests():
    groups, errors = np.repeat(np.arange(30), 5), 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(30, 100))[groups], rng.normal(size=30)[groups] + 0.3 * rng.normal(size=150)
        path = hd.LM(y, X, penalty="lasso", independent_rows=True).fit_path([0.2, 0.15])
        refit = path.select(hd.tuning.CrossValidation(3, groups=groups)).refit()
        errors += (refit.pvalues[refit.selected] < 0.05).any()
    assert errors <= 7


def test_the_family_wise_error_rate_holds_for_a_skewed_response():
    rng, errors = np.random.default_rng(0), 0
    for _ in range(200):
        refit = hd.GLM(rng.gamma(0.5, 1, 80), rng.normal(size=(80, 7)), "gamma", penalty="lasso").fit(0.1).refit()
        errors += (refit.pvalues[refit.selected] < 0.05).any()
    assert errors <= 17  # 10 are expected, and more than 17 once in 80 seeds
