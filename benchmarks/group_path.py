"""The group lasso path beside adelie's, on the wide workload in groups of 10.

adelie does not orthonormalize groups, so both get groups that are orthonormal already. It runs at two tolerances.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from common import Race, run_python, sparse_path, timed
from workloads import Workload

import hdstats as hd

SIZE = 10


def orthonormalized(work: Workload) -> Workload:
    n = len(work.y)
    blocks = np.linalg.qr(work.X.reshape(n, -1, SIZE).transpose(1, 0, 2))[0] * np.sqrt(n)
    return replace(work, X=np.asfortranarray(blocks.transpose(1, 0, 2).reshape(n, -1)))


def violation(work: Workload, path: np.ndarray, lambdas: np.ndarray) -> float:
    """The worst norm of a group's KKT residual on the path, over the lasso's largest lambda."""
    beta, gradient = (each[:, 1:].reshape(len(path), -1, SIZE) for each in (path, work.gradients(path)))
    norms, levels = np.linalg.norm(beta, axis=2), lambdas[:, None] * np.sqrt(SIZE)
    residuals = np.linalg.norm(gradient - beta * (levels / np.where(norms > 0, norms, 1))[..., None], axis=2)
    return float((residuals - levels * (norms == 0)).max() / work.lasso_top)


def races() -> Iterator[Race]:
    work = orthonormalized(Workload.named("wide"))
    pulls = np.linalg.norm(((work.y - work.y.mean()) @ work.X).reshape(-1, SIZE), axis=1) / len(work.y)
    lambdas, penalty = work.grid(pulls.max() / np.sqrt(SIZE)), hd.penalties.GroupLasso(np.arange(20000) // SIZE)
    arrays = {"X": work.X, "y": work.y, "lambdas": lambdas}
    for tol, target in ((1e-12, 1), (1e-10, 1.5)):
        peer = run_python("adelie", arrays, family="gaussian", group_size=SIZE, tol=tol, threads=[1, 2], repeats=1)
        theirs = violation(work, sparse_path(peer, (len(lambdas), 20001)), lambdas)
        seconds, path = timed(lambda tol=theirs: hd.LM(work.y, work.X, penalty=penalty).fit_path(lambdas, tol=tol), 3)
        ours = seconds, violation(work, path.params.to_numpy(), lambdas)
        yield Race(
            "group lasso, wide", f"adelie at {tol:g}", ours, (peer["seconds"], theirs), target, work.pass_seconds
        )
