"""The designs on which the FDR methods are compared. Each gives a model, and its candidates' true coefficients."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import hdstats as hd
from hdstats.models import Model
from hdstats.simulate import Simulation

Replicate = tuple[Model, pd.Series]


def regression(
    seed: int, n: int = 200, p: int = 1000, rho: float = 0, k: int = 10, effect: float = 0.5, errors: str = "normal"
) -> Replicate:
    """k evenly spaced signals of alternating sign, on standard normal AR(rho) columns."""
    rng = np.random.default_rng(seed)
    study = hd.simulate.regression(n, p, rho=rho, n_signals=k, effect=effect, seed=rng)
    X, truth = study.data.drop(columns="y"), study.params.drop("Intercept")
    if errors == "factors":  # five factors behind half of every column's variance, as in expression data
        X = (X + rng.normal(size=(n, 5)) @ rng.normal(size=(5, p)) / np.sqrt(5)) / np.sqrt(2)
    elif errors == "lognormal":
        X = np.exp(X) / 2
    eta = X.to_numpy() @ truth.to_numpy()
    if errors == "logistic":
        return hd.GLM(rng.binomial(1, special.expit(eta)), X, "binomial"), truth
    if errors == "counts":  # negative binomial with alpha 0.5, which the Poisson model does not know
        return hd.GLM(rng.poisson(np.exp(1 + eta) * rng.gamma(2, 0.5, n)), X, "poisson"), truth
    noise = {"t3": rng.standard_t(3, n) / np.sqrt(3), "lognormal": rng.lognormal(size=n) / 2}
    return hd.LM(eta + noise.get(errors, rng.normal(size=n)), X), truth


def trial(seed: int, design: Callable[..., Simulation] = hd.simulate.trial, kept: float = 1) -> Replicate:
    """Each visit after the first is kept with a probability."""
    rng = np.random.default_rng(seed)
    study = design(seed=rng)
    data = study.data[(study.data["time"] == 0) | (rng.uniform(size=len(study.data)) < kept)]
    return hd.lmm(study.formula, data, unpenalized=study.unpenalized), study.params.filter(regex="gene|lab")


DESIGNS: dict[str, Callable[[int], Replicate]] = {
    "global null": partial(regression, k=0),
    "independent": regression,
    "AR(0.5)": partial(regression, rho=0.5),
    "AR(0.8)": partial(regression, rho=0.8),
    "logistic": partial(regression, k=5, effect=1.2, errors="logistic"),
    "overdispersed counts": partial(regression, k=5, effect=0.4, errors="counts"),
    "tall": partial(regression, n=1000, p=50, rho=0.5, effect=0.15),
    "null trial": partial(trial, design=partial(hd.simulate.trial, effects=())),
    "trial, three genes": trial,
    "genes and labs": partial(trial, design=hd.simulate.genes_and_labs),
    "unbalanced": partial(trial, kept=0.6),
    "heavy tails": partial(regression, errors="t3"),
    "latent factors": partial(regression, errors="factors"),
    "skewed null": partial(regression, n=60, p=500, k=0, errors="lognormal"),
}
