"""Matrices, their names and their rows."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hdstats.design import design_from_arrays


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("writeable", [True, False])
def test_a_contiguous_matrix_is_used_as_it_is(y, X, order, writeable):
    X = np.asarray(X, order=order)
    X.flags.writeable = writeable
    design = design_from_arrays(y, X, offset=y)
    assert design.X is X
    assert X.flags.writeable == writeable
    assert not np.shares_memory(design.y, y)
    assert not np.shares_memory(design.offset, y)


@pytest.mark.parametrize(
    "view",
    [
        lambda X: pd.DataFrame(X, copy=False),
        lambda X: pd.Series(X[:, 0], copy=False),
        lambda X: pl.Series(X[:, 0]),
        lambda X: pl.DataFrame({"a": X[:, 0], "b": X[:, 1]}),
        lambda X: {"a": X[:, 0], "b": X[:, 1]},
    ],
)
def test_only_an_array_is_used_in_place(y, X, view):
    X = np.asfortranarray(X)
    assert not np.shares_memory(design_from_arrays(y, view(X)).X, X)


def test_a_frame_is_copied_once():
    frame = pd.DataFrame(np.random.default_rng(0).random((2000, 1500)))
    tracemalloc.start()
    design_from_arrays(frame[0], frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * 8 * frame.size


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("gap", "copies"), [(False, 0), (True, 1)])
def test_no_temporary_is_as_large_as_the_matrix(order, gap, copies):
    X = np.asarray(np.random.default_rng(0).random((2000, 1500)), order=order)
    X[0, 0] = np.nan if gap else 1
    tracemalloc.start()
    design_from_arrays(X[:, 1], X, groups=np.arange(2000) // 4, exog_re=X[:, 2:4], missing="drop")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (copies + 0.1) * X.nbytes


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        lambda X: X.astype(np.int8),
        lambda X: X.astype(">f8"),
        lambda X: X.astype(object),
        lambda X: X.tolist(),
        lambda X: pd.DataFrame(X).convert_dtypes(),
        lambda X: pd.DataFrame(X).astype({1: int}),
        pl.DataFrame,
    ],
)
def test_storage_does_not_matter(y, X, convert):
    X = np.round(10 * X)
    actual = design_from_arrays(y, convert(X)).X
    assert_array_equal(actual, X)
    assert actual.dtype == np.float64
    assert actual.flags.c_contiguous or actual.flags.f_contiguous


def test_names(y, X):
    design = design_from_arrays(y, X)
    assert (design.response.name, design.names) == ("y", ("Intercept", "x0", "x1", "x2"))
    design = design_from_arrays(pd.Series(y, name="bili"), pd.DataFrame(X, columns=["a", 5, "c"]), intercept=False)
    assert (design.response.name, design.names, design.intercept) == ("bili", ("a", "5", "c"), False)
    assert design_from_arrays(y, X[:, 0]).names == ("Intercept", "x0")
    assert design_from_arrays(y, X[:, :0]).names == ("Intercept",)


def test_pandas_arguments_are_aligned_by_index(y, X, groups):
    index = pd.Index(list("abcdefghijkl"))
    backwards = [pd.Series(values, index)[::-1] for values in (y, groups, np.exp(y), X[:, 0])]
    design = design_from_arrays(
        backwards[0], pd.DataFrame(X, index), groups=backwards[1], weights=backwards[2], exog_re=backwards[3]
    )
    assert design.index.equals(index)
    actual = [design.y, design.random[0].codes, design.weights, design.random[0].Z[:, 0]]
    assert_array_equal(actual, [y, groups, np.exp(y), X[:, 0]])


def test_an_array_takes_the_responses_index(y, X):
    design = design_from_arrays(pd.Series(y)[::-1], X, offset=pd.Series(y))
    assert_array_equal([design.y, design.offset, design.index], [y[::-1], y[::-1], np.arange(12)[::-1]])


def test_columns_named_for_a_role_are_not_predictors(y, X, groups):
    frame = pd.DataFrame(X, columns=["a", "b", "o"]).assign(id=groups)
    design = design_from_arrays(y, frame, offset="o", groups="id")
    assert (design.names, design.random[0].factor) == (("Intercept", "a", "b"), "id")
    rows = design.encoder.new_rows(frame[2:4], np.arange(3), random=True)
    assert_array_equal([rows.offset, rows.random[0].codes], [X[2:4, 2], [2, 3]])


def test_rows_are_dropped_and_counted_by_reason(y, X):
    y[[0, 1]] = X[0] = X[2, 1] = X[3, 2] = np.nan
    weights = np.r_[np.nan, 1, 1, 0, np.ones(8)]
    with pytest.raises(ValueError, match=r"1 of 9 rows have missing values: 'x1' \(1\)"):
        design_from_arrays(y, X, weights=weights)
    design = design_from_arrays(y, X, weights=weights, missing="drop")
    assert design.dropped == {"blank": 1, "no response": 1, "zero weight": 1, "missing values": 1}
    assert_array_equal(design.X, X[4:])
    assert_array_equal(design.index, np.arange(4, 12))


def test_masked_entries_are_missing(y, X):
    design = design_from_arrays(y, np.ma.masked_equal(X, X[5, 1]), missing="drop")
    assert_array_equal(design.X, np.delete(X, 5, axis=0))


def test_huge_values_are_not_taken_for_gaps(y, X):
    X[0] = 1e308
    assert design_from_arrays(y, X).X is X


def test_exposure_joins_the_offset(y, X):
    assert_allclose(design_from_arrays(y, X, offset=y, exposure=np.exp(X[:, 0])).offset, y + X[:, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.ones((12, 2, 2))}, r"X must be a matrix.*\(12, 2, 2\)"),
        ({"X": None}, "X must be a matrix.*None"),
        ({"X": np.full((12, 2), -np.inf)}, "'x0' holds -inf in row 0"),
        ({"X": np.ones((12, 2)) * 1j}, "'x0' must be numeric"),
        ({"X": pd.DataFrame({"sex": ["f", "m"] * 6})}, "'sex' must be numeric.*'f', 'm'.*formula"),
        ({"X": pd.DataFrame({"lab": ["1", "<2"] * 6})}, "'lab' looks numeric but holds text: '<2'"),
        ({"X": pd.DataFrame(np.ones((12, 2)), columns=["a", "a"])}, "named 'a'"),
        ({"X": pd.DataFrame({"Intercept": np.ones(12)})}, "named 'Intercept'"),
        ({"y": np.ones(11)}, r"y must have one value for each of the 12 rows.*\(11,\)"),
        ({"y": np.ones((12, 2))}, "'y' has 2 columns"),
        ({"y": np.full(12, np.inf)}, "'y' holds inf"),
        ({"y": ["a", "b"] * 6}, "'y' must be numeric"),
        ({"y": pd.Series(np.ones(12)), "weights": pd.Series(1.0, range(1, 13))}, "weights has no row.* 0"),
        ({"y": pd.Series(np.ones(12), [0, 1] * 6), "weights": pd.Series(np.ones(12))}, "labels repeat"),
        (
            {"weights": np.arange(12) - 1},
            "weights must be finite and 0 or more, but has -1.0, first in row 0",
        ),
        ({"weights": np.zeros(12)}, "No rows.*zero weight: 12"),
        ({"weights": 2}, "weights must have one value for each.*is 2"),
        ({"weights": "w"}, "weights='w' is not a column"),
        ({"weights": [np.nan] + [1] * 11}, r"missing values: 'weights' \(1\)"),
        ({"freq_weights": np.full(12, 1.5)}, "freq_weights must be whole numbers.*1.5"),
        ({"exposure": np.arange(12)}, "exposure must be finite and positive, but has 0.0"),
        ({"offset": np.full(12, np.inf)}, "'offset' holds inf"),
        ({"missing": "fill"}, "'raise', 'drop' or 'impute'"),
        ({"missing": "omit"}, "not 'omit'"),
    ],
)
def test_bad_input(y, X, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        design_from_arrays(**{"y": y, "X": X, **change})
