"""Tests on data that took no part in the selection."""

import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests
from support import STATSMODELS_FAMILIES, Case

import hdstats as hd


def halves(kind):
    case = Case(kind, n=240, p=12, effect=1.5)
    data = pd.DataFrame(case.X).add_prefix("x").assign(y=case.y, g=case.groups)
    return data[data["g"] < 30], data[data["g"] >= 30]


@pytest.mark.parametrize("kind", ["gaussian", "binomial", "gamma"])
def test_one_fit_with_holms_correction(kind):
    training, cohort = halves(kind)
    family = STATSMODELS_FAMILIES[kind]
    result = hd.glm("y ~ cols('x*')", training, family, unpenalized="x11", penalty="lasso").fit(0.06)
    refit, selected = result.refit(data=cohort), result.selected
    peer = smf.glm(f"y ~ {' + '.join(selected)} + x11", cohort, family=family).fit(use_t=kind != "binomial", tol=1e-13)
    expected = peer.pvalues.copy()
    expected[selected] = multipletests(expected[selected], method="holm")[1]
    assert len(selected) > 2
    assert (refit.nobs, refit.selected) == (len(cohort), selected)
    assert_allclose(refit.params, peer.params, atol=1e-6)
    assert_allclose(refit.pvalues, expected, rtol=1e-3)
    assert_allclose(refit.conf_int().loc[selected], peer.conf_int(0.05 / len(selected)).loc[selected], atol=1e-5)
    assert_allclose(refit.predict(training), peer.predict(training), atol=1e-5)


def test_a_mixed_cohort_needs_only_the_selected_columns():
    training, cohort = halves("mixed")
    result = hd.lmm("y ~ cols('x*') + (1 | g)", training).fit()
    refit = result.refit(cohort[["y", "g", *result.selected]])
    direct = hd.lmm(f"y ~ {' + '.join(result.selected)} + (1 | g)", cohort, penalty=None).fit()
    assert_allclose(refit.params, direct.params)
    assert_allclose(refit.nominal.bse, direct.bse)
    assert (refit.bse / direct.bse).between(1 - 1e-9, 1.2).all()
    assert_allclose(refit.predict(cohort), direct.fittedvalues)


def test_the_summary_says_that_the_data_are_independent():
    training, cohort = halves("gaussian")
    result = hd.lm("y ~ cols('x*')", training).fit()
    assert "independent" in result.refit(cohort).summary().as_text()


def test_the_training_rows_are_no_cohort():
    training, cohort = halves("gaussian")
    result = hd.lm("y ~ cols('x*')", training).fit()
    for data in (training, pd.concat([cohort, training])):
        with pytest.raises(ValueError, match="independent"):
            result.refit(data)


def test_the_training_rows_are_no_cohort_when_they_are_discrete():
    training, _ = halves("binomial")
    genotypes = (training > 0).astype(int)
    result = hd.glm("y ~ cols('x*')", genotypes, "binomial", penalty="lasso").fit(0.08)
    with pytest.raises(ValueError, match="independent"):
        result.refit(genotypes)
