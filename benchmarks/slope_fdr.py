"""The FDR and power of SLOPE's own selection at q = 0.1, in designs for which nothing is proven."""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from common import fixed, report, with_error
from joblib import Parallel, delayed

import hdstats as hd
from hdstats.simulate import Simulation

gaussian = partial(hd.simulate.regression, 200, 1000, n_signals=10, effect=0.5, snr=2.5)
DESIGNS = {
    "independent, n = 200, p = 1,000": partial(gaussian, rho=0),
    "AR(0.5)": partial(gaussian, rho=0.5),
    "AR(0.8)": partial(gaussian, rho=0.8),
    "null trial": partial(hd.simulate.trial, effects=()),
    "trial, three genes": hd.simulate.trial,
    "genes and labs": hd.simulate.genes_and_labs,
}


def replicate(design: Callable[..., Simulation], seed: int) -> dict[str, float]:
    study = design(seed=seed)
    build = hd.lmm if "|" in study.formula else hd.lm
    selected = build(study.formula, study.data, penalty="slope", unpenalized=study.unpenalized).fit().selected
    found = len(set(selected) & set(study.signals))
    return {"FDR": 1 - found / len(selected) if selected else 0, "power": found / (len(study.signals) or np.nan)}


if __name__ == "__main__":
    seeds, rows = range(int(sys.argv[1]) if len(sys.argv) > 1 else 400), []
    for name, design in DESIGNS.items():
        runs = pd.DataFrame(Parallel(-1)(delayed(replicate)(design, seed) for seed in seeds))
        rate = with_error(runs["FDR"].mean(), runs["FDR"].sem())
        rows.append({"design": name, "FDR (SE)": rate, "power": fixed(runs["power"].mean(), 2)})
    report("slope_selection", rows)
