"""Multiple sample splitting (Meinshausen, Meier and Bühlmann 2009), by whole subjects."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from hdstats._parallel import map_fits
from hdstats._typing import Floats, Indices
from hdstats.exceptions import warn_not_converged
from hdstats.fitting.path import trace_path
from hdstats.fitting.problem import Problem
from hdstats.inference.wald import Wald
from hdstats.tuning.folds import Units

N_SPLITS = 50
_LOWEST_QUANTILE = 0.05


@dataclass(frozen=True)
class Split:
    """Tests on one half of the columns that the other half chose."""

    columns: Indices
    wald: Wald
    multiplicity: Floats


@dataclass(frozen=True)
class SplitTests:
    """A hypothesis is rejected at level alpha if, for some r, r of the B splits reject it at alpha r / (c B).

    c = 1 - log(lowest quantile) pays for the search over r. A split that failed rejects nothing.
    """

    splits: tuple[Split | None, ...]

    @property
    def description(self) -> str:
        failed = sum(split is None for split in self.splits)
        text = f"{len(self.splits)} random splits, selecting on one half and testing on the other"
        return text + (f" ({failed} gave no test, which counts as no evidence)" if failed else "")

    def _levels(self) -> tuple[Indices, Floats]:
        count = len(self.splits)
        ranks = np.arange(int(np.ceil(_LOWEST_QUANTILE * count)), count + 1)
        return ranks, ranks / count / (1 - np.log(_LOWEST_QUANTILE))

    def _stack(self, columns: Indices) -> tuple[Wald, Floats]:
        """Splits x columns, with NaN where a split did not test a column."""
        stacked = np.full((4, len(self.splits), len(columns)), np.nan)
        for row, split in enumerate(self.splits):
            if split is not None:
                _, ours, theirs = np.intersect1d(columns, split.columns, return_indices=True)
                wald = split.wald
                for layer, values in enumerate((wald.estimates, wald.standard_errors, wald.df, split.multiplicity)):
                    stacked[layer, row, ours] = values[theirs]
        return Wald(*stacked[:3]), stacked[3]

    def pvalues(self, columns: Indices) -> Floats:
        wald, multiplicity = self._stack(columns)
        ranks, levels = self._levels()
        ordered = np.sort(np.nan_to_num(wald.pvalues * multiplicity, nan=1), axis=0)
        return np.minimum((ordered[ranks - 1] / levels[:, None]).min(axis=0), 1)

    def intervals(self, columns: Indices, alpha: float) -> tuple[Floats, Floats]:
        wald, multiplicity = self._stack(columns)
        lower, upper = np.full(len(columns), -np.inf), np.full(len(columns), np.inf)
        for rank, level in zip(*self._levels(), strict=True):
            lows, highs = wald.intervals(alpha * level / multiplicity)
            lower = np.fmax(lower, -np.sort(-lows, axis=0)[rank - 1])
            upper = np.fmin(upper, np.sort(highs, axis=0)[rank - 1])
        return np.minimum(lower, upper), np.maximum(lower, upper)


def split_and_test(problem: Problem, seed: int) -> SplitTests:
    units, rng = Units(problem.likelihood), np.random.default_rng(seed)
    halves = [units.deal(2, rng)(0) for _ in range(N_SPLITS)]
    outcomes = map_fits(partial(_test_split, problem), halves, N_SPLITS, problem.sample.X.size)
    if failed := [str(number) for number, (_, converged) in enumerate(outcomes, start=1) if not converged]:
        warn_not_converged(
            f"The refit of split {', '.join(failed)} of {N_SPLITS} did not converge, and counts as no evidence."
        )
    return SplitTests(tuple(split for split, _ in outcomes))


def _test_split(problem: Problem, selecting: Floats) -> tuple[Split | None, bool]:
    """Select as many columns as the other half can test: the tests hold if no real signal is left out."""
    first, second = problem.on_part(selecting), problem.on_part(problem.sample.repeats - selecting)
    if not (first.likelihood.is_identified() and second.likelihood.is_identified()):
        return None, True
    largest = min(second.likelihood.screening_size(), first.largest_support, second.largest_support)
    supports = [first.support(fit) for fit in trace_path(first, largest=largest).fits]
    support = second.likelihood.last_testable([s for s in supports if len(s) <= largest])
    estimate = second.likelihood.estimate(second.with_unpenalized(support), reml=True, tests=True)
    if estimate is None or not (estimate.fit.converged or estimate.fit.separated):
        return None, estimate is None
    columns = estimate.fit.columns
    multiplicity = np.where(problem.penalty_weights[columns] > 0, len(support), 1.0)
    return Split(columns, Wald.of(estimate), multiplicity), True
