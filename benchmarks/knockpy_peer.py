"""knockpy's FDR and power at q = 0.1 on the calibration study's designs with independent rows.

It runs Gaussian knockoffs with a Ledoit-Wolf covariance and the cross-validated lasso statistic. The
equicorrelated construction stands in for its default, which takes far longer at p = 1,000. Needs knockpy.

Usage: knockpy_peer.py [replicates] [design ...]
"""

import sys
import warnings

import knockpy
import numpy as np
from common import fixed, report, with_error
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
    designs = sys.argv[2:] or ("independent", "AR(0.5)", "tall")
    for design in designs:
        false, power = np.transpose(Parallel(-1)(delayed(replicate)(design, seed) for seed in range(replicates)))
        rate = with_error(false.mean(), stats.sem(false))
        rows.append({"design": design, "FDR (SE)": rate, "power": fixed(power.mean(), 2)})
    report("knockpy_peer", rows, partial=not {"independent", "tall"} <= set(designs))
