"""Any model as least squares near one of its fits, on as many candidates as a search can afford."""

import numpy as np
import scipy.linalg

from hdstats._typing import Floats, Indices
from hdstats.covariance.grouping import summing
from hdstats.engine import Fit, Problem
from hdstats.inference.nodewise import NodewiseSelection

_FAR = 4.0  # standard deviations


class WorkingModel:
    """`Z` holds the `columns`, then any `extra` ones, then the response: whitened, beside the unpenalized columns, and
    at length 1. The errors have `df` dimensions. The columns are in an order that the data alone decide.
    """

    def __init__(self, problem: Problem, fit: Fit, columns: Indices, extra: Floats | None = None) -> None:
        self.problem, self.fit, sample = problem, fit, problem.sample
        self._matrix = sample.matrix()
        free, residuals = problem.likelihood.tests.linearize(self._matrix.take(problem.unpenalized), fit)
        if problem.likelihood.tests.statistic == "likelihood ratio":
            # A row of almost no weight may have a huge Pearson residual. It moves no score, and must not set the scale.
            limit = _FAR * np.sqrt(_dispersion(problem, fit) * sample.freq_weights / sample.weight_unit)
            residuals = np.clip(residuals, -limit, limit)
        self.nobs, self._clusters = sample.nobs, None
        if sample.clusters is not None and sample.covariance.is_diagonal:
            ones = problem.likelihood.tests.linearize(np.ones((sample.n_rows, 1)), fit)[0]
            if sample.response.absorbs_intercept:  # then nothing is left of a constant
                ones = np.sqrt(sample.weights)[:, None]
            self._clusters = _Exchangeable(sample.clusters, ones, residuals[:, None])
            self.nobs = self._clusters.dimension
            free, residuals = self._clusters.whiten(free), self._clusters.whiten(residuals[:, None])[:, 0]
        self.nobs = max(self.nobs - max(sample.response.n_absorbed - 1, 0), 2)
        self._basis = scipy.linalg.orth(free, 1e-9) if free.size else free
        self.df = self.nobs - self._basis.shape[1] - sample.response.absorbs_intercept
        support = problem.support(fit)
        fitted = sample.gather(support) @ fit.coefficients[np.searchsorted(fit.columns, support)]
        y = self._beside(residuals[:, None] + self._whitened(fitted[:, None] - sample.is_centred * sample.mean(fitted)))
        Z = self.candidates(columns)
        order = np.argsort(-np.abs(y[:, 0] @ Z).round(10), kind="stable")
        others = [] if extra is None else [self._beside(self._whitened(extra))]
        self.columns, self.Z = columns[order], np.asfortranarray(np.hstack([Z[:, order], *others, y]))

    def candidates(self, columns: Indices) -> Floats:
        return self._beside(self._whitened(self._matrix.take(columns)))

    def positions(self, columns: Indices) -> Indices:
        return np.flatnonzero(np.isin(self.columns, columns))

    def _whitened(self, X: Floats) -> Floats:
        if X.size == 0:
            return X
        X = self.problem.likelihood.tests.linearize(X, self.fit)[0]
        return X if self._clusters is None else self._clusters.whiten(X)

    def _beside(self, X: Floats) -> Floats:
        """0 for a column of which nothing is left."""
        before, X = np.linalg.norm(X, axis=0), X - self._basis @ (self._basis.T @ X)
        after = np.linalg.norm(X, axis=0)
        return X / np.where(after > 1e-7 * before, after, np.inf)


class _Exchangeable:
    """A random intercept for the clusters that the model leaves out, with variances from the moments of its residuals.

    `ones` is the constant column, with the rows' weights. Rows that only repeat each other count once.
    """

    def __init__(self, clusters: Indices, ones: Floats, residuals: Floats) -> None:
        self._clusters, self._add = clusters, summing(clusters)
        sizes = np.maximum(self._add @ ones**2, 1e-300)
        self._unit = ones / np.sqrt(sizes)[clusters]
        squares = (self._add @ (self._unit * residuals)) ** 2
        total = max(float(squares.mean()), 1e-300)
        within = max(np.sum(residuals**2) - squares.sum(), 0) / max(len(clusters) - len(sizes), 1)
        repeats = within < 1e-9 * total
        self.dimension = len(sizes) if repeats else len(clusters)
        self._within = 0.0 if repeats else within**-0.5
        self._between = (within + max(total - within, 0) * sizes / sizes.mean()) ** -0.5

    def whiten(self, X: Floats) -> Floats:
        means = self._add @ (self._unit * X)
        return self._within * X + self._unit * ((self._between - self._within) * means)[self._clusters]


def _dispersion(problem: Problem, fit: Fit) -> float:
    return problem.likelihood.evaluate(problem.sample.eta(fit), fit.nuisance, len(fit.columns))[1]


def linearization_point(problem: Problem, fit: Fit) -> Fit:
    """The fit itself; but for classes, the one without candidates. Near separation a few rows would have
    all the weight, and least squares on the outcomes finds the same direction (Brillinger 1982).
    """
    if not problem.sample.response.is_categorical or problem.support(fit).size == 0:
        return fit
    null = problem.likelihood.singly_imputed().tests.finite_estimate(problem.unpenalized, "ml")
    return fit if null is None else null.fit


def screened(nodewise: NodewiseSelection, fit: Fit, count: int) -> Indices:
    """About so many candidates: a fit's own, and those that could join them, replace them, or stand in for one."""
    problem, candidates = nodewise.problem, nodewise.candidates
    if len(candidates) <= count:
        return candidates
    sample, tests, support = problem.sample, problem.likelihood.tests, problem.support(fit)
    responses = [tests.working_residuals(fit), tests.working_response(problem.unpenalized)]
    strengths = np.abs(nodewise.correlations(np.column_stack([*responses, sample.gather(support)])))
    rankings = (
        (strengths[0], count // 2),
        (strengths[1], count // 4),
        (strengths[2:].max(axis=0, initial=0), count // 4),
    )
    best = [candidates[each > np.partition(each, -size)[-size] - 1e-12] for each, size in rankings if each.any()]
    return np.unique(np.concatenate([support, *best]))
