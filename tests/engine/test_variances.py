"""Variance components at and near the boundary."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import hdstats as hd

SUBJECTS, VISITS = 20, 5
GROUPS = np.repeat(np.arange(SUBJECTS), VISITS)


def one_way(f_ratio):
    """A balanced layout whose mean square is 1 within subjects, and `f_ratio` between them."""
    rng = np.random.default_rng(0)
    errors, means = rng.normal(size=(SUBJECTS, VISITS)), rng.normal(size=SUBJECTS)
    errors -= errors.mean(axis=1, keepdims=True)
    errors /= np.sqrt(errors.var(axis=1, ddof=1).mean())
    means *= np.sqrt(f_ratio / VISITS) / means.std(ddof=1)
    return pd.DataFrame({"y": (means[:, None] + errors).ravel(), "g": GROUPS, "x": rng.normal(size=len(GROUPS))})


def test_no_group_variance_gives_least_squares_and_a_note():
    data = one_way(0.1).eval("y = y + 2 * x")
    peer = sm.OLS(data["y"], sm.add_constant(data["x"])).fit()
    penalized = hd.lmm("y ~ x + (1 | g)", data).fit()
    for result in (penalized, penalized.refit()):
        assert result.converged
        assert_allclose(result.params, peer.params, atol=1e-5)
        assert result.cov_re["g"].iloc[0, 0] == 0
        assert "boundary" in result.summary().as_text()
    assert_allclose(penalized.refit().bse, peer.bse, rtol=1e-5)


@pytest.mark.parametrize("f_ratio", [1.002, 1.1, 3, 1e4, 1e8])
def test_reml_equals_the_analysis_of_variance(f_ratio):
    result = hd.lmm("y ~ 1 + (1 | g)", one_way(f_ratio), penalty=None).fit()
    assert result.cov_re["g"].iloc[0, 0] == pytest.approx((f_ratio - 1) / VISITS, rel=1e-3)
    assert result.scale == pytest.approx(1, rel=1e-4)
    assert result.df["Intercept"] == pytest.approx(SUBJECTS - 1, rel=1e-3)
    assert "boundary" not in result.summary().as_text()


def test_a_variance_leaves_zero_along_the_path():
    data = one_way(2)
    data["x"] -= data.groupby("g")["x"].transform("mean")
    data["y"] += 5 * data["x"]
    path = hd.lmm("y ~ x + (1 | g)", data).fit_path()
    peer = sm.MixedLM(data["y"], sm.add_constant(data["x"]), data["g"]).fit(reml=False, gtol=1e-7)
    assert path.at(path.lambdas[0]).cov_re["g"].iloc[0, 0] == 0
    assert_allclose(path.at(path.lambdas[-1]).cov_re["g"], peer.cov_re, rtol=1e-2)


def test_a_factor_before_double_bars_has_a_diagonal_covariance():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.repeat(np.arange(30), 9), "f": np.tile(list("abc"), 90)})
    Z = np.column_stack([np.ones(270), data["f"] == "b", data["f"] == "c"])
    data["y"] = np.sum(Z * rng.normal(size=(30, 3))[data["g"]], axis=1) + 0.5 * rng.normal(size=270)
    covariance = hd.lmm("y ~ f + (f || g)", data, penalty=None).fit().cov_re["g"]
    expected = hd.LMM(data["y"], Z[:, 1:], data["g"], Z, covariance="diagonal", penalty=None).fit()
    assert list(covariance) == ["Intercept", "f[T.b]", "f[T.c]"]
    assert_allclose(covariance, np.diag(np.diag(*expected.cov_re.values())), rtol=1e-5)
    assert (np.diag(covariance) > 0.3).all()


@pytest.mark.parametrize("groups", [np.arange(100), np.zeros(100, dtype=int)], ids=["one row each", "one subject"])
def test_variances_that_cannot_be_told_apart(groups):
    with pytest.raises(ValueError, match=r"told apart|single subject"):
        hd.lmm("y ~ x + (1 | g)", one_way(2).assign(g=groups)).fit()


def test_fixed_columns_that_use_up_the_subjects_leave_no_variance_to_estimate():
    study = hd.simulate.trial(n_genes=60, effects=())  # 52 subjects, 156 rows
    with pytest.raises(ValueError, match="subject"):
        hd.lmm(study.formula, study.data, penalty=None).fit()


def test_a_relaxed_step_does_not_blow_up_the_variances():
    """Near the end of this path the genes almost span the subjects."""
    study = hd.simulate.trial(200, n_subjects=50, seed=np.random.default_rng([0, 1]))
    path = hd.lmm(study.formula, study.data, unpenalized=study.unpenalized).fit().path
    assert path.criteria["converged"].all()
    assert path.variances.max(axis=None) < 10
