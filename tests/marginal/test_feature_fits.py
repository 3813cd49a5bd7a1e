"""Each feature's fit against the ordinary fit of that feature alone, and what happens to features that have none."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special
from support import quick

import hdstats as hd

COLUMNS = ["estimate", "std err", "df", "p-value"]


def study(p=4, seed=0, gaps=0.0, subjects=20):
    rng, row = np.random.default_rng(seed), np.arange(4 * subjects)
    data = pd.DataFrame({"subject": row // 4, "time": row % 4, "batch": row % 5, "w": rng.uniform(0.5, 2, len(row))})
    data["arm"] = np.array(["a", "b", "c"])[row // 4 % 3]
    genes = rng.normal(size=(len(row), p)) + rng.normal(size=(subjects, p))[row // 4] * (1 + row % 4 / 3)[:, None]
    eta = 0.5 * genes[:, 0] + rng.normal(size=subjects)[row // 4]
    data = data.assign(y=eta + rng.normal(size=len(row)), ill=rng.uniform(size=len(row)) < special.expit(eta))
    data = data.assign(days=rng.exponential(np.exp(-eta)), count=rng.poisson(np.exp(eta / 2)))
    genes = genes * np.sqrt(5 / rng.chisquare(5, p)) + 8
    genes[rng.uniform(size=genes.shape) < gaps] = np.nan
    return pd.concat([data, pd.DataFrame(genes).add_prefix("g")], axis=1)


@quick
@given(
    st.integers(0, 1000),
    st.sampled_from(["", " + (1 | subject)", " + (time || subject)", " + (1 | subject) + (1 | batch)"]),
    st.sampled_from([0, 0.15]),
    st.sampled_from([{}, {"weights": "w"}, {"freq_weights": np.arange(80) % 2 + 1}, {"offset": "w"}]),
    st.booleans(),
    st.booleans(),
)
def test_linear_fits_equal_ordinary_ones(seed, bars, gaps, options, are_responses, clustered):
    data, model = study(2, seed, gaps), hd.lmm if bars else hd.lm
    many, one = (
        ("cols('g*') ~ arm * time", "g1 ~ arm * time") if are_responses else ("y ~ arm * each('g*')", "y ~ arm * g1")
    )
    clustered = clustered and "batch" not in bars
    fit = hd.featurewise(many + bars, data, moderate=False, **options).fit(cluster="subject" if clustered else None)
    alone = model(one + bars, data, penalty=None, missing="drop", **options).fit(
        cluster=data["subject"] if clustered else None
    )
    name = alone.params.index[-1]
    ours = fit.test(name.replace("g1", "each")).loc["g1", COLUMNS].to_numpy(float)
    assert_allclose(ours, alone.contrast(name)[COLUMNS].iloc[0], rtol=2e-3, atol=1e-6)
    assert_allclose(fit.params.loc["g1"], alone.params, rtol=1e-4, atol=1e-5)
    term = alone.test_terms().iloc[-1]
    joint = fit.test(term.name.replace("g1", "each")).loc["g1"]
    if (
        clustered and term["df"] > 1
    ):  # a feature's df in Hotelling's test are approximate, but its Wald statistic is not
        walds = [each["F"] * (1 + (each["df"] - 1) / each["df denominator"]) for each in (joint, term)]
        assert np.isnan(walds).any() or walds[0] == pytest.approx(walds[1], rel=1e-3)
    else:
        assert joint["F"] == pytest.approx(term["F"], rel=1e-3)


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize(
    ("formula", "model", "family"),
    [
        ("ill ~ time + X", hd.glm, ["binomial"]),
        ("count ~ time + X", hd.glm, ["poisson"]),
        ("ill ~ X + (1 | subject)", hd.glmm, ["binomial"]),
        ("Surv(days, ill) ~ X + strata(arm) + cluster(subject)", hd.cox, []),
        ("Surv(days, ill) ~ time + X + (1 | subject)", hd.cox, []),
    ],
)
def test_other_models_of_predictors_equal_ordinary_ones(formula, model, family, gaps):
    data = study(2, gaps=gaps)
    ours = hd.featurewise(formula.replace("X", 'each("g*")'), data, *family).fit().test()
    alone = model(formula.replace("X", "g0"), data, *family, penalty=None, missing="drop").fit()
    assert_allclose(ours.loc["g0", COLUMNS].to_numpy(float), alone.contrast("g0")[COLUMNS].iloc[0], rtol=1e-4)


def test_a_moderated_mixed_fit_maximizes_the_restricted_likelihood_times_the_prior():
    data = study(60)
    fit = hd.featurewise("cols('g*') ~ time + (1 | subject)", data).fit()
    X, Z = np.column_stack([np.ones(80), data["time"]]), np.eye(20)[data["subject"]]
    genes, (variance, df) = data.filter(regex="^g").to_numpy(), fit.prior
    within = (
        np.log(np.linalg.lstsq(np.column_stack([Z, X[:, 1]]), genes)[1] / 59) - special.digamma(29.5) + np.log(29.5)
    )
    assert special.polygamma(1, df / 2) == pytest.approx(within.var(ddof=1) - special.polygamma(1, 29.5), rel=1e-5)

    def deviance(logs):
        V = np.exp(logs[0]) * np.eye(80) + np.exp(logs[1]) * Z @ Z.T
        solved = np.linalg.solve(V, X)
        errors = genes[:, 0] - X @ np.linalg.solve(X.T @ solved, genes[:, 0] @ solved)
        own = np.linalg.slogdet(V)[1] + np.linalg.slogdet(X.T @ solved)[1] + errors @ np.linalg.solve(V, errors)
        return own + df * (logs[0] + variance / np.exp(logs[0]))

    best = optimize.minimize(deviance, [0, 0], method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-10}).x
    assert_allclose(
        fit.features.loc["g0", ["Residual: SD", "subject: SD(Intercept)"]].to_numpy(float), np.exp(best / 2), 1e-5
    )
    assert fit.test("time").loc["g0", "df"] == pytest.approx(59 + df, rel=1e-4)


def test_moderation_adds_nothing_to_a_comparison_between_subjects():
    data = study(60)
    plain, moderated = (
        hd.featurewise("cols('g*') ~ arm + (1 | subject)", data, moderate=each).fit() for each in (False, True)
    )
    assert_allclose(moderated.test()["F"], plain.test()["F"], rtol=1e-4)
    assert_allclose(moderated.test()["df denominator"], 17, rtol=1e-3)


def test_a_variance_of_zero_gives_a_moderated_comparison_of_subjects_no_more_df():
    data = study(60)
    data["g0"] -= 0.9 * data.groupby("subject")["g0"].transform("mean")
    fits = [hd.featurewise("cols('g*') ~ arm + (1 | subject)", data, moderate=each).fit() for each in (False, True)]
    assert [fit.test("arm[T.b]").loc["g0", "df"] for fit in fits] == pytest.approx([77, 17], rel=1e-3)


@pytest.mark.parametrize("formula", ["cols('g*') ~ arm + time", "cols('g*') ~ arm + time + (1 | subject)"])
def test_a_feature_without_a_fit_gets_a_reason_and_changes_no_other(formula):
    data = study(30)
    odd = {
        "constant": 3.0,
        "missing": np.nan,
        "infinite": np.where(data.index == 3, -np.inf, data["y"]),
        "too few": data["y"].where(data.index < 2),
        "exactly": 2.0 * data["time"] + 1,
        "numeric": np.where(data.index == 3, "n.d.", data["y"].astype(str)),
    }
    before = data.assign(**{f"g {name}": values for name, values in odd.items()})
    given, expected = before.copy(), hd.featurewise(formula, data).fit().test("time")
    fit = hd.featurewise(formula, given).fit()
    table = fit.test("time")
    assert_allclose(table.iloc[:30, :-1], expected.iloc[:, :-1], rtol=1e-8)
    assert table.iloc[30:, :-1].isna().all(axis=None)
    assert all(name in table.loc[f"g {name}", "reason"] or name == "numeric" for name in odd)
    assert "n.d." in table.loc["g numeric", "reason"]
    assert ("Without a fit", "6") in fit.summary().facts
    pd.testing.assert_frame_equal(given, before)


@pytest.mark.parametrize("bars", ["", " + (1 | subject)"])
def test_a_feature_that_one_arm_lacks_has_only_the_other_contrasts(bars):
    data = study(3)
    data["g0"] = data["g0"].mask(data["arm"] == "a")
    fit = hd.featurewise(f"cols('g*') ~ arm + time{bars}", data, moderate=False).fit()
    alone = (hd.lmm if bars else hd.lm)(f"g0 ~ arm + time{bars}", data, penalty=None).fit()
    assert fit.params.loc["g0"].isna().tolist() == [True, True, True, False]
    assert "cannot test" in fit.test("arm").loc["g0", "reason"]
    ours = fit.test("arm[T.c] - arm[T.b]").loc["g0", COLUMNS].to_numpy(float)
    assert_allclose(ours, alone.contrast("arm[T.c]")[COLUMNS].iloc[0], rtol=1e-3)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("ill", "binomial")])
def test_a_predictor_that_repeats_a_covariate_or_separates_has_no_test(response, family):
    data = study(3).assign(g1=lambda d: 2 * d["time"], g2=lambda d: d[response] * 1.0)
    table = hd.featurewise(f"{response} ~ each('g*') + time", data, family).fit().test()
    assert table["p-value"].isna().tolist() == [False, True, True]
    assert (table["reason"] != "").tolist() == [False, True, True]


def test_blocks_workers_and_orders_change_nothing():
    data, formula = study(2500, subjects=6), "cols('g*') ~ time + (1 | subject)"
    expected = hd.featurewise(formula, data).fit().test()
    with joblib.parallel_config(n_jobs=2, backend="threading"):
        pd.testing.assert_frame_equal(hd.featurewise(formula, data).fit().test(), expected, check_exact=True)
    shuffled = data.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    pd.testing.assert_frame_equal(
        hd.featurewise(formula, shuffled).fit().test().loc[expected.index], expected, rtol=1e-4
    )


def test_a_dask_cluster_gives_the_same_tests():
    from distributed import Client

    model = hd.featurewise("cols('g*') ~ time + (1 | subject)", study(1100, subjects=6))
    with (
        Client(processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None),
        joblib.parallel_config("dask"),
    ):
        table = model.fit().test()
    pd.testing.assert_frame_equal(table, model.fit().test(), check_exact=True)


def test_the_summary_flags_an_omitted_slope_and_clusters_lift_the_flag():
    rng, data = np.random.default_rng(1), study(60, subjects=40)
    genes = data.filter(regex="^g").columns
    data[genes] = rng.normal(size=(160, 60)) + rng.normal(size=(40, 60))[data["subject"]]
    model = hd.featurewise("cols('g*') ~ time + (1 | subject)", data)
    assert "marginal associations" in str(model.fit())
    assert "contradict" not in str(model.fit())
    data = data.copy()
    data[genes] += 1.5 * rng.normal(size=(40, 60))[data["subject"]] * data[["time"]].to_numpy()
    model = hd.featurewise("cols('g*') ~ time + (1 | subject)", data)
    assert "too small for time" in " ".join(model.fit().summary().notes)
    assert "contradict" not in str(model.fit(cluster="subject"))


def test_rows_that_lack_a_covariate_are_dropped_on_request():
    data = study(3).set_axis(np.arange(80) // 2)
    data["time"] = data["time"].mask(np.arange(80) == 5)
    with pytest.raises(ValueError, match="missing="):
        hd.featurewise("cols('g*') ~ time", data)
    fit = pickle.loads(pickle.dumps(hd.featurewise("cols('g*') ~ time", data, missing="drop").fit()))
    pd.testing.assert_frame_equal(fit.test(), hd.featurewise("cols('g*') ~ time", data.dropna()).fit().test())


def test_plots_show_the_tests_and_the_values():
    import matplotlib.pyplot as plt

    data = study(50)
    data["g3"] += 3 * data["time"]
    fit = hd.featurewise("cols('g*') ~ arm + time", data).fit()
    volcano = fit.plot_volcano("time", q=0.001)
    assert [each.get_text() for each in volcano.texts] == ["g3"]
    assert volcano.collections[1].get_offsets()[0, 0] == fit.params.loc["g3", "time"]
    assert sum(each.get_height() for each in fit.plot_pvalues("arm").patches) == 50
    means = fit.plot_feature("g3", "time", by="arm").lines[0].get_ydata()
    assert_allclose(means, data.query("arm == 'a'").groupby("time")["g3"].mean())
    assert [each.get_text() for each in fit.plot_feature("g3", "arm").get_xticklabels()] == ["a", "b", "c"]
    plt.close("all")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ time", {}, "names its features once"),
        ("cols('g*') ~ each('g*')", {}, "names its features once"),
        ("log(cols('g*')) ~ time", {}, "do so in the data"),
        ("y ~ log(each('g*'))", {}, "inside a function"),
        ("y ~ (each('g*') | subject)", {}, "must be a fixed term"),
        ("cols('h*') ~ time", {}, "matches no column"),
        ("cols('g*') ~ time + us(time | subject)", {}, "no residual covariance"),
        ("cols('g*') ~ time", {"family": "poisson"}, "counts=True"),
        ("y ~ each('g*')", {"counts": True}, "as responses"),
        ("cols('g*', 'y') ~ time", {"counts": True}, "raw counts, but 'y'"),
        ("cols('g*') ~ C(subject) * C(time)", {}, "fewer terms"),
        ("cols('g*') ~ time", {"missing": "impute"}, "its own rows"),
    ],
)
def test_a_model_that_cannot_be_fitted_says_why(formula, options, message):
    with pytest.raises(ValueError, match=message):
        hd.featurewise(formula, study(), **options)


def test_a_test_that_is_not_in_the_model_lists_the_terms():
    fit = hd.featurewise("cols('g*') ~ arm * time", study()).fit()
    pd.testing.assert_frame_equal(fit.test("time : arm"), fit.test("arm:time"))
    assert_allclose(fit.test(["arm[T.b]:time", "arm[T.c]:time"])["F"], fit.test("arm:time")["F"])
    for asked in (None, "age"):
        with pytest.raises(ValueError, match=r"\['arm', 'time', 'arm:time'\]"):
            fit.test(asked)


def test_robust_tests_of_a_term_equal_an_ordinary_fits_and_hold_their_level():
    data = study(600, subjects=18)
    table = hd.featurewise("cols('g*') ~ arm * C(time)", data, cluster="subject").fit().test("arm:time")
    alone = hd.lm("g0 ~ arm * C(time)", data, penalty=None).fit(cluster=data["subject"]).test_terms().iloc[-1]
    assert_allclose(table.loc["g0", alone.index].to_numpy(float), alone)
    assert 0.01 < np.mean(table["p-value"] < 0.05) < 0.07


def test_a_feature_with_one_subject_left_in_an_arm_has_no_robust_comparison():
    data = study(2)
    data.loc[(data["arm"] == "b") & (data["subject"] > 1), "g1"] = np.nan
    fit = hd.featurewise("cols('g*') ~ arm", data, cluster="subject").fit()
    assert fit.test("arm[T.b]")["p-value"].isna().tolist() == [False, True]
    assert fit.test("arm[T.c]")["p-value"].notna().all()


def test_gaps_that_leave_no_df_within_subjects_do_not_move_the_prior():
    rng, pair = np.random.default_rng(0), np.arange(12) // 2
    genes = (rng.normal(size=(6, 2000))[pair] + rng.normal(size=(12, 2000))) * np.sqrt(4 / rng.chisquare(4, 2000))
    genes[rng.uniform(size=genes.shape) < 0.3] = np.nan
    data = pd.DataFrame(genes).add_prefix("g").join(pd.DataFrame({"pair": pair, "time": np.arange(12) % 2}))
    assert_allclose(hd.featurewise("cols('g*') ~ time + (1 | pair)", data).fit().prior, (1, 4), rtol=0.25)


def test_counts_with_gaps_are_normalized_by_all_their_features():
    rng, arm = np.random.default_rng(0), np.arange(40) % 2
    counts = rng.negative_binomial(10, 10 / (10 + np.outer(rng.uniform(0.5, 2, 40), rng.lognormal(4, 1, 500))))
    counts[:, 0] = rng.poisson(counts.mean(axis=1) * (1 + 3 * arm))
    gaps = (rng.uniform(size=counts.shape) < 0.2) & (np.arange(500) > 0)
    tables = [pd.DataFrame(each).add_prefix("g").assign(arm=arm) for each in (counts, np.where(gaps, np.nan, counts))]
    whole, gapped = (hd.featurewise("cols('g*') ~ arm", each, counts=True).fit() for each in tables)
    assert np.std(np.log(gapped.libraries.prod(axis=1) / whole.libraries.prod(axis=1))) < 0.03
    assert gapped.test().query("`q-value` < 0.01").index.tolist() == ["g0"]


def test_the_summary_names_the_subjects_that_the_formula_forgot():
    data = study(100, subjects=40)
    assert "add (1 | subject)" in " ".join(hd.featurewise("cols('g*') ~ arm + time", data).fit().summary().notes)
    data.loc[:, "g0":] = np.random.default_rng(0).normal(size=(160, 100))
    assert "contradict" not in repr(hd.featurewise("cols('g*') ~ arm + time", data).fit())


def test_a_term_can_be_told_from_the_coefficient_of_its_name():
    data = study(2)
    fit = hd.featurewise("cols('g*') ~ arm * time", data, moderate=False).fit()
    alone = hd.lm("g1 ~ arm * time", data, penalty=None).fit()
    assert fit.test("time").loc["g1", "p-value"] == pytest.approx(alone.pvalues["time"])
    assert fit.test(term="time").loc["g1", "p-value"] == pytest.approx(alone.test_terms().loc["time", "p-value"])
    assert "test(term='time')" in " ".join(fit.summary().notes)


def test_an_arm_that_is_confounded_with_fixed_subjects_has_no_test():
    fit = hd.featurewise("cols('g*') ~ arm + time + C(subject)", study(3)).fit()
    with pytest.raises(ValueError, match=r"cannot be told from .*random effect"):
        fit.test("arm[T.b]")
    assert [row[0] for row in fit.summary().tables[0].rows] == ["time"]


def test_a_predictor_alone_with_weights_on_repeated_labels():
    data = study(2).set_index("subject", drop=False)
    fit = hd.featurewise("y ~ 0 + each('g*')", data, weights=data["w"]).fit(cluster=data["subject"])
    alone = hd.lm("y ~ 0 + g1", data, penalty=None, weights="w").fit(cluster=data["subject"])
    assert fit.test().loc["g1", "p-value"] == pytest.approx(alone.pvalues["g1"])


def test_a_baseline_assay_on_all_visits_is_told_to_keep_one_row_for_each_subject():
    data = study(8, gaps=0.1)
    expected = hd.featurewise("cols('g*') ~ arm + (1 | subject)", data).fit().prior
    data["g_baseline"] = data.groupby("subject")["y"].transform("first").mask(data.index == 5)
    fit = hd.featurewise("cols('g*') ~ arm + (1 | subject)", data).fit()
    assert "one row for each subject" in fit.test("arm").loc["g_baseline", "reason"]
    assert_allclose(fit.prior, expected)
