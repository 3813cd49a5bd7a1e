"""The scikit-learn estimator for survival."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import stored
from survival_support import simulated, table

import hdstats as hd
from hdstats.sklearn import PenalizedCox


def arrays(data):
    return data.filter(like="x"), np.rec.fromarrays([data["event"] == 1, data["time"]], names="dead,days")


def test_an_ordinary_fit_has_survivals_coefficients_concordance_and_curves():
    case, data = stored("survival")["ordinary"][3], table("lung")
    X, y = data[["age", "sex", "ph.ecog"]], np.rec.fromarrays([data["status"] == 2, data["months"]], names="e,t")
    estimator = pickle.loads(pickle.dumps(PenalizedCox(None, ties="breslow").fit(X, y)))
    assert_allclose(estimator.coef_, case["params"], rtol=1e-7)
    assert estimator.score(X, y) == pytest.approx(case["concordance"])
    assert_allclose(estimator.predict_survival_function(X)[0](case["times"]), case["curves"][0]["survival"], rtol=1e-6)
    assert estimator.predict_survival_function(X[:2], return_array=True).shape == (2, data["months"].nunique())


def test_it_is_searched_in_a_pipeline_and_selects_features():
    X, y = arrays(simulated(120, 40, [1.2]))
    pipeline = make_pipeline(StandardScaler(), PenalizedCox("lasso", ties="breslow"))
    search = GridSearchCV(pipeline, {"penalizedcox__lam": [5, 0.2]}, cv=3).fit(X, y)
    assert search.best_params_ == {"penalizedcox__lam": 0.2}
    assert search.cv_results_["mean_test_score"][0] == 0.5
    assert clone(search.best_estimator_[-1]).ties == "breslow"
    assert PenalizedCox(select="ebic").fit(X, y).get_feature_names_out().tolist() == ["x0"]


def test_by_default_it_is_the_average_for_prediction_and_groups_are_frailties():
    data = simulated(80, 10, [1], centres=8)
    X, y = arrays(data)
    assert_allclose(PenalizedCox().fit(X, y).coef_, hd.Cox(y["days"], y["dead"], X).fit(goal="predict").params)
    estimator = PenalizedCox(None).fit(X, y, groups=data["centre"])
    assert_allclose(estimator.coef_, hd.cox("Surv(time, event) ~ . + (1 | centre)", data, penalty=None).fit().params)
    assert estimator.predict_survival_function(X, return_array=True).shape == (80, 80)


def test_a_plain_response_is_told_what_to_be():
    X, y = arrays(simulated(30, 3))
    with pytest.raises(ValueError, match="structured array"):
        PenalizedCox().fit(X, y["days"])
