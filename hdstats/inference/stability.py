"""Stability selection (Meinshausen and Bühlmann 2010), on complementary halves of the subjects."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from hdstats._parallel import map_fits
from hdstats._typing import Floats, Indices
from hdstats.engine import Problem, solve_path
from hdstats.exceptions import warn_not_converged
from hdstats.tuning.folds import Units


def selection_frequencies(problem: Problem, size: int, n_resamples: int, seed: int) -> Floats:
    """The share of the halves in which each column is in the last model on the path of at most this size."""
    problem = replace(problem, likelihood=problem.likelihood.on(problem.sample.sharing_imputations()))
    units, rng = Units(problem.sample), np.random.default_rng(seed)

    def halves() -> Iterator[Floats]:
        for resample in range(n_resamples):
            if resample % 2 == 0:
                pair = units.deal(2, rng)
            yield pair(resample % 2)

    outcomes = map_fits(partial(_select, problem, size), halves(), n_resamples, problem.sample.X.cells, "resample")
    if failed := [str(number) for number, (_, sound) in enumerate(outcomes, start=1) if not sound]:
        warn_not_converged(f"The path of resample {', '.join(failed)} did not converge, and counts as far as it got.")
    chosen = np.concatenate([support for support, _ in outcomes])
    return np.bincount(chosen, minlength=problem.sample.n_columns) / n_resamples


def _select(problem: Problem, size: int, half: Floats) -> tuple[Indices, bool]:
    part, support = problem.on_part(half), problem.unpenalized[:0]
    if not part.likelihood.is_identified():
        return support, False
    fits = solve_path(part, largest=size).fits
    for fit in fits:
        if (fit.converged or fit.separated) and part.size(part.support(fit)) <= size:
            support = part.support(fit)
    return support, fits[-1].converged or fits[-1].separated
