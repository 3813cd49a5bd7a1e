"""Lasso, SCAD and MCP paths, and cross-validation, beside glmnet, adelie, scikit-learn and skglm."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from common import Race, best_of, run_python, run_r, sparse_path, timed
from scipy import sparse
from sklearn.linear_model import lasso_path
from workloads import Workload

import hdstats as hd

PEER_TOL = 1e-10  # glmnet's and adelie's, which leaves a KKT violation of 1e-5 to 1e-4


def violation(work: Workload, path: np.ndarray, lambdas: np.ndarray, penalty: str = "lasso") -> float:
    """The worst KKT violation on the path, over the largest lambda."""
    gradients, lam, t = work.gradients(path), np.outer(lambdas, np.arange(path.shape[1]) > 0), np.abs(path)
    slopes = lam
    if penalty != "lasso":
        slopes = np.maximum(lam - t / 3, 0) if penalty == "mcp" else np.clip((3.7 * lam - t) / 2.7, 0, lam)
    breaches = np.where(path == 0, np.abs(gradients) - lam, np.abs(gradients - slopes * np.sign(path)))
    return float(breaches.max() / lambdas[0])


def races(name: str) -> Iterator[Race]:
    work = Workload.named(name)
    return best_of(7 if np.prod(work.X.shape) < 1e6 else 3 if name == "tall" else 1, lambda: one_round(work))


def one_round(work: Workload) -> Iterator[Race]:
    name = work.name
    lambdas, is_sparse = work.grid(work.lasso_top), sparse.issparse(work.X)
    repeats = 15 if np.prod(work.X.shape) < 1e6 else 3
    arrays, shape = {"X": work.X, "y": work.y, "lambdas": lambdas}, (100, work.X.shape[1] + 1)
    if is_sparse:
        arrays |= {"X": work.X.data, "rows": work.X.indices, "starts": work.X.indptr}

    def measured(answer: dict, penalty: str = "lasso") -> tuple[float, float]:
        return answer["seconds"], violation(work, sparse_path(answer, shape), lambdas, penalty)

    def ours(penalty: str, tol: float, X: Any = work.X) -> tuple[float, float]:
        seconds, path = timed(
            lambda: hd.GLM(work.y, X, work.family, penalty=penalty).fit_path(lambdas, tol=tol), repeats + 2
        )
        return seconds, violation(work, path.params.to_numpy(), lambdas, penalty)

    settings = {"family": work.family, "tol": PEER_TOL, "repeats": 1 if np.prod(work.X.shape) > 1e7 else repeats}
    glmnet = measured(run_r("glmnet", arrays, **settings))
    peers = {"glmnet": (glmnet, {"tall": 1, "sparse": 1, "khan": 4}.get(name, 3))}
    if name == "tall":
        seconds, (_, path, _) = timed(lambda: lasso_path(work.X, work.y - work.y.mean(), alphas=lambdas, tol=1e-6), 7)
        peers["scikit-learn"] = (seconds, violation(work, np.insert(path.T, 0, work.y.mean(), axis=1), lambdas)), 1.5
    elif not is_sparse:
        peers["adelie"] = measured(run_python("adelie", arrays, group_size=1, threads=[1, 2], **settings)), 2
    lasso = ours("lasso", min(1e-5, *(accuracy for (_, accuracy), _ in peers.values())))
    for peer, (theirs, target) in peers.items():
        yield Race(f"lasso, {work.name}", peer, lasso, theirs, target, work.pass_seconds)
    if name in ("wide", "omics", "tall"):
        for penalty in ("scad", "mcp"):
            folded = ours(penalty, min(1e-5, glmnet[1]))
            yield Race(f"{penalty.upper()}, {name}", "glmnet's lasso", folded, glmnet, 1, work.pass_seconds)
            if (name, penalty) == ("wide", "scad"):
                yield Race("SCAD, wide", "our lasso", folded, (lasso[0], np.nan), 0.5, work.pass_seconds)
    if name == "omics":
        by_rows = np.ascontiguousarray(work.X)
        yield Race(
            "lasso, omics, row-major", "adelie", ours("lasso", 1e-5, by_rows), *peers["adelie"], work.pass_seconds
        )
    if name in ("omics", "500 x 5,000"):
        theirs = measured(run_python("skglm", arrays, tol=1e-5 * lambdas[0], threads=[1], repeats=1), "mcp")
        yield Race(f"MCP, {name}", "skglm", ours("mcp", min(1e-5, theirs[1])), theirs, 5, work.pass_seconds)
        theirs = run_r("cv_glmnet", arrays, **settings | {"repeats": 1})["seconds"], glmnet[1]
        tol = min(1e-5, glmnet[1])
        seconds, _ = timed(lambda: hd.LM(work.y, work.X, penalty="lasso").fit_path(lambdas, tol=tol).select("cv"), 3)
        yield Race(f"10-fold CV, {name}", "cv.glmnet", (seconds, lasso[1]), theirs, 3, work.pass_seconds)
