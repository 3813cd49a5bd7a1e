"""Tests of selected columns that stay valid although the data chose them.

P-values and intervals are family-wise over all penalized columns, and term by term for unpenalized ones.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hdstats._typing import Floats, Indices, Mask
from hdstats.fitting.problem import Problem
from hdstats.fitting.records import Estimate
from hdstats.fitting.sample import Sample
from hdstats.inference.splitting import SplitTests, split_and_test
from hdstats.inference.wald import Wald


class SelectiveTests(Protocol):
    @property
    def description(self) -> str: ...

    def pvalues(self, columns: Indices) -> Floats: ...

    def intervals(self, columns: Indices, alpha: float) -> tuple[Floats, Floats]: ...


@dataclass(frozen=True)
class FamilyTests:
    """One fit whose columns were fixed before its data were seen. Holm's p-values, Bonferroni's intervals."""

    columns: Indices
    wald: Wald
    in_family: Mask
    description: str

    @classmethod
    def of(cls, estimate: Estimate, penalty_weights: Floats, description: str) -> "FamilyTests":
        columns = estimate.fit.columns
        return cls(columns, Wald.of(estimate), (penalty_weights[columns] > 0) & ~estimate.aliased, description)

    def pvalues(self, columns: Indices) -> Floats:
        pvalues = self.wald.pvalues
        order = np.flatnonzero(self.in_family)[np.argsort(pvalues[self.in_family])]  # NaN goes last
        pvalues[order] = np.minimum(np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1)), 1)
        return pvalues[np.searchsorted(self.columns, columns)]

    def intervals(self, columns: Indices, alpha: float) -> tuple[Floats, Floats]:
        positions = np.searchsorted(self.columns, columns)
        multiplicity = np.where(self.in_family[positions], self.in_family.sum(), 1)
        return self.wald.take(positions).intervals(alpha / multiplicity)


def selective_tests(problem: Problem, seed: int) -> FamilyTests | SplitTests:
    """The model with every column where the sample can carry it, else multiple sample splitting."""
    columns = np.arange(problem.sample.n_columns)
    if problem.likelihood.carries(columns):
        full = problem.likelihood.estimate(columns, reml=True, tests=True)
        if full is not None and full.fit.converged:
            description = f"the model with all {problem.n_penalized} candidates, with Holm's correction"
            return FamilyTests.of(full, problem.penalty_weights, description)
    return split_and_test(problem, seed)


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
