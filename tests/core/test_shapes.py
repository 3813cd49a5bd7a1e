import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import penalty_slope, quick

import hdstats as hd
from hdstats.penalties import MCP, SCAD, ElasticNet, Lasso, Ridge

PENALTIES = [Lasso(), Ridge(), ElasticNet(0.3), SCAD(), SCAD(2.1), MCP(), MCP(1.2)]


def integrated(penalty, grid, lam):
    """The penalty's value, from the textbook derivative."""
    middles = (grid[1:] + grid[:-1]) / 2
    return np.append(0, np.cumsum(penalty_slope(penalty, middles, lam) * np.diff(grid)))


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@settings(quick, max_examples=80)
@given(z=st.floats(0, 12), curvature=st.floats(0.02, 3), lam=st.floats(0.05, 2))
def test_proximal_step_is_the_global_minimum(penalty, z, curvature, lam):
    shape, grid = penalty.shape(), np.linspace(0, 12, 24001)
    values = integrated(penalty, grid, lam)
    step = shape.proximal_step(z, curvature, lam)
    value, slope = shape.evaluate(step, lam)
    assert value == pytest.approx(np.interp(step, grid, values), abs=1e-6)
    assert slope == pytest.approx(penalty_slope(penalty, step, lam))
    assert curvature * (step - z) ** 2 / 2 + value <= np.min(curvature * (grid - z) ** 2 / 2 + values) + 1e-6


@pytest.mark.parametrize("scale", [1.0, 0.3])
@pytest.mark.parametrize("penalty", PENALTIES[:2] + PENALTIES[3:], ids=repr)
def test_orthogonal_design_is_solved_coordinate_by_coordinate(penalty, scale):
    """At scale 0.3 the curvature is so low that SCAD and MCP have two local minima."""
    rng, n, lam = np.random.default_rng(0), 64, 0.25
    X = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, 40))]))[0][:, 1:] * np.sqrt(n) * scale
    targets, grid = np.linspace(-4, 4, 40), np.linspace(0, 5, 500001)
    result = hd.LM(X @ targets, X, penalty=penalty, standardize=False).fit(lam, tol=1e-10)
    values = integrated(penalty, grid, lam)
    expected = [np.sign(z) * grid[np.argmin(scale**2 * (grid - abs(z)) ** 2 / 2 + values)] for z in targets]
    assert_allclose(result.params[1:], expected, atol=2e-5)
