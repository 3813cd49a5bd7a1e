"""The longest wait for Ctrl-C in jobs that take seconds or minutes. Target: at most 3 s.

Python handles a timer's signal just where it would handle Ctrl-C's, so the wait is the longest gap between two ticks.
A job is stopped after 20 s. Not for Windows.
"""

import signal
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from analysis_speed import analysis, study
from common import conclude

import hdstats as hd

LONGEST = 20


def with_gaps(n: int, p: int) -> pd.DataFrame:
    data = study(n, p)
    return data.mask(np.random.default_rng(1).random(data.shape) < 0.05).assign(y=data["y"])


def with_outcomes(n: int, p: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    return study(n, p).assign(id=np.arange(n) // 4, visit=np.arange(n) % 4, rater=rng.integers(n // 25, size=n))


def tested(model: Any) -> None:
    result = model.fit()
    str(result.refit().summary()), str(result.fdr())


ALL = "cols('x*')"
JOBS: dict[str, tuple[Callable[[int, int], pd.DataFrame], int, int, Callable[[pd.DataFrame], Any]]] = {
    "Analysis, wide": (study, 500, 200_000, analysis),
    "Analysis, tall": (study, 20_000, 2000, analysis),
    "Ordinary fit": (study, 10_000, 4000, lambda d: hd.lm("y ~ .", d, penalty=None).fit().summary()),
    "Logistic analysis": (study, 20_000, 1000, lambda d: tested(hd.glm("I(y > 0) ~ .", d, "binomial"))),
    "Cox analysis": (study, 2000, 20_000, lambda d: tested(hd.cox(f"Surv(exp(-y), y > -2) ~ {ALL}", d))),
    "Multinomial analysis": (study, 2000, 5000, lambda d: tested(hd.multinomial("cut(y, [-99, -1, 1, 99]) ~ .", d))),
    "Mixed analysis": (with_outcomes, 4000, 20_000, lambda d: tested(hd.lmm(f"y ~ {ALL} + (visit | id)", d))),
    "Crossed factors": (
        with_outcomes,
        100_000,
        3,
        lambda d: hd.lmm("y ~ x0 + (1 | id) + (1 | rater)", d, penalty=None).fit(),
    ),
    "Robust analysis": (study, 200, 20_000, lambda d: tested(hd.lm("y ~ .", d, loss="huber"))),
    "Imputed analysis": (with_gaps, 3000, 600, lambda d: tested(hd.lm("y ~ .", d, missing="impute"))),
    "Wide imputation": (with_gaps, 500, 20_000, lambda d: hd.lm("y ~ .", d, missing="impute").fit()),
    "Prediction": (study, 4000, 10_000, lambda d: hd.lm("y ~ .", d).fit(goal="predict")),
    "Knockoffs": (study, 5000, 2000, lambda d: hd.lm("y ~ .", d).fit().fdr(method="knockoff")),
    "Diagnosis": (study, 1000, 50_000, lambda d: hd.lm("y ~ .", d).fit().diagnose()),
    "Mixture": (study, 1000, 2000, lambda d: hd.mixture("y ~ .", d, n_components=2).fit()),
    "Graph": (study, 500, 1500, lambda d: hd.graphical(d).fit()),
    "Each feature, logistic": (
        study,
        500,
        5000,
        lambda d: hd.featurewise("I(y > 0) ~ each('x*')", d, "binomial").fit(),
    ),
}


def ticks(job: Callable[[pd.DataFrame], Any], data: pd.DataFrame) -> list[float]:
    times = [time.perf_counter()]

    def tick(*_: Any) -> None:
        times.append(time.perf_counter())
        if times[-1] - times[0] > LONGEST:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    with suppress(KeyboardInterrupt), warnings.catch_warnings(action="ignore"):
        job(data)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return [*times, time.perf_counter()]


if __name__ == "__main__":
    rows = []
    for name, (make, n, p, job) in JOBS.items():
        times = ticks(job, make(n, p))
        wait = float(np.diff(times).max())
        figures = {"ran for, s": times[-1] - times[0], "longest wait, s": wait, "met": wait <= 3}
        rows.append({"job": name, "rows × columns": f"{n:,} × {p:,}", **figures})
    conclude(rows)
