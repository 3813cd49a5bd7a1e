"""Each staged lasso equals its stages, done by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import KINDS, Case

import hdstats as hd
from hdstats.penalties import AdaptiveLasso, RelaxedLasso, ThresholdedLasso


def on_columns(case, used, lam, **options):
    """All the coefficients of a lasso on some of the columns."""
    params = np.zeros(len(used) + 1)
    params[np.append(True, used)] = case.model(X=case.X[:, used], penalty="lasso", **options).fit(lam, tol=1e-9).params
    return params


def reweighted(case, initial, lam):
    t = np.abs(case.standardized(initial)[2])
    return on_columns(case, t > 0, lam, penalty_weights=1 / t[t > 0])


@pytest.mark.parametrize("kind", KINDS)
def test_adaptive(kind):
    case = Case(kind, p=200)
    lasso = case.model(penalty="lasso").fit_path(tol=1e-9)
    initial = lasso.at(lasso.lambdas[np.argmax(lasso.criteria["n_selected"] > 120 / np.log(120)) - 1])
    one, two = (case.model(penalty=AdaptiveLasso(steps)).fit(0.005, tol=1e-9) for steps in (1, 2))
    assert_allclose(one.params, reweighted(case, initial, 0.005), atol=1e-6)
    assert_allclose(two.params, reweighted(case, one, 0.005), atol=1e-6)
    assert_allclose(1 / one.penalty_weights[1:], np.abs(case.standardized(initial)[2]), atol=1e-7)
    assert set() < set(two.selected) <= set(one.selected) < set(initial.selected)


@pytest.mark.parametrize("phi", [0, 0.3])
@pytest.mark.parametrize("kind", KINDS)
def test_relaxed(kind, phi):
    case = Case(kind, p=200)
    used = case.model(penalty="lasso").fit(0.13, tol=1e-9).params.to_numpy()[1:] != 0
    relaxed = case.model(penalty=RelaxedLasso(phi)).fit(0.13, tol=1e-9)
    assert_allclose(relaxed.params, on_columns(case, used, phi * 0.13), atol=1e-6)


@pytest.mark.parametrize("kind", ["gaussian", "mixed"])
def test_thresholded(kind):
    case = Case(kind, p=200)
    t = np.abs(case.standardized(case.model(penalty="lasso").fit(0.1, tol=1e-9))[2])
    assert 0 < np.sum(t > 0.15) < np.sum(t > 0)
    result = case.model(penalty=ThresholdedLasso(1.5)).fit(0.1, tol=1e-9)
    assert_allclose(
        result.params[result.params != 0],
        case.model(X=case.X[:, t > 0.15], penalty=None).fit(reml=False).params,
        atol=1e-6,
    )


@pytest.mark.parametrize("penalty", ["adaptive_lasso", "relaxed_lasso", "thresholded_lasso"])
def test_cross_validation_redoes_every_stage(penalty):
    case, lambdas, folds = Case("gaussian", p=200), [0.2, 0.05], np.arange(120) % 3
    result = case.model(penalty=penalty).fit_path(lambdas, tol=1e-9).select(hd.tuning.CrossValidation(folds))
    for lam in lambdas:
        errors = [
            case.y[folds == k]
            - case.model(rows=folds != k, penalty=penalty).fit(lam, tol=1e-9).predict(case.X[folds == k])
            for k in range(3)
        ]
        assert result.tuning["score"][lam] == pytest.approx(np.mean(np.square(errors)), rel=1e-6)
