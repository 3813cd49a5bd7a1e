"""Finding the ids that join two tables."""

import io
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from assays_support import annotated, study
from numpy.testing import assert_array_equal

import hdstats as hd

FRAME, ASSAY, MERGED = study(visits=2, genes=8)
NUMBERS = {label: k + 1 for k, label in enumerate(sorted(ASSAY.index))}
NUMBERED, BY_NUMBER = FRAME.assign(subject=FRAME["subject"].map(NUMBERS)), ASSAY.rename(NUMBERS)
COLUMN = ASSAY.reset_index(names="subject")
EACH_ROW = MERGED[ASSAY.columns]
AGES = pd.Series(np.arange(40) % 37 + 20, ASSAY.index)


def saved(frame):
    return pd.read_csv(io.StringIO(frame.to_csv()), dtype={"gene_1": np.float32})


def renumbered(frame, first=0):
    return frame.set_axis(pd.RangeIndex(first, first + len(frame)))


def model(data, features, **options):
    return hd.lm("y ~ gene_1", data, features=features, penalty=None, **options)


JOINS = {
    "index to column": (FRAME, ASSAY),
    "index to index": (FRAME.set_index("subject").rename_axis(None), ASSAY),
    "column to named index": (FRAME.set_index("subject"), COLUMN),
    "column to level": (FRAME.set_index(["subject", "time"]), COLUMN),
    "shared column": (FRAME, COLUMN),
    "columns of two names": (FRAME, COLUMN.rename(columns={"subject": "barcode"})),
    "polars": (pl.from_pandas(FRAME), pl.from_pandas(COLUMN)),
    "arrow": (FRAME, pa.Table.from_pandas(COLUMN)),
    "categories": (FRAME.astype({"subject": "category"}), ASSAY),
    "integers": (NUMBERED, BY_NUMBER),
    "integers beside old row numbers": (NUMBERED.set_axis(np.arange(80)[::-1] // 2), BY_NUMBER),
    "integers of any name": (NUMBERED.rename(columns={"subject": "rat"}), BY_NUMBER),
    "floats to integers": (NUMBERED.astype({"subject": float}), BY_NUMBER.reset_index(names="sample_id")),
    "subjects from 0": (NUMBERED.eval("subject = subject - 1"), BY_NUMBER.sort_index().reset_index(drop=True)),
    "row numbers of one table": (MERGED[FRAME.columns], EACH_ROW),
    "saved row numbers": (saved(FRAME), saved(COLUMN.rename(columns={"subject": "sample"}))),
    "saved ids beside saved row numbers": (saved(NUMBERED), saved(BY_NUMBER)),
    "a covariate in both": (FRAME.assign(age=AGES[FRAME["subject"]].array), annotated(ASSAY, obs=AGES.to_frame("age"))),
    "a column without a name": (FRAME.assign(**{"": 1.5}), ASSAY),
    "parts of one table": (FRAME.assign(subject=range(80, 0, -1))[::-1], EACH_ROW[::-1]),
    "integer indexes": (NUMBERED.set_index("subject").rename_axis(None), BY_NUMBER.reindex(range(1, 200))),
    "subject and visit": (FRAME, MERGED[["subject", "time", *ASSAY]][::-1]),
    "two levels": (FRAME, MERGED.set_index(["subject", "time"])[ASSAY.columns][::-1]),
    "two ids": (FRAME.assign(tube="t" + FRAME["subject"]), COLUMN.assign(tube="t" + COLUMN["subject"])),
    "obs names": (FRAME, annotated(ASSAY)),
    "obs column": (FRAME, annotated(ASSAY, obs=COLUMN[["subject"]].assign(arm="drug").rename(str))),
    "many more samples": (FRAME, pd.concat([ASSAY, *(ASSAY.add_prefix(f"{k}_", axis=0) for k in range(9))])),
}


@pytest.mark.parametrize("case", JOINS)
def test_the_ids_are_found(case):
    expected = MERGED["gene_1"][::-1] if case == "parts of one table" else MERGED["gene_1"]
    assert_array_equal(model(*JOINS[case]).exog[:, 0], expected)


def respelled(ours, theirs):
    return FRAME.assign(subject=NUMBERED["subject"].map(ours)), BY_NUMBER.rename(theirs)


FAULTS = {
    "integers where the other has text, as in": respelled(int, str),
    "has text, and one table has lost their leading zeros": respelled(int, "{:04}".format),
    "that they differ in case, as in": respelled("p{}".format, "P{}".format),
    "X before those that start with a digit, and their punctuation": respelled("{}-A".format, "X{}.A".format),
    "spaces around them": respelled("p{} ".format, "p{}".format),
    "Only 11 of the data's 40 ids .* leading zeros": respelled(lambda k: f"p{k + 70}", lambda k: f"p{k + 70:03}"),
    "No ids .* 'subject' has 'a.* index has 'b": respelled("a{}".format, "b{}".format),
    "Only 5 .* pass on={'subject': 'index'}": respelled("a{}".format, lambda k: f"a{k + 35}"),
    "no sample ids": (NUMBERED, ASSAY.reset_index(drop=True)),
    "features have no sample ids": (FRAME, EACH_ROW[:70]),
    "duplicate ids in their index: 'S003'": (FRAME, pd.concat([ASSAY, ASSAY.loc[["S003"]]])),
    "duplicate ids in their 'subject'": (FRAME, pd.concat([COLUMN, COLUMN])),
    "'age' would name both": (FRAME, ASSAY.assign(age=np.arange(40))),
    "'arm' would name both": (FRAME, COLUMN.assign(arm="drug")),
    "Transpose them, as with features.T": (FRAME, ASSAY.T),
    r"features.set_index\('gene'\).T": (FRAME, pl.from_pandas(ASSAY.T.reset_index(names="gene"))),
    "genes in rows": (NUMBERED, BY_NUMBER.T),
    "samples in columns": (FRAME, annotated(ASSAY).T),
    "several ways. Pass on=": (FRAME.assign(twin=FRAME["subject"].to_numpy()[::-1]), ASSAY),
    "on='id', on=": (FRAME.assign(id=NUMBERED["subject"]), ASSAY.assign(id=np.arange(1, 41))),
    "several columns named 'gene_1'": (FRAME, ASSAY.rename(columns={"gene_2": "gene_1"})),
}


@pytest.mark.parametrize("message", FAULTS)
def test_an_error_names_the_cause(message):
    with pytest.raises(ValueError, match=message):
        model(*FAULTS[message])


BY_POSITION = {
    "two default indexes": (renumbered(FRAME[::-1]), EACH_ROW, None),
    "polars": (pl.from_pandas(FRAME[::-1]), pl.from_pandas(EACH_ROW), None),
    "saved row numbers": (saved(renumbered(FRAME[::-1])), saved(EACH_ROW), None),
    "row numbers from 1": (renumbered(FRAME[::-1], 1), renumbered(EACH_ROW, 1), None),
    "visits against a sorted baseline": (FRAME[:60], renumbered(ASSAY)[::-1], None),
    "subjects against rows that are left": (NUMBERED, renumbered(ASSAY).drop(index=5), None),
    "subjects against a default index": (NUMBERED, renumbered(ASSAY), "subject"),
}


@pytest.mark.parametrize("case", BY_POSITION)
def test_row_numbers_are_not_taken_for_ids(case):
    data, features, on = BY_POSITION[case]
    with pytest.raises(ValueError, match="only as row numbers"):
        model(data, features, on=on)


def test_row_numbers_join_if_asked():
    assert_array_equal(model(FRAME, EACH_ROW[::-1], on="index").exog[:, 0], MERGED["gene_1"])


def test_a_big_endian_matrix():
    features = annotated(ASSAY, ASSAY.to_numpy().astype(">f4"))
    assert_array_equal(hd.lm("gene_1 ~ age", FRAME, features=features).endog, MERGED["gene_1"])


@pytest.mark.parametrize("on", ["subject", {"subject": "index"}])
def test_on_chooses_and_is_remembered(on, tmp_path):
    frame = FRAME.assign(twin=FRAME["subject"].to_numpy()[::-1])
    fit = model(frame, ASSAY, on=on).fit()
    fit.save(tmp_path / "fit.hdstats")
    expected = hd.lm("y ~ gene_1", MERGED, penalty=None).fit().predict()
    for each in fit, hd.load(tmp_path / "fit.hdstats"):
        assert each.predict(frame[:3], features=ASSAY).to_numpy() == pytest.approx(expected[:3])


def test_misplaced_arguments():
    with pytest.raises(ValueError, match=r"neither the data nor the features. Did you mean 'subject'"):
        model(FRAME, ASSAY, on="subjects")
    with pytest.raises(ValueError, match="on= names 'time', which the features lack"):
        model(FRAME, COLUMN, on=["subject", "time"])
    with pytest.raises(ValueError, match="features=, which is not given"):
        model(MERGED, None, on="subject")
    with pytest.raises(ValueError, match="layer= chooses"):
        model(FRAME, ASSAY, layer="counts")
    with pytest.raises(TypeError, match="must have names and sample ids"):
        model(FRAME, ASSAY.to_numpy())
    with pytest.raises(TypeError, match="for a model with a formula"):
        hd.LM(FRAME["y"], FRAME[["age"]], features=ASSAY)


def test_ids_that_do_not_match_are_counted_and_shown():
    assay = ASSAY.drop(["S001", "S002"]).rename({"S003": "s003", "S004": "other"})
    frame = FRAME.assign(subject=FRAME["subject"].mask(FRAME["subject"] == "S009"), w=np.arange(1, 81))
    fit = model(frame, assay, weights=frame["w"].to_numpy()).fit()
    summary, kept = fit.summary(), frame.join(assay, on="subject", how="inner")
    assert ("Rows dropped (no features)", "10") in summary.facts
    assert fit.params.to_numpy() == pytest.approx(hd.lm("y ~ gene_1", kept, weights="w", penalty=None).fit().params)
    notes = " ".join(summary.notes)
    for phrase in "4 of the data's 39 ids", "2 without an id", "3 of the features' 38", "in case", "'s003'", "1 more":
        assert phrase in notes
    assert_array_equal(fit.predict(frame, features=assay).isna(), ~frame.index.isin(kept.index))


def test_a_saved_file_counts_the_unmatched_ids_and_quotes_none(tmp_path):
    result = hd.lm("y ~ cols('gene_*')", FRAME, features=ASSAY.drop("S001")).fit()
    for each in result, result.refit():
        each.save(tmp_path / "fit.hdstats")
        with zipfile.ZipFile(tmp_path / "fit.hdstats") as file:
            text = b"".join(map(file.read, file.namelist()))
        assert b"S001" not in text
        assert b"no features" in text
