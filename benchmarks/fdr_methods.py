"""The FDR and power of every method at q = 0.1, and the coverage of 95% intervals.

Targets: FDR at most q plus two standard errors wherever a method accepts the design; coverage at least 92%;
default power at least 0.8 on independent columns, and 1.4 of the 3 genes in the trial.

Usage: fdr_methods.py [replicates] [design ...]
"""

import sys

import numpy as np
import pandas as pd
from common import fixed, log, report, require
from fdr_designs import DESIGNS
from joblib import Parallel, delayed

Q, METHODS = 0.1, ("debiased", "split", "knockoff", "slope", "marginal")
LEAST_POWER = {"independent": 0.8, "trial, three genes": 1.4 / 3}
INTERVALS = {
    "signals": "`debiased()`, signals",
    "nulls": "`debiased()`, ten nulls",
    "refit": "`refit().conf_int()`, all selected at once",
}
CORRELATED = ("AR(0.8)", "latent factors")  # the designs on which the manual shows the default


def covered(limits: pd.DataFrame, truth: pd.Series) -> pd.Series:
    limits = limits[limits.index.isin(truth.index)]
    return (limits.iloc[:, -2] <= truth[limits.index]) & (truth[limits.index] <= limits.iloc[:, -1])


def replicate(design: str, seed: int) -> dict[str, float]:
    model, truth = DESIGNS[design](seed)
    result, signals, outcome = model.fit(seed=seed), set(truth.index[truth != 0]), {}
    for method in ("default", *METHODS):
        try:
            sets = result.fdr(Q, None if method == "default" else method).sets
        except ValueError as error:
            if "cannot keep its level" not in str(error):
                raise
            continue
        hits = [len(signals.intersection(each)) for each in sets]
        outcome[f"{method} false"] = hits.count(0) / max(len(hits), 1)
        outcome[f"{method} power"] = sum(hits) / len(signals) if signals else np.nan
    nulls = list(truth.index[truth == 0][:10])  # the first lie beside a signal
    inside = covered(result.debiased([*sorted(signals), *nulls]), truth)
    refit = result.refit()
    together = covered(refit.conf_int(), truth).all() if refit.converged else np.nan
    return outcome | {
        "signals": inside[sorted(signals)].mean(),
        "nulls": inside[nulls].mean(),
        "refit": float(together),
    }


def rates(runs: pd.DataFrame, design: str, method: str) -> tuple[str, bool]:
    """A method's FDR / power, and whether it met its targets."""
    false = runs.get(f"{method} false", pd.Series(dtype=float)).dropna()
    if len(false) < len(runs) / 10:
        return "refused", True
    power = runs[f"{method} power"].mean()
    log(f"{design}, {method}", {"FDR": false.mean(), "its standard error": false.sem(), "power": power})
    least = LEAST_POWER.get(design, 0) if method == "default" else 0
    met = false.mean() <= Q + 2 * false.sem() and not power < least
    text = fixed(false.mean()) if np.isnan(power) else f"{false.mean():.3f} / {power:.2f}"
    return text if met else f"{text} **missed**", met


if __name__ == "__main__":
    replicates, designs = int(sys.argv[1]) if sys.argv[1:] else 200, sys.argv[2:] or list(DESIGNS)
    others, defaults, coverages, verdicts = [], [], [], []
    for design in designs:
        runs = pd.DataFrame(Parallel(-1)(delayed(replicate)(design, seed) for seed in range(replicates)))
        cells = {}
        for method in ("default", *METHODS):
            cells[method], met = rates(runs, design, method)
            verdicts.append(met)
        others.append({"design": design} | {f"`{method}`": cells[method] for method in METHODS})
        defaults.append({"design": design, "replicates": replicates, "FDR / power": cells["default"]})
        coverage = runs[list(INTERVALS)].mean().rename(INTERVALS)
        coverages.append({"design": design, **coverage.map(fixed), "met": coverage.min() >= 0.92})
    partial = set(designs) != set(DESIGNS)
    report("fdr_methods", others, partial)
    if set(CORRELATED) <= set(designs):
        report("fdr_default", [row for row in defaults if row["design"] in CORRELATED])
    require(report("fdr_coverage", coverages, partial), *verdicts)
