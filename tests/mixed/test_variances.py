"""Shares of variance and intervals for variances, against lme4's profiles and closed forms."""

import numpy as np
import pytest
from lmertest_support import ANSWERS, study
from mixed_support import loadings, multicentre, predictors
from numpy.testing import assert_allclose
from scipy import optimize, stats

import hdstats as hd


@pytest.mark.parametrize("name", ANSWERS["intervals"])
def test_intervals_equal_lme4s_profiles(name):
    case = ANSWERS["intervals"][name]
    model = hd.glmm(case["formula"], study(case["data"]), case["family"], penalty=None, reml=False, quadrature=1)
    ours, theirs = model.fit().variance_intervals().to_numpy()[:, 1:], np.array(case["limits"])
    assert_allclose(ours[ours[:, 1].argsort()], theirs[theirs[:, 1].argsort()], rtol=1e-3)


def test_restricted_intervals_of_a_balanced_design():
    """The likelihood is that of two independent sums of squares, within and between the samples."""
    data = study("Pastes").assign(weight=5.0)
    means = data.groupby("sample").strength.transform("mean")
    within, between = np.sum((data.strength - means) ** 2), np.sum((means - means.mean()) ** 2)

    def deviance(sd, error):
        total = error**2 + 2 * sd**2
        return within / error**2 + 30 * np.log(error**2) + between / total + 29 * np.log(total)

    table = hd.lmm("strength ~ (1 | sample)", data, penalty=None, weights="weight").fit().variance_intervals(0.1)
    assert list(table.index) == ["sample: SD(Intercept)", "Residual: SD"]
    sds, errors = table.iloc[0], table.iloc[1] / 5**0.5
    profiles = [lambda x, sd=sd: deviance(sd, x) for sd in sds[1:]] + [
        lambda x, e=e: deviance(x, e) for e in errors[1:]
    ]
    least = np.array([optimize.minimize_scalar(each, bounds=(0.1, 10)).fun for each in profiles])
    assert_allclose(least - deviance(sds["estimate"], errors["estimate"]), stats.chi2.isf(0.1, 1), rtol=1e-4)


def test_a_variance_of_zero_has_an_upper_limit():
    data = multicentre().assign(y=lambda frame: frame.y - frame.groupby("batch").y.transform("mean"))
    fit = hd.lmm("y ~ 1 + (1 | batch)", data, penalty=None, reml=False).fit()
    estimate, lower, upper = fit.variance_intervals().iloc[0]
    same = np.equal.outer(*[data.batch.to_numpy()] * 2)

    def loss(variance):
        return -stats.multivariate_normal(cov=upper**2 * same + variance * np.eye(len(data))).logpdf(data.y)

    assert estimate == lower == 0
    assert optimize.minimize_scalar(loss, bounds=(0.5, 9)).fun + fit.llf == pytest.approx(3.8415 / 2, abs=1e-3)


@pytest.mark.parametrize("name", ANSWERS["shares"])
def test_shares_equal_those_of_performance_and_are_saved(name, tmp_path):
    case = ANSWERS["shares"][name]
    fit = hd.glmm(case["formula"], study(case["data"]), case["family"], penalty=None, quadrature=1).fit()
    fit.save(tmp_path / "fit.hdstats")
    for each in (fit, hd.load(tmp_path / "fit.hdstats")):
        assert_allclose([each.icc, each.r2["marginal"], each.r2["conditional"]], [case["icc"], *case["r2"]], rtol=1e-4)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_shares_on_the_latent_scale(family):
    data = multicentre(family)
    fit = hd.glmm("y ~ g0 + g1 + (time | patient) + (1 | batch)", data, family, penalty=None).fit()
    fixed, random = np.var(predictors(fit, data) @ fit.params, ddof=1), np.sum(loadings(fit, data) ** 2) / len(data)
    alpha = fit.alpha if family == "negative_binomial" else 0
    residual = stats.logistic.var() if family == "binomial" else np.log(1 + 1 / data.y.mean() + alpha)
    assert fit.icc == pytest.approx(random / (random + residual))
    assert_allclose(fit.r2, np.array([fixed, fixed + random]) / (fixed + random + residual))


def test_only_a_mixed_model_has_them():
    fit = hd.lm("y ~ g0", multicentre(), penalty=None).fit()
    for name in ("icc", "r2", "variance_intervals"):
        with pytest.raises(AttributeError, match="Only a mixed model"):
            getattr(fit, name)()
