"""Residual covariances, against mmrm, emmeans, nlme and dense matrices."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from io_support import reloaded
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import linalg, stats
from support import REFERENCE, stored

import hdstats as hd
from hdstats.covariance.structures import Structure

ANSWERS = stored("mmrm")
VISITS = {"btheb": "month", "epil": "period", "Orthodont": "age", "ChickWeight": "Time"}


def study(name):
    data = hd.datasets.load(name) if name in hd.datasets.names() else pd.read_csv(REFERENCE / f"{name}.csv")
    if name == "pbcseq":
        return data.assign(years=data["day"] / 365.25)
    if name == "ChickWeight":
        data["Diet"] = data["Diet"].astype("category")
    return data.assign(visit=data[VISITS[name]].astype("category")) if name in VISITS else data


def ordinary(formula, data, ddf=None, **options):
    return hd.lmm(formula, data, penalty=None, **options).fit(**({"ddf": ddf} if ddf else {}))


def assert_tests(table, expected):
    """mmrm's own estimates stop about 0.001 standard errors short of the maximum."""
    assert_allclose((table.iloc[:, 0] - expected["estimate"]) / expected["se"], 0, atol=3e-3)
    assert_allclose(table["std err"], expected["se"], rtol=1e-3)
    assert_allclose(table["df"], expected["df"], rtol=1e-2)


@pytest.mark.parametrize(
    "answer", ANSWERS["mmrm"], ids=lambda each: f"{each['data']}, {each['formula'].split('+ ')[-1]}"
)
def test_fits_equal_mmrms(answer):
    data, options = study(answer["data"]), {"reml": answer["reml"], "weights": answer["weights"]}
    fit = ordinary(answer["formula"], data, **options)
    assert fit.converged
    assert fit.llf == pytest.approx(answer["llf"], abs=1e-3)
    assert_tests(fit.summary_frame(), answer["satterthwaite"])
    matrices = list(fit.cov_residual.values()) if isinstance(fit.cov_residual, dict) else [fit.cov_residual]
    assert_allclose(matrices, answer["covariance"], atol=2e-3 * np.max(answer["covariance"]))
    if answer["reml"]:
        assert_tests(
            ordinary(answer["formula"], data, "kenward-roger", **options).summary_frame(), answer["kenward_roger"]
        )
    if expected := answer.get("means"):
        means = fit.marginal_means(expected["of"], by=expected["by"])
        assert_tests(means.table[["estimate", "std err", "df"]], expected["table"])
        assert_tests(means.contrasts()[["estimate", "std err", "df"]], expected["contrasts"])


@pytest.mark.parametrize("answer", ANSWERS["lme"], ids=lambda each: each["data"])
def test_fits_beside_random_effects_equal_nlmes(answer):
    fit = ordinary(answer["formula"], study(answer["data"]))
    assert fit.converged
    assert fit.llf == pytest.approx(answer["llf"], abs=1e-3)
    assert_allclose((fit.params - answer["estimate"]) / answer["se"], 0, atol=3e-3)
    assert_allclose(fit.bse, answer["se"], rtol=1e-3)


def test_intervals_equal_nlmes():
    limits = ordinary("distance ~ Sex * age + ar1(age | Subject)", study("Orthodont")).variance_intervals()
    assert_allclose(limits.iloc[:, [1, 0, 2]], list(ANSWERS["intervals"].values()), rtol=1e-3)


def test_compound_symmetry_is_a_random_intercept():
    data = study("btheb")
    by_errors, by_effects = (
        ordinary(f"bdi ~ treatment * visit + {each}", data) for each in ("cs(visit | patient)", "(1 | patient)")
    )
    assert by_errors.llf == pytest.approx(by_effects.llf, abs=1e-6)
    assert_allclose(by_errors.test_terms(), by_effects.test_terms(), rtol=1e-3)
    assert by_errors.r2["marginal"] == pytest.approx(by_effects.r2["marginal"], rel=1e-4)


def test_likelihood_ratios_of_structures():
    data = study("btheb")
    terms = ["(1 | patient)", "ar1(visit | patient)", "us(visit | patient)", "(1 | patient) + ar1(visit | patient)"]
    intercept, serial, free, both = (ordinary(f"bdi ~ visit + {term}", data) for term in terms)
    for smaller in (intercept, serial):
        assert hd.lrt(smaller, free).pvalue == pytest.approx(stats.chi2.sf(2 * (free.llf - smaller.llf), 8))
    assert hd.lrt(serial, both).pvalue == pytest.approx(stats.chi2.sf(2 * (both.llf - serial.llf), 1) / 2)
    with pytest.raises(ValueError, match="not nested"):
        hd.lrt(serial, ordinary("bdi ~ visit + csh(visit | patient)", data))


def dense_covariance(fit, rows, term):
    """That of one patient's rows."""
    matrix = fit.cov_residual.to_numpy()
    if term.startswith("sp_exp"):
        matrix = matrix[0, 0] * (matrix[0, 1] / matrix[0, 0]) ** np.abs(
            np.subtract.outer(*[rows["month"].to_numpy()] * 2)
        )
    return matrix + sum(each.iloc[0, 0] for each in fit.cov_re.values())


@pytest.mark.parametrize(
    "term", ["us(month | patient)", "sp_exp(month | patient)", "ar1(month | patient) + (1 | patient)"]
)
def test_a_known_patient_is_predicted_from_their_other_visits(term, tmp_path):
    data = study("btheb")
    fit = ordinary(f"bdi ~ baseline + month + {term}", data)
    rows = data[data.groupby("patient")["bdi"].transform("count") == 3].head(4)
    V, means = dense_covariance(fit, rows, term), fit.predict(rows, population=True).to_numpy()
    errors, X = rows["bdi"].to_numpy() - means, np.column_stack([np.ones(4), rows["baseline"], rows["month"]])
    expected, variances = means.copy(), np.diag(V).copy()
    for visit in range(4):
        others = [each for each in range(3) if each != visit]
        slopes = np.linalg.solve(V[np.ix_(others, others)], V[others, visit])
        contrast = X[visit] - slopes @ X[others]
        expected[visit] += slopes @ errors[others]
        variances[visit] += contrast @ fit.cov_params() @ contrast - slopes @ V[others, visit]
    assert_allclose(fit.predict(rows), expected)
    assert_allclose(fit.predict()[rows.index[:3]], expected[:3])
    assert_allclose(fit.predict(rows.assign(patient=-1)), means)
    limits = fit.predict_interval(rows)
    assert_allclose((limits["upper"] - limits["mean"]) / np.sqrt(variances), stats.t.ppf(0.975, 100), rtol=2e-3)
    saved = reloaded(fit, tmp_path, include_subjects=True)
    assert_allclose(saved.predict(rows), expected)
    pd.testing.assert_frame_equal(reloaded(fit, tmp_path).cov_residual, fit.cov_residual)


def with_genes(seed=0, count=150):
    data, rng = study("btheb"), np.random.default_rng(seed)
    genes = pd.DataFrame(rng.normal(size=(101, count))[data["patient"]]).add_prefix("gene_")
    return pd.concat([data.assign(bdi=data["bdi"] + 6 * genes["gene_3"]), genes], axis=1)


def penalized(data, term="us(visit | patient)", **options):
    formula = f"bdi ~ baseline + treatment * visit + cols('gene_*') + {term}"
    return hd.lmm(formula, data, randomized="treatment", baseline="cols('gene_*')", unpenalized="baseline", **options)


@pytest.mark.parametrize(
    "term", ["us(visit | patient)", "ar1h(visit | treatment / patient)", "sp_exp(month | patient) + (1 | patient)"]
)
def test_the_whole_analysis_finds_a_planted_gene(term):
    fit = penalized(with_genes(), term).fit()
    assert fit.selected == ["gene_3"]
    assert fit.refit().pvalues["gene_3"] < 1e-4
    assert fit.fdr(0.05).sets == [["gene_3"]]


@pytest.mark.parametrize(
    ("penalty", "select"), [("lasso", "cv"), ("mcp", "bic"), ("slope", None), ("ridge", None), ("adaptive_lasso", None)]
)
def test_other_penalties_and_rules(penalty, select):
    select = hd.tuning.CrossValidation(3) if select == "cv" or penalty == "ridge" else select
    fit = penalized(with_genes(count=60), penalty=penalty).fit(select=select)
    assert fit.converged
    assert fit.params.filter(like="gene").abs().idxmax() == "gene_3"


def test_a_lasso_fit_meets_its_optimality_conditions():
    data = with_genes(count=40).dropna()
    fit = hd.lmm("bdi ~ cols('gene_*') + us(visit | patient)", data, penalty="lasso", standardize=False).fit(lam=0.5)
    visits, Sigma = (
        [each.cat.codes.to_numpy() for _, each in data.groupby("patient")["visit"]],
        fit.cov_residual.to_numpy(),
    )
    inverses = [np.linalg.inv(Sigma[np.ix_(each, each)]) for each in visits]
    weighted = linalg.block_diag(*inverses) @ (data["bdi"] - fit.predict(population=True))
    gradient, beta = data.filter(like="gene").T @ weighted * fit.scale / len(data), fit.params.filter(like="gene")
    assert 3 < np.count_nonzero(beta) < 30
    assert_allclose(gradient[beta != 0], 0.5 * np.sign(beta[beta != 0]), rtol=2e-3)
    assert gradient.abs().max() < 0.501
    score = np.zeros((4, 4))
    for each, inverse, own in zip(
        visits, inverses, np.split(weighted, np.cumsum(list(map(len, visits)))), strict=False
    ):
        score[np.ix_(each, each)] += inverse - np.outer(own, own)
    assert np.abs(score @ Sigma).max() < 0.1  # each of its two terms is about 100


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(["us", "cs", "ar1h", "toep", "adh"]), st.floats(1e-4, 1e4))
def test_the_order_of_rows_the_labels_and_the_unit_do_not_matter(seed, structure, unit):
    data = study("btheb")
    other = data.sample(frac=1, random_state=seed)
    other = other.assign(
        bdi=unit * other["bdi"], month="Week " + (other["month"] * 4).astype(str), patient=-other["patient"]
    )
    first, second = (ordinary(f"bdi ~ treatment + {structure}(month | patient)", each) for each in (data, other))
    assert list(second.cov_residual) == ["Week 8", "Week 12", "Week 20", "Week 32"]
    assert_allclose(second.cov_residual / unit**2, first.cov_residual, rtol=1e-4)
    assert_allclose(second.pvalues, first.pvalues, rtol=1e-3)


@pytest.mark.parametrize(
    ("term", "change", "message"),
    [
        (
            "us(month | patient)",
            lambda d: pd.concat([d, d.iloc[[5]]]),
            "subject '?2'? has the visit '3' more than once",
        ),
        (
            "us(month | patient)",
            lambda d: d[d["month"] != 3 + 2 * (d["patient"] % 2)],
            "both of the visits '3' and '5'",
        ),
        ("us(month | patient)", lambda d: d[d["patient"].isin([2, 4, 6, 7])], "only 4 subjects, for 4 visits"),
        ("csh(month | patient)", lambda d: d[(d["month"] < 8) | (d["patient"] == 2)], "visit '8' has 1 rows"),
        ("toep(month | patient)", lambda d: d[d["month"] != 2 + 6 * (d["patient"] % 2)], "cannot identify toep"),
        ("cs(month | patient) + (1 | patient)", lambda d: d, "cannot tell cs.* from the random effects"),
        ("us(month | patient) + ar1(month | patient)", lambda d: d, "only one residual covariance"),
        ("us(month + drug | patient)", lambda d: d, "one variable in each place"),
        ("us(month | arm / patient)", lambda d: d.assign(arm=d["month"] > 3), "is in both of"),
        ("ar1(month | patient)", lambda d: d.replace({"month": {2: "early", 3: "mid", 5: "late", 8: "end"}}), "order"),
        ("sp_exp(drug | patient)", lambda d: d, "a time that is a number"),
        ("ar1(month | patient)", lambda d: d[d["month"] == 2], "no subject has two visits"),
    ],
)
def test_bad_input_is_named(term, change, message):
    with pytest.raises(ValueError, match=message):
        ordinary(f"bdi ~ treatment + {term}", change(hd.datasets.load("btheb")))


def test_only_normal_errors_have_one():
    with pytest.raises(ValueError, match="covariance of normal errors"):
        hd.glmm("y ~ trt + ar1(period | subject)", study("epil"), "poisson")


def test_a_change_from_baseline_at_baseline_says_why_it_fails():
    data = study("Orthodont")
    data["change"] = data["distance"] - data.groupby("Subject")["distance"].transform("first")
    with pytest.warns(hd.ConvergenceWarning, match="tends to a singular matrix"):
        assert not ordinary("change ~ visit + us(visit | Subject)", data).converged


def small_trial(seed, n, sds, rho=0.6):
    """Two arms and AR(1) errors, with about one visit in seven missed."""
    rng, steps = np.random.default_rng(seed), np.arange(len(sds))
    errors = rng.standard_normal((n, len(sds))) @ np.linalg.cholesky(linalg.toeplitz(rho**steps)).T * sds
    data = pd.DataFrame({"patient": np.arange(n).repeat(len(sds)), "visit": np.tile(steps, n)})
    data = data.assign(arm=data["patient"] % 2, base=rng.normal(size=n)[data["patient"]])
    data["y"] = errors.ravel() + 0.5 * data["base"] + 0.1 * data["visit"] * data["arm"]
    return data[rng.random(len(data)) > 0.15]


@pytest.mark.parametrize(("structure", "llf"), [("csh", -272.093), ("toeph", -264.156), ("adh", -265.759)])
def test_very_unequal_variances_reach_mmrms_maximum(structure, llf):
    data = small_trial(0, 30, [0.01, 1, 30, 1000])
    fit = ordinary(f"y ~ base + arm * C(visit) + {structure}(visit | patient)", data)
    assert fit.converged
    assert fit.llf == pytest.approx(llf, abs=1e-3)


def test_a_small_trial_reaches_mmrms_maximum_though_its_likelihood_has_no_bound():
    fit = ordinary("y ~ base + arm * C(visit) + us(visit | patient)", small_trial(121, 12, np.ones(4)))
    assert fit.converged
    assert fit.llf == pytest.approx(-42.95186, abs=1e-3)


def with_labels(*labels):
    data = study("btheb")
    return data.assign(visit=data["month"].map(dict(zip([2, 3, 5, 8], labels, strict=True))))


@pytest.mark.parametrize(
    "labels",
    [
        ["Day -14", "Day -7", "Day 0", "Day 14"],
        ["V-2", "V-3", "V-10", "V-11"],
        pd.date_range("2020-01-01", periods=4),
        pd.to_timedelta([7, 14, 28, 112], "D"),
    ],
)
def test_visits_go_by_their_numbers_or_dates(labels):
    data = with_labels(*labels)
    by_label, by_month = (ordinary(f"bdi ~ treatment + ad({each} | patient)", data) for each in ("visit", "month"))
    assert_allclose(by_label.cov_residual, by_month.cov_residual)


def test_the_alphabet_never_puts_week_12_before_week_4():
    labels = ["Baseline", "Week 4", "Week 8", "Week 12"]
    data = with_labels(*labels)
    for term, table in [
        ("ar1(C(visit) | patient)", data),
        ("ar1(visit | patient)", data.astype({"visit": "category"})),
    ]:
        with pytest.raises(ValueError, match="order of the visits"):
            ordinary(f"bdi ~ {term}", table)
    fit = ordinary("bdi ~ visit + us(visit | patient)", data)
    assert list(fit.cov_residual) == labels
    means = fit.marginal_means("visit")
    ax = means.plot(ax=Figure().subplots())
    assert [each.get_text() for each in ax.get_xticklabels()] == labels
    assert_allclose(ax.lines[0].get_ydata(), means.table.loc[labels, "estimate"])


def test_a_table_names_only_true_random_effects():
    data = study("btheb")
    assert "random effects" not in str(ordinary("bdi ~ visit + us(visit | patient)", data).table())
    both = ordinary("bdi ~ visit + ar1(visit | patient) + (1 | patient)", data)
    assert str(both.table()).count("Standard deviations") == 1


def test_the_interval_for_continuous_time_follows_its_unit():
    data = study("btheb").assign(second=lambda d: d["month"] * 2.6e6)
    fits = [ordinary(f"bdi ~ visit + sp_exp({time} | patient)", data) for time in ("month", "second")]
    months, seconds = (each.variance_intervals().loc["Residual: time to correlation 0.5"] for each in fits)
    assert_allclose(seconds, months * 2.6e6, rtol=1e-4)
    matrix = fits[0].cov_residual.to_numpy()
    assert (matrix[0, 1] / matrix[0, 0]) ** months["estimate"] == pytest.approx(0.5)


def test_continuous_time_is_a_case_of_an_unstructured_matrix():
    data = with_labels("start", "early", "mid", "late")
    terms = ["sp_exp(month | patient)", "us(visit | patient)", "toep(month | patient)"]
    continuous, free, banded = (ordinary(f"bdi ~ month + {term}", data) for term in terms)
    assert hd.lrt(continuous, free).pvalue == pytest.approx(stats.chi2.sf(2 * (free.llf - continuous.llf), 8))
    with pytest.raises(ValueError, match="not nested"):
        hd.lrt(continuous, banded)


@pytest.mark.filterwarnings("ignore:The fit did not converge, or has")
@pytest.mark.parametrize("structure", ["us", "csh"])
def test_a_penalized_fit_of_a_constant_visit_says_why_it_fails(structure):
    data = with_genes(count=20)
    data.loc[data["month"] == 2, "bdi"] = 0
    with pytest.warns(hd.ConvergenceWarning, match="tends to a singular matrix"):
        assert not penalized(data, f"{structure}(visit | patient)").fit().converged


def test_weights_allow_an_interval_for_the_populations_mean():
    data = study("btheb")
    fit = ordinary("bdi ~ visit + us(visit | patient)", data, weights=1 + data["patient"] % 3)
    limits = fit.predict_interval(data.head(1), kind="mean", population=True)
    assert_allclose(limits.iloc[0, 1:], fit.conf_int().loc["Intercept"])
    with pytest.raises(ValueError, match="only for the population's mean"):
        fit.predict_interval(data.head(1))


def test_a_toeplitz_matrix_is_positive_definite_whatever_its_parameters():
    theta = np.random.default_rng(0).normal(size=6)
    matrix = Structure("toep", 6).covariances(theta, *np.indices((6, 6)).reshape(2, -1)).reshape(6, 6)
    assert np.linalg.eigvalsh(matrix)[0] > 0
    inverses = [np.linalg.inv(matrix[:size, :size]) for size in range(2, 7)]
    assert_allclose([-each[0, -1] / each[0, 0] for each in inverses], np.tanh(theta[1:]))


@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_a_search_stops_where_its_matrix_can_still_be_factorized():
    data = small_trial(0, 12, np.ones(4), rho=1 - 1e-13)
    for structure in ("us", "ad", "toeph"):
        fit = ordinary(f"y ~ base + arm * C(visit) + {structure}(visit | patient)", data)
        assert "tends to a singular matrix" in " ".join(fit.summary().notes)
        assert np.linalg.cond(fit.cov_residual) < 1e13


def test_adjusted_tests_allow_for_the_estimated_matrix():
    """Its weights flatter a column that varies by visit, in the sandwich as much as in the model's variance."""
    data = with_genes(count=4).query("patient <= 40")
    data = data.assign(lab=np.random.default_rng(0).normal(size=len(data)))
    formula = "bdi ~ visit + lab + us(visit | patient)"
    plain, adjusted = (ordinary(formula, data, ddf).bse["lab"] for ddf in (None, "kenward-roger"))
    assert adjusted > 1.05 * plain
    assert hd.lmm(formula, data).fit().debiased("lab")["std err"].iloc[0] >= adjusted * (1 - 1e-6)
