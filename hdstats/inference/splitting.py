"""Multiple sample splitting (Meinshausen, Meier and Bühlmann 2009), by whole subjects."""

from dataclasses import replace
from functools import partial

import numpy as np

from hdstats._parallel import map_fits
from hdstats._typing import Floats, Indices
from hdstats.engine import Problem, Sample, solve_path
from hdstats.exceptions import warn_not_converged
from hdstats.inference.directions import SharedDirections
from hdstats.inference.wald import WaldTests, qvalues
from hdstats.penalties import Lasso
from hdstats.tuning.folds import Units

N_SPLITS = 50
_LOWEST_QUANTILE = 0.05


def split_pvalues(problem: Problem, seed: int) -> Floats:
    """Family-wise p-values of all columns, not capped at 1; infinite for those that were seldom tested.

    A split that failed rejects nothing.
    """
    problem = replace(problem, penalty=Lasso(), standardize=True, groups=None, margins=None)
    if (missing := problem.sample.missing) is not None:  # the splits themselves average over many draws
        sample = replace(problem.sample, missing=replace(missing, n_draws=3)).sharing_imputations()
        problem = replace(problem, likelihood=problem.likelihood.on(sample))
    units, rng = Units(problem.sample), np.random.default_rng(seed)
    halves = (units.deal(2, rng)(0) for _ in range(N_SPLITS))
    outcomes = map_fits(partial(_test_split, problem), halves, N_SPLITS, problem.sample.X.cells, "split")
    if failed := [str(number) for number, outcome in enumerate(outcomes, start=1) if outcome is None]:
        warn_not_converged(
            f"The refit of split {', '.join(failed)} of {N_SPLITS} did not converge, and counts as no evidence."
        )
    splits = [outcome for outcome in outcomes if outcome is not None]
    return aggregated(splits, N_SPLITS, _LOWEST_QUANTILE, problem.sample.n_columns)


def aggregated(splits: list[tuple[Indices, Floats]], count: int, lowest_quantile: float, n_columns: int) -> Floats:
    """One p-value for each column, from the columns tested and their p-values in some of `count` splits.

    A hypothesis is rejected at level alpha if, for some r, r of the B splits reject it at alpha r / (c B).
    c = 1 - log(lowest quantile) pays for the search over r.
    """
    tested = np.unique(np.concatenate([np.empty(0, dtype=np.intp), *(support for support, _ in splits)]))
    table, pvalues = np.full((count, len(tested)), np.inf), np.full(n_columns, np.inf)
    for row, (support, values) in zip(table, splits, strict=False):
        row[np.searchsorted(tested, support)] = np.where(np.isnan(values), np.inf, values)
    ranks = np.arange(int(np.ceil(lowest_quantile * count)), count + 1)
    levels = ranks / count / (1 - np.log(lowest_quantile))
    pvalues[tested] = (np.sort(table, axis=0)[ranks - 1] / levels[:, None]).min(axis=0)
    return pvalues


def split_qvalues(pvalues: Floats) -> Floats:
    """The p-values already carry the factor that Benjamini and Hochberg's procedure would apply."""
    return qvalues(pvalues / len(pvalues))


def _test_split(problem: Problem, selecting: Floats) -> tuple[Indices, Floats] | None:
    """Select as many columns as the other half can test: the tests hold if no real signal is left out."""
    first, second = problem.on_part(selecting), problem.on_part(problem.sample.freq_weights - selecting)
    likelihood, nothing = second.likelihood, (problem.unpenalized[:0], np.empty(0))
    if not (first.likelihood.is_identified() and likelihood.is_identified()):
        return nothing
    largest = min(likelihood.tests.screening_size(), first.largest_support, second.largest_support)
    supports = [first.support(fit) for fit in solve_path(first, largest=min(largest, first.n_penalized - 1)).fits]
    support = _last_testable(second.sample, [nothing[0], *(each for each in supports if len(each) <= largest)])
    estimate = likelihood.estimate(second.with_unpenalized(support), likelihood.best_method, tests=True)
    if estimate is None or likelihood.is_unbounded(estimate.fit) or support.size == 0:
        return nothing
    if not estimate.fit.converged:
        return None
    resemblance = SharedDirections(second, estimate.fit.nuisance).of(estimate.fit.columns)
    tested = WaldTests(likelihood, estimate, likelihood.tests.cov_type("CR2"), resemblance=resemblance)
    return support, tested.each(tested.positions(support)).pvalues * len(support)


def _last_testable(sample: Sample, supports: list[Indices]) -> Indices:
    """The last of a path's supports whose subject-level columns leave enough subjects to test with."""
    if (subjects := sample.covariance.subjects) is None:
        return supports[-1]
    union, m = np.unique(np.concatenate(supports)), subjects.max() + 1
    between = union[sample.subject_level(union)]
    return next(s for s in reversed(supports) if np.isin(s, between).sum() <= m / np.log(m + 2))
