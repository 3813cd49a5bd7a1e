"""Cluster-robust tests of several contrasts, and of those that rest on one cluster."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hdstats as hd
from hdstats.inference.sandwich import Sandwich


def test_balanced_visits_give_hotellings_exact_test():
    wide = np.random.default_rng(0).normal(size=(9, 4)) * [1, 2, 3, 1]
    data = pd.DataFrame({"y": wide.ravel(), "visit": np.tile(list("abcd"), 9)})
    ours = hd.lm("y ~ visit", data, penalty=None).fit(cluster=np.arange(36) // 4).test_terms().loc["visit"]
    changes = np.diff(wide)
    statistic = 9 * changes.mean(axis=0) @ np.linalg.solve(np.cov(changes.T), changes.mean(axis=0)) * 6 / (3 * 8)
    assert_allclose(ours[["F", "df denominator", "p-value"]], [statistic, 6, stats.f.sf(statistic, 3, 6)])


@pytest.mark.parametrize("seed", range(3))
def test_the_df_match_the_variances_of_the_cells_by_dense_matrices(seed):
    rng = np.random.default_rng(seed)
    X, subjects, C = rng.exponential(size=(40, 5)), np.sort(np.arange(40) % 13), rng.normal(size=(3, 5))
    sandwich = Sandwich.of_rows(X, np.zeros(40), np.eye(5), subjects, np.ones(40), "CR2")
    C = np.linalg.solve(np.linalg.cholesky(C @ np.linalg.inv(X.T @ X) @ C.T), C)
    G = [(np.eye(40) - X @ np.linalg.pinv(X)) @ (np.eye(13)[subjects] * a[:, None]) for a in C @ sandwich.influence.T]
    variances = [np.sum((a @ b.T + b @ a.T) ** 2) / 2 for a in G for b in G]
    assert sandwich.hotelling_df(C) == pytest.approx(3 * 4 / sum(variances))
    assert sandwich.hotelling_df(C[:1]) == pytest.approx(sandwich.degrees_of_freedom(C[:1])[0])


def test_an_arm_of_one_cluster_has_no_robust_test():
    data = pd.DataFrame({"y": np.random.default_rng(0).normal(size=27), "arm": np.repeat(list("aaaabbbbc"), 3)})
    fit = hd.lm("y ~ arm", data, penalty=None).fit(cluster=np.arange(27) // 3)
    assert fit.pvalues.isna().tolist() == [False, False, True]
    assert "One cluster alone informs arm[T.c]" in " ".join(fit.summary().notes)
