import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import BayesianRidge
from support import Case

import hdstats as hd
from hdstats.engine.pooling import pooled
from hdstats.missing import chained


def gappy(n=600, seed=0):
    """x is missing where y is large, so that the complete rows mislead."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    x = z + rng.normal(size=n)
    y = x - z + rng.normal(size=n)
    return pd.DataFrame({"y": y, "x": np.where(y + 0.5 * rng.normal(size=n) > 0.7, np.nan, x), "z": z})


def test_pooling_removes_the_bias_of_complete_cases_and_keeps_their_uncertainty():
    data = gappy(3000)
    before = data.copy()
    dropped, imputed = (hd.lm("y ~ x + z", data, penalty=None, missing=policy).fit() for policy in ("drop", "impute"))
    assert dropped.params["x"] < 0.85
    assert imputed.nobs == 3000
    assert imputed.params["x"] == pytest.approx(1, abs=3 * imputed.bse["x"])
    assert 3000**-0.5 < imputed.bse["x"] < 0.03
    assert imputed.df["x"] < 1000
    pd.testing.assert_frame_equal(data, before)


def test_the_chain_settles_where_scikit_learns_does():
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 5)).cumsum(axis=1)
    X[:, :3][rng.random((40, 3)) < 0.2] = np.nan
    X = (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0)
    peer = IterativeImputer(max_iter=60, tol=0, skip_complete=True)
    with pytest.warns(UserWarning, match="stopping"):
        assert_allclose(chained.Chain(X, rounds=60).fill(X), peer.fit_transform(X), atol=1e-8)


@pytest.mark.parametrize(("n", "n_gaps"), [(50, 3), (6, 40)])
def test_draws_hold_the_posterior_variance_that_a_bootstrap_misses(n, n_gaps):
    rng = np.random.default_rng(1)
    X = stats.zscore(rng.normal(size=(n + n_gaps, 8)))
    y = stats.zscore(X[:n, 0] + rng.normal(size=n))
    table, peer = np.column_stack([X, np.append(y, np.full(n_gaps, np.nan))]), BayesianRidge().fit(X[:n], y)
    assert_allclose(chained.Chain(table).fill(table)[n:, -1], peer.predict(X[n:]), rtol=1e-6)
    seen, new = X[:n] - X[:n].mean(axis=0), X[n : n + 3] - X[:n].mean(axis=0)
    covariance = np.linalg.inv(peer.alpha_ * seen.T @ seen + peer.lambda_ * np.eye(8))
    missed = covariance - peer.alpha_ * covariance @ seen.T @ seen @ covariance
    expected = np.eye(3) / peer.alpha_ + new @ missed @ new.T
    copies = np.tile(table[n : n + 3], (10, 1))
    draws = [chained.Chain(table, seed).fill(copies)[:, -1] for seed in range(2500)]
    observed = np.einsum("kakb->ab", np.cov(draws, rowvar=False).reshape(10, 3, 10, 3)) / 10
    assert_allclose(observed, expected, atol=0.06 * expected.max())


def test_independent_causes_help_to_fill_each_other_among_many_columns():
    """If they did not, each effect would lose about the share of its values that are missing."""
    rng = np.random.default_rng(2)
    X = rng.normal(size=(600, 90))
    y = X[:, :3].sum(axis=1) + 0.3 * rng.normal(size=600)
    complete = hd.LM(y, X, penalty=None).fit().params[1:4]
    X[rng.random(X.shape) < 0.1] = np.nan
    imputed = hd.LM(y, X, penalty=None, missing="impute").fit().params[1:4]
    assert np.mean(imputed / complete) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("case", ["a site", "a panel", "outliers", "whole subjects"])
def test_a_relative_of_the_missing_column_does_not_take_its_effect(case):
    rng, n = np.random.default_rng(0), 4000
    subject, x, lost, loss = np.arange(n) // 4, rng.normal(size=n), rng.random(n) < 0.4, {}
    if case == "whole subjects":
        x, lost = x[subject] + 0.1 * rng.normal(size=n), lost[subject]
    data = pd.DataFrame({"x": x, "z": x + rng.normal(size=n), "y": x + rng.normal(size=n), "id": subject})
    data["other"] = {"a site": lost, "a panel": np.where(lost, np.nan, x + 0.1 * rng.normal(size=n))}.get(case, x**2)
    data.loc[lost, "x"] = np.nan
    if case == "outliers":
        data.loc[: n // 10, "y"] += 100
        loss = {"loss": "tukey"}
    if case == "whole subjects":
        data["y"] += rng.normal(size=n)[subject]
        result = hd.lmm("y ~ x + z + (1 | id)", data, penalty=None, missing="impute").fit()
    else:
        result = hd.lm("y ~ x + z + other", data, penalty=None, missing="impute", **loss).fit()
    assert abs(result.params["z"]) < 2.5 * result.bse["z"] < 0.06


@pytest.mark.parametrize("case", ["exposures", "large counts lack x"])
def test_imputed_counts_give_the_estimates_of_the_complete_data(case):
    rng, n = np.random.default_rng(0), 20_000
    x, offset = rng.normal(size=n), rng.normal(size=n) * (case == "exposures")
    data = pd.DataFrame({"x": x, "z": x + rng.normal(size=n), "y": rng.poisson(np.exp(0.6 * x + offset)), "t": offset})
    lost = rng.random(n) < (0.3 if case == "exposures" else np.minimum(0.1 + 0.12 * data["y"], 0.8))
    complete, imputed = (
        hd.glm("y ~ x + z", table, "poisson", offset="t", penalty=None, missing="impute").fit().params
        for table in (data, data.assign(x=data["x"].mask(lost)))
    )
    assert_allclose(imputed, complete, atol=0.025)


def test_rubins_rules_by_hand():
    fits = [Case("gaussian", n=40, p=2, seed=seed).model(penalty=None).fit() for seed in range(5)]
    combined = pooled(fits[0]._estimate, [fit._estimate for fit in fits])
    within, between = (
        np.mean([fit.bse**2 for fit in fits], axis=0),
        np.var([fit.params for fit in fits], axis=0, ddof=1),
    )
    lost = 1.2 * between / (within + 1.2 * between)
    assert_allclose(combined.fit.coefficients, np.mean([fit.params for fit in fits], axis=0))
    assert_allclose(combined.uncertainty.standard_errors**2, within + 1.2 * between)
    assert_allclose(1 / combined.uncertainty.degrees_of_freedom(np.eye(3)), lost**2 / 4 + 40 / 38 / 37 / (1 - lost))


def test_pbcseq_keeps_the_rows_without_cholesterol():
    data = hd.datasets.load("pbcseq")
    result = hd.lmm("log(bili) ~ day + chol + albumin + (1 | id)", data, missing="impute").fit()
    assert result.nobs == len(data)
    assert "chol (821 rows)" in result.summary().as_text()
    assert result.refit().pvalues["chol"] < 1e-3
    assert_allclose(pickle.loads(pickle.dumps(result)).predict(data), result.fittedvalues)


def test_a_subject_level_column_stays_constant_within_subjects():
    case = Case("mixed", p=6)
    X, lost = case.X.copy(), case.groups < 5
    X[lost, 1] = np.nan
    X[1:][np.diff(case.groups) == 0, 3] = np.nan  # recorded at the first visit only
    model = case.model(X=X, missing="impute")
    assert (pd.Series(model.exog[:, 1]).groupby(case.groups).nunique() == 1).all()
    assert_allclose(model.exog[:, 3], case.X[:, 3])
    result = model.fit(0.01)
    assert_allclose(result.predict(X, groups=case.groups, exog_re=case.Z), result.fittedvalues)
    for draw in result._bound.likelihood.sample.imputations(np.arange(7), case.y):
        sample = draw()
        assert (pd.Series(sample.gather(np.array([2]))[:, 0]).groupby(case.groups).nunique() == 1).all()


def test_each_fold_learns_its_own_imputation():
    data, folds = gappy(90), np.arange(90) % 3
    result = (
        hd.lm("y ~ x + z", data, penalty="lasso", missing="impute")
        .fit_path([0.05])
        .select(hd.tuning.CrossValidation(folds))
    )
    fits = [hd.lm("y ~ x + z", data[folds != k], penalty="lasso", missing="impute").fit(0.05) for k in range(3)]
    errors = pd.concat([(data.y - fit.predict(data))[folds == k] for k, fit in enumerate(fits)])
    assert result.tuning["score"].iloc[0] == pytest.approx(np.mean(errors**2), rel=1e-6)


def test_prediction_reuses_the_imputation_without_the_response():
    data = gappy()
    result = hd.lm("y ~ x + z", data, missing="impute").fit()
    new = pd.DataFrame({"x": [np.nan, np.nan, 1.0], "z": [0.0, 1.0, np.nan]})
    slope = np.polyfit(*data.dropna()[["z", "x"]].T.to_numpy(), 1)[0]
    predictions = result.predict(new)
    assert predictions[1] - predictions[0] == pytest.approx(result.params["z"] + slope * result.params["x"], abs=0.01)
    assert predictions[2] == pytest.approx(result.predict(new[2:]).iloc[0])


@pytest.mark.parametrize("kind", ["gaussian", "binomial", "poisson", "mixed"])
def test_the_whole_job_with_many_columns(kind):
    case = Case(kind, n=160, p=120, effect=2)
    X = case.X.copy()
    X[::7, 0] = X[::9, 50] = np.nan
    result = case.model(X=X, missing="impute").fit()
    assert {"x0", "x1"} <= set(result.selected)
    assert result.refit().pvalues["x0"] < 0.05


def test_units_do_not_matter():
    data = gappy(200)
    first, second = (
        hd.lm("y ~ x + z", each, penalty=None, missing="impute").fit() for each in (data, data * [1e3, 1e-4, 1])
    )
    assert_allclose(first.pvalues, second.pvalues, rtol=1e-5)


def test_frequency_weights_are_refused():
    with pytest.raises(ValueError, match="freq_weights"):
        hd.lm("y ~ x", gappy(), missing="impute", freq_weights=np.full(600, 2))


def test_a_baseline_variable_keeps_its_interaction_with_time():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(150) // 3, "t": np.arange(150) % 3})
    data["age"] = rng.normal(size=50)[data.id]
    data["y"] = data.age * (1 + 2 * data.t) + rng.normal(size=50)[data.id] + rng.normal(size=150)
    once = data.assign(age=data.age.where(data.t == 0))
    complete, imputed = (
        hd.lmm("y ~ t * age + (1 | id)", each, penalty=None, missing="impute").fit() for each in (data, once)
    )
    assert_allclose(imputed.params, complete.params, rtol=1e-6)
    assert_allclose(imputed.predict(once), complete.fittedvalues, rtol=1e-5)
    with pytest.raises(ValueError, match="'t:age' is 0 wherever"):
        hd.lmm("y ~ t + t:age + (1 | id)", once, missing="impute")


def test_new_gaps_are_filled_but_get_no_interval():
    result = hd.lm("y ~ x + z", gappy().dropna(), penalty=None, missing="impute").fit()
    limits = result.predict_interval(pd.DataFrame({"x": [0.0, np.nan], "z": 1.0}))
    assert limits.isna().to_numpy().tolist() == [[False, False, False], [False, True, True]]


def visits(seed=0, p=4):
    """Columns that lack equally many cells: a and b by visit, and c by subject."""
    rng, n = np.random.default_rng(seed), 120
    subject = np.arange(n) // 3
    data = pd.DataFrame(rng.normal(size=(n, p)) + rng.normal(size=(n, 1))).add_prefix("g")
    data = data.assign(id=subject, t=np.arange(n) % 3, arm=subject % 2, c=rng.normal(size=40)[subject])
    data = data.assign(a=data.g0 + data.c + rng.normal(size=n), b=data.g0 + rng.normal(size=n))
    data["y"] = data.a * (1 + data.arm) + data.b + data.c + rng.normal(size=40)[subject] + rng.normal(size=n)
    data["ill"], data["n"] = 1 * (data.y + 4 * rng.normal(size=n) > 0), rng.poisson(np.exp(data.y / 5))
    for name in ("a", "b"):
        data.loc[rng.choice(n, 24, replace=False), name] = np.nan
    data.loc[(subject < 6) | (data.t == 2), "c"] = np.nan
    return data


@pytest.mark.parametrize(
    ("fit", "response", "terms", "options"),
    [
        (hd.lm, "y", ["a * arm", "b * t", "c", "g0", "g1"], {}),
        (hd.glm, "ill", ["a * arm", "b", "g0"], {"family": "binomial"}),
        (hd.glm, "n", ["a", "b * t", "g0"], {"family": "poisson"}),
        (hd.lmm, "y", ["a * arm", "b", "c * t", "g0", "(1 | id)"], {}),
    ],
)
def test_fits_predict_their_own_rows_and_ignore_order(fit, response, terms, options):
    data = visits()
    shuffled = data.sample(frac=1, random_state=0).assign(id=lambda each: 17 * each.id % 41)
    first, second = (
        fit(f"{response} ~ {' + '.join(listed)}", table, penalty=None, missing="impute", **options).fit()
        for listed, table in ((terms, data), (terms[::-1], shuffled))
    )
    assert_allclose(first.predict(data), first.fittedvalues, atol=1e-9)
    assert_allclose(second.params[first.params.index], first.params, atol=1e-6)
    assert_allclose(second.bse[first.params.index], first.bse, rtol=1e-5)


def test_many_incomplete_columns_in_any_order():
    case, rng = Case("binomial", n=100, p=90), np.random.default_rng(0)
    X, order = case.X.copy(), rng.permutation(100)
    X[:, :45][rng.random((100, 45)) < 0.05] = np.nan
    first, second = case.model(X=X, missing="impute"), case.model(X=X[:, ::-1], rows=order, missing="impute")
    assert_allclose(second.exog[:, ::-1], first.exog[order], atol=1e-8)


def test_a_column_that_is_only_named_like_a_product_keeps_its_values():
    data = visits()[["a", "arm"]].assign(**{"a:arm": lambda each: (each.a - 1) * (each.arm - 0.5)})
    result = hd.LM(visits().y, data, penalty=None, missing="impute").fit()
    assert_allclose(result.predict(data), result.fittedvalues)


def body(n=150):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"fat": rng.normal(20, 5, n), "lean": rng.normal(50, 8, n), "t": np.arange(n) % 3})
    data = data.assign(mass=data.fat + data.lean, id=np.arange(n) // 3)
    return data.assign(y=0.3 * data.fat + rng.normal(size=n // 3)[data.id] + rng.normal(size=n))


@pytest.mark.parametrize("incomplete", [["fat", "lean", "mass"], ["fat", "lean"], ["mass"]])
@pytest.mark.parametrize(("terms", "aliased"), [("{}", ["mass"]), ("({}) * t", ["mass", "mass:t"])])
def test_a_sum_of_incomplete_columns_is_aliased(incomplete, terms, aliased):
    data, rng = body(), np.random.default_rng(1)
    formula = "y ~ " + terms.format("fat + lean + mass")
    complete = hd.lm(formula, data, penalty=None).fit()
    data[incomplete] = data[incomplete].mask(rng.random((150, len(incomplete))) < 0.2)
    result = hd.lm(formula, data, penalty=None, missing="impute").fit()
    assert list(result.bse.index[result.bse.isna()]) == aliased
    assert "a combination of earlier columns" in " ".join(result.summary().as_text().split())
    assert_allclose(result.bse, complete.bse, rtol=0.3)
    assert_allclose(result.predict(data), result.fittedvalues)


def test_a_change_from_a_missing_baseline_is_aliased():
    data = body().assign(base=lambda each: each.groupby("id").lean.transform("first") + each.id % 7)
    data["change"] = data.fat - data.base
    data.loc[data.id < 12, "base"] = data.loc[(data.id < 6) | (data.index % 7 == 0), "change"] = np.nan
    data.loc[::5, "fat"] = np.nan
    model = hd.lmm("y ~ base + fat + change + (1 | id)", data, penalty=None, missing="impute")
    assert_allclose(model.exog[:, 0], np.repeat(model.exog[::3, 0], 3))
    result = model.fit()
    assert list(result.bse.index[result.bse.isna()]) == ["change"]
    assert_allclose(result.predict(data), result.fittedvalues)


def test_identities_are_found_without_complete_rows_and_not_invented():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 300))
    X[:, 2] = X[:, 0] + 0.05 * X[:, 1] - X[:, 299]
    X[:, :20][rng.random((60, 20)) < 0.15] = np.nan
    filled = hd.LM(rng.normal(size=60), X, missing="impute").exog
    assert_allclose(filled[:, 2], filled[:, 0] + 0.05 * filled[:, 1] - filled[:, 299], atol=1e-9)
    repeated = np.repeat(X[:15, 3:40], 10, axis=0)
    assert hd.LM(rng.normal(size=150), repeated, missing="impute")._bound.likelihood.sample.missing.identities == ()
