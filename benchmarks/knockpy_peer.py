"""knockpy's FDR and power at q = 0.1 on the calibration study's designs with independent rows.

It runs Gaussian knockoffs with a Ledoit-Wolf covariance and the cross-validated lasso statistic. The
equicorrelated construction stands in for its default, which takes far longer at p = 1,000. Needs knockpy.

Usage: knockpy_peer.py [replicates] [design ...]
"""

import sys
import warnings

import knockpy
import numpy as np
import pandas as pd
from fdr_designs import DESIGNS
from joblib import Parallel, delayed
from scipy import stats


def replicate(design: str, seed: int) -> tuple[float, float]:
    model, truth = DESIGNS[design](seed)
    np.random.seed(seed)  # noqa: NPY002  (knockpy draws from the global generator)
    with warnings.catch_warnings(action="ignore"):
        peer = knockpy.KnockoffFilter(ksampler="gaussian", fstat="lasso", knockoff_kwargs={"method": "equicorrelated"})
        found = peer.forward(X=model.exog.copy(), y=model.endog.copy(), fdr=0.1) == 1
    real = truth.to_numpy() != 0
    return np.sum(found & ~real) / max(found.sum(), 1), found[real].mean()


if __name__ == "__main__":
    replicates, rows = int(sys.argv[1]) if sys.argv[1:] else 200, []
    for design in sys.argv[2:] or ("independent", "AR(0.5)", "tall"):
        false, power = np.transpose(Parallel(-1)(delayed(replicate)(design, seed) for seed in range(replicates)))
        rows.append({"design": design, "FDR": false.mean(), "SE": stats.sem(false), "power": power.mean()})
    print(pd.DataFrame(rows).round(3).to_string(index=False))
