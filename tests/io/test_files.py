"""The file itself: old ones predict, damaged ones are refused, and a failed save does no harm."""

import io
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from io_support import cohort, edit, members, write_members
from numpy.testing import assert_allclose, assert_array_equal

import hdstats as hd

OLD = Path(__file__).parent / "format1"
DATA = cohort()


@pytest.fixture(scope="module")
def result():
    return hd.lm("y ~ g0 + log(dose) + site", DATA, penalty=None).fit()


@pytest.fixture
def path(result, tmp_path):
    result.save(str(tmp_path / "fit"))
    return tmp_path / "fit"


def test_files_of_format_1_still_predict():
    new, expected = (pd.read_csv(OLD / name, index_col=0) for name in ("new.csv", "expected.csv"))
    for name in expected:
        assert_allclose(hd.load(OLD / f"{name}.hdstats").predict(new), expected[name], rtol=1e-9, err_msg=name)
    assert "g0" in hd.load(OLD / "fdr.hdstats").discoveries


def test_the_documented_fields_give_the_predictions():
    new, expected = (pd.read_csv(OLD / name, index_col=0) for name in ("new.csv", "expected.csv"))
    predictor = json.loads(members(OLD / "plain.hdstats")["document.json"])["predictor"]
    design, eta = predictor["design"], 0
    for position, value in zip(predictor["used"], predictor["coefficients"], strict=True):
        for part in design["columns"][position]["product"]:
            coding = None if isinstance(part, str) else design["codings"][part["coding"]]
            value = value * (new[coding["source"]] == coding["levels"][part["position"]] if coding else new[part])
        eta = eta + value
    assert_allclose(1 / (1 + np.exp(-eta)), expected["plain"])


def test_saving_is_deterministic_and_leaves_an_ordinary_file(result, path):
    result.save(again := path.with_name("again"))
    path.with_name("plain").write_text("")
    assert again.read_bytes() == path.read_bytes()
    assert path.stat().st_mode == path.with_name("plain").stat().st_mode


def test_a_failed_save_leaves_the_old_file(result, path, monkeypatch):
    def fail(descriptor):
        raise OSError("No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        result.save(path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        result.save(path.parent / "absent" / "fit")


def test_damage_gives_an_error_or_changes_nothing(result, path):
    rng, sound, new = np.random.default_rng(0), path.read_bytes(), DATA.head(3)
    versions = [sound[:stop] for stop in (0, 1, 2, len(sound) - 1, *rng.integers(len(sound), size=60))]
    for at, flip in zip(rng.integers(len(sound), size=300), rng.integers(1, 256, size=300), strict=True):
        versions.append(sound[:at] + bytes([sound[at] ^ flip]) + sound[at + 1 :])
    errors = []
    for content in versions:
        path.write_bytes(content)
        try:
            loaded = hd.load(path)
        except ValueError as error:
            errors.append(str(error))
            continue
        assert_array_equal(loaded.predict(new), result.predict(new))
        loaded.save(path)
        assert path.read_bytes() == sound
    assert len(errors) > 200
    assert all(error.startswith("The file") for error in errors)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d.update(version=2), "version 2, from a newer hdstats"),
        (lambda d: d.update(version="1"), "its version is '1'"),
        (lambda d: d.update(format="other"), "not an hdstats file"),
        (lambda d: d.update(kind="survival"), "unknown kind 'survival'"),
        (lambda d: d.pop("lam"), "'lam' is missing"),
        (lambda d: d.update(nobs="many"), "'nobs' should be of the type int"),
        (lambda d: d["predictor"]["coefficients"].pop(), r"'predictor.coefficients' has the shape \(4,\)"),
        (lambda d: d["predictor"].update(used=[0, 1, 2, 3, 9]), "'predictor.used' should be"),
        (lambda d: d["predictor"]["family"].update(link="cubic"), "not 'cubic'"),
        (lambda d: d["predictor"]["design"].pop("offsets"), "'predictor.design.offsets' is missing"),
        (lambda d: d["predictor"]["design"]["codings"][1]["levels"].pop(), "position"),
        (lambda d: d["tests"]["covariance"].update(member="absent.npy"), "'absent.npy' is missing"),
    ],
)
def test_an_inconsistent_or_newer_file(path, change, cause):
    edit(path, change)
    with pytest.raises(ValueError, match=cause):
        hd.load(path)


def test_foreign_files(path):
    for content, cause in [(b"", "empty"), (b"a,b\n1,2\n", "not an hdstats file"), (pickle.dumps([1]), "pickle")]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            hd.load(path)
    write_members(path, {"sheet.xml": "<a/>"})
    with pytest.raises(ValueError, match="zip without document"):
        hd.load(path)


def test_arrays_are_never_pickles_and_never_larger_than_they_are(path):
    contents = members(path)
    np.save(objects := io.BytesIO(), np.array([{}]), allow_pickle=True)
    np.lib.format.write_array_header_1_0(
        huge := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    for member, cause in [(objects, "holds object"), (huge, "shape")]:
        write_members(path, contents | {"arrays/0.npy": member.getvalue()})
        with pytest.raises(ValueError, match=cause):
            hd.load(path)


def test_a_file_that_would_unpack_past_the_limit(path):
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("padding", b"")
        archive.getinfo("padding").file_size = 2**30
    with pytest.raises(ValueError, match="size limit"):
        hd.load(path)


def test_a_private_file_stays_private(result, path):
    path.chmod(0o600)
    result.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_only_a_file_is_replaced(result, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    for target in (tmp_path, pipe):
        with pytest.raises(FileExistsError, match="Give the name of a file"):
            result.save(target)
    assert pipe.is_fifo()
