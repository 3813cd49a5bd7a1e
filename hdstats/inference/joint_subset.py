"""Proposes supports for a model with several linear predictors, by Wilks's lambda.

That is the share of the classes' generalized variance that some columns leave, as in stepwise discriminant analysis.
Unlike the likelihood, it still ranks supports that separate the classes.
"""

import numpy as np
import scipy.linalg

from hdstats._typing import Floats, Indices
from hdstats.design.stacked import coefficients_of, columns_of
from hdstats.engine import Fit, Problem
from hdstats.inference.nodewise import NodewiseSelection
from hdstats.tuning import CriterionInputs

_CELLS, _FEWEST_COLUMNS, _MOST_COLUMNS = 2**18, 200, 2500
_FORWARD_STEPS = 2


class JointSearch:
    """Supports are lists of positions in `Z`, except where they go in and out. The criterion scores the real refits."""

    is_final = False

    def __init__(self, problem: Problem) -> None:
        self.problem, self.width, self.free = problem, problem.sample.width, problem.by_column.unpenalized
        self.null_residuals = problem.sample.by_row(problem.likelihood.tests.working_response(problem.unpenalized))

    def proposals(self, start: CriterionInputs) -> list[Indices]:
        """Supports a little smaller and larger than the start, each as it is and after exchanges."""
        problem, support = self.problem, columns_of(self.problem.support(start.fit), self.width)
        nodewise = NodewiseSelection(problem.by_column, start.fit.nuisance, np.empty((2, 0), dtype=np.intp))
        self.columns = self._screened(nodewise, start.fit, support)
        self.Z = nodewise.beside(self.free, problem.sample.plain.matrix().take(self.columns))
        self.Y = scipy.linalg.orth(nodewise.beside(self.free, self.null_residuals), 1e-7)
        self.lengths = np.einsum("ij,ij->j", self.Z, self.Z)
        own = np.flatnonzero(np.isin(self.columns, support)).tolist()
        found = [own, self._without_weakest(own)] if own else [own]
        larger = own
        for _ in range(min(_FORWARD_STEPS, problem.largest_support - len(own), len(self.columns) - len(own))):
            found.append(larger := [*larger, self._best_addition(larger)[0]])
        distinct = dict.fromkeys(tuple(sorted(each)) for each in [*found, *map(self._exchanged, found)])
        return [self._coefficients(list(each)) for each in distinct]

    def subsets(self, support: Indices) -> list[Indices]:
        """By backward elimination. A support must be confirmed against each."""
        own, subsets = np.flatnonzero(np.isin(self.columns * self.width, support)).tolist(), []
        while len(own) > 1:
            subsets.append(self._coefficients(own := self._without_weakest(own)))
        return subsets

    def _coefficients(self, support: list[int]) -> Indices:
        return coefficients_of(np.sort(self.columns[support]), self.width)

    def _screened(self, nodewise: NodewiseSelection, fit: Fit, support: Indices) -> Indices:
        """A fit's columns, and those that could join them, replace them, or stand in for one."""
        sample, candidates = self.problem.sample, nodewise.candidates
        count = int(np.clip(_CELLS // sample.n_rows, _FEWEST_COLUMNS, _MOST_COLUMNS))
        if len(candidates) <= count:
            return candidates
        residuals, best = sample.by_row(self.problem.likelihood.tests.working_residuals(fit)), [support]
        for targets in (residuals, self.null_residuals, sample.plain.gather(support)):
            if targets.any():
                roots = np.sqrt(sample.weights)[:, None]  # an orthonormal basis is the same under any reference class
                basis = scipy.linalg.orth((targets - sample.weights @ targets / len(targets)) * roots, 1e-7) / roots
                strengths = np.sum(nodewise.correlations(basis) ** 2, axis=0)
                best.append(candidates[strengths > np.partition(strengths, -(count // 3))[-(count // 3)] - 1e-12])
        return np.unique(np.concatenate(best))

    def _beside(self, support: list[int]) -> tuple[Floats, float]:
        """An orthonormal basis of the support and then of what it leaves of the classes; and its log lambda."""
        basis, R = np.linalg.qr(np.hstack([self.Z[:, support], self.Y]))
        return basis, 2 * float(np.log(np.abs(np.diag(R)[len(support) :]).clip(1e-7)).sum())

    def _best_addition(self, support: list[int]) -> tuple[int, float]:
        """The column, and the log lambda with it."""
        basis, value = self._beside(support)
        squares = (basis.T @ self.Z) ** 2
        left = self.lengths - squares[: len(support)].sum(axis=0)
        shares = squares[len(support) :].sum(axis=0) / np.where(left > 1e-10, left, np.inf)
        shares[support] = -1
        best = int(shares.round(10).argmax())
        return best, value + float(np.log(max(1 - shares[best], 1e-14)))

    def _without_weakest(self, support: list[int]) -> list[int]:
        smaller = [support[:k] + support[k + 1 :] for k in range(len(support))]
        return min(smaller, key=lambda each: self._beside(each)[1])

    def _exchanged(self, support: list[int]) -> list[int]:
        """Make the best exchange of one column, for as long as that lowers lambda."""
        value = self._beside(support)[1]
        while support:
            smaller = [support[:k] + support[k + 1 :] for k in range(len(support))]
            kept, (column, lowest) = min(((each, self._best_addition(each)) for each in smaller), key=lambda m: m[1][1])
            if lowest > value - 1e-6:
                break
            support, value = [*kept, column], lowest
        return support
