"""The lasso path beside glmnet's. Target: at least as fast, and at least as accurate.

Both are timed from the array to the finished path, on the same lambdas. Needs R with glmnet and jsonlite.
"""

import sys

import numpy as np
from common import conclude, run_r, sparse_path, timed
from workloads import SHAPES, Workload

import hdstats as hd

REPEATS = 5


def violation(work: Workload, path: np.ndarray, lambdas: np.ndarray) -> float:
    """The worst KKT violation on the path, over the largest lambda."""
    gradients, levels = work.gradients(path), np.outer(lambdas, np.arange(path.shape[1]) > 0)
    breaches = np.where(path == 0, np.abs(gradients) - levels, np.abs(gradients - levels * np.sign(path)))
    return float(breaches.max() / lambdas[0])


def compare(name: str) -> dict[str, object]:
    work = Workload.named(name)
    lambdas = work.grid(np.abs((work.y - work.y.mean()) @ work.X).max() / len(work.y))
    seconds, path = timed(lambda: hd.GLM(work.y, work.X, work.family, penalty="lasso").fit_path(lambdas), REPEATS)
    arrays = {"X": work.X, "y": work.y, "lambdas": lambdas}
    peer = run_r("glmnet", arrays, family=work.family, thresh=1e-10, repeats=REPEATS)
    params = path.params.to_numpy()
    ours, theirs = (violation(work, each, lambdas) for each in (params, sparse_path(peer, params.shape)))
    return {
        "workload": name,
        "hdstats s": seconds,
        "glmnet s": peer["seconds"],
        "speed-up": peer["seconds"] / seconds,
        "hdstats KKT": ours,
        "glmnet KKT": theirs,
        "met": seconds <= peer["seconds"] and ours <= theirs,
    }


if __name__ == "__main__":
    conclude([compare(name) for name in sys.argv[1:] or SHAPES])
