"""A fit without a solution never passes for one that has it."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import hdstats as hd


def separated():
    X = np.random.default_rng(0).normal(size=(60, 8))
    return X[:, 0] > 0, X


def test_separation_stops_the_path_with_a_reason():
    path = hd.GLM(*separated(), "binomial").fit_path()
    assert "separate" in path.stop_reason
    assert not path.criteria["converged"].iloc[-1]


def test_a_separated_fit_warns_and_says_so_everywhere():
    with pytest.warns(hd.ConvergenceWarning, match="x0") as caught:
        result = hd.GLM(*separated(), "binomial").fit(lam=0.01)
    assert caught[0].filename == __file__
    assert not result.converged
    assert "NOT converged" in repr(result)
    assert "separated" in result.summary().as_text()


@pytest.mark.parametrize("family", [sm.families.Binomial(), sm.families.Poisson()], ids=["binomial", "poisson"])
def test_a_group_without_events_loses_only_its_own_test(family):
    rng = np.random.default_rng(1)
    x, rare = rng.normal(size=100), np.arange(100) < 8
    y = rng.binomial(1, 1 / (1 + np.exp(-x))) * ~rare
    with pytest.warns(hd.ConvergenceWarning, match="x1"):
        result = hd.GLM(y, np.column_stack([x, rare]), family, penalty=None).fit()
    peer = sm.GLM(y[~rare], sm.add_constant(x[~rare]), family).fit(tol=1e-12)
    assert not result.converged
    assert_allclose(result.pvalues, [*peer.pvalues, np.nan], rtol=1e-4)


def test_a_strong_effect_is_not_mistaken_for_separation():
    x = np.linspace(-1, 1, 200)
    y = (x > 0).astype(float)
    y[[98, 101]] = y[[101, 98]]
    result = hd.GLM(y, x[:, None], "binomial", penalty=None).fit()
    with warnings.catch_warnings(action="ignore"):
        peer = sm.Logit(y, sm.add_constant(x)).fit(disp=0, maxiter=200)
    assert result.converged
    assert_allclose(result.bse, peer.bse, rtol=1e-4)


def test_the_flag_agrees_with_the_certificate_where_the_error_variance_collapses():
    study = hd.simulate.published(p=200, n_subjects=10)
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = hd.lmm(study.formula, study.data, penalty="lasso").fit(lam=1e-7)
    assert result.converged == (result.kkt_violation <= 1e-3 * result.lam)
    assert [warning.category for warning in caught] == ([] if result.converged else [hd.ConvergenceWarning])


def test_a_path_warns_of_given_lambdas_without_a_solution():
    with pytest.warns(hd.ConvergenceWarning, match="lambdas"):
        path = hd.GLM(*separated(), "binomial").fit_path([1, 0.01, 0.001])
    assert list(path.criteria["converged"]) == [True, False, False]
