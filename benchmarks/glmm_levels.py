"""The level of `hd.glmm`'s ordinary test of a treatment without effect, when it is given to whole centres.

Target: at most 0.05 plus two standard errors. Usage: glmm_levels.py [replicates]
"""

import sys

import numpy as np
import pandas as pd
from common import conclude, fixed
from joblib import Parallel, delayed
from scipy import special

import hdstats as hd


def pvalues(family: str, centres: int, slope: bool, seed: int) -> tuple[float, float]:
    """By default and by Z. There are 300 rows, and the random effects have SD 0.7."""
    rng, centre = np.random.default_rng([seed, centres, 1]), np.arange(300) % centres
    time, effects = rng.normal(size=300), 0.7 * rng.normal(size=(2, centres))[:, centre]
    eta = 0.3 + effects[0] + slope * effects[1] * time
    y = rng.binomial(1, special.expit(eta)) if family == "binomial" else rng.poisson(np.exp(eta))
    data = pd.DataFrame({"y": y, "centre": centre, "arm": centre % 2, "time": time})
    formula, term = ("y ~ arm * time + (time || centre)", "arm:time") if slope else ("y ~ arm + (1 | centre)", "arm")
    result = hd.glmm(formula, data, family, penalty=None).fit()
    return result.pvalues[term], 2 * special.ndtr(-abs(result.zvalues[term]))


def measure(family: str, centres: int, slope: bool, replicates: int) -> dict[str, object]:
    runs = np.array(Parallel(-1)(delayed(pvalues)(family, centres, slope, seed) for seed in range(replicates)))
    level, z_level = np.mean(runs < 0.05, axis=0)
    met = level <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / replicates)
    row = {"response": "Binary" if family == "binomial" else "Poisson"}
    row |= {"centres": f"{centres}, with a slope" if slope else centres}
    return row | {"default": fixed(level), "`use_t=False`": fixed(z_level), "met": met}


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 3000
    cases = [(6, False), (10, False), (20, False), (50, False), (100, False), (10, True)]
    conclude([measure(family, *case, count) for family in ("binomial", "poisson") for case in cases])
