"""Encoding rows to predict, and independent samples."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hdstats.formula import design_from_formula
from hdstats.likelihoods.glm.response import BinomialCoding


def encode(design, data, names=None, *, random=False, **extras):
    columns = np.array([design.names.index(name) for name in names or design.names])
    return design.encoder.new_rows(data, columns, random=random, **extras)


def test_one_row_is_coded_as_in_training_even_after_pickling(trial):
    formula = (
        "y ~ site * scale(age) + poly(gene_1, 2) + bs(gene_2, df=4) + ns(age, 3) + C(arm, contr.sum)"
        " + I(center(age) * center(age)) + numpy.sin(age * m.pi * rate[0]) + exp10(gene_1)"
        " + offset(np.log(age)) + (center(time) | subject)"
    )
    rate = [0.1]
    context = {"numpy": np, "m": math, "rate": rate, "unused": lambda: None}
    design = design_from_formula(formula, trial, mixed=True, context=context)
    rate[0] = 99
    encoder = pickle.loads(pickle.dumps(design.encoder))
    row = trial.iloc[[17], ::-1].drop(columns="y")
    rows = encoder.new_rows(row, np.arange(len(design.names)), random=True)
    assert_allclose(rows.X, [[1, *design.X[17]]], atol=1e-12)
    assert_allclose(rows.random[0].Z, design.random[0].Z[[17]])
    assert (rows.offset, rows.random[0].codes, list(rows.index)) == (design.offset[17], 4, [17])


def test_the_encoder_does_not_grow_with_the_rows(trial):
    def size(data):
        design = design_from_formula("y ~ . + scale(age)", data, weights=data["age"] + 1, context={"d": data})
        return len(pickle.dumps(design.encoder))

    assert size(pd.concat([trial] * 50)) < size(trial) + 100


def test_only_the_requested_columns_are_read(trial):
    design = design_from_formula("y ~ site * age + gene_1 + (time | subject)", trial, mixed=True)
    rows = encode(design, {"site": "west", "age": 30, "gene_1": "?"}, ["site[T.west]:age", "Intercept"])
    assert_array_equal(rows.X, [[30, 1]])
    assert (rows.random, rows.offset) == ((), None)
    with pytest.raises(ValueError, match="no column 'age'"):
        encode(design, {"site": ["west"]}, ["age"])


def test_a_gap_is_nan_in_the_entries_that_depend_on_it(trial):
    design = design_from_formula("y ~ arm + I(age > 50) + time + poly(gene_1, 2)", trial)
    new = {"arm": [None, "drug"], "age": [60, np.nan], "time": [1, 2], "gene_1": [None, None]}
    assert_array_equal(encode(design, new).X, [[1, np.nan, 1, 1] + [np.nan] * 2, [1, 0, np.nan, 2] + [np.nan] * 2])


def test_a_series_is_one_row(trial):
    design = design_from_formula("y ~ site * log(age) + time", trial)
    assert_allclose(encode(design, trial.loc[7]).X, [[1, *design.X[7]]])


def test_no_rows(trial):
    design = design_from_formula("y ~ arm * scale(age) + (time | subject)", trial, mixed=True)
    rows = encode(design, trial[:0], random=True)
    assert (rows.X.shape, rows.random[0].Z.shape, rows.random[0].codes.shape) == ((0, 4), (0, 2), (0,))


@pytest.mark.parametrize(
    ("term", "new", "message"),
    [
        ("site", {"site": ["east"]}, "'site' has 'east', but is a factor with the levels 'north'"),
        ("site", {"site": [1.5]}, "'site' has 1.5, but is a factor"),
        ("site", {"site": ["West"]}, "'West' where the model was fitted with 'west'"),
        ("C(time)", {"time": [7]}, "has 7, but is a factor"),
        ("I(site == 'west')", {"site": [1]}, "'site' holds numbers"),
        ("age", {"age": ["old"]}, "'age' must be numeric.*in the fit"),
        ("I(age == 3)", {"age": ["old"]}, "'age' must be numeric"),
        ("age", {"age": [np.inf]}, "'age' holds inf"),
        ("log(age)", {"age": [0]}, "gives -inf"),
        ("bs(age, df=4, extrapolation='raise')", {"age": [200]}, "Cannot compute.*extrapolation"),
    ],
)
def test_values_that_do_not_fit_the_training_coding(trial, term, new, message):
    with pytest.raises(ValueError, match=message):
        encode(design_from_formula(f"y ~ {term}", trial), new)


def test_subjects(trial):
    design = design_from_formula("y ~ (1 | subject)", trial, mixed=True)
    for labels in ([3.0, 99.0, np.nan], pd.Categorical([3, 99, None]), pd.array([3, 99, None])):
        assert list(encode(design, {"subject": labels}, random=True).random[0].codes) == [3, -1, -2]
    with pytest.raises(ValueError, match="'3' where the model was fitted with 3"):
        encode(design, {"subject": ["3"]}, random=True)
    with pytest.raises(ValueError, match=r"grouping column 'subject'.*population=True"):
        encode(design, {"age": [1]}, random=True)


def test_offsets_of_new_rows(trial):
    new = {"time": [1], "age": [20.0], "gene_1": [0.5]}
    design = design_from_formula("y ~ time + offset(gene_1)", trial, exposure="age")
    assert_allclose(encode(design, new).offset, 0.5 + np.log(20))
    assert_allclose(encode(design, new, exposure=[3]).offset, 0.5 + np.log(3))
    with pytest.raises(ValueError, match="fitted without offset="):
        encode(design, new, offset=[1])
    with pytest.raises(TypeError, match="groups= does not apply"):
        encode(design, new, groups=[1])
    with pytest.raises(ValueError, match="Pass offset="):
        encode(design_from_formula("y ~ time", trial, offset=np.ones(48)), new)


def test_an_independent_sample_has_the_training_coding_and_its_own_subjects(trial):
    formula = "y ~ site + scale(age) + gene_1 + gene_2 + (time | subject)"
    design = design_from_formula(formula, trial, mixed=True, weights="age", missing="drop", unpenalized="site")
    cohort = trial[trial["site"] != "north"].drop(columns="gene_1").assign(subject=lambda d: d["subject"] + 100)
    cohort.loc[4, "gene_2"] = np.nan
    sample = design.encoder.new_design(cohort, np.array([0, 2, 3, 5]))
    assert sample.names == ("Intercept", "site[T.west]", "scale(age)", "gene_2")
    assert sample.terms == ("Intercept", "site", "scale(age)", "gene_2")
    assert_array_equal(sample.penalty_weights, [0, 0, 1, 1])
    assert sample.dropped == {"missing values": 1}
    assert_allclose(sample.X, design.X[sample.index][:, [1, 2, 4]])
    assert_array_equal(sample.weights, design.weights[sample.index])
    rows = sample.encoder.new_rows(cohort.loc[[8]], np.array([3]), random=True)
    assert (rows.X[0, 0], sample.random[0].levels[rows.random[0].codes[0]]) == (trial.loc[8, "gene_2"], 102)


def test_an_independent_sample_keeps_the_classes_and_the_missing_policy(trial):
    trial["arm"] = pd.Categorical(trial["arm"], categories=["placebo", "drug"])
    design = design_from_formula("arm ~ age", trial, coding=BinomialCoding())
    cohort = trial.astype({"arm": str})
    assert_array_equal(design.encoder.new_design(cohort, np.arange(2)).y, cohort["arm"] == "drug")
    with pytest.raises(ValueError, match=r"has 'sham'.*classes 'placebo', 'drug'"):
        design.encoder.new_design(cohort.replace("placebo", "sham"), np.arange(2))
    with pytest.raises(ValueError, match="missing values"):
        design.encoder.new_design(cohort.assign(age=cohort["age"].shift()), np.arange(2))
