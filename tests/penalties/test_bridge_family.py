import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import KINDS, Case, quick

import hdstats as hd
from hdstats.penalties import L0, SICA, Bridge, Concave

PENALTIES = [
    L0(),
    Bridge(0.1),
    Bridge(),
    Bridge(0.9),
    Bridge(1),
    Bridge(1.2),
    Bridge(1.7),
    Bridge(2),
    SICA(),
    SICA(0.1),
]


def value(penalty, t, lam, unit=1.0):
    if isinstance(penalty, SICA):
        return lam * (penalty.a + 1) * t / (penalty.a + t / unit)
    return lam * (t > 0) if isinstance(penalty, L0) else lam * t**penalty.q


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@settings(quick, max_examples=80)
@given(z=st.floats(0, 12), curvature=st.floats(0.02, 3), lam=st.floats(0.05, 2))
def test_proximal_step_is_the_global_minimum(penalty, z, curvature, lam):
    grid = np.append(np.linspace(0, 12, 24001), penalty.shape().proximal_step(z, curvature, lam))
    objective = curvature * (grid - z) ** 2 / 2 + value(penalty, grid, lam)
    assert objective[-1] <= objective.min() + 1e-12


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_orthogonal_design(penalty):
    X = np.linalg.qr(np.column_stack([np.ones(64), np.random.default_rng(0).normal(size=(64, 30))]))[0][:, 1:] * 8
    targets, grid = np.linspace(-2, 2, 30), np.linspace(0, 2, 200001)
    values = value(penalty, grid, 0.3, np.std(X @ targets))
    expected = [np.sign(z) * grid[np.argmin((grid - abs(z)) ** 2 / 2 + values)] for z in targets]
    assert_allclose(hd.LM(X @ targets, X, penalty=penalty).fit(0.3, tol=1e-9).params[1:], expected, atol=2e-5)


@pytest.mark.parametrize("p", [20, 300])
@pytest.mark.parametrize("penalty", [L0(), Bridge(), Bridge(1.5), SICA()], ids=repr)
@pytest.mark.parametrize("kind", KINDS)
def test_path_is_stationary_and_no_coordinate_can_jump(kind, penalty, p):
    case = Case(kind, n=80, p=p)
    path, top = case.model(penalty=penalty).fit_path(), case.model(penalty="lasso").fit_path().lambdas[0]
    unit = case.y.std() if kind in ("gaussian", "mixed") else 1
    for lam in path.lambdas[:-1:11]:
        intercept, gradient, beta = case.standardized(path.at(lam))
        t, used = np.abs(beta[beta != 0]), beta != 0
        slopes = (value(penalty, t * (1 + 1e-5), lam, unit) - value(penalty, t * (1 - 1e-5), lam, unit)) / (2e-5 * t)
        assert np.abs(np.append(gradient[used] - slopes * np.sign(beta[used]), intercept)).max() <= 1e-5 * top
        if kind == "gaussian":
            grid = np.linspace(-4, 4, 801)[:, None]
            gains = (grid - beta) * gradient - (grid - beta) ** 2 / 2 - value(penalty, np.abs(grid), lam, unit)
            assert (gains + value(penalty, np.abs(beta), lam, unit)).max() < 1e-5


@pytest.mark.parametrize("penalty", ["l0", "bridge", "sica"])
@pytest.mark.parametrize("kind", ["gaussian", "mixed"])
def test_the_units_of_the_response_do_not_matter(kind, penalty):
    case = Case(kind, p=100, effect=2)
    result, rescaled = (case.model(y=case.y * unit, penalty=penalty).fit() for unit in (1, 1e4))
    assert result.selected == rescaled.selected == ["x0", "x1", "x2"]
    assert_allclose(rescaled.params / 1e4, result.params, atol=1e-4)


class Logarithmic(Concave):
    def value(self, t, lam):
        return lam * np.log1p(t)

    def derivative(self, t, lam):
        return lam / (1 + t)


@pytest.mark.parametrize("kind", KINDS)
def test_a_penalty_of_ones_own(kind):
    case = Case(kind, p=60)
    _, gradient, beta = case.standardized(case.model(penalty=Logarithmic()).fit(0.08, tol=1e-8))
    assert 1 < np.count_nonzero(beta) < 60
    assert_allclose(gradient[beta != 0], (0.08 * np.sign(beta) / (1 + np.abs(beta)))[beta != 0], atol=1e-7)
    assert np.abs(gradient).max() <= 0.08


def test_a_wrong_derivative_is_refused():
    class Wrong(Logarithmic):
        def derivative(self, t, lam):
            return lam / (2 + t)

    with pytest.raises(ValueError, match="be its slope"):
        Case("gaussian").model(penalty=Wrong()).fit()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Bridge", {"q": 0}),
        ("Bridge", {"q": 2.5}),
        ("SICA", {"a": 0}),
        ("GroupSCAD", {"a": 2}),
        ("GroupMCP", {"a": 1}),
        ("GroupSLOPE", {"q": 0}),
        ("GroupSLOPE", {"sequence": "bh"}),
        ("AdaptiveLasso", {"steps": 0}),
        ("RelaxedLasso", {"phi": 1.5}),
        ("ThresholdedLasso", {"threshold": -1}),
    ],
)
def test_parameters_out_of_range(name, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        getattr(hd.penalties, name)(**options)
