from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from calibration_multinomial import Subtypes
from multinomial_support import subtypes
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import stored

import hdstats as hd


@pytest.mark.parametrize("case", stored("multinomial")["nnet"], ids=lambda case: case["formula"])
def test_ordinary_fits_are_nnets(case):
    data = hd.datasets.load("pbcseq").query("day == 0")
    options = {"reference": case["reference"], "weights": case["weights"]}
    fit = hd.multinomial(case["formula"], data, penalty=None, **options).fit()
    assert_allclose(fit.llf, case["llf"], rtol=1e-9)
    assert_allclose(fit.by_class(), case["coefficients"], rtol=1e-5, atol=1e-6)
    assert_allclose(fit.by_class(fit.bse), case["errors"], rtol=1e-5)
    assert_allclose(fit.predict(data[:5]), case["probabilities"], atol=1e-6)


def test_two_classes_are_the_logistic_model():
    data = subtypes(120, 150, 2)
    ours, theirs = hd.multinomial("y ~ .", data).fit(), hd.glm("y ~ .", data, "binomial").fit()
    assert ours.selected == theirs.selected == ["x0", "x1"]
    assert_allclose(ours.predict()["B"], theirs.predict())
    assert_allclose(ours.refit().summary_frame(), theirs.refit().summary_frame(), rtol=1e-4)
    assert ours.fdr().sets == theirs.fdr().sets


def test_tests_of_terms_and_of_nested_models():
    data = subtypes(200, 3).assign(site=np.resize(list("uvw"), 200))
    small, large = (hd.multinomial(f"y ~ x0 + x1{more}", data, penalty=None).fit() for more in ("", " + site"))
    X = sm.add_constant(pd.get_dummies(data[["x0", "x1", "site"]], drop_first=True, dtype=float))
    peers = [sm.MNLogit(data["y"], each).fit(disp=0) for each in (X.iloc[:, :3], X)]
    assert_allclose(hd.lrt(small, large).pvalue, stats.chi2.sf(2 * (peers[1].llf - peers[0].llf), 4))
    wald = peers[1].wald_test(np.eye(10)[[3, 4, 8, 9]], scalar=True)
    assert_allclose(large.test_terms().loc["site", ["df", "p-value"]], [4, wald.pvalue])
    other = hd.multinomial("y ~ x0 + x1 + site", data, penalty=None, reference="B").fit()
    assert_allclose(large.contrast("x1[C] - x1[B]").iloc[0, :2], [other.params["x1[C]"], other.bse["x1[C]"]])


def test_repeating_rows_within_clusters_adds_no_information():
    data = subtypes(400, 2)
    repeated, peer = data.loc[data.index.repeat(3)], sm.MNLogit(data["y"], sm.add_constant(data[["x0", "x1"]]))
    fit = hd.multinomial("y ~ .", repeated, penalty=None).fit(cluster=repeated.index.to_numpy())
    assert_allclose(fit.by_class(fit.bse), peer.fit(disp=0, cov_type="HC0").bse, rtol=0.02)
    counted = hd.multinomial("y ~ .", data, penalty=None, freq_weights=np.full(400, 3)).fit()
    assert_allclose(counted.by_class(counted.bse), peer.fit(disp=0).bse / 3**0.5)


def test_separated_classes_get_firths_estimates():
    khan = hd.datasets.load("khan")
    fit = hd.multinomial("Y ~ .", khan).fit()
    X, indicators = sm.add_constant(khan[fit.selected]).to_numpy(), pd.get_dummies(khan["Y"]).to_numpy()

    def objective(flat):
        logs = special.log_softmax(np.insert(X @ flat.reshape(-1, 3), 0, 0, axis=1), axis=1)
        p = np.exp(logs[:, 1:])
        information = np.einsum("ia,ib,ikl->akbl", X, X, p[:, :, None] * (np.eye(3) - p[:, None]))
        return -logs[indicators].sum() - np.linalg.slogdet(information.reshape(len(flat), -1))[1] / 2

    estimates = fit.by_class().to_numpy().ravel()
    assert_allclose(estimates, optimize.minimize(objective, 0 * estimates, jac="3-point").x, atol=1e-3)
    assert fit.converged
    assert "Firth" in str(fit.summary())
    assert (fit.predict().idxmax(axis=1) == khan["Y"]).mean() > 0.97
    assert np.isfinite(fit.refit().nominal.bse).all()
    with pytest.warns(hd.ConvergenceWarning, match=f"perfectly separated by {fit.selected[0]}"):
        assert hd.multinomial(f"Y ~ {' + '.join(fit.selected)}", khan, penalty=None).fit().bse.isna().all()


def test_the_search_finds_the_best_subset():
    """A proxy of the two signals' sum enters the path first."""
    rng = np.random.default_rng(3)
    X = pd.DataFrame(rng.normal(size=(150, 6))).add_prefix("x")
    X["x2"] = X["x0"] + X["x1"] + 0.5 * X["x2"]
    y = np.argmax(np.outer(X["x0"] + X["x1"], [-1.5, 0, 1.5]) + rng.gumbel(size=(150, 3)), axis=1)

    def ebic(columns):
        llf = sm.MNLogit(y, sm.add_constant(X[list(columns)])).fit(disp=0).llf
        return -2 * llf + 2 * (len(columns) + 1) * np.log(150) + 2 * len(columns) * np.log(6)

    best = min((each for size in (1, 2, 3) for each in combinations(X, size)), key=ebic)
    fit = hd.Multinomial(y, X).fit()
    assert fit.selected == list(best) != hd.Multinomial(y, X, penalty="lasso").fit().selected
    assert_allclose(fit.ebic, ebic(best))


def test_discoveries_are_columns_whatever_the_reference():
    data = subtypes(150, 120, 4)
    fits = [hd.multinomial("y ~ .", data, reference=each).fit() for each in "AC"]
    for method in ("sets", "debiased"):
        first, second = (fit.fdr(0.01, method) for fit in fits)
        assert sorted(first.discoveries) == ["x0", "x1"]
        pd.testing.assert_frame_equal(first.table, second.table, rtol=1e-3)
    assert len(first.candidates) == 120
    pd.testing.assert_frame_equal(*(fit.refit().test_terms() for fit in fits), rtol=1e-4)
    with pytest.raises(ValueError, match="Use 'sets' or 'debiased'"):
        fits[0].fdr(method="knockoff")


def test_a_tall_models_pvalues_are_near_the_likelihood_ratios():
    data = subtypes(1500, 4, effect=0.1)
    table, X = hd.multinomial("y ~ .", data).fit().fdr().candidates, sm.add_constant(data.drop(columns="y"))
    full = sm.MNLogit(data["y"], X).fit(disp=0)
    for name, row in table.iterrows():
        gain = 2 * (full.llf - sm.MNLogit(data["y"], X.drop(columns=name)).fit(disp=0).llf)
        assert_allclose(stats.chi2.isf(row["p-value"], 2), gain, rtol=0.02)
        assert_allclose(row["estimate"], np.ptp([0, *full.params.loc[name]]), rtol=0.02)


def test_noise_beside_a_rare_class_is_not_selected_or_significant():
    selected, pvalues = 0, []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        fit = hd.Multinomial(np.repeat([0, 1, 2], [35, 21, 4]), np.exp(rng.normal(size=(60, 40)))).fit()
        selected += len(fit.selected)
        pvalues += list(fit.debiased(["x0", "x1", "x2"])["p-value"])
    assert selected <= 6
    assert np.mean(np.array(pvalues) < 0.5) > 0.2
    assert np.mean(np.array(pvalues) < 0.05) < 0.1


def test_a_refit_on_an_independent_sample_is_its_ordinary_fit():
    data = subtypes(400, 30)
    fit = hd.multinomial("y ~ .", data[:200], reference="B").fit()
    refit, ordinary = (
        fit.refit(data[200:]),
        hd.multinomial("y ~ x0 + x1", data[200:], penalty=None, reference="B").fit(),
    )
    pd.testing.assert_series_equal(refit.params, ordinary.params)
    pd.testing.assert_series_equal(refit.bse, ordinary.bse)
    with pytest.raises(ValueError, match="lacks 'C'"):
        fit.refit(data[200:].query("y != 'C'"))


def test_a_column_that_only_mends_one_class_against_the_rest_is_no_discovery():
    """The middle class's odds against the rest are not linear in x0, though the multinomial model is."""
    rng = np.random.default_rng(4)
    X = rng.normal(size=(300, 60))
    X[:, 1] = X[:, 0] ** 2 + 0.3 * rng.normal(size=300)
    y = (np.outer(X[:, 0], [-3, 0, 3]) + np.array([0, 1.5, 0]) + rng.gumbel(size=(300, 3))).argmax(axis=1)
    assert hd.Multinomial(y, X).fit().fdr().sets == [["x0"]]


def test_noise_that_completes_a_separation_is_no_control():
    """Six noise genes would complete it, and give this null arm a p-value of 0.003."""
    replicate = Subtypes(100, 300, (1, 1, 1)).draw(np.random.default_rng([77, 3]), True)
    assert set(replicate.model.fit().refit().controls["arm[2]"]) == replicate.signals
