"""The latent variables' updates and the confirming tests, against brute force."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate

from hdstats.bayesian.confirmation import _t_statistics
from hdstats.bayesian.prior import Beliefs, savings, truncated_gamma

MAGNITUDES = st.sampled_from([0.0, 1.0]) | st.floats(1e-3, 20)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(MAGNITUDES, st.floats(0, 1), st.floats(0.1, 4)), min_size=1, max_size=8), st.floats(0, 1))
def test_savings_are_differences_of_the_sorted_norm(columns, ratio):
    magnitudes, inclusion, sequence = np.transpose(columns)
    sequence, beliefs = np.sort(sequence)[::-1], Beliefs(inclusion, 0.1, ratio)

    def norm(column, weight):
        weights = np.where(np.arange(len(magnitudes)) == column, weight, beliefs.weights)
        return np.sort(weights * magnitudes)[::-1] @ sequence

    expected = [norm(column, 1) - norm(column, ratio) for column in range(len(magnitudes))]
    np.testing.assert_allclose(savings(magnitudes, beliefs, sequence), expected, atol=1e-9)


@pytest.mark.parametrize(("shape", "rate"), [(1, 0), (2.5, 0.3), (6, 80), (400, 1e-3)])
def test_truncated_gamma(shape, rate):
    mass, moment = (integrate.quad(lambda c, k=k: c**k * np.exp(-rate * c), 0, 1)[0] for k in (shape - 1, shape))
    assert truncated_gamma(shape, rate, None) == pytest.approx(moment / mass, rel=1e-4)
    rng = np.random.default_rng(0)
    assert np.mean([truncated_gamma(shape, rate, rng) for _ in range(2000)]) == pytest.approx(moment / mass, rel=0.04)


def test_t_statistics_are_those_of_least_squares():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(40, 6)).cumsum(axis=1)
    y = X[:, 0] - X[:, 3] + rng.normal(size=40)
    alone, contested = _t_statistics(X, y, np.array([0, 3]), {0: [3], 3: [2, 4]}, 38, 0)
    small, large = sm.OLS(y, X[:, [0, 3]]).fit(), sm.OLS(y, X[:, [0, 3, 2, 4]]).fit()
    np.testing.assert_allclose(alone, np.abs(small.tvalues))
    np.testing.assert_allclose(contested, [alone[0], -large.tvalues[1] * (large.scale / small.scale) ** 0.5])
