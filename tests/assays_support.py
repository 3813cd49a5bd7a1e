"""A study whose genes are in a table of their own, and its AnnData."""

import anndata
import h5py
import numpy as np
import pandas as pd


def study(subjects=40, visits=1, genes=60, zeros=0.0, seed=0):
    """The visits, in no order; the genes, by subject in another order; and the two merged."""
    rng = np.random.default_rng(seed)
    ids = pd.Index([f"S{k:03}" for k in range(subjects)], dtype=object)
    X = rng.gamma(4, size=(subjects, genes)).astype(np.float32) * (rng.random((subjects, genes)) >= zeros)
    assay = pd.DataFrame(X, ids, pd.Index([f"gene_{j}" for j in range(genes)], dtype=object))
    rows = rng.permutation(subjects * visits)
    subject, time = rows // visits, rows % visits
    eta = X[subject, 1] - X[subject, 7] + time / 2 + rng.normal(size=subjects)[subject] / 2
    frame = pd.DataFrame({"subject": ids[subject], "y": eta + rng.normal(size=len(rows)) / 2, "time": time})
    frame["age"] = rng.integers(20, 70, subjects)[subject]
    frame["arm"] = np.where(subject % 2, "drug", "control")
    return frame, assay.iloc[rng.permutation(subjects)], frame.join(assay, on="subject")


def annotated(assay, X=None, obs=None, **more):
    obs = pd.DataFrame(index=assay.index) if obs is None else obs
    return anndata.AnnData(assay.to_numpy() if X is None else X, obs, pd.DataFrame(index=assay.columns), **more)


def backed(assay, X, path):
    """With X in an HDF5 file. The labels are added afterwards, since not every anndata can write pandas' text."""
    with h5py.File(path, "w") as file:
        anndata.io.write_elem(file, "X", X)
        for name, length in zip(("obs", "var"), X.shape, strict=True):
            anndata.io.write_elem(file, name, pd.DataFrame(index=pd.Index(map(str, range(length)), dtype=object)))
    data = anndata.read_h5ad(path, backed="r")
    data.obs_names, data.var_names = assay.index, assay.columns
    return data
