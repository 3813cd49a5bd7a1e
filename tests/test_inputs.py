"""Awkward formulas and tables, end to end: least squares on columns built by hand, or an error."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hdstats as hd

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"y": rng.normal(size=40), "x": rng.integers(12, 100, 40), "z": rng.integers(12, 100, 40)})
y, x, z = DATA.to_numpy().T
SUBJECT = np.arange(40) // 4
ARM = np.resize(["a", "b"], 40)
IS_B = ARM == "b"
GAPPED = DATA.assign(x=np.r_[np.nan, x[1:]])


def least_squares(response, *columns):
    return np.linalg.lstsq(np.column_stack([np.ones(len(response)), *columns]), response)[0]


def fit(formula, data, **options):
    return (hd.lmm if "|" in formula else hd.lm)(formula, data, penalty=None, **options).fit()


@pytest.mark.parametrize(
    ("formula", "data", "expected"),
    [
        ("scale(y) ~ .", DATA, [(y - y.mean()) / y.std(ddof=1), x, z]),
        ("y ~ . + offset(z)", DATA, [y - z, x]),
        ("y ~ C(g) + .", DATA.assign(g=IS_B + 1), [y, IS_B, x, z]),
        ("y ~ I(x^2)", DATA, [y, x**2]),
        ("y ~ x:z", DATA.astype({"x": np.int8, "z": np.int8}), [y, x * z]),
        ("y ~ scale(x)", GAPPED, [y[1:], (x[1:] - x[1:].mean()) / x[1:].std(ddof=1)]),
        ("y ~ I(x > 50)", GAPPED, [y[1:], x[1:] > 50]),
        ("y ~ x", GAPPED.set_axis(SUBJECT), [y[1:], x[1:]]),
        ("y ~ g", DATA.assign(g=pd.Categorical(ARM, ["unused", "a", "b"])), [y, IS_B]),
        ("y ~ g + x", DATA.assign(g=pd.array(ARM, "string")).astype({"x": object}), [y, IS_B, x]),
        ("y ~ g + x", DATA.assign(g=ARM).convert_dtypes(dtype_backend="pyarrow"), [y, IS_B, x]),
        ("y ~ x", pl.DataFrame(GAPPED.to_dict("list")), [y[1:], x[1:]]),
        ("y ~ g + x", pa.table({"y": y, "g": ARM, "x": x}), [y, IS_B, x]),
        ("y ~ .", DATA.set_axis(["y", 1, "class"], axis=1), [y, x, z]),
        ("y ~ C + `HLA-H`", DATA.set_axis(["y", "C", "HLA-H"], axis=1), [y, x, z]),
        ("y ~ `1` + cols('HLA*')", DATA.set_axis(["y", "1", "HLA-H"], axis=1), [y, x, z]),
        ("y ~ C(g)", DATA.assign(g=np.where(IS_B, "aa", "AA")), [y, IS_B]),
    ],
)
def test_the_fit_is_that_of_the_intended_columns(formula, data, expected):
    assert_allclose(fit(formula, data, missing="drop").params, least_squares(*expected), atol=1e-10)


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        ("y ~ . - xx", DATA, "Did you mean 'x'"),
        ("y ~ cols('none*')", DATA, "matches no column"),
        ("y ~ x + 1 | z", DATA, "parentheses"),
        ("y + z ~ x", DATA, "one column or expression"),
        ("y ~ .", DATA.set_axis(["y", "x", "x"], axis=1), "several columns named 'x'"),
        ("y ~ .", DATA.set_axis(["y", "x", "Intercept"], axis=1), "Intercept"),
        ("y ~ x", DATA.assign(x=["<0.5", *x[1:]]), r"'<0.5'.*C\(x\)"),
        ("y ~ x", DATA.assign(x=["none", "unclear", *["0", "1"] * 19]), "'x' looks numeric"),
        ("y ~ x + (1 | g)", DATA.assign(g=["A", *ARM[1:]]), r"both 'A' and 'a'.*C\(g\)"),
        ("y ~ .", DATA.assign(id=[f"P{k}" for k in range(40)]), r"\. - id"),
        ("y ~ .", DATA.assign(day=pd.date_range("2020", periods=40)), r"\. - day"),
        ("y ~ .", DATA.assign(notes=np.nan), r"no observed value of 'notes'.*\. - notes"),
        ("y ~ x", DATA.assign(x=np.r_[np.inf, x[1:]]), "'x' holds inf"),
        ("y ~ log(x)", DATA.assign(x=np.r_[0, x[1:]]), "where x = 0"),
        ("y ~ .^2", pd.DataFrame(np.eye(5, 20_001)).rename(columns={0: "y"}), "200,010,000"),
    ],
)
def test_errors_name_the_cause(formula, data, message):
    with pytest.raises(ValueError, match=message):
        fit(formula, data)


def test_weights_are_aligned_and_not_swept_in():
    for weights in ("z", DATA["z"][::-1]):
        assert_allclose(fit("y ~ .", DATA, weights=weights).params, np.polyfit(x, y, 1, w=z**0.5)[::-1])


def test_a_one_level_factor_is_reported():
    assert "only one level" in str(fit("y ~ x + g", DATA.assign(g="a")).summary())


def test_new_rows():
    data = DATA.assign(y=y + SUBJECT, arm=ARM, id=SUBJECT)
    result = fit("y ~ x + arm + (1 | id)", data)
    new = data.iloc[:2].assign(x=[np.nan, 5], z=np.nan, id=99).set_axis([7, 7])
    assert_allclose(result.predict(new), [np.nan, result.params @ [1, 5, 1]])
    assert_array_equal(result.predict(new).index, [7, 7])
    for label in ("c", 1):
        with pytest.raises(ValueError, match=f"'arm' has {label!r}"):
            result.predict(new.assign(arm=label))


def test_blank_rows_order_and_kind_of_id_do_not_matter():
    data = DATA.assign(y=y + SUBJECT, id=SUBJECT)
    messy = data.assign(id=[f"P{k}" for k in SUBJECT]).reindex(rng.permutation(45))
    expected, actual = fit("y ~ x + z + (1 | id)", data), fit("y ~ . + (1 | id)", messy)
    assert_allclose(actual.params, expected.params, rtol=1e-6)
    assert_allclose(actual.fittedvalues.sort_index(), expected.fittedvalues, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("step", [1, 2])
def test_array_storage_does_not_matter(dtype, order, step):
    X = np.array(np.repeat(np.c_[x, z], step, axis=1), dtype=dtype, order=order)[:, ::step]
    X.flags.writeable = False
    assert_allclose(hd.LM(y, X, penalty=None).fit().params, least_squares(y, x, z))


@pytest.mark.parametrize("fragmented", [False, True])
def test_wide_frames_keep_each_column_with_its_name(fragmented):
    X = rng.normal(size=(100, 80))
    data = pd.DataFrame(X).add_prefix("g")
    if fragmented:
        data = pd.concat([data[name].copy() for name in data], axis=1)
    data = pd.concat([data.iloc[:, :40], pd.Series(np.arange(100) % 7, name="y"), data.iloc[:, :39:-1]], axis=1)
    assert_allclose(fit("y ~ .", data).params, least_squares(data["y"], X[:, :40], X[:, :39:-1]), atol=1e-9)
