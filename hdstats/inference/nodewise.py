"""For each column, the few others that predict it. No columns x columns matrix is formed."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.linalg

from hdstats._parallel import map_fits
from hdstats._typing import Floats, Indices, Mask
from hdstats.engine import Nuisance, Problem

_CELLS_AT_ONCE = 2**20
_MOST, _FEW = 30, 100  # neighbours of a column; columns that do not repay a copy of the design
_AMPLE, _MANY_ROWS = 50, 8
_MOST_CELLS, _MOST_OPERATIONS = 2**28, 1e13


class NodewiseSelection:
    """Forward selection among the penalized columns, beside the unpenalized ones, in the model's metric.

    A column is added while it gains more than 2 log p in log-likelihood ratio, which the best of p unrelated
    ones seldom does. `excluded` pairs, as two rows, a column that may not be added with the one being predicted.
    """

    def __init__(self, problem: Problem, nuisance: Nuisance, excluded: Indices) -> None:
        self.problem, self.nuisance, self.excluded = problem, nuisance, excluded
        self.candidates = np.flatnonzero(problem.penalty_weights)
        self._matrix = problem.sample.matrix()

    def __reduce__(self) -> tuple[type, tuple]:
        return NodewiseSelection, (self.problem, self.nuisance, self.excluded)

    def whitened(self, columns: Indices) -> Floats:
        return self.problem.likelihood.metric(self.nuisance).whiten(self._matrix.take(columns))

    def _basis(self, columns: Indices) -> Floats:
        return scipy.linalg.orth(self.whitened(columns), 1e-9) if columns.size else np.empty((self._matrix.n_rows, 0))

    def beside(self, others: Indices, X: Floats) -> Floats:
        """What some columns leave of X's, whitened and at length 1; or 0 if they leave nothing."""
        basis = self._basis(others)
        result = np.empty(X.shape, order="F")
        for start in range(0, X.shape[1], step := max(1, _CELLS_AT_ONCE // len(X))):
            part = self.problem.likelihood.metric(self.nuisance).whiten(X[:, start : start + step])
            before = np.linalg.norm(part, axis=0)
            part -= basis @ (basis.T @ part)
            after = np.linalg.norm(part, axis=0)
            result[:, start : start + step] = part / np.where(after > 1e-7 * before, after, np.inf)
        return result

    @property
    def is_affordable(self) -> bool:
        """Whether every candidate can be compared with every other."""
        cells = self._matrix.n_rows * len(self.candidates)
        most = _MOST_CELLS if self.problem.sample.X.is_dense else _MOST_CELLS // 16
        return cells <= most and cells * len(self.candidates) <= _MOST_OPERATIONS

    @cached_property
    def standardized(self) -> Floats:
        """The candidates, beside the unpenalized columns."""
        n, p = self._matrix.n_rows, len(self.candidates)
        if not self.is_affordable:
            raise ValueError(
                f"Comparing all {p:,} columns with each other on {n:,} rows is past the limit ({_MOST_CELLS:,} cells, "
                f"a sixteenth of that unless they are a dense array, or {_MOST_OPERATIONS:.0e} for rows x columns^2). "
                "Use fdr(method='split'), debiased() for named columns, or for genotypes hd.genetics.scan."
            )
        Z = np.empty((n, p), order="F")
        for start in range(0, p, step := max(1, 4 * _CELLS_AT_ONCE // n)):
            part = self._matrix.take(self.candidates[start : start + step])
            Z[:, start : start + step] = self.beside(self.problem.unpenalized, part)
        return Z

    @cached_property
    def _squares(self) -> Floats:
        """The whitened candidates' squared lengths."""
        n, candidates = self._matrix.n_rows, self.candidates
        if self.problem.sample.covariance.is_diagonal:
            return np.where(self._matrix.units[candidates] > 0, float(n), 0.0)
        return np.concatenate([np.einsum("ij,ij->j", Z, Z) for Z in map(self.whitened, self._chunks)])

    @property
    def _chunks(self) -> list[Indices]:
        return np.array_split(self.candidates, self._matrix.n_rows * len(self.candidates) // _CELLS_AT_ONCE + 1)

    def _products(self, vectors: Floats) -> Floats:
        """Those of some rows with the whitened candidates. In memory, a few are cheaper one by one."""
        raw = np.ascontiguousarray(self.problem.likelihood.metric(self.nuisance).whiten_transposed(vectors.T).T)
        if len(raw) >= _MANY_ROWS and self.problem.sample.X.is_dense:
            return np.hstack([raw @ self._matrix.take(chunk) for chunk in self._chunks])
        if not len(raw):
            return np.empty((0, len(self.candidates)))
        return self._matrix.many_products(raw)[:, self.candidates] * raw.shape[1]

    def _lengths(self, others: Indices) -> Floats:
        """Those of what some columns leave of the candidates; infinite if they leave nothing."""
        left = self._squares - np.sum(self._products(self._basis(others).T) ** 2, axis=0)
        return np.sqrt(np.where(left > 1e-12 * self._squares, left, np.inf))

    @cached_property
    def redundant(self) -> Indices:
        """The candidates that only repeat unpenalized columns, which have the prior claim."""
        return self.candidates[np.isinf(self._own_lengths)]

    def correlations(self, X: Floats) -> Floats:
        """Those of each of X's columns with the candidates, beside the unpenalized ones. The design is not copied."""
        return self._products(self.beside(self.problem.unpenalized, X).T) / self._own_lengths

    @cached_property
    def _own_lengths(self) -> Floats:
        return self._lengths(self.problem.unpenalized)

    def _search_in_place(self, others: Indices, columns: Indices) -> list[Indices]:
        """Search beside some columns, with no copy of the design."""
        lengths = np.where(np.isin(self.candidates, self.redundant), np.inf, self._lengths(others))
        return self._search(
            lambda vectors: self._products(vectors) / lengths,
            lambda positions: self.beside(others, self._matrix.take(self.candidates[positions])),
            self.beside(others, self._matrix.take(columns)),
            columns,
        )

    def subject_level(self, columns: Indices) -> Mask:
        sample = self.problem.sample
        if sample.subjects is None:
            return np.zeros(len(columns), dtype=bool)
        X, first = self._matrix.take(columns), np.unique(sample.subjects, return_index=True)[1]
        return (np.ptp(X - X[first][sample.subjects], axis=0) <= 1e-9) | sample.subject_level(columns)

    def sample_sizes(self, columns: Indices, correlations: Floats) -> Floats:
        """How many independent observations lie behind each column's correlations: from subjects to rows.

        Co-expression looks like a small sample too. So for a candidate, a correlation that is beyond chance in an ample
        one counts; but not for an interaction, which may well have just one value for each subject.
        """
        sample, unpenalized = self.problem.sample, self.problem.unpenalized
        rows = max(sample.nobs - len(unpenalized), 2)
        if sample.subjects is not None:
            subjects = max(sample.subjects.max() + 1 - self.subject_level(unpenalized).sum(), 2)
        elif (subjects := max(rows - sample.response.n_continued, 2)) == rows:
            return np.full(len(columns), float(rows))
        apparent = 1 / np.maximum(np.mean(np.minimum(correlations**2, 16 / subjects), axis=1), 1 / rows)
        measured = (self.problem.penalty_weights[columns] > 0) & ~np.isin(columns, self.excluded[0])
        least = np.maximum(subjects, measured * min(rows, _AMPLE))
        return np.where(self.subject_level(columns), subjects, np.maximum(apparent, least))

    def of(self, columns: Indices) -> list[Indices]:
        problem, found = self.problem, {}
        for column in columns[problem.penalty_weights[columns] == 0]:
            others, alone = problem.unpenalized[problem.unpenalized != column], np.array([column])
            found[column] = alone[:0]
            if column >= problem.sample.intercept:  # the intercept is whatever the other coefficients make it
                found[column] = self._search_in_place(others, alone)[0]
        penalized = columns[problem.penalty_weights[columns] > 0]
        if 0 < len(penalized) <= _FEW:
            # A search holds several arrays of targets x candidates, which should stay well below the design's size.
            step = max(_MANY_ROWS, self._matrix.n_rows // 16, _CELLS_AT_ONCE // len(self.candidates))
            for chunk in np.split(penalized, range(step, len(penalized), step)):
                found |= dict(zip(chunk, self._search_in_place(problem.unpenalized, chunk), strict=True))
        elif penalized.size:
            Z, step = self.standardized, max(16, _CELLS_AT_ONCE // len(self.candidates))
            chunks = [penalized[start : start + step] for start in range(0, len(penalized), step)]

            def search(chunk: Indices) -> list[Indices]:
                targets = Z[:, np.searchsorted(self.candidates, chunk)]
                return self._search(lambda vectors: vectors @ Z, lambda positions: Z[:, positions], targets, chunk)

            results = map_fits(search, chunks, len(chunks), Z.size * (len(chunks) > 1), "block")
            found |= dict(zip(penalized, (each for result in results for each in result), strict=True))
        return [found[column] for column in columns]

    def _search(
        self, times: Callable[[Floats], Floats], take: Callable[[Indices], Floats], targets: Floats, columns: Indices
    ) -> list[Indices]:
        """All targets advance together. `products` and `lengths` are those of what the chosen columns leave.

        `times` multiplies rows by the standardized candidates, and `take` gives some of those.
        """
        chosen: list[list[int]] = [[] for _ in columns]
        products = times(targets.T)
        if products.size:
            sizes = self.sample_sizes(columns, products)
            lengths = np.ones_like(products)
            barred = np.hstack([[columns, columns], self.excluded[:, np.isin(self.excluded[1], columns)]])
            barred = barred[:, np.isin(barred[0], self.candidates)]
            order = np.argsort(columns)
            of_target = order[np.searchsorted(columns[order], barred[1])]
            lengths[of_target, np.searchsorted(self.candidates, barred[0])] = np.inf
            active, left = np.arange(len(columns)), np.ones(len(columns))
            bases = np.empty((len(columns), 0, len(targets)))
            for count in range(_MOST):
                gains = products**2 / np.maximum(lengths, 1e-8)
                best = gains.argmax(axis=1)
                gain = gains[np.arange(len(best)), best]
                needed = -np.expm1(-2 * np.log(max(len(self.candidates), 8)) / np.maximum(sizes[active] - count, 1))
                going = (gain > needed * left) & (left > 1e-10) & (count < sizes[active] / 5)
                if not going.any():
                    break
                active, best, bases, left = active[going], best[going], bases[going], (left - gain)[going]
                new = take(best).T
                new = new - np.einsum("ak,akn->an", np.einsum("akn,an->ak", bases, new), bases)
                new /= np.linalg.norm(new, axis=1, keepdims=True)
                overlaps = times(new)
                products = products[going] - np.einsum("an,na->a", new, targets[:, active])[:, None] * overlaps
                lengths, bases = lengths[going] - overlaps**2, np.concatenate([bases, new[:, None]], axis=1)
                for target, position in zip(active, best, strict=True):
                    chosen[target].append(position)
        return [self.candidates[np.array(positions, dtype=np.intp)] for positions in chosen]
