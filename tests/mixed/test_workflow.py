"""Penalties, tuning, inference and output, on the models with a blocked factor."""

import pickle

import numpy as np
import pytest
from mixed_support import model, multicentre
from numpy.testing import assert_allclose

import hdstats as hd

MODELS = [
    ("gaussian", "(1 | centre/bed) + (1 | batch)"),
    ("binomial", "(1 | patient)"),
    ("poisson", "(1 | patient) + (1 | batch)"),
    ("negative_binomial", "(1 | patient)"),
]


def strong(family):
    return multicentre(family, seed=2, patients=12, visits=6)


@pytest.mark.parametrize(("family", "bars"), MODELS)
def test_the_default_analysis_finds_the_two_genes(family, bars):
    data = strong(family)
    result = model(data, bars, family, unpenalized="time").fit()
    refit, report = result.refit(), result.fdr()
    assert result.selected == ["g0", "g1"]
    assert {"g0", "g1"} <= set(report.discoveries)
    assert (refit.pvalues_nominal[result.selected] <= refit.pvalues[result.selected]).all()
    assert refit.pvalues["g1"] < 0.01
    assert refit.llf == pytest.approx(model(data, bars, family, "time + g0 + g1", penalty=None).fit().llf)
    for each in (result, refit):
        copy = pickle.loads(pickle.dumps(each))
        assert copy.summary().as_html() == each.summary().as_html()
        assert_allclose(copy.predict(data), each.fittedvalues)
    cohort = multicentre(family, seed=3)
    interval = result.refit(data=cohort).predict_interval(cohort.head(), kind="mean")
    assert (interval["lower"] < interval["mean"]).all()
    assert (interval["mean"] < interval["upper"]).all()


@pytest.mark.parametrize(("family", "bars"), MODELS[:3])
def test_row_order_units_and_repeats_change_nothing(family, bars):
    data = multicentre(family)
    repeats = np.random.default_rng(0).integers(1, 3, len(data))
    weighted = model(data, bars, family, freq_weights=repeats, penalty="lasso").fit(0.04, tol=1e-7)
    written = data.loc[data.index.repeat(repeats)].sample(frac=1, random_state=0).eval("g1 = 1000 * g1 + 50")
    plain = model(written, bars, family, penalty="lasso").fit(0.04, tol=1e-7)
    assert plain.llf == pytest.approx(weighted.llf)
    assert_allclose(plain.predict(data.eval("g1 = 1000 * g1 + 50")), weighted.fittedvalues, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("family", "bars"), MODELS[:2])
@pytest.mark.parametrize(
    "penalty", ["mcp", "elastic_net", "l0", "bridge", "sica", "adaptive_lasso", "relaxed_lasso", "group_scad", "slope"]
)
def test_every_penalty_selects_the_strong_gene(family, bars, penalty):
    result = model(strong(family), bars, family, penalty=penalty, unpenalized="time").fit()
    assert result.converged
    assert "g1" in result.selected
    assert len(result.selected) <= 4


@pytest.mark.parametrize(("family", "bars"), MODELS[:2])
def test_cross_validation_scores_new_subjects(family, bars):
    data, rule = strong(family), hd.tuning.CrossValidation(folds=3)
    result = model(data, bars, family, penalty="ridge").fit_path([100, 0.03]).select(rule)
    assert result.lam == 0.03
    assert 2 < result.df_model < 14


@pytest.mark.parametrize(("family", "bars"), MODELS[:2])
def test_splitting_finds_the_strong_gene(family, bars):
    result = model(strong(family), bars, family, "g0 + g1 + g2 + g3", penalty="lasso").fit(0.05)
    assert "g1" in result.fdr(method="split").discoveries


def test_gaps_are_imputed():
    data = strong("binomial")
    complete = model(data, "(1 | patient)", "binomial", "g0 + g1", penalty=None).fit()
    data.loc[::9, "g1"] = np.nan
    imputed = model(data, "(1 | patient)", "binomial", "g0 + g1", penalty=None, missing="impute").fit()
    assert imputed.nobs == complete.nobs
    assert abs(imputed.params["g1"] - complete.params["g1"]) < 1.5 * complete.bse["g1"]
