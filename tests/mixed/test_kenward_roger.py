"""Small-sample tests in linear mixed models, against lmerTest, pbkrtest and exact results."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from lmertest_support import ANSWERS, study
from mixed_support import loadings, multicentre, predictors
from numpy.testing import assert_allclose
from scipy import stats

import hdstats as hd

KR = "kenward-roger"


@pytest.mark.parametrize("ddf", ["satterthwaite", KR])
@pytest.mark.parametrize("name", ANSWERS["tests"])
def test_coefficients_and_terms_equal_lmertest(name, ddf):
    case = ANSWERS["tests"][name]
    fit, expected = hd.lmm(case["formula"], study(case["data"]), penalty=None).fit(ddf=ddf), case[ddf]
    assert_allclose(fit.bse.dropna(), expected["bse"], rtol=1e-4)
    assert_allclose(fit.df[fit.bse.notna()], expected["df"], rtol=2e-3)
    terms, theirs = fit.test_terms().to_numpy(), np.array(expected["terms"])
    assert_allclose(terms[:, :3], theirs[:, :3], rtol=2e-3)
    assert_allclose(np.log(terms[:, 3]), np.log(theirs[:, 3]), rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("covariance", ["unstructured", "identity"])
def test_weights_and_slopes_of_crossed_factors_equal_dense_algebra(covariance):
    data = multicentre(patients=3, visits=4).assign(w=lambda frame: 2 + 5 * frame.time)
    formula = "y ~ g0 + g1 + time + (1 | batch) + (time | centre) + (time | patient)"
    fit = hd.lmm(formula, data, penalty=None, weights="w", covariance=covariance).fit(ddf=KR)
    X, U, time = predictors(fit, data), loadings(fit, data), data.time.to_numpy()
    same = {name: np.equal.outer(*[data[name].to_numpy()] * 2) for name in ("batch", "centre", "patient")}
    cells = [1, np.outer(time, time), np.add.outer(time, time)]
    cells = cells if covariance == "unstructured" else [cells[0] + cells[1]]
    by_factor = [same[name] * cell for name in ("centre", "patient") for cell in cells]
    derivatives = np.array([np.diag(1 / data.w), same["batch"], *by_factor])
    inverse = np.linalg.inv(U @ U.T + fit.scale * derivatives[0])
    phi = np.linalg.inv(X.T @ inverse @ X)
    residual = inverse - inverse @ X @ phi @ X.T @ inverse
    W = 2 * np.linalg.inv(np.einsum("iab,jba->ij", residual @ derivatives, residual @ derivatives))
    moved = derivatives @ inverse @ X @ phi
    bias = np.einsum("ij,iap,jaq->pq", W, moved, residual @ moved)
    assert_allclose(fit.cov_params(), phi + 2 * bias, rtol=1e-5)


@pytest.mark.parametrize("subjects", [5, 7, 12])
def test_a_balanced_trial_has_the_exact_f_test(subjects):
    rng = np.random.default_rng(subjects)
    data = pd.DataFrame({"id": np.repeat(np.arange(subjects), 4)}).assign(arm=lambda frame: frame.id % 3)
    data["y"] = 3 * rng.normal(size=subjects)[data.id] + rng.normal(size=len(data))
    exact = stats.f_oneway(*(each.groupby("id").y.mean() for _, each in data.groupby("arm")))
    row = hd.lmm("y ~ C(arm) + (1 | id)", data, penalty=None).fit(ddf=KR).test_terms().iloc[0]
    assert_allclose(row, [exact.statistic, 2, subjects - 3, exact.pvalue], rtol=1e-5)


def test_repeated_rows_and_units_change_nothing():
    data = multicentre().assign(count=lambda frame: 1 + frame.index % 3)
    formula = "y ~ g0 + g1 + (time | patient) + (1 | batch)"
    counted = hd.lmm(formula, data, penalty=None, freq_weights="count").fit(ddf=KR)
    repeated = data.loc[data.index.repeat(data["count"])].assign(g1=lambda frame: 1e6 * (frame.g1 + 2000))
    other = hd.lmm(formula, repeated, penalty=None).fit(ddf=KR)
    assert_allclose(other.test_terms(), counted.test_terms(), rtol=1e-3)


def test_the_adjustment_reaches_contrasts_the_summary_and_a_saved_copy(tmp_path):
    case = ANSWERS["tests"]["crossed"]
    fit = hd.lmm(case["formula"], study("pbcseq"), penalty=None).fit(ddf="Kenward-Roger")
    fit.save(tmp_path / "fit.hdstats")
    for each in (fit, hd.load(tmp_path / "fit.hdstats")):
        assert_allclose(np.diag(each.cov_params()) ** 0.5, case[KR]["bse"], rtol=1e-4)
        assert_allclose(each.summary_frame()["df"], case[KR]["df"], rtol=1e-3)
        assert "Kenward" in str(each.summary())
        assert "Satterthwaite" not in str(each.summary())
    assert_allclose(fit.contrast("year")[["std err", "df"]].iloc[0], [fit.bse["year"], fit.df["year"]])


def test_memory_follows_the_rows_when_factors_are_crossed():
    rng, subject = np.random.default_rng(0), np.arange(12000) // 3
    data = pd.DataFrame({"id": subject, "batch": rng.integers(20, size=12000), "x": rng.normal(size=12000)})
    data["y"] = rng.normal(size=4000)[subject] + rng.normal(size=20)[data.batch] + rng.normal(size=12000)
    model = hd.lmm("y ~ x + (1 | id) + (1 | batch)", data, penalty=None)
    tracemalloc.start()
    model.fit(ddf=KR)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7  # a matrix of the subjects alone would take 1.3e8


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({}, {"ddf": "residual"}, "ddf must be"),
        ({}, {"reml": False}, "REML"),
        ({}, {"cluster": "patient"}, "ddf or cluster"),
        ({}, {"use_t": False}, "ddf or use_t"),
        ({"penalty": "lasso"}, {}, "penalty=None"),
        ({"family": "poisson"}, {}, "linear mixed"),
        ({"missing": "impute"}, {}, "imputed"),
    ],
)
def test_refusals(model, options, message):
    data = multicentre("poisson")
    if "missing" in model:
        data.loc[:5, "g1"] = np.nan
    model = hd.glmm("y ~ g0 + g1 + (1 | patient)", data, **{"family": "gaussian", "penalty": None} | model)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"ddf": KR} | options)
