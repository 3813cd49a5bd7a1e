"""Marginal means and their contrasts, as linear functions of the coefficients."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hdstats._typing import Floats, Indices, Mask
from hdstats.inference.debiased import ColumnTests
from hdstats.inference.selective import AdjustedTests, SelectiveTests
from hdstats.inference.wald import Wald

Tested = tuple[Wald, Floats, tuple[Floats, Floats]]  # with the p-values and the limits


@dataclass(frozen=True)
class LinearFunctions:
    """Combinations of a grid's cells. They weigh every column of the design, in the fit or not."""

    columns: Indices  # the fit's, and any that were asked about but not selected
    weights: Floats  # functions x `columns`; 0 on those that are aliased
    combinations: Floats  # functions x cells
    cells: Callable[[Indices], Floats]  # cells x any columns
    is_at_mean: Callable[[Indices], Mask]  # whether a column is weighed only because a covariate is held at its mean
    are_means: bool  # and not slopes or contrasts

    def take(self, rows: Indices | Mask) -> "LinearFunctions":
        return replace(self, weights=self.weights[rows], combinations=self.combinations[rows])

    def on(self, columns: Indices) -> Floats:
        return combine(self.combinations, self.cells(columns))


def combine(combinations: Floats, cells: Floats) -> Floats:
    """A weight that cancels but for rounding becomes 0, since a test depends on which columns it involves."""
    weights = combinations @ cells
    return np.where(np.abs(weights) > 1e-12 * (np.abs(combinations) @ np.abs(cells)), weights, 0)


def is_estimable(weights: Floats, X: Floats, aliased: Mask) -> Mask:
    """Whether each row obeys the relations that made columns of X aliased. The data say nothing about the others."""
    sizes = np.abs(X).max(axis=0)
    sizes[sizes == 0] = 1
    X, weights = X / sizes, weights / sizes
    relations = np.linalg.lstsq(X[:, ~aliased], X[:, aliased])[0]
    errors = np.abs(weights[:, aliased] - weights[:, ~aliased] @ relations)
    return np.asarray((errors <= 1e-6 * np.abs(weights).max(axis=1, keepdims=True)).all(axis=1))


def selective_function_tests(
    tests: SelectiveTests, adjusted: AdjustedTests, functions: LinearFunctions, alpha: float
) -> Tested:
    """Tests in a refit, whose own coefficients' tests are `adjusted`.

    A refit's coefficients come from different fits, and an intercept means something only beside the controls of its
    own. So a function is estimated in the fit that tests its unpenalized terms, with that fit's controls at their
    means. Where it moves a candidate from there, its test is family-wise, as that of any such contrast is.
    """
    columns = functions.columns
    if len(columns) > len(adjusted.pvalues):
        adjusted = tests.adjusted(columns)
    is_free = tests.debiased.problem.penalty_weights[columns] == 0
    is_moved = ~is_free & ~functions.is_at_mean(columns)
    in_any = columns[is_free & functions.weights.any(axis=0)]  # means share one fit, so that they can be compared
    rows = []
    for position, weights in enumerate(functions.weights):
        planned = in_any if functions.are_means else columns[is_free & (weights != 0)]
        if planned.size == 0 or (weights[is_moved].any() and not functions.are_means):
            test = tests.contrast(columns, weights, adjusted)
        else:
            test = _beside_controls(tests, adjusted, functions.take(np.array([position])), planned)
        wald = test.own.wald
        rows.append([wald.estimates, wald.standard_errors, wald.df, test.pvalues, *test.intervals(alpha)])
    values = np.reshape(rows, (-1, 6)).T
    return Wald(*values[:3]), values[3], (values[4], values[5])


def _beside_controls(
    tests: SelectiveTests, adjusted: AdjustedTests, function: LinearFunctions, planned: Indices
) -> AdjustedTests:
    problem, columns, tested = tests.debiased.problem, function.columns, tests.debiased.fit_for(planned)
    if tested is None:
        return _as_tests(Wald(*np.full((3, 1), np.nan)), 1)
    fitted, aliased = tested.estimate.fit.columns, tested.estimate.aliased
    own = fitted[fitted < problem.sample.n_columns]  # any principal components follow
    is_control = problem.penalty_weights[own] > 0

    def centres(X: Floats) -> Floats:
        return np.average(X, axis=0, weights=problem.sample.freq_weights) * function.are_means

    weights = function.on(own)[0]
    is_centred = is_control & ~function.is_at_mean(own)
    weights[is_centred] = centres(problem.sample.gather(own[is_centred]))
    is_free = problem.penalty_weights[columns] == 0
    if not (function.are_means or weights[is_control].any()):
        return tests.contrast(columns, function.weights[0] * is_free, adjusted)
    weights = np.append(weights, centres(tests.debiased.controls.factors_for(planned)))[None]
    if aliased.any() and not is_estimable(weights, tested.likelihood.sample.gather(fitted), aliased)[0]:
        return _as_tests(Wald(*np.full((3, 1), np.nan)), 1)
    wald = tested.each(np.where(aliased, 0, weights))

    moves = function.on(columns)[0] - centres(problem.sample.gather(columns))
    moved = np.flatnonzero(~is_free & ~function.is_at_mean(columns) & (moves != 0))
    if moved.size == 0:
        return _as_tests(wald, 1)
    parts = adjusted.own.wald.take(moved)
    estimates = wald.estimates + moves[moved] @ parts.estimates
    errors = wald.standard_errors + np.abs(moves[moved]) @ parts.standard_errors
    return _as_tests(Wald(estimates, errors, np.minimum(wald.df, parts.df.min())), tests.in_family.sum() + 1)


def _as_tests(wald: Wald, multiplicity: float) -> AdjustedTests:
    return AdjustedTests.times(ColumnTests(wald, np.nan_to_num(wald.pvalues, nan=1)), multiplicity)
