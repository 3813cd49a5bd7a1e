"""How alike the candidates are in the way that they vary within subjects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from hdstats._typing import Floats, Indices, Mask
from hdstats.covariance.grouping import summing
from hdstats.engine import Nuisance, Problem

_PROBES, _SAME = 64, 0.9


def spread_of_candidates(problem: Problem, candidates: Indices, most: int) -> Indices:
    """Some of them, evenly spaced in their correlation with the response, and so the same in any order."""
    if len(candidates) <= most:
        return candidates
    sample = problem.sample
    sizes = np.abs(sample.matrix().products(sample.weights * (sample.y - sample.mean(sample.y))))[candidates]
    return np.sort(candidates[np.argsort(sizes)[((np.arange(most) + 0.5) * len(sizes) / most).astype(np.intp)]])


@dataclass(frozen=True)
class Resemblance:
    """How some columns resemble a sample of the candidates, the probes, in their directions within subjects."""

    probes: Floats  # rows x probes: whitened, and of length 1 in each subject
    squared_cosines: Floats  # columns x probes: the mean over subjects; NaN for a column that is no candidate
    is_own: Mask  # columns x probes: whether the probe is that very column

    @cached_property
    def weights(self) -> Floats:
        return self.squared_cosines / np.maximum(self.squared_cosines.sum(axis=1, keepdims=True), 1e-300)

    @cached_property
    def overlaps(self) -> Floats:
        """1 for genes, which are constant, and for genes times time; about 1/v for columns that vary over v visits."""
        return np.sum(self.weights * self.squared_cosines, axis=1)

    @cached_property
    def is_alone(self) -> Mask:
        """The candidates whose direction no other one has."""
        return np.max(self.squared_cosines * ~self.is_own, axis=1) < _SAME


class SharedDirections:
    """If the errors vary more than the model says along a direction that candidates share, such as a slope in time,
    all those candidates look too good at once. m subjects give m / overlap observations of that variance.
    """

    def __init__(self, problem: Problem, nuisance: Nuisance) -> None:
        self.problem, self.nuisance = problem, nuisance

    def of(self, columns: Indices) -> Resemblance | None:
        """None if the rows are independent, or none of the columns is a candidate. None for a robust loss too, whose
        residuals are not on one scale, and for several linear predictors.
        """
        problem, subjects = self.problem, self.problem.sample.subjects
        positions = np.flatnonzero(np.isin(columns, np.flatnonzero(problem.penalty_weights)))
        if subjects is None or positions.size == 0 or problem.likelihood.tests.bounds_residuals:
            return None
        if problem.sample.width > 1:
            return None
        cosines, add = np.full((len(columns), self._probes.shape[1]), np.nan), summing(subjects)
        for position, direction in zip(positions, self._directions(columns[positions]).T, strict=True):
            cosines[position] = np.mean((add @ (self._probes * direction[:, None])) ** 2, axis=0)
        return Resemblance(self._probes, cosines, columns[:, None] == self._probe_columns)

    @cached_property
    def _probe_columns(self) -> Indices:
        return spread_of_candidates(self.problem, np.flatnonzero(self.problem.penalty_weights), _PROBES)

    @cached_property
    def _probes(self) -> Floats:
        return np.ascontiguousarray(self._directions(self._probe_columns))

    @cached_property
    def _unpenalized_basis(self) -> Floats:
        X = self._whitened(self.problem.unpenalized)
        return scipy.linalg.orth(X, 1e-9) if X.size else X

    def _whitened(self, columns: Indices) -> Floats:
        return self.problem.likelihood.metric(self.nuisance).whiten(self.problem.sample.matrix().take(columns))

    def _directions(self, columns: Indices) -> Floats:
        """Whitened and beside the unpenalized columns, as a test sees them, with length 1 in each subject."""
        subjects, basis, X = self.problem.sample.subjects, self._unpenalized_basis, self._whitened(columns)
        assert subjects is not None
        X = X - basis @ (basis.T @ X)
        return X / np.maximum(np.sqrt(summing(subjects) @ X**2), 1e-300)[subjects]
