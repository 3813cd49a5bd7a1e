"""Rebuilds sortedl1.json. Needs sortedl1 and pandas, not hdstats: python make_sortedl1.py"""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special
from sortedl1 import Slope

FOLDER = Path(__file__).parent
FAMILIES = {  # response, sortedl1's loss, inverse link
    "gaussian": ("y", "quadratic", lambda eta: eta),
    "binomial": ("binary", "logistic", special.expit),
    "poisson": ("count", "poisson", np.exp),
}


def dual_norm(x, weights):
    return np.max(np.cumsum(np.sort(np.abs(x))[::-1]) / np.cumsum(weights))


def kkt_violation(Z, residual, beta, lam, weights):
    """At the optimum the pull has dual norm at most lam, and its product with beta is the penalty."""
    pull = Z.T @ residual / len(Z)
    norm = weights @ np.sort(np.abs(beta))[::-1]
    return max(abs(residual.mean()), dual_norm(pull, weights) - lam, abs(pull @ beta / norm - lam))


def fit_case(file, family, q):
    table = pd.read_csv(FOLDER / file)
    response, loss, inverse_link = FAMILIES[family]
    X, y = table.filter(regex="^x"), table[response].to_numpy(float)
    means, sds, p = X.mean().to_numpy(), X.std(ddof=0).to_numpy(), X.shape[1]
    Z = (X.to_numpy() - means) / sds
    weights = special.ndtri(1 - np.arange(1, p + 1) * q / (2 * p))
    lambda_max = dual_norm(Z.T @ (y - y.mean()) / len(y), weights)
    lambdas = [float(f"{lambda_max * fraction:.4g}") for fraction in (0.7, 0.3, 0.1, 0.03)]

    params, violation = [], 0.0
    for lam in lambdas:
        # Poisson fits stall short of this tolerance. With screening they would then miss columns altogether.
        fit = Slope(lam=weights, alpha=lam, loss=loss, tol=1e-13, max_iter=20_000, screening="none").fit(Z, y)
        beta, intercept = fit.coef_, float(fit.intercept_)
        violation = max(violation, kkt_violation(Z, y - inverse_link(intercept + Z @ beta), beta, lam, weights))
        slopes = beta / sds
        params.append({"Intercept": intercept - means @ slopes, **dict(zip(X.columns, slopes, strict=True))})
    name = f"{Path(file).stem}_{family}"
    print(f"{name}: KKT violation / lambda_max = {violation / lambda_max:.1e}")
    assert violation < 2e-5 * lambda_max
    return {
        "name": name,
        "data": file,
        "formula": f"{response} ~ cols('x*')",
        "family": family,
        "q": q,
        "weights": weights.tolist(),
        "lambda_max": lambda_max,
        "kkt_violation": violation,
        "lambdas": lambdas,
        "params": params,
    }


def sequence_case(kind, n, p, q):
    """A sequence depends on the data's shape alone, but sortedl1 reports it only after a fit."""
    rng = np.random.default_rng(0)
    model = Slope(lambda_type=kind, q=q).fit(rng.normal(size=(n, p)), rng.normal(size=n))
    thetas = {"theta1": model.theta1, "theta2": model.theta2} if kind == "oscar" else {}
    return {"kind": kind, "n": n, "p": p, "q": q, **thetas, "weights": model.lambda_.tolist()}


if __name__ == "__main__":
    answers = {
        "source": f"sortedl1 {version('sortedl1')}",
        "note": "params holds one set of coefficients for each of lambdas; README.md gives sortedl1's conventions",
        "fits": [
            fit_case(file, family, q) for file, q in [("wide.csv", 0.1), ("tall.csv", 0.2)] for family in FAMILIES
        ],
        "sequences": [
            sequence_case(kind, *shape)
            for kind in ("bh", "gaussian", "oscar")
            for shape in [(40, 50, 0.1), (120, 8, 0.2), (300, 60, 0.1)]
        ],
    }
    (FOLDER / "sortedl1.json").write_text(json.dumps(answers, indent=1) + "\n")
