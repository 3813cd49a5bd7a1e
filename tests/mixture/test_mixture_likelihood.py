"""Unpenalized mixtures, against flexmix, least squares and numerical derivatives."""

import json
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import hdstats as hd

FLEXMIX = json.loads((Path(__file__).parents[1] / "reference/flexmix.json").read_text())["fits"]


@pytest.fixture(scope="module")
def patients():
    return hd.datasets.load("pbcseq").drop_duplicates("id")


def lines(seed=0, n=120):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return np.where(np.arange(n) < 0.65 * n, 1 + 2 * X[:, 0], -X[:, 0] + X[:, 1]) + 0.6 * rng.normal(size=n), X


def fit(y, X, n_components=2, **options):
    return hd.Mixture(y, X, n_components, penalty=None, n_starts=20, **options).fit()


@pytest.mark.parametrize("peer", FLEXMIX[:3], ids=lambda peer: peer["formula"])
def test_equals_flexmix(patients, peer):
    result, ml = hd.mixture(peer["formula"], patients, peer["n_components"], penalty=None).fit(), peer["ml"]
    assert (result.llf, result.bic) == pytest.approx((ml["llf"], ml["bic"]), abs=1e-6)
    assert_allclose(result.params, ml["params"], rtol=1e-3, atol=1e-5)
    assert_allclose(result.scale**0.5, ml["sd"], rtol=1e-4)
    assert_allclose(result.mixing_weights, ml["mixing_weights"], atol=1e-5)
    assert_allclose(result.memberships()[:10], ml["memberships"], atol=1e-4)
    assert 0 < result.llf - peer["stock"]["llf"] < 0.06


def test_finds_a_higher_maximum_than_flexmix_where_there_are_two(patients):
    result = hd.mixture(FLEXMIX[3]["formula"], patients, 2, penalty=None).fit()
    means = (
        np.column_stack([np.ones(len(patients)), np.log(patients["bili"]), patients["edema"]]) @ result.params.values
    )
    densities = stats.norm.pdf(patients[["protime"]], means, result.scale**0.5) @ result.mixing_weights.values
    assert result.llf == pytest.approx(np.log(densities).sum())
    assert result.llf > FLEXMIX[3]["ml"]["llf"] + 1


def test_standard_errors_invert_the_numerical_hessian():
    y, X = lines()
    weights, offset = np.linspace(0.5, 3, len(y)), np.sin(np.arange(len(y))) / 5
    result = fit(y, X, weights=weights, offset=offset)

    def llf(theta):
        means = sm.add_constant(X) @ theta[:6].reshape(3, 2) + offset[:, None]
        logs = stats.norm.logpdf(y[:, None], means, np.sqrt(theta[6:8] / weights[:, None]))
        return special.logsumexp(logs + np.log([theta[8], 1 - theta[8]]), axis=1).sum()

    theta = np.concatenate([result.params.values.ravel(), result.scale, result.mixing_weights[:1]])
    assert result.llf == pytest.approx(llf(theta))
    assert np.abs(approx_fprime(theta, llf, centered=True)).max() < 1e-4
    assert_allclose(result.bse.values.ravel(), np.diag(np.linalg.inv(-approx_hess(theta, llf)))[:6] ** 0.5, rtol=1e-4)


def test_one_component_is_least_squares():
    y, X = lines()
    result, ols = fit(y, X, 1), sm.OLS(y, sm.add_constant(X)).fit()
    assert result.llf == pytest.approx(ols.llf)
    assert_allclose(result.pvalues[0], ols.pvalues)
    assert_allclose(result.conf_int().loc[0], ols.conf_int())


def test_bic_counts_the_components():
    y, X = lines()
    result = fit(y, X, None)
    table = result.component_criteria
    assert result.n_components == table["bic"].idxmin() == 2
    assert_allclose(table["bic"], np.log(len(y)) * (5 * table.index - 1) - 2 * table["llf"])
    assert "Number of components" in result.summary().as_text()
    assert fit(X[:, 0] + np.random.default_rng(1).normal(size=len(y)), X, [1, 2]).n_components == 1


def test_frequency_weights_are_repeated_rows():
    y, X = lines()
    counts = 1 + np.arange(len(y)) % 3
    weighted, repeated = fit(y, X, freq_weights=counts), fit(y.repeat(counts), X.repeat(counts, axis=0))
    assert weighted.bic == pytest.approx(repeated.bic)
    assert_allclose(weighted.summary_frame(), repeated.summary_frame(), rtol=1e-4)


def test_an_aliased_column_has_no_test():
    y, X = lines()
    result = fit(y, np.column_stack([X, X.sum(axis=1), np.ones(len(y))]))
    assert result.llf == pytest.approx(fit(y, X).llf)
    assert result.bse.isna().all(axis=1).tolist() == [False, False, False, True, True]


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(-6, 6), st.floats(-6, 6), st.floats(-1e3, 1e3))
def test_units_and_row_order_do_not_matter(seed, log_y_unit, log_x_unit, shift):
    y, X = lines(seed)
    order, y_unit, x_unit = np.random.default_rng(seed).permutation(len(y)), 10**log_y_unit, 10**log_x_unit
    plain, moved = fit(y, X), fit((y[order] + shift) * y_unit, (X[order] - shift) * x_unit)
    assert moved.llf == pytest.approx(plain.llf - len(y) * np.log(y_unit), abs=1e-6)
    assert_allclose(moved.memberships(), plain.memberships().iloc[order], atol=1e-5)
    assert_allclose(moved.zvalues[1:], plain.zvalues[1:], atol=1e-4)


def test_collapse_is_refused_or_passed_over():
    y, X = lines()
    y[:78] = 0  # a detection limit
    with pytest.raises(ValueError, match="collapsed: a component fits its rows exactly"):
        fit(y, X)
    result = fit(y, X, [1, 2])
    assert result.component_criteria["bic"].isna().tolist() == [False, True]
    assert "With 2 components: The mixture collapsed" in result.summary().as_text()
