"""Tests of a refit that stay valid although the data chose its columns.

They are family-wise over all penalized columns, and term by term for unpenalized ones.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.engine import Fit, Sample
from hdstats.inference.debiased import ColumnTests, Debiased
from hdstats.inference.joint import JointTests
from hdstats.inference.wald import Wald, WaldTests


@dataclass(frozen=True)
class AdjustedTests:
    """Tests that each hold on their own, with the factors by which they pay for each other."""

    own: ColumnTests
    holm: Floats
    bonferroni: Floats

    @classmethod
    def times(cls, own: ColumnTests, multiplicity: float) -> "AdjustedTests":
        return cls(own, *np.full((2, len(own.pvalues)), multiplicity))

    @property
    def pvalues(self) -> Floats:
        return np.minimum(self.own.pvalues * self.holm, 1)

    def intervals(self, alpha: float) -> tuple[Floats, Floats]:
        """Bonferroni's; but where only Holm's procedure rejects, at the level at which it does."""
        only_holm = (self.pvalues < alpha) & (self.own.pvalues * self.bonferroni >= alpha)
        return self.own.intervals(alpha / np.where(only_holm, self.holm, self.bonferroni))


class SelectiveTests:
    """Holm's procedure, from tests of which each holds on its own."""

    def __init__(self, debiased: Debiased) -> None:
        self.debiased, self.in_family = debiased, debiased.problem.penalty_weights > 0
        if debiased.controls.uses_all_columns:
            full = debiased.fit_for(np.arange(len(self.in_family)))
            self.in_family &= full is None or ~full.estimate.aliased

    def adjusted(self, columns: Indices) -> AdjustedTests:
        """A member of the family that was not tested counts as having p-value 1."""
        known = columns
        if self.debiased.controls.uses_all_columns and self.in_family[columns].any():
            known = np.arange(len(self.in_family))
        tests, multiplicities = self.debiased.tests(known), np.ones(len(known))
        members = np.flatnonzero(self.in_family[known])
        order = members[np.argsort(tests.pvalues[members])]
        pvalues, steps = np.maximum(tests.pvalues[order], 1e-300), self.in_family.sum() - np.arange(len(order))
        multiplicities[order] = np.maximum.accumulate(pvalues * steps) / pvalues
        positions = np.searchsorted(known, columns)
        sizes = np.where(self.in_family[columns], self.in_family.sum(), 1.0)
        return AdjustedTests(tests.take(positions), multiplicities[positions], sizes)

    def contrast(self, columns: Indices, weights: Floats, adjusted: AdjustedTests) -> AdjustedTests:
        """The test of a contrast of columns whose own tests are `adjusted`.

        One among penalized columns was chosen after seeing the data. It errs by no more than the sum of its
        parts' errors, all of which Bonferroni's intervals bound at once.
        """
        used = np.flatnonzero(weights)
        columns, weights, parts = columns[used], weights[used], adjusted.own.take(used)
        if len(used) == 1 or self.in_family[columns].any():
            errors = np.abs(weights) @ parts.wald.standard_errors
            wald = Wald(*np.array([[weights @ parts.wald.estimates], [errors], [parts.wald.df.min()]]))
            if len(used) == 1:
                return AdjustedTests(ColumnTests(wald, parts.pvalues), adjusted.holm[used], adjusted.bonferroni[used])
            multiplicity = self.in_family.sum() + np.sum(~self.in_family[columns])
        else:
            tested, multiplicity = self.debiased.fit_for(columns), 1
            wald = Wald(*np.full((3, 1), np.nan))
            if tested is not None:
                wald = tested.each(weights[None] @ tested.positions(columns))
        return AdjustedTests.times(ColumnTests(wald, np.nan_to_num(wald.pvalues, nan=1)), multiplicity)

    def jointly(self, columns: Indices, hypothesis: Callable[[WaldTests], Floats]) -> tuple[float, int, float, float]:
        """F, its degrees of freedom and the p-value, not yet multiplied, of a term with these columns.

        `hypothesis` gives the contrasts that test it in the fit beside its controls.
        """
        if (tested := self.debiased.fit_for(columns)) is None:
            return np.nan, len(columns), np.nan, 1.0
        contrasts = hypothesis(tested)
        if len(columns) == 1 and np.count_nonzero(contrasts) <= 1:
            test = self.debiased.tests(columns)
            return float(test.wald.statistics[0] ** 2), 1, float(test.wald.df[0]), float(test.pvalues[0])
        is_plain = not contrasts[:, ~np.isin(tested.estimate.fit.columns, columns)].any()
        if self.debiased.problem.sample.width > 1 and is_plain:  # Wald's test collapses near separation
            return JointTests(self.debiased).of(columns)[1]
        return tested.jointly(contrasts)

    def without_candidates(self) -> ColumnTests:
        """The tests of the unpenalized columns in the model that has no others."""
        debiased, columns = self.debiased, self.debiased.problem.unpenalized
        tested = debiased.fit_of(columns, debiased.likelihood.tests.cov_type("CR2"))
        tested = tested and replace(tested, planned=True)
        values = np.reshape([debiased.test_in(tested, column) for column in columns], (-1, 4)).T
        return ColumnTests(Wald(*values[:3]), values[3])

    def correlations(self, fit: Fit) -> Floats:
        """Those of the estimates of a fit's columns. Each is a linear function of that fit's whitened errors."""
        likelihood = self.debiased.likelihood
        influences = np.full((likelihood.sample.n_rows * likelihood.sample.width, len(fit.columns)), np.nan)
        by_fit: dict[bytes, Floats] = {}
        for influence, column in zip(influences.T, fit.columns, strict=True):
            if (tested := self.debiased.fit_for(np.array([column]))) is not None:
                columns, sample = tested.estimate.fit.columns, tested.likelihood.sample
                key = columns.tobytes() + (b"" if sample.covariates is None else sample.covariates.tobytes())
                if key not in by_fit:
                    subspace = tested.likelihood.span(columns)
                    design = likelihood.tests.linearize(subspace.basis, fit)[0]
                    by_fit[key] = subspace.to_coefficients @ np.linalg.pinv(design)
                influence[:] = by_fit[key][np.searchsorted(columns, column)]
        influences /= np.maximum(np.linalg.norm(influences, axis=0), 1e-300)
        return influences.T @ influences


def refuse_reused_rows(training: Sample, columns: Indices, cohort: Sample) -> None:
    """Tests on a cohort that repeats training rows would pass for valid. Discrete rows repeat by chance."""
    old = np.column_stack([training.y, training.gather(columns)])
    new = np.column_stack([cohort.y, cohort.gather(np.arange(len(columns)))])
    old_rows, new_rows = (Counter(row.tobytes() for row in rows.astype(np.float32)) for rows in (old, new))
    shared = len(old_rows.keys() & new_rows.keys())
    # Rows repeat within a sample about as readily as between two independent ones.
    repeats = len(old) - len(old_rows)
    if old_rows == new_rows or shared > 5 + 4 * (repeats + 2) * len(new) / len(old):
        raise ValueError(
            f"data= must be an independent sample, but {shared} of its rows are among those that chose the "
            "columns. To test on the same data, call refit() without data=."
        )
