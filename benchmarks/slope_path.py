"""The SLOPE path beside sortedl1's. Target: at least 1.5 times as fast, and at least as accurate.

Both use the BH sequence at q = 0.1, on the lambdas of sortedl1's default path. sortedl1 runs at its default
tolerance, and hdstats at its own or, if that is looser, at the accuracy that sortedl1 reached. Needs sortedl1.
"""

import sys

import numpy as np
from common import conclude, timed
from scipy import optimize, special
from sortedl1 import Slope
from workloads import Workload

import hdstats as hd

TARGET = 1.5


def violation(work: Workload, path: np.ndarray, lambdas: np.ndarray, weights: np.ndarray) -> float:
    """The worst residual of a proximal gradient step on the path, over the lasso's largest lambda."""
    worst = 0.0
    for beta, gradient, lam in zip(path, work.gradients(path), lambdas, strict=True):
        target, step = beta[1:] + gradient[1:], np.empty(len(weights))
        order = np.argsort(-np.abs(target))
        step[order] = optimize.isotonic_regression(np.abs(target[order]) - lam * weights, increasing=False).x
        worst = max(worst, abs(gradient[0]), np.abs(np.sign(target) * np.maximum(step, 0) - beta[1:]).max())
    return worst / work.lasso_top


def compare(name: str) -> dict[str, object]:
    work = Workload.named(name)
    p = work.X.shape[1]
    weights = -special.ndtri(0.1 * np.arange(1, p + 1) / (2 * p))
    their_seconds, peer = timed(lambda: Slope(lam=weights).path(work.X, work.y), 1)
    lambdas = np.asarray(peer.alphas)
    theirs = violation(work, np.vstack([peer.intercepts[0], peer.coefs[:, 0]]).T, lambdas, weights)
    penalty, tol = hd.penalties.SLOPE(sequence="bh"), min(1e-5, theirs)
    seconds, path = timed(lambda: hd.LM(work.y, work.X, penalty=penalty).fit_path(lambdas, tol=tol), 3)
    ours = violation(work, path.params.to_numpy(), lambdas, weights)
    return {
        "workload": name,
        "lambdas": len(lambdas),
        "hdstats s": seconds,
        "sortedl1 s": their_seconds,
        "speed-up": their_seconds / seconds,
        "hdstats KKT": ours,
        "sortedl1 KKT": theirs,
        "met": their_seconds >= TARGET * seconds and ours <= theirs,
    }


if __name__ == "__main__":
    conclude([compare(name) for name in sys.argv[1:] or ("wide", "omics", "tall")])
