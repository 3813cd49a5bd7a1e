"""The FDR and power of every method at q = 0.1, and the coverage of 95% intervals.

Targets: FDR at most q plus two standard errors wherever a method accepts the design; coverage at least 92%;
default power at least 0.8 on independent columns, and 1.4 of the 3 genes in the trial.

Usage: fdr_methods.py [replicates] [design ...]
"""

import sys

import numpy as np
import pandas as pd
from common import conclude
from fdr_designs import DESIGNS
from joblib import Parallel, delayed

Q, METHODS = 0.1, ("debiased", "split", "knockoff", "slope", "marginal")
LEAST_POWER = {"independent": 0.8, "trial, three genes": 1.4 / 3}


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


def summarize(design: str, replicates: int) -> dict[str, object]:
    runs = pd.DataFrame(Parallel(-1)(delayed(replicate)(design, seed) for seed in range(replicates)))
    row: dict[str, object] = {"design": design}
    met = True
    for method in ("default", *METHODS):
        false = runs.get(f"{method} false", pd.Series(dtype=float)).dropna()
        if len(false) < replicates / 10:
            row[method] = "refused"
            continue
        row[method] = f"{false.mean():.3f} ({false.sem():.3f}) {runs[f'{method} power'].mean():.2f}".removesuffix(
            " nan"
        )
        met &= false.mean() <= Q + 2 * false.sem()
    coverage = runs[["signals", "nulls", "refit"]].mean()
    met &= coverage.min() >= 0.92 and not runs["default power"].mean() < LEAST_POWER.get(design, 0)
    row |= {f"cover {name}": value for name, value in coverage.items()} | {"met": met}
    print(row, file=sys.stderr)
    return row


if __name__ == "__main__":
    print("Each method: FDR (its standard error) power")
    conclude([summarize(design, int(sys.argv[1]) if sys.argv[1:] else 200) for design in sys.argv[2:] or DESIGNS])
