"""Graphs and portfolios beside cvxpy at p = 50, and the graphical lasso beside scikit-learn at p = 500.

Times run from the covariance matrix to the solution. cvxpy tries each formulation with each suitable solver at its
default tolerance, and the fastest counts. Each side's violation is the largest move of a proximal gradient step,
recomputed here.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import cvxpy as cp
import numpy as np
from common import Race, timed
from scipy import optimize
from sklearn.covariance import graphical_lasso

import hdstats as hd
from hdstats.beyond.dantzig.solver import sorting_network
from hdstats.penalties import SLOPE, sequences

SECONDS_ALLOWED = 10  # for one of cvxpy's solvers; a run that is stopped counts with the time that it had
LARGEST_DOTSORT = 200_000  # constraints
TIME_LIMITS = {"SCS": "time_limit_secs", "CLARABEL": "time_limit", "OSQP": "time_limit", "HIGHS": "time_limit"}


def correlations(graph: str, n: int, p: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    if graph == "chain":
        for j in range(1, p):
            X[:, j] = 0.6 * X[:, j - 1] + 0.8 * X[:, j]
    elif graph == "blocks":
        X += np.repeat(rng.normal(size=(n, p // 25)), 25, axis=1)
    elif graph == "factors":
        X += rng.normal(size=(n, 3)) @ rng.normal([[1], [0], [0]], 0.3, size=(3, p))
    else:
        links = np.triu(rng.choice([-1.0, 0, 1], (p, p), p=[2 / p, 1 - 4 / p, 2 / p]), 1)
        links += links.T
        X = X @ np.linalg.inv(np.linalg.cholesky(links + (0.3 - np.linalg.eigvalsh(links)[0]) * np.eye(p)))
    return np.corrcoef(X.T)


def proximal(z: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order, x = np.argsort(-np.abs(z)), np.empty(len(z))
    x[order] = optimize.isotonic_regression(np.abs(z[order]) - weights, increasing=False).x.clip(0)
    return x * np.sign(z)


def graph_violation(precision: np.ndarray, S: np.ndarray, weights: np.ndarray) -> float:
    pull, upper = np.linalg.inv(precision) - S, np.triu_indices(len(S), 1)
    move = proximal((precision + pull)[upper], weights) - precision[upper]
    return max(np.abs(move).max(), np.abs(np.diag(pull)).max())


def portfolio_violation(x: np.ndarray, C: np.ndarray, weights: np.ndarray, long_only: bool) -> float:
    def step(shift: float) -> np.ndarray:
        return proximal((x - 2 * C @ x + shift).clip(0 if long_only else -np.inf), weights)

    return np.abs(step(optimize.brentq(lambda shift: step(shift).sum() - 1, -100, 100, xtol=1e-15)) - x).max()


def by_dotsort(x: cp.Expression, weights: np.ndarray) -> tuple[cp.Expression, list]:
    """Taking out the last weight leaves only the ranks that exceed it."""
    extra = (weights - weights[-1])[weights > weights[-1]]
    return weights[-1] * cp.norm1(x) + (cp.dotsort(cp.abs(x), extra) if len(extra) else 0), []


def by_network(x: cp.Expression, weights: np.ndarray) -> tuple[cp.Expression, list]:
    conserved, ordered, outputs = sorting_network(x.size)
    wires = cp.Variable(outputs.shape[1])
    split = [wires[: 2 * x.size] >= 0, wires[: x.size] - wires[x.size : 2 * x.size] == x]
    return (weights @ outputs) @ wires, [*split, conserved @ wires == 0, ordered @ wires <= 0]


def cvxpy_graph(S: np.ndarray, weights: np.ndarray, norm: Callable, **options: object) -> np.ndarray:
    precision = cp.Variable(S.shape, symmetric=True)
    penalty, constraints = norm(precision[np.triu_indices(len(S), 1)], weights)
    cost = cp.sum(cp.multiply(S, precision)) - cp.log_det(precision) + 2 * penalty
    cp.Problem(cp.Minimize(cost), constraints).solve(**options)
    return precision.value


def cvxpy_portfolio(
    C: np.ndarray, long_only: bool, weights: np.ndarray, norm: Callable, **options: object
) -> np.ndarray:
    x = cp.Variable(len(C), nonneg=long_only)
    penalty, constraints = norm(x, weights)
    cp.Problem(cp.Minimize(cp.quad_form(x, cp.psd_wrap(C)) + penalty), [*constraints, cp.sum(x) == 1]).solve(**options)
    return x.value


def fastest(solve: Callable, weights: np.ndarray, solvers: list[str]) -> tuple[str, float, np.ndarray]:
    distinct, runs = len(np.unique(weights)), []
    norms = [by_dotsort] * (distinct * len(weights) <= LARGEST_DOTSORT) + [by_network] * (distinct > 30)
    for norm in norms:
        for solver in solvers:
            allowed = min([SECONDS_ALLOWED, *(2 * run[0] for run in runs)])
            job = partial(solve, weights, norm, solver=solver, **{TIME_LIMITS[solver]: allowed})
            try:
                with warnings.catch_warnings(action="ignore"):
                    seconds, solution = timed(job, 1)
            except cp.SolverError:
                continue
            if solution is not None:
                runs.append((seconds, f"cvxpy ({solver}, {norm.__name__.removeprefix('by_')})", job, solution))
    seconds, name, job, solution = min(runs, key=lambda run: run[0])
    return name, timed(job, 5)[0] if seconds < 1 else seconds, solution


def graph_race(graph: str, n: int, kind: str, lam: float) -> Race:
    """Clarabel, the only other solver with a log det, is left out: it is far slower here than SCS."""
    S, weights = correlations(graph, n, 50), lam * sequences.for_columns(kind, 0.1, 1225, n)
    ours, fit = timed(lambda: hd.graphical(covariance=S, nobs=n, penalty=SLOPE(sequence=kind)).fit(lam), 7)
    peer, theirs, precision = fastest(partial(cvxpy_graph, S), weights, ["SCS"])
    violations = [graph_violation(each, S, weights) for each in (fit.precision.to_numpy(), precision)]
    job = f"graphical SLOPE ({kind}), {graph} {n} × 50"
    return Race(job, peer, (ours, violations[0]), (theirs, violations[1]), 10)


def portfolio_race(n: int, long_only: bool, lam: float) -> Race:
    C, weights = correlations("factors", n, 50), lam * sequences.for_columns("bh", 0.1, 50, n)
    ours, fit = timed(lambda: hd.portfolio(covariance=C, long_only=long_only).fit(lam), 21)
    peer, theirs, x = fastest(partial(cvxpy_portfolio, C, long_only), weights, ["CLARABEL", "OSQP", "SCS", "HIGHS"])
    violations = [portfolio_violation(each, C, weights, long_only) for each in (fit.weights.to_numpy(), x)]
    job = f"{'long-only ' * long_only}SLOPE portfolio, {n} × 50"
    return Race(job, peer, (ours, violations[0]), (theirs, violations[1]), 10)


def lasso_race(graph: str, n: int, lam: float) -> Race:
    """scikit-learn's inner tolerance is tightened, since its outer loop relies on accurate inner solutions."""
    S, weights = correlations(graph, n, 500), np.full(500 * 499 // 2, lam)
    theirs, (_, precision) = timed(lambda: graphical_lasso(S, lam, enet_tol=1e-10, max_iter=100), 1)
    ours, fit = timed(lambda: hd.graphical(covariance=S, penalty="lasso").fit(lam), 3)
    violations = [graph_violation(each, S, weights) for each in (fit.precision.to_numpy(), precision)]
    job = f"graphical lasso, {graph} {n} × 500, λ = {lam}"
    return Race(job, "scikit-learn", (ours, violations[0]), (theirs, violations[1]), 1)


def races() -> Iterator[Race]:
    for n, long_only, lam in ((120, False, 0.01), (120, True, 0.1), (40, False, 0.01)):
        yield portfolio_race(n, long_only, lam)
    for graph, n, kind, lam in (
        ("chain", 100, "bh", 0.1),
        ("chain", 100, "gaussian", 0.1),
        ("factors", 40, "gaussian", 0.05),
    ):
        yield graph_race(graph, n, kind, lam)
    for graph, n, lam in (
        ("chain", 1000, 0.3),
        ("chain", 200, 0.1),
        ("random", 1000, 0.05),
        ("random", 100, 0.25),
        ("blocks", 200, 0.3),
        ("factors", 100, 0.55),
    ):
        yield lasso_race(graph, n, lam)


if __name__ == "__main__":
    print(Race.HEADER)
    missed = False
    for race in races():
        print(race, flush=True)
        missed |= not race.met
    if missed:
        sys.exit("A target was missed.")
