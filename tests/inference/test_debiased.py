import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from support import KINDS, Case

import hdstats as hd


def test_few_columns_give_least_squares():
    case = Case("gaussian", p=12)
    table, ols = case.model().fit().debiased(), sm.OLS(case.y, sm.add_constant(case.X)).fit()
    assert_allclose(table[["estimate", "std err", "p-value"]].T, [ols.params, ols.bse, ols.pvalues], rtol=1e-8)
    assert_allclose(table.iloc[:, -2:], ols.conf_int(), rtol=1e-8)


def test_a_column_is_fitted_beside_the_signals_and_its_neighbours():
    study = hd.simulate.regression(300, 600, rho=0.8, n_signals=2, seed=3)
    result = hd.lm("y ~ .", study.data).fit()
    assert result.selected == ["x1", "x301"]
    for name, beside in [("x301", ["x1", "x300", "x302"]), ("x100", ["x1", "x301", "x99", "x101"])]:
        ols = sm.OLS(study.data["y"], sm.add_constant(study.data[[name, *beside]])).fit()
        row = result.debiased(name).loc[name]
        assert row["estimate"] == pytest.approx(ols.params[name])
        assert row["std err"] == pytest.approx(
            max(ols.bse[name], ols.HC3_se[name]), rel=1e-8 if name == "x301" else 0.03
        )


@pytest.mark.parametrize("kind", KINDS)
def test_named_columns_get_the_answers_of_all_and_noise_is_uniform(kind):
    case = Case(kind, n=160, p=300, effect=1.5)
    result = case.model(penalty="ridge").fit(1.0)
    table, names = result.debiased(), ["x200", "x0", "x17"]
    pd.testing.assert_frame_equal(result.debiased(names), table.loc[names], rtol=1e-7)
    assert table.loc["x0", "p-value"] < 1e-3
    assert np.mean(table["p-value"][4:] < 0.05) < 0.1
    assert 0.4 < table["p-value"][4:].mean() < 0.62
    assert ((table.iloc[:, -2] > 0) | (table.iloc[:, -1] < 0)).equals(table["p-value"] < 0.05)


def test_a_confounded_exposure_is_adjusted_for_what_predicts_it():
    """The confounder is too weak beside the exposure for the response to select it."""
    rng, naive, adjusted = np.random.default_rng(0), 0, 0
    for _ in range(30):
        X = rng.normal(size=(100, 150))
        X[:, 0] = X[:, 1] + 0.4 * X[:, 0]
        refit = hd.LM(0.4 * X[:, 1] + rng.normal(size=100), X, unpenalized=[0]).fit().refit()
        naive, adjusted = naive + (refit.pvalues_nominal["x0"] < 0.05), adjusted + (refit.pvalues["x0"] < 0.05)
    assert adjusted <= 4
    assert naive >= 20


def test_neither_of_two_equal_columns_can_be_told_to_matter():
    case = Case("gaussian", p=200)
    table = (
        case.model(X=np.column_stack([case.X, case.X[:, 0], np.ones(120)])).fit().debiased(["x0", "x200", "x201", "x1"])
    )
    assert list(table["p-value"] == 1) == [True, True, True, False]


def test_a_few_columns_need_no_matrix_of_columns_by_columns():
    result = Case("gaussian", n=50, p=30000, effect=3).model().fit()
    tracemalloc.start()
    result.debiased(["x0", "x9"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 50 * 30000 * 6
    with pytest.raises(ValueError, match="'y9'"):
        result.debiased("y9")


def test_a_candidate_that_repeats_the_treatment_does_not_take_its_effect():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"treated": np.arange(80) % 2, "x": rng.normal(size=80)})
    data = data.assign(dose=10 * data.treated, y=2 * data.treated + rng.normal(size=80))
    result = hd.lm("y ~ dose + treated + x", data, unpenalized="treated").fit()
    assert result.fdr().candidates.loc["dose", "p-value"] == 1
    assert result.refit().pvalues["treated"] < 1e-8


def test_a_cohort_without_the_reference_level_is_refused():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"f": list("abc") * 60, "y": rng.normal(size=180)})
    with pytest.raises(ValueError, match="reference level"):
        hd.lm("y ~ f", data[:90], penalty="group_lasso").fit(1e-3).refit(data[90:].query("f != 'a'"))
