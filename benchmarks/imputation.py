"""Coverage of pooled 95% intervals with a fifth of a covariate missing at random. Target: at least 92%.

The chance of a gap rises with the response, so that dropping the rows would bias the estimates.
"""

import sys

import numpy as np
import pandas as pd
from common import conclude
from joblib import Parallel, delayed
from scipy import special, stats

import hdstats as hd

TRUTH = pd.Series({"x": 0.7, "z": -0.5})
KINDS = ("mixed, by visit", "linear, refit among 200 genes", "linear", "logistic", "mixed, by subject")


def replicate(kind: str, seed: int) -> dict[str, float]:
    rng, n, subject = np.random.default_rng(seed), 240, np.arange(240) // 4
    unit = subject if "by subject" in kind else np.arange(n)
    z = rng.normal(size=n)[unit]
    x = 0.6 * z + 0.8 * rng.normal(size=n)[unit] + ("by visit" in kind) * rng.normal(size=n)[subject]
    y = TRUTH["x"] * x + TRUTH["z"] * z + ("mixed" in kind) * rng.normal(size=n)[subject]
    y = (y > rng.logistic(size=n)).astype(float) if kind == "logistic" else y + rng.normal(size=n)
    driver = stats.zscore(np.bincount(unit, y))
    lost = (rng.uniform(size=len(driver)) < special.expit(driver - 1.65))[unit]
    data = (
        pd.DataFrame(rng.normal(size=(n, 200)))
        .add_prefix("g")
        .assign(y=y, x=np.where(lost, np.nan, x), z=z, id=subject)
    )
    if "refit" in kind:
        fit = hd.lm("y ~ x + z + cols('g*')", data, unpenalized="x + z", missing="impute").fit().refit()
    elif "mixed" in kind:
        fit = hd.lmm("y ~ x + z + (1 | id)", data, penalty=None, missing="impute").fit()
    else:
        fit = hd.glm(
            "y ~ x + z", data, "gaussian" if kind == "linear" else "binomial", penalty=None, missing="impute"
        ).fit()
    limits = fit.conf_int().loc[TRUTH.index]
    return {
        "missing": lost.mean(),
        "bias of x": fit.params["x"] - TRUTH["x"],
        **((limits[0] < TRUTH) & (limits[1] > TRUTH)),
    }


if __name__ == "__main__":
    replicates, rows = int(sys.argv[1]) if sys.argv[1:] else 300, []
    for kind in KINDS:
        means = pd.DataFrame(Parallel(-1)(delayed(replicate)(kind, seed) for seed in range(replicates))).mean()
        rows.append(
            {"model": kind, **means.rename({"x": "cover x", "z": "cover z"}), "met": means[["x", "z"]].min() >= 0.92}
        )
        print(rows[-1], file=sys.stderr)
    conclude(rows)
