"""Agreement with the stored answers of R packages."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import stored, table

import hdstats as hd


def cases(name, key="fits"):
    return [pytest.param(fit, id=fit.get("name", str(k))) for k, fit in enumerate(stored(name)[key])]


def assert_close(ours, theirs, **tolerances):
    assert sorted(ours.index) == sorted(theirs)
    assert_allclose(ours[list(theirs)], list(theirs.values()), **tolerances)


@pytest.mark.parametrize("case", cases("glmnet"))
def test_glmnet(case):
    penalty = hd.penalties.ElasticNet(case["l1_ratio"]) if case["l1_ratio"] < 1 else "lasso"
    model = hd.glm(
        case["formula"],
        table(case["data"]),
        case["family"],
        link=case["link"],
        penalty=penalty,
        **case["keywords"],
    )
    expected = pd.DataFrame(case["params"])
    params = model.fit_path(case["lambdas"], tol=1e-10).params
    assert_allclose(params, expected[params.columns], atol=1e-5, rtol=0)
    assert_allclose(model.fit(case["lambdas"][-1], tol=1e-10).params, params.iloc[-1], atol=1e-7)
    assert model.fit_path().lambdas[0] == pytest.approx(case["lambda_max"], rel=1e-5)


@pytest.mark.parametrize("case", cases("glmnet", "cross_validation"))
def test_cv_glmnet(case):
    path = hd.glm(case["formula"], table(case["data"]), case["family"], penalty="lasso").fit_path(
        case["lambdas"], tol=1e-10
    )
    best = path.select(hd.tuning.CrossValidation(case["foldid"]))
    assert_allclose(best.tuning["score"], case["cvm"], rtol=1e-5)
    assert_allclose(best.tuning["std err"], case["cvsd"], rtol=1e-5)
    assert best.lam == pytest.approx(case["lambda_min"])
    assert path.select(hd.tuning.CrossValidation(case["foldid"], one_se=True)).lam == pytest.approx(case["lambda_1se"])


@pytest.mark.parametrize("case", cases("ncvreg"))
def test_ncvreg(case):
    model = hd.lm(stored("ncvreg")["formula"], table("simulated.csv"), penalty=case["penalty"])
    assert_close(model.fit(case["lam"], tol=1e-10).params, case["params"], atol=1e-5, rtol=0)


@pytest.mark.parametrize("case", cases("lmmlasso"))
def test_lmmlasso(case):
    result = hd.lmm(case["formula"], table("simulated.csv"), penalty="lasso", standardize=False).fit(case["lam"])
    assert_close(result.params, case["params"], atol=1e-3, rtol=0)
    assert_allclose(result.cov_re["subject"], case["cov_re"], atol=1e-3)
    assert result.scale == pytest.approx(case["scale"], abs=1e-3)
    assert result.llf == pytest.approx(case["llf"], abs=1e-3)


@pytest.mark.parametrize("case", cases("lme4"))
def test_lme4_and_lmertest(case):
    result = hd.lmm(case["formula"], table(case["data"]), penalty=None, **case["keywords"]).fit(reml=case["reml"])
    assert result.converged
    assert result.llf == pytest.approx(case["llf"], abs=1e-4)
    assert result.scale == pytest.approx(case["scale"], rel=1e-3)
    for name in ("params", "bse", "df", "pvalues"):
        assert_close(getattr(result, name), case[name], rtol=1e-3)
    covariance = np.array(case["cov_re"])
    assert_allclose(result.cov_re[case["group"]], covariance, rtol=1e-3, atol=1e-8)
    assert_allclose(result.random_effects[case["group"]].iloc[:5], case["random_effects"], rtol=1e-3, atol=1e-6)
    assert_allclose(result.fittedvalues[:8], case["fittedvalues"], rtol=1e-3)
    assert ("boundary" in result.summary().as_text()) == case["singular"]
    if not case["reml"]:
        assert (result.aic, result.bic) == pytest.approx((case["aic"], case["bic"]), abs=2e-4)


@pytest.mark.parametrize("case", cases("glm_nb"))
def test_glm_nb(case):
    data = table(case["data"])
    result = hd.glm(case["formula"], data, "negative_binomial", penalty=None).fit()
    assert_close(result.params, case["params"], rtol=1e-5)
    assert_close(result.bse, case["bse"], rtol=1e-5)
    assert (1 / result.alpha, result.llf, result.aic) == pytest.approx(
        (case["theta"], case["llf"], case["aic"]), rel=1e-5
    )
    assert_close(hd.glm(case["formula"], data, "negative_binomial").fit(lam=0).params, case["params"], rtol=1e-5)
