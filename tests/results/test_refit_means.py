"""Marginal means of a refit, whose coefficients come from different fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import hdstats as hd


def study(seed=0, n=120, p=200):
    """Genes have means near 8, so that an intercept is far from any mean. The drug moves the lab."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(8 + rng.normal(size=(n, p))).add_prefix("gene_").assign(arm=np.tile(list("ABC"), n // 3))
    lab = 20 + 2.0 * (data["arm"] == "C") + rng.normal(size=n)
    y = (data["arm"] == "B") + data["gene_0"] - 0.8 * data["gene_1"] + lab + rng.normal(size=n)
    return data.assign(lab=lab, y=y)


@pytest.fixture(scope="module")
def refit():
    return hd.lm("y ~ .", study(), randomized="arm", baseline="cols('gene_*')").fit().refit()


def test_means_come_from_the_treatments_own_model(refit):
    data, controls = study(), refit.controls["arm[T.B]"]
    assert "lab" in set(refit.selected) - set(controls)
    peer = smf.ols(f"y ~ arm + {' + '.join(controls)}", data).fit()
    expected = peer.get_prediction(pd.DataFrame({"arm": list("ABC")} | data[controls].mean().to_dict()))
    means = refit.marginal_means("arm").table
    assert_allclose(means["estimate"], expected.predicted_mean)
    assert (means["std err"] / expected.se_mean).between(1 - 1e-9, 1.3).all()  # the larger of this and a sandwich


def test_contrasts_are_the_refits(refit):
    means = refit.marginal_means("arm")
    contrasts = means.contrasts()
    assert_allclose(contrasts, refit.contrast(["-arm[T.B]", "-arm[T.C]", "arm[T.B] - arm[T.C]"]))
    assert_allclose(contrasts["estimate"].iloc[1], means.table["estimate"] @ [1, 0, -1])
    assert means.contrasts("A", adjust="dunnett")["p-value"].iloc[0] > contrasts["p-value"].iloc[0]
    assert "adjusted for the selection" in repr(contrasts)


def test_a_selected_column_pays_for_its_selection(refit):
    own = refit.contrast("gene_0")
    assert_allclose(refit.marginal_means(slope="gene_0").table, own)
    means = refit.marginal_means("gene_0", at={"gene_0": [8, 9]})
    assert_allclose(means.contrasts(8), own)
    assert_allclose(np.diff(means.table["estimate"]), own["estimate"])
    assert ((means.table["0.975]"] - means.table["estimate"]) / means.table["std err"] > 3.6).all()


def test_a_level_that_was_not_selected_is_not_taken_as_zero():
    data = study()
    data["y"] += (data["arm"] == "B") + 0.4 * (data["arm"] == "C")
    refit = hd.lm("y ~ .", data).fit().refit()
    assert {"arm[T.B]", "arm[T.C]"} & set(refit.selected) == {"arm[T.B]"}
    contrasts = refit.marginal_means("arm").contrasts()
    assert ((contrasts["[0.025"] < [-2, -0.4, 1.6]) & (contrasts["0.975]"] > [-2, -0.4, 1.6])).all()
    assert contrasts.loc["A - C", "p-value"] == 1
    assert contrasts.loc["B - C", "std err"] > refit.bse["arm[T.B]"]
    assert "family-wise over all candidates where they involve one: arm." in repr(contrasts)


def test_an_interaction_with_a_gene_is_taken_at_its_mean():
    data = study(p=100)
    data["y"] += 2 * (data["arm"] == "B") * (data["gene_2"] - 8) - data["lab"]
    refit = hd.lm("y ~ arm * cols('gene_*')", data, unpenalized="arm", independent_rows=True).fit().refit()
    assert "arm[T.B]:gene_2" in refit.selected
    contrast = refit.marginal_means("arm").contrasts("A").loc["B - A"]
    assert contrast["[0.025"] < 1 + 2 * (data["gene_2"].mean() - 8) < contrast["0.975]"]
    assert contrast["std err"] < 0.5


def test_an_interaction_among_the_controls_is_taken_at_its_mean():
    data, cohort = (
        each.assign(y=each["y"] + 2 * (each["arm"] == "B") * each["gene_2"]) for each in (study(), study(1))
    )
    refit = hd.lm("y ~ lab + arm * gene_2 + gene_0 + gene_1", data, unpenalized="arm + gene_2").fit().refit(cohort)
    assert "arm[T.B]:gene_2" in refit.selected
    expected = refit.nominal.contrast({"arm[T.B]": 1, "arm[T.B]:gene_2": cohort["gene_2"].mean()})
    contrast = refit.marginal_means("arm").contrasts("A").iloc[:1]
    assert_allclose(contrast[["estimate", "std err"]], expected[["estimate", "std err"]])


def test_means_on_an_independent_sample():
    cohort = study(seed=1).assign(gene_0=lambda data: data["gene_0"] + 1)
    refit = hd.lm("y ~ .", study(), unpenalized="arm").fit().refit(cohort)
    peer = smf.ols(f"y ~ arm + {' + '.join(refit.selected)}", cohort).fit()
    expected = peer.predict(pd.DataFrame({"arm": list("ABC")} | cohort[refit.selected].mean().to_dict()))
    assert_allclose(refit.marginal_means("arm").table["estimate"], expected)
