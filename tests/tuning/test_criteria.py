"""Criteria against their formulas, with likelihoods from statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from support import STATSMODELS_FAMILIES, Case

import hdstats as hd


def designs(path, X):
    """The columns in use at each lambda, with the intercept."""
    X = sm.add_constant(X)
    return [X[:, row != 0] for row in path.params.to_numpy()]


def formulas(llf, n, p, k, d):
    bic = -2 * llf + d * np.log(n)
    hbic = -2 * llf + k * np.log(np.log(n)) * np.log(p)
    return [-2 * llf + 2 * d, bic, bic + 2 * k * np.log(p), hbic]


@pytest.mark.parametrize("kind", ["gaussian", "binomial", "poisson", "mixed"])
def test_criteria_score_the_maximum_likelihood_refit(kind):
    case, options = Case(kind, p=20), {"penalty": "lasso", "unpenalized": ["x19"]}
    if kind == "mixed":
        model = hd.LMM(case.y, case.X, case.groups, **options)
    else:
        model = hd.GLM(case.y, case.X, kind, overdispersion=False, **options)
    path = model.fit_path([5, 0.15, 0.05])
    for lam, X in zip(path.lambdas, designs(path, case.X), strict=True):
        if kind == "mixed":
            llf = sm.MixedLM(case.y, X, case.groups).fit(reml=False).llf
        else:
            llf = sm.GLM(case.y, X, STATSMODELS_FAMILIES[kind]).fit().llf
        variances = {"gaussian": 1, "mixed": 2}.get(kind, 0)
        expected = formulas(llf, n=120, p=19, k=X.shape[1] - 2, d=X.shape[1] + variances)
        assert_allclose(path.criteria.loc[lam, ["aic", "bic", "ebic", "hbic"]].astype(float), expected, atol=1e-4)
        for result in (path.at(lam), path.at(lam).refit()):
            assert_allclose([result.aic, result.bic, result.ebic, result.hbic], expected, atol=1e-4)


def test_a_rule_can_score_the_penalized_fit():
    case = Case("gaussian")
    path = case.model(penalty="lasso").fit_path([2, 0.3, 0.1, 0.03])
    params = path.params.to_numpy()
    rss = np.sum((case.y - params @ sm.add_constant(case.X).T) ** 2, axis=1)
    llf, k = -60 * (1 + np.log(2 * np.pi * rss / 120)), np.count_nonzero(params[:, 1:], axis=1)
    expected = -2 * llf + (k + 2) * np.log(120) + 2 * 0.25 * k * np.log(30)
    assert_allclose(path.select(hd.tuning.EBIC(gamma=0.25, refit=False)).tuning["score"], expected)
    assert_allclose([path.at(lam).llf for lam in path.lambdas], llf)


@pytest.mark.parametrize("sigma", [None, 2.0])
def test_cp(sigma):
    case = Case("gaussian")
    path = case.model(penalty="lasso").fit_path([2, 0.3, 0.1, 0.03])
    variance = sigma**2 if sigma else sm.OLS(case.y, sm.add_constant(case.X)).fit().scale
    expected = [sm.OLS(case.y, X).fit().ssr + 2 * variance * X.shape[1] for X in designs(path, case.X)]
    assert_allclose(path.select(hd.tuning.Cp(sigma=sigma)).tuning["score"], expected)


def test_ridge_degrees_of_freedom_are_the_trace_of_the_hat_matrix():
    case = Case("gaussian", n=40, p=60)
    squares = np.linalg.svd((case.X - case.X.mean(axis=0)) / case.X.std(axis=0), compute_uv=False) ** 2 / 40
    assert case.model(penalty="ridge").fit(0.7).df_model == pytest.approx(1 + np.sum(squares / (squares + 0.7)))


@pytest.mark.parametrize("rule", ["aic", "bic", "ebic", "hbic", "cp"])
def test_the_smallest_lambda_with_the_best_score_wins(rule):
    path = Case("gaussian").model().fit_path()
    scores = path.criteria[rule]
    assert path.select(rule).lam == scores.index[np.isclose(scores, scores.min(), rtol=1e-12)].min()


def test_default_rules():
    case = Case("gaussian")
    assert case.model().fit().lam == case.model().fit(select="ebic").lam
    assert case.model(penalty="ridge").fit().lam == case.model(penalty="ridge").fit(select="cv").lam


@pytest.mark.parametrize("rule", ["aic", "bic", "cp"])
def test_a_nearly_saturated_model_never_wins(rule):
    result = Case("gaussian", n=40, p=300).model(penalty="lasso").fit_path().select(rule)
    assert len(result.selected) <= 40 / np.log(40)


@pytest.mark.parametrize("rule", ["aic", "bic"])
def test_a_nearly_saturated_ridge_fit_never_wins(rule):
    rng = np.random.default_rng(0)
    result = hd.LM(rng.normal(size=40), rng.normal(size=(40, 300)), penalty="ridge").fit(select=rule)
    assert result.df_model < 30


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_overdispersed_null_counts_select_next_to_nothing(family):
    rng, false = np.random.default_rng(0), 0
    for _ in range(5):
        y = rng.poisson(10 * rng.gamma(1, 1, 100))
        false += len(hd.GLM(y, rng.normal(size=(100, 300)), family).fit().selected)
    assert false <= 1


def test_overdispersed_null_proportions_select_next_to_nothing():
    rng, false = np.random.default_rng(0), 0
    for _ in range(20):
        successes = rng.binomial(40, rng.beta(2, 3, 100))
        y = np.column_stack([successes, 40 - successes])
        false += len(hd.GLM(y, rng.normal(size=(100, 300)), "binomial").fit().selected)
    assert false <= 3


def test_every_column_can_win_when_there_are_few():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 16))
    assert len(hd.LM(X.sum(axis=1) + 0.1 * rng.normal(size=30), X).fit().selected) == 16
