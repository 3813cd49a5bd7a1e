"""Conditional means for thousands of incomplete columns: a few factors, and then each column's nearest neighbours.

Factors alone would miss what two columns share only with each other. One of them would then explain the errors in the
other's gaps, and so take part of its effect on a response.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from hdstats._progress import counted
from hdstats._typing import Floats, Indices, Mask
from hdstats.missing.identities import Constraints
from hdstats.missing.neighbours import Neighbours

_MOST_FACTORS, _UNITS_PER_FACTOR, _COLUMNS_PER_FACTOR = 40, 4, 25
_MOST_STEPS, _SETTLED = 20, 0.01  # the root mean square of the standardized gaps' moves


@dataclass(frozen=True)
class LowRank:
    """Standardized columns are scores times `loadings`, plus errors of variance `noise` that neighbours may share.

    The loadings are estimates, so each factor's part of a prediction is multiplied by its `shrinkage`.
    """

    centres: Floats
    scales: Floats  # 0 for a column that does not vary
    loadings: Floats  # columns x factors
    shrinkage: Floats
    noise: float
    neighbours: Neighbours
    constraints: Constraints

    @classmethod
    def learn(cls, table: Floats, given: Mask, subjects: Indices, constraints: Constraints) -> "LowRank":
        """The columns that are `given` have no gaps, and serve only as neighbours."""
        missing, Z = np.isnan(table.T, order="C"), np.array(table.T, order="C")
        Z[missing] = 0
        counts = np.maximum(len(table) - missing.sum(axis=1), 1)
        centres = Z.sum(axis=1) / counts
        Z -= centres[:, None]
        Z[missing] = 0
        scales = np.sqrt(np.einsum("ji,ji->j", Z, Z) / counts)
        scales[scales <= 1e-12 * np.abs(centres)] = 0
        Z /= np.where(scales > 0, scales, np.inf)[:, None]
        own, subjects = (scales > 0) & ~given, np.unique(subjects, return_inverse=True)[1]
        errors = Z if own.all() else Z[own]
        means, own_loadings, shrinkage, noise = _remove_factors(errors, missing[own], subjects)
        loadings = np.zeros((len(Z), len(shrinkage)))
        if errors is not Z:
            Z[own] = errors
        loadings[own], centres[own] = own_loadings, centres[own] + means * scales[own]
        size = max(len(table) - 1 - len(shrinkage), 1) * _independent_share(Z, subjects)
        neighbours = Neighbours.learn(Z, missing, np.flatnonzero(own), size)
        return cls(centres, scales, loadings, shrinkage, noise, neighbours, constraints)

    def fill(self, table: Floats) -> Floats:
        Z, missing = self._standardized(table)
        means = self.loadings @ (self._scores(Z, missing) * self.shrinkage).T
        Z -= means
        Z[missing] = 0
        self.neighbours.add_means(means, Z, missing)
        means *= self.scales[:, None]
        means += self.centres[:, None]
        np.copyto(means, table.T, where=~missing)
        if self.constraints.terms.size == 0:
            return means.T
        return self.constraints.projected(means.T, missing.T, np.eye(len(self.constraints.terms)))[0]

    def scores(self, table: Floats) -> Floats:
        """Rows x factors, from the strongest factor on."""
        return self._scores(*self._standardized(table))

    def _standardized(self, table: Floats) -> tuple[Floats, Mask]:
        """Columns x rows, with 0 in the gaps."""
        Z, missing = np.subtract(table.T, self.centres[:, None], order="C"), np.isnan(table.T, order="C")
        Z[missing] = 0
        Z /= np.where(self.scales > 0, self.scales, np.inf)[:, None]
        return Z, missing

    def _scores(self, Z: Floats, missing: Mask) -> Floats:
        """Each row's posterior mean, given the cells that it has."""
        scores = Z.T @ self.loadings
        if scores.size:
            precision = self.loadings.T @ self.loadings + self.noise * np.eye(scores.shape[1])
            for row, gaps in zip(scores, missing.T, strict=True):
                lost = self.loadings[gaps]
                row[:] = np.linalg.solve(precision - lost.T @ lost, row)
        return scores


def _remove_factors(Z: Floats, missing: Mask, subjects: Indices) -> tuple[Floats, Floats, Floats, float]:
    """Leave the errors in Z, which is columns x rows with 0 in its gaps. Return means, loadings, shrinkage and noise.

    Regularized iterative PCA (Josse and Husson 2012), with one step of subspace iteration for each refill of the gaps.
    An axis that lies mostly in one subject is left out: it says nothing of others, and its loadings would be a copy
    of that subject's data.
    """
    (p, n), means, gaps = Z.shape, np.zeros(len(Z)), np.nonzero(missing)
    axes, floor = _leading_axes(Z, subjects.max() + 1)
    if axes.size == 0:
        return means, np.empty((p, 0)), np.empty(0), 1.0
    for _ in counted(range(_MOST_STEPS), "imputation step"):
        means += (shift := Z.mean(axis=1))
        Z -= shift[:, None]
        axes = np.linalg.svd(Z.T @ (Z @ axes), full_matrices=False)[0]
        axes *= np.where(np.sum(axes**3, axis=0) < 0, -1, 1)  # a sign that the order of the rows does not decide
        loadings = Z @ axes
        shrinkage = np.maximum(1 - floor / np.sum(loadings**2, axis=0), 0)
        moves = (loadings * shrinkage @ axes.T)[gaps] - Z[gaps]
        Z[gaps] += moves
        if moves @ moves <= _SETTLED**2 * len(moves):
            break
    shared = np.array([np.bincount(subjects, axis**2).max() < 0.5 for axis in axes.T])
    axes, loadings, shrinkage = axes[:, shared], loadings[:, shared], shrinkage[shared]
    Z -= loadings * shrinkage @ axes.T
    Z[gaps] = 0
    return means, loadings / np.sqrt(n), shrinkage, max(floor / (n + p), 1e-6)


def _leading_axes(Z: Floats, n_subjects: int) -> tuple[Floats, float]:
    """The rows' principal axes beyond the Marchenko-Pastur edge, and how much of their eigenvalues is noise."""
    p, n = Z.shape
    most = min(_MOST_FACTORS, n_subjects // _UNITS_PER_FACTOR, p // _COLUMNS_PER_FACTOR)
    if most == 0:
        return np.empty((n, 0)), 0.0
    gram = Z.T @ Z if n <= p else Z @ Z.T
    values, vectors = scipy.linalg.eigh(gram, subset_by_index=(len(gram) - most, len(gram) - 1))
    values, vectors, ranks = values[::-1], vectors[:, ::-1], np.arange(most + 1)
    noises = np.maximum(np.trace(gram) - np.append(0, np.cumsum(values)), 0) / ((n - 1 - ranks) * (p - ranks))
    beyond = values > np.maximum(noises[:-1] * (np.sqrt(n) + np.sqrt(p)) ** 2, 1e-9 * values[0])
    rank = int(np.cumprod(beyond).sum())
    axes = vectors[:, :rank] if n <= p else Z.T @ (vectors[:, :rank] / np.sqrt(values[:rank]))
    return axes, float(noises[rank] * (n + p))


def _independent_share(errors: Floats, subjects: Indices) -> float:
    """One over the design effect of a correlation between two columns, 1 + (visits - 1) times the squared ICC."""
    sizes = np.bincount(subjects)
    if sizes.max() == 1:
        return 1.0
    order = np.argsort(subjects, kind="stable")
    sums = np.add.reduceat(errors[:, order], np.cumsum(sizes) - sizes, axis=1)
    squares, pairs = np.vdot(errors, errors) + 1e-300, sizes @ (sizes - 1) / len(subjects)
    correlation = (np.vdot(sums, sums) / squares - 1) / pairs
    return float(1 / (1 + pairs * correlation**2))
