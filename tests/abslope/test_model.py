"""hd.abslope and hd.ABSLOPE, as a user meets them."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import hdstats as hd
from hdstats.bayesian import estimator, model

SIGNALS = ["x1", "x4", "x7"]


def simulate(n=80, p=20, seed=0, missing=0.1, effect=1.0):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(n, p + 1))
    X = (noise[:, 1:] + 0.5 * noise[:, :-1]) / 1.25**0.5
    y = 2 + effect * (X[:, 1] - X[:, 4] + X[:, 7]) + 0.5 * rng.normal(size=n)
    X[rng.random(X.shape) < missing] = np.nan
    return y, X


def table(y, X):
    return pd.DataFrame(X, index=np.arange(len(y))[::-1] * 2).add_prefix("x").assign(y=y)


@pytest.fixture(scope="module")
def data():
    return table(*simulate())


@pytest.fixture(scope="module")
def result(data):
    return hd.abslope("y ~ .", data).fit()


@pytest.mark.parametrize("method", ["slobe", "saem"])
@pytest.mark.parametrize("shape", [(80, 20), (70, 300)])
def test_finds_the_signals_with_little_shrinkage(method, shape):
    y, X = simulate(*shape)
    before = X.copy()
    fit = hd.ABSLOPE(y, X).fit(method=method)
    assert fit.converged
    assert fit.selected == SIGNALS == list(fit.inclusion_probabilities.loc[lambda p: p > 0.5].index)
    np.testing.assert_allclose(fit.params[["Intercept", *SIGNALS]], [2, 1, -1, 1], atol=0.25)
    assert fit.scale**0.5 == pytest.approx(0.5, abs=0.12)
    np.testing.assert_array_equal(X, before)


@pytest.mark.parametrize("confirm", [True, False])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_last_step_is_a_weighted_slope_solution(confirm, intercept):
    y, X = simulate()
    fit = hd.ABSLOPE(y - 2, X + 0.3, intercept=intercept).fit(confirm=confirm, sigma=0.5)
    weights, filled = fit.row_weights.to_numpy() / fit.row_weights.sum(), fit._bound.design.X
    assert fit.lam == pytest.approx(0.5 / fit.row_weights.sum() ** 0.5)
    norms = np.sqrt(weights @ (filled - intercept * (weights @ filled)) ** 2)
    stretch, beta = norms * fit.penalty_weights.to_numpy()[intercept:], fit.params.to_numpy()[intercept:]
    gradient = (weights * fit.resid.to_numpy()) @ filled
    bounds = fit.lam * stats.norm.isf(0.1 * np.arange(1, 21) / 40)
    assert np.all(np.cumsum(np.sort(np.abs(gradient / stretch))[::-1] - bounds) < 1e-4)
    magnitudes = np.sort(np.abs(beta[beta != 0] * stretch[beta != 0]))[::-1]
    assert gradient @ beta == pytest.approx(magnitudes @ bounds[: len(magnitudes)], rel=1e-3)


def test_imputations_and_likelihood_follow_the_joint_normal(data, result):
    gaussian, beta = result._bound.design.encoder.gaussian, result.params.to_numpy()
    covariance = np.linalg.inv(gaussian.precision.times(np.eye(20))) * np.outer(gaussian.scales, gaussian.scales)
    loadings = np.vstack([np.eye(20), beta[1:]])
    joint, mean = loadings @ covariance @ loadings.T, loadings @ gaussian.means
    joint[-1, -1] += result.scale
    mean[-1] += beta[0]

    def conditional(row, wanted, known):
        slopes = np.linalg.solve(joint[np.ix_(known, known)], joint[np.ix_(known, wanted)]).T
        return mean[wanted] + slopes @ (row - mean)[known], joint[np.ix_(wanted, wanted)] - slopes @ joint[known][
            :, wanted
        ]

    llf, is_response = 0, np.arange(21) == 20
    for row, imputed, fitted in zip(data.to_numpy(), result.imputed.to_numpy(), result.fittedvalues, strict=True):
        gaps = np.isnan(row)
        np.testing.assert_allclose(imputed[gaps[:-1]], conditional(row, gaps, ~gaps)[0])
        centre, variance = conditional(row, is_response, ~gaps & ~is_response)
        assert fitted == pytest.approx(centre.item())
        llf += stats.norm.logpdf(row[-1], fitted, variance.item() ** 0.5)
    assert result.llf == pytest.approx(llf)


@pytest.mark.parametrize("method", ["slobe", "saem"])
def test_units_shifts_and_row_order_do_not_matter(method):
    y, X = simulate()
    units, order = np.logspace(-8, 8, 20), np.random.default_rng(0).permutation(80)
    fit = hd.ABSLOPE(y, X).fit(method=method)
    moved = hd.ABSLOPE(1e6 * (y[order] + 1000), (X[order] + 1e4) * units).fit(method=method)
    np.testing.assert_allclose(moved.params[1:] * units / 1e6, fit.params[1:], rtol=1e-5)
    np.testing.assert_allclose(moved.inclusion_probabilities, fit.inclusion_probabilities, atol=1e-6)


def test_only_saem_follows_the_seed():
    fit = hd.ABSLOPE(*simulate(p=8, missing=0)).fit
    assert fit(seed=1).params.equals(fit(seed=2).params)
    first = fit(method="saem", seed=1).params
    assert first.equals(fit(method="saem", seed=1).params)
    assert not first.equals(fit(method="saem", seed=2).params)


def test_noise_is_seldom_selected():
    assert sum(bool(hd.ABSLOPE(*simulate(50, 50, seed, effect=0)).fit().selected) for seed in range(30)) <= 3


def test_a_stand_in_is_not_confirmed_but_strong_twins_stay():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(100, 100)), rng.normal(size=100)
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    noise -= X[:, 0] * (X[:, 0] @ noise) / (X[:, 0] @ X[:, 0])
    weak = hd.ABSLOPE(0.5 * X[:, 0] + noise, X)  # t is about 5
    assert {"x0", "x1"} & set(weak.fit(confirm=False).selected)
    assert weak.fit().selected == []
    assert hd.ABSLOPE(3 * X[:, 0] + noise, X).fit().params[["x0", "x1"]].sum() == pytest.approx(3, abs=0.3)


def test_prediction_fills_gaps_without_the_response(data, result):
    new = data.drop(columns="y")
    pd.testing.assert_series_equal(result.predict(new.iloc[:, ::-1]), result.fittedvalues)
    assert result.predict(new.iloc[:1] * np.nan).item() == pytest.approx(data["y"].mean(), abs=0.2)
    with pytest.raises(ValueError, match="other columns"):
        result.predict(new[SIGNALS])
    complete = table(*simulate(missing=0))
    assert hd.abslope("y ~ .", complete).fit().predict(new).notna().all()
    unfilled = hd.abslope("y ~ .", complete, missing="raise").fit().predict(new)
    assert unfilled.isna().equals(new[SIGNALS].isna().any(axis=1))


def test_factors_interactions_and_unpenalized_terms(data):
    arm = np.resize(["a", "b", "c"], 80)
    trial = data.assign(arm=pd.Series(arm, data.index).mask(np.arange(80) < 4), y=data["y"] + 3 * (arm == "c"))
    fit = hd.abslope("y ~ arm * x0 + x1 + x2 + x4 + x7", trial, unpenalized="x2").fit()
    assert set(fit.selected) == {"arm[T.c]", *SIGNALS}
    assert fit.params["x2"] != 0
    assert "x2" not in fit.inclusion_probabilities
    pd.testing.assert_series_equal(fit.predict(trial), fit.fittedvalues)


def test_offsets_and_weights(data, result):
    shifted = hd.abslope("y ~ .", data.assign(y=data["y"] + np.arange(80), o=np.arange(80)), offset="o").fit()
    np.testing.assert_allclose(shifted.params, result.params, rtol=1e-6)
    heavy = hd.abslope("y ~ .", data, weights=np.full(80, 1e4)).fit()
    np.testing.assert_allclose(heavy.params, result.params, rtol=1e-6)
    assert (heavy.scale, heavy.llf) == pytest.approx((1e4 * result.scale, result.llf))
    noisy = np.arange(80) < 20
    spoilt = data.assign(y=data["y"] + 50 * noisy * np.random.default_rng(1).normal(size=80))
    assert hd.abslope("y ~ .", spoilt, weights=np.where(noisy, 1e-4, 1)).fit().selected == SIGNALS


def test_missing_policies():
    data = table(*simulate(missing=0.01))
    with pytest.raises(ValueError, match="rows have missing values"):
        hd.abslope("y ~ .", data, missing="raise")
    dropped = hd.abslope("y ~ .", data, missing="drop").fit()
    pd.testing.assert_series_equal(dropped.params, hd.abslope("y ~ .", data.dropna()).fit().params)


def test_degenerate_data():
    y, X = simulate()
    assert hd.ABSLOPE(np.full(80, 3.0), X).fit().params.tolist() == [3] + [0] * 20
    awkward = np.column_stack([X, X[:, 1], np.where(np.arange(80) % 5, 7, np.nan), [1] + [np.nan] * 79])
    fit = hd.ABSLOPE(y, awkward).fit()
    assert fit.params[["x1", "x20"]].sum() == pytest.approx(1, abs=0.2)
    assert (fit.imputed["x21"] == 7).all()
    assert "Constant, and so set to 0: x21, x22" in str(fit.summary())
    assert hd.ABSLOPE(y, X[:, 1]).fit().selected == ["x0"]
    assert hd.ABSLOPE(y[:3], np.nan_to_num(X[:3])).fit().selected == []
    complete = np.nan_to_num(X)
    exact = hd.ABSLOPE(2 * complete[:, 3], sparse.csc_array(complete)).fit()
    assert exact.selected == ["x3"]
    assert exact.params["x3"] == pytest.approx(2)


def test_gaps_in_a_dominant_column_do_not_hide_the_others():
    y, X = simulate(missing=0)
    y += 1000 * X[:, 0]
    X[:8, 0] = np.nan
    assert hd.ABSLOPE(y, X).fit().selected == ["x0", *SIGNALS]


@pytest.mark.parametrize("method", ["slobe", "saem"])
def test_a_model_may_end_with_no_coefficient(method):
    y, X = simulate(effect=0, missing=0.02)
    fit = hd.ABSLOPE(y - 2, X, intercept=False).fit(method=method)
    assert fit.converged
    assert not fit.params.any()
    assert not fit.predict(X).any()
    assert fit.scale == pytest.approx(np.mean((y - 2) ** 2))
    assert "0 of 20" in str(fit.summary())


def test_refit_and_fdr_are_those_of_the_linear_model():
    y, X = simulate(p=8, missing=0)
    X[:8, 1] = np.nan
    fit, linear = hd.ABSLOPE(y, X, q=0.05).fit(), hd.LM(y, X, missing="impute").fit()
    assert fit.selected == linear.selected
    pd.testing.assert_frame_equal(fit.refit().summary_frame(), linear.refit().summary_frame())
    pd.testing.assert_frame_equal(fit.fdr().table, linear.fdr(0.05).table)
    assert fit.refit(y=simulate(p=8, seed=1)[0], data=simulate(p=8, seed=1, missing=0)[1]).pvalues.max() < 1e-6
    with pytest.raises(AttributeError, match="refit"):
        _ = fit.pvalues


def test_summary_and_record(data, result):
    summary, cells = result.summary(), data.isna().sum()
    for text in (summary.as_text(), summary.as_html(), summary.as_latex()):
        assert f"{cells.sum()} ({100 * cells.sum() / 1600:.1f}" in text
        assert "inclusion probability" in text
    assert result.summary_frame()["missing"].tolist() == [0, *cells[SIGNALS]]
    assert hd.compare([result]).loc["n_selected"].item() == 3
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.scale = 1
    for name in ("params", "inclusion_probabilities", "row_weights", "penalty_weights", "imputed"):
        handed = getattr(result, name)
        handed.iloc[0] = -99
        assert np.all(getattr(result, name).iloc[0] != -99)
    copy = pickle.loads(pickle.dumps(result))
    assert str(copy.summary()) == str(summary)
    assert copy.predict(data).equals(result.predict(data))


def test_an_unsettled_iteration_warns(data, monkeypatch):
    monkeypatch.setattr(estimator, "_FINAL", (1e-4, 1))
    with pytest.warns(hd.ConvergenceWarning):
        assert not hd.abslope("y ~ .", data).fit().converged


@pytest.mark.parametrize(
    ("options", "settings", "error", "message"),
    [
        ({"q": 1}, {}, ValueError, "q must be"),
        ({"q": "0.1"}, {}, TypeError, "q must be"),
        ({"missing": "mean"}, {}, ValueError, "missing must be"),
        ({"sigma": 1}, {}, TypeError, "sigma goes to fit"),
        ({"penalty": "lasso"}, {}, TypeError, "no keyword 'penalty'"),
        ({"freq_weights": np.ones(80)}, {}, ValueError, "a row for each"),
        ({"penalty_weights": {"x1": 2}}, {}, ValueError, "its own penalty weights"),
        ({"unpenalized": "."}, {}, ValueError, "needs penalized columns"),
        ({}, {"method": "gibbs"}, ValueError, "method must be"),
        ({}, {"sigma": 0}, ValueError, "sigma must be"),
        ({}, {"confirm": "no"}, TypeError, "confirm must be"),
        ({}, {"seed": -1}, ValueError, "seed must be"),
    ],
)
def test_bad_arguments(data, options, settings, error, message):
    with pytest.raises(error, match=message):
        hd.abslope("y ~ .", data, **options).fit(**settings)


def test_bad_data(data, monkeypatch):
    for formula, bad, message in [
        ("y ~ .", data.assign(x3=np.nan), "x3"),
        ("y ~ .", data.assign(x3=np.inf), "x3"),
        ("y ~ .", data.fillna(0).iloc[:2], "two rows more"),
        ("y ~ x1 + (1 | x2)", data, "lmm"),
    ]:
        with pytest.raises(ValueError, match=message):
            hd.abslope(formula, bad)
    monkeypatch.setattr(model, "MOST_CELLS", 1000)
    with pytest.raises(ValueError, match="not 80 x 20"):
        hd.abslope("y ~ .", data)
