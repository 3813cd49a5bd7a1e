"""The SLOPE path beside sortedl1's, which runs at its default tolerance and on its default lambdas.

Both use the BH sequence at q = 0.1.
"""

from collections.abc import Iterator

import numpy as np
from common import Race, timed
from scipy import optimize, special
from sortedl1 import Slope
from workloads import Workload

import hdstats as hd


def violation(work: Workload, path: np.ndarray, lambdas: np.ndarray, weights: np.ndarray) -> float:
    """The worst residual of a proximal gradient step on the path, over the lasso's largest lambda."""
    worst = 0.0
    for beta, gradient, lam in zip(path, work.gradients(path), lambdas, strict=True):
        target, step = beta[1:] + gradient[1:], np.empty(len(weights))
        order = np.argsort(-np.abs(target))
        step[order] = optimize.isotonic_regression(np.abs(target[order]) - lam * weights, increasing=False).x
        worst = max(worst, abs(gradient[0]), np.abs(np.sign(target) * np.maximum(step, 0) - beta[1:]).max())
    return worst / work.lasso_top


def compare(name: str) -> Race:
    work = Workload.named(name)
    p = work.X.shape[1]
    weights = -special.ndtri(0.1 * np.arange(1, p + 1) / (2 * p))
    their_seconds, peer = timed(lambda: Slope(lam=weights).path(work.X, work.y), 1)
    lambdas = np.asarray(peer.alphas)
    theirs = violation(work, np.vstack([peer.intercepts[0], peer.coefs[:, 0]]).T, lambdas, weights)
    penalty, tol = hd.penalties.SLOPE(sequence="bh"), min(1e-5, theirs)
    seconds, path = timed(lambda: hd.LM(work.y, work.X, penalty=penalty).fit_path(lambdas, tol=tol), 3)
    ours = violation(work, path.params.to_numpy(), lambdas, weights)
    return Race(f"SLOPE, {name}", "sortedl1", (seconds, ours), (their_seconds, theirs), 3, work.pass_seconds)


def races() -> Iterator[Race]:
    return map(compare, ("wide", "omics", "tall"))
