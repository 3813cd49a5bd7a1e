"""Discoveries, curves, validation, tables and files of Cox models."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from statsmodels.duration.survfunc import SurvfuncRight
from survival_support import simulated, table

import hdstats as hd


@pytest.mark.parametrize("structure", ["", " + strata(centre)", " + (1 | centre)"])
def test_the_default_analysis_finds_the_signals_and_nothing_else(structure):
    data = simulated(150, 300, [1, -1], seed=3, centres=10)
    result = hd.cox(f"Surv(time, event) ~ cols('x*'){structure}", data).fit()
    assert result.selected == sorted(result.fdr().discoveries) == ["x0", "x1"]
    assert (result.refit().pvalues < 0.01).all()
    assert result.refit().ratios().columns[0] == "hazard ratio"
    assert "Hazard ratio (95% CI)" in str(result.refit().table())


def test_few_events_are_not_fitted_by_noise():
    for seed in range(6):
        data = simulated(200, 400, [1.3, -1.3, 1.3], seed=seed)
        data["event"] *= data["time"] < data["time"].quantile(0.1)
        data["time"] = data["time"].clip(upper=data["time"].quantile(0.1))
        result = hd.cox("Surv(time, event) ~ .", data, unpenalized="x9").fit()
        assert len({*result.selected, *result.refit().controls["x9"]} - {"x0", "x1", "x2"}) <= 1


def test_the_scale_of_sampling_weights_changes_no_selection():
    data = simulated(150, 300, [1]).assign(w=np.exp(np.sin(np.arange(150.0) ** 2)))
    small, large = (hd.cox("Surv(time, event) ~ cols('x*')", data, weights=k * data["w"]).fit() for k in (1, 1000))
    assert small.selected == large.selected == ["x0"]
    assert_allclose(small.refit().summary_frame(), large.refit().summary_frame(), rtol=1e-5)


def test_without_covariates_the_curve_is_nelson_and_aalens():
    data = simulated(30, 1).sort_values("time")
    curve = hd.cox("Surv(time, event) ~ 1", data, penalty=None).fit().predict_survival(data[:1], data["time"])
    assert_allclose(curve.iloc[0], np.exp(-np.cumsum(data["event"] / np.arange(30, 0, -1))))


def test_curves_start_at_one_and_end_with_follow_up():
    data = table("lung")
    fit = hd.cox("Surv(time, status) ~ age + strata(sex)", data, penalty=None).fit()
    new = pd.DataFrame({"age": [60, 60, np.nan], "sex": [1, 2, 1]})
    assert fit.predict_survival(new, [0, 1000]).isna().to_numpy().tolist() == [[0, 0], [0, 1], [1, 1]]
    assert fit.predict_survival(new[:2], 0).eq(1).all(axis=None)
    with pytest.raises(ValueError, match="has not seen"):
        fit.predict_survival(new.assign(sex=3))
    with pytest.raises(ValueError, match=r"Only a model of hd\.cox"):
        hd.lm("time ~ age", data).fit().predict_survival()
    assert np.log(fit.predict()).mean() == pytest.approx(0, abs=1e-12)
    assert len(fit.plot_survival(new[:2]).lines) == 2


def test_a_new_centres_curve_averages_over_its_frailty():
    data = table("kidney")
    fit = hd.cox("Surv(time, status) ~ sex + (1 | id)", data, penalty=None).fit()
    own, frailty = fit.predict_survival(data[:1], 100).iloc[0, 0], fit.random_effects["id"].iloc[0, 0]
    law = stats.norm(scale=fit.cov_re["id"].iloc[0, 0] ** 0.5)
    expected = integrate.quad(lambda b: own ** np.exp(b - frailty) * law.pdf(b), -8, 8)[0]
    assert fit.predict_survival(data[:1].assign(id=-1), 100).iloc[0, 0] == pytest.approx(expected)
    assert fit.predict_survival(data[:1], 100, population=True).iloc[0, 0] == pytest.approx(expected)


def test_a_frailtys_interval_leaves_out_zero_just_if_the_likelihood_ratio_does():
    data = table("kidney")
    fit = hd.cox("Surv(time, status) ~ age + sex + (1 | id)", data, penalty=None).fit()
    estimate, lower, upper = fit.variance_intervals().iloc[0]
    plain = hd.cox("Surv(time, status) ~ age + sex", data, penalty=None).fit()
    assert lower < estimate < upper
    assert (lower > 0) == (2 * (fit.llf - plain.llf) > 3.84)
    assert fit.icc == pytest.approx(estimate**2 / (estimate**2 + np.pi**2 / 6))


def test_a_rare_column_whose_rows_die_early_is_discovered():
    rng = np.random.default_rng(5)
    X = 1.0 * (rng.uniform(size=(300, 500)) < 0.05)
    result = hd.Cox(rng.exponential(np.exp(-2.2 * X[:, 0])), np.ones(300), X).fit()
    assert result.selected == result.fdr().discoveries == ["x0"]
    assert result.refit().pvalues["x0"] < 0.01


def test_likelihood_ratios_need_the_same_risk_sets():
    data = table("rats")
    formulas = ("1", "rx", "rx + (1 | litter)", "rx + strata(sex)")
    null, plain, frail, stratified = (hd.cox(f"Surv(time, status) ~ {x}", data, penalty=None).fit() for x in formulas)
    assert hd.lrt(null, plain).pvalue == pytest.approx(stats.chi2.sf(2 * (plain.llf - null.llf), 1))
    assert hd.lrt(plain, frail).pvalue == pytest.approx(stats.chi2.sf(2 * (frail.llf - plain.llf), 1) / 2)
    with pytest.raises(ValueError, match="strata"):
        hd.lrt(null, stratified)
    with pytest.raises(ValueError, match="risk sets"):
        hd.compare([plain, stratified])


def test_the_concordance_counts_pairs_within_folds_and_strata():
    data = table("heart").assign(w=lambda d: 1.0 + d["id"] % 2, older=lambda d: d["age"] // 10)
    model = hd.cox("Surv(start, stop, event) ~ older + strata(surgery) + cluster(id)", data, weights="w", penalty=None)
    validation = model.validate(folds=3)
    rows = validation.predictions.assign(surgery=data["surgery"])
    pairs = rows[rows["observed"] == 1].merge(rows, on=["fold", "surgery"], suffixes=("", "_other"))
    pairs = pairs.query("start_other < time and (time < time_other or (time == time_other and observed_other == 0))")
    in_order = (np.sign(pairs["predicted"] - pairs["predicted_other"]) + 1) / 2
    expected = np.average(in_order, weights=pairs["weight"] * pairs["weight_other"])
    assert validation.scores.loc["concordance", "estimate"] == pytest.approx(expected)
    assert rows.groupby(data["id"])["fold"].nunique().max() == 1


def test_risk_groups_come_from_out_of_fold_scores_and_have_kaplan_meier_curves():
    validation = hd.cox("Surv(time, event) ~ .", simulated(120, 50, [1.2])).validate(folds=4)
    rows, lines = validation.predictions, validation.plot(groups=2).lines
    high = rows[rows["predicted"] > rows.groupby("fold")["predicted"].transform("median")]
    expected = SurvfuncRight(high["time"], high["observed"])
    times, values = lines[1].get_data()
    assert_allclose(values[np.searchsorted(times, expected.surv_times)], expected.surv_prob, atol=1e-12)
    assert validation.scores.loc["concordance", "gain lower"] > 0
    assert validation.scores.loc["calibration slope", "lower"] < 1 < validation.scores.loc["calibration slope", "upper"]


@pytest.mark.parametrize("structure", ["", " + strata(sex)", " + (1 | inst)"])
def test_a_saved_fit_predicts_and_has_curves_only_with_its_patients(structure, tmp_path):
    data, file = table("lung"), tmp_path / "fit.hdstats"
    refit = hd.cox(f"Surv(time, status) ~ age + ph.ecog{structure}", data, unpenalized="age").fit().refit()
    refit.save(file)
    assert_allclose(hd.load(file).predict(data), refit.predict(data, population=True))
    pd.testing.assert_frame_equal(hd.load(file).ratios(), refit.ratios())
    with pytest.raises(Exception, match="include_subjects=True"):
        hd.load(file).predict_survival(data)
    refit.save(file, include_subjects=True)
    for copy in (hd.load(file), pickle.loads(pickle.dumps(refit))):
        pd.testing.assert_frame_equal(copy.predict_survival(data), refit.predict_survival(data))


def test_splitting_follow_up_leaves_the_adjusted_tests_much_as_they_were():
    data = simulated(120, 100, [0.8, 0.6], seed=1)
    parts = [
        data.assign(start=data["time"] * k / 8, time=data["time"] * (k + 1) / 8, event=data["event"] * (k == 7))
        for k in range(8)
    ]
    whole = hd.cox("Surv(time, event) ~ .", data).fit().debiased("x0")
    split = hd.cox("Surv(start, time, event) ~ .", pd.concat(parts)).fit().debiased("x0")
    assert_allclose(split[["estimate", "std err"]], whole[["estimate", "std err"]], rtol=0.15)


def test_folds_keep_matched_sets_whole():
    data = simulated(120, 2, [1]).assign(pair=np.arange(120) // 2)
    validation = hd.cox("Surv(time, event) ~ x0 + strata(pair)", data, penalty=None).validate()
    assert validation.predictions.groupby(data["pair"])["fold"].nunique().max() == 1
    assert ("Independent units", "60") in validation.summary().facts


def test_a_frailty_refuses_sampling_weights():
    with pytest.raises(ValueError, match="sampling weights"):
        hd.cox("Surv(time, status) ~ age + (1 | inst)", table("lung"), weights="sampling")
