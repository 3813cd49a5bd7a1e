"""The group lasso path beside adelie's, on 1,000 x 20,000 in groups of 10. Target: at least as fast.

adelie does not orthonormalize groups, so both get groups that are orthonormal already; and then both get the
standardized columns as they are. hdstats runs at the accuracy that adelie reached.
ADELIE_PYTHON names the Python of an environment with adelie.
"""

from dataclasses import replace

import numpy as np
from common import conclude, run_adelie, sparse_path, timed
from workloads import Workload

import hdstats as hd

SIZE, REPEATS = 10, 1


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


def compare(orthonormal: bool, their_tol: float) -> dict[str, object]:
    work = orthonormalized(Workload.named("wide")) if orthonormal else Workload.named("wide")
    pulls = np.linalg.norm(((work.y - work.y.mean()) @ work.X).reshape(-1, SIZE), axis=1) / len(work.y)
    lambdas, penalty = work.grid(pulls.max() / np.sqrt(SIZE)), hd.penalties.GroupLasso(np.arange(20000) // SIZE)
    arrays = {"X": work.X, "y": work.y, "lambdas": lambdas}
    peer = run_adelie(arrays, family="gaussian", group_size=SIZE, tol=their_tol, repeats=REPEATS)
    theirs = violation(work, sparse_path(peer, (len(lambdas), 20001)), lambdas)
    seconds, path = timed(
        lambda: hd.LM(work.y, work.X, penalty=penalty, standardize=orthonormal).fit_path(lambdas, tol=theirs),
        REPEATS,
    )
    ours = violation(work, path.params.to_numpy(), lambdas)
    return {
        "groups": "orthonormal" if orthonormal else "as they are",
        "adelie tol": their_tol,
        "hdstats s": seconds,
        "adelie s": peer["seconds"],
        "speed-up": peer["seconds"] / seconds,
        "hdstats KKT": ours,
        "adelie KKT": theirs,
        "met": seconds <= peer["seconds"] and ours <= theirs,
    }


if __name__ == "__main__":
    conclude([compare(True, 1e-12), compare(True, 1e-10), compare(False, 1e-12)])
