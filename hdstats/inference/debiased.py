"""An estimate, a test and an interval for any column, selected or not."""

from dataclasses import dataclass

import numpy as np

from hdstats._parallel import map_fits, stop_if_abandoned
from hdstats._typing import Floats, Indices
from hdstats.fitting.generalized import Generalized
from hdstats.fitting.records import Estimate
from hdstats.inference.controls import Controls
from hdstats.inference.sandwich import JACKKNIFE, UNBIASED, summing
from hdstats.inference.wald import Tested, Wald, two_sided

_CELLS_AT_ONCE = 2**20
_REFITTED = 100  # about how many unrelated columns get a fit of their own; never over a twentieth of them


@dataclass(frozen=True)
class ColumnTests:
    """In a GLM the p-values are not Wald's. A column that its controls determine has p-value 1."""

    wald: Wald
    pvalues: Floats

    def intervals(self, alpha: Floats | float, rejected: np.ndarray) -> tuple[Floats, Floats]:
        """Wald's, stretched or cut at 0 to agree with the test of that one value."""
        lower, upper = self.wald.intervals(alpha)
        lower, upper = np.nan_to_num(lower, nan=-np.inf), np.nan_to_num(upper, nan=np.inf)
        tiny, positive = np.finfo(float).tiny, self.wald.estimates > 0
        return (
            np.where(rejected, np.where(positive, np.maximum(lower, tiny), lower), np.minimum(lower, 0)),
            np.where(rejected, np.where(positive, upper, np.minimum(upper, -tiny)), np.maximum(upper, 0)),
        )


class Debiased:
    """Each column is fitted, without a penalty, beside its controls.

    Its answer does not depend on which others are asked for. One step from the base fit stands in for a fit
    of its own, unless the column is in the base or that step finds it promising.
    """

    def __init__(self, controls: Controls, sigma: float | None = None) -> None:
        self.controls, self.problem, self.likelihood = controls, controls.problem, controls.problem.likelihood
        self.sigma = sigma
        self._fits: dict[tuple[bytes, float | None], Tested | None] = {}

    @property
    def description(self) -> str:
        if self.controls.fixed:
            return "this fit on independent data"
        if self.controls.uses_all_columns:
            return f"the model with all {self.problem.n_penalized} candidates"
        return "a fit of each term beside the columns that predict the response and those that predict the term"

    def fit_for(self, tested: Indices, beyond_base: list[Indices] | None = None) -> Tested | None:
        """None if the controls leave no room for a fit."""
        columns, whole = self.controls.model_for(tested, beyond_base), self.controls.uses_all_columns
        searched = not whole and bool(self.problem.penalty_weights[tested].any())
        guard = None if self.controls.fixed else self.likelihood.guard(JACKKNIFE if searched else UNBIASED, searched)
        key = columns.tobytes(), guard
        if key in self._fits:
            return self._fits[key]
        estimate = self.likelihood.estimate(columns, reml=True, tests=True)
        if estimate is not None and self.sigma is not None:
            # Signals that the controls miss add to the noise.
            estimate = estimate.at_scale(self.sigma**2 if whole else max(self.sigma**2, estimate.scale))
        result = None if estimate is None else Tested(self.likelihood, estimate, guard)
        if whole:
            self._fits[key] = result
        return result

    def tests(self, columns: Indices) -> ColumnTests:
        values = np.tile([[np.nan], [np.nan], [np.inf], [1.0]], len(columns))
        exact, extra = np.ones(len(columns), dtype=bool), [columns[:0]] * len(columns)
        if not self.controls.uses_all_columns:
            extra, outside = self.controls.beyond_base(columns), ~np.isin(columns, self.controls.base.fit.columns)
            if outside.any():
                values[:, outside] = self._one_step(columns[outside], [extra[k] for k in np.flatnonzero(outside)])
            exact = ~outside | (values[3] < min(0.05, _REFITTED / self.problem.n_penalized))
        jobs = [(columns[k], extra[k]) for k in np.flatnonzero(exact)]
        if jobs:
            cells = 0 if self.controls.uses_all_columns else 20 * self.problem.sample.n_rows
            values[:, exact] = np.transpose(map_fits(lambda job: self._refitted(*job), jobs, len(jobs), cells))
        return ColumnTests(Wald(*values[:3]), np.nan_to_num(values[3], nan=1))

    def _refitted(self, column: int, extra: Indices) -> tuple[float, float, float, float]:
        stop_if_abandoned()
        alone, untestable = np.array([column]), (np.nan, np.nan, np.inf, 1.0)
        tested = self.fit_for(alone, [extra])
        if tested is None:
            return untestable
        estimate, contrast = tested.estimate, tested.positions(alone)
        others = np.setdiff1d(estimate.fit.columns, alone)
        is_intercept = column < self.problem.sample.intercept
        in_doubt = estimate.aliased.any() and not (self.controls.uses_all_columns or is_intercept)
        if in_doubt and self.likelihood.pool(others).span(others).rank == estimate.rank:
            return untestable
        wald = tested.each(contrast)
        value, error, df, pvalue = (each[0] for each in (wald.estimates, wald.standard_errors, wald.df, wald.pvalues))
        if not (is_intercept or contrast[0, estimate.aliased].any()) and self._distrusts_wald(estimate):
            df, pvalue = self._generalized_test(tested, others, alone, wald)
            if np.isfinite(error):
                value, error = self._corrected(tested, alone, error)
        return value if np.isfinite(error) else np.copysign(np.inf, value) if pvalue < 1 else np.nan, error, df, pvalue

    def _generalized_test(self, tested: Tested, others: Indices, alone: Indices, wald: Wald) -> tuple[float, float]:
        """The interval's degrees of freedom, and the p-value. The likelihood ratio allows for few levels itself."""
        assert isinstance(self.likelihood, Generalized)
        own = df = tested.variance_freedom(tested.positions(alone))[0]
        if self.problem.penalty_weights[alone[0]] > 0 and not self.controls.uses_all_columns:
            df = min(df, max(self.likelihood.information - tested.estimate.rank, 10))  # far tails need events
        pvalue = self._likelihood_test(tested.estimate, others, alone, df)
        if tested.guard is not None:
            pvalue = float(np.fmax(two_sided(wald.statistics[0], own), pvalue))
        return min(df, wald.df[0]), pvalue

    def _distrusts_wald(self, estimate: Estimate) -> bool:
        """In a GLM his test errs far out, and collapses near separation. It is then kept only for its sandwich."""
        many = (
            self.controls.uses_all_columns and self.problem.sample.n_rows * (len(estimate.fit.columns) - 1) ** 2 > 1e8
        )
        return isinstance(self.likelihood, Generalized) and not (self.controls.fixed or many or estimate.pooled)

    def _corrected(self, tested: Tested, alone: Indices, error: float) -> tuple[float, float]:
        """A GLM's estimate less its bias, and its standard error.

        For classes without random effects, any signal that is left out shrinks the estimate. So it is taken from a
        larger model, and half of the change joins its error.
        """
        likelihood, estimate = self.likelihood, tested.estimate
        assert isinstance(likelihood, Generalized)
        value = (tested.positions(alone) @ (estimate.fit.coefficients - likelihood.bias(estimate)))[0]
        if not likelihood.has_classes or likelihood.sample.random or self.controls.uses_all_columns:
            return value, error
        columns = np.union1d(
            estimate.fit.columns, np.setdiff1d(self.controls.likely_signals, self.controls.higher_terms(alone))
        )
        larger = likelihood.estimate(columns, tests=True) if len(columns) > len(estimate.fit.columns) else None
        if larger is None or not larger.fit.converged:
            return value, error
        other = Tested(likelihood, larger, tested.guard)
        wald = other.each(other.positions(alone))
        gap = wald.estimates[0] - (other.positions(alone) @ likelihood.bias(larger))[0] - value
        return (
            (value + gap, np.hypot(max(error, wald.standard_errors[0]), gap / 2))
            if np.isfinite(wald.standard_errors[0])
            else (value, error)
        )

    def _likelihood_test(self, estimate: Estimate, others: Indices, alone: Indices, df: float) -> float:
        """The larger p-value of the likelihood-ratio and score tests. Neither needs a finite estimate."""
        likelihood, sample = self.likelihood, self.problem.sample
        assert isinstance(likelihood, Generalized)
        null = likelihood.estimate(others, start=estimate.fit, reml=True)
        if null is None or not null.fit.converged:
            return 1.0
        ratio = likelihood.likelihood_ratio(null, estimate)
        design, residuals = likelihood.linearize(likelihood.pool(estimate.fit.columns).normalized, null.fit)
        inside = estimate.fit.columns != alone[0]
        rest = design[:, ~inside][:, 0]
        rest = rest - design[:, inside] @ np.linalg.lstsq(design[:, inside], rest, rcond=1e-9)[0]
        score = float((rest @ residuals) ** 2 * sample.weight_unit / (rest @ rest * null.scale + 1e-300))
        return float(two_sided(np.sqrt(min(ratio, score)), df))

    def _one_step(self, columns: Indices, extra: list[Indices]) -> Floats:
        """Estimates, standard errors, degrees of freedom and p-values in the base fit's linearization."""
        sample, base, matrix = self.problem.sample, self.controls.base, self.problem.sample.matrix()
        design, residuals = self.likelihood.linearize(matrix.take(base.fit.columns[~base.aliased]), base.fit)
        basis, results = np.linalg.qr(design)[0], np.empty((4, len(columns)))
        counts = np.array([len(each) for each in extra])
        add = None if sample.subjects is None else summing(sample.subjects)
        units = sample.nobs if add is None else add.shape[0]
        variance = (
            max(self.likelihood.working_variance(base.fit, base.scale), (self.sigma or 0) ** 2) / sample.weight_unit
        )

        def beside_base(chunk: Indices) -> tuple[Floats, Floats]:
            X = self.likelihood.linearize(matrix.take(chunk), base.fit)[0]
            return X - basis @ (basis.T @ X), np.sum(X**2, axis=0)

        for count in np.unique(counts):
            alike, step = np.flatnonzero(counts == count), max(1, _CELLS_AT_ONCE // (sample.n_rows * (count + 1)))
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
                scores = scores / np.sqrt(sample.repeats)[:, None] if add is None else add @ scores
                df = max(units - base.rank - count - 1, 1)
                spread = np.sqrt(np.maximum(variance, np.sum(scores**2, axis=0) * units / max(df, units / 2)))
                unit = np.where(np.isfinite(lengths), matrix.units[columns[positions]] / lengths, np.nan)
                df = max(df, units / 2)
                results[:, positions] = (
                    effects * unit,
                    spread * unit,
                    np.full(len(unit), df),
                    two_sided(effects / spread, df),
                )
        return results
