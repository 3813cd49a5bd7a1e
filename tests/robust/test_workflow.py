"""Tuning, inference and invariances under outliers."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import hdstats as hd

LOSSES = ["huber", "tukey", "dpd", "quantile", "rank"]


@pytest.mark.parametrize("loss", LOSSES)
def test_signals_are_found_and_tested(spoiled, loss):
    result = hd.LM(spoiled.y, spoiled.X, loss=loss).fit()
    if loss == "rank":  # it has less power, for the outliers take the top ranks
        assert {"x0", "x1"} <= set(result.fdr().discoveries)
    else:
        assert result.selected == spoiled.signals
        assert np.linalg.norm(result.params.to_numpy()[1:] - spoiled.beta) < 0.4
        assert result.refit().pvalues[spoiled.signals].max() < 1e-3
        assert set(spoiled.signals) <= set(result.fdr().discoveries)
        assert f"{result.scale**0.5:.4f}" in str(result.summary())
    assert loss in str(result.summary()).lower()


@pytest.mark.parametrize("loss", LOSSES)
def test_units_shift_and_row_order_do_not_matter(spoiled, loss):
    y, X, order = spoiled.y, spoiled.X, spoiled.rng.permutation(60)
    plain, moved = hd.LM(y, X, loss=loss).fit(), hd.LM(1e6 * y[order] - 3e8, X[order], loss=loss).fit()
    assert plain.selected == moved.selected
    np.testing.assert_allclose((moved.predict(X) + 3e8) / 1e6, plain.fittedvalues, atol=1e-4)
    np.testing.assert_allclose(moved.refit().zvalues[1:], plain.refit().zvalues[1:], rtol=1e-4)


@pytest.mark.parametrize("loss", LOSSES)
def test_frequency_weights_equal_repeated_rows(spoiled, loss):
    y, X, counts = spoiled.y, spoiled.X[:, :4], spoiled.rng.integers(1, 4, 60)
    rows = np.repeat(np.arange(60), counts)
    weighted = hd.LM(y, X, loss=loss, freq_weights=counts, penalty=None).fit()
    repeated = hd.LM(y[rows], X[rows], loss=loss, penalty=None).fit()
    np.testing.assert_allclose(weighted.params, repeated.params, atol=1e-7)
    np.testing.assert_allclose(weighted.bse, repeated.bse, rtol=1e-6)


@pytest.mark.parametrize("loss", LOSSES[:4])
@pytest.mark.parametrize("select", ["ebic", "cv1se"])
def test_the_size_of_gross_outliers_does_not_matter(spoiled, loss, select):
    rule = hd.tuning.CrossValidation(3, one_se=True) if select == "cv1se" else select
    near, far = (
        hd.LM(np.where(spoiled.y > 100, size, spoiled.y), spoiled.X[:, :8], loss=loss, penalty="lasso").fit(select=rule)
        for size in (1e3, 1e30)
    )
    assert set(spoiled.signals) <= set(near.selected)
    np.testing.assert_allclose(far.params, near.params, atol=1e-3)


@pytest.mark.parametrize("penalty", ["mcp", "l0", "slope", "group_scad", "adaptive_lasso", "thresholded_lasso"])
def test_other_penalties(spoiled, penalty):
    result = hd.LM(spoiled.y, spoiled.X, loss="tukey", penalty=penalty).fit()
    assert result.params.iloc[1:].abs().nlargest(3).index.sort_values().tolist() == spoiled.signals


def test_the_pilot_rescues_a_path_that_loses_its_way():
    """Here the path alone fills up with false columns. On about one such data set in six, the pilot does too."""
    rng = np.random.default_rng(0)
    X, beta = rng.standard_normal((100, 1000)), np.pad(np.full(10, 3.0), (0, 990))
    y = X @ beta + rng.standard_normal(100) + 30 * (np.arange(100) < 10)
    assert np.linalg.norm(hd.LM(y, X, loss="tukey").fit().params.to_numpy()[1:] - beta) < 0.7


@pytest.mark.parametrize("loss", LOSSES[:4])
def test_constant_and_exact_responses(spoiled, loss):
    X = spoiled.X[:, :10]
    np.testing.assert_allclose(hd.LM(np.full(60, 3.0), X, loss=loss).fit().params, np.pad([3.0], (0, 10)), atol=1e-9)
    np.testing.assert_allclose(hd.LM(2 * X[:, 0], X, loss=loss).fit().params, np.pad([2.0], (1, 9)), atol=1e-4)


@pytest.mark.parametrize("penalty", ["scad", "lasso", None])
def test_outliers_are_reported_by_label(spoiled, penalty):
    data = (
        pd.DataFrame(spoiled.X[:, : 80 if penalty else 3])
        .add_prefix("x")
        .assign(y=spoiled.y)
        .rename(index="r{}".format)
    )
    report = hd.lm("y ~ .", data, penalty=penalty).fit().outliers(q=0.01)
    assert sorted(report.rows) == [f"r{row}" for row in range(6)]
    np.testing.assert_allclose(report.shifts, 200, atol=5)
    assert "r5" in str(report)


def test_shifts_minimize_the_joint_objective(spoiled):
    y, X, sigma = spoiled.y, spoiled.X[:, :3], 0.3
    report = hd.LM(y, X, penalty=None).fit().outliers(0.2, sigma=sigma)
    shifts = report.shifts.reindex(range(60), fill_value=0).to_numpy()
    residuals = y - report.params.iloc[0] - X @ report.params.to_numpy()[1:]
    np.testing.assert_allclose([np.mean(residuals - shifts), *((residuals - shifts) @ X / 60)], 0, atol=1e-5)
    weights = sigma * stats.norm.isf(0.2 * np.arange(1, 61) / 120)
    order = np.argsort(-np.abs(residuals))
    magnitudes = optimize.isotonic_regression(np.abs(residuals[order]) - weights, increasing=False).x
    np.testing.assert_allclose(shifts[order], np.sign(residuals[order]) * np.maximum(magnitudes, 0), atol=1e-9)


def test_a_rank_refit_notices_reused_rows(spoiled):
    result = hd.LM(spoiled.X[:, 0] + spoiled.y % 1, spoiled.X, loss="rank").fit()
    with pytest.raises(ValueError, match="independent sample"):
        result.refit(spoiled.X[:41], y=(spoiled.X[:, 0] + spoiled.y % 1)[:41])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda y, X: hd.LM(y, X, loss=hd.losses.Huber), "loss must be"),
        (lambda y, X: hd.losses.Huber(0), "c must"),
        (lambda y, X: hd.losses.Quantile(1), "q must"),
        (lambda y, X: hd.losses.DPD("a"), "alpha must"),
        (lambda y, X: hd.LM(y, X, loss="huber", penalty=None).fit(sigma=1), "least squares"),
        (lambda y, X: hd.LM(y, X, loss="huber", penalty="ridge").fit(select="loo"), "select='cv'"),
        (lambda y, X: hd.LM(y, X, loss="tukey", penalty=None).fit().predict_interval(), "kind='mean'"),
        (lambda y, X: hd.LM(y, X, loss="rank", penalty=None).fit().predict_interval(kind="mean"), "ranks"),
        (lambda y, X: hd.compare([hd.LM(y, X, loss=loss).fit() for loss in ("squared", "huber")]), "losses"),
        (lambda y, X: hd.LM(y, X).fit().outliers(q=1), "q must"),
        (lambda y, X: hd.LM(y, X, freq_weights=np.full(60, 2)).fit().outliers(), "freq_weights"),
        (lambda y, X: hd.GLM(y > 0, X, "binomial").fit().outliers(), "linear model"),
    ],
)
def test_refusals(spoiled, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(spoiled.y, spoiled.X[:, :4])
