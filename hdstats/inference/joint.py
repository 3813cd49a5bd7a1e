"""Tests that all of a column's coefficients are 0, in a model with several linear predictors."""

import numpy as np
from scipy import special

from hdstats._parallel import map_fits, stop_if_abandoned
from hdstats._typing import Floats, Indices
from hdstats.covariance.grouping import summing
from hdstats.design.stacked import coefficients_of
from hdstats.inference.debiased import ColumnTests, Debiased, ratio_or_score
from hdstats.inference.double_selection import DoubleSelection
from hdstats.inference.wald import Wald, WaldTests

_CELLS_AT_ONCE = 2**20
_CONFIRMED = 0.01
_REFITTED, _PROMISING = 100, 0.2  # about how many unrelated columns get a fit of their own; and their largest share


def column_tests(controls: DoubleSelection) -> "Debiased | JointTests":
    """Either numbers the plain columns."""
    debiased = Debiased(controls)
    return debiased if controls.problem.sample.width == 1 else JointTests(debiased)


class JointTests:
    """As in `Debiased`, a column is fitted beside its controls, unless a score test in the base fit finds it weak.

    Its estimate is the largest difference between two of its coefficients, among which the reference's is 0.
    """

    def __init__(self, debiased: Debiased) -> None:
        controls = debiased.controls
        self.controls, self.problem, self.width = controls, controls.problem, controls.problem.sample.width
        self._debiased = [debiased] if controls.doubtful is None else [Debiased(controls.doubtful), debiased]

    def tests(self, columns: Indices) -> ColumnTests:
        controls, estimates, pvalues = self.controls, np.full(len(columns), np.nan), np.zeros(len(columns))
        if not controls.uses_all_columns:
            outside = ~np.isin(columns * self.width, controls.base.fit.columns)
            estimates[outside], pvalues[outside] = self._one_step(columns[outside])
        exact = np.flatnonzero(pvalues < min(_PROMISING, _REFITTED / self.problem.by_column.n_penalized))
        firsts = columns[exact] * self.width
        extra = [firsts[:0]] * len(exact) if controls.uses_all_columns else controls.beyond_base(firsts)
        if jobs := list(zip(columns[exact], extra, strict=True)):
            cells = 0 if controls.uses_all_columns else 20 * self.width * self.problem.sample.n_rows
            found = map_fits(lambda job: self._refitted(*job), jobs, len(jobs), cells, "test")
            estimates[exact], pvalues[exact] = np.transpose(found)
        unknown = np.full(len(columns), np.nan)
        return ColumnTests(Wald(estimates, unknown, unknown), pvalues)

    def confirmed(self, columns: Indices) -> Indices:
        """Those that matter beside each other. The weakest is dropped for as long as its p-value is above 0.01."""
        debiased, problem = self._debiased[-1], self.problem
        while columns.size:
            used = problem.with_unpenalized(coefficients_of(columns, self.width))
            tested = debiased.fit_of(used, problem.likelihood.tests.cov_type("CR3"))
            pvalues = [
                self._test_in(tested, coefficients_of(each, self.width), True)[1][3] for each in columns[:, None]
            ]
            if max(pvalues) <= _CONFIRMED:
                break
            columns = np.delete(columns, np.argmax(pvalues))
        return columns

    def _refitted(self, column: int, extra: Indices) -> tuple[float, float]:
        stop_if_abandoned()
        own = coefficients_of(np.array([column]), self.width)
        estimate, (*_, pvalue) = self.of(own, [extra])
        return estimate, pvalue

    def of(self, own: Indices, extra: list[Indices] | None = None) -> tuple[float, tuple[float, int, float, float]]:
        """The estimate; and F, its degrees of freedom and the p-value, for these coefficients of whole columns.

        Where the controls are in doubt, a promising candidate gets the more cautious of two tests.
        """
        is_candidate = bool(self.problem.penalty_weights[own].any())
        found = []
        for debiased in self._debiased if is_candidate else self._debiased[-1:]:
            found.append(self._test_in(debiased.fit_for(own, extra), own, is_candidate))
            if found[-1][1][3] >= 0.05:
                break
        return max(found, key=lambda each: each[1][3])

    def _test_in(
        self, tested: WaldTests | None, own: Indices, is_candidate: bool
    ) -> tuple[float, tuple[float, int, float, float]]:
        untestable = np.nan, (np.nan, len(own), np.nan, 1.0)
        if tested is None:
            return untestable
        likelihood, estimate = tested.likelihood, tested.estimate
        inside = np.isin(estimate.fit.columns, own)
        wald, rank, df, pvalue = tested.jointly(tested.positions(own))
        is_determined = estimate.aliased.any() and likelihood.span(estimate.fit.columns[~inside]).rank == estimate.rank
        if is_determined or np.isnan(wald):
            return untestable
        spread = float(np.ptp(np.append(estimate.fit.coefficients[inside], 0)))
        if not self._debiased[-1].distrusts_wald(tested):
            return spread, (wald, rank, df, pvalue)
        statistic = ratio_or_score(tested, own) / rank * self._debiased[-1].overfit_factor(tested, own)
        if np.isnan(statistic):
            return untestable
        if (
            likelihood.sample.subjects is not None or tested.cov_type is not None
        ):  # deflated as far as a sandwich has deflated Wald's
            assert estimate.uncertainty is not None
            used = inside & ~estimate.aliased
            values, covariance = estimate.fit.coefficients[used], estimate.uncertainty.covariance[np.ix_(used, used)]
            statistic *= wald * rank / max(float(values @ np.linalg.solve(covariance, values)), 1e-300)
        if is_candidate and not self.controls.uses_all_columns:  # far tails need rows of every class
            df = min(df, max(likelihood.sample.effective_size - estimate.rank, 10 * rank))
        pvalue = special.chdtrc(rank, rank * statistic) if np.isinf(df) else special.fdtrc(rank, df, statistic)
        return spread, (statistic, rank, df, float(pvalue))

    def _one_step(self, columns: Indices) -> Floats:
        """Estimates and p-values in the base fit's linearization, as two rows."""
        sample, base, width, tests = self.problem.sample, self.controls.base, self.width, self.problem.likelihood.tests
        matrix, results = sample.matrix(), np.empty((2, len(columns)))
        design, residuals = tests.linearize(matrix.take(base.fit.columns[~base.aliased]), base.fit)
        basis = np.linalg.qr(design)[0]
        for start in range(0, len(columns), step := max(1, _CELLS_AT_ONCE // (matrix.n_rows * width))):
            own = coefficients_of(columns[start : start + step], width)
            X = tests.linearize(matrix.take(own), base.fit)[0]
            before, X = np.linalg.norm(X, axis=0), X - basis @ (basis.T @ X)
            is_new = np.linalg.norm(X, axis=0) > 1e-7 * before
            X *= is_new
            scores = (residuals @ X).reshape(-1, width, 1)
            steps = _solved(X, scores)
            statistics = np.sum(steps * scores, axis=(1, 2)) * sample.weight_unit
            if sample.subjects is not None:
                by_subject = summing(np.tile(sample.subjects, width)) @ (X * residuals[:, None])
                statistics = np.minimum(statistics, np.sum(_solved(by_subject, scores) * scores, axis=(1, 2)))
            estimates = np.ptp(np.insert(steps[..., 0], 0, 0, axis=1), axis=1) * matrix.units[own[::width]]
            estimates[~is_new[::width]] = np.nan
            results[:, start : start + step] = estimates, special.chdtrc(width, statistics)
        return results


def _solved(X: Floats, scores: Floats) -> Floats:
    """Each column's scores over the Gram matrix of its run of X's columns."""
    runs = X.T.reshape(len(scores), scores.shape[1], len(X))
    return np.linalg.solve(runs @ runs.transpose(0, 2, 1) + 1e-12 * np.eye(scores.shape[1]), scores).astype(float)
