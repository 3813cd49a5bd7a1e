"""Residual covariances, against mmrm, emmeans, nlme and dense matrices."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from io_support import reloaded
from numpy.testing import assert_allclose
from scipy import linalg, stats
from support import REFERENCE, stored

import hdstats as hd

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
