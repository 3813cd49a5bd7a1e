import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from io_support import cohort, reloaded, traces, with_gaps
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import metrics

import hdstats as hd
from hdstats.tuning import CrossValidation

DATA = cohort()
GAPS = with_gaps(DATA, ["g0", "g1"])
GENES = "g0 + g1 + g2 + g3"

CASES = {
    "average": (hd.lm, "y ~ time + {}", {}, {"goal": "predict", "select": CrossValidation(3)}),
    "weights": (hd.lm, "y ~ time + offset(dose) + {}", {"weights": "dose"}, {}),
    "imputed": (hd.lm, "y ~ time + {}", {"missing": "impute", "penalty": "lasso"}, {"lam": 0.05}),
    "rank": (hd.lm, "y ~ time + offset(dose) + {}", {"loss": "rank"}, {}),
    "huber": (hd.lm, "y ~ time + {}", {"loss": "huber"}, {}),
    "counts": (hd.glm, "count ~ time + {}", {"family": "negative_binomial", "exposure": "dose"}, {}),
    "ordinary": (hd.glm, "event ~ time + {}", {"family": "binomial", "penalty": None}, {}),
    "lmm": (hd.lmm, "y ~ time + {} + (time | subject)", {}, {}),
    "glmm": (hd.glmm, "event ~ time + {} + (1 | subject)", {"penalty": "lasso"}, {"lam": 0.02}),
}


@pytest.mark.parametrize("name", CASES)
def test_predictions_are_those_of_models_built_without_the_fold(name):
    build, formula, options, keywords = CASES[name]
    data = GAPS if name == "imputed" else DATA
    model = build(formula.format(GENES), data, unpenalized="time", **options)
    if name != "imputed":
        model.fit(**keywords)  # whose pilot fit must not reach the folds
    found = model.validate(folds=3, **keywords).predictions
    assert found.index.equals(data.index)
    for fold in range(3):
        training, held = data[found["fold"] != fold], data[found["fold"] == fold]
        fit = build(formula.format(GENES), training, unpenalized="time", **options).fit(**keywords)
        simple = build(formula.format("1"), training, **options | {"penalty": None}).fit()
        assert_allclose(found.loc[held.index, "predicted"], fit.predict(held), atol=1e-4)
        assert_allclose(found.loc[held.index, "baseline"], simple.predict(held), atol=1e-4)
        assert "|" not in formula or not set(held["subject"]) & set(training["subject"])


def test_scores_of_a_measurement_with_intervals_by_subject():
    report = hd.lm(f"y ~ {GENES}", DATA, weights="dose").validate(groups=DATA["subject"], folds=5)
    rows, scores, weights = report.predictions, report.scores, {"sample_weight": DATA["dose"]}
    assert (rows.groupby(DATA["subject"])["fold"].nunique() == 1).all()
    peers = {"R2": metrics.r2_score, "RMSE": metrics.root_mean_squared_error, "MAE": metrics.mean_absolute_error}
    for name, peer in peers.items():
        own, baseline = (peer(DATA["y"], rows[column], **weights) for column in ("predicted", "baseline"))
        assert_allclose(scores.loc[name, ["estimate", "baseline", "gain"]], [own, baseline, abs(own - baseline)])
    X = pd.get_dummies(rows["fold"], dtype=float).assign(x=rows["predicted"])
    assert scores.at["calibration slope", "estimate"] == pytest.approx(
        sm.WLS(DATA["y"], X, DATA["dose"]).fit().params["x"]
    )
    gains = (DATA["y"] - rows["baseline"]).abs() - (DATA["y"] - rows["predicted"]).abs()
    robust = sm.WLS(gains, np.ones(120), DATA["dose"]).fit(cov_type="cluster", cov_kwds={"groups": np.arange(120) // 4})
    margin = stats.t.ppf(0.975, 29) * 2**0.5 * robust.bse.iloc[0]
    assert scores.at["MAE", "gain upper"] - scores.at["MAE", "gain"] == pytest.approx(margin)


def test_scores_of_binary_outcomes_and_counts():
    report = hd.glm(f"event ~ {GENES}", DATA, "binomial").validate(folds=4)
    rows, scores = report.predictions, report.scores["estimate"]
    folds = [each for _, each in rows.groupby("fold")]
    assert np.ptp([each["observed"].sum() for each in folds]) <= 1
    aucs = [metrics.roc_auc_score(each["observed"], each["predicted"]) for each in folds]
    pairs = [each["observed"].value_counts().prod() for each in folds]
    assert scores["AUC"] == pytest.approx(np.average(aucs, weights=pairs))
    assert scores["Brier"] == pytest.approx(metrics.brier_score_loss(DATA["event"], rows["predicted"]))
    logits = special.logit(rows["predicted"])
    X = sm.add_constant(np.column_stack([logits, logits.groupby(rows["fold"]).transform("mean")]))
    assert scores["calibration slope"] == pytest.approx(sm.Logit(DATA["event"], X).fit(disp=0).params["x1"])
    left = report.plot()
    x, y = left.lines[1].get_data()
    assert metrics.auc(x, y) == pytest.approx(scores["AUC"], abs=2e-3)
    assert len(left.figure.axes) == 2
    plt.close("all")
    counts = hd.glm(f"count ~ {GENES}", DATA, "poisson").validate(folds=4)
    expected = metrics.d2_tweedie_score(DATA["count"], counts.predictions["predicted"], power=1)
    assert counts.scores.at["deviance explained", "estimate"] == pytest.approx(expected)


@pytest.mark.parametrize("family", [sm.families.Gaussian(), sm.families.Poisson()], ids=["gaussian", "poisson"])
def test_an_offset_does_not_hide_that_the_rest_is_noise(family):
    rng = np.random.default_rng(0)
    offset, X = 2 * rng.normal(size=150), rng.normal(size=(150, 10))
    y = rng.poisson(np.exp(offset)) if isinstance(family, sm.families.Poisson) else offset + rng.normal(size=150)
    report = hd.GLM(y, X, family, offset=offset, penalty=None).validate(folds=4)
    x, slope = family.link(report.predictions["predicted"]) - offset, report.scores.loc["calibration slope"]
    columns = np.column_stack([x, x.groupby(report.predictions["fold"]).transform("mean"), np.ones(150)])
    assert slope["estimate"] == pytest.approx(sm.GLM(y, columns, family, offset).fit().params[0])
    assert slope["estimate"] < 0.5
    assert np.isnan(slope["baseline"])


def test_an_empty_model_is_at_chance_however_its_folds_differ():
    report = hd.glm("event ~ g5", DATA, "binomial").validate(lam=10, groups=DATA["subject"])
    assert metrics.roc_auc_score(DATA["event"], report.predictions["predicted"]) < 0.45
    assert report.scores.at["AUC", "estimate"] == pytest.approx(0.5)
    assert np.isnan(report.scores.at["calibration slope", "estimate"])
    assert "no calibration slope" in report.as_text()


def test_a_perfect_auc_has_an_interval():
    report = hd.GLM(DATA["g0"] > 0, DATA[["g0"]], "binomial", penalty="lasso").validate(lam=0.05)
    assert report.scores.at["AUC", "estimate"] == pytest.approx(1)
    assert 0.85 < report.scores.at["AUC", "lower"] < 0.99


def test_the_interval_for_r2_covers_that_of_a_constant_prediction():
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        report = hd.LM(rng.normal(size=50), rng.normal(size=(50, 2)), penalty="lasso").validate(lam=10, folds=5)
        truth = -np.mean(report.predictions["predicted"] ** 2)  # for a standard normal response
        covered.append(report.scores.at["R2", "lower"] <= truth <= report.scores.at["R2", "upper"])
    assert np.mean(covered) >= 0.9


def test_frequency_weights_are_repeated_rows():
    data, options = (
        DATA.assign(n=np.resize([1, 3, 2], 120), k=np.arange(120) % 4),
        {"family": "binomial", "penalty": None},
    )
    long = data.loc[data.index.repeat(data["n"])].reset_index()
    ours = hd.glm("event ~ g0", data, freq_weights="n", **options)
    expected = hd.glm("event ~ g0", long, independent_rows=True, **options).validate(folds=long["k"])
    assert_allclose(ours.validate(folds=data["k"]).scores, expected.scores)
    assert_allclose(ours.validate().predictions.groupby(level=0)["weight"].sum(), data["n"])


def test_shared_rows_and_a_rules_groups_stay_whole_in_any_order_and_storage():
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(20), 3)
    X = rng.normal(size=(20, 40))[subjects]
    y, order = 2 * X[:, 0] + rng.normal(size=60), rng.permutation(60)
    first = hd.LM(y, X).validate(folds=4)
    assert (first.predictions.groupby(subjects)["fold"].nunique() == 1).all()
    assert_allclose(
        hd.LM(y[order], scipy.sparse.csc_array(X[order, ::-1])).validate(folds=4).scores, first.scores, atol=1e-4
    )
    with pytest.raises(ValueError, match="groups must keep each subject"):
        hd.LM(y, X).validate(groups=np.arange(60))
    rows = hd.lm("y ~ g0 + g1", DATA).validate(select=CrossValidation(2, groups=DATA["subject"]), folds=3).predictions
    assert (rows.groupby(DATA["subject"])["fold"].nunique() == 1).all()


def test_a_failure_names_its_fold():
    with pytest.raises(ValueError, match=r"without fold 1 of 2.*more rows than"):
        hd.lm("y ~ cols('g*')", DATA[:14], penalty=None).validate(folds=2)


def test_rows_are_saved_only_on_request(tmp_path):
    report = hd.lmm(f"y ~ {GENES} + (1 | subject)", DATA).validate(folds=3)
    loaded = reloaded(report, tmp_path)
    assert not traces(tmp_path / "fit.hdstats", DATA)
    pd.testing.assert_frame_equal(loaded.scores, report.scores)
    with pytest.raises(ValueError, match="include_subjects=True"):
        loaded.plot()
    whole = reloaded(report, tmp_path, True)
    pd.testing.assert_frame_equal(whole.predictions, report.predictions)
    assert whole.as_latex() == loaded.as_latex() == report.as_latex()
