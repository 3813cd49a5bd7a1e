"""The model of the predictors, against textbook conditionals."""

import numpy as np
import pytest

from hdstats.bayesian import gaussian
from hdstats.bayesian.gaussian import FullPrecision, Gaussian, LowRankPrecision
from hdstats.covariance.shrinkage import ledoit_wolf_share


@pytest.mark.parametrize("kind", [FullPrecision, LowRankPrecision])
def test_gaps_follow_the_textbook_conditional(kind):
    rng = np.random.default_rng(0)
    diagonal, factor = rng.uniform(0.2, 1, 12), rng.normal(size=(4, 12))
    means, scales = rng.normal(size=12), rng.uniform(1, 3, 12)
    covariance = (np.diag(diagonal) + factor.T @ factor) * np.outer(scales, scales)
    X = rng.normal(size=(26, 12))
    for row in range(26):  # from no gap to all, so on both sides of the rank
        X[row, rng.permutation(12)[: row // 2]] = np.nan
    filled, blocks = Gaussian(means, scales, kind(diagonal, factor)).condition(X)
    assert sorted(np.concatenate([block.rows for block in blocks])) == list(range(2, 26))
    for block in blocks:
        for row, m, own, root in zip(block.rows, block.columns, block.diagonal, block.root, strict=True):
            o = ~np.isnan(X[row])
            slopes = np.linalg.solve(covariance[np.ix_(o, o)], covariance[np.ix_(o, m)]).T
            np.testing.assert_allclose(filled[row, m], means[m] + slopes @ (X[row, o] - means[o]))
            np.testing.assert_allclose(
                (np.diag(own) + root @ root.T) * np.outer(scales[m], scales[m]),
                covariance[np.ix_(m, m)] - slopes @ covariance[np.ix_(o, m)],
            )
    np.testing.assert_array_equal(filled[~np.isnan(X)], X[~np.isnan(X)])


@pytest.mark.parametrize("shape", [(60, 8), (15, 40)])
def test_complete_data_give_ledoit_and_wolfs_estimate(shape):
    X = np.random.default_rng(1).normal(size=shape).cumsum(axis=1)
    Z, off = (X - X.mean(axis=0)) / X.std(axis=0), ~np.eye(shape[1], dtype=bool)
    products, R = Z[:, :, None] * Z[:, None, :], np.corrcoef(X.T)
    share = np.sum(products.var(axis=0, ddof=1)[off]) / len(X) / np.sum(R[off] ** 2)
    assert ledoit_wolf_share(Z, np.linalg.svd(Z, compute_uv=False)) == pytest.approx(share)
    expected = R * (1 - share * off)
    np.testing.assert_allclose(Gaussian.learn(X).precision.times(expected), np.eye(shape[1]), atol=1e-10)


def test_gaps_do_not_bias_the_covariance():
    rng, truth = np.random.default_rng(2), 0.6 ** np.abs(np.subtract.outer(range(5), range(5)))
    X = rng.multivariate_normal(np.zeros(5), truth, 10_000)
    X[rng.random(X.shape) < 0.2] = np.nan
    model = Gaussian.learn(X)
    covariance = np.linalg.inv(model.precision.times(np.eye(5))) * np.outer(model.scales, model.scales)
    np.testing.assert_allclose(covariance, truth, atol=0.05)


def test_wide_rows_do_not_confirm_their_first_filling():
    rng = np.random.default_rng(3)
    complete = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 400)) + 0.3 * rng.normal(size=(40, 400))
    gaps = rng.random(complete.shape) < 0.15
    X = np.where(gaps, np.nan, complete)
    model = Gaussian.learn(X)
    assert isinstance(model.precision, LowRankPrecision)
    assert np.std((model.filled(X) - complete)[gaps]) < 0.4  # the noise is 0.3, and the mean's error 1.7


def test_too_many_gaps_are_refused(monkeypatch):
    monkeypatch.setattr(gaussian, "MOST_FACTOR_CELLS", 8)
    X = np.random.default_rng(4).normal(size=(10, 4))
    X[0, :3] = np.nan
    with pytest.raises(ValueError, match="3 gaps need 9 numbers"):
        Gaussian.learn(X)
