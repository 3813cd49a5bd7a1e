"""Ordinal mixed models beside clmm, from the table to the fit with its standard errors.

hdstats runs with its default, which is quadrature where that is possible, and clmm with Laplace's approximation. A fit
by Laplace's approximation checks that the two reach the same maximum.
"""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import Race, report_races, timed

import hdstats as hd

REFERENCE = Path(__file__).parents[1] / "tests" / "reference"
CLMM = """
suppressMessages(library(ordinal))
data <- read.csv(file("stdin"))
formula <- as.formula(commandArgs(TRUE)[1])
times <- sapply(seq_len(as.integer(commandArgs(TRUE)[2])), function(k) system.time(fit <<- clmm(formula, data))[[3]])
cat(jsonlite::toJSON(c(median(times), logLik(fit)), digits = 10))
"""


def race(name: str, data: pd.DataFrame, formula: str, repeats: int) -> Race:
    seconds, _ = timed(lambda: hd.ordinal(formula, data, penalty=None).fit().bse, 7)
    command = ["Rscript", "-e", CLMM.strip().replace("\n", "; "), formula, str(repeats)]
    theirs, llf = json.loads(subprocess.check_output(command, input=data.to_csv(index=False), text=True))
    fit = hd.ordinal(formula, data, penalty=None, quadrature=1).fit()
    if not (fit.converged and abs(fit.llf - llf) < 1e-3):
        raise AssertionError(f"The log-likelihoods on {name} differ: {fit.llf} and {llf}.")
    return Race(name, "clmm", (seconds, np.nan), (theirs, np.nan), 10)


def races() -> Iterator[Race]:
    wine, soup = (pd.read_csv(REFERENCE / f"{name}.csv") for name in ("wine", "soup"))
    trial = hd.datasets.load("btheb").dropna()
    trial = trial.assign(grade=np.minimum(trial["bdi"] // 10, 3))
    yield race("`wine`", wine, "ordered(rating) ~ temp + contact + (1 | judge)", 5)
    yield race("`btheb`", trial, "ordered(grade) ~ treatment + month + (1 | patient)", 3)
    yield race("`soup`", soup, "ordered(SURENESS) ~ PROD + (1 | RESP)", 1)
    yield race("`soup`, crossed effects", soup, "ordered(SURENESS) ~ PROD + (1 | RESP) + (1 | PRODID)", 1)
    yield race("`soup`, a random slope", soup, "ordered(SURENESS) ~ PROD + (PROD | RESP)", 1)


if __name__ == "__main__":
    report_races("ordinal_speed", races(), "Data")
