"""Dask workers in processes of their own, on this machine's loopback interface."""

import os

import dask.array
import joblib
import numpy as np
import pandas as pd
import pytest
import zarr
from assays_support import annotated
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import hdstats as hd
from hdstats.storage import Remote, remote, streamed

WORKER_BYTES = 400e6
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(scope="module")
def client():
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit=WORKER_BYTES, silence_logs=50, **settings
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def study(folder, n, p, chunks):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(n, p), dtype=np.int8)
    zarr.open(folder / "X.zarr", mode="w", shape=X.shape, chunks=chunks, dtype=X.dtype)[:] = X
    return X[:, 0] - X[:, -1] + rng.normal(size=n), X, dask.array.from_zarr(folder / "X.zarr")


def test_folds_and_splits_on_joblibs_dask_back_end(client, tmp_path):
    y, X, _ = study(tmp_path, 100, 200, (100, 100))

    def answers():
        result = hd.LM(y, X, penalty="lasso").fit(select="cv")
        return result.tuning["score"], result.fdr(method="split").candidates["p-value"]

    with joblib.parallel_config(backend="dask"):
        remote = answers()
    for ours, local in zip(remote, answers(), strict=True):
        assert ours.equals(local)


def test_a_matrix_larger_than_the_workers_memory(client, tmp_path):
    y, X, remote = study(tmp_path, 2500, 44000, (2500, 1000))
    remote = remote.astype(float)
    assert remote.nbytes > 2 * WORKER_BYTES
    ours, local = (hd.LM(y, each, penalty="lasso").fit(0.5, tol=1e-9) for each in (remote, X.astype(np.float32)))
    assert ours.selected == ["x0", "x43999"]
    assert_allclose(ours.params, local.params, atol=1e-9)


def test_a_worker_dies_in_the_middle_of_a_fit(client, tmp_path):
    y, X, remote = study(tmp_path, 200, 600, (100, 300))
    fuse, passes = tmp_path / "fuse", []

    def fragile(block):
        try:
            fuse.unlink()
        except FileNotFoundError:
            return block
        os._exit(1)

    class Counted(Remote):
        def products(self, vector):
            passes.append(fuse.touch() if len(passes) == 3 else None)
            return super().products(vector)

    lambdas = [0.5, 0.3, 0.2, 0.15]
    ours = hd.LM(y, Counted(remote.map_blocks(fragile, meta=X[:0])), penalty="lasso").fit_path(lambdas, tol=1e-9)
    assert len(passes) > 4
    assert not fuse.exists()
    assert_allclose(ours.params, hd.LM(y, X, penalty="lasso").fit_path(lambdas, tol=1e-9).params, atol=1e-8)


@pytest.mark.parametrize("kind", ["zarr", "dask"])
def test_workers_read_the_features_themselves(kind, client, tmp_path, monkeypatch):
    y, X, lazy = study(tmp_path, 30, 2100, (30, 700))
    genes = pd.DataFrame(X, [f"s{k}" for k in range(30)]).add_prefix("g")
    frame = pd.DataFrame({"y": y, "sample": genes.index})[::-1]
    expected = hd.featurewise("cols('g*') ~ y", frame.join(genes, on="sample")).fit().test()
    stored = zarr.open(tmp_path / "X.zarr") if kind == "zarr" else lazy.persist()
    client.wait_for_workers(2)  # one may be restarting, and for a single worker joblib does the work itself
    monkeypatch.delattr(streamed.DenseTiles, "read")  # only in this process
    monkeypatch.delattr(remote.Remote, "read")
    monkeypatch.delattr(dask.array.Array, "__array__")
    with joblib.parallel_config(backend="dask"):
        found = hd.featurewise("cols('g*') ~ y", frame, features=annotated(genes, stored)).fit().test()
    pd.testing.assert_frame_equal(found, expected)
