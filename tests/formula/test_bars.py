"""Random effects in lme4's notation."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hdstats.formula import design_from_formula


@pytest.mark.parametrize(
    ("bars", "names", "blocks"),
    [
        ("(1|subject)", ["Intercept"], [[0]]),
        ("(time | subject)", ["Intercept", "time"], [[0, 1]]),
        ("(1 + time||subject)", ["Intercept", "time"], [[0], [1]]),
        ("(0 + time | subject)", ["time"], [[0]]),
        ("(time - 1 | subject)", ["time"], [[0]]),
        ("(1 | subject) + (0 + time + age | subject)", ["Intercept", "time", "age"], [[0], [1, 2]]),
        ("(site || subject)", ["Intercept", "site[T.south]", "site[T.west]"], [[0], [1], [2]]),
        ("(0 + arm | subject)", ["arm[drug]", "arm[placebo]"], [[0, 1]]),
    ],
)
def test_effects_and_blocks(trial, bars, names, blocks):
    design = design_from_formula(f"y ~ {bars} + gene_1", trial, mixed=True)
    assert design.names == ("Intercept", "gene_1")
    assert design.random[0].names == tuple(names)
    assert design.random[0].blocks == tuple(map(tuple, blocks))


def test_values_and_subjects(trial):
    random = design_from_formula("y ~ (log(age) | subject)", trial[::-1], mixed=True).random[0]
    assert random.factor == "subject"
    assert_array_equal(random.Z, np.c_[np.ones(48), np.log(trial["age"])][::-1])
    assert_array_equal(random.levels[random.codes], trial["subject"][::-1])


def test_an_interaction_is_one_grouping_factor(trial):
    design = design_from_formula("y ~ (1 | site:arm) + (0 + time | arm:site)", trial, mixed=True)
    assert design.random[0].factor == "site:arm"
    assert list(design.random[0].levels[design.random[0].codes]) == list(trial["site"] + ":" + trial["arm"])
    new = {"site": ["west", "east"], "arm": ["drug", "drug"], "time": [0, 0]}
    codes = design.encoder.new_rows(new, np.arange(1), random=True).random[0].codes
    assert list(codes) == [design.random[0].levels.get_loc("west:drug"), -1]


def test_a_term_with_a_random_slope_is_not_penalized(trial):
    formula = "y ~ time * age + gene_1 + (time + age:time | subject)"
    design = design_from_formula(formula, trial, mixed=True, penalty_weights={"time": 4, "age": 2})
    assert dict(zip(design.names, design.penalty_weights, strict=True)) == (
        {"Intercept": 0, "time": 0, "age": 2, "gene_1": 1, "time:age": 0}
    )


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("age", r"needs a random effect.*\(1 \| subject\)"),
        ("(1 | subjet)", "Did you mean 'subject'"),
        ("(1 | 1)", "must name the grouping column"),
        ("(0 | subject)", "no random effect"),
        ("(1 | one)", r"single subject \(1\)"),
        ("(I(0 * time) | subject)", "zero in every row"),
        ("(one | subject)", "'one' is collinear with 'Intercept'"),
        ("(time + I(3 * time + 1) | subject)", "collinear"),
        ("(1 | subject) + (time | subject)", r"collinear.*\(0 \+ x \| g\)"),
        ("(1 | subject) + age:(1 | subject)", "on its own"),
    ],
)
def test_bad_bars(trial, terms, message):
    with pytest.raises(ValueError, match=message):
        design_from_formula(f"y ~ {terms}", trial.assign(one=1), mixed=True)


def test_a_slope_far_from_zero_is_not_collinear(trial):
    design = design_from_formula("y ~ (I(time + 1e9) | subject)", trial, mixed=True)
    assert design.random[0].Z.shape == (48, 2)


def test_bars_need_a_mixed_model(trial):
    with pytest.raises(ValueError, match=r"hd\.lmm"):
        design_from_formula("y ~ age + (1 | subject)", trial)
