"""Cross-validation against folds fitted one at a time."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import KINDS, STATSMODELS_FAMILIES, Case

import hdstats as hd
from hdstats.tuning import CrossValidation

LAMBDAS = [0.5, 0.2, 0.08, 0.03]


def held_out_loss(case, fit, rows):
    y, eta = case.y[rows], fit.params.iloc[0] + case.X[rows] @ fit.params.iloc[1:]
    if case.kind != "mixed":
        family = STATSMODELS_FAMILIES[case.kind]
        return family.deviance(y, family.link.inverse(eta)) / len(y)
    Z, groups = case.Z[rows], case.groups[rows]
    V = (groups[:, None] == groups) * (Z @ fit.cov_re["group"].to_numpy() @ Z.T) + fit.scale * np.eye(len(y))
    return -2 * stats.multivariate_normal(eta, V).logpdf(y) / len(y)


@pytest.mark.parametrize("kind", KINDS)
def test_each_fold_is_a_model_of_its_own(kind):
    case = Case(kind, p=8)
    folds = case.groups % 3
    case.X[folds == 0, 0] *= 3  # so that standardizing on all rows would show
    losses = [
        [
            held_out_loss(case, case.model(rows=folds != k, penalty="lasso").fit(lam, tol=1e-9), folds == k)
            for lam in LAMBDAS
        ]
        for k in range(3)
    ]
    means = np.average(losses, axis=0, weights=np.bincount(folds))
    errors = np.sqrt(np.average((losses - means) ** 2, axis=0, weights=np.bincount(folds)) / 2)
    result = case.model(penalty="lasso").fit_path(LAMBDAS, tol=1e-9).select(CrossValidation(folds))
    assert_allclose(result.tuning, np.column_stack([means, errors]), rtol=1e-3)
    assert result.lam == LAMBDAS[np.argmin(means)]


def test_one_standard_error_rule():
    path = Case("gaussian").model(penalty="lasso").fit_path()
    best, sparse = path.select("cv"), path.select("cv1se")
    scores, limit = best.tuning["score"], best.tuning.loc[best.lam].sum()
    assert best.lam == scores.idxmin()
    assert sparse.lam == scores.index[scores <= limit].max() > best.lam


def test_the_seed_decides_the_folds():
    path = Case("gaussian").model().fit_path(LAMBDAS)
    first, again, other = (path.select("cv", seed=seed).tuning for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize("kind", ["gaussian", "mixed"])
def test_as_many_folds_as_subjects_leaves_one_subject_out(kind):
    case = Case(kind, n=40, p=4)
    path = case.model(penalty="lasso").fit_path(LAMBDAS)
    dealt = path.select(CrossValidation(10, groups=case.groups if kind == "gaussian" else None))
    assert_allclose(dealt.tuning, path.select(CrossValidation(case.groups)).tuning)


def test_folds_that_cut_a_subject_are_refused():
    with pytest.raises(ValueError, match=r"folds.*subject"):
        Case("mixed", p=4).model().fit(select=CrossValidation(np.arange(120) % 5))


def test_a_series_of_folds_is_aligned_by_index():
    path, folds = Case("gaussian").model().fit_path(LAMBDAS), pd.Series(np.arange(120) // 30)
    shuffled = folds.sample(frac=1, random_state=0)
    assert_allclose(path.select(CrossValidation(shuffled)).tuning, path.select(CrossValidation(folds)).tuning)


@pytest.mark.parametrize("seed", range(3))
def test_folds_are_stratified(seed):
    # With the same share of cases in every fold, the empty model has the same loss in all.
    y, X = np.arange(100) < 20, np.random.default_rng(0).normal(size=(100, 3))
    tuning = hd.GLM(y, X, "binomial").fit_path([10]).select("cv", seed=seed).tuning
    assert_allclose(tuning, [[2 * stats.entropy([0.2, 0.8]), 0]], atol=1e-8)


def test_two_cases_in_ten_folds():
    y, X = np.arange(50) < 2, np.random.default_rng(0).normal(size=(50, 5))
    path = hd.GLM(y, X, "binomial", penalty="lasso").fit_path([0.2, 0.05, 0.02])
    for seed in range(5):
        assert np.isfinite(path.select("cv", seed=seed).tuning["score"]).all()


def test_one_case_is_an_error_with_the_counts():
    y, X = np.arange(50) < 1, np.random.default_rng(0).normal(size=(50, 5))
    with pytest.raises(ValueError, match="1 and 49"):
        hd.GLM(y, X, "binomial", penalty="lasso").fit(select="cv")


def test_a_fold_without_a_solution_is_named():
    x = np.linspace(-1, 1, 60)
    y, folds = x > 0, np.arange(60) % 3
    y[[3, 57]] = y[[57, 3]]  # the only rows that prevent separation, both in the first fold
    X = np.column_stack([x, np.random.default_rng(0).normal(size=60)])
    model = hd.GLM(y, X, "binomial", penalty="lasso", unpenalized=["x0"])
    with pytest.warns(hd.ConvergenceWarning, match="Fold 1 of 3"):
        model.fit(select=CrossValidation(folds))


def test_a_frequency_table_is_cross_validated_like_its_rows():
    table = pd.MultiIndex.from_product([[0, 1]] * 4, names=list("abcy")).to_frame(index=False)
    table["n"] = np.where(table["a"] == table["y"], 120, 80)
    rows = table.loc[table.index.repeat(table["n"])]
    for data, keywords in [(rows, {}), (table, {"freq_weights": "n"})]:
        assert "a" in hd.glm("y ~ a + b + c", data, "binomial", penalty="lasso", **keywords).fit(select="cv").selected
