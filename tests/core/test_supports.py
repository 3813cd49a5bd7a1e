"""The sampler of supports, against a posterior that is summed over all supports with dense matrices."""

from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from hdstats._core.supports import SupportSampler

N, P, LARGEST = 15, 6, 4
VARIANCES, SIZE_PRIORS = np.array([2.0, 10.0, 50.0]), -0.6 * np.arange(LARGEST + 1) ** 1.5


class Small:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(N, P)) + rng.normal(size=(N, 1))
        Z = np.column_stack([X, X[:, 0] - 0.7 * X[:, 1] + rng.normal(size=N)])
        self.Z, self.odds = np.asfortranarray(Z / np.linalg.norm(Z, axis=0)), rng.uniform(0.5, 2, P)
        self.precisions = np.vstack([np.ones(N), rng.uniform(0.5, 2, N)])
        priors = np.log(self.precisions).sum(axis=1) / 2
        self.sampler = SupportSampler(self.Z, self.precisions, priors, VARIANCES, SIZE_PRIORS, self.odds, N)

    def log_posterior(self, metric, scale, support):
        X, y = self.Z[:, list(support)], self.Z[:, -1]
        covariance = np.diag(1 / self.precisions[metric]) + VARIANCES[scale] * X @ X.T
        evidence = -(np.linalg.slogdet(covariance)[1] + N * np.log(y @ np.linalg.solve(covariance, y))) / 2
        return evidence + SIZE_PRIORS[len(support)] + np.log(self.odds[list(support)]).sum()


def state(metric, scale, support):
    return np.array([[metric, scale, len(support), *support, *[-1] * (LARGEST - len(support))]], dtype=np.intp)


@pytest.mark.parametrize("seed", range(3))
def test_the_chain_visits_each_state_as_often_as_the_posterior_says(seed):
    small = Small(seed)
    supports = [each for size in range(LARGEST + 1) for each in combinations(range(P), size)]
    exact = special.softmax([small.log_posterior(*each) for each in product(range(2), range(3), supports)])
    states = small.sampler.run(state(0, 0, [])[0], 100_000, 3, np.random.default_rng(seed))
    codes = np.sum(np.where(states[:, 3:] >= 0, 2.0 ** states[:, 3:], 0), axis=1).astype(int)
    visits = np.zeros((2, 3, 2**P))
    np.add.at(visits, (states[:, 0], states[:, 1], codes), 1 / len(states))
    visits = visits[:, :, [sum(2**j for j in each) for each in supports]]
    assert np.abs(visits.ravel() - exact).sum() / 2 < 0.025


@pytest.mark.parametrize("support", [[], [3], [0, 4], [1, 2, 5, 0]])
def test_a_sets_evidence_is_the_odds_of_one_member_against_none(support):
    small, members = Small(0), np.array([0, 1], dtype=np.intp)
    others = [j for j in support if j not in members]
    joined = special.logsumexp([small.log_posterior(1, 2, [*others, j]) for j in members])
    log_odds = small.sampler.evidence(state(1, 2, support), members)[0, 0]
    assert_allclose(log_odds, joined - small.log_posterior(1, 2, others))


def test_residual_shares_are_those_of_least_squares():
    small = Small(1)
    squares = np.linalg.lstsq(small.Z[:, [4, 0, 2]], small.Z[:, -1])[1]
    assert_allclose(small.sampler.residual_shares(state(0, 0, [4, 0, 2])), squares)
