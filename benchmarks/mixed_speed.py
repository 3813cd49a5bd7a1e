"""A whole default mixed fit beside one lme4 fit of the true model, and a mixed path beside our linear one."""

from collections.abc import Callable, Iterator

import numpy as np
from common import Race, best_of, run_r, timed

import hdstats as hd
from hdstats.engine.strategies import path_strategy
from hdstats.models import Model
from hdstats.results import PenalizedResult

REPEATS = 21
TRUE_MODEL = "y ~ x1 + x2 + x3 + x4 + (x1 || subject)"


def violation(result: PenalizedResult, y: np.ndarray, X: np.ndarray, groups: np.ndarray, Z: np.ndarray) -> float:
    """The largest score of a column in the fit, over the largest lambda, from dense matrices. It should be 0."""
    between = Z @ result.cov_re["group"].to_numpy() @ Z.T / result.scale
    metric = np.linalg.inv(np.eye(len(y)) + (groups[:, None] == groups) * between)
    centred, beta = X - X.mean(axis=0), result.params.to_numpy()
    scales = np.sqrt(np.mean(centred * (metric @ centred), axis=0))
    gradient = centred.T @ metric @ (y - beta[0] - X @ beta[1:]) / len(y) / scales
    return float(np.abs(gradient[beta[1:] != 0]).max() / result.path.lambdas[0])


def tuned_fit(rho: float) -> Race:
    data = hd.simulate.published(300, rho).data
    y, groups, X = data["y"].to_numpy(), data["subject"].to_numpy(), data.filter(like="x").to_numpy()
    Z = np.column_stack([np.ones(len(y)), X[:, 0]])
    seconds, result = timed(lambda: hd.LMM(y, X, groups=groups, exog_re=Z, covariance="diagonal").fit(), REPEATS)
    arrays = {name: data[name].to_numpy() for name in ("y", "subject", "x1", "x2", "x3", "x4")}
    peer = run_r("lme4", arrays, formula=TRUE_MODEL, family="gaussian", reml=False, repeats=REPEATS)
    ours = seconds, violation(result, y, X, groups, Z)
    return Race(f"tuned mixed fit, p=300, rho={rho:g}", "one lme4 fit", ours, (peer["seconds"], np.nan), 1 / 1.5)


def large_path() -> Race:
    """500 subjects, 6 visits and 20,000 columns, half of them by subject; 20 signals; 50 lambdas each."""
    rng, groups = np.random.default_rng(0), np.arange(3000) // 6
    X, Z = rng.standard_normal((20000, 3000)).T, np.column_stack([np.ones(3000), np.arange(3000) % 6 / 5])
    X[:, ::2] = X[6 * groups, ::2]
    y = 0.5 * X[:, :20].sum(axis=1) + np.sum(Z * rng.normal(size=(500, 2))[groups], axis=1) + rng.normal(size=3000)

    def path_of(build: Callable[[], Model]) -> tuple[float, float]:
        lambdas = np.geomspace(1, 0.1, 50) * path_strategy(build().problem).path_solver.top
        return timed(lambda: build().fit_path(lambdas), 5)[0], np.nan

    mixed = path_of(lambda: hd.LMM(y, X, groups, Z, penalty="lasso"))
    linear = path_of(lambda: hd.LM(y, X, penalty="lasso"))
    return Race("mixed path, 3,000 x 20,000", "our linear path", mixed, linear, 1 / 3, timed(lambda: y @ X, 9)[0])


def races() -> Iterator[Race]:
    yield from best_of(7, lambda: map(tuned_fit, (0, 0.5)))
    yield large_path()
