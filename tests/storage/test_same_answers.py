"""Every storage gives the coefficients of a float64 array in memory."""

import pickle
import tracemalloc

import dask.array
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose
from scipy import sparse
from storage_support import write_bed
from support import Case

import hdstats as hd

STORAGES = ["csc", "csr", "float32 C", "float32 F", "memory map", "genotypes", "dask", "zarr"]


def stored(kind, X, folder):
    if kind in ("csc", "csr"):
        return sparse.csc_array(X) if kind == "csc" else sparse.csr_matrix(X.astype(int))
    if kind.startswith("float32"):
        return np.array(X, dtype=np.float32, order=kind[-1])
    if kind == "memory map":
        np.save(folder / "X.npy", X)
        return np.load(folder / "X.npy", mmap_mode="r")
    if kind == "genotypes":
        return hd.genetics.read_bed(write_bed(folder, X))
    if kind == "zarr":
        zarr.open(folder / "X.zarr", mode="w", shape=X.shape, chunks=(200, 100), dtype=X.dtype)[:] = X
        return zarr.open(folder / "X.zarr", mode="r")
    return dask.array.from_array(X, chunks=(70, 100))


def dosages(kind, n=123, p=150):
    case, rng = Case(kind, n=n, p=3), np.random.default_rng(1)
    X = rng.binomial(2, 0.15, (n, p)).astype(float)
    X[:, :3], X[:, 7] = np.argsort(np.argsort(case.X, axis=0), axis=0) * 3 // n, 0
    return case, X


def model(case, X, **options):
    if case.kind == "mixed":
        return hd.LMM(case.y, X, case.groups, case.Z, **options)
    return hd.GLM(case.y, X, case.kind, **options)


@pytest.mark.parametrize(
    ("kind", "penalty"),
    [
        ("gaussian", "lasso"),
        ("binomial", "mcp"),
        ("mixed", "scad"),
        ("poisson", "slope"),
        ("gaussian", "group_lasso"),
        ("gaussian", "ridge"),
    ],
)
@pytest.mark.parametrize("storage", STORAGES)
def test_paths(storage, kind, penalty, tmp_path):
    case, X = dosages(kind)
    case.y[5] = np.nan
    if penalty == "group_lasso":
        penalty = hd.penalties.GroupLasso(np.arange(150) // 3)
    options = {"penalty": penalty, "weights": 1 + np.arange(123) % 3, "unpenalized": [9]}
    dense, other = model(case, X, **options), model(case, stored(storage, X, tmp_path), **options)
    lambdas = dense.fit_path().lambdas[[3, 20]]
    assert_allclose(other.fit_path(lambdas, tol=1e-10).params, dense.fit_path(lambdas, tol=1e-10).params, atol=1e-7)


@pytest.mark.parametrize("storage", STORAGES[:-1])
def test_tuning_tests_and_prediction(storage, tmp_path):
    case, X = dosages("gaussian")
    held = stored(storage, X, tmp_path)
    dense, other = (
        hd.LM(case.y, each, penalty="lasso").fit_path([0.4, 0.2], tol=1e-10).select(hd.tuning.CrossValidation(3))
        for each in (X, held)
    )
    other = pickle.loads(pickle.dumps(other))
    assert_allclose(other.tuning, dense.tuning, rtol=1e-7)
    assert_allclose(other.refit().pvalues, dense.refit().pvalues, rtol=1e-6)
    assert_allclose(other.predict(held), dense.fittedvalues, atol=1e-7)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("penalty", ["lasso", "elastic_net", "scad"])
@pytest.mark.parametrize("kind", ["gaussian", "binomial"])
def test_a_whole_sparse_path_is_optimal(kind, penalty, intercept):
    case = Case(kind, n=100, p=400)
    case.X[np.random.default_rng(0).uniform(size=case.X.shape) > 0.1] = 0
    ours = hd.GLM(case.y, sparse.csc_array(case.X), kind, penalty=penalty, intercept=intercept).fit_path()
    lam = ours.lambdas[1 if (kind, penalty) == ("binomial", "scad") else -2]  # a rare column soon separates
    if intercept:
        assert case.violation(ours.at(lam)) <= 1e-3 * lam
    elif penalty != "scad":
        dense = hd.GLM(case.y, case.X, kind, penalty=penalty, intercept=False).fit(lam, tol=1e-9)
        assert_allclose(ours.at(lam).fittedvalues, dense.fittedvalues, atol=1e-3)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("penalty", ["lasso", "scad"])
def test_screening_from_a_rounded_copy_certifies_the_exact_columns(penalty, order):
    case = Case("gaussian", n=101, p=3001)
    case.X[:, 5] += 1e7
    case.X[0, 6] = 1e6
    case.X = np.array(case.X, order=order)
    path = case.model(penalty=penalty).fit_path(tol=1e-7)
    assert max(case.violation(path.at(lam)) for lam in path.lambdas[::5]) <= 1.1e-7 * path.lambdas[0]


def peak_bytes(job):
    tracemalloc.start()
    result = job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


@pytest.mark.parametrize("storage", ["float32 F", "memory map", "csc"])
def test_no_dense_copy_is_made(storage, tmp_path):
    rng = np.random.default_rng(0)
    X = (rng.uniform(size=(2000, 4000)) < 0.02).astype(float)
    held, y = stored(storage, X, tmp_path), 3 * X[:, 0] + rng.normal(size=2000)
    result, peak = peak_bytes(lambda: hd.LM(y, held).fit(0.2))
    assert result.selected == ["x0"]
    assert peak < X.nbytes / 8


def test_a_factor_of_many_levels_stays_sparse():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"site": rng.integers(500, size=8000), "x": rng.normal(size=8000)})
    data["y"] = 4 * (data.site == 7) + data.x * (1 + 4 * (data.site == 9)) + rng.normal(size=8000)
    result, peak = peak_bytes(lambda: hd.lm("y ~ C(site) * x", data, penalty="lasso").fit(0.05, tol=1e-9))
    dummies = pd.get_dummies(data.site, drop_first=True, dtype=float).to_numpy()
    dense = hd.LM(data.y, np.column_stack([dummies, data.x, dummies * data[["x"]].to_numpy()]), penalty="lasso")
    assert_allclose(result.params, dense.fit(0.05, tol=1e-9).params, atol=1e-7)
    assert_allclose(result.predict(data), result.fittedvalues)
    assert peak < dense.exog.nbytes / 4


@pytest.mark.parametrize("storage", ["csc", "float32 C", "dask"])
def test_gaps_are_named_or_dropped(storage, tmp_path):
    case, X = dosages("gaussian")
    X[4, 11] = np.nan
    with pytest.raises(ValueError, match="'x11'"):
        hd.LM(case.y, stored(storage, X, tmp_path))
    ours, dense = (
        hd.LM(case.y, each, missing="drop", penalty="lasso").fit(0.3, tol=1e-9)
        for each in (stored(storage, X, tmp_path), X)
    )
    assert_allclose(ours.params, dense.params, atol=1e-7)


def strided(values):
    return np.repeat(values, 2)[::2]


def test_a_sparse_matrix_with_strided_parts():
    case, X = dosages("gaussian")
    held = sparse.csc_array(X)
    held.data, held.indices, held.indptr = map(strided, (held.data, held.indices, held.indptr))
    ours, dense = (hd.LM(case.y, each, penalty="lasso").fit(0.2, tol=1e-9) for each in (held, X))
    assert_allclose(ours.params, dense.params, atol=1e-7)


@pytest.mark.parametrize("chunk", [sparse.csr_matrix, sparse.csc_array, np.ma.masked_invalid])
def test_dask_chunks_that_are_sparse_or_masked(chunk):
    case, X = dosages("gaussian")
    X[4, 11] = np.nan
    held = dask.array.from_array(X, chunks=(70, 100)).map_blocks(chunk, meta=chunk(X[:1]))
    with pytest.raises(ValueError, match="'x11'"):
        hd.LM(case.y, held)
    ours, dense = (hd.LM(case.y, each, missing="drop", penalty="lasso").fit(0.3, tol=1e-9) for each in (held, X))
    assert_allclose(ours.params, dense.params, atol=1e-7)
    assert_allclose(ours.predict(held), dense.predict(X), atol=1e-6)


def test_what_lies_under_a_dask_mask_is_not_used():
    case, X = dosages("gaussian")
    X[4, 11] = case.y[6] = -9
    y, held = (dask.array.ma.masked_equal(dask.array.from_array(each), -9) for each in (case.y, X.astype(int)))
    assert hd.LM(y, held, missing="drop").nobs == len(X) - 2
