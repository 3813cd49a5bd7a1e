"""Formulas as R users write them give lme4's fits."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hdstats as hd
from hdstats.formula import design_from_formula

R = json.loads((Path(__file__).parents[1] / "reference" / "formulas.json").read_text())
DATA = pd.DataFrame(R["data"])


@pytest.mark.parametrize("expected", R["normal"], ids=lambda fit: fit["formula"])
def test_linear_models(expected):
    fit = hd.lmm(expected["formula"], DATA, penalty=None, reml=False).fit()
    assert_allclose(fit.llf, expected["llf"], atol=1e-4)
    if "params" in expected:  # R orders an interaction's columns in another way
        assert_allclose(np.sort(fit.params), np.sort(expected["params"]), atol=1e-3)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(DATA[16:17]), fit.fittedvalues[16:17])


@pytest.mark.parametrize(("case", "weights"), [("threshold", None), ("proportion", "size")])
def test_binomial_responses(case, weights):
    fit = hd.glmm(R[case]["formula"], DATA, penalty=None, weights=weights, overdispersion=False, quadrature=1).fit()
    assert_allclose(fit.params, R[case]["params"], rtol=2e-3, atol=1e-3)


def test_nesting_in_a_bar():
    design = design_from_formula("yield ~ (1 | task %in% id)", DATA, mixed=True)
    assert [(random.factor, len(random.levels)) for random in design.random] == [("task:id", 36)]


def test_terms_keep_their_spelling_and_are_found_by_it():
    formula = "log(yield) ~ as.factor(time) + dummy(site, 'west') + I(x > 2 & x < 4 | x == 1) + ."
    design = design_from_formula(formula, DATA[["yield", "time", "site", "x"]], unpenalized="time")
    assert design.response.name == "log(yield)"
    assert design.names[5:] == (
        "as.factor(time)[T.5]",
        "dummy(site, 'west')[west]",
        "I((x > 2) & (x < 4) | (x == 1))",
        "site[T.south]",
        "site[T.west]",
        "x",
    )
    assert_array_equal(design.penalty_weights, [0] * 6 + [1] * 5)


def test_python_keeps_its_own_operators():
    terms = "site.str[0:1] + time.map(lambda t: t and 2 or 0) + I((time & 1) == 1) + I(time != 2)"
    X = design_from_formula(f"x ~ {terms}", DATA).X
    time, site = DATA["time"], DATA["site"]
    assert_array_equal(X, np.c_[site == "south", site == "west", 2 * (time > 0), time % 2, time != 2])


def test_as_numeric_counts_a_factors_levels_and_reads_numbers_in_text():
    data = {"y": [1, 2, 3], "f": pd.Categorical([30, 10, 30], [30, 20, 10]), "g": list("cab"), "t": ["2.5", "10", "3"]}
    design = design_from_formula("y ~ as.numeric(f) + as.numeric(g) + as.numeric(t)", data)
    assert_array_equal(design.X, [[1, 3, 2.5], [3, 1, 10], [1, 2, 3]])
    row = design.encoder.new_rows({"f": 10, "g": "c", "t": "7"}, np.arange(4), random=False)
    assert_array_equal(row.X, [[1, 3, 3, 7]])
    with pytest.raises(ValueError, match=r"as\.numeric\(g\).*has 'd'"):
        design.encoder.new_rows({"f": 10, "g": "d", "t": "7"}, np.arange(4), random=False)
    with pytest.raises(ValueError, match="'t' looks numeric but holds text: '<3'"):
        design_from_formula("y ~ as.numeric(t)", data | {"t": ["2.5", "10", "<3"]})


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("relevel(site, 'east')", "'east' is not among the levels 'north'"),
        ("relevel(time, 0)", "counts the levels from 1 to 6.*ref='0'"),
        ("dummy(site, 'east')", "not among the levels"),
        ("factor(site, labels = c('a', 'b'))", "2 labels for the levels"),
        ("bs(x, knots = c(2, 9))", "inside the data's range"),
        ("ns(0 * x, 2)", "values that vary"),
        ("cut(x, c(2, 3, 4))", "gives nan"),
        ("I(T * 2)", "'T' is not a column"),
        ("1 | id + time", "needs parentheses"),
    ],
)
def test_refusals(terms, message):
    with pytest.raises(ValueError, match=message):
        design_from_formula(f"yield ~ {terms}", DATA)


def test_combinations_are_not_merged_by_their_labels():
    with pytest.raises(ValueError, match="another sep="):
        design_from_formula("y ~ interaction(a, b)", {"y": [1, 2], "a": ["1.1", "1"], "b": ["1", "1.1"]})


def test_an_intercept_beside_independent_effects_of_every_level():
    fit = hd.lmm("yield ~ time + (1 | id) + (0 + task || id)", DATA, penalty=None, reml=False).fit()
    assert_allclose(fit.llf, R["by_task"]["llf"], atol=1e-4)
    assert_allclose(fit.params, R["by_task"]["params"], atol=1e-3)
    with pytest.raises(ValueError, match="cannot be told apart"):  # correlated, they can imitate the intercept
        hd.lmm("yield ~ time + (1 | id) + (0 + task | id)", DATA)
