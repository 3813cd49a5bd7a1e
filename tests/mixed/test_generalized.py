"""Generalized mixed models, against dense arithmetic and numerical integration."""

import numpy as np
import pandas as pd
import pytest
from mixed_support import laplace, loadings, model, multicentre, predictors
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import penalty_slope

import hdstats as hd

FAMILIES = ["binomial", "poisson", "negative_binomial"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("bars", "penalty"), [("(1 | patient)", "scad"), ("(time | patient) + (1 | batch)", "lasso")])
def test_a_penalized_fit_is_stationary_for_laplaces_likelihood(family, bars, penalty):
    data = multicentre(family, centres=4)
    result = model(data, bars, family, penalty=penalty, unpenalized="time").fit(0.05, tol=1e-7)
    X, U, y, n = predictors(result, data), loadings(result, data), data["y"].to_numpy(), len(data)
    alpha, eta = getattr(result, "alpha", 0), X @ result.params.to_numpy()
    assert result.llf == pytest.approx(laplace(y, eta, U, family, alpha))
    assert result.llf > max(laplace(y, eta, stretch * U, family, alpha) for stretch in (0.99, 1.01))

    weight = y.mean() * (1 - y.mean() if family == "binomial" else 1 / (1 + alpha * y.mean()))
    centred, beta = X[:, 2:] - X[:, 2:].mean(axis=0), result.params.to_numpy()[2:]
    scales = np.sqrt(np.mean(centred * np.linalg.solve(np.eye(n) + weight * U @ U.T, centred), axis=0))
    ahead, behind = ([laplace(y, eta + h * x, U, family, alpha) for x in (centred / scales).T] for h in (1e-4, -1e-4))
    gradient, slope = np.subtract(ahead, behind) / 2e-4 / n, penalty_slope(result.penalty, np.abs(beta) * scales, 0.05)
    assert 0 < np.count_nonzero(beta) < len(beta)
    assert np.where(beta == 0, np.abs(gradient) - slope, np.abs(gradient - slope * np.sign(beta))).max() < 1e-6


def test_quadrature_in_a_refit_is_the_integral():
    data = multicentre("binomial", centres=4)
    result = model(data, "(1 | patient)", "binomial").fit()
    refit = result.refit(quadrature=20)
    eta, sd = predictors(refit, data) @ refit.nominal.params, refit.cov_re["patient"].iloc[0, 0] ** 0.5

    def likelihood(u):
        rows = special.expit((2 * data["y"].to_numpy() - 1) * (eta + sd * u))
        return rows.reshape(-1, 5).prod(axis=1) * stats.norm.pdf(u)

    assert refit.llf == pytest.approx(np.log(integrate.quad_vec(likelihood, -9, 9)[0]).sum(), abs=1e-6)
    assert abs(refit.llf - result.refit(quadrature=1).llf) > 1e-3
    assert "20-point quadrature" in refit.summary().as_text()
    same = model(data, "(1 | patient)", "binomial", quadrature=20).fit()
    assert_allclose(same.params, result.params)
    assert_allclose(same.refit().pvalues, refit.pvalues, rtol=1e-3)


def test_a_variance_of_zero_gives_the_glm():
    data = pd.DataFrame(
        {"g": np.arange(120) // 4, "x": np.arange(120) % 4, "y": np.resize([1, 3, 2, 4, 2, 2, 3, 3], 120)}
    )
    mixed = hd.glmm("y ~ x + (1 | g)", data, "poisson", penalty=None).fit()
    plain = hd.glm("y ~ x", data, "poisson", penalty=None).fit()
    assert_allclose([mixed.llf, *mixed.params, *mixed.bse], [plain.llf, *plain.params, *plain.bse], rtol=1e-5)
    assert "on the boundary" in mixed.summary().as_text()


def test_binomial_counts_are_their_trials_written_out():
    data = multicentre("binomial").assign(g0=lambda table: table["g0"] > 0)
    counts = data.groupby(["patient", "g0"], as_index=False).agg(s=("y", "sum"), n=("y", "size"))
    binary = hd.glmm("y ~ g0 + (1 | patient)", data, penalty=None).fit()
    grouped = hd.glmm("cbind(s, n - s) ~ g0 + (1 | patient)", counts, penalty=None, overdispersion=False).fit()
    assert_allclose([*grouped.params, *grouped.bse], [*binary.params, *binary.bse], rtol=1e-4)


def test_arrays_give_the_formulas_fit():
    data = multicentre("poisson").assign(exposure=np.linspace(1, 3, 180))
    formula = model(data, "(1 | patient)", "poisson", "cols('g*')", exposure="exposure").fit()
    arrays = hd.GLMM(data["y"], data.filter(regex="^g"), data["patient"], family="poisson", exposure=data["exposure"])
    assert arrays.exog_names == list(formula.params.index)
    assert_allclose(arrays.fit().params, formula.params)
    assert_allclose(formula.predict(data[::-1])[::-1], formula.fittedvalues)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ("y = y + time", {}, "'y'"),
        ("y = y - 1", {"family": "poisson"}, "needs counts, but 'y' holds -1"),
        ("y = time", {"family": "negative_binomial"}, "needs whole counts"),
        ("y = patient % 2", {}, "same in all rows of each level of 'patient', so the variance"),
        ("patient = time", {}, "one row per subject"),
        ("y = y + 1", {"family": "gamma", "link": "inverse"}, "does not take 'gamma' with the inverse link"),
        ("y = y", {"family": "gamma"}, "needs a positive response"),
        ("y = y", {"link": "identity"}, "does not take 'binomial' with the identity link"),
        ("y = y", {"quadrature": 0}, "quadrature must be a whole number"),
        ("y = y", {"quadrature": 1000}, "at most 100"),
        ("y = y", {"quadrature": 5, "bars": "(time + g1 | patient)"}, "one or two random effects"),
        ("y = y", {"quadrature": 5, "bars": "(1 | centre/patient)"}, "needs one grouping factor"),
    ],
)
def test_bad_input(change, options, message):
    with pytest.raises(ValueError, match=message):
        model(multicentre("binomial").eval(change), **{"bars": "(1 | patient)", "family": "binomial"} | options)


@pytest.mark.parametrize("marker", ["y", "y * (patient < 4)"])
def test_separation_names_its_column(marker):
    data = multicentre("binomial").eval(f"marker = {marker}")
    with pytest.warns(hd.ConvergenceWarning, match="perfectly separated by marker"):
        result = model(data, "(1 | patient)", "binomial", "marker + g1", penalty=None).fit()
    assert not result.converged
    assert np.isnan(result.pvalues["marker"])
    assert np.isfinite(result.pvalues["g1"]) == (marker != "y")


@pytest.mark.parametrize("marker", ["y", "y * (patient < 4)"])
def test_a_tuned_fit_and_its_tests_stay_finite_under_separation(marker):
    data = multicentre("binomial").eval(f"marker = {marker}")
    result = model(data, "(1 | patient)", "binomial", "marker + g1", unpenalized="marker").fit()
    assert result.converged
    assert "Firth" in result.summary().as_text()
    row = result.refit().summary_frame().loc["marker"]
    assert 0 < row["coef"] < row["0.975]"] < 25
    assert row["P adjusted"] < (1e-6 if marker == "y" else 1)


@pytest.mark.parametrize("bars", ["(1 | patient)", "(time | patient)"])
def test_separation_within_subjects_is_reported(bars):
    data = multicentre("binomial").eval("y = 1 * (time > (patient % 9) / 8)")
    with pytest.warns(hd.ConvergenceWarning, match="variance of 'patient' cannot be identified"):
        result = model(data, bars, "binomial", "time", penalty=None).fit()
    assert result.pvalues.isna().all()


def test_heavy_overdispersion_hides_no_strong_signal():
    rng, data = np.random.default_rng(0), multicentre()
    signal = stats.zscore(data["g1"]) - stats.zscore(data["g3"]) + 1.3 * rng.normal(size=36)[data["patient"]]
    data["y"] = rng.poisson(np.exp(3 + signal) * rng.gamma(2, 0.5, len(data)))
    result = model(data, "(1 | patient)", "poisson").fit()
    assert result.selected == ["g1", "g3"]
    assert result.refit().pvalues[result.selected].max() < 1e-6
    assert {"g1", "g3"} <= set(result.fdr().discoveries)
    assert result.diagnose().detectable_by_level.notna().all(axis=None)


def test_overdispersed_trials_get_the_errors_of_a_model_with_an_effect_for_each_row():
    rng, data = np.random.default_rng(0), multicentre(visits=2, patients=12)
    p = special.expit(0.7 * rng.normal(size=72)[data["patient"]])
    data["s"] = rng.binomial(50, rng.beta(5 * p, 5 * (1 - p)))
    formula = "cbind(s, 50 - s) ~ g1 + g3 + (1 | patient)"
    default, wider = (hd.glmm(formula + more, data, penalty=None).fit() for more in ("", " + (1 | time)"))
    assert default.aic == pytest.approx(wider.aic, abs=1e-3)
    assert (default.bse[1:] > 0.9 * wider.bse[1:]).all()
    assert hd.glmm(formula, data, penalty=None, overdispersion=False).fit().bse["g1"] < 0.6 * wider.bse["g1"]
    result = hd.glmm(formula, data).fit()
    tests = result.debiased(["g1", "g3"])
    assert_allclose(tests["estimate"], wider.params[1:], rtol=1e-3)
    assert (tests["std err"] / wider.bse[1:]).between(1 - 1e-3, 1.15).all()  # a sandwich may only add to them
    assert "true support is unknown" in " ".join(str(result.diagnose()).split())


@pytest.mark.parametrize(("bars", "term"), [("(1 | centre)", "arm"), ("(time || centre)", "arm:time")])
def test_a_term_of_few_centres_gets_the_test_of_their_summaries(bars, term):
    """With large counts each centre's line is known exactly, and the exact test is Student's on those lines."""
    rng, centre, time = np.random.default_rng(3), np.arange(80) // 10, np.tile(np.linspace(-1, 1, 10), 8)
    lines = rng.normal(size=(2, 8)) * [[0.4], [0.4 * (term == "arm:time")]]
    first, second = (lines[int(term == "arm:time"), arm::2] for arm in (0, 1))
    second -= stats.ttest_ind(second, first).confidence_interval().low  # which puts that test's p-value at 0.05
    y = np.round(np.exp(9 + lines[0, centre] + lines[1, centre] * time))
    data = pd.DataFrame({"y": y, "centre": centre, "arm": centre % 2, "time": time, "x": rng.normal(size=80)})
    glmm = hd.glmm(f"y ~ arm * time + x + {bars}", data, "poisson", penalty=None)
    result = glmm.fit()
    assert result.pvalues[term] == pytest.approx(0.05, abs=0.002)
    assert result.conf_int().loc[term, 0] == pytest.approx(0, abs=0.02)
    assert np.isinf(result.df["x"])
    assert glmm.fit(use_t=False).pvalues[term] < 0.01


def test_few_centres_count_however_their_rows_are_recorded():
    rng, centre = np.random.default_rng(0), np.arange(240) // 30
    rows = pd.DataFrame({"y": rng.random(240) < rng.uniform(0.2, 0.8, 8)[centre], "centre": centre, "arm": centre % 2})
    totals = rows.groupby(["centre", "arm"], as_index=False)["y"].sum().eval("failures = 30 - y")
    crossover = rows.assign(arm=np.append(1, centre[1:] % 2))
    plain, pooled, crossed = (
        hd.glmm(f"{response} ~ arm + (1 | centre)", data, "binomial", penalty=None).fit()
        for response, data in [("y", rows), ("cbind(y, failures)", totals), ("y", crossover)]
    )
    assert pooled.pvalues["arm"] == pytest.approx(plain.pvalues["arm"], rel=1e-3)
    assert plain.df["arm"] < crossed.df["arm"] < 1.1 * plain.df["arm"] < 6
