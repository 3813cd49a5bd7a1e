"""Criteria on shapes where noise could fit the data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hdstats as hd


@pytest.mark.parametrize(
    ("slope", "p", "room"), [(False, 106, 104), (False, 140, 104), (True, 90, 52), (True, 150, 52)]
)
def test_no_criterion_spends_the_dimensions_that_random_effects_leave(slope, p, room):
    rng, subject = np.random.default_rng(p), np.arange(156) // 3
    data = pd.DataFrame(rng.normal(size=(156, p))).add_prefix("x").assign(i=subject, t=np.arange(156) % 3)
    data["y"] = rng.normal(size=52)[subject] + 0.5 * rng.normal(size=156)
    model = hd.lmm(f"y ~ cols('x*') + {'t + (t || i)' if slope else '(1 | i)'}", data)
    assert model.fit().selected == []
    assert len(model.fit(select="aic").selected) <= room / 2


@pytest.mark.parametrize("rule", ["aic", "bic"])
def test_no_criterion_spends_the_subjects(rule):
    rng, subject = np.random.default_rng(0), np.arange(300) // 10
    X, y = rng.normal(size=(30, 200))[subject], rng.normal(size=30)[subject] + 0.1 * rng.normal(size=300)
    assert len(hd.LMM(y, X, subject).fit(select=rule).selected) <= 29 / 2


def test_an_interactions_zeros_are_no_shared_measurement():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(120, 100))).add_prefix("g")
    data = data.assign(arm=np.tile(list("ABC"), 40), y=rng.normal(size=120))
    refit = hd.lm("y ~ arm * cols('g*')", data, randomized="arm").fit().refit()
    assert refit.bse["Intercept"] == pytest.approx(40**-0.5, rel=0.3)


def test_repeats_of_a_row_add_no_room():
    rng = np.random.default_rng(0)
    X, repeats = rng.normal(size=(96, 120)), rng.integers(1, 4, 96)
    y = X[:, 0] - X[:, 1] + rng.normal(size=96)
    weighted, written = hd.LM(y, X, freq_weights=repeats).fit(), hd.LM(y.repeat(repeats), X.repeat(repeats, 0)).fit()
    assert weighted.selected == written.selected == ["x0", "x1"]
    assert_allclose(weighted.refit().summary_frame(), written.refit().summary_frame(), rtol=1e-6)
    assert len(hd.LM(y, X, freq_weights=repeats, independent_rows=True).fit(select="aic").selected) < 48


@pytest.mark.parametrize("seed", range(8))
def test_a_nested_path_starts_with_the_empty_model(seed):
    rng, row = np.random.default_rng(seed), np.arange(72)
    data = {"lot": row // 9, "wafer": row // 3, "source": row // 36}
    data["y"] = 2000 + 10 * rng.normal(size=8)[data["lot"]] + 6 * rng.normal(size=24)[data["wafer"]]
    data["y"] += 3 * rng.normal(size=72)
    path = hd.lmm("y ~ source + (1 | lot/wafer)", data).fit_path()
    empty = hd.lmm("y ~ 1 + (1 | lot/wafer)", data, penalty=None).fit(reml=False)
    assert path.criteria["n_selected"].iloc[0] == 0
    assert path.criteria["ebic"].iloc[0] == pytest.approx(empty.bic, abs=1e-4)


@pytest.fixture(scope="module")
def visits():
    return hd.simulate.trial(n_genes=200, effects=()).data


@pytest.mark.parametrize("change", ["none", "rounded", "labs"])
def test_rows_that_share_their_candidates_are_one_unit(visits, change):
    data = visits.drop(columns="subject").round(1 if change == "rounded" else 15)
    if change == "labs":
        data = data.join(pd.DataFrame(np.random.default_rng(0).normal(size=(156, 300)).round(1)).add_prefix("lab"))
    result = hd.lm("y ~ .", data.sample(frac=1, random_state=0), unpenalized="treatment + time").fit()
    assert result.selected == result.fdr().discoveries == []
    assert "only 52 distinct" in " ".join(result.summary().as_text().split())
    assert "independent_rows=True" in result.summary().as_text()
    vouched = hd.lm("y ~ .", data, unpenalized="treatment + time", independent_rows=True, penalty="scad").fit()
    assert len(vouched.fdr(method="debiased").discoveries) > 2


def test_a_column_that_varies_within_units_keeps_its_rows():
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(size=(30, 60)).repeat(8, axis=0), rng.normal(size=(240, 20))])
    assert hd.LM(0.5 * X[:, 60] + rng.normal(size=240), X).fit().selected == ["x60"]


def test_shared_rows_go_into_folds_together(visits):
    path = hd.lm("y ~ cols('gene_*')", visits, penalty="lasso").fit_path([0.4, 0.2, 0.1])
    by_subject = path.select(hd.tuning.CrossValidation(groups=visits["subject"]))
    assert_allclose(path.select("cv").tuning, by_subject.tuning)


@pytest.mark.parametrize("kind", ["rounded", "sparse", "genotypes", "few columns"])
def test_ties_alone_make_no_units(kind):
    rng = np.random.default_rng(0)
    X = {
        "rounded": rng.normal(size=(80, 300)).round(1),
        "sparse": rng.normal(size=(80, 300)) * (rng.uniform(size=(80, 300)) < 0.1),
        "genotypes": rng.binomial(2, 0.3, (80, 300)),
        "few columns": rng.normal(size=(20, 15)).repeat(4, axis=0),
    }[kind]
    assert "distinct" not in hd.LM(rng.normal(size=80), X).fit().summary().as_text()


@pytest.mark.parametrize("estimator", [hd.abslope, hd.mixture])
def test_estimators_without_units_refuse_shared_rows(visits, estimator):
    with pytest.raises(ValueError, match=r"52 distinct.*independent_rows=True"):
        estimator("y ~ cols('gene_*')", visits)
