"""The degrees of freedom of a penalized fit."""

from functools import cached_property

import numpy as np
import scipy.linalg

from hdstats.engine.problem import Problem
from hdstats.engine.records import Fit
from hdstats.engine.ridge import Rotation, Spectrum, is_ridge


class DegreesOfFreedom:
    """The number of coefficients in use, with a cluster of SLOPE's as one; under a ridge term, the hat's trace."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @cached_property
    def spectrum(self) -> Spectrum | None:
        return Spectrum(self.problem) if is_ridge(self.problem) and self.problem.likelihood.is_least_squares else None

    @cached_property
    def _rotated(self) -> Problem | None:
        rotation = Rotation.of(self.problem)
        return rotation.reduced if rotation else None

    def of(self, fit: Fit) -> float:
        if self.spectrum is not None:
            return self.spectrum.degrees_of_freedom(fit.lam)
        problem, likelihood = self.problem, self.problem.likelihood
        columns = problem.with_unpenalized(problem.support(fit))
        if not (fit.lam and problem.penalty.ridge_part(np.ones(1), 1).any()):
            count = len(problem.support(fit)) + likelihood.span(problem.unpenalized).rank
            return float(count - (0 if fit.sorting is None else fit.sorting.n_tied(problem.groups)))
        narrowed, eta = (self._rotated or problem.on_columns(columns)).by_column, problem.sample.eta(fit)
        matrix = narrowed.sample.matrix()
        seen = narrowed.describe_columns(matrix)
        X, shrunk = matrix.take(np.arange(matrix.n_columns)), (seen.weights > 0) & (matrix.units > 0)
        scales = narrowed.column_scales(np.flatnonzero(shrunk), fit.nuisance)
        t = np.ones(1)
        if not (self._rotated or problem.is_stacked):
            t = np.abs(fit.dense(problem.sample.n_columns)[columns[shrunk]]) * scales
        bends = fit.lam * seen.weights[shrunk] * problem.penalty.ridge_part(t, seen.response_scale)
        scaled = X[:, shrunk] / (np.sqrt(bends) * scales * matrix.units[shrunk])
        if scaled.shape[1] > len(scaled):  # the same X X' from n columns
            squares, vectors = np.linalg.eigh(scaled @ scaled.T)
            scaled = vectors * np.sqrt(np.maximum(squares, 0))
        both, free = np.column_stack([X[:, ~shrunk], scaled]), np.count_nonzero(~shrunk)
        if problem.is_stacked:  # in coordinates in which the penalty is a sum of squares
            T, free = np.linalg.inv(problem.sample.root).T, free * problem.sample.width
            both = (T[:, None, None, :] * both[:, :, None]).reshape(len(eta), -1)
        gram = both.T @ likelihood.hessian_product(both, eta, fit.nuisance) / len(X)
        inverse, rank = scipy.linalg.pinvh(gram[:free, :free], return_rank=True)
        spectrum = np.linalg.eigvalsh(gram[free:, free:] - gram[free:, :free] @ inverse @ gram[:free, free:])
        return rank + float(np.sum(spectrum / (1 + spectrum)))
