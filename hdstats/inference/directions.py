"""How alike the candidates are in the way that they vary within subjects."""

from functools import cached_property

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.fitting.problem import Problem
from hdstats.inference.sandwich import summing

_PROBES = 64


def spread_of_candidates(problem: Problem, candidates: Indices, most: int) -> Indices:
    """Some of them, evenly spaced in their correlation with the response, and so the same in any order."""
    if len(candidates) <= most:
        return candidates
    sample = problem.sample
    sizes = np.abs(sample.matrix().products(sample.weights * (sample.y - sample.mean(sample.y))))[candidates]
    return np.sort(candidates[np.argsort(sizes)[((np.arange(most) + 0.5) * len(sizes) / most).astype(np.intp)]])


class SharedDirections:
    """A column's overlap is its mean squared cosine, subject by subject, with the candidates that resemble it.

    It is 1 for genes, which are constant, and for genes times time. If the errors vary more along such a shared
    direction than the model says, all these columns look too good at once, and m subjects give only m observations
    of that variance. Columns that vary freely over v visits have an overlap of about 1/v, and m v observations.
    """

    def __init__(self, problem: Problem, nuisance: Floats) -> None:
        self.problem, self.nuisance = problem, nuisance

    def overlaps(self, columns: Indices) -> Floats | None:
        """NaN for a column that is no candidate. None if the rows are independent."""
        problem, subjects = self.problem, self.problem.sample.subjects
        if subjects is None:
            return None
        overlaps, add = np.full(len(columns), np.nan), summing(subjects)
        positions = np.flatnonzero(np.isin(columns, np.flatnonzero(problem.penalty_weights)))
        if positions.size:
            for position, direction in zip(positions, self._directions(columns[positions]).T, strict=True):
                each = np.mean((add @ (self._probes * direction[:, None])) ** 2, axis=0)
                overlaps[position] = each @ each / max(each.sum(), 1e-300)
        return overlaps

    @cached_property
    def _probes(self) -> Floats:
        candidates = np.flatnonzero(self.problem.penalty_weights)
        return np.ascontiguousarray(self._directions(spread_of_candidates(self.problem, candidates, _PROBES)))

    def _directions(self, columns: Indices) -> Floats:
        """Centred and whitened, with length 1 in each subject."""
        sample = self.problem.sample
        assert sample.subjects is not None
        X = sample.gather(columns)
        X = self.problem.likelihood.whiten(X - sample.weights @ X / len(X), self.nuisance)
        return X / np.maximum(np.sqrt(summing(sample.subjects) @ X**2), 1e-300)[sample.subjects]
