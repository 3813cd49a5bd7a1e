"""Tests of a refit that stay valid although the data chose its columns.

They are family-wise over all penalized columns, and term by term for unpenalized ones.
"""

from collections import Counter

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.fitting.sample import Sample
from hdstats.inference.debiased import ColumnTests, Debiased
from hdstats.inference.wald import Wald


class SelectiveTests:
    """Holm's p-values and Bonferroni's intervals, from tests of which each holds on its own."""

    def __init__(self, debiased: Debiased) -> None:
        self.debiased, self.in_family = debiased, debiased.problem.penalty_weights > 0
        if debiased.controls.uses_all_columns:
            full = debiased.fit_for(np.arange(len(self.in_family)))
            self.in_family &= full is None or ~full.estimate.aliased

    def _separately(self, columns: Indices) -> tuple[Indices, ColumnTests]:
        """The tests of these sorted columns, and of all others if they share one fit."""
        if self.debiased.controls.uses_all_columns and self.in_family[columns].any():
            columns = np.arange(len(self.in_family))
        return columns, self.debiased.tests(columns)

    def adjusted(self, columns: Indices) -> ColumnTests:
        """A member of the family that was not tested counts as having p-value 1."""
        known, tests = self._separately(columns)
        pvalues, members = tests.pvalues.copy(), np.flatnonzero(self.in_family[known])
        order = members[np.argsort(pvalues[members])]
        steps = self.in_family.sum() - np.arange(len(order))
        pvalues[order] = np.minimum(np.maximum.accumulate(pvalues[order] * steps), 1)
        positions = np.searchsorted(known, columns)
        return ColumnTests(tests.wald.take(positions), pvalues[positions])

    def multiplicities(self, columns: Indices) -> Floats:
        return np.where(self.in_family[columns], self.in_family.sum(), 1.0)

    def contrast(self, columns: Indices, weights: Floats) -> tuple[Wald, float]:
        """A contrast's test, and by how much to multiply its p-value.

        One among penalized columns was chosen after seeing the data. It errs by no more than the sum of its
        parts' errors, all of which Bonferroni's intervals bound at once.
        """
        columns, weights = columns[weights != 0], weights[weights != 0]
        if self.in_family[columns].any():
            known, tests = self._separately(columns)
            parts = tests.wald.take(np.searchsorted(known, columns))
            total = [weights @ parts.estimates], [np.abs(weights) @ parts.standard_errors], [parts.df.min()]
            return Wald(*np.array(total)), float(self.in_family.sum() + np.sum(~self.in_family[columns]))
        if (tested := self.debiased.fit_for(columns)) is None:
            return Wald(*np.full((3, 1), np.nan)), 1.0
        return tested.each(weights[None] @ tested.positions(columns)), 1.0

    def jointly(self, columns: Indices) -> float:
        """The p-value, not yet multiplied, that these columns' coefficients are all 0."""
        if len(columns) == 1:
            return float(self.debiased.tests(columns).pvalues[0])
        tested = self.debiased.fit_for(columns)
        return 1.0 if tested is None else tested.jointly(tested.positions(columns))[-1]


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
