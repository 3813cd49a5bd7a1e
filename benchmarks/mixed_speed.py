"""A whole tuned SCAD mixed fit on 300 columns, beside one lme4 fit of the true model. Target: at most 3 times.

Needs R with lme4 and jsonlite.
"""

import numpy as np
from common import conclude, run_r, timed

import hdstats as hd
from hdstats.results import PenalizedResult

REPEATS = 21
TRUE_MODEL = "y ~ x1 + x2 + x3 + x4 + (x1 || subject)"


def violation(result: PenalizedResult, y: np.ndarray, X: np.ndarray, groups: np.ndarray, Z: np.ndarray) -> float:
    """SCAD's worst KKT violation over the largest lambda, from dense matrices. The first column is free."""
    between = Z @ result.cov_re["group"].to_numpy() @ Z.T / result.scale
    metric = np.linalg.inv(np.eye(len(y)) + (groups[:, None] == groups) * between)
    centred, beta = X - X.mean(axis=0), result.params.to_numpy()
    scales = np.sqrt(np.mean(centred * (metric @ centred), axis=0))
    gradient = centred.T @ metric @ (y - beta[0] - X @ beta[1:]) / len(y) / scales
    slope = np.clip((3.7 * result.lam - np.abs(beta[1:]) * scales) / 2.7, 0, result.lam) * (np.arange(len(scales)) > 0)
    breaches = np.where(beta[1:] == 0, np.abs(gradient) - slope, np.abs(gradient - slope * np.sign(beta[1:])))
    return float(breaches.max() / result.path.lambdas[0])


def compare(rho: float, seed: int) -> dict[str, object]:
    data = hd.simulate.published(300, rho, seed=seed).data
    y, groups, X = data["y"].to_numpy(), data["subject"].to_numpy(), data.filter(like="x").to_numpy()
    Z = np.column_stack([np.ones(len(y)), X[:, 0]])
    seconds, result = timed(lambda: hd.LMM(y, X, groups=groups, exog_re=Z, covariance="diagonal").fit(), REPEATS)
    arrays = {name: data[name].to_numpy() for name in ("y", "subject", "x1", "x2", "x3", "x4")}
    peer = run_r("lme4", arrays, formula=TRUE_MODEL, repeats=REPEATS)
    llf = hd.lmm(TRUE_MODEL, data, penalty=None).fit(reml=False).llf
    worst = violation(result, y, X, groups, Z)
    return {
        "rho": rho,
        "seed": seed,
        "hdstats ms": 1e3 * seconds,
        "lme4 ms": 1e3 * peer["seconds"],
        "ratio": seconds / peer["seconds"],
        "hdstats KKT": worst,
        "true model's llf, ours - lme4's": llf - peer["llf"],
        "met": seconds <= 3 * peer["seconds"] and worst <= 1e-5,
    }


if __name__ == "__main__":
    conclude([compare(rho, seed) for rho in (0.0, 0.5) for seed in range(3)])
