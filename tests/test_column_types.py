"""Factors and identifiers mean the same whichever library read them, and results outlive edits of the table."""

import io
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hdstats as hd
from hdstats.design import design_from_arrays
from hdstats.design.labels import level_codes
from hdstats.formula import design_from_formula
from hdstats.likelihoods.glm.response import BinomialCoding

rng = np.random.default_rng(0)
SUBJECT = np.arange(90) // 3
x = rng.normal(size=90)
y = x + rng.normal(size=90) + rng.normal(size=30)[SUBJECT]
IS_CASE = y > 0
STATUS = pd.Categorical.from_codes(IS_CASE.astype(int), ["control", "case"], ordered=True)
IDS = [None, *(10**17 + SUBJECT[1:]).tolist()]


def from_parquet(data):
    return pd.read_parquet(io.BytesIO(data.to_parquet()), dtype_backend="pyarrow")


def arrow_backed(column):
    return pd.Series(pd.arrays.ArrowExtensionArray(column))


@pytest.mark.parametrize(
    "column",
    [
        from_parquet(pd.DataFrame({"s": STATUS}))["s"],
        pa.array(STATUS),
        pa.chunked_array([pa.array(STATUS[:40]), pa.array(STATUS[40:])]),
        arrow_backed(pa.array(STATUS.rename_categories([2, 1]))),
        pl.Series(list(STATUS), dtype=pl.Enum(["control", "case"])),
        STATUS.rename_categories([b"control", b"case"]),
    ],
)
def test_a_factor_keeps_its_order(column):
    assert_array_equal(design_from_arrays(column, x, coding=BinomialCoding()).y, IS_CASE)
    assert_array_equal(design_from_formula("s ~ x", {"s": column, "x": x}, coding=BinomialCoding()).y, IS_CASE)
    design = design_from_formula("y ~ s", {"y": y, "s": column})
    assert design.names[1] in ("s[T.case]", "s[T.1]")
    assert_array_equal(design.X[:, 0], IS_CASE)
    assert_array_equal(design.encoder.new_rows({"s": column}, np.array([1]), random=False).X[:, 0], IS_CASE)


def test_a_table_of_one_factor_as_the_response():
    assert_array_equal(design_from_arrays(pa.table({"s": STATUS}), x, coding=BinomialCoding()).y, IS_CASE)


@pytest.mark.parametrize(
    "ids",
    [
        IDS,
        pa.array(IDS),
        pa.chunked_array([IDS], pa.uint64()),
        pa.array(IDS).dictionary_encode(),
        pa.array([each and Decimal(each) for each in IDS]),
        arrow_backed(pa.array(IDS)),
        pl.Series(IDS, dtype=pl.Int128),
        pl.Series([each and each * 10**10 for each in IDS], dtype=pl.Int128),
        np.ma.masked_array(10**17 + SUBJECT, np.arange(90) == 0),
    ],
)
def test_long_identifiers_with_a_gap_stay_apart(ids):
    assert_array_equal(design_from_arrays(y, x, groups=ids, missing="drop").random[0].codes, SUBJECT[1:])
    columns = {"y": y, "x": x, "id": ids}
    for data in [columns, pa.table(columns)] if isinstance(ids, pa.Array | pa.ChunkedArray) else [columns]:
        design = design_from_formula("y ~ x + (1 | id)", data, mixed=True, missing="drop")
        assert_array_equal(design.random[0].codes, SUBJECT[1:])
        assert_array_equal(design.encoder.new_rows(data, np.array([0]), random=True).random[0].codes[1:], SUBJECT[1:])


@pytest.mark.parametrize("ids", [np.array(IDS, dtype=float), (10**8 + SUBJECT).astype(np.float32)])
def test_identifiers_that_floats_have_rounded_are_refused(ids):
    rounded = pd.DataFrame({"y": y, "x": x, "id": ids})
    with pytest.raises(ValueError, match=r"'id' holds floats.*dtype=str"):
        hd.lmm("y ~ x + (1 | id)", rounded, missing="drop")
    with pytest.raises(ValueError, match="'id' holds floats"):
        hd.lmm("y ~ x + (1 | id)", rounded.assign(id=10**17 + SUBJECT), penalty=None).fit().predict(rounded)


def test_integers_of_128_bits_are_numbers():
    frame = pl.DataFrame({"y": y, "n": pl.Series(SUBJECT, dtype=pl.Int128)})
    assert_array_equal(design_from_formula("y ~ n", frame).X[:, 0], SUBJECT)
    assert_allclose(design_from_arrays(y, frame.select(pl.col("n") * 10**18)).X[:, 0], 1e18 * SUBJECT)


@pytest.mark.parametrize(
    "store",
    [list, np.array, pd.Categorical, pa.array, pl.Series, lambda cells: arrow_backed(pa.array(cells))],
)
def test_bytes_are_text(store):
    arm = store([b"", b"  ", *(["placébo".encode(), b"drug"] * 44)])
    design = design_from_formula("y ~ arm", {"y": y, "arm": arm}, missing="drop")
    assert (design.names, design.dropped) == (("Intercept", "arm[T.placébo]"), {"missing values": 2})
    assert_array_equal(design.X[:, 0], [1, 0] * 44)
    assert design_from_arrays(arm, x, coding=BinomialCoding()).response.classes == ("drug", "placébo")
    assert design_from_arrays(y, x, groups=arm, missing="drop").random[0].levels.tolist() == ["drug", "placébo"]


def test_bytes_in_another_encoding_stay_apart():
    design = design_from_formula("y ~ g", {"y": y, "g": [b"a", b"a\xe8", b"a\xe9"] * 30})
    assert design.names[1:] == (r"g[T.a\xe8]", r"g[T.a\xe9]")


def test_levels_that_were_saved_as_bytes_match_text():
    assert_array_equal(level_codes("g", [b"a", b"b"], np.array(["b", "a"], dtype=object)), [1, 0])


NAMES = np.array([f"José P{k}" for k in SUBJECT], dtype=object)
SLIPS = {
    "decomposed accent": lambda name: unicodedata.normalize("NFD", name),
    "no-break space": lambda name: name.replace(" ", "\xa0"),
    "double space": lambda name: name.replace(" ", "  "),
    "zero-width space": lambda name: name.replace("P", "P\u200b"),
    "byte order mark": "\ufeff{}".format,
    "soft hyphen": lambda name: name.replace("o", "o\xad"),
    "full width": lambda name: name.replace("P", "Ｐ"),
    "case": str.upper,
}


@pytest.fixture(scope="module")
def fits():
    data = pd.DataFrame({"y": y, "x": x, "id": NAMES})
    return hd.lm("y ~ x", data, penalty="lasso").fit_path([0.1]), hd.lmm("y ~ x + (1 | id)", data, penalty=None).fit()


@pytest.mark.parametrize("slip", SLIPS)
def test_spellings_that_look_alike_need_a_decision(slip, fits):
    names = np.array([SLIPS[slip](NAMES[0]), *NAMES[1:]], dtype=object)
    data, (path, mixed) = pd.DataFrame({"y": y, "x": x, "id": names}), fits
    for attempt in (
        lambda: hd.lmm("y ~ x + (1 | id)", data),
        lambda: hd.lm("y ~ id", data),
        lambda: hd.LMM(y, x, names),
        lambda: path.at(0.1).refit(cluster=names),
        lambda: path.select(hd.tuning.CrossValidation(groups=data["id"])),
        lambda: path.select(hd.tuning.CrossValidation(folds=list(names))),
    ):
        with pytest.raises(ValueError, match=r"has both .* categorical dtype takes them as written"):
            attempt()
    with pytest.raises(ValueError, match="where the model was fitted with"):
        mixed.predict(data)
    assert len(design_from_formula("y ~ (1 | C(id))", data, mixed=True).random[0].levels) == 31


def test_an_error_shows_a_difference_that_print_hides():
    with pytest.raises(ValueError, match=r"both 'e\\u0301' and '\\xe9'"):
        hd.lm("y ~ g", {"y": y, "g": ["e\u0301", "\xe9"] * 45})


def test_accents_tell_labels_apart_and_invisible_text_is_missing():
    design = design_from_formula("y ~ g", {"y": y, "g": ["e", "é", "\u200b"] * 30}, missing="drop")
    assert (design.names[1:], design.dropped) == (("g[T.é]",), {"missing values": 30})


def test_clusters_are_read_as_subjects_are(fits):
    result = fits[0].at(0.1)
    expected = result.refit(cluster=SUBJECT).bse
    for labels in (pa.array(10**17 + SUBJECT), pl.Series(NAMES.tolist()), pd.Categorical(NAMES)):
        assert_allclose(result.refit(cluster=labels).bse, expected)
    for first, message in [("", "no label for row 0"), (b"", "no label for row 0"), ("n/a", "missing value")]:
        with pytest.raises(ValueError, match=message):
            result.refit(cluster=[first, *NAMES[1:]])


@pytest.mark.parametrize("kind", ["arrays", "mixed", "formula", "dantzig"])
def test_editing_the_table_changes_no_result(kind):
    cells = np.asfortranarray(np.column_stack([x, np.cos(SUBJECT), y, 1 + SUBJECT % 2, x**2, SUBJECT, range(90)]))
    data = pd.DataFrame(cells[:, :6], pd.Index(cells[:, 6], copy=False), list("abywog"), copy=False)
    X, options = data.iloc[:, :2], {"weights": data["w"], "offset": data["o"]}
    result = {
        "arrays": lambda: hd.LM(data["y"], X, **options).fit(),
        "mixed": lambda: hd.LMM(data["y"], X, data["g"], data[["w"]], offset=data["o"]).fit(),
        "formula": lambda: hd.lm("y ~ a + b", data, **options).fit(),
        "dantzig": lambda: hd.beyond.Dantzig(data["y"], X).fit(),
    }[kind]
    expected, actual = result(), result()
    before = [expected.fittedvalues.copy(deep=True), expected.params if kind == "dantzig" else expected.refit().params]
    cells *= 10  # as an edit in place does, with or without pandas' copy-on-write
    assert_array_equal(actual.fittedvalues.index, np.arange(90))
    assert_array_equal(actual.fittedvalues, before[0])
    assert_array_equal(actual.params if kind == "dantzig" else actual.refit().params, before[1])
