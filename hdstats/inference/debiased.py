"""An estimate, a test and an interval for any column, selected or not."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from hdstats._parallel import map_fits, stop_if_abandoned
from hdstats._typing import Floats, Indices
from hdstats.covariance.grouping import summing
from hdstats.engine import Likelihood, Sandwiches
from hdstats.inference.double_selection import DoubleSelection
from hdstats.inference.wald import Wald, WaldTests, two_sided

_CELLS_AT_ONCE = 2**20
_REFITTED = 100  # about how many unrelated columns get a fit of their own; never over a twentieth of them
_DOUBT = 0.3  # the family-wise level at which a sandwich takes over from exact tests, which costs little
_NEWTON_STEPS = 20
_UNTESTABLE = (np.nan, np.nan, np.inf, 1.0)


@dataclass(frozen=True)
class ColumnTests:
    """In a GLM a p-value may be below Wald's. A column that its controls determine has p-value 1."""

    wald: Wald
    pvalues: Floats

    def take(self, positions: Indices) -> "ColumnTests":
        return ColumnTests(self.wald.take(positions), self.pvalues[positions])

    def intervals(self, alpha: Floats | float) -> tuple[Floats, Floats]:
        """They leave out 0 just if the p-value is below alpha, and are Wald's where the p-value is.

        Otherwise the test's statistic at 0 exceeds Wald's. At d standard errors from the estimate towards 0, it is
        taken as d plus a quartic in d that makes up the difference, so that only a limit near 0 moves much.
        """
        wald = self.wald
        size, critical = np.abs(wald.statistics), -special.stdtrit(wald.df, alpha / 2)
        at_zero = np.where(self.pvalues < wald.pvalues, np.maximum(_statistic(self.pvalues, wald.df), size), size)
        reach, gap = np.maximum(size, 1e-9), at_zero - size
        inner = np.minimum(critical, reach)
        for _ in range(_NEWTON_STEPS):
            share = inner / reach
            inner = inner - (inner + gap * share**4 - critical) / (1 + 4 * gap * share**3 / reach)
        inner = np.where(critical < at_zero, inner, critical - gap)
        below, above = np.where(wald.estimates > 0, [inner, critical], [critical, inner]) * wald.standard_errors
        lower, upper = wald.estimates - below, wald.estimates + above
        return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)


def _statistic(pvalues: Floats | float, df: Floats | float) -> Floats:
    return -special.stdtrit(df, np.maximum(pvalues, 1e-300) / 2)


class Debiased:
    """Each column is fitted, without a penalty, beside its controls.

    Its answer does not depend on which others are asked for. One step from the base fit stands in for a fit
    of its own, unless the column is in the base or that step finds it promising.
    """

    def __init__(self, controls: DoubleSelection, sigma: float | None = None) -> None:
        self.controls, self.problem, self.likelihood = controls, controls.problem, controls.problem.likelihood
        self.sigma = sigma
        self._fits: dict[tuple[bytes, bytes, bool], WaldTests | None] = {}

    @property
    def description(self) -> str:
        if self.controls.fixed:
            return "this fit on independent data"
        if self.controls.uses_all_columns:
            return f"the model with all {self.problem.by_column.n_penalized} candidates"
        return "a fit of that term beside the columns that predict the response and those that predict the term"

    def fit_for(self, tested: Indices, beyond_base: list[Indices] | None = None) -> WaldTests | None:
        """None if the controls leave no room for a fit."""
        controls = self.controls
        columns, planned = controls.model_for(tested, beyond_base), controls.is_planned(tested)
        searched = not controls.uses_all_columns and bool(self.problem.penalty_weights[tested].any())
        if searched:
            return self.fit_of(columns, self.likelihood.tests.cov_type("CR3"))
        factors = controls.factors_for(tested)
        if (key := (columns.tobytes(), factors.tobytes(), planned)) not in self._fits:
            self._fits[key] = self._robust_fit(columns, factors, planned)
        fit, randomization = self._fits[key], controls.randomization
        if fit is not None and randomization is not None and randomization.by_row and controls.is_randomized(tested):
            return replace(fit, randomized_by_row=True)
        return fit

    def _robust_fit(self, columns: Indices, factors: Floats, planned: bool) -> WaldTests | None:
        """Exact tests stand for the candidates of one full fit, or of a cohort, unless the data contradict them."""
        likelihood, fixed = self.likelihood, self.controls.fixed
        cov_type = None if self.sigma else likelihood.tests.cov_type("CR2")
        tested = self.fit_of(columns, cov_type, factors)
        always_robust = likelihood.sample.subjects is not None or likelihood.tests.needs_sandwich
        if tested is None or cov_type is None or always_robust:
            return tested
        if not fixed and (planned or likelihood.tests.cov_type("CR2", searched=False) is not None):
            return replace(tested, planned=planned)
        return tested if tested.contradicted(_DOUBT).any() else replace(tested, cov_type=None)

    def fit_of(self, columns: Indices, cov_type: Sandwiches | None, factors: Floats | None = None) -> WaldTests | None:
        """A categorical response, and any that the columns separate, is fitted by Firth's method."""
        likelihood: Likelihood = self.likelihood
        if factors is not None and factors.size:
            columns = np.append(
                columns, likelihood.sample.n_columns + np.arange(factors.shape[1] * likelihood.sample.width)
            )
            likelihood = likelihood.on(replace(likelihood.sample, covariates=factors))
        estimate, shrunk = None, likelihood.sample.response.is_categorical and not self.controls.fixed
        if not shrunk:
            estimate = likelihood.estimate(columns, likelihood.best_method, tests=True)
        if shrunk or (estimate and likelihood.is_unbounded(estimate.fit)):
            likelihood = likelihood.tests.augmented(columns)
            estimate = likelihood.estimate(columns, likelihood.best_method, tests=True)
        if estimate is None:
            return None
        if self.sigma is not None:  # signals that the controls miss add to the noise
            whole = self.controls.uses_all_columns
            estimate = estimate.at_scale(self.sigma**2 if whole else max(self.sigma**2, estimate.scale))
        searching = likelihood.sample.subjects is not None and not self.controls.fixed
        resemblance = self.controls.directions.of(columns) if searching else None
        return WaldTests(likelihood, estimate, cov_type, resemblance=resemblance)

    def tests(self, columns: Indices) -> ColumnTests:
        """Where the controls are in doubt, a promising candidate gets the more cautious of two tests."""
        if (doubtful := self.controls.doubtful) is None:
            values = self.own_tests(columns)
        else:
            values, candidate = np.empty((4, len(columns))), self.problem.penalty_weights[columns] > 0
            values[:, ~candidate] = self.own_tests(columns[~candidate])
            values[:, candidate] = Debiased(doubtful, self.sigma).own_tests(columns[candidate])
            promising = np.flatnonzero(candidate & (values[3] < 0.05))
            second = self.own_tests(columns[promising])
            values[:, promising] = np.where(second[3] > values[3, promising], second, values[:, promising])
        return ColumnTests(Wald(*values[:3]), values[3])

    def own_tests(self, columns: Indices) -> Floats:
        """Estimates, standard errors, degrees of freedom and p-values, as four rows."""
        values, controls = np.tile(np.array(_UNTESTABLE)[:, None], len(columns)), self.controls
        exact, extra = np.ones(len(columns), dtype=bool), [columns[:0]] * len(columns)
        if not controls.uses_all_columns:
            extra, outside = controls.beyond_base(columns), ~np.isin(columns, controls.base.fit.columns)
            if outside.any():
                values[:, outside] = self._one_step(columns[outside], [extra[k] for k in np.flatnonzero(outside)])
            exact = ~outside | (values[3] < min(0.05, _REFITTED / self.problem.n_penalized))
        jobs = [(columns[k], extra[k]) for k in np.flatnonzero(exact)]
        if jobs:
            cells = 0 if controls.uses_all_columns else 20 * self.problem.sample.n_rows
            values[:, exact] = np.transpose(map_fits(lambda job: self._refitted(*job), jobs, len(jobs), cells, "test"))
        values[3] = np.nan_to_num(values[3], nan=1)
        return values

    def _refitted(self, column: int, extra: Indices) -> tuple[float, float, float, float]:
        stop_if_abandoned()
        controls, alone = self.controls, np.array([column])
        tested = self.fit_for(alone, [extra])
        test = self.test_in(tested, column)
        searched = self.problem.penalty_weights[column] > 0 and not controls.uses_all_columns
        if tested is None or not searched or self.likelihood.tests.is_collapsible:
            return test
        # A signal that is left out shrinks a log odds ratio. So the row comes from a larger model, and is made
        # as cautious as the smaller one's test.
        own = tested.estimate.fit.columns
        columns = np.union1d(own, np.setdiff1d(controls.likely_signals, controls.higher_terms(alone)))
        if len(columns) == len(own):
            return test
        value, error, df, pvalue = self.test_in(self.fit_of(columns, tested.cov_type), column)
        error = float(np.hypot(error, (value - test[0]) / 2))  # which model is right is uncertain too
        return _agreeing(value, error, df, max(pvalue, test[3])) if np.isfinite(error) else test

    def test_in(self, tested: WaldTests | None, column: int) -> tuple[float, float, float, float]:
        """A column's estimate, standard error, degrees of freedom and p-value, all from this one fit."""
        if tested is None:
            return _UNTESTABLE
        likelihood, estimate, alone = tested.likelihood, tested.estimate, np.array([column])
        others, is_intercept = np.setdiff1d(estimate.fit.columns, alone), column < self.problem.sample.n_intercepts
        in_doubt = estimate.aliased.any() and not (self.controls.uses_all_columns or is_intercept)
        if in_doubt and likelihood.span(others).rank == estimate.rank:
            return _UNTESTABLE
        wald = tested.each(tested.positions(alone))
        value, error, df, pvalue = (each[0] for each in (wald.estimates, wald.standard_errors, wald.df, wald.pvalues))
        if not np.isfinite(error):
            return _UNTESTABLE
        if is_intercept or not self.distrusts_wald(tested):
            return value, error, df, pvalue
        own = tested.variance_df(tested.positions(alone))[0]  # the likelihood ratio allows for few levels itself
        tail_df = own
        if self.problem.penalty_weights[column] > 0 and not self.controls.uses_all_columns:
            tail_df = min(own, max(likelihood.sample.effective_size - estimate.rank, 10))  # far tails need events
        statistic = _likelihood_statistic(tested, column, error) * self.overfit_factor(tested, alone) ** 0.5
        if np.isnan(statistic):
            return _UNTESTABLE
        df, pvalue = min(df, tail_df), float(two_sided(statistic, tail_df))
        if not self.likelihood.sample.response.is_categorical and tested.cov_type is not None:
            pvalue = max(pvalue, float(two_sided(value / error, own)))
        return _agreeing(value, error, df, pvalue)

    def overfit_factor(self, tested: WaldTests, columns: Indices) -> float:
        """Controls that were chosen for fitting the outcomes inflate a likelihood ratio, by about n / (n - rank) as in
        least squares. It matters for an unpenalized term, which has no multiplicity to pay for.
        """
        likelihood, controls = tested.likelihood, self.controls
        if self.likelihood.tests.is_collapsible or controls.uses_all_columns or not controls.is_planned(columns):
            return 1.0
        return max(1 - tested.estimate.rank / likelihood.sample.nobs, 0)

    def distrusts_wald(self, tested: WaldTests) -> bool:
        """In a GLM his test errs far out, and collapses near separation."""
        width = len(tested.estimate.fit.columns) - 1
        many = self.controls.uses_all_columns and self.problem.sample.n_rows * width**2 > 1e8
        by_ratio = self.likelihood.tests.statistic == "likelihood ratio"
        return by_ratio and not (self.controls.fixed or many or tested.estimate.pooled)

    def _one_step(self, columns: Indices, extra: list[Indices]) -> Floats:
        """Estimates, standard errors, degrees of freedom and p-values in the base fit's linearization."""
        sample, base, matrix = self.problem.sample, self.controls.base, self.problem.sample.matrix()
        design, residuals = self.likelihood.tests.linearize(matrix.take(base.fit.columns[~base.aliased]), base.fit)
        basis, results = np.linalg.qr(design)[0], np.empty((4, len(columns)))
        counts = np.array([len(each) for each in extra])
        add = None if sample.subjects is None else summing(np.tile(sample.subjects, sample.width))
        units = sample.nobs if add is None else add.shape[0]
        variance = self.likelihood.tests.working_variance(base.fit, base.scale)
        variance = max(variance, (self.sigma or 0) ** 2) / sample.weight_unit

        def beside_base(chunk: Indices) -> tuple[Floats, Floats]:
            X = self.likelihood.tests.linearize(matrix.take(chunk), base.fit)[0]
            return X - basis @ (basis.T @ X), np.sum(X**2, axis=0)

        for count in np.unique(counts):
            alike, step = np.flatnonzero(counts == count), max(1, _CELLS_AT_ONCE // (matrix.n_rows * (count + 1)))
            for positions in np.split(alike, range(step, len(alike), step)):
                errors = residuals[:, None]
                directions: list[Floats] = []
                for chunk in np.array([[*extra[k], columns[k]] for k in positions]).T:  # the column itself is last
                    X, squares = beside_base(np.ascontiguousarray(chunk))
                    for direction in directions:
                        X -= direction * np.sum(direction * X, axis=0)
                    lengths = np.linalg.norm(X, axis=0)
                    lengths[lengths**2 <= 1e-14 * squares] = np.inf
                    directions.append(X / lengths)
                    effects = residuals @ directions[-1]
                    errors = errors - directions[-1] * effects
                scores = directions[-1] * errors
                if add is None and sample.width > 1:
                    scores = scores.reshape(sample.width, sample.n_rows, -1).sum(axis=0)
                scores = scores / np.sqrt(sample.freq_weights)[:, None] if add is None else add @ scores
                df = max(units - base.rank - count - 1, 1)
                spread = np.sqrt(np.maximum(variance, np.sum(scores**2, axis=0) * units / max(df, units / 2)))
                unit = np.where(np.isfinite(lengths), matrix.units[columns[positions]] / lengths, np.nan)
                df = max(df, units / 2)
                pvalues = two_sided(effects / spread, df)
                results[:, positions] = effects * unit, spread * unit, np.full(len(unit), df), pvalues
        return results


def _agreeing(value: float, error: float, df: float, pvalue: float) -> tuple[float, float, float, float]:
    """Where a p-value is above Wald's, the standard error grows until they agree. Near 0 their ratio would be noise."""
    if pvalue < two_sided(value / error, df):
        return value, error, df, pvalue
    error *= max(abs(value / error) / max(float(_statistic(pvalue, df)), 1), 1)
    return value, error, df, float(two_sided(value / error, df))


def _likelihood_statistic(tested: WaldTests, column: int, error: float) -> float:
    """The root of `ratio_or_score`, deflated as far as a sandwich has enlarged the standard error."""
    estimate = tested.estimate
    assert estimate.uncertainty is not None
    statistic = np.sqrt(ratio_or_score(tested, np.array([column])))
    return float(statistic * estimate.uncertainty.standard_errors[estimate.fit.columns == column][0] / error)


def ratio_or_score(tested: WaldTests, columns: Indices) -> float:
    """The smaller of the likelihood-ratio and score statistics of columns; NaN if the fit without them fails."""
    likelihood, estimate = tested.likelihood, tested.estimate
    inside = ~np.isin(estimate.fit.columns, columns)
    null = likelihood.estimate(estimate.fit.columns[inside], likelihood.best_method, start=estimate.fit)
    if null is None or not null.fit.converged:
        return np.nan
    score = likelihood.tests.score_statistic(likelihood.pool(estimate.fit.columns).normalized, ~inside, null)
    return min(likelihood.tests.likelihood_ratio(null, estimate), max(score, 0))
