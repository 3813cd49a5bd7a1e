import numpy as np
import pandas as pd
import pytest
from multinomial_support import subtypes
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special

import hdstats as hd

DATA = subtypes(150, 20).assign(site=np.resize(list("uvw"), 150))


def test_predictions_are_a_table_in_the_order_of_the_levels_that_occur():
    data = DATA.assign(y=pd.Categorical(DATA["y"], ["unused", "C", "A", "B"]))
    fit = hd.multinomial("y ~ .", data, reference="A").fit()
    table, new = fit.by_class(), data[["x0", "x1"]][::-7].copy()
    new.iloc[0, 0] = np.nan
    assert (fit.selected, list(table.index), list(table)) == (["x0", "x1"], ["Intercept", "x0", "x1"], ["C", "B"])
    assert table.loc["x0", "B"] == fit.params["x0[B]"]
    odds = table.loc["Intercept"] + new @ table[1:]
    assert_frame_equal(fit.predict(new, linear=True), odds)
    expected = special.softmax(odds.assign(A=0)[["C", "A", "B"]], axis=1)
    assert_frame_equal(fit.predict(new), pd.DataFrame(expected, new.index, ["C", "A", "B"]))
    assert_frame_equal(fit.predict(), fit.predict(data))


@pytest.mark.parametrize("kind", ["selected", "refit", "average", "ordinary", "empty"])
def test_a_saved_fit_predicts_and_tabulates(kind, tmp_path):
    data = DATA.assign(y=DATA["y"].map({"A": 7, "B": 3, "C": 5}))
    model = hd.multinomial(
        "y ~ x0 + x1 * site + x2", data, reference=5, penalty=None if kind == "ordinary" else "subset"
    )
    fit = model.fit(9.0) if kind == "empty" else model.fit(goal="predict" if kind == "average" else "select")
    fit = fit.refit() if kind == "refit" else fit
    fit.save(tmp_path / "fit.hdstats")
    saved = hd.load(tmp_path / "fit.hdstats")
    assert_frame_equal(saved.predict(data), fit.predict())
    assert_frame_equal(saved.by_class(centred=True), fit.by_class(centred=True))
    assert (saved.selected, str(saved.summary())) == (fit.selected, str(fit.summary()))
    assert saved.table().rows == fit.table().rows


def test_a_table_has_odds_ratios_under_each_class():
    fit = hd.multinomial("y ~ x0 + site", DATA, penalty=None).fit()
    rows = [row.cells for row in fit.table({"x0": "Marker", "B": "Basal"}, digits=2).rows]
    own = ["Marker", "site", "u", "v", "w"]
    assert [row[0] for row in rows] == ["Basal against A", *own, "C against A", *own]
    assert rows[7][1].startswith(f"{np.exp(fit.params['x0[C]']):.2f} (")
    assert list(fit.ratios().index[:2]) == ["x0[B]", "x0[C]"]


def test_validation_predicts_each_fold_without_it():
    folds = np.arange(150) % 3
    found = hd.multinomial("y ~ .", DATA).validate(folds=folds)
    fits = [hd.multinomial("y ~ .", DATA[folds != k]).fit() for k in range(3)]
    expected = pd.concat([fit.predict(DATA[folds == k]) for k, fit in enumerate(fits)]).sort_index()
    assert_allclose(found.predictions[["P(A)", "P(B)", "P(C)"]], expected)


def test_paths_and_stability_count_columns():
    model = hd.multinomial("y ~ .", DATA, penalty="lasso")
    fit = model.fit(0.15)
    assert fit.path.criteria["n_selected"].iloc[-1] == len(fit.selected) == 2
    assert [row[2] for row in fit.path.summary().tables[0].rows] == ["+x1", "+x0"]
    frequencies = fit.stability(2, n_resamples=6)
    assert (len(frequencies), set(frequencies.index[:2])) == (22, {"x0", "x1"})


def test_an_interaction_brings_its_main_effects():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    data["y"] = np.argmax(np.outer(data["a"] * data["b"], [-2, 0, 2]) + rng.gumbel(size=(200, 3)), axis=1)
    assert hd.multinomial("y ~ a * b + c", data).fit().selected == ["a:b"]
    assert hd.multinomial("y ~ a * b + c", data, hierarchy=True).fit().selected == ["a", "b", "a:b"]


def test_imputed_predictors_widen_the_errors():
    gaps = DATA.assign(x1=DATA["x1"].mask(np.arange(150) % 3 == 0))
    whole = hd.multinomial("y ~ x0 + x1", DATA, penalty=None).fit()
    imputed = hd.multinomial("y ~ x0 + x1", gaps, penalty=None, missing="impute").fit()
    assert imputed.bse["x1[C]"] > whole.bse["x1[C]"]
    assert (abs(imputed.params - whole.params) < 2 * imputed.bse).all()
    assert sorted(hd.multinomial("y ~ .", gaps, missing="impute").fit().fdr(0.01).discoveries) == ["x0", "x1"]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x0 + (1 | site)", {}, "takes no random effects"),
        ("y ~ x0 + offset(x1)", {}, "no offset"),
        ("x1 ~ x0", {}, "look like measurements"),
        ("I(x1 > 99) ~ x0", {}, "only one class"),
        ("y ~ x0", {"reference": "a"}, "not among the classes that occur in 'y': 'A', 'B'"),
    ],
)
def test_errors_name_their_cause(formula, options, message):
    with pytest.raises(ValueError, match=message):
        hd.multinomial(formula, DATA, **options)


def test_an_unpenalized_term_that_a_class_never_has_leaves_finite_fits():
    data = DATA.assign(arm=(np.arange(150) % 2) * (DATA["y"] != "B"))
    model = hd.multinomial("y ~ .", data, unpenalized="arm")
    for fit in (model.fit(), model.fit(goal="predict")):
        assert fit.converged
        assert -15 < fit.params["arm[B]"] < -2
    assert model.fit().refit().test_terms().loc["arm", "p-value"] < 1e-3
