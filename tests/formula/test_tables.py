"""Tables as people save them."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hdstats.formula import design_from_formula
from hdstats.likelihoods.glm.response import BinomialCoding

MIXED = "y ~ arm * C(time) + scale(age) + cols('gene_*') + (time | subject)"


def assert_same_design(actual, expected, order=slice(None)):
    assert actual.names == expected.names
    assert_allclose(actual.X, expected.X[order], atol=1e-12)
    assert_allclose(actual.y, expected.y[order])
    assert_array_equal(actual.random[0].Z, expected.random[0].Z[order])
    assert_array_equal(actual.random[0].codes, expected.random[0].codes[order])


@pytest.mark.parametrize(
    "convert",
    [
        lambda data: data.convert_dtypes(),
        lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
        lambda data: data.astype(object),
        lambda data: data.astype({"arm": "category", "subject": "category", "time": np.int8}),
        lambda data: data.assign(age=[Decimal(age) for age in data["age"]]),
        lambda data: data.assign(subject=[f"S{number:02}" for number in data["subject"]]),
        lambda data: data.to_dict("list"),
        lambda data: data.set_axis(pd.MultiIndex.from_frame(data[["subject", "time"]])),
        pl.from_pandas,
        pa.Table.from_pandas,
    ],
)
def test_storage_does_not_matter(trial, convert):
    design = design_from_formula(MIXED, convert(trial), mixed=True)
    assert_same_design(design, design_from_formula(MIXED, trial, mixed=True))
    rows = design.encoder.new_rows(convert(trial), np.arange(1, len(design.names)), random=True)
    assert_array_equal(rows.X, design.X)
    assert_array_equal(rows.random[0].codes, design.random[0].codes)


def test_row_order_does_not_matter(trial):
    order = np.random.default_rng(0).permutation(48)
    design = design_from_formula(MIXED, trial.iloc[order], mixed=True)
    assert_same_design(design, design_from_formula(MIXED, trial, mixed=True), order)
    assert_array_equal(design.index, order)


def test_blank_rows_are_dropped_and_counted(trial):
    lines = trial.to_csv(index=False).splitlines()
    saved = "\n".join([*lines[:9], ",,,,,,,", *lines[9:], ",,, , ,,,", ",3,1,drug,west,50,,"])
    design = design_from_formula(MIXED, pd.read_csv(io.StringIO(saved)), mixed=True)
    assert_same_design(design, design_from_formula(MIXED, trial, mixed=True))
    assert design.dropped == {"blank": 2, "no response": 1}
    assert design.random[0].levels.dtype == np.int64


def test_the_users_table_is_untouched_and_unshared(trial):
    trial.loc[3, "age"] = np.nan
    before = trial.copy()
    design = design_from_formula("y ~ gene_1", trial, offset="gene_2")
    design_from_formula(MIXED, trial, mixed=True, missing="drop")
    for array in (design.X, design.y, design.offset):
        array[:] = 0
    pd.testing.assert_frame_equal(trial, before)


@pytest.mark.parametrize("term", ["scale(age)", "I(age > 50)", "offset(age)", "time:age"])
def test_gaps_are_settled_on_the_raw_columns(trial, term):
    trial.loc[5, "age"] = np.nan
    with pytest.raises(ValueError, match=r"1 of 48 rows have missing values: 'age' \(1\).*missing=\"drop\""):
        design_from_formula(f"y ~ {term}", trial)
    design = design_from_formula(f"y ~ {term}", trial, missing="drop")
    assert design.dropped == {"missing values": 1}
    assert_array_equal(design.X, design_from_formula(f"y ~ {term}", trial.drop(index=5)).X)


def test_gaps_are_counted_by_column_and_only_where_they_matter(trial):
    trial.loc[[0, 1, 2], "arm"] = None
    trial.loc[[2, 3], "subject"] = np.nan
    trial.loc[0, "y"] = trial.loc[9, "gene_1"] = np.nan
    with pytest.raises(ValueError, match=r"3 of 47 rows have missing values: 'arm' \(2\), 'subject' \(2\)\."):
        design_from_formula("y ~ arm + (1 | subject)", trial, mixed=True)


@pytest.mark.parametrize(
    "frame", [pl.DataFrame, pa.table, lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_nan_and_null_are_both_missing(frame):
    data = frame({"y": [1.0, 2.0, 3.0, 4.0], "x": [1.0, np.nan, None, 5.0]})
    assert_array_equal(design_from_formula("y ~ x", data, missing="drop").X, [[1], [5]])


def test_duplicate_index_labels_lose_no_extra_rows():
    data = pd.DataFrame({"y": [1, 2, 3, 4], "x": [np.nan, 1, 2, 3], "g": list("abab")}, index=[7, 7, 8, 8])
    design = design_from_formula("y ~ x + C(g)", data, missing="drop")
    assert list(design.index) == [7, 8, 8]
    assert_array_equal(design.X, [[1, 1], [2, 0], [3, 1]])


def test_a_series_of_weights_is_aligned_by_index(trial):
    assert_array_equal(design_from_formula("y ~ time", trial, weights=trial["age"][::-1]).weights, trial["age"])


def test_levels_come_from_the_rows_that_are_kept(trial):
    trial["site"] = pd.Categorical(trial["site"], categories=["unused", "west", "south", "north"])
    design = design_from_formula("y ~ site", trial, weights=trial["site"] != "west")
    assert design.names == ("Intercept", "site[T.north]")
    assert design.dropped == {"zero weight": 16}


def test_a_one_level_factor_is_reported_and_a_constant_column_kept(trial):
    design = design_from_formula("y ~ arm + dose", trial.assign(arm="drug", dose=5), unpenalized="arm")
    assert design.names == ("Intercept", "dose")
    assert design.notes == ("The factor 'arm' has only one level ('drug'), so it has no effect to estimate.",)


@pytest.mark.parametrize("cell", ["1,5", "<0.5", "n/a", ".", "pending"])
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ x", "y ~ log(x)", "y ~ I(x == 2)", "x ~ y"])
def test_numbers_as_text_are_refused_with_the_cell(formula, cell):
    data = {"y": [1, 2, 3, 4], "x": [" 3.1", "2", cell, "2"]}
    with pytest.raises(ValueError, match=f"'x' looks numeric but holds text: '{cell}'"):
        design_from_formula(formula, data)


def test_many_numbers_with_units_are_not_a_factor():
    with pytest.raises(ValueError, match=r"'x' looks numeric but holds text: '0\.5 mg/dl'"):
        design_from_formula("y ~ x", {"y": np.arange(30), "x": [f"{k}.5 mg/dl" for k in range(30)]})


def test_text_that_is_all_numbers_needs_a_decision():
    data = {"y": [1, 2, 3, 4], "x": [" 3.1", "2", "2", " 3.1"]}
    with pytest.raises(ValueError, match=r"' 3.1', '2'.*C\(x\)"):
        design_from_formula("y ~ x", data)
    assert design_from_formula("y ~ C(x)", data).names == ("Intercept", "C(x)[T.2]")
    assert_array_equal(design_from_formula("y ~ x.astype(float)", data).X[:, 0], [3.1, 2, 2, 3.1])


@pytest.mark.parametrize(
    "levels", [["<65", ">=65"], ["18-29", "30-44"], ["1st", "2nd"], ["0", "some"], ["1 mg", "5 mg"]]
)
def test_class_names_with_digits_are_a_factor(levels):
    design = design_from_formula("y ~ x", {"y": [1, 2, 3, 4], "x": levels * 2})
    assert design.names[1] == f"x[T.{levels[1]}]"


@pytest.mark.parametrize(
    "levels",
    [
        ["0", "1", "2", "3+"],
        ["0", "1", "3+"],
        ["0", "1", "2", ">=3"],
        ["1", "2", "3", "4 or more"],
        ["0", "1", "2", "3-5", "6+"],
        ["1", "2", "3a", "3b", "4"],
    ],
)
def test_a_scale_with_pooled_or_split_classes_is_a_factor(levels):
    design = design_from_formula("y ~ .", {"y": np.sin(np.arange(20 * len(levels))), "x": levels * 20})
    assert design.names[1:] == tuple(f"x[T.{level}]" for level in levels[1:])
    assert_array_equal(design.X, np.tile(np.eye(len(levels))[:, 1:], (20, 1)))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["<1", "1", "2", "3"], "looks numeric"),
        (["34", "51", "67", "90+"], "looks numeric"),
        ([*map(str, range(70, 90)), "90+"], "looks numeric"),
        (["0", "1", "2", "3+", "-"], "'-', which looks like a missing value"),
    ],
)
def test_measurements_cut_off_at_a_limit_are_not_a_scale(values, message):
    with pytest.raises(ValueError, match=message):
        design_from_formula("y ~ x", {"y": np.sin(np.arange(3 * len(values))), "x": values * 3})


@pytest.mark.parametrize("variant", ["aa", "AA "])
@pytest.mark.parametrize("formula", ["y ~ {}", "y ~ (1 | {})"])
def test_variant_spellings_need_a_decision(formula, variant):
    data = pd.DataFrame({"y": np.arange(6), "g": ["AA", variant, "BB"] * 2})
    mixed = "|" in formula
    with pytest.raises(ValueError, match=rf"'g' has both 'AA' and '{variant}'.*C\(g\) or a categorical"):
        design_from_formula(formula.format("g"), data, mixed=mixed)
    for term, table in [("C(g)", data), ("g", data.astype({"g": "category"}))]:
        design = design_from_formula(formula.format(term), table, mixed=mixed)
        assert len(design.random[0].levels if mixed else design.names) == 3


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        ([f"P{number}" for number in range(48)], "an identifier"),
        ([f"P{number // 2}" for number in range(48)], "an identifier"),
        (pd.date_range("2020-01-01", periods=48), "dates"),
        (pd.date_range("2020-01-01", periods=48).date, "dates"),
        (["2020-01-05", "2020-02-07"] * 24, "dates"),
    ],
)
def test_identifiers_and_dates_are_not_swept_in(trial, column, kind):
    with pytest.raises(ValueError, match=rf"'id' (looks like|holds) {kind}.*`\. - id`"):
        design_from_formula("y ~ .", trial.assign(id=column))
    assert design_from_formula("y ~ . - id", trial.assign(id=column)).names == (
        design_from_formula("y ~ .", trial).names
    )


def test_a_factor_with_many_levels_may_be_named(trial):
    data = trial[["y"]].assign(id=[f"P{number // 2}" for number in range(48)])
    assert len(design_from_formula("y ~ . + id", data).names) == 24


def test_dates_can_be_turned_into_numbers():
    data = {
        "y": [1, 2],
        "start": pd.to_datetime(["2020-01-01"] * 2),
        "end": pd.date_range("2020-01-03", periods=2),
    }
    assert_array_equal(design_from_formula("y ~ I((end - start).dt.days)", data).X, [[2], [3]])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ .", "'gene_1' holds inf in row 4"),
        ("y ~ scale(gene_1)", "'gene_1' holds inf in row 4"),
        ("gene_1 ~ time", "'gene_1' gives inf in 1 of 48 rows, first in row 4"),
        ("y ~ log(time)", r"'log\(time\)' gives -inf in 12 of 48 rows, first in row 0, where time = 0"),
        ("log(time) ~ age", r"'log\(time\)' gives -inf"),
        ("y ~ sqrt(time - 1)", "gives nan"),
        ("y ~ age + offset(log(time))", "gives -inf"),
    ],
)
def test_values_that_are_not_finite(trial, formula, message):
    trial.loc[4, "gene_1"] = np.inf
    with pytest.raises(ValueError, match=message):
        design_from_formula(formula, trial, missing="drop")


def test_counts_of_successes_and_failures():
    data = {"s": [1, 0, 3, np.nan], "n": [4, 0, 3, 2], "x": [1.0, np.nan, 3.0, 4.0]}
    design = design_from_formula("cbind(s, n - s) ~ .", data, coding=BinomialCoding())
    assert design.names == ("Intercept", "x")
    assert (design.y.tolist(), design.response.trials.tolist()) == ([0.25, 1], [4, 3])
    assert design.dropped == {"no response": 1, "no trials": 1}


def test_a_binomial_response_may_be_an_expression(trial):
    design = design_from_formula("I(arm == 'drug') ~ age", trial, coding=BinomialCoding())
    assert_array_equal(design.y, trial["arm"] == "drug")
    design = design_from_formula("C(arm, levels=['placebo', 'drug']) ~ age", trial, coding=BinomialCoding())
    assert design.response.classes == ("placebo", "drug")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": [], "x": []}, "No rows.*empty"),
        ({"y": [None, None], "x": [1, 2]}, "No rows.*no response: 2"),
        ({"y": [1, 2], "x": [1, 2, 3]}, r"'x' has shape \(3,\)"),
        ({"y": [1, 2], "x": [[1], [2]]}, r"'x' must hold one number or label in a cell, but has \[1\]"),
        ({"y": [1, 2], "x": [1j, 2]}, "'x' holds complex"),
    ],
)
def test_unusable_tables(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        design_from_formula("y ~ x", data)
