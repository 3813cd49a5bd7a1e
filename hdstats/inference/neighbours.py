"""For each column, the few others that predict it. No columns x columns matrix is formed."""

from functools import cached_property

import numpy as np
import scipy.linalg

from hdstats._parallel import map_fits
from hdstats._typing import Floats, Indices, Mask
from hdstats.fitting.problem import Problem

_CELLS_AT_ONCE = 2**20
_MOST = 30


class Neighbours:
    """Forward selection among the penalized columns, beside the unpenalized ones, in the model's metric.

    A column is added while it gains more than 2 log p in log-likelihood ratio, which the best of p unrelated
    ones seldom does. `excluded` pairs, as two rows, a column that may not be added with the one being predicted.
    """

    def __init__(self, problem: Problem, nuisance: Floats, excluded: Indices) -> None:
        self.problem, self.nuisance, self.excluded = problem, nuisance, excluded
        self.candidates = np.flatnonzero(problem.penalty_weights)
        self._matrix = problem.sample.matrix()

    def __reduce__(self) -> tuple[type, tuple]:
        return Neighbours, (self.problem, self.nuisance, self.excluded)

    def whitened(self, columns: Indices) -> Floats:
        return self.problem.likelihood.whiten(self._matrix.take(columns), self.nuisance)

    def beside(self, others: Indices, X: Floats) -> Floats:
        """What some columns leave of X's, whitened and at length 1; or 0 if they leave nothing."""
        basis = scipy.linalg.orth(self.whitened(others), 1e-9) if others.size else X[:, :0]
        result = np.empty(X.shape, order="F")
        for start in range(0, X.shape[1], step := max(1, _CELLS_AT_ONCE // len(X))):
            part = self.problem.likelihood.whiten(X[:, start : start + step], self.nuisance)
            before = np.linalg.norm(part, axis=0)
            part -= basis @ (basis.T @ part)
            after = np.linalg.norm(part, axis=0)
            result[:, start : start + step] = part / np.where(after > 1e-7 * before, after, np.inf)
        return result

    @cached_property
    def standardized(self) -> Floats:
        """The candidates, beside the unpenalized columns."""
        return self.beside(self.problem.unpenalized, self._matrix.take(self.candidates))

    def subject_level(self, columns: Indices) -> Mask:
        sample, likelihood = self.problem.sample, self.problem.likelihood
        if sample.subjects is None:
            return np.zeros(len(columns), dtype=bool)
        X, first = self._matrix.take(columns), np.unique(sample.subjects, return_index=True)[1]
        return (np.ptp(X - X[first][sample.subjects], axis=0) <= 1e-9) | likelihood.subject_level(columns)

    def sample_sizes(self, columns: Indices, correlations: Floats) -> Floats:
        """How many independent observations lie behind each column's correlations: from subjects to rows."""
        sample, unpenalized = self.problem.sample, self.problem.unpenalized
        rows = max(sample.nobs - len(unpenalized), 2)
        if sample.subjects is None:
            return np.full(len(columns), float(rows))
        subjects = max(sample.subjects.max() + 1 - self.subject_level(unpenalized).sum(), 2)
        apparent = 1 / np.maximum(np.mean(np.minimum(correlations**2, 16 / subjects), axis=1), 1 / rows)
        return np.where(self.subject_level(columns), subjects, np.maximum(apparent, subjects))

    def of(self, columns: Indices) -> list[Indices]:
        problem, found = self.problem, {}
        for column in columns[problem.penalty_weights[columns] == 0]:
            others, alone = problem.unpenalized[problem.unpenalized != column], np.array([column])
            found[column] = alone[:0]
            if column >= problem.sample.intercept:  # the intercept is whatever the other coefficients make it
                both = self.beside(others, self._matrix.take(np.append(self.candidates, column)))
                found[column] = self._search(both[:, :-1], both[:, -1:], alone)[0]
        penalized = columns[problem.penalty_weights[columns] > 0]
        if penalized.size:
            Z, step = self.standardized, max(16, _CELLS_AT_ONCE // len(self.candidates))
            chunks = [penalized[start : start + step] for start in range(0, len(penalized), step)]
            results = map_fits(
                lambda chunk: self._search(Z, Z[:, np.searchsorted(self.candidates, chunk)], chunk),
                chunks,
                len(chunks),
                Z.size * (len(chunks) > 1),
            )
            found |= dict(zip(penalized, (each for result in results for each in result), strict=True))
        return [found[column] for column in columns]

    def _search(self, Z: Floats, targets: Floats, columns: Indices) -> list[Indices]:
        """All targets advance together. `products` and `lengths` are those of what the chosen columns leave."""
        chosen: list[list[int]] = [[] for _ in columns]
        products = targets.T @ Z
        if products.size:
            sizes = self.sample_sizes(columns, products)
            lengths = np.ones_like(products)
            barred = np.hstack([[columns, columns], self.excluded[:, np.isin(self.excluded[1], columns)]])
            barred = barred[:, np.isin(barred[0], self.candidates)]
            order = np.argsort(columns)
            lengths[order[np.searchsorted(columns[order], barred[1])], np.searchsorted(self.candidates, barred[0])] = (
                np.inf
            )
            active, left, bases = np.arange(len(columns)), np.ones(len(columns)), np.empty((len(columns), 0, len(Z)))
            for count in range(_MOST):
                gains = products**2 / np.maximum(lengths, 1e-8)
                best = gains.argmax(axis=1)
                gain = gains[np.arange(len(best)), best]
                needed = -np.expm1(-2 * np.log(max(Z.shape[1], 8)) / np.maximum(sizes[active] - count, 1))
                going = (gain > needed * left) & (left > 1e-10) & (count < sizes[active] / 5)
                if not going.any():
                    break
                active, best, bases, left = active[going], best[going], bases[going], (left - gain)[going]
                new = Z[:, best].T
                new = new - np.einsum("ak,akn->an", np.einsum("akn,an->ak", bases, new), bases)
                new /= np.linalg.norm(new, axis=1, keepdims=True)
                overlaps = new @ Z
                products = products[going] - np.einsum("an,na->a", new, targets[:, active])[:, None] * overlaps
                lengths, bases = lengths[going] - overlaps**2, np.concatenate([bases, new[:, None]], axis=1)
                for target, position in zip(active, best, strict=True):
                    chosen[target].append(position)
        return [self.candidates[np.array(positions, dtype=np.intp)] for positions in chosen]
