"""Tiled factorizations, at sizes that take several tiles."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hdstats as hd
from hdstats._core import EffectsFactor
from hdstats._core.factorizations import householder


@pytest.mark.parametrize(("n", "k"), [(5, 1), (96, 96), (97, 97), (500, 400)])
def test_the_triangle_is_numpys(n, k):
    A = np.random.default_rng(0).normal(size=(n, k))
    one, two = A.copy("F"), A.copy("F")
    householder(one, 1), householder(two, 2)
    assert_allclose(np.triu(one[:k]), np.linalg.qr(A, mode="r"), atol=1e-10)
    assert_array_equal(one, two)


def test_a_large_crossed_factor_has_the_dense_determinant_and_gradient():
    rng, n, theta = np.random.default_rng(0), 1500, np.array([0.7, 1.3])
    codes = [rng.permutation(n) % levels for levels in (450, 420)]
    model = hd.lmm(
        "y ~ (1 | a) + (1 | b)", pd.DataFrame({"a": codes[0], "b": codes[1], "y": rng.normal(size=n)}), penalty=None
    )
    blocking = model._bound.likelihood.effects.blocking
    one, two = (EffectsFactor(blocking, theta, np.ones(n), threads) for threads in (1, 2))
    shared = [np.equal.outer(each, each) for each in codes]
    W = np.eye(n) + theta[0] ** 2 * shared[0] + theta[1] ** 2 * shared[1]
    inverse = np.linalg.inv(W)
    assert one.log_determinant == two.log_determinant == pytest.approx(np.linalg.slogdet(W)[1], rel=1e-11)
    assert_allclose(one.determinant_gradient(), 2 * theta * [inverse[each].sum() for each in shared], rtol=1e-9)
    assert_array_equal(one.determinant_gradient(), two.determinant_gradient())
