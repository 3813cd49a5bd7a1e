"""`hd.lrt`, against lme4's anova, lmerTest's ranova and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from lmertest_support import ANSWERS, study
from mixed_support import multicentre
from scipy import stats

import hdstats as hd

# The weights of the chi-squared laws on df, df - 1, ... degrees of freedom.
MIXTURES = {"slope": [0.5, 0.5], "both": [0.5, 0.5], "batch": [0.5]}


def fit(terms, data=None, family="gaussian", **options):
    model = hd.glmm if "|" in terms else hd.glm
    formula = terms if "~" in terms else f"y ~ {terms}"
    return model(formula, multicentre(family) if data is None else data, family, penalty=None, **options).fit()


@pytest.mark.parametrize("name", ANSWERS["comparisons"])
def test_against_lme4(name):
    case = ANSWERS["comparisons"][name]
    test = hd.lrt(*(fit(case[key], study(case["data"]), case["family"], quadrature=1) for key in ("smaller", "larger")))
    assert (test.statistic, test.df) == (pytest.approx(case["statistic"], abs=1e-4), case["df"])
    tails = [
        weight * stats.chi2.sf(case["statistic"], case["df"] - k) for k, weight in enumerate(MIXTURES.get(name, [1]))
    ]
    assert test.pvalue == pytest.approx(sum(tails), rel=1e-3)
    assert ("refitted by maximum likelihood" in str(test)) == (name in ("fixed", "both"))
    assert ("boundary" in str(test)) == (name in MIXTURES)


def test_reml_against_a_linear_model_in_any_coding_and_order_of_rows():
    data = study("Pastes")
    larger = fit("strength ~ cask + (1 | batch)", data)
    for smaller in (fit("strength ~ cask", data), fit("strength ~ C(cask, contr.helmert)", data[::-1])):
        test = hd.lrt(smaller, larger)
        assert (test.method, test.statistic) == ("REML", pytest.approx(ANSWERS["without_batch"], abs=1e-5))


def test_generalized_linear_models():
    data = study("epil")
    poisson = [smf.glm(f"y ~ {x}", data, family=sm.families.Poisson()).fit() for x in ("lbase", "lbase + trt + lage")]
    test = hd.lrt(fit("lbase", data, "poisson"), fit("lbase + trt + lage", data, "poisson"))
    assert test.pvalue == pytest.approx(stats.chi2.sf(poisson[0].deviance - poisson[1].deviance, 2), rel=1e-5)
    assert "overdispersed" in str(test)
    gain = smf.negativebinomial("y ~ lbase", data).fit(disp=False).llf - poisson[0].llf
    test = hd.lrt(fit("lbase", data, "poisson"), fit("lbase", data, "negative_binomial"))
    assert np.log(test.pvalue) == pytest.approx(stats.chi2.logsf(2 * gain, 1) - np.log(2), abs=1e-3)


def test_two_variances_on_their_boundary():
    test = hd.lrt(fit("g0 + g1"), fit("g0 + g1 + (1 | batch) + (1 | centre)"))
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, [1, 2]) @ [0.5, 0.25], rel=1e-9, abs=0)


def test_a_variance_that_is_estimated_as_zero_has_p_value_one():
    data = multicentre().assign(y=lambda frame: frame.y - frame.groupby("batch").y.transform("mean"))
    test = hd.lrt(fit("1", data), fit("(1 | batch)", data))
    assert (test.statistic, test.pvalue) == (0, 1)


@pytest.mark.parametrize(
    ("smaller", "larger", "message"),
    [
        ("g0", "g1 + g2", "fixed effects"),
        ("g0 + g1", "g0", "smaller model first"),
        ("g0 + offset(g3)", "g0 + g1", "offset"),
        ("g0 + g1", "g1 + I(g0 - g1)", "same model"),
        ("(1 | batch)", "(time | patient)", "covariance"),
        ("(1 | batch)", "g0 + g1", "covariance"),
        ("(time | patient)", "g0 + (time + g1 || patient)", "covariance"),
        ("(0 + g1 | patient)", "(time | patient)", "covariance"),
        ("g1 ~ 1", "g0", "different responses"),
    ],
)
def test_models_that_are_not_nested(smaller, larger, message):
    with pytest.raises(ValueError, match=message):
        hd.lrt(fit(smaller), fit(larger))


def test_other_rows_families_and_losses():
    data = multicentre("poisson")
    larger = fit("g0 + g1", data)
    for smaller, message in [
        (fit("g0", data[1:]), "different rows"),
        (fit("g0", data, weights=1 + data.time), "weights"),
        (fit("g0", data, "poisson"), "families"),
        (hd.lm("y ~ g0", data, penalty=None, loss="huber").fit(), "robust"),
        (hd.lm("y ~ g0", data, penalty=None).fit(cluster=data.patient), "clusters"),
    ]:
        with pytest.raises(ValueError, match=message):
            hd.lrt(smaller, larger)


def test_selected_columns_are_tested_only_on_other_data():
    data, cohort = multicentre(), multicentre(seed=1)
    result = hd.lm("y ~ cols('g*')", data, independent_rows=True).fit()
    with pytest.raises(TypeError, match="selected on these data"):
        hd.lrt(fit("1", data), result)
    for selected in (result.refit(), result.refit().nominal):
        with pytest.raises(ValueError, match="selected on these data"):
            hd.lrt(fit("1", data), selected)
    expected = (
        smf.ols(f"y ~ {' + '.join(result.selected)}", cohort).fit().compare_lr_test(smf.ols("y ~ 1", cohort).fit())
    )
    assert hd.lrt(fit("1", cohort), result.refit(data=cohort)).statistic == pytest.approx(expected[0])
