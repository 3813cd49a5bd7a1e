"""Linear models with several grouping factors, against dense linear algebra."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mixed_support import GENES, loadings, model, multicentre, predictors
from numpy.testing import assert_allclose
from scipy import stats
from support import penalty_slope, quick

import hdstats as hd
from hdstats._core.effects import EffectsFactor
from hdstats.covariance.grouping import Grouping
from hdstats.covariance.random_effects import RandomEffects
from hdstats.tuning.folds import Units

BARS = ["(1 | centre/bed)", "(time | patient) + (1 | batch)", "(1 | batch) + (time || centre) + (1 | patient)"]


@quick
@given(st.integers(0, 10**6), st.lists(st.tuples(st.integers(2, 12), st.integers(1, 3)), min_size=1, max_size=4))
def test_the_blocked_factor_is_the_dense_one(seed, shapes):
    rng, n = np.random.default_rng(seed), 30
    island = rng.integers(3, size=n) * (seed % 2)  # levels that share no row fall into separate parts
    groupings = tuple(
        Grouping.build(
            np.unique(island * m + rng.integers(m, size=n), return_inverse=True)[1],
            rng.normal(size=(n, q)),
            [range(q)],
            "unstructured",
        )
        for m, q in shapes
    )
    structure, weights = RandomEffects(groupings), rng.uniform(0.2, 3, n)
    theta, numbers = rng.normal(size=structure.n_parameters), structure.blocking.numbers

    def dense(theta):
        U = np.zeros((n, sum(each.size for each in numbers)))
        for grouping, root, own in zip(groupings, structure.roots(theta), numbers, strict=True):
            np.put_along_axis(U, own[grouping.codes], grouping.Z @ root, axis=1)
        return np.eye(U.shape[1]) + U.T * weights @ U, np.linalg.inv(np.diag(1 / weights) + U @ U.T)

    factor, (A, metric), identity = (
        EffectsFactor(structure.blocking, theta, weights),
        dense(theta),
        np.eye(n, order="F"),
    )
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(A)[1])
    assert_allclose(factor.solve(identity), metric, atol=1e-10)
    B = factor.whiten(identity)
    assert_allclose(B.T @ B, metric, atol=1e-10)
    assert_allclose(factor.whiten_transposed(identity), B.T, atol=1e-10)
    index = np.hstack([each[rng.integers(len(each), size=9)] for each in numbers])
    assert_allclose(factor.inverse_blocks(index), np.linalg.inv(A)[index[:, :, None], index[:, None]], atol=1e-10)
    move = 1e-6 * rng.normal(size=len(theta))
    change = np.linalg.slogdet(dense(theta + move)[0])[1] - np.linalg.slogdet(dense(theta - move)[0])[1]
    assert 2 * factor.determinant_gradient() @ move == pytest.approx(change, rel=1e-4, abs=1e-11)
    other = theta * rng.uniform(0, 2, len(theta))
    assert np.linalg.eigvalsh(dense(other)[1] - structure.retained(theta, other, weights) * metric)[0] > -1e-10


@pytest.mark.parametrize("bars", BARS)
@pytest.mark.parametrize("penalty", ["lasso", "scad"])
def test_a_penalized_fit_is_stationary_in_coefficients_and_variances(bars, penalty):
    data = multicentre()
    weights = np.random.default_rng(1).uniform(1, 4, len(data))
    result = model(data, bars, penalty=penalty, weights=weights, unpenalized="time").fit(0.05, tol=1e-8)
    X, U, n = predictors(result, data), loadings(result, data), len(data)
    errors = data["y"].to_numpy() - X @ result.params

    def llf(stretches, scale=result.scale):
        return stats.multivariate_normal(cov=np.diag(scale / weights) + U * stretches @ U.T).logpdf(errors)

    assert result.llf == pytest.approx(llf(1))
    assert result.llf > max(llf(0.99), llf(1.01), llf(1, 0.99 * result.scale), llf(1, 1.01 * result.scale))
    metric = np.linalg.inv(np.diag(1 / weights) + U @ U.T / result.scale) / weights.mean()
    centred = X[:, 2:] - np.average(X[:, 2:], axis=0, weights=weights)
    scales, beta = np.sqrt(np.mean(centred * (metric @ centred), axis=0)), result.params.to_numpy()[2:]
    gradient, slope = (
        centred.T @ metric @ errors / n / scales,
        penalty_slope(result.penalty, np.abs(beta) * scales, 0.05),
    )
    assert 2 <= np.count_nonzero(beta) < len(GENES)
    assert np.where(beta == 0, np.abs(gradient) - slope, np.abs(gradient - slope * np.sign(beta))).max() < 1e-7
    assert_allclose(result.resid, metric @ errors * weights.mean() / weights, atol=1e-7)


@pytest.mark.parametrize("bars", BARS)
def test_predictions_and_their_errors_are_hendersons(bars):
    data = multicentre()
    fit = model(data, bars, fixed="time + g0 + g1", penalty=None).fit(use_t=False)
    new = data.iloc[[0, 40, 90, 150]].assign(batch=[3, 99, 1, 99], patient=[0, 8, 99, 99], centre=[0, 1, 2, 99])
    U, U_new = np.split(loadings(fit, pd.concat([data, new])), [len(data)])
    C, C_new = np.hstack([predictors(fit, data), U]), np.hstack([predictors(fit, new), U_new])
    covariance = np.linalg.inv(C.T @ C / fit.scale + np.diag(np.arange(C.shape[1]) >= len(fit.params)))
    interval = fit.predict_interval(new, kind="mean")
    assert_allclose(interval["mean"], C_new @ covariance @ C.T @ data["y"] / fit.scale, atol=1e-7)
    margins = stats.norm.isf(0.025) * np.sqrt(np.diag(C_new @ covariance @ C_new.T))
    assert_allclose(interval["upper"] - interval["mean"], margins, rtol=1e-6)
    assert_allclose(fit.predict(new, population=True), predictors(fit, new) @ fit.params)
    assert fit.predict(new.assign(centre=np.nan, patient=np.nan)).isna().all()


@pytest.mark.parametrize(
    ("bars", "centres", "whole", "count"),
    [
        ("(1 | centre/bed)", 6, "centre", 6),
        ("(1 | centre) + (1 | patient) + (1 | batch)", 6, "centre", 6),
        ("(1 | centre/bed)", 2, "patient", 12),  # a half would have a single centre
        ("(1 | batch) + (time | patient)", 6, "patient", 36),
    ],
)
def test_folds_keep_the_outermost_factor_whole(bars, centres, whole, count):
    data = multicentre(centres=centres)
    units = Units(model(data, bars)._bound.likelihood.sample)
    folds = units.deal(2, np.random.default_rng(0))
    assert units.count == count
    assert (pd.Series(folds(0)).groupby(data[whole]).nunique() == 1).all()
    with pytest.raises(ValueError, match="keep each subject's rows together"):
        model(data, bars).fit(select=hd.tuning.CrossValidation(folds=data["batch"]))


def test_nesting_is_the_two_factors_written_out():
    data = multicentre()
    short, long = (model(data, bars).fit() for bars in ("(1 | centre/bed)", "(1 | patient) + (1 | centre)"))
    assert list(short.cov_re) == ["centre", "centre:bed"]
    assert list(short.path.variances) == ["Intercept | centre", "Intercept | centre:bed", "Residual"]
    assert_allclose(short.params, long.params, atol=1e-5)
    assert_allclose(short.random_effects["centre:bed"], long.random_effects["patient"], atol=1e-4)


@pytest.mark.parametrize(
    ("bars", "fixed", "message"),
    [
        ("(1 | patient) + (1 | centre:bed)", "g0", "'patient', 'centre:bed' cannot be told apart"),
        ("(1 | centre/time)", "g0", "'centre:time' has one row per subject"),
        ("(1 | time)", "g0", "'time' has one row per subject"),
        ("(1 | centre/bed)", "C(centre)", "each of the 6 subjects of 'centre' exactly"),
    ],
)
@pytest.mark.parametrize("penalty", [None, "scad"])
def test_variances_that_cannot_be_identified(bars, fixed, message, penalty):
    with pytest.raises(ValueError, match=message):
        model(multicentre(), bars, fixed=fixed, unpenalized=fixed, penalty=penalty).fit()


def test_a_response_that_the_effects_fit_exactly():
    with pytest.raises(ValueError, match="exactly, so there is no error variance"):
        model(multicentre().eval("y = sin(patient) + batch"), "(1 | patient) + (1 | batch)")


def test_too_many_crossed_effects_are_refused():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.normal(size=60000), "a": rng.integers(12000, size=60000)})
    with pytest.raises(ValueError, match="The limit is 10,000"):
        hd.lmm("y ~ (1 | a) + (1 | b)", data.assign(b=rng.integers(11000, size=60000)))
