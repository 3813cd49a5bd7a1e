import numpy as np
import pandas as pd
import pytest
from calibration_multinomial import Subtypes
from multinomial_support import centred, kkt_violation, subtypes
from numpy.testing import assert_allclose
from scipy import sparse, special
from support import stored

import hdstats as hd

SLOPES = {
    "lasso": lambda t, lam: lam + 0 * t,
    "elastic_net": lambda t, lam: lam * (1 + t) / 2,
    "ridge": lambda t, lam: lam * t,
    "scad": lambda t, lam: np.clip((3.7 * lam - t) / 2.7, 0, lam),
    "mcp": lambda t, lam: np.maximum(lam - t / 3, 0),
}


def assert_certified(path, X, y, penalty="lasso", weights=None, factors=1):
    """Each fit's own certificate is small, and bounds the violation that is recomputed here."""
    criteria = [(fit.converged, fit.kkt_violation) for fit in map(path.at, path.lambdas[::7])]
    for (lam, params), (converged, own) in zip(path.params[::7].iterrows(), criteria, strict=True):
        found = kkt_violation(X, y, params, lambda t, lam=lam: SLOPES[penalty](t, lam * factors), weights)
        assert converged
        assert found <= 3 * own + 1e-12 <= 3e-5


@pytest.mark.parametrize("case", stored("multinomial")["glmnet"], ids=lambda case: f"{case['alpha']}")
def test_paths_are_glmnets_grouped_ones(case):
    khan = hd.datasets.load("khan")
    y, X = khan.pop("Y"), khan.iloc[:, : case["columns"]]
    model = hd.Multinomial(y, X, penalty=hd.penalties.ElasticNet(case["alpha"]), standardize=case["standardize"])
    path = model.fit_path(case["lambdas"], tol=1e-10)
    for (_, params), used, expected in zip(path.params.iterrows(), case["used"], case["coefficients"], strict=True):
        table = centred(params, 4)
        assert np.flatnonzero(table.any(axis=1)).tolist() == used
        assert_allclose(table[used], expected, atol=1e-6)
    if case["alpha"]:
        assert_allclose(model.fit_path().lambdas[0], case["top"], rtol=1e-8)


def test_every_fit_on_khan_is_certified():
    khan = hd.datasets.load("khan")
    y = khan.pop("Y")
    path = hd.Multinomial(y, khan, penalty="lasso").fit_path()
    assert len(path) == 100
    for lam, params in path.params.iterrows():
        assert kkt_violation(khan, y, params, lambda t, lam=lam: lam + 0 * t) < 2e-5 * path.lambdas[0]


@pytest.mark.parametrize("penalty", SLOPES)
@pytest.mark.parametrize(("n", "p", "classes"), [(200, 12, 3), (90, 130, 6), (80, 20, 2)])
def test_each_penalty_meets_its_conditions(penalty, n, p, classes):
    X = subtypes(n, p, classes, effect=1)
    y, weights, factors = X.pop("y"), np.resize([0.5, 1, 2.2], n), np.resize([1, 2, 0.5, 1], p)
    factors[3] = 0
    model = hd.Multinomial(y, X, penalty=penalty, weights=weights, penalty_weights=factors)
    lambdas = np.geomspace(0.5, 0.11 if p > n else 0.04, 22)
    assert_certified(model.fit_path(lambdas), X, y, penalty, weights, factors)


def test_hundreds_of_columns_enter_at_once():
    X = subtypes(250, 1500, 4)
    y = X.pop("y")
    path = hd.Multinomial(y, X, penalty="elastic_net").fit_path([0.5, 0.01])
    assert np.diff(path.criteria["n_selected"]) > 300
    assert kkt_violation(X, y, path.params.iloc[1], lambda t: 0.01 * (1 + t) / 2) < 1e-5


@pytest.mark.parametrize("store", [sparse.csc_array, np.ascontiguousarray, np.float32, lambda X: X + 1e5])
def test_any_storage_is_certified(store):
    rng = np.random.default_rng(0)
    X = rng.poisson(0.1, size=(300, 500)).astype(float, order="F")
    y = np.argmax(X[:, :8] @ rng.normal(scale=2, size=(8, 4)) + rng.gumbel(size=(300, 4)), axis=1)
    stored_X = store(X)
    path = hd.Multinomial(y, stored_X, penalty="lasso").fit_path(np.geomspace(0.2, 0.01, 15))
    for lam, params in path.params.iterrows():
        dense = X if sparse.issparse(stored_X) else stored_X.astype(float)
        assert kkt_violation(dense, y, params, lambda t, lam=lam: lam + 0 * t) < 1e-5
    assert np.count_nonzero(params) > 600


@pytest.mark.parametrize(
    ("penalty", "options"),
    [("subset", {}), ("lasso", {"select": "cv"}), ("ridge", {"lam": 0.1}), ("mcp", {}), ("adaptive_lasso", {})],
)
def test_neither_the_reference_nor_the_classes_order_matters(penalty, options):
    data = subtypes(120, 150, 4).sort_values("y").groupby("y").head(18)  # so that sizes cannot order the classes
    turned = data.assign(y=pd.Categorical(data["y"], list("DBZCA")))[::-1]
    first, *others = (
        hd.multinomial("y ~ .", table, penalty=penalty, reference=reference).fit(tol=1e-9, **options)
        for table, reference in [(data, None), (data, "C"), (turned, None)]
    )
    assert first.selected
    for other in others:
        assert other.selected == first.selected
        pd.testing.assert_frame_equal(other.predict().loc[data.index, list("ABCD")], first.predict(), atol=1e-6)
        assert_allclose(other.by_class(centred=True)[list("ABCD")], first.by_class(centred=True), atol=1e-5)


def test_two_classes_are_the_logistic_lasso():
    data = subtypes(classes=2)
    ours = hd.multinomial("y ~ .", data, penalty="lasso").fit(0.05, tol=1e-10)
    logistic = hd.glm("y ~ .", data, "binomial", penalty="lasso").fit(0.05 / 2**0.5, tol=1e-10)
    assert_allclose(ours.params, logistic.params, atol=1e-8)
    assert ours.selected == logistic.selected


def test_a_group_is_a_factor_for_all_classes():
    data = subtypes(200, 6)
    data["site"] = pd.qcut(data.pop("x0"), 3, labels=list("uvw")).astype(str)
    fit = hd.multinomial("y ~ . + site:x1", data, penalty="group_lasso").fit(0.03, tol=1e-10)
    recoded = data.assign(site=pd.Categorical(data["site"], list("wuv")))
    other = hd.multinomial("y ~ . + site:x1", recoded, penalty="group_lasso", reference="C").fit(0.03, tol=1e-10)
    assert_allclose(fit.predict(), other.predict(), atol=1e-7)

    fit = hd.multinomial("y ~ .", data, penalty="group_lasso").fit(0.03, tol=1e-10)
    assert {"site", "x1"} <= set(fit.selected_groups)
    dummies = pd.get_dummies(data["site"], dtype=float).iloc[:, 1:]
    basis = np.linalg.qr(dummies - dummies.mean())[0]
    gradient = basis.T @ (pd.get_dummies(data["y"]) - fit.predict()).to_numpy(dtype=float) / 200**0.5
    assert_allclose(np.linalg.norm(gradient), 0.03 * 2**0.5)


@pytest.mark.parametrize("p", [8, 70])
def test_ridges_degrees_of_freedom_are_the_hats_trace(p):
    X = subtypes(50, p)
    fit = hd.Multinomial(X.pop("y"), X, penalty="ridge").fit(0.2)
    Z = np.column_stack([np.ones(50), (X - X.mean()) / X.std(ddof=0)])
    rows = zip(Z, fit.predict().to_numpy(), strict=True)
    hessian = sum(np.kron(np.outer(z, z), np.diag(q) - np.outer(q, q)) for z, q in rows) / 50
    ridge = np.diag(np.repeat([0, 0.2], [3, 3 * p]))
    assert_allclose(fit.df_model, np.trace(np.linalg.pinv(hessian + ridge, 1e-10) @ hessian))


def test_cross_validation_scores_held_out_deviances():
    data, folds = subtypes(), np.arange(150) % 3
    path = hd.multinomial("y ~ .", data, penalty="lasso").fit_path([0.1, 0.03])
    scores = path.select(hd.tuning.CrossValidation(folds)).tuning["score"]
    for lam, score in scores.items():
        fits = [hd.multinomial("y ~ .", data[folds != k], penalty="lasso").fit(lam) for k in range(3)]
        predicted = pd.concat([fit.predict(data[folds == k]) for k, fit in enumerate(fits)]).sort_index()
        assert_allclose(score, -2 * special.xlogy(pd.get_dummies(data["y"]), predicted).sum(axis=1).mean(), 1e-4)


def test_folds_share_out_a_rare_class():
    data = subtypes(60, 5)
    data.loc[:1, "y"] = "rare"
    for seed in range(4):
        assert hd.multinomial("y ~ .", data, penalty="lasso").fit_path([0.1]).select("cv", seed=seed).converged
    with pytest.raises(ValueError, match="'rare' lies in a single one"):
        hd.multinomial("y ~ .", data[1:], penalty="lasso").fit(select="cv")


@pytest.mark.parametrize("penalty", ["slope", "group_slope", "bridge", "l0", "sica"])
def test_other_penalties_are_refused(penalty):
    with pytest.raises(ValueError, match="norm of each column's coefficients"):
        hd.multinomial("y ~ .", subtypes(), penalty=penalty)


def test_a_path_goes_on_beyond_the_separation_of_a_rare_class():
    """Its coefficients grow without limit under SCAD, while the other classes' must still be found."""
    model = Subtypes(200, 20, (12, 5, 2, 1), "skewed").draw(np.random.default_rng([5, 10]), True).model
    path = model.fit_path(np.geomspace(0.2, 0.01, 12))
    params = path.params.iloc[-1]
    assert params.abs().max() > 100
    assert (
        kkt_violation(model.exog, model.endog, params, lambda t: SLOPES["scad"](t, 0.01 * (np.arange(21) < 20))) < 1e-5
    )
