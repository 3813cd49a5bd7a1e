import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests
from support import Case, quick

import hdstats as hd
from hdstats.inference import knockoffs

METHODS = ["debiased", "split", "knockoff", "slope", "marginal"]


def fitted(kind, seed=0):
    """Twelve strong signals among 200 independent columns, half of them by subject in the mixed model."""
    rng, groups = np.random.default_rng(seed), np.arange(450) // 3
    X = rng.normal(size=(450, 200))
    if kind == "mixed":
        X[:, ::2] = X[3 * groups, ::2]
    eta = X[:, :12].sum(axis=1)
    if kind == "binomial":
        return hd.GLM(eta > rng.logistic(size=450), X, "binomial").fit()
    y = eta + rng.normal(size=450)
    return (hd.LMM(y + rng.normal(size=150)[groups], X, groups) if kind == "mixed" else hd.LM(y, X)).fit()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["gaussian", "binomial", "mixed"])
def test_every_method_finds_clear_signals_and_little_else(kind, method):
    report = fitted(kind).fdr(0.15, method)
    true = sum(int(name[1:]) < 12 for name in report.discoveries)
    assert true >= 10
    assert len(report.discoveries) - true <= (10 if method == "knockoff" else 4)
    assert report.expected_false <= 0.15 * len(report.discoveries) + 1e-12
    assert report.discoveries == list(report.candidates.index[report.candidates["q-value"] <= 0.15])
    assert (report.table["estimate"].filter(regex=r"^x\d$") > 0.4).all()
    for form in (str(report), report.as_html(), report.as_latex()):
        assert method in form
        assert report.discoveries[0] in form
    assert pickle.loads(pickle.dumps(report)).discoveries == report.discoveries


def test_few_columns_give_benjamini_hochberg_on_least_squares():
    case = Case("gaussian", p=20, effect=0.3)
    report, ols = case.model().fit().fdr(0.2), sm.OLS(case.y, sm.add_constant(case.X)).fit()
    expected = multipletests(ols.pvalues[1:], method="fdr_bh")[1]
    assert report.method == "debiased"
    assert_allclose(report.candidates["q-value"][[f"x{j}" for j in range(20)]], expected)


def test_null_trials_seldom_give_a_discovery():
    alarms = dict.fromkeys(["debiased", "knockoff", "slope", "marginal"], 0)
    sizes = []
    for seed in range(60):
        study = hd.simulate.trial(100, effects=(), seed=seed)
        result = hd.lmm(study.formula, study.data, unpenalized=study.unpenalized, penalty="lasso").fit(0.06)
        sizes.append(len(result.selected))
        for method in alarms:
            alarms[method] += bool(result.fdr(0.05, method).discoveries)
    assert np.median(sizes) > 3
    assert max(alarms.values()) <= 7  # at most 3 are expected, and a rate of 20% would pass once in 15 seeds


def test_the_neighbours_of_signals_are_not_discoveries():
    studies = [hd.simulate.regression(150, 200, rho=0.8, n_signals=4, seed=seed) for seed in range(8)]
    found = [set(hd.lm("y ~ .", study.data).fit().fdr().discoveries) for study in studies]
    assert np.mean([len(names - set(studies[0].signals)) / max(len(names), 1) for names in found]) < 0.2
    assert np.mean([len(names) for names in found]) > 3


@pytest.mark.parametrize("method", ["slope", "marginal", "knockoff"])
def test_correlated_columns_are_refused(method):
    result = hd.lm("y ~ .", hd.simulate.regression(100, 200, rho=0.85, n_signals=3).data).fit()
    with pytest.raises(ValueError, match=f"'{method}' cannot keep its level.*correlat"):
        result.fdr(method=method)


def test_knockoffs_refuse_what_is_not_normal():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="few values"):
        hd.LM(rng.normal(size=60), rng.binomial(2, 0.3, (60, 90))).fit().fdr(method="knockoff")


def test_fixed_x_knockoffs_have_the_gram_matrix_of_their_columns():
    rng = np.random.default_rng(0)
    Z = Case("gaussian", n=50, p=10).X
    Z = (Z - Z.mean(axis=0)) / Z.std(axis=0) / 50**0.5
    copies, G = knockoffs.fixed_x(Z, np.ones((50, 1)), rng), Z.T @ Z
    gap = (G - Z.T @ copies)[0, 0]
    assert gap > 0.1
    assert_allclose([copies.T @ copies, Z.T @ copies], [G, G - gap * np.eye(10)], atol=1e-12)
    assert_allclose(copies.sum(axis=0), 0, atol=1e-12)


def test_model_x_knockoffs_are_exchangeable_with_their_columns():
    rng, target = np.random.default_rng(0), 0.5 ** np.abs(np.subtract.outer(range(4), range(4)))
    X = rng.multivariate_normal(np.zeros(4), target, 40000)
    joint, off = np.cov(X.T, knockoffs.model_x(X, rng).T), ~np.eye(4, dtype=bool)
    assert_allclose(joint[4:, 4:], target, atol=0.03)
    assert_allclose(joint[:4, 4:][off], target[off], atol=0.03)
    assert joint[0, 4] < 0.7


@quick
@given(st.lists(st.integers(-6, 9), min_size=1, max_size=30), st.sampled_from([0.2, 0.5]))
def test_knockoff_qvalues_give_the_knockoff_plus_threshold(values, q):
    W = np.array(values, dtype=float)
    passing = [t for t in np.abs(W[W != 0]) if (1 + np.sum(-t >= W)) / max(np.sum(t <= W), 1) <= q]
    assert list(knockoffs.knockoff_qvalues(W) <= q) == list(min(passing, default=np.inf) <= W)


def test_resampling_is_the_same_for_any_workers_and_row_order():
    case, order = Case("mixed", p=60, effect=2), np.random.default_rng(0).permutation(120)

    def answers(workers, rows=slice(None), seed=0):
        result = case.model(rows=rows).fit(seed=seed)
        with joblib.parallel_config(n_jobs=workers):
            return result.fdr(method="split").candidates["p-value"], result.stability(6, n_resamples=10)

    first, parallel, shuffled, other = answers(1), answers(2), answers(1, order), answers(1, seed=1)
    for position in range(2):
        pd.testing.assert_series_equal(first[position], parallel[position], check_exact=True)
        pd.testing.assert_series_equal(first[position].sort_index(), shuffled[position].sort_index(), rtol=1e-4)
        assert not first[position].equals(other[position])


def test_stability_keeps_subjects_whole():
    """Halves of the rows would share every subject, and agree on the same noise."""
    rng, groups = np.random.default_rng(0), np.arange(400) // 10
    X = rng.normal(size=(40, 300))[groups]
    result = hd.LM(3 * X[:, 0] + rng.normal(size=40)[groups], X, penalty="lasso", independent_rows=True).fit(0.5)
    by_subject, by_row = result.stability(4, cluster=groups), result.stability(4)
    assert by_subject.index[0] == "x0"
    assert by_subject.iloc[0] == 1
    assert by_subject.iloc[1] < 0.6 < by_row.iloc[1]
    assert by_subject.sum() <= 4


@pytest.mark.parametrize(
    ("options", "message"), [({"q": 0}, "q must"), ({"method": "bh"}, "'debiased'"), ({"seed": -1}, "seed")]
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        Case("gaussian").model().fit().fdr(**options)
