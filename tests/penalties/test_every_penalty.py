"""A user changes ``penalty=`` and nothing else."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import Case

import hdstats as hd

NAMES = list(hd.penalties.BY_NAME)


@pytest.mark.parametrize("penalty", NAMES)
@pytest.mark.parametrize("kind", ["gaussian", "poisson", "mixed"])
def test_the_whole_job(kind, penalty):
    case = Case(kind, p=12, effect=1.5)
    model = case.model(penalty=penalty, unpenalized=["x7"], weights=1 + np.arange(120) % 2)
    path = model.fit_path()
    for rule in ["aic", "bic", "ebic", "hbic", "cp"]:
        assert {"x0", "x2"} <= set(path.select(rule).selected)
    assert {"x0", "x2"} <= set(model.fit_path(path.lambdas[::8]).select(hd.tuning.CrossValidation(2)).selected)
    result = pickle.loads(pickle.dumps(model.fit(select="ebic" if penalty == "ridge" else None)))
    assert result.converged
    assert result.params["x7"] != 0
    assert type(result.penalty).__name__ in result.summary().as_text()
    assert result.refit().pvalues["x0"] < 0.01


@pytest.mark.parametrize("penalty", NAMES)
def test_frequency_weights_are_repeated_rows(penalty):
    case, repeats = Case("gaussian", n=60, p=90), 1 + np.arange(60) % 3
    weighted = case.model(penalty=penalty, freq_weights=repeats)
    repeated = case.model(rows=np.repeat(np.arange(60), repeats), penalty=penalty)
    lam = weighted.fit_path().lambdas[20]
    assert_allclose(weighted.fit(lam, tol=1e-9).params, repeated.fit(lam, tol=1e-9).params, atol=1e-6)


@pytest.mark.filterwarnings("ignore::hdstats.ConvergenceWarning")
@pytest.mark.parametrize("penalty", NAMES)
def test_degenerate_designs(penalty):
    case = Case("gaussian", p=4)
    awkward = np.column_stack([case.X, case.X[:, 0], np.full(120, 3.0)])
    assert np.corrcoef(case.model(X=awkward, penalty=penalty).fit().fittedvalues, case.y)[0, 1] > 0.8
    assert case.model(y=np.full(120, 2.0), penalty=penalty).fit().selected == []
    least_squares = case.model(penalty=None).fit().params
    assert_allclose(case.model(penalty=penalty, unpenalized=[0, 1, 2, 3]).fit().params, least_squares, atol=1e-8)
    assert_allclose(case.model(penalty=penalty).fit(0).params, least_squares, atol=1e-6)


@pytest.fixture(scope="module")
def pure_interactions():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(200, 5)), columns=list("abcde")).assign(id=np.arange(200) // 4)
    data["arm"] = rng.choice(list("pqr"), 200)
    data["y"] = 2 * data.a * data.b + 2 * data.c * ((data.arm == "q") - 1 / 3) + rng.normal(size=200)
    return data.assign(event=data.y > 0)


@pytest.mark.parametrize("penalty", NAMES)
@pytest.mark.parametrize("kind", ["lm", "glm", "lmm"])
def test_hierarchy(pure_interactions, kind, penalty):
    formula = {"lm": "y ~ {}", "glm": "event ~ {}", "lmm": "y ~ {} + (1 | id)"}[kind].format("(a + b + c + d + arm)^2")
    options = {"family": "binomial"} if kind == "glm" else {}
    model = getattr(hd, kind)(formula, pure_interactions, penalty=penalty, hierarchy=True, **options)
    used = model.fit_path().params != 0
    for name in used.filter(like=":"):
        assert used.loc[used[name], name.split(":")].all(axis=None)
    assert {"a", "b", "a:b"} <= set(model.fit(select="bic").selected)


def test_hierarchy_is_the_penalty_without_the_freed_main_effects(pure_interactions):
    def fit(**options):
        return hd.lm("y ~ (a + b + d + e)^2", pure_interactions, penalty="lasso", **options).fit(0.6, tol=1e-9)

    assert fit().selected == ["a:b"]
    assert fit(hierarchy=True).selected == ["a", "b", "a:b"]
    assert_allclose(fit(hierarchy=True).params, fit(unpenalized="a + b").params, atol=1e-8)


def test_hierarchy_needs_the_main_effects_in_the_formula(pure_interactions):
    with pytest.raises(ValueError, match="'a:b' without 'b'"):
        hd.lm("y ~ a + a:b", pure_interactions, hierarchy=True)
