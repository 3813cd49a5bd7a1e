"""The report on a result, against designs whitened by hand and against simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from scipy import stats

import hdstats as hd
from hdstats import diagnostics as dg


def study(seed=0, n=80, p=40):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X[:, 0] - X[:, 1] + 0.5 * rng.normal(size=n), X, rng


def beside(X, kept):
    return X - kept @ np.linalg.lstsq(kept, X)[0]


def test_a_linear_model_is_checked_standardized_beside_its_unpenalized_columns():
    y, X, rng = study()
    X = X * rng.uniform(0.1, 10, 40) + 100
    result = hd.LM(y, X, penalty="lasso", unpenalized=["x39"], penalty_weights={"x0": 0.5}).fit()
    Z = beside(X[:, :39] / X[:, :39].std(axis=0), sm.add_constant(X[:, 39])) * np.append(2, np.ones(38))
    beta, found = result.params.to_numpy()[1:40], result.diagnose().conditions
    assert found["irrepresentable"].value == pytest.approx(dg.irrepresentable(Z, beta).value)
    assert found["compatibility"].value == pytest.approx(dg.compatibility(Z, beta != 0).value)


def test_a_logistic_model_is_weighted_at_its_refit():
    y, X, rng = study(n=200)
    result = hd.GLM(2 * y > rng.logistic(size=200), X, family="binomial").fit()
    mean = result.refit().fittedvalues.to_numpy()[:, None]
    roots = np.sqrt(mean * (1 - mean))
    expected = dg.irrepresentable(beside(roots * X / X.std(axis=0), roots), result.params.to_numpy()[1:])
    assert result.diagnose().conditions["irrepresentable"].value == pytest.approx(expected.value, rel=1e-4)


def test_a_mixed_model_is_whitened_and_its_levels_are_told_apart():
    y, X, rng = study(n=120)
    groups = np.arange(120) // 4
    X[:, 20:] = X[::4, 20:][groups]
    result = hd.LMM(y + rng.normal(size=30)[groups], X, groups=groups).fit()
    refit, report = result.refit(), result.diagnose()
    ratio = next(iter(refit.cov_re.values())).iloc[0, 0] / refit.scale
    root = np.linalg.inv(np.linalg.cholesky(np.eye(120) + ratio * (groups[:, None] == groups)))
    Z = root @ (X - X.mean(axis=0))
    Z = beside(Z / np.linalg.norm(Z, axis=0), root @ np.ones((120, 1)))
    expected = dg.irrepresentable(Z, result.params.to_numpy()[1:]).value
    assert report.conditions["irrepresentable"].value == pytest.approx(expected, rel=1e-4)
    assert report.detectable["level"].tolist() == ["visit-level"] * 20 + ["subject-level"] * 20
    effects = report.detectable_by_level["per SD"]
    assert effects["subject-level"] > 3 * effects["visit-level"]


def test_slope_gets_its_own_condition():
    y, X, rng = study(p=10)
    X[:, 2] = X[:, 0] + 0.01 * rng.normal(size=80)
    result = hd.LM(y, X, penalty="slope").fit()
    assert max(map(len, result.clusters)) > 1
    expected = dg.slope_irrepresentable(stats.zscore(X), result.pattern, result.sequence)
    found = result.diagnose().conditions["SLOPE irrepresentable"]
    assert (found.value, found.holds) == (pytest.approx(expected.value), expected.holds)


@pytest.mark.parametrize("standardize", [True, False])
def test_the_group_condition_is_the_pull_on_idle_groups_as_lambda_vanishes(standardize):
    _, X, rng = study(p=12)
    X, groups = (X + 0.5 * np.roll(X, 1, axis=1)) * rng.uniform(1, 2, 12), np.repeat(np.arange(5), [3, 2, 2, 4, 1])
    X -= X.mean(axis=0)
    model = hd.LM(X[:, :5] @ [1, 2, -1, 1, 1], X, penalty=hd.penalties.GroupLasso(groups), standardize=standardize)
    result = model.fit(lam=1e-4, tol=1e-11)
    idle = [X[:, groups == g] for g in (2, 3, 4)]
    idle = [np.linalg.qr(part)[0] * 80**0.5 if standardize else part for part in idle]
    pull = max(np.sqrt(np.mean((result.resid.to_numpy() @ part / 80) ** 2)) for part in idle) / 1e-4
    assert result.diagnose().conditions["group irrepresentable"].value == pytest.approx(pull, rel=1e-3)


def test_a_near_copy_is_named_with_the_cost_of_the_swap():
    y, X, rng = study()
    X[:, 5], X[:, 6] = X[:, 0] + 0.05 * rng.normal(size=80), X[:, 1] + 0.7 * rng.normal(size=80)
    result = hd.LM(y, X).fit()
    report, frame = result.diagnose(), pd.DataFrame(X).add_prefix("x")
    ((selected, other, correlation, cost),) = report.stand_ins.to_numpy()
    assert {selected, other} == {"x0", "x5"}
    own, swapped = (sm.OLS(y, sm.add_constant(frame[[name, "x1"]])).fit() for name in (selected, other))
    assert cost == pytest.approx((swapped.ssr - own.ssr) / own.scale)
    assert correlation == pytest.approx(np.corrcoef(beside(X[:, [0, 5]], sm.add_constant(X[:, 1])).T)[0, 1])
    assert f"cannot tell {selected} from" in " ".join(report.summary().notes)


def test_a_detectable_effect_has_the_stated_power_in_the_datas_units():
    y, X, rng = study()
    X[:, 7] *= 50
    result = hd.LM(y, X).fit()
    effect, design = result.diagnose(power=0.7).detectable["per unit"]["x7"], sm.add_constant(X[:, [0, 1, 7]])
    responses = effect * X[:, [7]] + result.refit().scale ** 0.5 * rng.normal(size=(80, 20000))
    inverse = np.linalg.pinv(design)
    errors, leverages = beside(responses, design), np.diag(design @ inverse)
    by_model = inverse[-1] @ inverse[-1] * np.sum(errors**2, axis=0) / 76
    by_jackknife = (inverse[-1] / (1 - leverages)) ** 2 @ errors**2
    t = inverse[-1] @ responses / np.sqrt(np.maximum(by_model, by_jackknife))
    assert np.mean(2 * stats.t.sf(abs(t), 76) < 0.05 / 40) == pytest.approx(0.7, abs=0.012)


def test_a_constant_column_serves_as_the_intercept():
    y, X, _ = study()
    given = hd.LM(y + 3, sm.add_constant(X, prepend=False), intercept=False).fit().diagnose()
    pd.testing.assert_frame_equal(given.table, hd.LM(y + 3, X).fit().diagnose().table)


def test_frequency_weights_are_repeated_rows_and_storage_does_not_matter():
    y, X, rng = study()
    counts = rng.integers(1, 4, 80)
    weighted = hd.LM(y, scipy.sparse.csc_array(X), freq_weights=counts).fit().diagnose()
    repeated = hd.LM(y.repeat(counts), X.repeat(counts, axis=0)).fit().diagnose()
    pd.testing.assert_frame_equal(weighted.detectable, repeated.detectable)
    pd.testing.assert_frame_equal(weighted.table, repeated.table)


@pytest.mark.parametrize("penalty", hd.penalties.BY_NAME)
def test_every_penalty_gets_a_report_despite_constant_and_repeated_columns(penalty):
    y, X, _ = study(n=40, p=12)
    X[:, 10], X[:, 11] = 3, X[:, 9]
    report = hd.LM(y, X, penalty=penalty).fit().diagnose()
    assert "true support is unknown" in " ".join(report.summary().notes)
    assert bool(report.conditions) == (penalty != "ridge")
    assert np.isinf(report.detectable["per unit"]).tolist() == [False] * 10 + [True, False]


def test_an_empty_and_a_singular_selection():
    y, X, rng = study()
    empty = hd.LM(rng.normal(size=80), X).fit().diagnose()
    assert empty.table.empty
    assert "Nothing was selected" in str(empty)
    assert np.isfinite(empty.detectable["per SD"]).all()
    X[:, 2] = X[:, 0]
    assert hd.LM(y, X, penalty="elastic_net").fit(lam=0.3).diagnose().conditions["independent columns"].holds is False


def test_formats_pickling_and_arguments():
    y, X, _ = study()
    X[:, 2] = X[:, 0] + 0.01 * X[:, 2]
    result = hd.LM(y, pd.DataFrame(X).add_prefix("<a_")).fit()
    report = pickle.loads(pickle.dumps(result.diagnose()))
    assert str(report) == str(result.diagnose())
    assert "&lt;a_0" in report.as_html()
    assert r"a\_0" in report.as_latex()
    assert f"{report.table.loc['irrepresentable', 'value']:.4f}" in report.as_text()
    with pytest.raises(ValueError, match="power"):
        result.diagnose(power=80)
