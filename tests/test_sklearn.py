import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import hdstats as hd
from hdstats.sklearn import PenalizedClassifier, PenalizedRegressor

rng = np.random.default_rng(0)
GROUPS = np.repeat(np.arange(30), 5)
X = pd.DataFrame(rng.normal(size=(150, 6)), columns=list("abcdef"))
Y = (2 * X["a"] - X["c"] + rng.normal(size=30)[GROUPS] + rng.normal(size=150)).to_numpy()


@pytest.mark.parametrize("estimator", [PenalizedRegressor(), PenalizedClassifier()], ids=repr)
def test_scikit_learns_own_checks(estimator, monkeypatch):
    monkeypatch.setattr("hdstats.tuning.averaging._STRIDE", 20)  # hundreds of fits, for which six lambdas will do
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize(
    ("kind", "y", "family"), [(PenalizedRegressor, Y, "gaussian"), (PenalizedClassifier, Y > 0, "binomial")]
)
def test_the_default_is_made_for_prediction_and_selects_by_its_lasso(kind, y, family):
    ours, expected = kind().fit(X, y), hd.GLM(y, X, family).fit(goal="predict")
    assert_allclose(ours.coef_.ravel(), expected.params[1:])
    assert list(ours.get_feature_names_out()) == expected.members["Lasso"].selected
    assert kind(select="ebic").fit(X, y).result_.selected == kind("scad").fit(X, y).result_.selected == ["a", "c"]


def test_whole_weights_do_not_let_a_row_predict_itself():
    rng = np.random.default_rng(0)
    noise, y, weights = rng.normal(size=(75, 40)), rng.normal(size=75), np.resize([3, 0, 4], 75)
    whole, apart = (PenalizedRegressor(weighting=each).fit(noise, y, weights) for each in ("auto", "frequency"))
    assert np.linalg.norm(whole.coef_) < 0.3 < 1 < np.linalg.norm(apart.coef_)


def test_it_loads_on_first_use():
    code = "import sys, hdstats; assert 'sklearn' not in sys.modules; hdstats.sklearn.PenalizedRegressor()"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("intercept", [True, False])
def test_the_lasso_is_scikit_learns(intercept):
    ours = PenalizedRegressor("lasso", lam=0.2, standardize=False, fit_intercept=intercept, tol=1e-10).fit(X, Y)
    theirs = Lasso(0.2, fit_intercept=intercept, tol=1e-12).fit(X, Y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)


@pytest.mark.parametrize(("unit", "weighting", "nobs"), [(1, "auto", 300), (0.7, "auto", 150), (1, "precision", 150)])
def test_weights(unit, weighting, nobs):
    weights = unit * np.resize([1, 2, 3], 150)
    ours = PenalizedRegressor(None, weighting=weighting).fit(X, Y, weights)
    assert_allclose(ours.coef_, LinearRegression().fit(X, Y, weights).coef_)
    assert ours.result_.nobs == nobs


def test_groups_give_the_mixed_model():
    ours = pickle.loads(pickle.dumps(PenalizedRegressor(select="ebic", unpenalized=["f"]).fit(X, Y, groups=GROUPS)))
    expected = hd.lmm("y ~ . + (1 | g)", X.assign(y=Y, g=GROUPS), unpenalized="f").fit()
    assert_allclose([ours.intercept_, *ours.coef_], expected.params)
    assert_allclose(ours.predict(X, groups=GROUPS), expected.fittedvalues)
    for groups in (None, GROUPS + 100):
        assert_allclose(ours.predict(X, groups=groups), expected.predict(population=True))
    with pytest.raises(ValueError, match="fitted without groups"):
        ours.fit(X, Y).predict(X, groups=GROUPS)


@pytest.mark.parametrize("cuts", [[0], [-1, 1]])
def test_probabilities_are_those_of_one_logit_model(cuts):
    labels = np.array(["low", "mid", "high"])[np.digitize(Y, cuts)]
    ours = PenalizedClassifier(None).fit(X, labels)
    classes, codes = np.unique(labels, return_inverse=True)
    risks = sm.MNLogit(codes, sm.add_constant(X)).fit(disp=0).predict()
    assert_allclose(ours.predict_proba(X), risks, atol=1e-8)
    assert_array_equal(ours.predict(X), classes[risks.argmax(axis=1)])


def test_ridge_for_three_classes_is_scikit_learns():
    labels = np.digitize(Y, [-1, 1])
    ours = PenalizedClassifier("ridge", lam=0.05, standardize=False, tol=1e-9).fit(X, labels)
    theirs = LogisticRegression(C=1 / (0.05 * 150), tol=1e-12, solver="newton-cg").fit(X, labels)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)
    assert list(PenalizedClassifier("scad").fit(X, labels).get_feature_names_out()) == ["a", "c"]


def test_the_classifier_cross_validates_whole_groups():
    ours = PenalizedClassifier("lasso").fit(X, Y > 0, sample_weight=GROUPS > 0, groups=GROUPS)
    expected = hd.GLM(Y[5:] > 0, X[5:], "binomial", penalty="lasso")
    assert_allclose(ours.lam_, expected.fit(select=hd.tuning.CrossValidation(groups=GROUPS[5:])).lam)
    with pytest.raises(ValueError, match="cannot use groups"):
        PenalizedClassifier(select="ebic").fit(X, Y > 0, groups=GROUPS)


@pytest.mark.parametrize(("kind", "y"), [(PenalizedRegressor, Y), (PenalizedClassifier, Y > 0)])
def test_groups_are_routed_through_a_search_and_a_pipeline(kind, y):
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), kind().set_fit_request(groups=True))
        grid = {f"{kind.__name__.lower()}__penalty": ["lasso", hd.penalties.ElasticNet()]}
        best = GridSearchCV(pipeline, grid, cv=GroupKFold(2), error_score="raise").fit(X, y, groups=GROUPS)
    fitted = best.best_estimator_[-1]
    direct = kind(fitted.penalty).fit(StandardScaler().fit_transform(X), y, groups=GROUPS)
    assert_allclose(fitted.coef_, direct.coef_)


@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.parametrize("kind", [PenalizedRegressor, PenalizedClassifier])
@pytest.mark.parametrize(("size", "expected"), [(0, []), (2, ["a", "c"])])
def test_feature_selection_is_the_models_own(kind, size, expected):
    y = size * (X["a"] - X["c"]) + np.random.default_rng(1).normal(size=150)
    table, y = X * [1, 1, 1000, 1, 1, 1], y if kind is PenalizedRegressor else y > 0
    for selector in (kind("scad"), SelectFromModel(kind("scad"))):
        selector = pickle.loads(pickle.dumps(selector.fit(table, y)))
        assert list(X.columns[selector.get_support()]) == list(selector.get_feature_names_out()) == expected
        assert_array_equal(selector.transform(table), table[expected])


def test_a_selector_in_a_pipeline_keeps_tiny_and_unpenalized_coefficients():
    pipeline = make_pipeline(PenalizedRegressor("scad", unpenalized=["f"]), LinearRegression()).fit(1e9 * X, Y)
    assert_allclose(pipeline[-1].coef_, LinearRegression().fit(1e9 * X[["a", "c", "f"]], Y).coef_)


@pytest.mark.parametrize("penalty", ["elastic_net", hd.penalties.ElasticNet(0.5)])
def test_a_search_over_a_penaltys_settings(penalty):
    grid = {"penalizedregressor__penalty__l1_ratio": [0.1, 0.9]}
    search = GridSearchCV(make_pipeline(PenalizedRegressor(penalty, lam=0.5)), grid, cv=2).fit(X, Y)
    best = search.best_estimator_[-1]
    (ratio,) = search.best_params_.values()
    assert best.get_params()["penalty__l1_ratio"] == ratio
    assert_allclose(best.coef_, PenalizedRegressor(hd.penalties.ElasticNet(ratio), lam=0.5).fit(X, Y).coef_)
    assert penalty in ("elastic_net", hd.penalties.ElasticNet(0.5))
    assert best.set_params(select="cv", select__folds=3).select.folds == 3
    with pytest.raises(ValueError, match="no setting 'l1_ratio'"):
        best.set_params(penalty="scad", penalty__l1_ratio=0.5)


@pytest.mark.parametrize("name", hd.penalties.BY_NAME)
def test_every_penalty_survives_its_own_parameters(name):
    estimator = PenalizedRegressor(penalty := hd.penalties.BY_NAME[name]())
    assert estimator.set_params(**estimator.get_params()).penalty == penalty
