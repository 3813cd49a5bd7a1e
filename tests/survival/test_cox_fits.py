"""Cox fits against the partial likelihood's definition, and their invariances."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from support import quick
from survival_support import partial_likelihood, simulated, table

import hdstats as hd


def violation(result, X, weights=None, offset=0.0, **outcome):
    """Of the lasso's optimality conditions, over lambda."""
    weights = np.ones(len(X)) if weights is None else weights
    beta = result.params.to_numpy()
    sds = np.sqrt(np.average((X - np.average(X, axis=0, weights=weights)) ** 2, axis=0, weights=weights))
    slopes = partial_likelihood(X @ beta + offset, weights=weights, **outcome)[1] @ X / weights.sum() / sds
    return (
        np.where(beta == 0, np.abs(slopes) - result.lam, np.abs(slopes - result.lam * np.sign(beta))).max() / result.lam
    )


@quick
@given(st.integers(0, 10**6), st.sampled_from(["efron", "breslow"]), st.booleans(), st.booleans(), st.booleans())
def test_any_risk_sets_give_the_defined_likelihood_and_an_optimal_lasso(seed, ties, entries, stratified, weighted):
    rng = np.random.default_rng(seed)
    X, offset = rng.normal(5, 1, size=(40, 60)), rng.normal(size=40)
    start = rng.integers(-2, 4, 40) if entries else None
    stop, event = (start if entries else 0) + rng.integers(1, 7, 40), rng.uniform(size=40) < 0.7
    strata, weights = rng.integers(0, 3, 40) if stratified else None, rng.uniform(0.5, 2, 40) if weighted else None
    outcome = {"start": start, "strata": strata, "ties": ties, "weights": weights}
    model = hd.Cox(stop, event, X, offset=offset, penalty="lasso", **outcome)
    result = model.fit(0.1, tol=1e-9)
    assert result.llf == pytest.approx(partial_likelihood(X @ result.params + offset, stop, event, **outcome)[0])
    assert result.selected
    assert violation(result, X, offset=offset, stop=stop, event=event, **outcome) < 1e-6


@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array, sparse.csr_array])
def test_hundreds_of_sparse_columns_enter_at_once(storage):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2200, 500)) * (rng.uniform(size=(2200, 500)) < 0.05)
    stop, event = (
        np.ceil(10 * rng.exponential(np.exp(-X @ rng.normal(0, 0.3, 500))).clip(max=3)),
        np.arange(2200) % 4 > 0,
    )
    result = hd.Cox(stop, event, storage(X), penalty="lasso", ties="efron").fit_path([1, 0.004]).at(0.004)
    assert len(result.selected) > 350
    assert result.converged
    assert violation(result, X, stop=stop, event=event) < 2e-3


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("bars", ["", " + (1 | centre)"])
def test_frequency_weights_are_repeated_rows(ties, bars):
    data = simulated(60, 3, [1], ties=True, centres=6).assign(count=1 + np.arange(60) % 3)
    formula = f"Surv(time, event) ~ x0 + x1{bars}"
    short = hd.cox(formula, data, ties=ties, freq_weights="count", penalty=None).fit()
    long = hd.cox(formula, data.loc[data.index.repeat(data["count"])], ties=ties, penalty=None).fit()
    assert_allclose([*short.params, *short.bse, short.bic], [*long.params, *long.bse, long.bic], rtol=1e-5)
    assert_allclose(short.test_proportional_hazards(), long.test_proportional_hazards(), rtol=1e-4)
    assert_allclose(short.predict_survival(data[:3]), long.predict_survival(data[:3]), rtol=1e-4)


def test_splitting_follow_up_changes_nothing():
    data = simulated(80, 2, [1]).assign(start=0.0)
    cut = data["time"] * np.random.default_rng(0).uniform(0.1, 0.9, 80)
    halves = pd.concat([data.assign(time=cut, event=0), data.assign(start=cut)])
    whole = hd.cox("Surv(time, event) ~ x0 + x1", data, penalty=None).fit()
    split = hd.cox("Surv(start, time, event) ~ x0 + x1", halves, penalty=None).fit()
    assert_allclose([*split.params, *split.bse, split.bic], [*whole.params, *whole.bse, whole.bic])
    assert_allclose(split.predict_survival(data[:3]), whole.predict_survival(data[:3]))


def test_the_analysis_ignores_the_order_of_rows_the_unit_of_time_and_the_columns_means():
    data = simulated(100, 200, [1, -1])
    other = data.sample(frac=1, random_state=0).assign(time=lambda d: d["time"] ** 3 / 1e6, x0=lambda d: d["x0"] + 2000)
    first, second = (hd.cox("Surv(time, event) ~ .", each).fit() for each in (data, other))
    assert first.selected == second.selected == ["x0", "x1"]
    assert_allclose(first.refit().pvalues, second.refit().pvalues, rtol=1e-5)
    assert_allclose(first.predict(), second.predict().sort_index(), rtol=1e-6)
    chosen = [hd.cox("Surv(time, event) ~ .", each, penalty="lasso").fit(select="cv").lam for each in (data, other)]
    assert chosen[0] == pytest.approx(chosen[1])


def test_times_that_rounding_has_parted_are_ties():
    data = table("lung")
    noisy = data.assign(months=(data["months"] / 10 + data["age"]) - data["age"])
    assert noisy["months"].nunique() > data["months"].nunique()
    fits = [hd.cox("Surv(months, status) ~ sex", each, penalty=None).fit() for each in (data, noisy)]
    assert fits[0].llf == pytest.approx(fits[1].llf, abs=1e-9)


def test_huge_linear_predictors_do_not_overflow():
    data = simulated(50, 1, [1])
    shifted = data.assign(known=2000.0 * (data["time"] < data["time"].median()), early=lambda d: d["known"] > 0)
    fit = hd.cox("Surv(time, event) ~ x0 + offset(known)", shifted, penalty=None).fit()
    assert_allclose(fit.params, hd.cox("Surv(time, event) ~ x0 + strata(early)", shifted, penalty=None).fit().params)


@pytest.mark.parametrize("term", ["centre + strata(centre)", "I(time * 0 + 3)"])
def test_a_column_that_no_risk_set_varies_is_aliased(term):
    fit = hd.cox(f"Surv(time, event) ~ x0 + {term}", simulated(60, 1, [1], centres=3), penalty=None).fit()
    assert fit.converged
    assert fit.params.iloc[1] == 0
    assert fit.bse.isna().tolist() == [False, True]


def test_factors_lose_a_level_with_or_without_an_intercept():
    fits = [hd.cox(f"Surv(time, status) ~ celltype{end}", table("veteran"), penalty=None).fit() for end in ("", " - 1")]
    assert fits[0].params.index.tolist() == [f"celltype[T.{each}]" for each in ("large", "smallcell", "squamous")]
    pd.testing.assert_series_equal(fits[0].params, fits[1].params)


def test_a_monotone_likelihood_warns_and_its_refit_is_firths():
    data = simulated(60, 2, [1])
    data["spared"] = 1.0 * ((data["event"] == 0) & (data["time"] > 0.2))
    with pytest.warns(hd.ConvergenceWarning, match="separated by spared"):
        hd.cox("Surv(time, event) ~ x0 + spared", data, penalty=None).fit()
    X = data[["x0", "spared"]].to_numpy()

    def gradient(beta):
        return partial_likelihood(X @ beta, data["time"], data["event"])[1] @ X

    def objective(beta):
        information = [gradient(beta - step) - gradient(beta + step) for step in 1e-4 * np.eye(2)]
        return -partial_likelihood(X @ beta, data["time"], data["event"])[0] - np.linalg.slogdet(information)[1] / 2

    model = hd.Cox("time", "event", data.drop(columns="x1"), penalty=None)
    estimate = model._bound.likelihood.tests.finite_estimate(np.arange(2), "ml")
    assert estimate.fit.firth
    expected = optimize.minimize(objective, [1, -2], method="Nelder-Mead", options={"xatol": 1e-4}).x
    assert_allclose(estimate.fit.coefficients, expected, atol=2e-3)


def test_cross_validation_takes_the_training_rows_likelihood_from_that_of_all():
    data, folds = simulated(60, 8, [1], ties=True), np.arange(60) % 3
    X, lambdas = data.filter(like="x").to_numpy(), [0.2, 0.05]
    path = hd.Cox(data["time"], data["event"], X, penalty="lasso").fit_path(lambdas, tol=1e-10)
    scores = path.select(hd.tuning.CrossValidation(folds)).tuning["score"].to_numpy()
    expected = np.zeros(2)
    for k, lam in enumerate(lambdas):
        for rows in (folds != fold for fold in range(3)):
            time, event = data["time"].to_numpy(), data["event"].to_numpy()
            eta = X @ hd.Cox(time[rows], event[rows], X[rows], penalty="lasso").fit(lam, tol=1e-10).params
            gain = partial_likelihood(eta, time, event)[0] - partial_likelihood(eta[rows], time[rows], event[rows])[0]
            expected[k] -= 2 * gain / 60
    assert np.diff(scores) == pytest.approx(np.diff(expected), abs=1e-7)


def test_a_penalized_frailty_fit_is_stationary_in_its_coefficients_and_frailties():
    data = simulated(120, 150, [1, -1], centres=12)
    result = hd.cox("Surv(time, event) ~ . + (1 | centre)", data, penalty="lasso", standardize=False).fit(
        0.08, tol=1e-8
    )
    X, beta, frailties = data.filter(like="x").to_numpy(), result.params.to_numpy(), result.random_effects["centre"]
    residuals = partial_likelihood(X @ beta + frailties.to_numpy()[data["centre"], 0], data["time"], data["event"])[1]
    variance, slopes = result.cov_re["centre"].iloc[0, 0], residuals @ X / 120
    assert variance > 0.05
    assert_allclose(np.bincount(data["centre"], residuals), frailties.iloc[:, 0] / variance, atol=1e-6)
    assert_allclose(slopes[beta != 0], 0.08 * np.sign(beta[beta != 0]), atol=1e-6)
    assert np.abs(slopes).max() < 0.08 + 1e-6


@pytest.mark.parametrize("levels", [8, 60])
def test_the_integrated_likelihood_with_random_slopes_is_laplaces(levels):
    """Among 50 levels or more, the determinant keeps only each level's own block."""
    data = simulated(240, 2, [1], seed=2, ties=True, centres=levels)
    data["time"] = np.ceil(data["time"] * np.exp(data["x1"] * np.sin(data["centre"] ** 2)))
    fit = hd.cox("Surv(time, event) ~ x0 + x1 + (x1 | centre)", data, penalty=None).fit()
    own, covariance = np.column_stack([np.ones(240), data["x1"]]), np.kron(np.eye(levels), fit.cov_re["centre"])
    Z = (np.eye(levels)[data["centre"], :, None] * own[:, None]).reshape(240, -1)
    effects, outcome = fit.random_effects["centre"].to_numpy().ravel(), (data["time"], data["event"])
    eta = data[["x0", "x1"]].to_numpy() @ fit.params + Z @ effects
    llf, residuals = partial_likelihood(eta, *outcome)
    information = np.array([(residuals - partial_likelihood(eta + 1e-7 * z, *outcome)[1]) @ Z for z in Z.T]) / 1e-7
    if levels >= 50:
        information *= np.kron(np.eye(levels), np.ones((2, 2)))
    determinant = np.linalg.slogdet(np.eye(2 * levels) + covariance @ information)[1]
    assert fit.llf == pytest.approx(llf - residuals @ Z @ effects / 2 - determinant / 2, abs=1e-4)
