"""Links under which a mean can reach the edge of its range, against constrained optimization and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import hdstats as hd

pytestmark = pytest.mark.filterwarnings("error")

BOUNDED = [("binomial", "log"), ("binomial", "identity"), ("poisson", "sqrt"), ("poisson", "identity")]


def simulate(family, seed, n=100, p=10):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    ratios = np.exp(0.5 * (X[:, 0] - X[:, 1]))
    if family == "gamma":
        return rng.gamma(2, ratios / 2), X
    return rng.binomial(1, np.minimum(0.25 * ratios, 0.95)) if family == "binomial" else rng.poisson(ratios**1.5), X


@pytest.mark.parametrize(("family", "link"), BOUNDED)
@pytest.mark.parametrize("lam", [None, 0.02])
def test_the_fit_is_the_constrained_minimum(family, link, lam):
    """The problem is convex, so it is enough that some multipliers of the right sign balance the gradient."""
    y, X = simulate(family, 1)
    model = hd.GLM(y, X, family, link=link, penalty=lam and "lasso")
    result = model.fit(lam, tol=1e-9) if lam else model.fit()
    design, beta = np.column_stack([np.ones(len(y)), X]), result.params.to_numpy()
    eta = design @ beta
    mu = {"log": np.exp(eta), "sqrt": eta * np.abs(eta), "identity": eta}[link]
    slope = {"log": mu, "sqrt": 2 * eta, "identity": 1}[link]
    low, high = (eta < 1e-7) & (link != "log"), (mu > 1 - 1e-7) & (family == "binomial")
    assert mu.min() > -1e-8
    assert family != "binomial" or mu.max() < 1 + 1e-8
    assert low.any() or high.any()

    other = (1 - y) / np.where(high, 1, 1 - mu) if family == "binomial" else 1
    gradient = design.T @ (slope * (other - y / np.where(low, 1, mu))) / len(y)
    levels = (lam or 0) * design.std(axis=0)
    normals = (design * (1.0 * low - high)[:, None])[low | high].T
    multipliers, imbalance = optimize.nnls(normals[beta != 0], (gradient + levels * np.sign(beta))[beta != 0])
    assert imbalance < 1e-6
    assert (np.abs(gradient - normals @ multipliers) <= levels + 1e-6).all()
    assert result.converged
    assert "on the boundary" in result.summary().as_text()


@pytest.mark.parametrize(("family", "link"), [*BOUNDED, ("negative_binomial", "sqrt"), ("gamma", "identity")])
def test_selection_and_its_tests_converge(family, link):
    for seed in range(2):
        y, X = simulate(family, seed)
        result = hd.GLM(y, X, family, link=link).fit()
        assert result.converged
        assert result.refit().pvalues.notna().all()
        assert result.fdr().candidates["p-value"].between(0, 1).all()


@pytest.mark.parametrize(("family", "link"), BOUNDED)
def test_new_rows_stay_in_range(family, link):
    y, X = simulate(family, 0, p=3)
    result = hd.GLM(y, X, family, link=link, penalty="lasso").fit(select="cv")
    assert {"x0", "x1"} <= set(result.selected)
    assert result.predict(10 * X).between(0, 1 if family == "binomial" else np.inf).all()


def test_tests_on_the_boundary_keep_their_level():
    fits = [hd.GLM(*simulate("binomial", seed), "binomial", link="log", penalty=None).fit() for seed in range(80)]
    assert 0.02 < np.mean([fit.pvalues[3:] < 0.05 for fit in fits]) < 0.07


def two_groups(events, sizes, link):
    y = np.concatenate([np.arange(size) < count for count, size in zip(events, sizes, strict=True)])
    return hd.GLM(y, np.repeat([[0.0], [1.0]], sizes, axis=0), "binomial", link=link, penalty=None).fit()


def test_the_identity_link_gives_a_risk_difference():
    risks, sizes = np.array([29 / 115, 30 / 74]), [115, 74]
    result = two_groups([29, 30], sizes, "identity")
    assert result.params["x0"] == pytest.approx(risks[1] - risks[0])
    assert result.bse["x0"] == pytest.approx(np.sqrt(np.sum(risks * (1 - risks) / sizes)))


def test_a_group_in_which_all_have_the_event():
    result = two_groups([20, 30], [50, 30], "log")
    assert_allclose(np.exp(result.params), [0.4, 2.5])
    assert result.llf == pytest.approx(-50 * special.entr([0.4, 0.6]).sum())
    assert 1 < result.bse["x0"] / np.sqrt(0.6 / 20) < 1.02
