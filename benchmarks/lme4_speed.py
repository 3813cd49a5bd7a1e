"""Crossed and generalized mixed models beside lme4, from the table to the fit with its standard errors."""

import io
import subprocess
from collections.abc import Iterator

import numpy as np
import pandas as pd
from common import Race, run_r, timed
from scipy import special

import hdstats as hd


def lme4(data: pd.DataFrame, formula: str, family: str, repeats: int) -> dict:
    """With its default settings, so by REML for a normal response."""
    arrays = {name: data[name].to_numpy(dtype=float) for name in data if name in formula}
    return run_r("lme4", arrays, formula=formula, family=family, reml=True, repeats=repeats)


def ordinary(name: str, data: pd.DataFrame, formula: str, family: str, repeats: int, target: float) -> Race:
    seconds, fit = timed(lambda: hd.glmm(formula, data, family, quadrature=1, penalty=None).fit(), 3)
    peer = lme4(data, formula, family, repeats)
    if not (fit.converged and peer["llf"] - 1e-3 < fit.llf < peer["llf"] + 0.02):
        raise AssertionError(f"The log-likelihoods on {name} differ: {fit.llf} and {peer['llf']}.")
    return Race(f"ordinary fit, {name}", "lme4", (seconds, np.nan), (peer["seconds"], np.nan), target)


def logistic_path(by_subject: bool) -> Race:
    """100 subjects, 6 visits and 500 columns, three of which matter. Times are means over five data sets."""
    times, subject = [], np.arange(600) // 6
    for rng in map(np.random.default_rng, range(5)):
        X = rng.normal(size=(600, 500))[6 * subject if by_subject else slice(None)]
        y = rng.binomial(1, special.expit(X[:, :3] @ [1, -1, 1] + rng.normal(size=100)[subject]))
        data = pd.DataFrame(X).add_prefix("x").assign(y=y, subject=subject)
        seconds, _ = timed(lambda: hd.glmm("y ~ . + (1 | subject)", data, "binomial").fit(), 3)  # noqa: B023
        times.append([seconds, lme4(data, "y ~ x0 + x1 + x2 + (1 | subject)", "binomial", 3)["seconds"]])
    ours, theirs = np.mean(times, axis=0)
    job = f"tuned logistic mixed fit, columns by {'subject' if by_subject else 'visit'}"
    return Race(job, "one glmer fit", (ours, np.nan), (theirs, np.nan), 0.1)


def races() -> Iterator[Race]:
    ratings = pd.read_csv(io.BytesIO(subprocess.check_output(["Rscript", "-e", "write.csv(lme4::InstEval)"])))
    yield ordinary("InstEval", ratings, "y ~ service + (1 | s) + (1 | d) + (1 | dept)", "gaussian", 1, 8)
    toenail = hd.datasets.load("toenail")
    toenail = toenail.assign(
        outcome=toenail["outcome"].cat.codes, treatment=1 * (toenail["treatment"] == "terbinafine")
    )
    yield ordinary("toenail", toenail, "outcome ~ treatment * time + (1 | patientID)", "binomial", 3, 3)
    yield from map(logistic_path, (False, True))
