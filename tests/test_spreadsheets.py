"""pbcseq as spreadsheets save it, read with plain read_csv: the clean table's fit, or an error with the cause."""

import io
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hdstats as hd

COLUMNS = ["id", "age", "sex", "day", "hepato", "bili", "albumin", "alk.phos", "ast"]
CLEAN = hd.datasets.load("pbcseq")[COLUMNS].dropna().iloc[:240].astype({"hepato": int, "alk.phos": int})
CLEAN = CLEAN.reset_index(drop=True)
MODELS = {
    "explicit": (hd.lm, "log(bili) ~ age + sex + day + hepato + albumin + alk.phos"),
    "dot": (hd.lm, "bili ~ . - id"),
    "mixed": (hd.lmm, "bili ~ sex + hepato + cols('a*') + (1 | id)"),
}
WIDTH, HOLE = len(COLUMNS), 30
SAME = None


def cells(change, *columns):
    """Rewrite the cells of some columns, by default of all."""
    chosen = columns or COLUMNS
    return lambda rows: [
        rows[0],
        *([change(c) if name in chosen else c for name, c in zip(COLUMNS, row, strict=True)] for row in rows[1:]),
    ]


def put(column, text, row=HOLE + 1):
    def edit(rows):
        rows[row][COLUMNS.index(column)] = text
        return rows

    return edit


def insert(position, *lines):
    return lambda rows: [*rows[:position], *map(list, lines), *rows[position:]]


def footer(*lines):
    return insert(10_000, *lines)


def summary(statistic, first="", sex="", digits=12):
    values = CLEAN.drop(columns="sex").agg(statistic).round(digits).astype(str)
    return [{"id": first, "sex": sex}.get(name, values.get(name)) for name in COLUMNS]


def padded(text):
    return [text] + [""] * (WIDTH - 1)


def thousands(mark):
    return cells(lambda c: f'"{int(c):,}"'.replace(",", mark), "alk.phos")


def joined(separator):
    return lambda rows: [[separator.join(row)] for row in rows]


def index_column(rows):
    return [[str(k - 1) if k else "", *row] for k, row in enumerate(rows)]


def empty_columns(rows):
    return [["", *row[:3], "", *row[3:], "", ""] for row in rows]


def bom(rows):
    return [["\ufeff" + rows[0][0], *rows[0][1:]], *rows[1:]]


def quoted(rows):
    return [[f'"{c}"' for c in row] for row in rows]


commas = cells(lambda c: c.replace(".", ","))
truth = cells({"0": "FALSE", "1": "TRUE"}.get, "hepato")
title, empty_rows = insert(0, padded("PBC trial")), insert(50, padded(""), [""], padded(""))
units = insert(1, ["", "years", "", "days", "", "mg/dl", "g/dl", "U/l", "U/ml"])
total = footer(summary("sum", "Total"))
TOTALS = "row of totals or means"

# The edits, and what the error must say. A dict gives that by model; the others must give the same fit.
VARIANTS = {
    "clean": ([], SAME),
    "title": ([title], "header=1"),
    "bare title": ([insert(0, ["PBC trial"])], "header=1"),
    "two titles": ([insert(0, padded("PBC"), padded("Mayo Clinic"), padded(""))], "header=3"),
    "empty first row": ([insert(0, padded(""))], "header=1"),
    "blank first line": ([insert(0, [""])], SAME),
    "semicolons": ([joined(";")], "sep=';'"),
    "tabs": ([joined("\t")], r"sep='\\t'"),
    "bars": ([joined("|")], r"sep='\|'"),
    "quoted semicolons": ([quoted, joined(";")], "sep=';'"),
    "sep line": ([joined(";"), insert(0, ["sep=;"])], "header=1 and sep=';'"),
    "title, semicolons": ([title, joined(";")], "header=1 and sep=';'"),
    "semicolons, decimal commas": ([commas, joined(";")], "sep=';'|tokenizing"),
    "tabs, decimal commas": ([commas, joined("\t")], r"sep='\\t'|tokenizing"),
    "decimal commas": ([commas, quoted], "decimal=','"),
    "thousands, commas": ([thousands(",")], "thousands=','"),
    "thousands, spaces": ([thousands(" ")], "thousands=' '"),
    "thousands, no-break spaces": ([thousands("\xa0")], r"thousands='\\xa0'"),
    "thousands, apostrophes": ([thousands("’")], "thousands='’'"),
    "spaces before cells": ([cells(" {}".format)], SAME),
    "spaces after cells": ([cells("{} ".format)], SAME),
    "a space in one label": ([put("sex", "f ")], "both 'f' and 'f '"),
    "a capital in one label": ([put("sex", "F")], "both 'F' and 'f'"),
    "spaces after commas": ([joined(", ")], "spaces or quotes around its name"),
    "a space before one name": ([put("albumin", " albumin", 0)], dict.fromkeys(["explicit", "mixed"], "spaces")),
    "a space after one name": ([put("bili", "bili ", 0)], "spaces or quotes around its name"),
    "empty rows": ([empty_rows, footer(padded(""))], SAME),
    "a row of spaces": ([insert(50, [" "] * WIDTH)], "only spaces"),
    "empty columns": ([empty_columns], SAME),
    "trailing commas": ([lambda rows: [[*row, ""] for row in rows]], SAME),
    "trailing commas, not in the header": ([cells("{},".format, "ast")], "index_col=False"),
    "BOM": ([bom], SAME),
    "BOM in Latin-1": ([put("id", "ï»¿id", 0)], dict.fromkeys(["dot", "mixed"], "utf-8-sig")),
    "carriage returns": ([cells("{}\r".format, "ast")], SAME),
    "quoted": ([quoted], SAME),
    "quoted after a space": ([cells(' "{}"'.format, "age")], "Strip the quotes"),
    "forced text": ([cells('="{}"'.format, "age")], "Strip the quotes"),
    "apostrophes": ([cells("'{}".format, "age")], "Strip the quotes"),
    "percent signs": ([cells("{}%".format, "albumin")], "'albumin' looks numeric.*%"),
    "a typeset minus": ([put("albumin", "−0.5")], "negative numbers"),
    "a negative in brackets": ([put("albumin", "(0.5)")], "negative numbers"),
    "a detection limit": ([put("albumin", "<0.5")], "'<0.5'"),
    "units": ([units], "holds units"),
    "units as dashes": ([insert(1, ["", *"-" * (WIDTH - 1)])], "text: '-'.*Row 0 has '-'.*holds units"),
    "dashes, no response": ([insert(1, ["", "-", "-", "-", "", "", "-"])], "text: '-'.*Row 0 has '-'.*holds units"),
    "a note, no response": ([insert(8, ["", "withdrew"])], "text: 'withdrew'.*in row 7"),
    "repeated header": ([insert(100, COLUMNS)], "Row 99 repeats the header"),
    "doubled header": ([insert(1, COLUMNS)], "Row 0 repeats the header"),
    "total": ([total], TOTALS),
    "total, labelled in a factor": ([footer(summary("sum", sex="Total"))], TOTALS),
    "total, unlabelled": ([footer(summary("sum", digits=1))], TOTALS),
    "total, in Finnish": ([footer(summary("sum", "Yhteensä"))], TOTALS),
    "total on top": ([insert(1, summary("sum"))], TOTALS),
    "subtotal": ([insert(3, ["1 Total", *summary("min")[1:]])], TOTALS),
    "mean": ([footer(summary("mean", "Mean", digits=1))], TOTALS),
    "mean, unlabelled": ([footer(summary("mean"))], TOTALS),
    "median and SD": ([footer(summary("median", "Median"), summary("std", "SD"))], TOTALS),
    "footnote": ([footer(padded(""), ["Source: Mayo Clinic"])], SAME),
    "footnote under numbers": ([footer(["", "at entry"])], "'at entry'.*footer"),
    "TRUE and FALSE": ([truth], SAME),
    "index column": ([index_column], {"dot": "saved row index"}),
    "BOM, quotes, empty rows and columns": ([empty_rows, empty_columns, quoted, bom], SAME),
    "TRUE and FALSE, empty rows": ([truth, empty_rows], SAME),
    "index column, empty columns": ([empty_columns, index_column], {"dot": "saved row index"}),
    "title, units, total": ([units, total, title], "header=1"),
    "BOM, tabs, title": ([title, joined("\t"), bom], r"header=1 and sep='\\t'"),
    "empty rows and columns, total, footnote": ([total, empty_rows, footer(padded("Mayo")), empty_columns], TOTALS),
    "units, decimal commas": ([commas, units, quoted], "decimal=','.*holds units"),
}
READ_AS_MISSING = ["", "NA", "N/A", "n/a", "NaN", "NULL", "#N/A"]
READ_AS_TEXT = [".", "-", "?", "n.a.", " NA", "missing", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?"]


def fit(model, data, missing="drop"):
    build, formula = MODELS[model]
    return build(formula, data, penalty=None, missing=missing).fit()


@cache
def clean_fit(model, without=()):
    return fit(model, CLEAN.drop(index=list(without)))


def read(edits, **options):
    rows = [line.split(",") for line in CLEAN.to_csv(index=False).splitlines()]
    for edit in edits:
        rows = edit(rows)
    return pd.read_csv(io.BytesIO("\n".join(map(",".join, rows)).encode()), **options)


def assert_same_fit(actual, expected):
    assert actual.nobs == expected.nobs
    assert [name.replace(" ", "") for name in actual.params.index] == list(expected.params.index)
    assert_allclose(actual.params, expected.params, rtol=1e-6)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_same_fit_or_the_cause(variant, model):
    edits, cause = VARIANTS[variant]
    cause = cause.get(model) if isinstance(cause, dict) else cause
    if cause is SAME:
        assert_same_fit(fit(model, read(edits), "raise"), clean_fit(model))
        return
    with pytest.raises(ValueError, match=cause):  # "drop" is the policy under which most could slip through
        fit(model, read(edits))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("column", ["albumin", "sex"])
@pytest.mark.parametrize("spelling", READ_AS_MISSING + READ_AS_TEXT)
def test_spellings_of_a_missing_value(spelling, column, model):
    options = {}
    if spelling in READ_AS_TEXT:
        with pytest.raises(ValueError, match=column) as error:
            fit(model, read([put(column, spelling)]))
        assert f"na_values={[spelling]}" in str(error.value)
        options = {"na_values": [spelling]}
    assert_same_fit(fit(model, read([put(column, spelling)], **options)), clean_fit(model, (HOLE,)))


@pytest.mark.parametrize(
    ("variant", "options"),
    [
        ("bare title", {"header": 1}),
        ("two titles", {"header": 3}),
        ("sep line", {"header": 1, "sep": ";"}),
        ("decimal commas", {"decimal": ","}),
        ("thousands, spaces", {"thousands": " "}),
        ("spaces after commas", {"skipinitialspace": True}),
        ("a row of spaces", {"skipinitialspace": True}),
        ("trailing commas, not in the header", {"index_col": False}),
        ("units", {"skiprows": [1]}),
        ("index column", {"index_col": 0}),
    ],
)
def test_the_advice_works(variant, options):
    assert_same_fit(fit("dot", read(VARIANTS[variant][0], **options)), clean_fit("dot"))


def test_dots_for_thousands_beside_decimal_commas():
    with pytest.raises(ValueError, match=r"thousands='\.'"):
        fit("dot", read([commas, thousands("."), joined(";")], sep=";", decimal=","))


def test_an_unlabelled_total_of_a_response_with_both_signs():
    data = pd.DataFrame({"y": np.sin(np.arange(30)), "x": np.arange(30)})
    with pytest.raises(ValueError, match=TOTALS):
        hd.lm("y ~ x", pd.concat([data, data.sum().to_frame().T]))


def test_an_empty_column_of_subjects_is_named():
    with pytest.raises(ValueError, match=r"No rows are left.*'id' \(240\)"):
        fit("mixed", CLEAN.assign(id=np.nan))


def test_a_missing_subject_is_not_one_more_subject():
    with pytest.raises(ValueError, match=r"'id' has '\?', which looks like a missing value"):
        fit("mixed", read([put("id", "?")]))


def test_a_declared_factor_keeps_a_marker_with_a_note_but_not_an_error_code():
    assert "takes '?' as a level" in str(hd.lm("bili ~ C(sex)", read([put("sex", "?")])).fit().summary())
    with pytest.raises(ValueError, match="#REF!"):
        hd.lm("bili ~ C(sex)", read([put("sex", "#REF!")]))


@pytest.mark.parametrize(
    "data",
    [
        {"y": np.arange(20.0) ** 2, "x": ["Good", "Poor"] * 9 + ["Good", "Average"]},
        {"y": np.arange(20.0), "x": ["Total", "Near total", "Partial", "Partial"] * 5},
        {"y": np.arange(20.0), "x": ["-", "+"] * 10},
        {"y": 2.0 ** np.arange(20), "x": np.arange(20)},
        {"y": [1] * 6 + [0] * 13 + [6], "x": np.arange(20)},
        {"y": [1] + [0] * 18 + [1], "x": np.arange(20)},
    ],
)
def test_real_rows_and_labels_are_left_alone(data):
    assert hd.lm("y ~ x", data).nobs == 20


def test_south_dakota_is_no_standard_deviation():
    states = [a + b for a in "ABC" for b in "EFGHIJKLM"] + ["SD", "TN", "TX"]
    data = pd.DataFrame({"y": np.sin(np.arange(30)), "x": np.arange(30)}, states)
    assert hd.lm("y ~ x", data).nobs == 30
    data.loc["SD", "y"] = data["y"].iloc[:27].std()
    with pytest.raises(ValueError, match=TOTALS):
        hd.lm("y ~ x", data)


@pytest.mark.parametrize(("last", "label"), [(0.5, "Total"), (435, "P29")])
def test_a_real_row_that_looks_like_totals_can_be_kept(last, label):
    data = pd.DataFrame(
        {"y": [*range(1, 30), last], "x": np.sin(np.arange(30))}, [*map("P{}".format, range(29)), label]
    )
    with pytest.raises(ValueError, match=r"data\.attrs\['check_totals'\] = False"):
        hd.lm("y ~ x", data)
    data.attrs["check_totals"] = False
    assert_allclose(hd.lm("y ~ x", data, penalty=None).fit().params, np.polyfit(data["x"], data["y"], 1)[::-1])


def test_totals_among_integers_with_nulls():
    with pytest.raises(ValueError, match=TOTALS):
        hd.lm("y ~ x", pl.DataFrame({"y": [None, *range(1, 30), 435], "x": np.sin(np.arange(31))}))


@pytest.mark.parametrize(("column", "row"), [("bili", ["", "", "", "", "", "-"]), ("age", ["", "-"])])
def test_a_stray_row_is_named_with_arrays_too(column, row):
    data = read([insert(1, row)])
    with pytest.raises(ValueError, match=f"'{column}' looks numeric but holds text: '-'.*Row 0 has '-'"):
        hd.LM(data["bili"], data[["age", "albumin"]], missing="drop")


def test_polars_types_match_pandas():
    frame = pl.from_pandas(CLEAN).with_columns(
        pl.col("sex").cast(pl.Enum(["m", "f"])),
        (pl.col("id") + 2**60).shift(1),
        pl.col("hepato").cast(pl.Boolean).shift(1),
    )
    shifted = CLEAN.assign(
        sex=pd.Categorical(CLEAN["sex"], ["m", "f"]), id=CLEAN["id"].shift(1), hepato=CLEAN["hepato"].shift(1)
    )
    assert_same_fit(fit("mixed", frame), fit("mixed", shifted))


def test_polars_needs_no_pyarrow():
    code = """
import sys
sys.modules["pyarrow"] = None
import hdstats as hd, polars as pl
data = pl.DataFrame({"y": [1.0, 2, 4, 6, 9], "g": ["a", "a", "b", "b", None], "w": [1, 1, 1, 3, None]})
for frame in (data, data.with_columns(pl.col("g").cast(pl.Categorical))):
    result = hd.lm("y ~ g", frame, weights=data["w"], penalty=None, missing="drop").fit()
    assert result.predict(frame).round(9).tolist()[:4] == [1.5, 1.5, 5.5, 5.5]
"""
    subprocess.run([sys.executable, "-c", code], check=True)
