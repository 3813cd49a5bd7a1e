"""Rebuilds cvxpy.json. Needs cvxpy, Clarabel, SCS and pandas, not hdstats: python make_cvxpy.py

Graphs are of correlation matrices, and store the upper triangle by rows. Returns are in percent.
"""

import json
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import special

FOLDER = Path(__file__).parent
FRENCH = 100 * pd.read_csv(FOLDER.parents[1] / "datasets" / "french.csv.gz", index_col="dates")
RETURNS = FRENCH.loc[:, "NoDur":].to_numpy()


def sequence(penalty, count):
    return np.ones(count) if penalty == "lasso" else -special.ndtri(0.1 * np.arange(1, count + 1) / (2 * count))


def minimize(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), constraints)
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    assert problem.status == cp.OPTIMAL, problem.status


def graph(rows, columns, lam, penalty):
    S, precision = np.corrcoef(RETURNS[:rows, :columns].T), cp.Variable((columns, columns), symmetric=True)
    pairs = cp.abs(precision[np.triu_indices(columns, 1)])
    cost = cp.trace(S @ precision) - cp.log_det(precision) + 2 * lam * cp.dotsort(pairs, sequence(penalty, pairs.size))
    problem = cp.Problem(cp.Minimize(cost))
    problem.solve(cp.SCS, eps=1e-10, max_iters=500_000)
    assert problem.status == cp.OPTIMAL, problem.status
    return precision.value[np.triu_indices(columns)]


def portfolio(rows, lam, penalty, tracks=False, bounds=(None, None), target_return=None):
    returns, x = RETURNS[:rows], cp.Variable(RETURNS.shape[1])
    index = (FRENCH["MktRF"] + FRENCH["RF"]).to_numpy()[:rows] * tracks
    errors = (returns - returns.mean(axis=0)) @ x - (index - index.mean())
    constraints = [cp.sum(x) == 1]
    if bounds[0] is not None:
        constraints.append(x >= np.array(bounds[0]))
    if bounds[1] is not None:
        constraints.append(x <= np.array(bounds[1]))
    if target_return is not None:
        constraints.append(returns.mean(axis=0) @ x >= target_return)
    minimize(cp.sum_squares(errors) / rows + lam * cp.dotsort(cp.abs(x), sequence(penalty, x.size)), constraints)
    return x.value


def dantzig(table, lam, penalty, unpenalized=0, standardize=True, intercept=True):
    """The first `unpenalized` columns are so. The intercept, if any, comes first."""
    data = pd.read_csv(FOLDER / table)
    y, X = data["y"].to_numpy(), data.filter(regex=r"^x\d+$").to_numpy()
    scales = (X.std(axis=0) if intercept else np.sqrt(np.mean(X**2, axis=0))) if standardize else np.ones(X.shape[1])
    if intercept:
        X, scales = np.column_stack([np.ones(len(y)), X]), np.append(1, scales)
    free, beta = unpenalized + intercept, cp.Variable(X.shape[1])
    weights, pull = sequence(penalty, X.shape[1] - free), (X / scales).T @ (y - (X / scales) @ beta) / len(y)
    constraints = [pull[:free] == 0] * (free > 0)
    constraints += [cp.sum_largest(cp.abs(pull[free:]), k + 1) <= lam * sum_ for k, sum_ in enumerate(weights.cumsum())]
    minimize(cp.dotsort(cp.abs(beta[free:]), weights), constraints)
    return beta.value / scales


UNEVEN = [[-0.02, 0.01, -0.3] * 10, [0.05, 0.3, 0.02, 0.1, 0.02] * 6]
UNEVEN[1][2] = -0.01  # a position that must be short
CASES = {
    graph: [
        {"rows": 819, "columns": 12, "lam": 0.1, "penalty": "bh"},
        {"rows": 60, "columns": 12, "lam": 0.02, "penalty": "bh"},
        {"rows": 8, "columns": 12, "lam": 0.15, "penalty": "bh"},
        {"rows": 60, "columns": 12, "lam": 0.3, "penalty": "lasso"},
    ],
    portfolio: [
        {"rows": 819, "lam": 0.3, "penalty": "bh"},
        {"rows": 819, "lam": 10, "penalty": "bh"},
        {"rows": 20, "lam": 0.05, "penalty": "bh"},
        {"rows": 120, "lam": 0.2, "penalty": "lasso"},
        {"rows": 120, "lam": 2, "penalty": "bh", "bounds": [0, None]},
        {"rows": 120, "lam": 0.02, "penalty": "bh", "tracks": True},
        {"rows": 120, "lam": 0.2, "penalty": "bh", "tracks": True, "bounds": [0, 0.1], "target_return": 1.7},
        {"rows": 819, "lam": 0.1, "penalty": "bh", "bounds": [-0.05, 0.2], "target_return": 1.4},
        {"rows": 819, "lam": 0.1, "penalty": "bh", "target_return": 0.5},
        {"rows": 819, "lam": 0.2, "penalty": "bh", "bounds": UNEVEN},
    ],
    dantzig: [
        {"table": table, "lam": lam * scale, "penalty": penalty, **options}
        for penalty, scale in (("lasso", 1), ("bh", 0.4))
        for table, lam, options in (
            ("wide.csv", 0.1, {}),
            ("wide.csv", 0.3, {"unpenalized": 2, "standardize": False}),
            ("tall.csv", 0.05, {"intercept": False}),
        )
    ],
}

if __name__ == "__main__":
    answers = {
        solve.__name__: [{**case, "solution": solve(**case).round(10).tolist()} for case in cases]
        for solve, cases in CASES.items()
    }
    (FOLDER / "cvxpy.json").write_text(json.dumps({"version": cp.__version__, **answers}) + "\n")
