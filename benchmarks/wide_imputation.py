"""Gaps in thousands of columns. Target: the default analysis takes at most ten times as long as on complete data.

With `levels RUNS` it measures instead the adjusted tests of an incomplete signal, and of a complete column that is
correlated with it and has no effect. Targets, for gaps at random: 90% coverage, and rejections in at most 10% of runs.
"""

import sys
import time
from itertools import product

import numpy as np
import pandas as pd
from common import conclude, fixed, log
from joblib import Parallel, delayed
from scipy import signal, special, stats

import hdstats as hd

SHAPES = [  # subjects, visits, genes, share of cells missing, whether the genes are co-expressed, family
    (200, 1, 20_000, 0.05, False, "gaussian"),
    (200, 1, 20_000, 0.05, True, "gaussian"),
    (200, 1, 20_000, 0.3, True, "gaussian"),
    (200, 1, 20_000, 0.05, True, "binomial"),
    (200, 3, 20_000, 0.05, True, "gaussian"),
    (1000, 1, 5000, 0.1, True, "gaussian"),
]
GAPS = {
    "at random": "Completely at random",
    "by response": "Likelier for a high response",
    "by batch": "In one batch",
    "low values": "The lowest values",
}


def analysis(data: pd.DataFrame, formula: str, family: str, missing: str) -> tuple[float, list[list[str]]]:
    """CPU seconds, and the sets found."""
    start = time.process_time()
    result = (hd.glmm if "|" in formula else hd.glm)(formula, data, family, missing=missing).fit()
    result.refit().summary()
    sets = result.fdr().sets
    return time.process_time() - start, sets


def speed(subjects: int, visits: int, p: int, rate: float, coexpressed: bool, family: str) -> dict[str, object]:
    rng, subject, signals = np.random.default_rng(0), np.arange(subjects).repeat(visits), np.arange(5) * 900
    X = rng.normal(size=(subjects, p))
    if coexpressed:
        X = signal.lfilter([0.6], [1, -0.8], X) + rng.normal(size=(subjects, 10)) @ rng.normal(size=(10, p)) / 4
    y = (0.7 * X[:, signals].sum(axis=1) + (visits > 1) * rng.normal(size=subjects))[subject]
    y = y + rng.normal(size=len(y)) if family == "gaussian" else rng.binomial(1, special.expit(2 * y))
    formula = "y ~ cols('g*')" + (" + (1 | id)" if visits > 1 else "")
    (complete, before), (incomplete, after) = (
        analysis(pd.DataFrame(each[subject]).add_prefix("g").assign(y=y, id=subject), formula, family, missing)
        for each, missing in ((X, "raise"), (np.where(rng.uniform(size=X.shape) < rate, np.nan, X), "impute"))
    )
    found = [sum(f"g{j}" in each for each in sets for j in signals) for sets in (before, after)]
    design = f"{subjects:,} × {visits} × {p:,}, {'co-expressed' if coexpressed else 'independent'}"
    log(design, {"signals found without gaps": found[0], "with gaps": found[1]})
    return {
        "subjects × visits × columns": design if family == "gaussian" else f"{design}, logistic",
        "missing": f"{rate:.0%}",
        "complete, s": fixed(complete, 2),
        "with gaps, s": fixed(incomplete, 2),
        "ratio": fixed(incomplete / complete, 1),
        "met": incomplete <= 10 * complete,
    }


def replicate(gaps: str, correlation: float, seed: int) -> dict[str, float]:
    """A fifth of the cells are missing, in all columns but the twin."""
    rng, n = np.random.default_rng(seed), 120
    batch = np.arange(n) % 2
    X = stats.zscore(rng.normal(size=(n, 1100)) + np.outer(batch, rng.normal(size=1100)))
    twin, y = correlation * X[:, 0] + np.sqrt(1 - correlation**2) * rng.normal(size=n), 2 * X[:, 0] + rng.normal(size=n)
    chances = {
        "at random": 0.2,
        "by response": special.expit(stats.zscore(y) - 1.65)[:, None],
        "by batch": 0.4 * batch[:, None],
        "low values": np.quantile(X, 0.2) > X,
    }[gaps]
    data = pd.DataFrame(np.where(rng.uniform(size=X.shape) < chances, np.nan, X)).add_prefix("g").assign(twin=twin)
    result = hd.LM(y, data, missing="impute").fit()
    table = result.debiased(["g0", "twin"])
    lower, upper = table.iloc[0, -2:]
    return {
        "bias": table["estimate"].iloc[0] / 2 - 1,
        "covered": lower < 2 < upper,
        "twin rejected": table["p-value"].iloc[1] < 0.05,
        "twin selected": "twin" in result.selected,
        "twin discovered": "twin" in result.fdr().discoveries,
    }


def levels(gaps: str, correlation: float, runs: int) -> dict[str, object]:
    means = pd.DataFrame(Parallel(-1)(delayed(replicate)(gaps, correlation, seed) for seed in range(runs))).mean()
    log(f"{gaps}, {correlation}", means[["twin selected"]])
    return {
        "gaps": GAPS[gaps],
        "correlation": correlation,
        "bias of the effect": f"{fixed(100 * means['bias'], 1)}%",
        "95% interval covers": fixed(means["covered"]),
        "twin's p < 0.05": means["twin rejected"],
        "twin discovered": means["twin discovered"],
        "met": np.nan if gaps == "low values" else means["covered"] >= 0.9 and means["twin rejected"] <= 0.1,
    }


if __name__ == "__main__":
    if sys.argv[1:2] == ["levels"]:
        conclude([levels(*cell, int(sys.argv[2])) for cell in product(GAPS, (0.4, 0.9))], "wide_imputation_levels")
    else:
        conclude([speed(*shape) for shape in SHAPES])
