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
from hdstats.mixtures.surcharge import distinct_shares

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


@pytest.mark.parametrize("peer", FLEXMIX, ids=lambda peer: peer["formula"])
def test_equals_flexmix(patients, peer):
    result, ml = hd.mixture(peer["formula"], patients, peer["n_components"], penalty=None).fit(), peer["ml"]
    assert (result.llf, result.bic) == pytest.approx((ml["llf"], ml["bic"]), abs=1e-6)
    assert_allclose(result.params, ml["params"], rtol=1e-3, atol=1e-5)
    assert_allclose(result.scale**0.5, ml["sd"], rtol=1e-4)
    assert_allclose(result.mixing_weights, ml["mixing_weights"], atol=1e-5)
    assert_allclose(result.memberships()[:10], ml["memberships"], atol=1e-4)
    assert 0 < result.llf - peer["stock"]["llf"] < 0.06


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


def slopes(seed, slope, n=100):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    return np.where(rng.random(n) < 0.7, slope, -slope) * X[:, 0] + rng.normal(size=n), X


def test_a_few_rows_near_a_plane_are_no_component():
    result = hd.Mixture(*slopes(2, 0), [1, 2], penalty=None).fit()
    assert result.n_components == 1


def test_a_component_may_be_far_more_precise_than_another():
    y, X = lines()
    y[78:] = X[78:, 1] + 1e-4 * np.random.default_rng(1).normal(size=42)
    assert_allclose(fit(y, X, [1, 2]).scale ** 0.5, [0.6, 1e-4], rtol=0.25)


def test_equal_rows_count_once():
    X = np.zeros((4, 70))
    X[2, -1] = 1
    sample = hd.LM([0, 0, 0, 1], X, freq_weights=[1, 3, 2, 5])._bound.likelihood.sample
    assert_allclose(distinct_shares(sample), [0.25, 0.75, 1, 1])


def test_a_component_that_is_not_needed_has_no_discoveries():
    result = fit(*slopes(3, 0))
    assert result.pvalues_nominal.min(axis=None) < 1e-3
    assert result.pvalues.min(axis=None) > 0.05
    assert np.isinf(result.conf_int()).all(axis=None)
    assert "do not show that component 1 is needed" in result.summary().as_text()


def test_null_slopes_keep_their_level_where_components_overlap():
    results = [fit(*slopes(seed, 1.3)) for seed in range(8)]
    nominal = np.mean([result.pvalues_nominal[2:] < 0.05 for result in results])
    assert np.mean([result.pvalues[2:] < 0.05 for result in results]) <= 0.05 < nominal
    for result in results:
        table = result.summary_frame(0.3)
        assert not ((table.iloc[:, -2:].prod(axis=1) > 0) & (table["p-value"] >= 0.3)).any()
    assert sum(result.pvalues[0]["x0"] < 0.05 for result in results) >= 6


def test_uneven_errors_get_the_sandwich_and_its_margin():
    """Components 1000 apart are two regressions, so statsmodels' HC3 applies to each."""
    y, X = lines()
    y += X[:, 1] * np.random.default_rng(1).normal(size=120) + 1000 * (np.arange(120) >= 78)
    errors, ols = fit(y, X)._standard_errors, sm.OLS(y[:78], sm.add_constant(X[:78])).fit()
    x = sm.OLS(X[:78, 1], sm.add_constant(X[:78, 0])).fit().resid
    parts = x**2 * (1 + x**2 / np.mean(x**2))
    margin = 1 + 3 * (parts @ parts) / parts.sum() ** 2
    assert errors.corrected[0, 2] == pytest.approx(ols.HC3_se[2] * np.sqrt(78 / 75 * margin), rel=1e-4)


def test_one_row_cannot_tell_its_level_from_its_component():
    y, X = lines()
    result = fit(y + 8 * (np.arange(len(y)) >= 78), np.column_stack([X, np.arange(len(y)) == 3]))
    assert result.pvalues_nominal.loc["x2"].min() < 1e-3
    assert result.pvalues.loc["x2"].min() > 0.5


@pytest.mark.parametrize("n_components", [None, 2])
def test_an_exact_line_is_named(n_components):
    X = lines()[1]
    with pytest.raises(hd.mixtures.CollapseError, match="one linear model fits 'y' exactly") as caught:
        fit(2 * X[:, 0], X, n_components)
    assert "fewer components" not in str(caught.value)
