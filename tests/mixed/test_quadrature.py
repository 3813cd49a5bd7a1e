"""Ordinary generalized mixed fits, against integration on a dense grid."""

import numpy as np
import pandas as pd
import pytest
from mixed_support import model, multicentre, predictors
from numpy.testing import assert_allclose
from scipy import special, stats

import hdstats as hd

GRID = np.linspace(-7, 7, 71)


def visits(link, n_subjects=30, n_visits=5, sd=2.0):
    rng = np.random.default_rng(1)
    g, time = np.repeat(np.arange(n_subjects), n_visits), np.tile(np.linspace(0, 2, n_visits), n_subjects)
    eta = time - 1 + sd * (rng.normal(size=n_subjects)[g] + 0.7 * (time - 1) * rng.normal(size=n_subjects)[g])
    y = rng.poisson(np.exp(eta / 3)) if link == "log" else rng.binomial(1, special.expit(eta))
    return pd.DataFrame({"g": g, "time": time, "y": y}).sample(frac=1, random_state=0)


def integral(data, link, beta, root, grid=GRID):
    """The log-likelihood, for random effects that are `root` times standard normal ones."""
    nodes = np.array([each.ravel() for each in np.meshgrid(*[grid] * len(root))])
    X, y = np.column_stack([np.ones(len(data)), data["time"]]), data[["y"]].to_numpy()
    eta = (X @ beta)[:, None] + X[:, : len(root)] @ root @ nodes
    if link == "log":
        rows = y * eta - np.exp(eta) - special.gammaln(y + 1)
    else:
        rows = (special.log_expit if link == "logit" else special.log_ndtr)((2 * y - 1) * eta)
    logs = np.eye(data["g"].max() + 1)[data["g"]].T @ rows
    return special.logsumexp(logs + np.log(stats.norm.pdf(nodes) * (grid[1] - grid[0])).sum(axis=0), axis=1).sum()


def assert_is_the_maximum(result, llf, x):
    """With the standard errors of its Hessian. The coefficients come first in x."""
    moves = 1e-3 * np.eye(len(x))
    ahead, behind = (np.array([llf(x + sign * move) for move in moves]) for sign in (1, -1))
    at, hessian = llf(x), np.empty((len(x), len(x)))
    for a, b in zip(*np.tril_indices(len(x)), strict=True):
        both = llf(x + moves[a] + moves[b]) + llf(x - moves[a] - moves[b])
        hessian[a, b] = hessian[b, a] = (both - ahead[a] - behind[a] - ahead[b] - behind[b] + 2 * at) / 2e-6
    covariance, gradient = np.linalg.inv(-hessian), (ahead - behind) / 2e-3
    assert result.converged
    assert result.llf == pytest.approx(at, abs=2e-3)
    assert gradient @ covariance @ gradient < 0.01**2
    assert_allclose(result.bse, np.sqrt(np.diag(covariance))[:2], rtol=5e-3)


@pytest.mark.parametrize(("link", "bar"), [("logit", "|"), ("probit", "||"), ("log", "|")])
def test_two_effects(link, bar):
    data, family = visits(link), "poisson" if link == "log" else "binomial"
    result = hd.glmm(f"y ~ time + (time {bar} g)", data, family, link=link, penalty=None, overdispersion=False).fit()
    cells = np.tril_indices(2) if bar == "|" else np.diag_indices(2)

    def llf(x):
        root = np.zeros((2, 2))
        root[cells] = x[2:]
        return integral(data, link, x[:2], root)

    assert_is_the_maximum(result, llf, np.append(result.params, np.linalg.cholesky(result.cov_re["g"])[cells]))


def test_a_large_variance_with_few_visits():
    data, grid = visits("logit", 300, 3, sd=6.0), np.linspace(-7, 7, 281)
    result = hd.glmm("y ~ time + (1 | g)", data, penalty=None).fit()
    x = np.append(result.params, result.cov_re["g"].iloc[0, 0] ** 0.5)
    assert_is_the_maximum(result, lambda x: integral(data, "logit", x[:2], x[2:, None], grid), x)
    assert "adaptive quadrature" in result.summary().as_text()
    assert abs(result.llf - hd.glmm("y ~ time + (1 | g)", data, penalty=None, quadrature=1).fit().llf) > 5


def test_a_large_subject_on_a_fine_rule():
    """Its product of odds overflows, and its scores at all nodes are too many to keep."""
    data = visits("logit", 8, 800, sd=0.5).query("g == 0 or index % 40 == 0")
    formula = "y ~ time + (time | g)"
    default, fine = (hd.glmm(formula, data, penalty=None, quadrature=points).fit() for points in (None, 38))
    assert_allclose([fine.llf, *fine.params, *fine.bse], [default.llf, *default.params, *default.bse], atol=1e-3)


def test_refits_are_integrated_and_paths_are_not():
    data = multicentre("binomial", centres=4)
    default, laplace = (model(data, "(1 | patient)", "binomial", quadrature=points).fit() for points in (None, 1))
    assert (default.ebic, *default.params) == (laplace.ebic, *laplace.params)
    refit, fine = default.refit(), laplace.refit(quadrature=40)
    assert_allclose(predictors(refit, data) @ refit.params, predictors(fine, data) @ fine.params, atol=1e-3)
    assert_allclose(refit.pvalues, fine.pvalues, rtol=5e-3)
    assert default.refit(quadrature=1).llf == laplace.refit().llf != pytest.approx(refit.llf, abs=1e-3)


def test_several_factors_keep_laplaces_approximation():
    result = model(multicentre("binomial"), "(1 | centre/patient)", "binomial", "time", penalty=None).fit()
    assert "Laplace's approximation" in result.summary().as_text()
