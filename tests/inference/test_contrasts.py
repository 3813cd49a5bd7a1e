"""Joint tests, contrasts, ratios, a known sigma, robust errors and comparisons."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import linalg, stats
from support import Case

import hdstats as hd


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 150))).add_prefix("g")
    frame = frame.assign(id=np.arange(120) // 4, arm=np.repeat(list("abc"), 40), x=rng.normal(size=120))
    y = (frame.arm == "c") + 1.5 * frame.g0 - 1.5 * frame.g1 + rng.normal(size=30)[frame.id] + rng.normal(size=120)
    return frame.assign(y=y, count=rng.poisson(np.exp(y / 3)), event=(y > 0).astype(int))


def test_joint_tests_and_contrasts_equal_statsmodels(data):
    ours, theirs = hd.lm("y ~ arm + x", data, penalty=None).fit(), smf.ols("y ~ arm + x", data).fit()
    anova = sm.stats.anova_lm(theirs, typ=2).iloc[:2]
    assert_allclose(ours.test_terms()[["F", "df", "p-value"]], anova[["F", "df", "PR(>F)"]])
    expected = theirs.t_test([0, -1, 1, 0.5]).summary_frame().to_numpy()[0]
    for contrast in ("arm[T.c] - arm[T.b] + 0.5*x", {"arm[T.c]": 1, "arm[T.b]": -1, "x": 0.5}, [0, -1, 1, 0.5]):
        assert_allclose(ours.contrast(contrast).drop(columns="df").iloc[0], expected)
    assert list(ours.contrast(["x = 0", {"x": -2}]).index) == ["x = 0", "- 2 * x"]


def test_a_balanced_mixed_model_has_the_f_test_of_its_subject_means(data):
    means = data.groupby(["id", "arm"], as_index=False)["y"].mean()
    expected = sm.stats.anova_lm(smf.ols("y ~ arm", means).fit()).loc["arm"]
    row = hd.lmm("y ~ arm + (1 | id)", data, penalty=None).fit().test_terms().loc["arm"]
    assert_allclose(row, [expected["F"], 2, 27, expected["PR(>F)"]], rtol=1e-4)


@pytest.mark.parametrize(
    ("contrast", "message"),
    [("arm[T.z]", "Cannot read"), ({"z": 1}, "'z'"), ([1, 2], "each of the 4"), ({"x": 0}, "not 0")],
)
def test_bad_contrasts(data, contrast, message):
    with pytest.raises(ValueError, match=message):
        hd.lm("y ~ arm + x", data, penalty=None).fit().contrast(contrast)


def test_a_refit_pays_for_selection_only_among_penalized_terms(data):
    refit = hd.lmm("y ~ arm + cols('g*') + (1 | id)", data, unpenalized="arm").fit().refit(use_t=True)
    assert refit.selected == ["g0", "g1"]
    terms, contrasts = refit.test_terms(), refit.contrast(["arm[T.c]", "g0", "g0 + g1"])
    assert terms.loc["arm", "p-value"] < 5 * refit.nominal.test_terms().loc["arm", "p-value"]
    assert terms.loc["g0", "p-value"] >= 150 * refit.pvalues_nominal["g0"]
    assert_allclose(contrasts["p-value"][:2], refit.pvalues[["arm[T.c]", "g0"]], rtol=0.01)
    assert contrasts.loc["g0 + g1", "p-value"] == 1


@pytest.mark.parametrize(
    ("response", "family", "name"), [("event", "binomial", "odds ratio"), ("count", "poisson", "rate ratio")]
)
def test_ratios(data, response, family, name):
    ratios = hd.glm(f"{response} ~ arm + x", data, family, penalty=None, overdispersion=False).fit().ratios()
    theirs = smf.glm(f"{response} ~ arm + x", data, family=getattr(sm.families, family.title())()).fit(tol=1e-12)
    assert_allclose(
        ratios[[name, "[0.025", "0.975]"]], np.exp(np.column_stack([theirs.params, theirs.conf_int()]))[1:], rtol=1e-5
    )
    with pytest.raises(ValueError, match="identity"):
        hd.lm("y ~ x", data, penalty=None).fit().ratios()


def test_a_known_sigma():
    case = Case("gaussian", p=8)
    refit = case.model().fit().refit(sigma=0.7)
    X = sm.add_constant(case.X[:, :3])
    assert_allclose(refit.nominal.bse, 0.7 * np.sqrt(np.diag(np.linalg.inv(X.T @ X))))
    assert_allclose(refit.pvalues_nominal, 2 * stats.norm.sf(np.abs(refit.nominal.params / refit.nominal.bse)))
    whole = sm.add_constant(case.X)
    assert_allclose(refit.bse, 0.7 * np.sqrt(np.diag(np.linalg.inv(whole.T @ whole)))[:4])
    with pytest.raises(ValueError, match="known sigma"):
        Case("poisson").model().fit().refit(sigma=1)


def test_cluster_robust_errors_from_their_definition(data):
    data = data.iloc[3:]
    result = hd.lm("y ~ arm + x", data, penalty=None).fit(cluster=data["id"])
    X = smf.ols("y ~ arm + x", data).exog
    bread, members = np.linalg.inv(X.T @ X), pd.get_dummies(data["id"]).to_numpy(dtype=float)
    maker = np.eye(len(X)) - X @ bread @ X.T
    enlarged = linalg.fractional_matrix_power(maker * (members @ members.T), -0.5).real @ X @ bread
    scores = members.T @ (enlarged * result.resid.to_numpy()[:, None])
    assert_allclose(result.cov_params(), scores.T @ scores, atol=1e-12)
    spectra = [np.linalg.svd(maker @ (members * column[:, None]), compute_uv=False) ** 2 for column in enlarged.T]
    assert_allclose(result.df, [each.sum() ** 2 / (each @ each) for each in spectra])


def test_cluster_robust_errors_of_a_glm_are_near_statsmodels():
    case = Case("poisson", n=2000, p=3)
    ours = case.model(penalty=None).fit(cluster=case.groups)
    theirs = sm.GLM(case.y, sm.add_constant(case.X), sm.families.Poisson()).fit(
        cov_type="cluster", cov_kwds={"groups": case.groups}
    )
    assert_allclose(ours.bse, theirs.bse, rtol=0.02)


def test_clusters_keep_a_model_without_random_effects_honest():
    alarms, sizes, groups = 0, [], np.arange(200) // 5
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(40, 150))[groups]
        result = hd.LM(rng.normal(size=40)[groups] + 0.3 * rng.normal(size=200), X, independent_rows=True).fit()
        sizes.append(len(result.selected))
        alarms += bool(result.fdr(0.05, cluster=groups).discoveries)
    assert np.median(sizes) > 5
    assert alarms <= 7  # at most 3 are expected, and a rate of 20% would pass once in 15 seeds


def test_clusters_must_hold_whole_subjects(data):
    result = hd.lmm("y ~ cols('g*') + (1 | id)", data).fit()
    assert_allclose(result.refit(cluster="id").bse, result.refit().bse, rtol=0.3)
    for cluster, message in [(np.arange(120) % 7, "together"), ("site", "site"), (np.zeros(120), "at least two")]:
        with pytest.raises(ValueError, match=message):
            result.refit(cluster=cluster)


def test_compare(data):
    fits = [hd.lm("y ~ cols('g*')", data, penalty=name).fit(0.3) for name in ("lasso", "scad", "scad")]
    table = hd.compare(fits)
    assert list(table.columns) == ["Lasso", "SCAD 1", "SCAD 2"]
    assert list(table.loc["ebic"]) == [fit.ebic for fit in fits]
    assert table["Lasso"].filter(regex=r"^g\d").dropna().to_dict() == fits[0].params[fits[0].selected].to_dict()
    with pytest.raises(ValueError, match="same rows"):
        hd.compare({"all": fits[0], "some": hd.lm("y ~ x", data[10:]).fit()})
