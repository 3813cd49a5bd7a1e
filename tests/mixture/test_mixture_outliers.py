"""Gross outliers: the fit must be that of the data without them, and must name them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import hdstats as hd
from hdstats.mixtures.outliers import deletions
from hdstats.mixtures.starts import Starts


def draw(seed=0, n=120, p=2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return np.where(np.arange(n) < 0.6 * n, 3, -3) * X[:, 0] + rng.normal(size=n) / 2, X


def fit(y, X, n_components=2, **options):
    return hd.Mixture(y, X, n_components, penalty=None, n_starts=5, **options).fit()


@pytest.mark.parametrize("values", [[15], [1e12], [9999] * 30, [-40, 300, 5000]], ids=["near", "far", "tied", "mixed"])
def test_the_fit_is_that_without_the_outliers(values):
    (y, X), count = draw(), len(values)
    y[:count] = values
    result, clean = fit(y, X), fit(y[count:], X[count:], noise=False)
    assert result.noise_rows.tolist() == list(range(count))
    assert (result.nobs, result.bic) == (clean.nobs, pytest.approx(clean.bic))
    assert_allclose(result.params, clean.params, atol=1e-6)
    assert result.labels.tolist() == [-1] * count + clean.labels.tolist()
    assert not result.memberships()[:count].any(axis=None)


def test_a_penalized_fit_and_its_refits_name_the_row():
    (y, X), (new_y, new_X) = draw(p=8), draw(1, p=8)
    y[3], new_y[5] = 9999, -500
    data, new = (pd.DataFrame(x).add_prefix("x").assign(y=v).rename("id{}".format) for v, x in [(y, X), (new_y, new_X)])
    path = hd.mixture("y ~ .", data, 2, n_starts=5).fit_path([0.3])
    result = path.select(hd.tuning.CrossValidation(np.arange(120) % 2))
    assert result.supports == [["x0"], ["x0"]]
    assert result.resid["id3"] > 9900
    assert "Rows set aside (outliers)" in result.summary().as_text()
    for each, row in [(result, "id3"), (result.refit(), "id3"), (result.refit(new), "id5")]:
        assert each.noise_rows.tolist() == [row]
        assert row in repr(each)
    assert_allclose(result.refit(new).params, result.refit(new.drop("id5")).params)
    assert "id3" in result.summary().as_text()


def test_a_small_distant_subgroup_is_a_component():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 10))
    result = fit(np.where(np.arange(300) < 20, 15 + X[:, 1], 2 * X[:, 0]) + rng.normal(size=300), X, [1, 2])
    assert result.labels.tolist() == [1] * 20 + [0] * 280


def test_a_rare_level_cannot_buy_an_outlier():
    y, X = draw()
    y[0], X[:, 1] = 9999, np.arange(120) < 4
    assert fit(y, X).noise_rows.tolist() == [0]


def test_far_rows_that_the_model_explains_are_kept():
    y, X = draw()
    y[0], X[0, 0] = 900, 300
    assert fit(y, X).noise_rows.empty
    y[0] = 9999
    assert fit(y, X, weights=np.append(1e-8, np.ones(119))).noise_rows.empty
    assert fit(y, X, 1, noise=False).llf == pytest.approx(sm.OLS(y, sm.add_constant(X)).fit().llf)


def test_a_collapse_without_the_outlier_names_it():
    X = draw()[1]
    with pytest.raises(hd.mixtures.CollapseError, match=r"fits 'y' exactly.*without row 7,"):
        fit(2 * X[:, 0] + 50 * (np.arange(120) == 7), X, 1)


def test_distances_are_studentized_residuals():
    y, X = draw()
    problem = hd.Mixture(y, X, 1, penalty=None).problem
    found = deletions(Starts(problem, 1, 0).refits(1)[0], problem.sample, np.ones(120), np.zeros(120, dtype=bool))
    expected = sm.OLS(y, sm.add_constant(X)).fit().outlier_test()
    assert_allclose(found.t[0], np.abs(expected[:, 0]))
    assert_allclose(found.chances[0].clip(max=1), expected[:, 2])
