"""Fits to an AnnData, or with features=, against those to the merged table."""

import pickle
import tracemalloc

import dask.array
import numpy as np
import pandas as pd
import pytest
import zarr
from assays_support import annotated, backed, study
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import sparse

import hdstats as hd
from hdstats.design import assays
from hdstats.marginal import features
from hdstats.storage import Dense, streamed
from hdstats.storage.joined import Joined

GENES = "cols('gene_*')"
KINDS = ["dense", "csr", "csc", "counts", "backed", "backed csr", "backed csc", "zarr", "dask"]


@pytest.fixture
def small_tiles(monkeypatch):
    """Treat a small matrix as a large one."""
    monkeypatch.setattr(assays, "_MOST_COPIED", 0)
    monkeypatch.setattr(streamed, "_CELLS_IN_A_TILE", 700)
    monkeypatch.setattr(streamed.Streamed, "cells_kept", 1600)
    monkeypatch.setattr(features, "_MOST_AT_ONCE", 16)
    monkeypatch.setattr(features, "_CELLS_READ_AHEAD", 1400)


def stored(kind, assay, folder):
    X = assay.to_numpy()
    if kind.endswith(("csr", "csc", "counts")):
        X = sparse.csc_matrix(X) if kind.endswith("csc") else sparse.csr_matrix(X)
    if kind == "zarr":
        X = zarr.open(folder / "X.zarr", mode="w", shape=X.shape, chunks=(25, 25), dtype=X.dtype)
        X[:] = assay.to_numpy()
    if kind.startswith("backed"):
        return backed(assay, X, folder / "X.h5ad")
    return annotated(assay, dask.array.from_array(X, (25, 40)) if kind == "dask" else X)


def same(first, second):
    assert_series_equal(first, second, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_matrix_gives_the_merged_tables_answers(kind, small_tiles, tmp_path):
    frame, assay, _ = study(visits=2, zeros=0.4)
    assay = (3 * assay).astype(np.int32) if kind == "counts" else assay
    frame = frame[frame["subject"] != "S005"]
    merged, data = frame.join(assay, on="subject"), stored(kind, assay, tmp_path)
    formula = "y ~ cols('gene_?') + arm + log1p(gene_30) + cols('gene_[1245]?') + gene_1:time + (1 | subject)"
    ours, theirs = (
        hd.lmm(formula, table, penalty="lasso", **more).fit(lam=0.2)
        for table, more in ((frame, {"features": data}), (merged, {}))
    )
    assert len(theirs.selected) > 1
    same(ours.params, theirs.params)
    same(ours.predict(frame, features=data), theirs.predict(merged))
    formula = f"{GENES} ~ arm + age"
    fits = hd.featurewise(formula, frame, features=data, counts=True), hd.featurewise(formula, merged, counts=True)
    assert_frame_equal(*(each.fit().test("arm") for each in fits), rtol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["dense", "csr", "backed csc", "backed"])
def test_the_joined_matrix_is_the_one_written_out(kind, intercept, small_tiles, tmp_path):
    rng = np.random.default_rng(0)
    assay = study(zeros=0.5)[1].astype(float).assign(gene_2=0.1, gene_3=0.0, gene_4=1e6 + rng.normal(size=40))
    assay.columns = assay.columns.astype(object)
    own, codes, sources = rng.normal(size=(90, 2)), rng.integers(40, size=90), np.array([9, 0, 4, 5, 6, 1, 61])
    joined = Joined(Dense(own), assays.as_assay(stored(kind, assay, tmp_path), None).storage, codes, sources)
    plain = Dense(np.hstack([own, assay.to_numpy()[codes]])[:, sources].copy())
    rows, weights, vector = np.arange(10, 60), rng.dirichlet(np.ones(50)) * 50, rng.normal(size=50)
    expected, first = (each.matrix(rows, weights, intercept, 1, None) for each in (plain, joined))
    for matrix in first, joined.matrix(rows, weights, intercept, 1, first.moments):
        assert_allclose(matrix.units, expected.units, rtol=1e-9)
        assert_allclose(matrix.products(vector), expected.products(vector), atol=1e-9)
        assert_allclose(*(each.take(np.arange(7)) for each in (matrix, expected)), atol=1e-9)
    assert_allclose(*(each.combine(rows, np.arange(7), vector[:7]) for each in (joined, plain)))


MODELS = {
    "glm": lambda *given, **more: hd.glm(f"I(y > 0) ~ age + {GENES}", *given, family="binomial", **more),
    "glmm": lambda *given, **more: hd.glmm(f"I(y > 0) ~ {GENES} + (1 | subject)", *given, family="binomial", **more),
    "cox": lambda *given, **more: hd.cox(f"Surv(exp(-y), age > 25) ~ {GENES} + strata(arm)", *given, **more),
    "ordinal": lambda *given, **more: hd.ordinal(f"cut(y, [-99, -1, 2, 99]) ~ {GENES}", *given, **more),
    "multinomial": lambda *given, **more: hd.multinomial(f"cut(y, [-99, -1, 2, 99]) ~ {GENES}", *given, **more),
    "mixture": lambda *given, **more: hd.mixture(f"y ~ {GENES}", *given, n_components=1, **more),
    "abslope": lambda *given, **more: hd.abslope(f"y ~ {GENES}", *given, **more),
    "dantzig": lambda *given, **more: hd.dantzig(f"y ~ {GENES}", *given, **more),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_takes_features(name):
    frame, assay, merged = study(visits=3, genes=12)
    ours, theirs = MODELS[name](frame, features=assay).fit(), MODELS[name](merged).fit()
    assert ours.selected == theirs.selected != []
    assert_allclose(ours.predict(frame, features=assay), theirs.predict(merged), rtol=1e-4, atol=1e-7)


def test_a_baseline_assay_gives_the_same_units_folds_and_discoveries():
    frame, assay, merged = study(visits=3)
    models = hd.lm("y ~ .", frame, features=assay), hd.lm("y ~ . - subject", merged)
    assert models[0].exog_names == models[1].exog_names
    ours, theirs = (each.fit() for each in models)
    assert any("only 40 distinct measurements" in note for note in ours.summary().notes)
    same(ours.refit().pvalues, theirs.refit().pvalues)
    assert ours.fdr().sets == theirs.fdr().sets != []
    assert_frame_equal(*(each.validate(folds=3).predictions for each in models), rtol=1e-6)


def test_a_path_that_screens_from_a_sketch_of_the_assay():
    frame, assay, merged = study(subjects=60, visits=2, genes=1800)
    settings = {"penalty": "lasso", "independent_rows": True, "penalty_weights": {"gene_9": 0.1, "time": 3}}
    ours = hd.lm(f"y ~ time + {GENES}", frame, features=assay, **settings).fit_path(tol=1e-9)
    theirs = hd.lm(f"y ~ time + {GENES}", merged, **settings).fit_path(tol=1e-9)
    assert_allclose(ours.params, theirs.params, atol=1e-5)


def peak(make):
    tracemalloc.start()
    try:
        make()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_visits_do_not_copy_the_assay():
    frame, assay, _ = study(subjects=100, visits=40, genes=4000)
    used = peak(lambda: hd.lmm(f"y ~ time + {GENES} + (1 | subject)", frame, features=assay))
    assert used < 8 * len(frame) * assay.shape[1] / 4


def test_a_large_sparse_matrix_is_not_copied():
    n, p, each, rng = 8000, 2000, 1000, np.random.default_rng(0)
    indices = (2 * np.arange(each, dtype=np.int32) + rng.integers(2, size=(n, each), dtype=np.int32)).ravel()
    X = sparse.csr_matrix((rng.random(n * each, np.float32), indices, each * np.arange(n + 1)), (n, p))
    labels = pd.DataFrame(index=[f"c{k}" for k in range(n)]).assign(y=X[:, 5].toarray()[:, 0] + rng.normal(size=n))
    data = annotated(pd.DataFrame(columns=[f"g{j}" for j in range(p)]), X, labels)
    found = []
    used = peak(lambda: found.extend(hd.lm("y ~ .", data, penalty="lasso").fit(lam=0.2).selected))
    assert found == ["g5"]
    assert used < (X.data.nbytes + X.indices.nbytes) * 0.6


@pytest.mark.parametrize("kind", ["table", "csr", "backed", "dask"])
def test_gaps(kind, small_tiles, tmp_path):
    frame, assay, _ = study(visits=2, genes=12)
    assay.iloc[3, 2] = assay.iloc[5, 11] = np.nan
    merged, data = frame.join(assay, on="subject"), assay if kind == "table" else stored(kind, assay, tmp_path)
    with pytest.raises(ValueError, match=r"2 of 80 rows have missing values: 'gene_2' \(2\)"):
        hd.lm("y ~ cols('gene_?')", frame, features=data)
    for missing in ("drop", "impute"):
        ours = hd.lm("y ~ cols('gene_?')", frame, features=data, missing=missing, penalty="lasso").fit(lam=0.1)
        theirs = hd.lm("y ~ cols('gene_?')", merged, missing=missing, penalty="lasso").fit(lam=0.1)
        same(ours.params, theirs.params)
        same(ours.predict(frame, features=data), theirs.predict(merged))


def test_an_anndata_in_place_of_the_frame_and_its_layer_in_new_data(tmp_path):
    frame, assay, merged = study(subjects=80)
    obs, merged = (each.set_index("subject").rename_axis(None).loc[assay.index] for each in (frame, merged))
    data = annotated(assay, np.ones(assay.shape), obs, layers={"logs": sparse.csr_matrix(assay.to_numpy())})
    ours, theirs = hd.lm("y ~ .", data[:50], layer="logs").fit(), hd.lm("y ~ .", merged[:50]).fit()
    same(ours.params, theirs.params)
    ours.save(tmp_path / "fit.hdstats")
    for fit in ours, hd.load(tmp_path / "fit.hdstats"), pickle.loads(pickle.dumps(ours)):
        same(fit.predict(data[50:]), theirs.predict(merged[50:]))
        same(fit.predict(merged[50:]), theirs.predict(merged[50:]))
    same(ours.refit(data[50:]).pvalues, theirs.refit(merged[50:]).pvalues)
    assert ours.predict(data, layer="X").nunique() == 1
    with pytest.raises(ValueError, match="no layer 'logs'"):
        ours.predict(annotated(assay, obs=obs))
    with pytest.raises(ValueError, match="pass those of the new rows as features="):
        ours.predict(obs)
    table = hd.featurewise("cols('*') ~ arm", data, layer="logs").fit().test()
    assert_frame_equal(table, hd.featurewise(f"{GENES} ~ arm", merged).fit().test())


def test_two_assays(small_tiles):
    frame, assay, merged = study(visits=2, genes=30, zeros=0.3)
    rng, labels = np.random.default_rng(1), [f"v{k}" for k in range(80)]
    proteins = pd.DataFrame(rng.normal(size=(80, 5)), labels).add_prefix("p")
    data = annotated(proteins, sparse.csr_matrix(proteins.to_numpy()), frame.set_axis(labels))
    merged, formula = merged.set_axis(labels).join(proteins), f"y ~ {GENES} + time + cols('p*')"
    ours = hd.lm(formula, data, features=assay, penalty="lasso").fit(lam=0.02)
    same(ours.params, hd.lm(formula, merged, penalty="lasso").fit(lam=0.02).params)


def test_features_of_any_type_keep_their_order_and_are_not_changed():
    frame, assay, _ = study(visits=2, genes=8)
    assay.insert(2, "batch", pd.Categorical(["b", "a"] * 20, ["b", "a"]))
    assay = assay.assign(snp=np.arange(40) % 3, flag=np.arange(40) > 9, count=pd.array(np.arange(40) ** 2, "Int64"))[1:]
    before, formula = (frame.copy(), assay.copy()), "y ~ C(snp) + . - subject + gene_1:arm"
    model = hd.lm(formula, frame, features=assay, penalty=None)
    assert_frame_equal(frame, before[0])
    assert_frame_equal(assay, before[1])
    expected = hd.lm(formula, frame.join(assay, on="subject", how="inner"), penalty=None).fit()
    assay.iloc[:, 0] = np.float32(0)
    same(model.fit().params, expected.params)
    assert_frame_equal(*(each.marginal_means("arm").table for each in (model.fit(), expected)))


def test_one_model_for_each_feature_counts_the_unmatched_rows():
    frame, assay, _ = study(visits=3, genes=12)
    formula = "y ~ time + gene_7 + each('gene_*') + (1 | subject)"
    ours = hd.featurewise(formula, frame, features=assay[2:], cluster="subject").fit()
    theirs = hd.featurewise(formula, frame.join(assay[2:], on="subject", how="inner"), cluster="subject").fit()
    assert_frame_equal(ours.test(), theirs.test())
    assert ("Rows dropped (no features)", "6") in ours.summary().facts
    assert assay.index[0] in str(ours.summary())
