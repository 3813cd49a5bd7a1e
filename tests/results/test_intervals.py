"""Prediction intervals against statsmodels, dense formulas and simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

import hdstats as hd

LIMITS = ["lower", "upper"]


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"]).assign(w=rng.uniform(0.5, 3, n))
    return data.assign(y=1 + data["a"] + rng.normal(size=n) / np.sqrt(data["w"]))


def design(data):
    return np.column_stack([np.ones(len(data)), data[["a", "b"]]])


def visits(n_subjects, rng):
    subject, time = np.repeat(np.arange(n_subjects), 5), rng.uniform(0, 2, 5 * n_subjects)
    effects = rng.normal(size=(n_subjects, 2)) @ [[1, 0.3], [0, 0.6]]
    mean = 1 + time + effects[subject, 0] + effects[subject, 1] * time
    return pd.DataFrame({"id": subject, "time": time, "mean": mean, "y": mean + 0.7 * rng.normal(size=len(time))})


def covered(intervals, values):
    return np.mean((intervals["lower"] <= values) & (values <= intervals["upper"]))


@pytest.mark.parametrize(("kind", "prefix"), [("mean", "mean"), ("prediction", "obs")])
def test_linear_equals_statsmodels(kind, prefix):
    data, new = table(20), table(300, 1)
    fit, peer = (
        hd.lm("y ~ a + b", data, penalty=None, weights="w").fit(),
        sm.WLS(data["y"], design(data), data["w"]).fit(),
    )
    columns = ["mean", f"{prefix}_ci_lower", f"{prefix}_ci_upper"]
    expected = peer.get_prediction(design(new), weights=new["w"].to_numpy()).summary_frame(0.1)[columns]
    assert_allclose(fit.predict_interval(new, 0.1, kind), expected)
    assert_allclose(fit.predict_interval(new[["a", "b"]], 0.1, kind, weights=new["w"]), expected)
    assert_allclose(fit.predict_interval(kind=kind), peer.get_prediction().summary_frame()[columns])


def test_only_a_refit_on_independent_data_gives_intervals():
    result, cohort, new = hd.lm("y ~ a + b", table(80)).fit(), table(25, 1), table(5, 2)
    assert result.selected == ["a"]
    expected = hd.lm("y ~ a", cohort, penalty=None).fit().predict_interval(new)
    assert_allclose(result.refit(cohort).predict_interval(new[["a"]]), expected)
    for fit in (result, result.refit()):
        with pytest.raises(ValueError, match="chose"):
            fit.predict_interval(new)


def test_cluster_robust_means_agree_with_contrasts():
    refit = hd.lm("y ~ a + b", table(80)).fit().refit(table(60, 1), cluster=np.arange(60) // 5, use_t=True)
    row = refit.nominal.contrast({"Intercept": 1, "a": 2}).iloc[0]
    upper = refit.predict_interval({"a": [2.0]}, kind="mean")["upper"]
    assert_allclose(upper, row["estimate"] + stats.t.ppf(0.975, row["df"]) * row["std err"])


def test_gaps_and_rows_that_break_an_alias_get_no_limits():
    data = table(30).assign(c=lambda d: d["a"] + d["b"])
    new = data.head(3).copy()
    new.loc[1, "c"], new.loc[2, "a"] = 9, np.nan
    intervals = hd.lm("y ~ a + b + c", data, penalty=None).fit().predict_interval(new)
    assert_allclose(intervals[:1], hd.lm("y ~ a + b", data, penalty=None).fit().predict_interval(new[:1]))
    assert intervals[LIMITS][1:].isna().all(axis=None)


def test_bad_requests_are_explained():
    data = table(30)
    fit = hd.lm("y ~ a", data, penalty=None, weights=data["w"]).fit()
    requests = [({}, "weights="), ({"weights": 0}, "positive"), ({"kind": "obs"}, "kind"), ({"alpha": 95}, "alpha")]
    for options, words in requests:
        with pytest.raises(ValueError, match=words):
            fit.predict_interval(data, **options)


def test_logistic_means_equal_statsmodels():
    data = table(100).assign(y=lambda d: (d["y"] > 1) * 1)
    fit = hd.glm("y ~ a + b", data, family="binomial", penalty=None).fit()
    expected = sm.GLM(data["y"], design(data), sm.families.Binomial()).fit(tol=1e-12).get_prediction().summary_frame()
    assert_allclose(fit.predict_interval(data, kind="mean"), expected.drop(columns="mean_se"), rtol=1e-5)
    with pytest.raises(ValueError, match="kind='mean'"):
        fit.predict_interval(data)


def draw(family, eta, rng):
    mu = np.exp(eta)
    return {
        "poisson": lambda: rng.poisson(mu),
        "overdispersed": lambda: rng.negative_binomial(mu / 2, 1 / 3),
        "negative_binomial": lambda: rng.negative_binomial(4, 4 / (4 + mu)),
        "gamma": lambda: rng.gamma(5, mu / 5),
        "gaussian": lambda: rng.normal(mu, 3),
        "binomial": lambda: rng.binomial(200, special.expit(eta - 4)) / 200,
    }[family]()


@pytest.mark.parametrize("name", ["poisson", "overdispersed", "negative_binomial", "gamma", "gaussian", "binomial"])
def test_glm_predictions_cover(name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 1))
    y, trials = draw(name, 4 + 0.4 * x[:, 0], rng), {"weights": np.full(1500, 200)} if name == "binomial" else {}
    family = {"overdispersed": "poisson", "gaussian": hd.Family("gaussian", "log")}.get(name, name)
    fit = hd.GLM(y[:1500], x[:1500], family=family, penalty=None, **trials).fit()
    assert 0.875 < covered(fit.predict_interval(x[1500:], 0.1, **trials), y[1500:]) < 0.935


def test_count_limits_include_the_uncertainty_of_the_mean():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(30, 1))
    fit = hd.GLM(rng.poisson(np.exp(3 + 0.5 * x[:, 0])), x, family="poisson", penalty=None, overdispersion=False).fit()
    row = np.array([1, 6.0])
    counts = rng.poisson(np.exp(rng.normal(row @ fit.params, np.sqrt(row @ fit.cov_params() @ row), 400_000)))
    assert_allclose(fit.predict_interval([[6.0]])[LIMITS].iloc[0], np.quantile(counts, [0.025, 0.975]), rtol=0.01)


@pytest.mark.parametrize("link", ["identity", "sqrt"])
def test_limits_stay_in_the_range_of_the_response(link):
    x = np.linspace(0, 1, 20)[:, None]
    y = np.random.default_rng(0).poisson(4 + 6 * x[:, 0])
    fit = hd.GLM(y, x, family=hd.Family("poisson", link), penalty=None).fit()
    for kind in ("mean", "prediction"):
        intervals = fit.predict_interval(np.linspace(-0.4, 1, 8)[:, None], alpha=1e-4, kind=kind)
        assert intervals["lower"].min() == 0
        assert covered(intervals, intervals["mean"]) == 1


def test_mixed_variances_equal_those_of_hendersons_equations():
    rng = np.random.default_rng(0)
    data = visits(15, rng).assign(w=rng.uniform(0.5, 2, 75))
    fit = hd.lmm("y ~ time + (time | id)", data, penalty=None, weights="w").fit(use_t=False)
    X = np.column_stack([np.ones(75), data["time"]])
    # A sixteenth subject has no rows.
    both = np.column_stack([X, (np.eye(16)[data["id"]][:, :, None] * X[:, None]).reshape(75, -1)])
    information = both.T * data["w"].to_numpy() @ both / fit.scale
    information[2:, 2:] += np.kron(np.eye(16), np.linalg.inv(fit.cov_re["id"]))
    new, x = pd.DataFrame({"id": [3, 15], "time": 2.5, "w": 4.0}), np.array([1, 2.5])
    rows = np.array([np.r_[x, np.kron(np.eye(16)[k], x)] for k in new["id"]])
    expected = np.diag(rows @ np.linalg.solve(information, rows.T))

    def variances(data, **options):
        intervals = fit.predict_interval(data, **options)
        return ((intervals["upper"] - intervals["mean"]) / stats.norm.ppf(0.975)) ** 2

    assert_allclose(variances(new, kind="mean"), expected)
    assert_allclose(variances(new), expected + fit.scale / 4)
    for frame in (new, new.drop(columns="id")):
        assert_allclose(variances(frame, population=True), expected[1] + fit.scale / 4)
        assert_allclose(variances(frame, population=True, kind="mean"), x @ fit.cov_params() @ x)
    assert_allclose(fit.predict_interval(), fit.predict_interval(data))


def test_a_mixed_model_from_arrays_needs_its_random_columns():
    data = visits(15, np.random.default_rng(0))
    X, Z = data[["time"]], np.column_stack([np.ones(75), data["time"]])
    fit = hd.LMM(data["y"], X, data["id"], exog_re=Z, penalty=None).fit()
    expected = hd.lmm("y ~ time + (time | id)", data, penalty=None).fit()
    assert_allclose(fit.predict_interval(X, groups=data["id"], exog_re=Z), expected.predict_interval(), rtol=1e-5)
    assert_allclose(fit.predict_interval(X, exog_re=Z), expected.predict_interval(population=True), rtol=1e-5)
    with pytest.raises(ValueError, match="exog_re="):
        fit.predict_interval(X)


def test_mixed_intervals_cover_known_and_new_subjects():
    rng, rates = np.random.default_rng(0), []
    for _ in range(40):
        data = visits(60, rng)
        training = (data["id"] < 30) & (data.index % 5 > 0)
        fit = hd.lmm("y ~ time + (time | id)", data[training], penalty=None).fit()
        rates.append(
            [
                covered(fit.predict_interval(rows, kind=kind), rows[target])
                for rows in (data[~training & (data["id"] < 30)], data[data["id"] >= 30])
                for kind, target in (("prediction", "y"), ("mean", "mean"))
            ]
        )
    assert_allclose(np.mean(rates, axis=0), 0.95, atol=0.025)
