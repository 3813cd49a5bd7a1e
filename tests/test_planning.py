"""Power curves, against closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import hdstats as hd
from hdstats.planning import Plan

PILOT = hd.simulate.regression(60, 8, rho=0.8, n_signals=0).data.drop(columns="y")


def test_the_power_of_one_column_is_that_of_a_t_test():
    curves = hd.plan(PILOT[["x1"]], "effect", [0.35, 0, 0.15], signals=1, q=0.05, replicates=60)
    table, critical = curves.table, stats.t.isf(0.025, 58)
    assert list(table.index) == [0, 0.15, 0.35]
    exact = stats.nct.sf(critical, 58, table.index[1:] * np.sqrt(60))
    assert (np.abs(table["power"].iloc[1:] - exact) < 2.5 * table["power SE"].iloc[1:]).all()
    assert np.isnan(table["power"].iloc[0])
    assert 0 < table["FDR"].iloc[0] < 0.05 + 2.5 * table["FDR SE"].iloc[0]
    assert_allclose(curves.plot(Figure().subplots()).lines[1].get_ydata(), table["FDR"])
    assert pickle.loads(pickle.dumps(curves)).summary().as_latex() == curves.summary().as_latex()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_power_grows_with_the_effects_in_a_trial(family):
    sizes = [(0.05, -0.05), (1.0, -1.2)]
    table = hd.plan(hd.simulate.trial, "effects", sizes, n_genes=8, family=family, replicates=2).table
    assert list(table.index) == [0.05, 1.2]
    assert table["power"].iloc[0] < 0.5 <= table["power"].iloc[1]


def test_a_study_that_cannot_be_analysed_counts_as_failed():
    sizes = np.linspace(3, 40, 2)  # three subjects are fitted exactly by their arms
    table = hd.plan(hd.simulate.trial, "n_subjects", sizes, n_genes=10, replicates=2).table
    assert list(table["failed"]) == [1, 0]
    assert table["power"].iloc[0] == 0 < table["power"].iloc[1]


def test_needed_interpolates_after_the_last_shortfall():
    curves = Plan(0.1, 10, pd.DataFrame({"power": [0.2, 0.85, 0.7, 0.9]}, pd.Index([10, 20, 30, 50], name="n")))
    assert curves.needed(0.8) == pytest.approx(40)
    with pytest.raises(ValueError, match=r"already 0\.20"):
        curves.needed(0.1)
    with pytest.raises(ValueError, match=r"the power is 0\.90, short of 0\.95"):
        curves.needed(0.95)


def test_a_smaller_study_has_the_pilots_rows_and_a_larger_one_its_correlations():
    standardized = stats.zscore(PILOT.to_numpy())
    small = hd.simulate.from_design(PILOT, 20).data[PILOT.columns].to_numpy()
    assert (np.abs(small[:, None] - standardized).max(axis=2).min(axis=1) < 1e-12).all()
    assert len(np.unique(small, axis=0)) == 20
    large = hd.simulate.from_design(PILOT, 20000, signals=["x2", "x5"], effect=0.5)
    assert_allclose(large.data[PILOT.columns].cov(), PILOT.corr(), atol=0.08)
    fit = hd.lm(large.formula, large.data, penalty=None).fit()
    assert_allclose(fit.params, [0, 0, 0.5, 0, 0, -0.5, 0, 0, 0], atol=0.06)


@pytest.mark.parametrize("n", [12, 900])
def test_columns_keep_their_level(n):
    pilot = hd.simulate.genes_and_labs(3, 3).data.drop(columns=["y", "time", "treatment"])
    study = hd.simulate.from_design(pilot, n, groups="subject", subject_sd=2)
    counts = study.data.groupby("subject").nunique()
    assert len(counts) == n
    assert (counts.filter(like="gene") == 1).all(axis=None)
    assert (counts.filter(like="lab") == 3).all(axis=None)
    if n > 100:
        assert_allclose(study.data.filter(regex="gene|lab").std(), 1, atol=0.1)
        fit = hd.lmm(study.formula, study.data, penalty=None).fit()
        assert fit.cov_re["subject"].iloc[0, 0] == pytest.approx(4, rel=0.2)


@pytest.mark.parametrize(
    ("design", "vary", "values", "options", "message"),
    [
        (PILOT, "n", [], {}, "values must be a sequence"),
        (PILOT, "n", [30, 30], {}, "different sizes"),
        (PILOT, "n", [30], {"n": 40}, "not also given"),
        (PILOT, "n", [30], {"signals": ["x01"]}, "Did you mean"),
        (PILOT, "n", [30], {"signals": 9}, "only 8 columns"),
        (PILOT, "n", [30], {"penalty": None}, "needs a penalty"),
        (PILOT, "n", [30], {"penalty": "lesso"}, "No replicate could be analysed.*lesso"),
        (PILOT.assign(y=1.0), "n", [30], {}, "column 'y'"),
        (PILOT.assign(x1=np.nan), "n", [30], {}, "x1"),
    ],
)
def test_bad_input(design, vary, values, options, message):
    with pytest.raises(ValueError, match=message):
        hd.plan(design, vary, values, **options)
