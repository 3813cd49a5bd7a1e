"""Unpenalized fits against lme4's stored answers on real data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import stored, table

import hdstats as hd


def data_of(answer):
    name = answer["data"]
    data = hd.datasets.load(name) if name in hd.datasets.names() else table(f"{name}.csv")
    return data.eval("year = day / 365\nperiod = day // 365\ncohort = id // 20") if name == "pbcseq" else data


def label(answer):
    return "-".join(str(answer[key]) for key in ("data", "reml", "family", "link", "quadrature") if key in answer)


def assert_agrees(result, answer):
    assert result.converged
    assert result.llf == pytest.approx(answer["llf"], abs=1e-5)
    assert_allclose(result.params, answer["params"], atol=2e-5)
    assert_allclose(result.fittedvalues[:25], answer["fitted"], atol=1e-5)
    theirs = {frozenset(factor.split(":")): block for factor, block in answer["cov_re"].items()}
    assert len(theirs) == len(result.cov_re)
    for factor, covariance in result.cov_re.items():
        assert_allclose(covariance, theirs[frozenset(factor.split(":"))], rtol=1e-3, atol=1e-6)
    # lme4 takes a fixed alpha as known, and hdstats allows for its error.
    assert_allclose(result.bse, answer["bse"], rtol=1e-3)


@pytest.mark.parametrize("answer", stored("glmer")["linear"], ids=label)
def test_nested_and_crossed_factors(answer):
    result = hd.lmm(answer["formula"], data_of(answer), penalty=None, reml=answer["reml"]).fit()
    assert_agrees(result, answer)
    assert result.scale == pytest.approx(answer["scale"], rel=1e-5)
    assert_allclose(result.df, answer["df"], rtol=1e-3)


@pytest.mark.parametrize("answer", stored("glmer")["generalized"], ids=label)
def test_generalized(answer):
    options = {name: answer[name] for name in ("family", "link", "quadrature")}
    result = hd.glmm(answer["formula"], data_of(answer), penalty=None, overdispersion=False, **options).fit()
    assert_agrees(result, answer)
    assert np.isinf(result.df).all() == (answer["formula"].endswith("(1 | patientID)"))
    assert not result.reml
    if "alpha" in answer:
        assert result.alpha == pytest.approx(answer["alpha"], rel=1e-3)


def test_overdispersion_widens_errors_and_leaves_the_fit():
    """Only a term that varies within subjects feels it much: their random effects absorb the rest."""
    formula, data = "y ~ lbase + V4 + (1 | subject)", hd.datasets.load("epil")
    default, textbook = (hd.glmm(formula, data, "poisson", penalty=None, overdispersion=o).fit() for o in (True, False))
    wider = hd.glmm(formula, data, "negative_binomial", penalty=None).fit()
    assert (default.llf, *default.params) == pytest.approx((textbook.llf, *textbook.params))
    assert textbook.bse["V4"] < 0.7 * wider.bse["V4"] < wider.bse["V4"] < default.bse["V4"]
    assert wider.aic < default.aic < wider.aic + 10 < textbook.aic
    assert default.cov_re["subject"].equals(textbook.cov_re["subject"])
