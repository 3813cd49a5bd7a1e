"""Maximum-likelihood and Firth's estimates on a few columns. Tables are classes x rows, with the reference first."""

import numpy as np
from scipy.linalg import lapack

from hdstats._typing import Floats
from hdstats.engine.stacked import StackedSubspace

_MOST_STEPS, _HALVINGS, _LONGEST_STEP = 200, 40, 30.0
_MOST_FIRTH_STEPS, _FIRTH_PRECISION = 500, 1e-7


def log_probabilities(eta: Floats) -> Floats:
    """From the table of the linear predictors."""
    logs = np.vstack([np.zeros(eta.shape[1]), eta])
    logs -= logs.max(axis=0)
    return logs - np.log(np.exp(logs).sum(axis=0))


class Objective:
    """Minus the sum of counts times log probabilities, in the coordinates of a subspace."""

    def __init__(self, subspace: StackedSubspace) -> None:
        self.basis, self.predictors = np.ascontiguousarray(subspace.compact.T), subspace.predictors
        self.members = np.eye(subspace.pool.width)[:, self.predictors]
        self.is_shared = self.predictors == self.predictors[:, None]

    def eta(self, coordinates: Floats) -> Floats:
        return (self.members * coordinates) @ self.basis

    def score(self, p: Floats, counts: Floats, totals: Floats) -> Floats:
        return np.einsum("kj,kj->j", (counts[1:] - totals * p[1:]) @ self.basis.T, self.members)

    def information(self, p: Floats, totals: Floats) -> Floats:
        roots = self.basis * np.sqrt(totals * p[1:])[self.predictors]
        means = roots * np.sqrt(p[1:])[self.predictors]
        return (roots @ roots.T) * self.is_shared - means @ means.T

    def maximize(self, counts: Floats, starts: list[Floats], tolerance: float) -> tuple[Floats, float]:
        """Newton's method from the best of the starts. Return the coordinates and their largest score."""
        totals = counts.sum(axis=0)

        def evaluate(coordinates: Floats) -> tuple[float, Floats, Floats]:
            logs = log_probabilities(self.eta(coordinates))
            return -float(np.vdot(counts, logs)), coordinates, logs

        value, coordinates, logs = min(map(evaluate, starts), key=lambda each: each[0])
        for _ in range(_MOST_STEPS):
            p = np.exp(logs)
            score = self.score(p, counts, totals)
            if (largest := float(np.abs(score).max(initial=0))) <= tolerance:
                break
            step = _solve(self.information(p, totals), score)
            step *= min(1, max(_LONGEST_STEP, np.abs(coordinates).max()) / np.abs(step).max())
            for _ in range(_HALVINGS):
                trial = evaluate(coordinates + step)
                if trial[0] <= value - 1e-4 * (step @ score) + 1e-14 * (1 + np.abs(coordinates).max()):
                    break
                step /= 2
            else:
                break
            value, coordinates, logs = trial
        return coordinates, largest

    def firth_counts(self, counts: Floats) -> Floats:
        """What Firth's (1993) penalty, half the log determinant of the information, adds to the counts at its optimum.

        Its score is that of a further a/2 in each cell, where a is the cell's count times its probability times the
        variance of the estimated log probability. Any multiple of a row's probabilities may be added too. This one
        gives 1/2 to each cell of a saturated table, and for two classes half the leverage to each.
        """
        totals, coordinates = counts.sum(axis=0), np.zeros(len(self.basis))
        for _ in range(_MOST_FIRTH_STEPS):
            eta = self.eta(coordinates)
            p = np.exp(log_probabilities(eta))
            hidden = totals * p * self._variances(p, _solve(self.information(p, totals), np.eye(len(coordinates))))
            added = (hidden + p * hidden.sum(axis=0) / len(eta)) / 2
            enlarged = totals + added.sum(axis=0)
            step = _solve(self.information(p, enlarged), self.score(p, counts + added, enlarged))
            # A row that is already fitted at its extreme may move freely towards it.
            longest = np.max(np.abs(self.eta(step)) / np.maximum(np.abs(eta).max(axis=0), 1))
            if longest < _FIRTH_PRECISION:
                break
            coordinates = coordinates + step / max(longest, 1)
        return added

    def _variances(self, p: Floats, covariance: Floats) -> Floats:
        """Those of each cell's log probability, whose gradient in eta is its class's unit vector less p."""
        rows = [self.members @ (covariance[:, own] @ self.basis[own] * self.basis) for own in self.members > 0]
        of_eta = np.array(rows)
        with_mean = np.einsum("kli,li->ki", of_eta, p[1:])
        own = np.vstack([np.zeros(p.shape[1]), np.einsum("kki->ki", of_eta) - 2 * with_mean])
        return np.maximum(own + np.sum(with_mean * p[1:], axis=0), 0)


def _solve(information: Floats, right: Floats) -> Floats:
    """The information vanishes along a direction that separates classes, and a ridge then keeps it definite."""
    for ridge in 10.0 ** np.arange(-15, 3, 2):
        _, solution, failed = lapack.dposv(information + ridge * np.eye(len(right)), right)
        if not failed:
            break
    return solution
