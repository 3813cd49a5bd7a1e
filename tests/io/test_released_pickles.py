"""What release 0.1.0 pickled opens whole, and nothing else that a pickle names is run."""

import gzip
import json
import pickle
import tarfile
from collections import deque

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import make_pickles as made
from scipy import special
from support import REFERENCE

import hdstats as hd

FUNCTIONS = {name: getattr(made, name) for name in ("softplus", "cube", "rho", "psi", "psi_slope", "Logarithmic")}
FUNCTIONS["special.erf"] = special.erf


def members(version):
    with tarfile.open(REFERENCE / f"pickles-0.1.0-pandas{version}.tar.xz") as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


FILES = {version: members(version) for version in (2, 3)}
ANSWERS = {version: json.loads(files["answers.json"]) for version, files in FILES.items()}


@pytest.fixture
def load(tmp_path):
    """Takes a fixture's name, or a file's content."""

    def load(content, version=3, functions=FUNCTIONS):
        path = tmp_path / "old.pkl"
        path.write_bytes(FILES[version][f"{content}.pkl"] if isinstance(content, str) else content)
        return hd.load(path, functions=functions)

    return load


@pytest.fixture(scope="module")
def stored():
    return hd.load(REFERENCE / "pickles-0.1.0.pkl.gz")


@pytest.mark.parametrize(("version", "name"), [(version, name) for version in ANSWERS for name in ANSWERS[version]])
def test_the_answers_are_those_of_the_release(load, version, name):
    old = load(name, version)
    for result, expected in zip(old["results"], ANSWERS[version][name], strict=True):
        found = made.answers(result, old["new"])
        if hasattr(result, "nominal"):
            found |= {"params": result.nominal.params, "bse": result.nominal.bse}
        if hasattr(result, "nominal") or name == "mixture refit":
            del expected["pvalues"]  # adjusted for selection, and so by today's code
        for figure, values in expected.items():
            assert_allclose(found[figure], values, rtol=1e-6, atol=1e-9, err_msg=f"{type(result).__name__}.{figure}")


@pytest.mark.parametrize(
    "name",
    ["imputed", "huber", "binomial", "formula 1", "formula 3", "genotypes", "abslope", "dantzig", "own functions"],
)
def test_an_old_result_can_be_saved_and_refitted(load, name, tmp_path):
    old = load(name)
    result, new = old["results"][0], old["new"]
    result.save(tmp_path / "new.hdstats")
    assert_allclose(hd.load(tmp_path / "new.hdstats", functions=FUNCTIONS).predict(new), result.predict(new))
    if hasattr(result, "refit"):
        assert result.refit().pvalues.iloc[1:].between(0, 1).all()


def test_paths_solve_at_other_lambdas(load):
    data, path = made.table(), load("crossed")["results"][1]
    today = hd.lmm(f"y ~ {made.GENES} + (1 | subject) + (1 | site)", data)
    assert_allclose(path.at(0.15).params, today.fit(0.15).params)
    graphs = load("graphs")
    assert_allclose(graphs["results"][2].at(0.2).precision, hd.graphical(graphs["new"]).fit(0.2).precision)
    assert load("mixtures")["results"][1].at(0.2).converged


def test_an_old_portfolio_has_no_returns(load):
    result, path = load("portfolios")["results"]
    assert path.at(0.1).risk == path.criteria["risk"].iloc[0]
    for ask in (lambda: result.path, path.select, lambda: path.at(0.05)):
        with pytest.raises(hd.io.NeedsDataError, match="returns"):
            ask()


def test_subjects_stay_out_of_a_saved_file(load, tmp_path):
    with pytest.raises(ValueError, match="include_subjects"):
        load("formula 7")["results"][0].save(tmp_path / "new.hdstats")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_ordinary_data_beside_a_result(load, version, protocol):
    found = load(f"containers {protocol}", version)[1]
    for value, expected in zip(found, made.containers(), strict=True):
        assert type(value) is type(expected)
        if isinstance(expected, pd.DataFrame | pd.Series):  # the versions differ in the types of text and times
            assert value.to_csv() == expected.to_csv()
        else:
            assert_array_equal(value, expected)


@pytest.mark.parametrize(
    ("name", "missing"),
    [
        ("own functions", "'softplus': ..., 'special.erf': ..., 'cube'"),
        ("own loss", "'rho': ..., 'psi'"),
        ("own penalty", "'Logarithmic'"),
    ],
)
def test_the_users_code_must_be_passed_again(load, name, missing):
    with pytest.raises(ValueError, match=missing):
        load(name, functions=None)


def test_sliced_arrow_columns_and_regular_dates(load):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(
        {"text": ["a", None, "é", "d"], "whole": [1, 2, None, 4]}, pd.date_range("2020-01-01", periods=4)
    )
    frame = frame.convert_dtypes(dtype_backend="pyarrow")[1:]
    found = load(pickle.dumps([hd.penalties.Lasso(), frame]))[1]
    assert (found.to_csv(), found.index.freq) == (frame.to_csv(), frame.index.freq)


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def test_nothing_that_a_file_names_is_called(load, tmp_path):
    marker = tmp_path / "marker"
    for value, name in [
        (Call(open, (str(marker), "w")), "io.open"),
        (Call(np.memmap, (str(marker), "u1", "w+", 0, 1)), "numpy.memmap"),
        (Call(getattr, (pd.Series([1]), "to_csv")), "builtins.getattr"),
        (deque([1]), "collections.deque"),
        (open, "io.open"),
    ]:
        with pytest.raises(ValueError, match=f"{name}', which is not allowed"):
            load(pickle.dumps([hd.penalties.Lasso(), value]))
    assert not marker.exists()


def test_a_series_cannot_pose_as_an_array_interface(load):
    with pytest.raises(ValueError, match="starts with '__array'"):
        load(pickle.dumps([hd.penalties.Lasso(), pd.Series({"__array_interface__": {}})]))


def test_a_foreign_name_is_refused_even_where_it_is_not_read(load):
    content = FILES[3]["imputed.pkl"]
    with pytest.raises(ValueError, match="PCG65"):
        load(content.replace(b"PCG64", b"PCG65"))


@pytest.mark.parametrize(("code", "cause"), [(b".dt.data", "attribute 'data'"), (b"+open(1)", "name 'open'")])
def test_formulas_have_the_allow_list_of_saved_files(load, code, cause):
    with pytest.raises(ValueError, match=cause):
        load(FILES[3]["formula 7.pkl"].replace(b".dt.days", code))


def test_files_that_cannot_be_opened(load):
    content, result = FILES[3]["lm.pkl"], hd.lm("y ~ g0 + g1", made.table()).fit()
    packed = gzip.compress(content)
    for refused, cause in [
        ("dask", "Dask graph"),
        (content[:-1], "truncated"),
        (content[:900], "truncated"),
        (b"\x80\x02]r\x00\x00\x01\x00.", "memo"),
        (gzip.compress(b"a,b"), "not an hdstats file"),
        (packed[:-20], "truncated"),
        (packed[:-8] + bytes(8), "damaged"),
        (content.replace(b"_candidates", b"_candidatez"), "inconsistent"),
        (pickle.dumps(result), "pickle.load"),
        (pickle.dumps(result.fdr()), "pickle.load"),
    ]:
        with pytest.raises(ValueError, match=cause):
            load(refused)


@pytest.mark.parametrize("name", ["lmm", "glmm", "imputed", "glm"])
def test_results_paths_refits_and_reports(stored, name):
    old = stored[name]
    result, refit = old["result"], old["refit"]
    assert_allclose(result.params, old["params"])
    assert_allclose(result.predict(old["data"]), old["predictions"])
    assert_allclose(old["path"].at(result.lam).params, old["params"])
    assert_allclose(refit.nominal.params, old["refit params"])
    assert_allclose(refit.nominal.bse, old["refit bse"])
    assert_allclose(refit.predict(old["data"]), old["refit predictions"])
    assert_allclose(old["report"].candidates["q-value"], old["q-values"])

    # The adjusted tests are today's, and not what the pickle had cached.
    assert_allclose(refit.summary_frame(), result.refit().summary_frame(), rtol=1e-6)
    assert np.isfinite(result.fdr().candidates["q-value"]).all()
    for each in (result, refit, old["path"], old["path"].select("ebic"), old["report"]):
        assert each.summary().as_text()


def test_an_ordinary_fit(stored):
    assert_allclose(stored["ordinary"]["result"].summary_frame(), stored["ordinary"]["table"])
