"""What is read, and how often, when a design is tall or held elsewhere."""

import tracemalloc

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import lasso_path

import hdstats as hd
from hdstats.storage import Dense, Remote, remote
from hdstats.storage.joined import Joined
from hdstats.storage.streamed import DenseTiles, Streamed


@pytest.mark.parametrize("layout", [np.asfortranarray, np.ascontiguousarray, np.float32])
def test_a_tall_path_is_scikit_learns_and_copies_no_columns(layout):
    rng = np.random.default_rng(0)
    X = layout(rng.normal(size=(10_000, 300)) + 5)
    y, lambdas = X[:, :3].sum(axis=1, dtype=float) + rng.normal(size=len(X)), [0.5, 0.02, 0.005]
    model = hd.LM(y, X, penalty="lasso", standardize=False)
    tracemalloc.start()
    path = model.fit_path(lambdas, tol=1e-9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected = lasso_path(X - X.mean(axis=0, dtype=float), y - y.mean(), alphas=lambdas, tol=1e-12)[1]
    assert_allclose(path.params.iloc[:, 1:], expected.T, atol=1e-8)
    assert peak < 8 * X.size


def chunked(X):
    return Remote(dask.array.from_array(X, chunks=(7, 5)))


STORAGES = {
    "dask": chunked,
    "streamed": lambda X: Streamed(DenseTiles(X)),
    "joined": lambda X: Joined(Dense(X[:, :2].copy()), chunked(X[::-1, 2:]), np.arange(20)[::-1].copy(), np.arange(12)),
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("storage", STORAGES)
def test_many_products_are_those_of_the_normalized_columns(storage, intercept):
    rng, rows = np.random.default_rng(0), np.r_[0:6, 14:20]  # no row of the middle chunks
    X, weights, vectors = rng.normal(size=(20, 12)), np.resize([0.5, 1.5], 12), rng.normal(size=(3, 12))
    X[:, 4] += 1e7
    Z = X[rows] - intercept * weights @ X[rows] / 12
    Z = np.column_stack([np.ones((12, int(intercept))), Z / np.sqrt(weights @ Z**2 / 12)])
    matrix = STORAGES[storage](X).matrix(rows, weights, intercept, 1, None)
    assert_allclose(matrix.many_products(vectors), vectors @ Z / 12, atol=1e-8)


def test_a_function_of_columns_gets_them_in_their_order():
    X, rows = np.random.default_rng(0).normal(size=(20, 12)), np.array([3, 3, 19, 0])
    sets = [np.array(each) for each in ([0, 1], [2, 7], [11, 4, 6], [10])]
    for found, columns in zip(chunked(X).map_columns(np.copy, rows, sets, 1), sets, strict=True):
        assert np.array_equal(found, X[np.ix_(rows, columns)])


def test_a_column_is_fetched_once(monkeypatch):
    rng, fetched, read = np.random.default_rng(0), [], Remote.read
    X = rng.normal(size=(100, 400))
    monkeypatch.setattr(
        Remote, "read", lambda self, rows, columns: fetched.extend(columns) or read(self, rows, columns)
    )
    result = hd.LM(X[:, 5] + rng.normal(size=100), dask.array.from_array(X, chunks=(100, 400))).fit()
    assert result.refit().pvalues["x5"] < 1e-3
    assert 5 in fetched
    assert len(fetched) == len(set(fetched))


def test_only_the_rows_that_are_asked_for_come_back(monkeypatch):
    X, rows, sizes, cells = np.arange(240.0).reshape(20, 12), np.array([1, 15, 16]), [], remote._cells
    monkeypatch.setattr(remote, "_cells", lambda *given: sizes.append((part := cells(*given)).size) or part)
    assert np.array_equal(chunked(X).read(rows, np.array([11, 0, 6])), X[np.ix_(rows, [11, 0, 6])])
    assert sum(sizes) == 9


def test_a_dask_array_without_columns_leaves_the_mean():
    y = np.arange(9.0)
    assert_allclose(hd.LM(y, dask.array.from_array(np.empty((9, 0)), chunks=(5, 1))).fit().params, [4])
