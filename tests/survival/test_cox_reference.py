"""Cox models against stored answers of survival, coxme and glmnet."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from survival_support import cases, table

import hdstats as hd


@pytest.mark.parametrize("case", **cases("ordinary"))
def test_ordinary_fits_equal_survivals(case):
    data = table(case["data"])
    fit = hd.cox(case["formula"], data, ties=case["ties"], weights=case.get("weights"), penalty=None).fit()
    assert_allclose(fit.params, case["params"], rtol=1e-7)
    assert_allclose(fit.bse, case["bse"], rtol=1e-7)
    assert fit.llf == pytest.approx(case["llf"], abs=1e-7)
    assert_allclose(fit.resid[:20], case["martingale"], atol=1e-7)
    if "weights" not in case:
        assert (fit.aic, fit.bic) == pytest.approx((case["aic"], case["bic"]), abs=1e-6)
    for transform, statistics in case.get("zph", {}).items():
        assert_allclose(fit.test_proportional_hazards(transform)["chi2"], statistics, rtol=1e-5)
    for curve in case.get("curves", ()):
        row = data.iloc[[curve["row"]]]
        assert_allclose(fit.predict_survival(row, case["times"]).iloc[0], curve["survival"], rtol=1e-6)
        if "weights" not in case:
            intervals = fit.survival_intervals(row, case["times"])
            assert_allclose(intervals["std err"], curve["se"], rtol=1e-5)
            assert_allclose(intervals["lower"], curve["lower"], rtol=1e-5)


@pytest.mark.parametrize("case", **cases("frailty"))
def test_frailty_fits_equal_coxmes(case):
    fit = hd.cox(case["formula"], table(case["data"]), ties=case["ties"], penalty=None).fit()
    variances = np.sort(np.concatenate([np.diag(each) for each in fit.cov_re.values()]))
    assert fit.converged
    assert fit.llf == pytest.approx(case["llf"], abs=1e-6)
    assert_allclose(variances, case["variances"], rtol=1e-4)
    assert_allclose(fit.params, case["params"], atol=1e-5)
    assert_allclose(fit.bse, case["exact_bse"], rtol=1e-4)
    assert_allclose(fit.bse, case["bse"], rtol=1e-2)


@pytest.mark.parametrize("case", **cases("lasso"))
def test_lasso_paths_equal_glmnets(case):
    model = hd.cox(case["formula"], table(case["data"]), ties="breslow", penalty="lasso")
    assert model.fit_path().lambdas[0] == pytest.approx(case["top"], rel=1e-6)
    for lam, params in zip(case["lambdas"], case["params"], strict=True):
        assert_allclose(model.fit(lam, tol=1e-10).params, params, atol=1e-6)
