"""A small trial with nested and crossed factors, and its models written out as dense matrices."""

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

import hdstats as hd

GENES = [f"g{j}" for j in range(12)]


def multicentre(family="gaussian", seed=0, centres=6, patients=6, visits=5):
    """Patients within centres, crossed with batches. The even genes are measured once for each patient."""
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(centres * patients), visits)
    n, batch = len(patient), rng.integers(7, size=len(patient))
    X = rng.normal(size=(n, len(GENES))) * rng.uniform(0.5, 2, len(GENES)) + rng.normal(size=len(GENES))
    X[:, ::2] = X[patient * visits, ::2]
    time, effects = rng.uniform(size=n), rng.normal(size=(4, n))
    eta = stats.zscore(X[:, :2]) @ [0.9, -0.7] + 0.7 * effects[0, patient // patients] + 0.5 * effects[1, batch]
    eta += 0.7 * effects[2, patient] + (0.5 + 0.8 * effects[3, patient]) * time
    y = {
        "gaussian": lambda: eta + rng.normal(scale=0.6, size=n),
        "binomial": lambda: rng.binomial(1, special.expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta / 2)),
        "negative_binomial": lambda: rng.poisson(np.exp(1 + eta / 2) * rng.gamma(3, 1 / 3, n)),
    }[family]()
    labels = {"centre": patient // patients, "patient": patient, "bed": patient % patients, "batch": batch}
    return pd.DataFrame(X, columns=GENES).assign(y=y, time=time, **labels)


def model(data, bars, family="gaussian", fixed="time + cols('g*')", **options):
    return hd.glmm(f"y ~ {fixed} + {bars}", data, family, **options)


def loadings(result, data, training=None):
    """U, with a column for each standard effect of each level in `training` or `data`."""
    everyone, blocks = pd.concat([data, training]), []
    for factor, covariance in result.cov_re.items():
        codes = everyone.groupby(factor.split(":")).ngroup().to_numpy()
        Z = data.assign(Intercept=1.0)[covariance.index].to_numpy()
        values, vectors = np.linalg.eigh(covariance)
        members = codes[: len(data), None] == np.arange(codes.max() + 1)
        blocks.append((members[:, :, None] * (Z @ vectors * np.sqrt(values.clip(0)))[:, None]).reshape(len(data), -1))
    return np.hstack(blocks)


def laplace(y, eta, U, family, alpha=0.0):
    """Laplace's log-likelihood under the logit or log link, by Fisher scoring."""
    modes = np.zeros(U.shape[1])
    for _ in range(200):
        mu = special.expit(eta + U @ modes) if family == "binomial" else np.exp(eta + U @ modes)
        shrink = 1 / (1 + alpha * mu)
        information = np.eye(len(modes)) + U.T * (mu * (1 - mu) if family == "binomial" else mu * shrink) @ U
        step = linalg.solve(information, U.T @ ((y - mu) * shrink) - modes, assume_a="pos")
        modes += step / max(1, np.abs(U @ step).max())
        if np.abs(step).max() < 1e-11:
            break
    law = (
        stats.bernoulli(mu) if family == "binomial" else stats.nbinom(1 / alpha, shrink) if alpha else stats.poisson(mu)
    )
    return law.logpmf(y).sum() - modes @ modes / 2 - np.linalg.slogdet(information)[1] / 2


def predictors(result, data):
    return data.assign(Intercept=1.0)[result.params.index].to_numpy()
