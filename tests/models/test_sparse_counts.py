"""Tiny means must not pass for overdispersion, nor hide it."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import hdstats as hd

FORMULA = "y ~ C(interval) + trt + age + edema + log(bili) + albumin + log(protime)"


@pytest.fixture(scope="module")
def patients():
    return hd.datasets.load("pbcseq").groupby("id", as_index=False).first().eval("died = status == 2")


@pytest.fixture(scope="module")
def intervals(patients):
    end, died = patients["futime"], patients["died"]
    cuts = [0, *end[died].quantile(np.arange(1, 10) / 10), np.inf]
    return pd.concat(
        [
            patients.assign(interval=k, days=np.minimum(end, stop) - start, y=1 * (died & (end <= stop)))[end > start]
            for k, (start, stop) in enumerate(pairwise(cuts))
        ],
        ignore_index=True,
    )


def test_deaths_by_interval_agree_with_coxs_model(patients, intervals):
    X = patients[["albumin", "trt", "age", "edema"]].join(np.log(patients[["bili", "protime"]]))
    cox = sm.PHReg(patients["futime"], X.astype(float), patients["died"]).fit()
    result = hd.glm(FORMULA, intervals, "poisson", exposure="days", penalty=None).fit()
    assert result.scale == 1
    assert result.bse["albumin"] == pytest.approx(cox.bse[0], rel=0.02)
    assert result.pvalues["albumin"] == pytest.approx(0.003, abs=5e-4)


@pytest.mark.parametrize("bars", ["", " + (1 | stage)"])
def test_criteria_and_selective_tests_are_the_textbooks(intervals, bars):
    fit = hd.glmm if bars else hd.glm
    default, textbook = (
        fit(FORMULA + bars, intervals, "poisson", exposure="days", unpenalized="C(interval)", overdispersion=o).fit()
        for o in (True, False)
    )
    assert default.ebic == textbook.ebic
    assert_allclose(default.debiased("albumin"), textbook.debiased("albumin"))


def test_a_few_larger_counts_change_little(intervals):
    data = intervals.copy()
    data.loc[data.index[data["y"] == 1][:3], "y"] = 2
    result = hd.glm(FORMULA, data, "poisson", exposure="days", penalty=None).fit()
    assert result.scale < 1.2
    assert result.pvalues["albumin"] < 0.01


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize("dispersion", [1, 3])
def test_the_dispersion_of_rare_events(family, dispersion):
    """Events come in bunches of `dispersion`, and one falls where almost none is expected."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=3000))
    y = dispersion * rng.poisson(np.exp(2 * x - 4) / dispersion)
    y[0] = 1
    response = y if family == "poisson" else np.column_stack([y, 1000 - y])
    assert hd.GLM(response, x[:, None], family, penalty=None).fit().scale == pytest.approx(dispersion, rel=0.2)


def test_the_unit_of_weights_does_not_sharpen_tests_of_rare_events():
    rng = np.random.default_rng(0)
    y, X = rng.random(500) < 0.05, rng.normal(size=(500, 1))
    plain, weighted = (hd.GLM(1 * y, X, "poisson", penalty=None, weights=np.full(500, w)).fit() for w in (1, 100))
    assert_allclose(weighted.bse, plain.bse, rtol=0.1)
