"""A loaded result answers as the original does, and its file holds no patient."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from io_support import cohort, members, reloaded, traces, with_gaps
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from storage_support import write_bed

import hdstats as hd

DATA, GENES = cohort(), [f"g{j}" for j in range(8)]
NEW = with_gaps(pd.concat([cohort(1).head(12), DATA.head(12)]), ["g0", "g1", "age"], 1)
GAPS = with_gaps(DATA, ["g0", "g2", "age"])
SUMS = with_gaps(DATA.assign(g3=DATA["g0"] + DATA["g2"]), ["g0", "g2", "g3"])
ALL = "cols('g*') + site + age"

FITS = {
    "penalized": lambda: hd.lm(f"y ~ {ALL} + g0:time", DATA, unpenalized="site").fit(),
    "empty": lambda: hd.lm("y ~ 0 + cols('g*')", DATA).fit(lam=100),
    "slope": lambda: hd.lm(f"y ~ {ALL}", DATA, penalty="slope").fit(),
    "ordinary": lambda: hd.lm("y ~ g0 * site + I(2 * g0) + offset(log(dose))", DATA, penalty=None).fit(),
    "refit": lambda: hd.lm(f"y ~ {ALL}", DATA, unpenalized="site").fit().refit(),
    "logistic refit": lambda: hd.glm(f"event ~ {ALL}", DATA, "binomial").fit().refit(),
    "independent refit": lambda: hd.lm(f"y ~ {ALL}", DATA).fit().refit(data=cohort(2)),
    "poisson": lambda: hd.glm("count ~ g0 + g1", DATA, "poisson", exposure="dose", penalty=None).fit(),
    "negbin": lambda: hd.glm(f"count ~ {ALL}", DATA, "negative_binomial").fit(),
    "gamma": lambda: hd.glm("cost ~ g0 + g1", DATA, "gamma", penalty=None).fit(),
    "huber": lambda: hd.lm(f"y ~ {ALL}", DATA, loss="huber").fit(),
    "quantile": lambda: hd.lm("y ~ g0 + g1", DATA, loss="quantile", penalty=None).fit(),
    "lmm": lambda: hd.lmm(f"y ~ {ALL} + time + (time | subject)", DATA).fit(),
    "nested": lambda: hd.lmm("y ~ g0 + time + (1 | site / subject)", DATA, penalty=None).fit(),
    "glmm": lambda: hd.glmm("count ~ g0 + time + (time | subject)", DATA, "poisson", penalty=None).fit(),
    "imputed": lambda: hd.lm(f"y ~ {ALL} + g0:g1", GAPS, missing="impute", unpenalized="g0:g1").fit(),
    "imputed sums": lambda: hd.lm(f"y ~ {ALL}", SUMS, missing="impute").fit(),
    "imputed lmm": lambda: hd.lmm("y ~ g0 + g1 + age + (1 | subject)", GAPS, missing="impute", penalty=None).fit(),
    "imputed, unused": lambda: hd.lm("y ~ cols('g*')", DATA, missing="impute").fit(lam=100),
    "abslope": lambda: hd.abslope("y ~ cols('g*')", GAPS).fit(),
    "dantzig": lambda: hd.dantzig(f"y ~ {ALL}", DATA).fit(),
    "frame": lambda: hd.LM(DATA["y"], DATA[GENES]).fit(),
    "frame lmm": lambda: hd.LMM(DATA["y"], DATA[GENES], DATA["subject"]).fit(),
}
FIGURES = "lam nobs converged kkt_violation selected family scale llf aic bic ebic hbic alpha df_model reml model"


def same_summary(loaded, original):
    for form in ("as_text", "as_html", "as_latex", "as_markdown"):
        assert getattr(loaded.summary(), form)() == getattr(original.summary(), form)()


def saves_alike(loaded, folder, include_subjects=False):
    loaded.save(folder / "again", include_subjects)
    assert members(folder / "again") == members(folder / "fit.hdstats")


@pytest.mark.parametrize("name", FITS)
def test_a_regression(name, tmp_path):
    result = FITS[name]()
    mixed, loaded = hasattr(result, "cov_re"), reloaded(result, tmp_path)
    assert not traces(tmp_path / "fit.hdstats", DATA)
    saves_alike(loaded, tmp_path)
    same_summary(loaded, result)
    assert_frame_equal(loaded.summary_frame(), result.summary_frame())
    assert loaded.params.to_dict() == result.params[loaded.params.index].to_dict()
    assert not result.params.drop(loaded.params.index).any()
    for figure in FIGURES.split():
        assert not hasattr(result, figure) or getattr(loaded, figure) == getattr(result, figure), figure
    for options in ({}, {"linear": True}):
        expected = result.predict(NEW, **options, **({"population": True} if mixed else {}))
        assert_series_equal(loaded.predict(NEW.drop(columns="subject"), **options), expected, rtol=1e-12, atol=1e-13)
    assert_series_equal(pickle.loads(pickle.dumps(loaded)).predict(NEW), loaded.predict(NEW))
    if isinstance(result, hd.results.OrdinaryResult):
        for member in ("bse", "pvalues", "tvalues", "df"):
            assert_series_equal(getattr(loaded, member), getattr(result, member), check_exact=True)
        assert_frame_equal(loaded.conf_int(0.2), result.conf_int(0.2), check_exact=True)
        assert_frame_equal(loaded.summary_frame(0.01), result.summary_frame(0.01))
        assert_frame_equal(loaded.cov_params(), result.cov_params())
        if result.family.link != "identity":
            assert_frame_equal(loaded.ratios(0.1), result.ratios(0.1))
    if isinstance(result, hd.results.Refit):
        same_summary(loaded.nominal, result.nominal)
        assert_series_equal(loaded.pvalues_nominal, result.pvalues_nominal)
    if mixed:
        with pytest.raises(ValueError, match="include_subjects=True"):
            _ = loaded.random_effects
        whole, extras = reloaded(result, tmp_path, True), {"groups": NEW["subject"]} if name == "frame lmm" else {}
        assert "PATIENT" in traces(tmp_path / "fit.hdstats", DATA)
        saves_alike(whole, tmp_path, True)
        assert_allclose(whole.predict(NEW, **extras), result.predict(NEW, **extras), rtol=1e-12, atol=1e-13)
        for factor in result.cov_re:
            assert_frame_equal(loaded.cov_re[factor], result.cov_re[factor])
            assert_frame_equal(whole.random_effects[factor], result.random_effects[factor])
        whole.save(tmp_path / "stripped")
        assert not traces(tmp_path / "stripped", DATA)


def test_only_the_variables_in_use_are_needed_and_errors_are_alike(tmp_path):
    result = FITS["penalized"]()
    loaded, new = reloaded(result, tmp_path), NEW[["g0", "g1", "site"]]
    assert_allclose(loaded.predict(new), result.predict(NEW))
    for bad in (new.assign(site="east"), new.drop(columns="g0"), new.assign(g0=np.inf), new.assign(g1="high")):
        with pytest.raises(ValueError, match=r"site|g0|g1") as expected:
            result.predict(bad)
        with pytest.raises(ValueError, match=r"site|g0|g1") as found:
            loaded.predict(bad)
        assert str(found.value) == str(expected.value)


def test_what_needs_the_data_says_so(tmp_path):
    result = FITS["penalized"]()
    loaded = reloaded(result, tmp_path)
    for name in ("refit", "fdr", "resid", "fittedvalues", "path", "diagnose", "predict_interval", "predict"):
        with pytest.raises(hd.io.NeedsDataError, match="training data"):
            getattr(loaded, name)()
    for name in ("bse", "pvalues", "conf_int", "chosen_by"):
        with pytest.raises(hd.io.NeedsDataError, match=r"Save its refit|Fit the model again"):
            getattr(loaded, name)
    with pytest.raises(AttributeError, match="Only a mixed model"):
        _ = loaded.cov_re
    assert_series_equal(pickle.loads(pickle.dumps(result)).predict(NEW), result.predict(NEW))


def test_summary_col_takes_loaded_fits(tmp_path):
    from statsmodels.iolib.summary2 import summary_col

    result = FITS["poisson"]()
    assert str(summary_col([reloaded(result, tmp_path)])) == str(summary_col([result]))


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csc_array])
def test_a_sparse_fit_among_many_columns_is_small(convert, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 20_000))
    offset, y = rng.normal(size=60), 3 * X[:, 17_000] + rng.normal(size=60)
    result = hd.LM(y + offset, convert(X), offset=offset).fit(lam=1.0)
    loaded = reloaded(result, tmp_path)
    assert (tmp_path / "fit.hdstats").stat().st_size < 5000
    assert_allclose(loaded.predict(convert(X), offset=offset), result.fittedvalues)
    with pytest.raises(ValueError, match="fitted with 20,000"):
        loaded.predict(X[:, :50], offset=offset)
    with pytest.raises(ValueError, match="Pass offset="):
        loaded.predict(X)


def test_random_slopes_from_arrays(tmp_path):
    X, Z = DATA[["g2", "g0", "time"]], np.column_stack([np.ones(len(DATA)), DATA["time"]])
    result = hd.GLMM(DATA["count"], X, DATA["subject"], exog_re=Z, family="poisson", unpenalized="time").fit()
    expected = result.predict(X, population=True)
    assert_allclose(reloaded(result, tmp_path).predict(X), expected)
    assert_allclose(reloaded(result, tmp_path).predict(X, exog_re=Z, groups=DATA["subject"]), expected)
    whole = reloaded(result, tmp_path, True)
    assert_allclose(whole.predict(X, exog_re=Z, groups=DATA["subject"]), result.fittedvalues)


def test_genotypes_and_their_scan(tmp_path):
    rng = np.random.default_rng(0)
    dosages = rng.binomial(2, 0.3, (120, 300)).astype(float)
    y, dosages[::7, 40] = 2 * dosages[:, 40] + rng.normal(size=120), np.nan
    ids, covariates = list(DATA.index), DATA[["site", "age"]]
    genotypes = hd.genetics.read_bed(write_bed(tmp_path / "a", dosages, iid=ids), covariates)
    other = hd.genetics.read_bed(write_bed(tmp_path / "b", 2 - dosages[:50], alleles="GA", iid=ids[:50]), covariates)
    result = hd.LM(y, genotypes).fit()
    assert_allclose(reloaded(result, tmp_path).predict(other), result.fittedvalues[:50])
    assert not traces(tmp_path / "fit.hdstats", DATA)
    assert b"rs299" not in members(tmp_path / "fit.hdstats")["document.json"]
    scan = hd.genetics.scan(y, genotypes)
    loaded = reloaded(scan, tmp_path)
    same_summary(loaded, scan)
    assert loaded.clumps == scan.clumps != {}
    assert_series_equal(loaded.pvalues, scan.pvalues)
    assert not traces(tmp_path / "fit.hdstats", DATA)


def test_a_rank_fit_keeps_its_responses_to_itself(tmp_path):
    result = hd.lm("y ~ cols('g*')", DATA, loss="rank").fit()
    loaded = reloaded(result, tmp_path)
    assert not traces(tmp_path / "fit.hdstats", DATA)
    assert_allclose(loaded.predict(NEW, linear=True), result.predict(NEW, linear=True))
    with pytest.raises(ValueError, match="include_subjects=True"):
        loaded.predict(NEW)
    with pytest.raises(ValueError, match="which its file left out"):
        loaded.save(tmp_path / "again", include_subjects=True)
    saves_alike(loaded, tmp_path)
    assert_allclose(reloaded(result, tmp_path, True).predict(NEW), result.predict(NEW))
    assert set(DATA["y"]) <= set(traces(tmp_path / "fit.hdstats", DATA))


def test_wide_abslope_keeps_its_covariance_to_itself(tmp_path):
    data = cohort(n_subjects=12, n_genes=60)
    gaps = with_gaps(data.assign(y=4 * data["g0"] + data["y"]), ["g0", "g5"])
    result = hd.abslope("y ~ cols('g*')", gaps).fit()
    loaded = reloaded(result, tmp_path)
    assert (tmp_path / "fit.hdstats").stat().st_size < 5000
    assert_allclose(loaded.predict(data[result.selected]), result.predict(data))
    with pytest.raises(ValueError, match=r"gaps.*include_subjects=True"):
        loaded.predict(gaps)
    saves_alike(loaded, tmp_path)
    assert_allclose(reloaded(result, tmp_path, True).predict(gaps), result.predict(gaps))


@pytest.mark.parametrize("column", ["subject", "code"])
def test_subjects_as_a_fixed_effect(column, tmp_path):
    data = DATA.assign(code=DATA["subject"])
    ordinary = hd.lm(f"y ~ g0 + C({column})", data, penalty=None).fit()
    penalized = hd.lm(f"y ~ g0 + g1 + C({column})", data).fit(lam=0.5)
    for each in (ordinary, penalized.fdr(), penalized.diagnose(), ordinary.outliers()):
        with pytest.raises(ValueError, match=r"labels of subjects.*include_subjects=True"):
            each.save(tmp_path / "refused")
    assert not (tmp_path / "refused").exists()
    whole = reloaded(ordinary, tmp_path, True)
    assert_allclose(whole.predict(data), ordinary.fittedvalues)
    with pytest.raises(ValueError, match="labels of subjects"):
        whole.save(tmp_path / "refused")
    penalized.save(tmp_path / "unused")
    assert not traces(tmp_path / "unused", data)


def test_a_note_names_no_row(tmp_path):
    result = hd.lm("y ~ g0", DATA.assign(last=np.nan)).fit()
    assert "extra separator" in " ".join(reloaded(result, tmp_path).summary().notes)
    assert not traces(tmp_path / "fit.hdstats", DATA)


def test_reports(tmp_path):
    result = FITS["penalized"]()
    plan = hd.plan(hd.simulate.regression, "n", [30, 60], p=10, n_signals=2, replicates=2)
    reports = [result.fdr(), result.diagnose(), FITS["slope"]().diagnose(), FITS["empty"]().diagnose(), plan]
    for report in [*reports, hd.graphical(DATA[["g0", "g1", "g2", "y"]]).fit().fdr()]:
        loaded = reloaded(report, tmp_path)
        assert type(loaded) is type(report)
        same_summary(loaded, report)
        assert_frame_equal(loaded.table, report.table)
        assert getattr(loaded, "discoveries", None) == getattr(report, "discoveries", None)
        assert getattr(loaded, "conditions", None) == getattr(report, "conditions", None)
        assert not traces(tmp_path / "fit.hdstats", DATA)
        saves_alike(loaded, tmp_path)
        if hasattr(loaded, "plot"):
            plt.close(loaded.plot().figure)


def test_an_outlier_report(tmp_path):
    report = hd.lm("y ~ g0 + g1", DATA.assign(y=DATA["y"] + 30 * (DATA.index == "ROW0-007"))).fit().outliers()
    loaded = reloaded(report, tmp_path)
    assert not traces(tmp_path / "fit.hdstats", DATA.join(report.table))
    assert (loaded.sigma, loaded.summary().facts) == (report.sigma, report.summary().facts)
    assert_series_equal(loaded.params, report.params)
    with pytest.raises(ValueError, match="include_subjects=True"):
        _ = loaded.rows
    saves_alike(loaded, tmp_path)
    assert_frame_equal(reloaded(report, tmp_path, True).table, report.table)
    assert "ROW0-007" in report.rows


@pytest.mark.parametrize("kind", ["penalized", "ordinary", "refit", "imputed"])
def test_a_mixture(kind, tmp_path):
    data = GAPS if kind == "imputed" else DATA
    data = data.assign(two=data["two"] + 500 * (data.index == "ROW0-007"))
    penalty = "scad" if kind in ("penalized", "refit") else None
    missing = "impute" if kind == "imputed" else "raise"
    result = hd.mixture(
        "two ~ g0 + g1 + offset(g2 / 9)", data.assign(g2=DATA["g2"]), 2, penalty=penalty, n_starts=10, missing=missing
    ).fit()
    result = result.refit() if kind == "refit" else result
    loaded = reloaded(result, tmp_path)
    assert not traces(tmp_path / "fit.hdstats", data)
    saves_alike(loaded, tmp_path)
    assert_frame_equal(loaded.params, result.params[result.params.any(axis=1)])
    assert_series_equal(loaded.scale, result.scale)
    assert (loaded.supports, loaded.bic, loaded.lam) == (result.supports, result.bic, result.lam)
    assert_series_equal(loaded.predict(NEW), result.predict(NEW))
    assert_frame_equal(loaded.predict(NEW, by_component=True), result.predict(NEW, by_component=True))
    assert_frame_equal(loaded.memberships(cohort(1)), result.memberships(cohort(1)))
    if kind != "imputed":
        assert_frame_equal(loaded.summary_frame(), result.summary_frame())
    if kind in ("ordinary", "refit"):
        assert_allclose(loaded.pvalues, result.pvalues)
        assert_frame_equal(loaded.zvalues, result.zvalues)
    if kind == "ordinary":
        assert_frame_equal(loaded.conf_int(0.2), result.conf_int(0.2))
    whole = reloaded(result, tmp_path, True)
    same_summary(whole, result)
    assert list(whole.noise_rows) == list(result.noise_rows) == ["ROW0-007"]
    whole.save(tmp_path / "stripped")
    assert not traces(tmp_path / "stripped", data)


def test_graphs_and_portfolios_save_their_tables(tmp_path):
    for result in (hd.graphical(DATA[["g0", "g1", "y"]]).fit(0.1), hd.portfolio(DATA[GENES]).fit(0.01)):
        loaded = reloaded(result, tmp_path)
        same_summary(loaded, result)
        assert_frame_equal(loaded.summary_frame(), result.summary_frame())
        assert not traces(tmp_path / "fit.hdstats", DATA)
