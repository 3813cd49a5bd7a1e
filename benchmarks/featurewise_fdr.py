"""The false discovery rate of `hd.featurewise` on real features, with labels that are assigned at random.

Without an effect, the FDR is the share of runs with any discovery. With one, a twentieth of the features are shifted.
It fails if an FDR is significantly above its level.

Usage: featurewise_fdr.py SEED RUNS [CSV files with a row for each sample; those named *counts* hold RNA-seq counts]
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from calibration import Q, excess_pvalue
from common import conclude, fixed, log

import hdstats as hd

# The formula, its keywords, how many samples it uses, and the tested coefficient
JOBS = {
    "4 against 4": ("cols('g*') ~ arm", {}, 8, "arm"),
    "25 against 25": ("cols('g*') ~ arm", {}, 50, "arm"),
    "25 against 25, a tenth missing": ("cols('g*') ~ arm", {}, 50, "arm"),
    "16 subjects × 3, between": ("cols('g*') ~ arm + time + (1 | subject)", {}, 48, "arm"),
    "16 subjects × 3, within": ("cols('g*') ~ arm * time + (1 | subject)", {}, 48, "arm:time"),
    "16 subjects × 3, clusters": ("cols('g*') ~ arm + time", {"cluster": "subject"}, 48, "arm"),
    "predictors, logistic": ("arm ~ each('g*')", {"family": "binomial"}, 50, "each"),
    "predictors, Cox": ("Surv(days, died) ~ each('g*')", {}, 50, "each"),
}
MOST_PREDICTORS = 100
FILES_IN_MANUAL = 3


def run(real: np.ndarray, counts: bool, job: str, planted: bool, rng: np.random.Generator) -> tuple[float, float]:
    """The share of discoveries that are false, and of shifted features that are found."""
    formula, options, n, coefficient = JOBS[job]
    is_predictor, visits = coefficient == "each", 3 if "subjects" in job else 1
    subject, order = np.arange(n) // visits, rng.permutation(len(real))
    X = real[order[:n]][:, rng.permutation(real.shape[1])[: MOST_PREDICTORS if is_predictor else None]]
    if visits > 1 and not counts:  # a subject's visits share another sample's values
        X = X + real[order[::-1][subject]][:, rng.permutation(real.shape[1])]
    data = pd.DataFrame({"subject": subject, "time": np.arange(n) % visits, "arm": subject % 2})
    data = data.assign(days=rng.exponential(np.exp(-2.0 * planted * data["arm"])), died=rng.uniform(size=n) < 0.7)
    shifted = (np.arange(X.shape[1]) % 20 == 0) & planted
    effect = np.outer(data["arm"] * (data["time"] / 2 if coefficient == "arm:time" else 1), shifted) * 9 / n**0.5
    X = np.rint(X * 2 ** (effect / 2)) if counts else X + effect * X.std(axis=0) * visits**0.5
    if "missing" in job:
        X[rng.uniform(size=X.shape) < 0.1] = np.nan
    data = pd.concat([data, pd.DataFrame(X).add_prefix("g")], axis=1)
    found = hd.featurewise(formula, data, counts=counts, **options).fit().test(coefficient)["q-value"].to_numpy() <= Q
    return np.sum(found & ~shifted) / max(found.sum(), 1), found[shifted].mean() if planted else np.nan


def studies(files: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    yield "khan", hd.datasets.load("khan").drop(columns="Y").to_numpy()
    for file in files:
        yield Path(file).name.split(".")[0], pd.read_csv(file).select_dtypes("number").to_numpy(float)


if __name__ == "__main__":
    seed, runs, rows = int(sys.argv[1]), int(sys.argv[2]), []
    pvalues = []  # each row's smaller one
    for name, real in studies(sys.argv[3:]):
        for k, job in enumerate(JOBS):
            if "counts" in name and ("predictors" in job or "missing" in job):
                continue
            rng = np.random.default_rng([seed, k])
            null, shifted = (
                pd.DataFrame([run(real, "counts" in name, job, each, rng) for _ in range(runs)])
                for each in (False, True)
            )
            rates = {"FDR without effects": null[0].mean(), "FDR with": shifted[0].mean()}
            log(f"{name}, {job}", rates)
            row = {"data": name, "design": job, **{label: fixed(rate) for label, rate in rates.items()}}
            rows.append(row | {"found": fixed(shifted[1].mean(), 2)})
            pvalues.append(min(excess_pvalue(null[0], Q), excess_pvalue(shifted[0], Q)))
    rows = [row | {"met": pvalue >= 0.05 / (2 * len(rows))} for row, pvalue in zip(rows, pvalues, strict=True)]
    conclude(rows, partial=len(sys.argv[3:]) < FILES_IN_MANUAL)
