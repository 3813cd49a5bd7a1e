"""Predictions against sums written out by hand."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from support import STATSMODELS_FAMILIES, Case

import hdstats as hd


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b", "noise"], index=rng.permutation(120) + 500)
    subject = np.repeat(np.arange(24), 5)
    data = data.assign(id=[f"s{k}" for k in subject], t=np.tile(np.arange(5.0), 24), arm=np.tile(["u", "v"], 60))
    random = rng.normal(size=24)[subject] + 0.5 * rng.normal(size=24)[subject] * data["t"]
    return data.assign(y=2 * data["a"] - data["b"] + (data["arm"] == "v") + random + 0.4 * rng.normal(size=120))


@pytest.fixture(scope="module", params=["penalized", "refit"])
def result(request, visits):
    result = hd.lmm("y ~ t + arm + scale(a) + b + noise + (t | id)", visits).fit()
    assert result.selected == ["arm[T.v]", "scale(a)", "b"]
    return result if request.param == "penalized" else result.refit()


def fixed_part(result, visits):
    beta, a = getattr(result, "nominal", result).params, (visits["a"] - visits["a"].mean()) / visits["a"].std()
    within = beta["t"] * visits["t"] + beta["scale(a)"] * a + beta["b"] * visits["b"]
    return beta["Intercept"] + beta["arm[T.v]"] * (visits["arm"] == "v") + within


def test_known_subjects_get_their_conditional_means(result, visits):
    Z, ids, fixed = sm.add_constant(visits["t"].to_numpy()), visits["id"].to_numpy(), fixed_part(result, visits)
    between = (ids[:, None] == ids) * (Z @ result.cov_re["id"].to_numpy() @ Z.T)
    random = between @ np.linalg.solve(between + result.scale * np.eye(120), visits["y"] - fixed)
    assert_allclose(np.sum(Z * result.random_effects["id"].loc[ids].to_numpy(), axis=1), random, atol=1e-8)
    for values in (result.fittedvalues, result.predict(), result.predict(visits), visits["y"] - result.resid):
        assert_allclose(values, fixed + random, atol=1e-8)
        assert values.index.equals(visits.index)


def test_population_predictions(result, visits):
    expected = fixed_part(result, visits)
    assert_allclose(result.predict(population=True), expected)
    assert_allclose(result.predict(visits, population=True), expected)
    assert_allclose(result.predict(visits.drop(columns="id"), population=True), expected)


def test_new_subjects_among_known_ones(result, visits):
    new = visits["id"] == "s3"
    expected = result.fittedvalues.mask(new, fixed_part(result, visits))
    assert_allclose(result.predict(visits.assign(id=visits["id"].mask(new, "unseen"))), expected)


def test_one_row_and_shuffled_rows_and_columns(result, visits):
    for rows in (visits.iloc[[17]], visits.sample(frac=1, random_state=0).iloc[:, ::-1]):
        pd.testing.assert_series_equal(result.predict(rows), result.fittedvalues[rows.index])


def test_only_columns_in_use_are_read(result, visits):
    assert_allclose(result.predict(visits.drop(columns=["y", "noise"])), result.fittedvalues)
    gaps = visits.assign(noise=np.nan, b=visits["b"].mask(visits["t"] == 2))
    assert_allclose(result.predict(gaps), result.fittedvalues.mask(visits["t"] == 2))


def test_predicting_changes_nothing(result, visits):
    before = result.fittedvalues
    result.predict()
    result.predict(visits)
    assert result.fittedvalues.equals(before)


@pytest.mark.parametrize("kind", STATSMODELS_FAMILIES)
def test_means_and_linear_predictors_with_an_offset(kind):
    case, offset = Case(kind, p=6), np.linspace(-0.3, 0.3, 120)
    result = case.model(offset=offset, penalty="lasso").fit(0.03)
    eta = sm.add_constant(case.X) @ result.params + offset
    assert_allclose(result.predict(case.X[:5], offset=offset[:5], linear=True), eta[:5])
    assert_allclose(result.predict(case.X, offset=offset), STATSMODELS_FAMILIES[kind].link.inverse(eta))
    with pytest.raises((ValueError, TypeError), match="offset"):
        result.predict(case.X)


def test_a_mixed_model_from_arrays():
    case = Case("mixed", p=6)
    result = case.model().fit()
    assert_allclose(result.predict(case.X[:3], groups=case.groups[:3], exog_re=case.Z[:3]), result.fittedvalues[:3])
    assert_allclose(result.predict(case.X, population=True), sm.add_constant(case.X) @ result.params)
