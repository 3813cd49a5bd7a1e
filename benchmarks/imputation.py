"""Coverage of pooled 95% intervals with a fifth of a covariate missing at random. Target: at least 92%.

The chance of a gap rises with the response, so that dropping the rows would bias the estimates. In the case
"one site", it is instead a site that never measured the covariate.
"""

import sys

import numpy as np
import pandas as pd
from common import conclude, fixed, log
from joblib import Parallel, delayed
from scipy import special, stats

import hdstats as hd

TRUTH = pd.Series({"x": 0.7, "z": -0.5})
LINEAR = ("linear", "linear, refit among 200 genes", "linear, one site", "linear, a panel", "tukey, outliers")
KINDS = (*LINEAR, "binomial", "poisson", "mixed, by visit", "mixed, by subject")
LABELS = {
    "linear, one site": "linear, x missing at one whole site instead",
    "linear, a panel": "linear, a close relative missing with x",
    "tukey, outliers": "Tukey's loss, with 10% outliers",
    "binomial": "logistic",
    "poisson": "Poisson",
    "mixed, by visit": "mixed, x by visit",
    "mixed, by subject": "mixed, x by subject",
}


def replicate(kind: str, seed: int) -> dict[str, float]:
    rng, n, subject = np.random.default_rng(seed), 240, np.arange(240) // 4
    unit = subject if "by subject" in kind else np.arange(n)
    z = rng.normal(size=n)[unit]
    x = 0.6 * z + 0.8 * rng.normal(size=n)[unit] + ("by visit" in kind) * rng.normal(size=n)[subject]
    y = TRUTH["x"] * x + TRUTH["z"] * z + ("mixed" in kind) * rng.normal(size=n)[subject]
    if kind == "poisson":
        y = rng.poisson(np.exp(y))
    else:
        y = (y > rng.logistic(size=n)).astype(float) if kind == "binomial" else y + rng.normal(size=n)
    driver = stats.zscore(np.bincount(unit, y))
    lost = (rng.uniform(size=len(driver)) < special.expit(driver - 1.65))[unit]
    if "site" in kind:
        lost = np.arange(n) % 5 == 0
    data = (
        pd.DataFrame(rng.normal(size=(n, 200)))
        .add_prefix("g")
        .assign(y=y, x=np.where(lost, np.nan, x), z=z, id=subject)
    )
    if "refit" in kind:
        fit = hd.lm("y ~ x + z + cols('g*')", data, unpenalized="x + z", missing="impute").fit().refit()
    elif "mixed" in kind:
        fit = hd.lmm("y ~ x + z + (1 | id)", data, penalty=None, missing="impute").fit()
    elif "tukey" in kind:
        data.loc[: n // 10 - 1, "y"] += 100
        fit = hd.lm("y ~ x + z", data, loss="tukey", penalty=None, missing="impute").fit()
    else:
        data = data.assign(site=lost, twin=data["x"] + 0.2 * data["g0"])  # the twin is missing with x
        formula = "y ~ x + z" + " + site" * ("site" in kind) + " + twin" * ("panel" in kind)
        fit = hd.glm(formula, data, "gaussian" if kind in LINEAR else kind, penalty=None, missing="impute").fit()
    limits = fit.conf_int().loc[TRUTH.index]
    return {
        "missing": lost.mean(),
        "bias of x": fit.params["x"] - TRUTH["x"],
        **((limits[0] < TRUTH) & (limits[1] > TRUTH)),
    }


if __name__ == "__main__":
    replicates, rows = int(sys.argv[1]) if sys.argv[1:] else 1000, []
    for kind in KINDS:
        means = pd.DataFrame(Parallel(-1)(delayed(replicate)(kind, seed) for seed in range(replicates))).mean()
        log(kind, means[["missing"]])
        row = {"model": LABELS.get(kind, kind), f"bias of x (true {TRUTH['x']})": fixed(means["bias of x"])}
        row |= {f"coverage of {name}": fixed(means[name]) for name in TRUTH.index}
        rows.append(row | {"met": means[["x", "z"]].min() >= 0.92})
    conclude(rows)
