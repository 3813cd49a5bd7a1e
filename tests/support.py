"""Stored answers, small data sets, and optimality conditions recomputed with dense numpy."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from hypothesis import HealthCheck, settings

import hdstats as hd

REFERENCE = Path(__file__).parent / "reference"
quick = settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))

STATSMODELS_FAMILIES = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "negative_binomial": sm.families.NegativeBinomial(alpha=0.5),
}
KINDS = [*STATSMODELS_FAMILIES, "mixed"]


@cache
def stored(name):
    return json.loads((REFERENCE / f"{name}.json").read_text())


def table(name):
    return hd.datasets.load(name) if name == "pbcseq" else pd.read_csv(REFERENCE / name)


class Case:
    """Correlated columns of unequal scale, three of which matter, for any kind of model."""

    def __init__(self, kind, n=120, p=30, seed=0, effect=1.0):
        rng = np.random.default_rng(seed)
        standard = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
        self.kind, self.groups = (
            kind,
            np.sort(np.append(np.arange(n - 8) % (n // 4), rng.integers(n // 4, size=8))),
        )
        if kind == "mixed":
            standard[:, 1::2] = standard[np.searchsorted(self.groups, self.groups), 1::2]
        self.X = standard * rng.uniform(0.5, 3, p) + rng.normal(size=p)
        self.Z = np.column_stack([np.ones(n), rng.uniform(size=n)])
        eta = effect * standard[:, :3] @ [1.0, -1.0, 0.7][:p]
        if kind == "binomial":
            self.y = rng.binomial(1, 1 / (1 + np.exp(-eta))).astype(float)
        elif kind == "poisson":
            self.y = rng.poisson(np.exp(eta / 2)).astype(float)
        elif kind == "negative_binomial":
            self.y = rng.poisson(np.exp(eta / 2) * rng.gamma(2, 0.5, n)).astype(float)
        elif kind == "gamma":
            self.y = np.exp(eta / 2) * rng.gamma(3, 1 / 3, n)
        else:
            self.y = eta + 0.7 * rng.normal(size=n)
        if kind == "mixed":
            self.y += np.sum(self.Z * rng.normal(size=(n // 4, 2))[self.groups], axis=1)

    def model(self, y=None, X=None, rows=slice(None), **options):
        y, X = (self.y if y is None else y)[rows], (self.X if X is None else X)[rows]
        if self.kind == "mixed":
            return hd.LMM(y, X, self.groups[rows], self.Z[rows], **options)
        if self.kind == "gaussian":
            return hd.LM(y, X, **options)
        return hd.GLM(y, X, STATSMODELS_FAMILIES[self.kind], **options)

    def gradient_and_metric(self, result, weights=None):
        """The negative gradient of the mean loss, intercept first, and the matrix that standardizes."""
        n, design = len(self.y), sm.add_constant(self.X, has_constant="add")
        weights = np.ones(n) if weights is None else weights
        eta, metric = design @ result.params.to_numpy(), np.diag(weights / weights.mean())
        if self.kind == "mixed":
            same = self.groups[:, None] == self.groups
            between = self.Z @ result.cov_re["group"].to_numpy() @ self.Z.T / result.scale
            metric = np.linalg.inv(np.diag(1 / weights) + same * between) / weights.mean()
            return design.T @ metric @ (self.y - eta) / n, metric
        family = STATSMODELS_FAMILIES[self.kind]
        mu = family.link.inverse(eta)
        return design.T @ metric @ ((self.y - mu) / family.link.deriv(mu) / family.variance(mu)) / n, metric

    def standardized(self, result, weights=None, standardize=True):
        """The intercept's gradient, and the other gradients and coefficients on the penalty's scale."""
        gradient, metric = self.gradient_and_metric(result, weights)
        means = np.average(self.X, axis=0, weights=weights)
        centred = self.X - means
        scales = np.sqrt(np.mean(centred * (metric @ centred), axis=0)) if standardize else 1
        return (
            gradient[0],
            (gradient[1:] - means * gradient[0]) / scales,
            result.params.to_numpy()[1:] * scales,
        )

    def violation(self, result, weights=None, penalty_weights=1, standardize=True):
        intercept, gradient, beta = self.standardized(result, weights, standardize)
        unit = 1.0
        if self.kind in ("gaussian", "mixed"):
            unit = np.sqrt(np.cov(self.y, aweights=weights, ddof=0))
        slope = penalty_slope(result.penalty, np.abs(beta), result.lam * penalty_weights, unit)
        breaches = np.where(beta == 0, np.abs(gradient) - slope, np.abs(gradient - slope * np.sign(beta)))
        return max(abs(intercept), breaches.max())


def penalty_slope(penalty, t, lam, unit=1.0):
    match penalty:
        case hd.penalties.Lasso():
            return lam + 0 * t
        case hd.penalties.Ridge():
            return lam * t
        case hd.penalties.ElasticNet(l1_ratio=ratio):
            return lam * (ratio + (1 - ratio) * t / unit)
        case hd.penalties.SCAD(a=a):
            return np.clip((a * lam - t) / (a - 1), 0, lam)
        case hd.penalties.MCP(a=a):
            return np.maximum(lam - t / a, 0)
    raise TypeError(penalty)
