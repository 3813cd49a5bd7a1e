"""Confirmation when the errors and columns are far from normal."""

import numpy as np
import pytest
from scipy import stats

import hdstats as hd
from hdstats.bayesian.tails import normal_score


@pytest.mark.parametrize("n", [100, 5000])
@pytest.mark.parametrize("count", [3, 10])
def test_the_saddlepoint_gives_the_tail_of_a_convolution(n, count):
    errors = np.round(50 * stats.expon.ppf((np.arange(n) + 0.5) / n)).astype(int)
    law = np.fft.irfft(np.fft.rfft(np.bincount(errors) / n, 8192) ** count)
    level = np.searchsorted(law.cumsum(), 1 - 1e-3)
    weights, total = (np.arange(n) < count) / count**0.5, (level - count * errors.mean()) / errors.std() / count**0.5
    assert total > 3.8  # which a normal law would take for z
    assert normal_score(weights, errors, total) == pytest.approx(stats.norm.isf(1e-3), abs=0.1)


def test_normal_errors_keep_their_normal_tail():
    weights = np.random.default_rng(0).normal(size=100)
    errors = stats.norm.ppf((np.arange(100) + 0.5) / 100)
    assert normal_score(weights / np.linalg.norm(weights), errors, 4) == pytest.approx(4, abs=0.03)


def test_rare_columns_are_not_credited_with_outliers():
    wrong = 0
    for seed in range(15):
        rng = np.random.default_rng(seed)
        X, y = 1.0 * (rng.random((80, 80)) < 0.03), rng.lognormal(size=80)
        wrong += bool(hd.ABSLOPE(y, X).fit().selected)
    assert wrong <= 2


@pytest.mark.parametrize(("carriers", "expected"), [(1, []), (2, ["x0"]), (6, ["x0"])])
def test_a_strong_rare_signal_needs_two_rows(carriers, expected):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 60))
    X[:, 0] = np.arange(60) < carriers
    assert hd.ABSLOPE(30 * X[:, 0] + rng.normal(size=60), X).fit().selected == expected
