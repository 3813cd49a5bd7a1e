"""Cumulative link models, against R's ordinal and against likelihoods written out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special, stats
from support import stored, table

import hdstats as hd

CDFS = {"logit": special.expit, "probit": special.ndtr}
GRID = np.linspace(-7, 7, 281)
MASSES = stats.norm.pdf(GRID) / stats.norm.pdf(GRID).sum()


def study(name):
    if name == "baseline":
        return table("pbcseq").query("day == 0").eval("w = 1 + id % 3")
    if name == "btheb":
        trial = hd.datasets.load("btheb").dropna().astype({"treatment": str})
        return trial.assign(grade=np.minimum(trial["bdi"] // 10, 3))
    return table(f"{name}.csv")


def grades(n=150, p=5, visits=1, seed=0, cuts=(-1.5, 0, 1, 2.5)):
    rng = np.random.default_rng(seed)
    X, subject = rng.normal(size=(n, p)), np.arange(n) // visits
    latent = X[:, :2] @ [1.3, -1.3] + (visits > 1) * rng.normal(size=n)[subject] + rng.logistic(size=n)
    return pd.DataFrame(2 * X + 3).add_prefix("x").assign(y=np.searchsorted(cuts, latent), subject=subject)


def probabilities(y, eta, thresholds, link="logit"):
    cuts = np.concatenate([[-np.inf], thresholds, [np.inf]])
    return CDFS[link](cuts[y + 1] - eta) - CDFS[link](cuts[y] - eta)


def integrals(data, eta, thresholds, sd):
    """Each subject's log-likelihood."""
    cuts = np.pad(thresholds - eta[:, None], ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    lower, upper = (np.take_along_axis(cuts, data[["y"]].to_numpy() + k, 1) - sd * GRID for k in (0, 1))
    logs = pd.DataFrame(np.log(special.expit(upper) - special.expit(lower))).groupby(data["subject"].to_numpy()).sum()
    return special.logsumexp(logs, 1, MASSES)


def assert_agrees(result, peer, tolerance, of_errors):
    assert result.llf == pytest.approx(peer["llf"], abs=tolerance)
    assert_allclose(result.params, peer["params"], atol=tolerance)
    assert_allclose(result.thresholds["estimate"], peer["thresholds"], atol=tolerance)
    assert_allclose(result.bse, peer["bse"], rtol=of_errors)
    assert_allclose(result.thresholds["std err"], peer["threshold_bse"], rtol=of_errors)


@pytest.mark.parametrize("peer", stored("ordinal")["plain"], ids=lambda peer: peer["formula"])
def test_an_ordinary_fit_is_clms(peer):
    data, weights = study(peer["data"]), "w" if peer["weighted"] else None
    result = hd.ordinal(peer["formula"], data, peer["link"], penalty=None, weights=weights).fit()
    assert_agrees(result, peer, 1e-7, 1e-7)
    observed = data[peer["formula"].split("(")[1].split(")")[0]]
    predicted = result.predict(data.head(10))
    assert_allclose([predicted.loc[row, observed[row]] for row in predicted.index], peer["fitted"], atol=1e-7)
    assert result.aic == pytest.approx(2 * (len(peer["params"]) + len(peer["thresholds"]) - peer["llf"]))


@pytest.mark.parametrize("peer", stored("ordinal")["mixed"], ids=lambda peer: peer["formula"])
def test_a_mixed_fit_is_clmms(peer):
    model = hd.ordinal(peer["formula"], study(peer["data"]), peer["link"], penalty=None, quadrature=peer["quadrature"])
    result = model.fit()
    assert_agrees(result, peer, 2e-4, 1e-3)
    for factor, covariance in peer["cov_re"].items():
        assert_allclose(result.cov_re[factor], covariance, rtol=1e-3, atol=1e-5)


def test_the_default_mixed_fit_maximizes_the_integral():
    data = grades(visits=3)
    result = hd.ordinal("y ~ x0 + x1 + (1 | subject)", data, penalty=None).fit()
    X, variance = data[["x0", "x1"]].to_numpy(), result.cov_re["subject"].iloc[0, 0]
    x = np.array([*result.params, *result.thresholds["estimate"], variance**0.5])
    assert result.llf == pytest.approx(integrals(data, X @ x[:2], x[2:-1], x[-1]).sum(), abs=2e-3)
    assert_allclose(optimize.approx_fprime(x, lambda x: integrals(data, X @ x[:2], x[2:-1], x[-1]).sum()), 0, atol=0.02)
    lowest = special.expit(x[2] - (X @ x[:2])[:, None] - x[-1] * GRID) @ MASSES
    assert_allclose(result.predict(population=True)[0], lowest, atol=1e-7)
    assert result.icc == pytest.approx(variance / (variance + np.pi**2 / 3))
    assert result.variance_intervals().iloc[0, 1] < x[-1] < result.variance_intervals().iloc[0, 2]


@pytest.mark.parametrize("link", CDFS)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
def test_a_lasso_path_is_optimal_when_hundreds_of_columns_enter_at_once(link, storage):
    rng = np.random.default_rng(1)
    X = rng.exponential(size=(400, 900)) * (rng.uniform(size=(400, 900)) < 0.1)
    y, weights = np.searchsorted([0, 1.5, 3], X[:, :10].sum(axis=1) + rng.logistic(size=400)), rng.uniform(1, 2, 400)
    path = hd.Ordinal(y, storage(X), link=link, weights=weights, penalty="lasso").fit_path([0.05, 0.006])
    shares = weights / weights.sum()
    scales = np.sqrt(shares @ (X - shares @ X) ** 2)
    for lam in path.lambdas:
        result = path.at(lam)
        beta, cuts = result.params.to_numpy(), result.thresholds["estimate"].to_numpy()
        ahead, behind = (np.log(probabilities(y, X @ beta + step, cuts, link)) for step in (1e-5, -1e-5))
        gradient = shares * (ahead - behind) / 2e-5 @ X / scales
        assert_allclose(gradient[beta != 0], lam * np.sign(beta[beta != 0]), atol=2e-6)
        assert np.abs(gradient).max() < lam + 2e-6
        by_cuts = optimize.approx_fprime(cuts, lambda at: shares @ np.log(probabilities(y, X @ beta, at, link)))  # noqa: B023
        assert_allclose(by_cuts, 0, atol=1e-6)
    assert np.count_nonzero(beta) > 200


@pytest.mark.parametrize("bars", ["", " + (1 | subject)"])
def test_two_categories_give_the_binomial_model(bars):
    data, formula = grades(visits=3, cuts=[0.5]), f"y ~ x0 + x1 + x2{bars}"
    binomial = hd.glmm if bars else hd.glm
    ours, theirs = (
        hd.ordinal(formula, data, penalty=None).fit(),
        binomial(formula, data, "binomial", penalty=None).fit(),
    )
    assert_allclose([*-ours.thresholds["estimate"], *ours.params], theirs.params, atol=1e-4)
    assert_allclose([*ours.thresholds["std err"], *ours.bse], theirs.bse, rtol=1e-3)
    ours, theirs = hd.ordinal(formula, data, penalty="lasso"), binomial(formula, data, "binomial", penalty="lasso")
    assert_allclose(ours.fit(0.03, tol=1e-7).params, theirs.fit(0.03, tol=1e-7).params[1:], atol=1e-4)
    assert_allclose(ours.fit(0.03).refit().params, theirs.fit(0.03).refit().params[1:], atol=1e-4)


@pytest.mark.parametrize("bars", ["", " + (1 | judge)"])
def test_frequency_weights_repeat_rows(bars):
    wine = study("wine").assign(count=np.arange(72) % 3 + 1)
    formula = f"rating ~ temp + contact{bars}"
    short = hd.ordinal(formula, wine, penalty=None, freq_weights="count").fit()
    long = hd.ordinal(formula, wine.loc[wine.index.repeat(wine["count"])], penalty=None).fit()
    assert_allclose(short.summary_frame(), long.summary_frame(), rtol=1e-4, atol=1e-9)
    assert_allclose(short.thresholds, long.thresholds, rtol=1e-4)
    assert_allclose(short.test_proportional_odds(), long.test_proportional_odds(), rtol=1e-4)


def test_clustered_errors_are_the_sandwich_of_the_joint_scores():
    data = grades(900, visits=3)
    result = hd.ordinal("y ~ x0 + x1", data, penalty=None).fit(cluster=data["subject"])
    X, x = data[["x0", "x1"]].to_numpy(), np.array([*result.params, *result.thresholds["estimate"]])

    def scores(x):
        return optimize.approx_fprime(x, lambda x: np.log(probabilities(data["y"], X @ x[:2], x[2:])), 1e-6)

    bread = np.linalg.inv(optimize.approx_fprime(x, lambda x: scores(x).sum(axis=0), 1e-4))
    errors = np.linalg.norm(scores(x).reshape(-1, 3, len(x)).sum(axis=1) @ bread, axis=0)
    assert_allclose([*result.bse, *result.thresholds["std err"]], errors, rtol=0.01)


def test_the_test_of_proportional_odds_is_the_score_test():
    data = grades(cuts=(-1, 0, 1.5))
    result = hd.ordinal("y ~ x0 + x1", data, penalty=None).fit()
    X = data[["x0", "x1"]].assign(one=1.0).to_numpy()
    fitted = np.vstack([-np.outer(result.params, np.ones(3)), result.thresholds["estimate"]])

    def shares(slopes):
        return np.diff(special.expit(X @ slopes.reshape(3, 3)), axis=1, prepend=0, append=1).ravel()

    p, jacobian = shares(fitted), optimize.approx_fprime(fitted.ravel(), shares, 1e-7)
    score, information = (np.eye(4)[data["y"]].ravel() / p) @ jacobian, jacobian.T / p @ jacobian
    only_x1 = np.column_stack([np.arange(9) < 3, np.eye(9)[:, 3:]])
    statistics = [score @ T @ np.linalg.solve(T.T @ information @ T, score @ T) for T in (only_x1, np.eye(9))]
    tests = result.test_proportional_odds().loc[["x1", "GLOBAL"]]
    assert_allclose(tests["chi2"], statistics, rtol=1e-3)
    assert list(tests["df"]) == [2, 4]


def test_a_mixed_model_finds_the_term_whose_odds_are_not_proportional():
    data = grades(600, visits=4, cuts=(-1, 0, 1))
    data["y"] = np.where((data["x2"] > 3) & (data["y"] == 1), 0, data["y"])
    tests = hd.ordinal("y ~ x0 + x1 + x2 + (1 | subject)", data, penalty=None).fit().test_proportional_odds()
    assert list(tests["p-value"] < 0.01) == [False, False, True, True]


@pytest.mark.parametrize("visits", [1, 3])
def test_the_workflow(visits, tmp_path):
    data, labels = grades(p=60, visits=visits), np.array(["none", "mild", "moderate", "severe", "critical"])
    data["y"] = pd.Categorical(labels[data["y"]], [*labels, "fatal"], ordered=True)
    model = hd.ordinal("y ~ cols('x*')" + " + (1 | subject)" * (visits > 1), data)
    result = model.fit()
    assert result.selected == sorted(result.fdr().discoveries) == ["x0", "x1"]
    refit = result.refit()
    assert_allclose(refit.ratios()["odds ratio"], np.exp([0.65, -0.65]), rtol=0.25)
    assert all(text in str(refit.summary()) for text in ("none|mild", "No row has 'fatal'"))
    assert list(result.predict().columns) == list(labels)
    assert_allclose(result.predict().sum(axis=1), 1)
    for each in (result, refit):
        each.save(tmp_path / "fit.hdstats")
        loaded = hd.load(tmp_path / "fit.hdstats")
        pd.testing.assert_frame_equal(loaded.predict(data, population=True), each.predict(data, population=True))
        pd.testing.assert_frame_equal(loaded.thresholds, each.thresholds)


@pytest.mark.parametrize("visits", [1, 3])
def test_cross_validation_with_categories_that_a_fold_lacks(visits):
    data = grades(90, visits=visits, cuts=(-1, 1)).eval("y = 2 * y")
    data.loc[[0, 40], "y"] = 1, 5
    model = hd.ordinal("y ~ cols('x*')" + " + (1 | subject)" * (visits > 1), data, penalty="lasso")
    assert {"x0", "x1"} <= set(model.fit(select=hd.tuning.CrossValidation(3)).selected)
    assert np.isfinite(model.validate(folds=3).scores["estimate"]).all()


@pytest.mark.parametrize("bars", ["", " + (1 | subject)"])
def test_separation_is_reported_and_a_refit_stays_finite(bars):
    data = grades(120, visits=3)
    data["y"] = np.searchsorted([2, 4], data["x0"])
    with pytest.warns(hd.ConvergenceWarning, match="perfectly separated by"):
        assert np.isnan(hd.ordinal(f"y ~ x0 + x1{bars}", data, penalty=None).fit().bse["x0"])
    refit = hd.ordinal(f"y ~ cols('x*'){bars}", data).fit().refit()
    assert refit.selected == ["x0"]
    assert 1 < refit.params["x0"] < 30
    assert refit.pvalues["x0"] < 1e-6


def test_a_penalized_mixed_fit_is_stationary_for_laplaces_likelihood():
    data = grades(visits=3)
    X, y = data.filter(like="x").to_numpy(), data["y"].to_numpy()
    result = hd.ordinal("y ~ cols('x*') + (1 | subject)", data, penalty="lasso", standardize=False).fit(0.08, tol=1e-7)

    def laplace(x):
        eta, cuts, modes = X @ x[:5], np.array([-np.inf, *x[5:-1], np.inf]), np.zeros(50)
        for _ in range(30):
            a, b = (special.expit(cuts[y + k] - eta - x[-1] * modes.repeat(3)).reshape(50, 3) for k in (1, 0))
            curvatures = 1 + x[-1] ** 2 * np.sum(a * (1 - a) + b * (1 - b), axis=1)
            modes += (x[-1] * np.sum(a + b - 1, axis=1) - modes) / curvatures
        return (np.log(a - b).sum() - modes @ modes / 2 - np.log(curvatures).sum() / 2) / 150

    x = np.array([*result.params, *result.thresholds["estimate"], result.cov_re["subject"].iloc[0, 0] ** 0.5])
    gradient, active = optimize.approx_fprime(x, laplace), x[:5] != 0
    assert 1 < active.sum() < 5
    assert_allclose(gradient[:5][active], 0.08 * np.sign(x[:5][active]), atol=1e-5)
    assert np.abs(gradient[:5][~active]).max() < 0.08
    assert_allclose(gradient[5:], 0, atol=1e-5)


def test_models_without_columns_and_their_likelihood_ratios():
    wine = study("wine")
    plain, mixed = (hd.ordinal(f"rating ~ 1{bars}", wine, penalty=None).fit() for bars in ("", " + (1 | judge)"))
    shares = wine["rating"].value_counts(normalize=True).sort_index().cumsum().iloc[:-1]
    assert_allclose(plain.thresholds["estimate"], special.logit(shares))
    assert_allclose(plain.thresholds["std err"], (72 * shares * (1 - shares)) ** -0.5)
    assert "4|5" in str(mixed.summary())
    assert hd.lrt(plain, mixed).df == 1


def test_an_independent_sample_may_lack_categories():
    result = hd.ordinal("y ~ cols('x*')", grades()).fit()
    refit = result.refit(data=grades(seed=1).query("y in (0, 2, 3)"))
    assert list(refit.thresholds.index) == ["0|2", "2|3"]
    assert_allclose(refit.predict()[[1, 4]], 0, atol=1e-12)


def test_the_order_may_be_written_in_the_formula():
    data = grades(cuts=(-1, 1))
    data["pain"] = np.array(["none", "mild", "severe"])[data["y"]]
    written = hd.ordinal("ordered(pain, levels=['none', 'mild', 'severe']) ~ x0", data, penalty=None).fit()
    assert list(written.thresholds.index) == ["none|mild", "mild|severe"]
    assert_allclose(written.params, hd.Ordinal(data["y"], data[["x0"]], penalty=None).fit().params)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("pain ~ x0", r"write ordered\(pain, levels=\[...\]\)"),
        ("category ~ x0", "no order"),
        ("ordered(pain) ~ x0", "no order"),
        ("ordered(category) ~ x0", "no order"),
        ("ordered(pain, levels=['none', 'severe']) ~ x0", "no order for all"),
        ("x1 ~ x0", "looks like a measurement"),
        ("subject ~ x0", "looks like a measurement"),
        ("I(0 * y) ~ x0", "only one category"),
        ("I(subject % 3) ~ x0 + (1 | subject)", "same in all rows of each level"),
    ],
)
def test_bad_responses(formula, message):
    data = grades(visits=3, cuts=(-1, 1))
    data["pain"] = np.array(["none", "mild", "severe"])[data["y"]]
    with pytest.raises(ValueError, match=message):
        hd.ordinal(formula, data.assign(category=data["pain"].astype("category")))


def test_quadrature_over_two_effects_is_the_same_by_either_formula():
    """Rows of weight 1 take a shortcut without logarithms."""
    data, formula = grades(visits=6), "y ~ x0 + x1 + (x0 | subject)"
    fast, plain = (hd.ordinal(formula, data, penalty=None, weights=np.full(150, w)).fit() for w in (1, 1 + 1e-12))
    assert_allclose([fast.llf, *fast.params, *fast.bse], [plain.llf, *plain.params, *plain.bse], rtol=1e-6)
