"""Designs with more than 1,000 incomplete columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hdstats as hd
from hdstats.missing import neighbours


def assay(n=80, p=1100, rate=0.1, seed=0):
    """Three factors, and pairs of columns whose errors correlate at 0.9. Also the covariance of all that."""
    rng = np.random.default_rng(seed)
    loadings, errors = rng.normal(size=(p, 3)) * 0.7, rng.normal(size=(n, p))
    errors[:, 1::2] = 0.9 * errors[:, ::2] + np.sqrt(0.19) * errors[:, 1::2]
    X = rng.normal(size=(n, 3)) @ loadings.T + errors
    covariance = loadings @ loadings.T + np.kron(np.eye(p // 2), [[1, 0.9], [0.9, 1]])
    return X, np.where(rng.random((n, p)) < rate, np.nan, X), covariance


def frame(X, **columns):
    return pd.DataFrame(X).add_prefix("g").assign(**columns)


def visits():
    """Genes describe subjects and are recorded at the first visit only. A lab varies."""
    X, gappy, _ = assay(40)
    rng, subject, time = np.random.default_rng(1), np.arange(120) // 3, np.arange(120) % 3
    lab = X[subject, 4] + 0.3 * rng.normal(size=120)
    y = 2 * X[subject, 0] + 2 * lab + 0.3 * rng.normal(size=40)[subject] + 0.5 * rng.normal(size=120)
    genes = np.where(time[:, None] == 0, gappy[subject], np.nan)
    return frame(genes, y=y, id=subject, t=time, lab=np.where(rng.random(120) < 0.2, np.nan, lab))


def test_means_are_nearly_as_good_as_those_of_the_true_covariance():
    X, gappy, covariance = assay(150)
    before, precision, best = gappy.copy(), np.linalg.inv(covariance), X.copy()
    filled = hd.LM(X[:, 0], gappy, missing="impute").exog[:, -1100:]
    for row, lost in zip(best, np.isnan(gappy), strict=True):
        row[lost] -= np.linalg.solve(precision[np.ix_(lost, lost)], precision[lost] @ row)
    assert np.mean((filled - X) ** 2) < 1.15 * np.mean((best - X) ** 2)
    assert_allclose(filled[~np.isnan(gappy)], X[~np.isnan(gappy)], rtol=0)
    assert_allclose(gappy, before, rtol=0)


def test_unrelated_columns_get_their_means():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 1100))
    X[rng.random(X.shape) < 0.1], X[:, 0], X[1:, 1] = np.nan, 3.0, np.nan
    filled = hd.LM(rng.normal(size=60), X, missing="impute").exog[:, -1100:]
    assert np.mean((filled - np.nanmean(X, axis=0))[np.isnan(X)] ** 2) < 0.05


def test_a_search_in_parts_finds_most_close_neighbours(monkeypatch):
    monkeypatch.setattr(neighbours, "_MOST_COMPARED", 600)
    errors = np.random.default_rng(0).normal(size=(1100, 80))
    errors[1::2] = errors[::2] + 0.2 * errors[1::2]
    found = neighbours.Neighbours.learn(errors, np.zeros(errors.shape, dtype=bool), np.arange(1100), 80).columns
    assert np.sum(found[:, 0] // 2 == found[:, 1] // 2) > 900


@pytest.mark.parametrize("low", [False, True])
def test_a_complete_twin_does_not_inherit_an_effect(low):
    X, gappy, _ = assay(150)
    rng = np.random.default_rng(1)
    lost = X[:, 0] < np.quantile(X[:, 0], 0.2) if low else rng.random(150) < 0.3
    gappy[:, 0], gappy[:, 1] = np.where(lost, np.nan, X[:, 0]), X[:, 1]
    result = hd.LM(3 * X[:, 0] + rng.normal(size=150), frame(gappy), missing="impute").fit()
    report, tests = result.fdr(), result.debiased(["g0", "g1"])
    assert (report.method, report.sets) == ("sets", [["g0"]])
    assert tests.loc["g1", "p-value"] > 0.05
    assert tests.loc["g0", "estimate"] == pytest.approx(3, abs=2.5 * tests.loc["g0", "std err"])


def test_pooled_tests_undo_gaps_that_follow_the_response():
    X, gappy, _ = assay(600, rate=0.02)
    rng = np.random.default_rng(1)
    x = rng.normal(size=600)
    y = x + rng.normal(size=600)
    data = frame(gappy, y=y, x=np.where(y + 0.5 * rng.normal(size=600) > 0.5, np.nan, x))
    refit = hd.lm("y ~ .", data, missing="impute").fit().refit()
    assert hd.lm("y ~ x", data, penalty=None, missing="drop").fit().params["x"] < 0.8
    assert refit.params["x"] == pytest.approx(1, abs=0.12)
    assert refit.bse["x"] > 1.1 * hd.lm("y ~ x", frame(X, x=x, y=y), penalty=None).fit().bse["x"]


def test_the_order_of_rows_and_columns_does_not_matter():
    data = visits()
    shuffled = data.sample(frac=1, random_state=0).iloc[:, ::-1].assign(id=lambda each: 17 * each.id % 41)
    first, second = (
        hd.lmm("y ~ lab + cols('g*') + (1 | id)", each, unpenalized="lab", missing="impute").fit()
        for each in (data, shuffled)
    )
    assert_allclose(second.fittedvalues[data.index], first.fittedvalues, atol=1e-6)
    assert_allclose(second.debiased(["g0", "lab"]), first.debiased(["g0", "lab"]), rtol=1e-4)


def test_held_out_rows_teach_nothing():
    X, gappy, _ = assay()
    training, changed = (np.arange(80) < 60).astype(float), gappy.copy()
    changed[60:] = 5 - 3 * changed[60:, ::-1]
    first, second = (
        hd.LM(X[:, 0], each, missing="impute").fit()._problem.on_part(training).sample.gather(np.arange(1, 1101))
        for each in (gappy, changed)
    )
    assert_allclose(first, second, atol=1e-10)
    assert_allclose(first, hd.LM(X[:60, 0], gappy[:60], missing="impute").exog[:, -1100:], atol=1e-10)


def test_new_rows_are_filled_alike_by_a_result_and_its_file(tmp_path):
    X, gappy, _ = assay(140)
    data = frame(gappy, y=2 * X[:, 0] + 0.3 * np.random.default_rng(1).normal(size=140))
    result, new = hd.lm("y ~ .", data[:100], missing="impute").fit(), data[100:].assign(g0=np.nan)
    assert_allclose(result.predict(data[:100]), result.fittedvalues, atol=1e-9)
    assert np.mean((result.predict(new) - new.y) ** 2) < 0.25 * new.y.var()
    result.save(tmp_path / "fit.hdstats")
    assert_allclose(hd.load(tmp_path / "fit.hdstats").predict(new), result.predict(new), atol=1e-10)


def test_subjects_and_interactions(tmp_path):
    data = visits()
    data["y"] += 3 * data["t"] * data.groupby("id")["g8"].transform("first").fillna(0)
    model = hd.lmm("y ~ lab + cols('g*') * t + (1 | id)", data, unpenalized="lab + t", missing="impute")
    X, result = pd.DataFrame(model.exog, columns=model.exog_names[-model.exog.shape[1] :]), model.fit()
    genes = X[[f"g{j}" for j in range(1100)]]
    assert_allclose(genes.groupby(data["id"]).transform("first"), genes, atol=1e-12)
    assert_allclose(X.filter(like=":t"), genes.mul(data["t"], axis=0), atol=1e-12)
    assert "g8:t" in result.selected
    assert_allclose(result.predict(data), result.fittedvalues, atol=1e-9)
    result.save(tmp_path / "fit.hdstats")
    new = data.assign(id=data["id"] + 100)
    assert_allclose(hd.load(tmp_path / "fit.hdstats").predict(new), result.predict(new), atol=1e-10)


def test_unpenalized_columns_keep_their_identity():
    X, gappy, _ = assay()
    rng = np.random.default_rng(1)
    body = pd.DataFrame(rng.normal(size=(80, 2)), columns=["fat", "lean"]).eval("mass = fat + lean")
    data = frame(gappy, y=X[:, 0] + body["fat"], **body.mask(rng.random((80, 3)) < 0.2))
    model = hd.lm("y ~ .", data, unpenalized="fat + lean + mass", missing="impute")
    assert_allclose(model.exog[:, -3:] @ [1, 1, -1], 0, atol=1e-9)


def test_a_file_holds_no_factor_of_one_subject():
    X, gappy, _ = assay()
    profile = 10 * np.random.default_rng(1).normal(size=1100)
    gappy[0] += profile
    model = hd.LM(X[:, 0], gappy, missing="impute")._bound.design.encoder.imputer.chain
    assert np.abs(np.corrcoef(profile, model.loadings.T * model.scales)[0, 1:]).max() < 0.5
