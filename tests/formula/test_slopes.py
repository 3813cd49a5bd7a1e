"""Fixed terms in the variable of a random slope are not penalized."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hdstats as hd
from hdstats.design import design_from_arrays
from hdstats.formula import design_from_formula

SPELLINGS = ["time", "poly(time, 2)", "ns(time, 2)", "log1p(time)", "I(time^2)", "C(time)", "scale(time)"]


def free_terms(formula, data):
    design = design_from_formula(formula, data, mixed=True)
    assert design.encoder.penalty_weights is design.penalty_weights
    return {term for term, weight in zip(design.terms, design.penalty_weights, strict=True) if weight == 0}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_any_spelling_on_either_side(trial, spelling):
    for fixed, slope in [(spelling, "time"), ("time", spelling), (spelling, "center(time)")]:
        free = free_terms(f"y ~ {fixed} * cols('gene_*') + I(time * age) + ({slope} | subject)", trial)
        assert free == {"Intercept", fixed.replace("^", " ^ ")}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("time + I(time^2) + age + (1 | subject) + (0 + time | site)", {"time", "I(time ^ 2)"}),
        ("log(age) * poly(time, 2) + (age:time | subject)", {"log(age):poly(time, 2)"}),
        ("age * time + gene_1 + (I(age - time) | subject)", {"age", "time", "age:time"}),
        ("poly(months, 2) * gene_1 + (time | subject)", {"poly(months, 2)"}),
        ("time + months + (time | subject)", {"time"}),
        ("time + months + one + (1 | subject)", set()),
    ],
)
def test_which_terms(trial, formula, expected):
    assert free_terms(f"y ~ {formula}", trial.assign(months=12 * trial["time"] - 18, one=1)) == {"Intercept", *expected}


@pytest.mark.parametrize("store", [np.asarray, np.float32, sparse.csc_array])
def test_a_column_in_other_units(trial, store):
    age = trial["age"].to_numpy()
    others = np.c_[trial["gene_1"], np.ones(48), np.zeros(48), age * trial["gene_2"], age + trial["gene_1"] / 10]
    X = store(np.c_[others, 2000 - age / 7, np.outer(age, np.arange(2, 50))])
    design = design_from_arrays(trial["y"], X, groups=trial["subject"], exog_re=np.c_[np.ones(48), age])
    assert np.flatnonzero(design.penalty_weights == 0).tolist() == [0, 6]


def test_growth_is_not_lost_in_the_random_slope():
    rng = np.random.default_rng(0)
    tree, age = np.repeat(np.arange(14), 6), np.tile([3.0, 5, 10, 15, 20, 25], 14)
    mean = 4 * age - 0.05 * age**2
    data = pd.DataFrame(rng.normal(size=(84, 200))).add_prefix("g")
    data = data.assign(tree=tree, age=age, y=mean + rng.normal(0, 0.1, 14)[tree] * age + rng.normal(0, 0.5, 84))
    fit = hd.lmm("y ~ poly(age, 2) + cols('g*') + (age | tree)", data).fit()
    assert np.abs(fit.predict(data, population=True) - mean).max() < 2
