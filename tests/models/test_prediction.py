import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from io_support import cohort, reloaded, with_gaps
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.linear_model import Lasso, Ridge

import hdstats as hd
from hdstats.tuning import CrossValidation

DATA = cohort()
GENES = DATA.filter(regex=r"^g\d")
FEW = CrossValidation(3)


def test_the_average_is_that_of_scikit_learns_fits_weighted_by_their_losses():
    X, y, folds = GENES.to_numpy(), DATA["y"].to_numpy(), np.arange(120) % 3
    fit = hd.LM(y, X, standardize=False).fit(goal="predict", select=CrossValidation(folds), tol=1e-9)
    table = fit.averaging
    peers = {"Lasso": lambda lam, n: Lasso(lam, tol=1e-12), "Ridge": lambda lam, n: Ridge(lam * n)}
    for name, peer in peers.items():
        lam = table.at[name, "lam"]
        assert_allclose(fit.members[name].params[1:], peer(lam, 120).fit(X, y).coef_, atol=1e-7)
        errors = [
            y[folds == k] - peer(lam, 80).fit(X[folds != k], y[folds != k]).predict(X[folds == k]) for k in range(3)
        ]
        assert table.at[name, "CV loss"] == pytest.approx(np.mean(np.square(errors)))
    weights = table["CV loss"] ** -8
    weights[weights < 0.05 * weights.sum()] = 0
    assert_allclose(table["weight"], weights / weights.sum())
    assert_allclose(
        fit.predict(X), sum(table.at[name, "weight"] * each.predict(X) for name, each in fit.members.items())
    )
    assert fit.kkt_violation == max(each.kkt_violation for each in fit.members.values())
    per_sd = (fit.params[1:] * X.std(axis=0)).abs().max()
    assert f"{per_sd:.4f}" in fit.summary().tables[2].rows[0][2]


def test_ridge_is_left_out_where_it_loses_and_leads_where_it_wins():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 200))
    sparse = hd.LM(3 * X[:, 0] + rng.normal(size=60), X).fit(goal="predict", select=FEW)
    assert sparse.averaging.at["Ridge", "weight"] == 0
    assert sparse.averaging["weight"].idxmax() == "MCP"
    assert len(sparse.selected) < 200
    hidden = rng.normal(size=60)
    dense = hd.LM(hidden, 3 * X + hidden[:, None]).fit(goal="predict", select=FEW)
    assert dense.averaging["weight"].idxmax() == "Ridge"


def test_the_dense_members_penalize_heavy_tails_more():
    X, repeats = GENES.assign(rare=np.arange(120) < 2, skewed=np.exp(GENES["g5"]), flat=7), np.resize([1, 2, 4], 120)
    model = hd.LM(DATA["y"], X.astype(float), freq_weights=repeats, unpenalized=["g0"], penalty_weights={"skewed": 2})
    members = model.fit(goal="predict", select=FEW).members
    given = members["Lasso"].penalty_weights[X.columns]
    assert given.to_dict() == dict.fromkeys(X, 1) | {"g0": 0, "skewed": 2}
    kurtosis = stats.kurtosis(X.drop(columns="flat").to_numpy(float).repeat(repeats, axis=0), fisher=False)
    for name, power in {"ElasticNet": 0.25, "Ridge": 0.5}.items():
        expected = given * np.append(np.maximum(kurtosis / 3, 1), 1) ** power
        assert_allclose(members[name].penalty_weights[X.columns], expected)


def test_a_mixed_models_variances_maximize_the_likelihood_of_the_average():
    fit = hd.lmm("y ~ cols('g*') + (1 | subject)", DATA).fit(goal="predict", select=FEW)
    errors = (DATA["y"] - fit.predict(population=True)).to_numpy().reshape(30, 4)

    def deviance(logs):
        return -stats.multivariate_normal(cov=np.exp(logs[0]) + np.exp(logs[1]) * np.eye(4)).logpdf(errors).sum()

    best = optimize.minimize(deviance, [0, 0])
    assert_allclose([fit.cov_re["subject"].iat[0, 0], fit.scale], np.exp(best.x), rtol=1e-3)
    assert fit.llf == pytest.approx(-best.fun)


MODELS = {
    "weights": lambda data: hd.lm("y ~ cols('g*') + offset(time)", data, weights="dose"),
    "gaps": lambda data: hd.lm(
        "y ~ g0 + g1 + g2", data.assign(g1=data["g1"].mask(data["dose"] > 4.5)), missing="impute"
    ),
    "huber": lambda data: hd.lm("y ~ cols('g*')", data, loss="huber"),
    "rank": lambda data: hd.lm("y ~ cols('g*')", data, loss="rank"),
    "counts": lambda data: hd.glm("count ~ cols('g*')", data, "negative_binomial", exposure="dose"),
    "crossed": lambda data: hd.lmm("y ~ g0 + g1 + g2 + (1 | subject) + (1 | time)", data),
    "glmm": lambda data: hd.glmm("event ~ g0 + g1 + g2 + (1 | subject)", data),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_is_averaged_in_any_order_and_saved(name, tmp_path):
    fit = MODELS[name](DATA).fit(goal="predict", select=FEW)
    shuffled = MODELS[name](DATA.sample(frac=1, random_state=0).iloc[:, ::-1]).fit(goal="predict", select=FEW)
    assert fit.converged
    assert fit.params["g0"] > 0 > fit.params["g1"]
    assert_allclose(shuffled.params[fit.params.index], fit.params, atol=1e-3)
    loaded, new = reloaded(fit, tmp_path, True), with_gaps(cohort(1), ["g1"])
    assert_allclose(loaded.predict(new), fit.predict(new))
    assert "not a selection" in loaded.summary().as_markdown()


def test_sparse_input_gives_the_same():
    X = GENES.where(GENES.abs() > 1, 0).to_numpy()
    dense, sparse = (hd.LM(DATA["y"], each).fit(goal="predict", select=FEW) for each in (X, scipy.sparse.csc_array(X)))
    assert_allclose(sparse.params, dense.params, atol=1e-5)


def test_a_site_without_events_leaves_the_other_columns_shrunk():
    data = DATA.assign(small=(DATA["event"] == 0) & (np.arange(120) < 12))
    fit, shuffled = (
        hd.glm("event ~ small + cols('g*')", each, "binomial", unpenalized="small").fit(goal="predict", select=FEW)
        for each in (data, data.sample(frac=1, random_state=0))
    )
    assert_allclose(shuffled.params, fit.params, atol=1e-4)
    assert "Firth" in fit.summary().as_text()
    # Firth's half event for each level, in a table of two by two; and ridge's gradient on those data.
    sizes = data.groupby("small")["event"].transform("size")
    ridge = fit.members["Ridge"]
    residuals = data["event"] + 0.5 / sizes - (1 + 1 / sizes) * ridge.predict()
    assert_allclose(residuals.groupby(data["small"]).sum(), 0, atol=1e-4)
    variances = np.diag(np.cov(GENES.T, aweights=1 + 1 / sizes, ddof=0))
    slopes = (ridge.penalty_weights * ridge.params)[GENES.columns]
    assert_allclose(residuals @ GENES / 122, ridge.lam * variances * slopes, atol=1e-5)


def test_a_named_penalty_is_cross_validated():
    model = hd.LM(DATA["y"], GENES, penalty="mcp")
    pd.testing.assert_series_equal(model.fit(goal="predict").params, model.fit(select="cv").params)


def test_what_an_average_refuses():
    model = hd.LM(DATA["y"], GENES)
    fit = model.fit(goal="predict", select=FEW)
    for call in (fit.refit, fit.fdr, fit.diagnose, fit.predict_interval, lambda: hd.compare([fit, fit])):
        with pytest.raises(ValueError, match="not a selection"):
            call()
    for name, message in {"ebic": "no criteria", "pvalues": "no tests", "path": "members"}.items():
        with pytest.raises(AttributeError, match=message):
            getattr(fit, name)
    for keywords, message in [({"goal": "best"}, "goal must"), ({"lam": 1}, "not both"), ({"select": "bic"}, "not by")]:
        for method in (model.fit, model.validate):
            with pytest.raises(ValueError, match=message):
                method(**{"goal": "predict"} | keywords)
