"""Type III tests, against statsmodels under sum contrasts. Mixed models are compared with lmerTest elsewhere."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from lmertest_support import study
from numpy.testing import assert_allclose

import hdstats as hd


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(240, 130))).add_prefix("g")
    frame = frame.assign(a=rng.choice(list("pqr"), 240, p=[0.5, 0.3, 0.2]), b=rng.choice(list("uv"), 240, p=[0.7, 0.3]))
    frame = frame.assign(c=rng.choice(list("klm"), 240), x=rng.normal(1, size=240))
    y = (frame.a == "q") * (2 * (frame.b == "v") - 1) + frame.g0 + rng.normal(size=240)
    return frame.assign(y=y, count=rng.poisson(np.exp(y / 4)))


def in_sum_contrasts(terms):
    return "".join(f"C({each}, Sum)" if each in "abc" else each for each in terms)


@pytest.mark.parametrize("terms", ["a * b", "a * b * c", "a * b * x", "a * b + b * c + c * x", "a + a:b", "x + x:a"])
def test_linear_models(data, terms):
    ours = hd.lm(f"y ~ {terms}", data, penalty=None).fit().test_terms()
    theirs = sm.stats.anova_lm(smf.ols(f"y ~ {in_sum_contrasts(terms)}", data).fit(), typ=3)
    theirs = theirs.loc[list(map(in_sum_contrasts, ours.index))]
    assert_allclose(ours[["F", "df", "p-value"]], theirs[["F", "df", "PR(>F)"]], rtol=1e-7)


def test_a_generalized_model(data):
    ours = hd.glm("count ~ a * b", data, "poisson", penalty=None, overdispersion=False).fit().test_terms()
    theirs = smf.glm(f"count ~ {in_sum_contrasts('a * b')}", data, family=sm.families.Poisson()).fit(tol=1e-12)
    assert_allclose(ours["p-value"], theirs.wald_test_terms(scalar=True).table["pvalue"][1:].astype(float), rtol=1e-5)


@pytest.mark.parametrize("name", ["uneven", "holes"])
@pytest.mark.parametrize("coding", ["contr.sum", "contr.poly", "contr.helmert", "contr.SAS"])
def test_the_coding_changes_nothing(name, coding):
    tables = [
        hd.lmm(f"angle ~ {terms} + (1 | recipe:replicate)", study(name), penalty=None).fit().test_terms()
        for terms in ("recipe * C(temp)", f"C(recipe, {coding}) * C(temp, {coding})")
    ]
    assert_allclose(*tables, rtol=1e-5)


def test_a_spline_is_averaged_over_a_factor(data):
    ours = hd.lm("y ~ b * poly(x, 2)", data, penalty=None).fit().test_terms().loc["poly(x, 2)"]
    theirs = smf.ols("y ~ C(b, Sum) * (x + I(x ** 2))", data).fit().f_test("x = 0, I(x ** 2) = 0")
    assert ours["F"] == pytest.approx(theirs.fvalue)


def test_an_aliased_term_has_no_test_and_leaves_the_others_theirs(data):
    table = hd.lm("y ~ a * b + x + twice", data.assign(twice=2 * data.x), penalty=None).fit().test_terms()
    assert_allclose(table.drop("twice"), hd.lm("y ~ a * b + x", data, penalty=None).fit().test_terms())
    assert np.isnan(table.at["twice", "F"])


def test_a_refit_averages_over_its_planned_interactions(data):
    refits = [
        hd.lm(f"y ~ {terms} + cols('g*')", data, unpenalized=terms).fit().refit()
        for terms in ("b * a", "b * C(a, contr.sum)")
    ]
    assert refits[0].test_terms().at["b", "F"] == pytest.approx(refits[1].tvalues["b[T.v]"] ** 2, rel=1e-6)
    assert refits[0].test_terms().at["b", "F"] > 5 * refits[0].tvalues["b[T.v]"] ** 2


def test_a_cohort_has_only_the_selected_columns_of_an_interaction(data):
    result = hd.lm("y ~ a * b + cols('g*')", data[:160], unpenalized="a + b").fit()
    refit = result.refit(data=data[160:])
    assert [name for name in refit.selected if ":" in name] == ["a[T.q]:b[T.v]"]
    averaged = refit.nominal.contrast({"b[T.v]": 1, "a[T.q]:b[T.v]": 1 / 3})["t"].iloc[0]
    assert refit.test_terms().at["b", "F"] == pytest.approx(averaged**2)
