"""Cox lasso paths beside glmnet and adelie, frailty fits beside coxme, and the growth of time with the rows.

Paths use Breslow's ties and the same 100 lambdas. Each path's KKT violation is recomputed here, and hdstats is held to
no more than its peer's. COXME_RSCRIPT names an R with coxme, and ADELIE_PYTHON a Python with adelie.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import Race, best_of, report, report_races, require, run_peer, sparse_path, timed

import hdstats as hd

PEER_TOL = 1e-7  # their default
HERE = Path(__file__).parent
FRAILTIES = {
    "lung": "Surv(time, status) ~ age + ph.ecog + (1 | inst)",
    "rats": "Surv(time, status) ~ rx + sex + (1 | litter)",
    "cgd": "Surv(tstart, tstop, status) ~ treat + age + (1 | center/id)",
    "eortc": "Surv(y, uncens) ~ trt + (1 | center)",
    "diabetic": "Surv(time, status) ~ trt + risk + (1 | id)",
    "colon": "Surv(time, status) ~ rx + age + node4 + strata(etype) + (1 | id)",
}


def study(n: int, p: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Standardized columns, 20 signals, and about 70% events."""
    rng = np.random.default_rng(0)
    X = np.asfortranarray(rng.normal(size=(n, p)))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    lifetimes, limits = rng.exponential(np.exp(-0.3 * X[:, :20].sum(axis=1))), rng.exponential(3, n)
    return X, np.minimum(lifetimes, limits), 1.0 * (lifetimes <= limits)


def gradients(X: np.ndarray, time: np.ndarray, event: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Of the mean partial log-likelihood at each row of the path. No times are tied."""
    order = np.argsort(time)
    risks = np.exp(path @ X.T)[:, order]
    hazards = np.cumsum(event[order] / np.cumsum(risks[:, ::-1], axis=1)[:, ::-1], axis=1)
    return (event[order] - risks * hazards) @ X[order] / len(X)


def path_races(n: int, p: int) -> Iterator[Race]:
    X, time, event = study(n, p)
    lambdas = np.abs(gradients(X, time, event, np.zeros((1, p)))).max() * np.geomspace(1, 0.01, 100)

    def violation(path: np.ndarray) -> float:
        slopes, lam = gradients(X, time, event, path), lambdas[: len(path), None]
        return float(np.where(path == 0, np.abs(slopes) - lam, np.abs(slopes - lam * np.sign(path))).max() / lambdas[0])

    arrays, peers = {"X": X, "y": np.column_stack([time, event]), "lambdas": lambdas}, {}
    commands = {
        ("glmnet", 5): ["Rscript", HERE / "cox_peers.R"],
        ("adelie", 2): [os.environ["ADELIE_PYTHON"], HERE / "python_peers.py"],
    }
    for (peer, target), command in commands.items():
        settings = {"peer": peer, "family": "cox", "tol": PEER_TOL, "repeats": 1, "group_size": 1, "threads": [1, 2]}
        answer = run_peer(command, arrays, settings)
        reached = sparse_path(answer, (100, p + 1))[: max(answer["lambda"]) + 1, 1:]
        peers[peer if len(reached) == 100 else f"{peer} ({len(reached)} lambdas)"] = (
            (answer["seconds"], violation(reached)),
            target,
        )
    tol = min(1e-5, *(accuracy for (_, accuracy), _ in peers.values()))
    seconds, path = timed(lambda: hd.Cox(time, event, X, ties="breslow", penalty="lasso").fit_path(lambdas, tol=tol), 3)
    for peer, (theirs, target) in peers.items():
        yield Race(f"Lasso path, {n:,} × {p:,}", peer, (seconds, violation(path.params.to_numpy())), theirs, target)


def frailty_races() -> Iterator[Race]:
    """From the table to the standard errors. In place of the KKT violation, how far each llf is below the better."""
    job = {"peer": "coxme", "formulas": FRAILTIES, "repeats": 5}
    for name, answer in run_peer([os.environ["COXME_RSCRIPT"], HERE / "cox_peers.R"], {}, job).items():
        table = pd.DataFrame(answer["table"])

        def ours(formula: str = FRAILTIES[name], table: pd.DataFrame = table) -> tuple[float, pd.Series]:
            fit = hd.cox(formula, table, penalty=None).fit()
            return fit.llf, fit.bse

        seconds, (llf, _) = timed(ours, 9)
        gaps = np.round(max(llf, answer["llf"]) - np.array([llf, answer["llf"]]), 4)
        yield Race(f"Frailty, `{name}`", "coxme", (seconds, gaps[0]), (answer["seconds"], gaps[1]), 5)


def growth() -> dict[str, object]:
    """The time of a lasso path on 100,000 rows and 50 columns, over that on 10,000."""
    seconds = []
    for n in (10_000, 100_000):
        X, time, event = study(n, 50)
        seconds.append(timed(lambda data=(time, event, X): hd.Cox(*data, penalty="lasso").fit_path(), 5)[0])
    ratio = seconds[1] / seconds[0]
    return {"10,000 rows, s": seconds[0], "100,000 rows, s": seconds[1], "ratio": ratio, "met": ratio <= 15}


def races() -> Iterator[Race]:
    yield from path_races(300, 8000)
    yield from path_races(1000, 20_000)
    yield from best_of(2, frailty_races)


if __name__ == "__main__":
    require(report_races("cox_speed", races()), report("cox_growth", [growth()]))
