"""Results can be stored and cannot be changed, and the user's data stay as they were."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import KINDS, Case

import hdstats as hd


def restored(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("kind", KINDS)
def test_models_paths_and_results_survive_pickling(kind):
    model = Case(kind, p=5).model()
    result = model.fit()
    assert restored(model).fit().params.equals(result.params)
    assert restored(result.path).criteria.equals(result.path.criteria)
    for fit in (result, result.refit()):
        unused = restored(fit)
        text = fit.summary().as_text()
        assert unused.summary().as_text() == restored(fit).summary().as_text() == text


def test_a_pickled_formula_fit_predicts():
    data = hd.datasets.load("pbcseq").head(300)
    result = hd.lmm("log(bili) ~ ns(day, df=3) + sex + scale(albumin) + I(age^2) + (1 | id)", data).fit()
    assert restored(result).predict(data.tail(9)).equals(result.predict(data.tail(9)))


def test_pickled_paths_refits_and_reports_still_work():
    study, cohort = hd.simulate.trial(n_genes=8), hd.simulate.trial(n_genes=8, seed=1).data
    result = hd.lmm(study.formula, study.data, unpenalized=study.unpenalized).fit()
    refit, report = result.refit(cohort), result.fdr()
    intervals = refit.predict_interval(study.data)
    assert restored(refit).predict_interval(study.data).equals(intervals)
    assert restored(result.refit()).predict(cohort).equals(result.refit().predict(cohort))
    assert restored(result.path).select().predict(cohort).equals(result.predict(cohort))
    assert str(restored(report)) == str(restored(result).fdr()) == str(report)


@pytest.mark.parametrize("name", ["params", "selected", "lam", "converged", "path", "anything"])
def test_attributes_cannot_be_set(name):
    result = Case("gaussian", p=5).model().fit()
    for fit in (result, result.refit()):
        with pytest.raises(AttributeError):
            setattr(fit, name, 0)


def test_changing_what_a_result_hands_out_does_not_reach_it():
    result = Case("mixed", p=5).model().fit()
    refit = result.refit()
    getters = [
        lambda: result.params,
        lambda: result.fittedvalues,
        lambda: result.tuning,
        lambda: result.path.params,
        lambda: result.cov_re["group"],
        lambda: result.random_effects["group"],
        lambda: refit.params,
        lambda: refit.bse,
        lambda: refit.pvalues,
        refit.cov_params,
    ]
    for get in getters:
        before, handed_out = get().copy(), get()
        handed_out.iloc[:] = -7.0
        assert get().equals(before)
    result.selected.clear()
    assert result.selected


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("kind", KINDS)
def test_arrays_are_left_alone(kind, order):
    case = Case(kind, p=5)
    case.X = np.array(case.X, order=order)
    arrays = [case.y, case.X, case.Z, case.groups, np.linspace(1, 2, 120), np.linspace(0, 0.2, 120)]
    copies = [array.copy() for array in arrays]
    case.model(weights=arrays[-2], offset=arrays[-1], penalty="lasso").fit().refit().summary()
    for array, copy in zip(arrays, copies, strict=True):
        assert_array_equal(array, copy)
        assert array.flags.writeable


def test_a_table_is_left_alone_and_later_edits_do_not_reach_the_result():
    study = hd.simulate.trial(n_genes=8)
    data = study.data.copy()
    data.loc[3, "y"] = np.nan
    before = data.copy()
    model = hd.lmm(study.formula, data)
    expected, result = model.fit().refit().summary_frame(), model.fit()
    pd.testing.assert_frame_equal(data, before)
    data.loc[:, ["y", *study.signals]] = 0.0
    pd.testing.assert_frame_equal(result.refit().summary_frame(), expected)
