"""What a formula means, where formulaic alone would get it wrong or has no spelling."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hdstats.formula import design_from_formula


def names(formula, data, **options):
    return list(design_from_formula(formula, data, **options).names)


def test_sweeps_leave_out_every_column_with_a_role(trial):
    data = trial[["y", "subject", "time", "age"]].assign(w=1.0, f=2, o=0.5, e=3.0, days=7.0)
    roles = {"weights": "w", "freq_weights": data["f"], "offset": "o", "exposure": "e"}
    for sweep in (".", "cols('*')"):
        formula = f"scale(y) ~ {sweep} + offset(log(days)) + (time | subject)"
        assert names(formula, data, mixed=True, **roles) == ["Intercept", "time", "age"]


def test_a_series_that_only_shares_a_columns_name_leaves_it_in(trial):
    assert names("y ~ .", trial[["y", "age"]], weights=1 / trial["age"]) == ["Intercept", "age"]


@pytest.mark.parametrize("formula", ["y ~ C(g) + .", "y ~ . + C(g)", "y ~ . - g + C(g)"])
def test_a_declared_factor_is_coded_once(formula):
    data = {"y": [1, 2, 3, 4], "g": [1, 2, 1, 2], "x": [0, 1, 5, 2]}
    assert sorted(names(formula, data)) == ["C(g)[T.2]", "Intercept", "x"]
    assert names("y ~ factor(g) * .", data) == ["Intercept", "factor(g)[T.2]", "x", "factor(g)[T.2]:x"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ . - agee", "'agee' is not a column.*Did you mean 'age'"),
        ("y ~ . - log(agee)", "Did you mean 'age'"),
        ("y ~ cols('gen_*')", r"cols\('gen_\*'\) matches no column.*gene_"),
        ("y ~ cols(gene)", "patterns in quotes"),
        ("y ~ scale(cols('gene_*'))", r"cols\(\) cannot be used inside"),
        ("y ~ age + 1 | subject", "needs parentheses"),
        ("y + age ~ time", r"one column or expression.*I\(y \+ z\)"),
        ("1 ~ time", "one column or expression"),
        ("my y ~ time", "backticks"),
        ("age + time", "no response"),
        ("~ age", "no response"),
        ("y ~", "expected a term but found the end"),
        ("y ~ age +", "expected a term"),
        ("y ~ age time", "expected an operator.*'time'"),
        ("y ~ age ~ time", "found '~'"),
        ("y ~ (age", r"expected '\)'"),
        ("y ~ log(age", "never closed"),
        ("y ~ log(age +)", r"Cannot read 'log\(age \+\)'"),
        ("y ~ age > 50", r"unexpected '>'.*I\(\)"),
        ("y ~ 2:age", r"I\(2 \* x\)"),
        ("y ~ age^0.5", "positive whole number"),
        ("y ~ lgo(age)", "'lgo', which is not a known function.*'log'"),
        ("y ~ poly(age, 'two')", 'Cannot compute "poly'),
        ("y ~ C(arm, contr.treatment('none'))", "Cannot code.*'drug', 'placebo'"),
        ("y ~ C(site, levels=['north', 'south'])", "has 'west'"),
        ("y ~ age.mean()", "one value for each of the 48 rows"),
        ("y ~ time:offset(age)", "on its own"),
        ("y ~ y + age", "'y' is also a predictor"),
        ("arm ~ age", "'arm' must be numeric.*binomial"),
        ("cbind(time, time) ~ age", "has 2 columns"),
        ("y ~ poly(time, 4)", "less than the number of distinct values, 4"),
        ("y ~ offset(poly(age, 2))", "gives 2 columns where the model needs 1"),
        ("y ~ C(site, levels=3)", r"Cannot compute 'C\(site"),
        ("y ~ ns(time, 9)", "knots.*use fewer"),
    ],
)
def test_bad_formulas(trial, formula, message):
    with pytest.raises(ValueError, match=message) as caught:
        design_from_formula(formula, trial)
    assert "formulaic" not in type(caught.value).__module__


def test_swapped_arguments(trial):
    with pytest.raises(TypeError, match="formula must be text"):
        design_from_formula(trial, "y ~ age")
    with pytest.raises(TypeError, match="data must be a data frame"):
        design_from_formula("y ~ age", "trial.csv")


def test_caret_is_a_power_with_the_precedence_of_one(trial):
    design = design_from_formula("y ~ I(time^2) + I(2*time^2 + 1) + I(time^(1/2)) + sqrt(age)", trial)
    time = trial["time"]
    assert_allclose(design.X, np.c_[time**2, 2 * time**2 + 1, np.sqrt(time), np.sqrt(trial["age"])])
    assert design.names[1:4] == ("I(time ^ 2)", "I(2 * time ^ 2 + 1)", "I(time ^ (1 / 2))")


def test_arithmetic_is_in_float64():
    small = np.array([100, 120, 3], dtype=np.int8)
    flags = np.array([True, True, False])
    data = {"y": [1, 2, 3], "a": small, "b": small, "p": flags, "q": flags}
    design = design_from_formula("y ~ I(a * b) + I(a^-1) + I(p + q) + I(p & ~q) + a:b", data)
    assert_allclose(design.X[0], [10_000, 0.01, 2, 0, 10_000])


def test_a_product_that_overflows_is_refused():
    with pytest.raises(ValueError, match="product of 'a', 'b' is too large"):
        design_from_formula("y ~ a:b", {"y": [1, 2], "a": [1e200, 1], "b": [1e200, 1]})


def test_offsets_add_up_and_are_not_predictors(trial):
    formula = "y ~ time + offset(log(age)) + offset(gene_1)"
    design = design_from_formula(formula, trial, offset="gene_2", exposure=np.full(48, 2.0))
    assert design.names == ("Intercept", "time")
    assert_allclose(design.offset, np.log(2 * trial["age"]) + trial["gene_1"] + trial["gene_2"])


def test_ns_spans_the_natural_splines_with_knots_at_quantiles(trial):
    design = design_from_formula("y ~ ns(age, df=4)", trial)
    knots = list(trial["age"].quantile([0.25, 0.5, 0.75]))
    reference = formulaic.model_matrix(f"0 + cr(age, knots={knots})", trial)
    beyond = pd.DataFrame({"age": [0.0, 50.0, 120.0]})
    mapping = np.linalg.lstsq(np.c_[np.ones(48), design.X], reference.to_numpy())[0]
    predicted = design.encoder.new_rows(beyond, np.arange(5), random=False).X @ mapping
    assert_allclose(predicted, reference.model_spec.get_model_matrix(beyond), atol=1e-9)


AWKWARD = ["1", "C", "class", "HLA-H", 7, "log(x)", "a:b", "np", "my gene", ".", "it's (odd", "Sepal.Length"]


def test_awkward_names_work_through_sweeps_and_backticks():
    values = np.random.default_rng(0).uniform(1, 2, (6, len(AWKWARD)))
    data = pd.DataFrame(values, columns=AWKWARD).assign(y=np.arange(6))
    for terms in (".", "cols('*')", " + ".join(f"`{name}`" for name in AWKWARD)):
        design = design_from_formula(f"y ~ {terms}", data)
        assert design.names[1:] == tuple(map(str, AWKWARD))
        assert_array_equal(design.X, values)
    logs = " + ".join(f"np.log(`{name}`)" for name in AWKWARD)
    assert_allclose(design_from_formula(f"y ~ {logs}", data).X, np.log(values))
    assert_allclose(design_from_formula("y ~ log(Sepal.Length)", data).X, np.log(values[:, -1:]))
    assert len(names("y ~ C(C)", data)) == 6
    with pytest.raises(ValueError, match="write `HLA-H`"):
        design_from_formula("y ~ HLA-H", data)


def test_ambiguous_names_are_refused_only_where_used():
    data = pd.DataFrame(np.eye(4), columns=["y", "x", "d", "d"])
    assert names("y ~ x", data) == ["Intercept", "x"]
    with pytest.raises(ValueError, match="several columns named 'd'"):
        design_from_formula("y ~ .", data)
    data = {"y": [1, 2], "Intercept": [3, 4]}
    with pytest.raises(ValueError, match="would be named 'Intercept'"):
        design_from_formula("y ~ .", data)
    design = design_from_formula("y ~ 0 + .", data)
    assert not design.intercept
    assert_array_equal(design.X, [[3], [4]])


def test_names_and_cells_are_never_evaluated():
    calls = []
    data = {"y": [1, 2, 3], "record(1)": [1, 0, 2], "g": ["record(2)", "{0.real}", "record(2)"]}
    design = design_from_formula("y ~ .^2", data, unpenalized="record(1)", context={"record": calls.append})
    design.encoder.new_rows(data, np.arange(4), random=False)
    assert design.names[1:3] == ("record(1)", "g[T.{0.real}]")
    assert not calls


def test_context_supplies_functions_and_values_but_columns_win(trial):
    context = {"double": lambda x: 2 * x, "cutoff": 50, "age": np.zeros(48), "scale": 3, "C": None}
    design = design_from_formula("y ~ double(age) + I(age > cutoff) + scale(age)", trial, context=context)
    age = trial["age"]
    assert_allclose(design.X, np.c_[2 * age, age > 50, (age - age.mean()) / age.std()])


def test_a_vector_from_the_context_follows_the_rows(trial):
    trial.loc[0, "y"] = np.nan
    context = {"dose": trial["age"][::-1], "other": trial, "short": [1, 2]}
    design = design_from_formula("y ~ dose + log(dose)", trial, context=context)
    assert_allclose(design.X, np.c_[trial["age"], np.log(trial["age"])][1:])
    with pytest.raises(ValueError, match="no column 'dose'"):
        design.encoder.new_rows(trial, np.arange(3), random=False)
    with pytest.raises(ValueError, match="'other' in the formula is a table"):
        design_from_formula("y ~ other['age']", trial, context=context)
    with pytest.raises(ValueError, match="does not have 48 rows"):
        design_from_formula("y ~ short", trial, context=context)


def test_terms_label_each_coefficient(trial):
    design = design_from_formula("y ~ site * time", trial)
    assert design.terms == ("Intercept", "site", "site", "time", "site:time", "site:time")


@pytest.mark.parametrize(
    ("unpenalized", "expected"),
    [
        ("time * arm", ["arm[T.placebo]", "time", "arm[T.placebo]:time"]),
        ("time:arm", ["arm[T.placebo]:time"]),
        ("cols('gene_*')", ["gene_1"]),
        ("site + I(age**2)", ["C(site)[T.south]", "C(site)[T.west]", "I(age ^ 2)"]),
        (["C(site)[T.west]", "time:arm"], ["C(site)[T.west]", "arm[T.placebo]:time"]),
        ([], []),
    ],
)
def test_unpenalized(trial, unpenalized, expected):
    design = design_from_formula("y ~ arm * time + C(site) + I(age^2) + gene_1", trial, unpenalized=unpenalized)
    free = {name for name, weight in zip(design.names, design.penalty_weights, strict=True) if weight == 0}
    assert free == {"Intercept", *expected}


def test_unpenalized_must_be_in_the_model(trial):
    with pytest.raises(ValueError, match=r"unpenalized names 'tme'.*Did you mean 'time'"):
        design_from_formula("y ~ arm + time", trial, unpenalized="arm + tme")
    with pytest.raises(ValueError, match="unpenalized names 'arm:time'"):
        design_from_formula("y ~ arm + time", trial, unpenalized="arm * time")
    with pytest.raises(ValueError, match="unpenalized names 'point'"):
        design_from_formula("y ~ arm + time", trial, unpenalized=["time-point"])
    with pytest.raises(ValueError, match=r"not a name in the model. Did you mean 'arm\[T.placebo\]'"):
        design_from_formula("y ~ arm + time", trial, unpenalized=["arm[T.pla cebo]"])
    with pytest.raises(TypeError, match="fragment or names, not 0"):
        design_from_formula("y ~ arm + time", trial, unpenalized=[0])


def test_a_weight_for_a_level_overrides_its_terms(trial):
    weights = {"site[T.west]": 5, "site": 2, "time:age": 3}
    design = design_from_formula("y ~ site + age:time + gene_1", trial, penalty_weights=weights)
    assert_array_equal(design.penalty_weights, [0, 2, 5, 1, 3])
