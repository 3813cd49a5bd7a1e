"""A bad argument gets an error that names it."""

import numpy as np
import pytest
import statsmodels.api as sm
from support import Case

import hdstats as hd

CASE = Case("gaussian", n=40, p=5)
y, X, groups = CASE.y, CASE.X, CASE.groups


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"penalty": "lassoo"}, "penalty.*lassoo"),
        ({"penalty": 0.1}, "penalty.*0.1"),
        ({"loss": "cubic"}, "loss.*cubic"),
        ({"standardize": "no"}, "standardize.*no"),
        ({"intercept": "no"}, "intercept.*no"),
        ({"lam": 0.1}, "lam.*fit"),
        ({"missing": "ignore"}, "missing.*ignore"),
        ({"weights": -np.ones(40)}, "weights"),
        ({"offset": np.ones(39)}, "offset"),
        ({"freq_weights": np.full(40, 1.5)}, "freq_weights"),
        ({"unpenalized": ["x99"]}, "x99"),
        ({"penalty_weights": {"x0": -1}}, "penalty_weights"),
    ],
)
def test_model_keywords(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hd.LM(y, X, **keywords)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"lam": -1}, "lam.*-1"),
        ({"lam": np.nan}, "lam.*nan"),
        ({"lam": "cv"}, "lam.*cv"),
        ({"lam": [0.1, 0.2]}, "fit_path"),
        ({"lam": 0.1, "select": "bic"}, "lam or select"),
        ({"select": "gcv"}, "select.*gcv"),
        ({"select": hd.tuning.BIC}, "select"),
        ({"tol": 0}, "tol"),
        ({"seed": -1}, "seed"),
        ({"seed": 0.5}, "seed"),
        ({"reml": "yes"}, "reml"),
    ],
)
def test_fit_keywords(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hd.LM(y, X).fit(**keywords)


@pytest.mark.parametrize("lambdas", [[], 0.1, [0.1, -1], [np.inf], [[0.1]]])
def test_lambdas(lambdas):
    with pytest.raises((ValueError, TypeError), match="lambdas"):
        hd.LM(y, X).fit_path(lambdas)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hd.LM(y, X, penalty=None).fit(lam=0.1), "penalty=None"),
        (lambda: hd.LM(y, X, penalty=None).fit(select="bic"), "penalty=None"),
        (lambda: hd.LM(y, X, penalty=None).fit_path(), "penalty=None"),
        (lambda: hd.LM(y, X, penalty=None).fit().conf_int(95), "alpha.*95"),
        (lambda: hd.LM(y, X).fit_path().at(-1), "lam"),
        (lambda: hd.GLM(y, X, "tweedie"), "family.*tweedie"),
        (lambda: hd.GLM(y, X, sm.families.Poisson), "family"),
        (lambda: hd.GLM(y, X, "gaussian", link="logit"), "link.*logit"),
        (lambda: hd.GLM(y, X, "gamma"), "positive"),
        (lambda: hd.GLM(np.round(y), X, "poisson"), "counts"),
        (lambda: hd.GLM(np.abs(y), X, "poisson"), "whole"),
        (lambda: hd.GLM(y, X, "binomial"), "binomial"),
        (lambda: hd.LMM(y, X, None), "groups"),
        (lambda: hd.LMM(y, X, groups, covariance="ar1"), "covariance.*ar1"),
        (lambda: hd.penalties.SCAD(a=2), r"\ba\b.*2"),
        (lambda: hd.penalties.MCP(a=1), r"\ba\b.*1"),
        (lambda: hd.penalties.ElasticNet(l1_ratio=1.5), "l1_ratio.*1.5"),
        (lambda: hd.tuning.EBIC(gamma=2), "gamma.*2"),
        (lambda: hd.tuning.Cp(sigma=0), "sigma"),
        (lambda: hd.tuning.CrossValidation(folds=1), "folds"),
        (lambda: hd.LM(y, X).fit(select=hd.tuning.CrossValidation(np.arange(39) % 3)), "folds"),
    ],
)
def test_other_calls(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
