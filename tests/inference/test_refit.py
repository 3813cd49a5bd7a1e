"""Each row of a refit comes from one model, and a randomized term from the right one."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from support import KINDS, Case, quick

import hdstats as hd


@settings(quick, max_examples=24)
@given(st.sampled_from(KINDS), st.sampled_from([8, 150]), st.integers(0, 99), st.sampled_from([0.01, 0.05, 0.2]))
def test_estimates_errors_intervals_and_pvalues_agree(kind, p, seed, alpha):
    refit = Case(kind, p=p, seed=seed, effect=0.7).model(unpenalized=[2, 5], penalty="lasso").fit(0.1).refit()
    lower, upper = refit.conf_int(alpha).to_numpy().T
    assert np.all((lower < refit.params) & (refit.params < upper))
    assert np.array_equal((lower > 0) | (upper < 0), refit.pvalues < alpha)
    assert_allclose(np.diag(refit.cov_params()), refit.bse**2)
    alone = refit.contrast(list(refit.params.index), alpha)
    assert_allclose(alone.drop(columns=["df", "t"]).T, [refit.params, refit.bse, refit.pvalues, lower, upper])
    both = refit.contrast("x2 - x5", alpha).iloc[0]
    assert both.iloc[-2:].mean() == pytest.approx(both["estimate"])
    if kind != "binomial":
        assert_allclose((lower + upper) / 2, refit.params, atol=1e-9)
        assert refit.pvalues["x5"] == pytest.approx(2 * stats.t.sf(abs(refit.zvalues["x5"]), refit.df["x5"]))
    if refit.family.link != "identity":
        assert_allclose(np.log(refit.ratios(alpha).iloc[:, :3]).T, [refit.params[1:], lower[1:], upper[1:]])


def test_few_candidates_give_the_rows_and_covariance_of_the_model_with_all():
    case = Case("gaussian", p=10)
    refit, ols = case.model().fit().refit(), sm.OLS(case.y, sm.add_constant(case.X)).fit()
    assert refit.selected == ["x0", "x1", "x2"]
    assert_allclose(refit.params, ols.params[:4])
    assert_allclose(refit.cov_params(), ols.cov_params()[:4, :4])
    assert_allclose(refit.nominal.params, sm.OLS(case.y, sm.add_constant(case.X[:, :3])).fit().params)


def test_a_subjects_rows_get_at_least_the_cluster_robust_error():
    visits = hd.datasets.load("pbcseq").eval("years = day / 365.25")
    formula = "log(bili) ~ trt * years + albumin + (1 | id)"
    ordinary = hd.lmm(formula, visits, penalty=None)
    robust, textbook = ordinary.fit(cluster="id"), ordinary.fit()
    refit = hd.lmm(formula, visits, unpenalized="trt * years").fit().refit()
    assert robust.bse["trt:years"] > 2 * textbook.bse["trt:years"]
    assert 1 <= refit.bse["trt:years"] / robust.bse["trt:years"] < 1.02
    assert "contradict" in textbook.summary().as_text()
    assert "contradict" not in robust.summary().as_text()


def test_a_right_covariance_is_seldom_said_to_be_contradicted():
    trials = [hd.simulate.trial(1, (), seed=seed).data for seed in range(30)]
    fits = [hd.lmm("y ~ treatment * time + (time || subject)", data, penalty=None).fit() for data in trials]
    assert sum("contradict" in fit.summary().as_text() for fit in fits) <= 1


def trial(seed=0):
    """An inert drug moves `marker`, which also follows the subject's level. Two genes matter."""
    rng, subject = np.random.default_rng(seed), np.arange(180) // 3
    level, arm = rng.normal(size=60)[subject], subject % 2
    data = pd.DataFrame(rng.normal(size=(60, 100))[subject]).add_prefix("g")
    data = data.assign(id=subject, arm=arm, time=np.arange(180) % 3, marker=1.5 * arm + 0.8 * level)
    data["marker"] += 0.2 * rng.normal(size=60)[subject]
    return data.assign(y=data["g0"] - data["g1"] + data["time"] + level + 0.5 * rng.normal(size=180))


FORMULA = "y ~ arm * time + marker + cols('g*') + (1 | id)"


@pytest.mark.parametrize(("baseline", "controls"), [(None, []), ("cols('g*')", ["g0", "g1"])])
def test_a_randomized_term_is_adjusted_for_baseline_candidates_alone(baseline, controls):
    data = trial()
    refit = hd.lmm(FORMULA, data, randomized="arm", baseline=baseline).fit().refit()
    direct = hd.lmm(" + ".join(["y ~ arm * time + (1 | id)", *controls]), data, penalty=None).fit()
    terms = ["Intercept", "arm", "time", "arm:time"]
    assert "marker" in refit.selected
    assert refit.controls == dict.fromkeys(terms[1:], controls)
    assert_allclose(refit.params[terms], direct.params[terms], rtol=1e-6)
    assert refit.contrast("time + arm:time")["estimate"].item() == pytest.approx(direct.params[terms[2:]].sum())
    assert refit.pvalues["arm"] > 0.05 > 1e-6 > refit.pvalues_nominal["arm"]


def test_without_randomized_the_summary_shows_both_estimates_and_names_the_controls():
    data = trial()
    refit = hd.lmm(FORMULA, data, unpenalized="arm * time").fit().refit()
    alone, text = refit.without_candidates(), " ".join(refit.summary().as_text().split())
    assert_allclose(alone["coef"], hd.lmm("y ~ arm * time + (1 | id)", data, penalty=None).fit().params)
    assert refit.pvalues["arm"] < 1e-6 < 0.05 < alone.loc["arm", "P>|t|"]
    assert f"{alone.loc['arm', 'coef']:.4f}" in text.split("without the candidates")[1]
    assert "marker" in text.split("The controls of")[1]


def test_a_cohort_keeps_the_randomization():
    cohort = trial(1)
    refit = hd.lmm(FORMULA, trial(), randomized="arm", baseline="cols('g*')").fit().refit(cohort)
    direct = hd.lmm("y ~ arm * time + g0 + g1 + (1 | id)", cohort, penalty=None).fit()
    assert refit.params["arm"] == pytest.approx(direct.params["arm"])


@pytest.mark.parametrize(
    ("terms", "free"),
    [
        ("C(arm) * time + arm:g0 + g0", ["C(arm)[T.1]", "time", "C(arm)[T.1]:time"]),
        ("C(time) + arm:C(time) + g0", ["C(time)[T.1]", "C(time)[T.2]", *(f"arm:C(time)[{k}]" for k in range(3))]),
        ("arm * (g0 + marker)", ["arm"]),
    ],
)
def test_randomized_frees_its_terms_but_not_its_interactions_with_candidates(terms, free):
    weights = hd.lmm(f"y ~ {terms} + (1 | id)", trial(), randomized="arm").fit().penalty_weights
    assert list(weights.index[weights == 0]) == ["Intercept", *free]


def test_arrays_take_names_or_positions():
    data = trial().iloc[::3]
    X = data[["arm", "marker", "g0", "g1"]]
    by_name = hd.LM(data["y"], X, randomized="arm", baseline=["g0", "g1"]).fit().refit()
    by_position = hd.LM(data["y"], X.to_numpy(), randomized=0, baseline=[2, 3]).fit().refit()
    expected = sm.OLS(data["y"], sm.add_constant(X.drop(columns="marker"))).fit().params["arm"]
    assert_allclose([by_name.params["arm"], by_position.params["x0"]], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"randomized": "ram"}, "randomized names 'ram'"),
        ({"randomized": "arm", "baseline": "age"}, "baseline names 'age'"),
        ({"baseline": "g0"}, "needs randomized="),
        ({"randomized": []}, "must name a variable"),
    ],
)
def test_bad_randomization(options, message):
    with pytest.raises(ValueError, match=message):
        hd.lmm(FORMULA, trial(), **options)


def test_a_real_trials_times_are_its_schedule_and_its_measurements_are_not():
    formula = "log(bili) ~ trt * (day + albumin + ascites + ast + stage) + (1 | id)"
    result = hd.lmm(formula, hd.datasets.load("pbcseq"), randomized="trt", missing="drop").fit()
    assert list(result.penalty_weights.index[result.penalty_weights == 0]) == ["Intercept", "trt", "day", "trt:day"]
    assert "'trt:albumin'" in result.summary().as_text()


@pytest.mark.parametrize("shape", ["one group's slope", "two batches", "robust loss"])
def test_a_right_model_pays_little_for_robust_errors(shape):
    rng, subject = np.random.default_rng(0), np.arange(800) // 4
    X = rng.normal(size=(800, 10))
    if shape == "one group's slope":
        X = (subject[:, None] % 10 == np.arange(10)) * (np.arange(800) % 4)[:, None]
    y = 0.6 * X[:, 3] + rng.normal(size=800)
    if shape == "robust loss":
        refit = hd.LM(y, X, loss="huber").fit().refit(cluster=subject)
    else:
        groups = subject % 2 if shape == "two batches" else subject
        refit = hd.LMM(y + rng.normal(size=200)[groups], X, groups).fit().refit()
    assert refit.bse["x3"] < 1.3 * refit.nominal.bse["x3"]
    assert refit.pvalues["x3"] < 1e-3


def test_a_treatment_randomized_within_a_few_centres_rests_on_its_patients():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"centre": np.arange(200) % 5, "arm": rng.permutation(200) % 2, "age": rng.uniform(size=200)})
    data["y"] = rng.normal(size=5)[data["centre"]] + rng.normal(size=200)
    randomized, exposure = (
        hd.lmm("y ~ arm * age + (1 | centre)", data, **{keyword: "arm"}).fit()
        for keyword in ("randomized", "unpenalized")
    )
    assert randomized.penalty_weights["arm:age"] == 1
    assert exposure.refit().df["arm"] < 5 < 190 < randomized.refit().df["arm"]
