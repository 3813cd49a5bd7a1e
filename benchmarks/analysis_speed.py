"""The whole default analysis, from a table and a formula to the refit's summary and the FDR report.

Columns are independent and normal, and three have an effect of one SD.
"""

import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from common import conclude, run_r, timed

import hdstats as hd


def study(n: int, p: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(p, n)).T
    return pd.DataFrame(X, copy=False).add_prefix("x").assign(y=X[:, :3].sum(axis=1) + rng.normal(size=n))


def fit(data: pd.DataFrame) -> Any:
    return hd.lm("y ~ .", data).fit()


def mixed_fit(data: pd.DataFrame) -> Any:
    return hd.lmm("y ~ . + (1 | subject)", data.assign(subject=np.arange(len(data)) // 3)).fit()


def analysis(data: pd.DataFrame) -> tuple[str, str]:
    result = fit(data)
    return str(result.refit().summary()), str(result.fdr())


def seconds(job: Callable[[pd.DataFrame], Any], n: int, p: int, repeats: int = 3) -> float:
    data = study(n, p)
    return timed(lambda: job(data), repeats)[0]


def least_squares(data: pd.DataFrame) -> Any:
    return np.linalg.lstsq(data.drop(columns="y").to_numpy(), data["y"].to_numpy())


def cv_glmnet(n: int, p: int) -> float:
    data = study(n, p)
    X, y = data.drop(columns="y").to_numpy(), data["y"].to_numpy()
    lambdas = np.abs((y - y.mean()) @ X).max() / n * np.geomspace(1, 0.01, 100)
    return run_r("cv_glmnet", {"X": X, "y": y, "lambdas": lambdas}, tol=1e-7, repeats=3)["seconds"]


def megabytes(n: int, p: int) -> float:
    data = study(n, p)
    tracemalloc.start()
    analysis(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def imputed_seconds() -> tuple[float, float]:
    """Those of the refit's summary, and of the fit."""
    data = study(1000, 100)
    data = data.mask(np.random.default_rng(1).random(data.shape) < 0.05).assign(y=data["y"])
    fits = [timed(lambda: hd.lm("y ~ .", data, missing="impute").fit(), 1) for _ in range(5)]
    fit_times, results = zip(*fits, strict=True)
    summaries = [timed(lambda each=each: str(each.refit().summary()), 1)[0] for each in results]
    return float(np.median(summaries)), float(np.median(fit_times))


def row(job: str, ours: float, beside: str, other: float, most: float) -> dict[str, Any]:
    ratio = ours / other
    return {
        "job": job,
        "seconds or MB": ours,
        "beside": beside,
        "that": other,
        "ratio": ratio,
        "at most": float(most),
        "met": ratio <= most,
    }


def step(label: str, job: Callable[[pd.DataFrame], Any], n: int, fewer: int) -> dict[str, Any]:
    return row(f"{label}, {n:,} × 2,000", seconds(job, n, 2000), f"{fewer:,} rows", seconds(job, fewer, 2000), 2)


if __name__ == "__main__":
    small, middle, large = (seconds(analysis, 200, p) for p in (2000, 20_000, 200_000))
    tall, one_fit = seconds(fit, 10_000, 2000, 1), seconds(least_squares, 10_000, 2000, 1)
    imputed_refit, imputed_fit = imputed_seconds()
    rows = [
        row("Analysis, 200 × 20,000", middle, "One `cv.glmnet`", cv_glmnet(200, 20_000), 1 / 3),
        row("Analysis, 200 × 20,000", middle, "200 × 2,000", small, 12),
        row("Analysis, 200 × 200,000", large, "200 × 20,000", middle, 12),
        row("Its peak memory", megabytes(200, 200_000), "The design", 320.0, 2),
        step("Fit", fit, 2100, 1990),
        step("Fit", fit, 4100, 3900),
        step("Mixed fit", mixed_fit, 2100, 1990),
        step("Mixed fit", mixed_fit, 4100, 3900),
        row("Fit, 10,000 × 2,000", tall, "NumPy's least squares", one_fit, 3),
        row("Refit's summary, 1,000 × 100 with 5% imputed", imputed_refit, "Its fit", imputed_fit, 20),
    ]
    conclude(rows)
