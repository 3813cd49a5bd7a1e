import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from io_support import reloaded
from scipy import sparse, special

import hdstats as hd

TRIPLET = ["x0", "x1", "x2"]


def study(kind="linear", seed=0, n=90):
    """x0 matters and has two near copies. x3 matters and has none."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n * (3 if kind == "binomial" else 1), 300))
    X[:, 1:3] = X[:, :1] + 0.02 * X[:, 1:3]
    eta, groups = X[:, 0] - X[:, 3], np.arange(n).repeat(3)
    if kind == "binomial":
        return hd.GLM(rng.random(len(X)) < special.expit(1.5 * eta), X, "binomial")
    if kind == "poisson":
        return hd.GLM(rng.poisson(np.exp(1 + eta / 2)), X, "poisson")
    if kind == "mixed":
        return hd.LMM((eta + rng.normal(size=n))[groups] + rng.normal(size=3 * n), X[groups], groups)
    if kind == "mixed counts":
        return hd.GLMM(
            rng.poisson(np.exp(1 + (eta + rng.normal(size=n) / 2) / 2)[groups]), X[groups], groups, family="poisson"
        )
    return hd.LM(eta + rng.normal(size=n), X)


@pytest.fixture(scope="module")
def fit():
    return study().fit()


def claims(report):
    return sorted(sorted(each) for each in report.sets)


@pytest.mark.parametrize("kind", ["linear", "binomial", "poisson", "mixed", "mixed counts"])
def test_near_copies_make_one_set_and_a_lone_column_another(kind):
    report = study(kind).fit().fdr()
    assert claims(report) == [TRIPLET, ["x3"]]
    assert report.discoveries == list(report.table.index) == ["x3"]
    assert report.converged
    assert report.set_table.loc["x3", "estimate"] < 0


def test_the_tests_of_single_columns_miss_the_set(fit):
    assert not set(fit.fdr(method="debiased").discoveries) & set(TRIPLET)


def test_the_report_describes_each_set(fit):
    report, X = fit.fdr(), study().exog
    lead = next(each[0] for each in report.sets if len(each) == 3)
    row, candidates = report.set_table.loc[lead], report.candidates
    assert row["correlation"] == pytest.approx(np.corrcoef(X[:, :3].T).min())
    assert (row["size"], row["probability"] > 0.99) == (3, True)
    assert candidates.loc[TRIPLET, "probability"].sum() == pytest.approx(1, abs=0.05)
    assert candidates.loc[TRIPLET, "probability"].idxmax() == lead
    pd.testing.assert_series_equal(candidates["p-value"], fit.debiased()["p-value"][candidates.index])
    for form in (str(report), report.as_html(), report.as_latex()):
        assert f"The set of {lead}" in form
    assert len(report.plot().patches) == 4


def test_a_refit_points_from_a_selected_column_to_its_set(fit):
    (chosen,) = set(fit.selected) & set(TRIPLET)
    assert f"{chosen}: at an FDR of 0.1, fdr() finds that at least one of" in " ".join(
        str(fit.refit().summary()).split()
    )


def test_a_report_survives_a_file_and_a_pickle(fit, tmp_path):
    report = fit.fdr()
    for copy in (reloaded(report, tmp_path), pickle.loads(pickle.dumps(report))):
        assert (copy.sets, str(copy)) == (report.sets, str(report))
        pd.testing.assert_frame_equal(copy.candidates, report.candidates)
    assert len(pickle.dumps(report)) < study().exog.nbytes / 5


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_order_units_and_storage_do_not_matter(seed):
    rng, genes = np.random.default_rng(seed), hd.datasets.load("khan").filter(regex=r"^G\d").iloc[:, :300]
    y = genes.sample(2, axis=1, random_state=seed).apply(lambda x: x / x.std()).sum(axis=1) + rng.normal(size=83)
    rows, order = rng.permutation(83), rng.permutation(300)
    first = hd.LM(y, genes).fit()
    second = hd.LM(5 - 3 * y.iloc[rows], genes.iloc[rows, order] * rng.uniform(0.1, 10, 300)).fit()
    third = hd.LM(y, sparse.csc_array(genes.to_numpy())).fit()
    assert sorted(first.selected) == sorted(second.selected)
    assert first.fdr().sets == second.fdr().sets
    assert first.fdr().sets == [[genes.columns[int(name[1:])] for name in each] for each in third.fdr().sets]


def test_a_hidden_batch_makes_no_discoveries():
    marginal, alarms = 0, 0
    for seed in range(10):
        rng, batch = np.random.default_rng(seed), np.arange(80) % 2
        X = rng.normal(size=(80, 300)) + np.outer(batch, rng.normal(scale=1.5, size=300) * (np.arange(300) < 100))
        fit = hd.LM(2 * batch + rng.normal(size=80), X).fit()
        marginal, alarms = marginal + bool(fit.selected), alarms + bool(fit.fdr().sets)
    assert marginal >= 9
    assert alarms <= 2


def test_many_weak_effects_on_independent_columns_keep_the_power_of_their_own_tests():
    ours, theirs = 0, 0
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(100, 150))
        fit = hd.LM(X[:, :8].sum(axis=1) + rng.normal(scale=2, size=100), X).fit()
        found = [sum(int(name[1:]) < 8 for name in fit.fdr(method=each).discoveries) for each in (None, "debiased")]
        ours, theirs = ours + found[0], theirs + found[1]
    assert ours >= theirs > 12


def test_all_columns_at_once_give_sets_of_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 8))
    report = hd.LM(X[:, 0] + X[:, 5] + rng.normal(size=100), X).fit().fdr(0.01)
    assert (report.method, claims(report)) == ("debiased", [["x0"], ["x5"]])


def test_sets_refuse_a_robust_loss():
    model = study()
    with pytest.raises(ValueError, match="no robust loss"):
        hd.LM(model.endog, model.exog, loss="tukey").fit().fdr(method="sets")


@pytest.mark.parametrize("jitter", [0, 0.1])
def test_repeated_rows_are_no_new_evidence(jitter):
    false = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, repeats = rng.normal(size=(60, 150)), rng.integers(1, 4, 60)
        y = (X[:, 0] + rng.normal(size=60)).repeat(repeats) + jitter * rng.normal(size=repeats.sum())
        sets = hd.LM(y, X.repeat(repeats, axis=0)).fit().fdr().sets
        assert sets[0] == ["x0"]
        false += len(sets) - 1
    assert false <= 2


def test_a_redundant_column_among_few_does_not_hide_the_signals():
    visits = hd.datasets.load("pbcseq").assign(months=lambda data: 12 * data["age"])
    labs = "age + sex + ascites + hepato + spiders + albumin + log(alk.phos) + log(ast) + log(platelet) + log(protime)"
    clean, redundant = (
        hd.lmm(f"log(bili) ~ {labs}{more} + (1 | id)", visits, missing="drop").fit().fdr() for more in ("", " + months")
    )
    assert (clean.method, redundant.method) == ("debiased", "sets")
    assert len(clean.discoveries) >= 6
    assert len(set(clean.discoveries) - set(redundant.discoveries)) <= 1


def test_an_empty_report_says_when_a_factor_explains_the_response():
    khan = hd.datasets.load("khan")
    report = hd.GLM(khan["Y"] == 2, khan.filter(regex=r"^G\d"), "binomial").fit().fdr()
    assert report.sets == []
    assert "very many columns at once" in report.notes[0]


def test_unpenalized_columns_that_fit_every_cluster_leave_no_sets(capfd):
    rng, clusters = np.random.default_rng(0), np.arange(5).repeat(8)
    y, X = rng.normal(size=5)[clusters], rng.normal(size=(5, 60))[clusters]
    fit = hd.LM(y, X, penalty_weights=np.arange(60) >= 4).fit()
    assert fit.fdr(method="sets", cluster=clusters).sets == []
    assert capfd.readouterr() == ("", "")  # BLAS prints its complaints


@pytest.mark.parametrize("seed", range(8))
def test_a_duplicate_among_few_columns_is_a_set_and_no_factor(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 6))
    X[:, 1] = X[:, 0]
    assert ["x0", "x1"] in claims(hd.LM(X[:, 0] + rng.normal(size=200), X).fit().fdr())
