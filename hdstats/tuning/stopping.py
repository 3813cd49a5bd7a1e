"""When a long path on a tall design has passed the model that a criterion will choose."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from hdstats.engine import Fit, Problem
from hdstats.tuning.refits import CriterionInputs, RefitCache

_FIRST_CHECK = 100  # selected columns. A shorter path costs less than the check


class Stopping:
    """Looks at the path whenever its size has doubled. `value` is the criterion, which charges `cost` for a column."""

    def __init__(self, problem: Problem, value: Callable[[CriterionInputs], float], cost: float) -> None:
        self._problem, self._value, self._cost = problem, value, cost
        self._columns, n = np.arange(problem.sample.n_columns), max(problem.sample.n_units, 3)
        self._is_exact = problem.likelihood.tests.can_fit_full_model(self._columns)
        self._next = max(_FIRST_CHECK, 0 if self._is_exact else n / math.log(n))

    def is_decided(self, fits: list[Fit]) -> bool:
        size = self._problem.size(self._problem.support(fits[-1]))
        if size < self._next:
            return False
        self._next, refits = 2 * size, RefitCache(self._problem, tuple(fits))
        return self._cannot_win(refits) if self._is_exact else self._adds_noise(refits, size)

    @cached_property
    def _full(self) -> CriterionInputs | None:
        problem = self._problem
        estimate = problem.likelihood.estimate(self._columns)
        if estimate is None or not estimate.fit.converged:
            return None
        return CriterionInputs.of(estimate, problem.n_candidates, problem.n_candidates)

    def _cannot_win(self, refits: RefitCache) -> bool:
        """No model fits better than the one with all columns, so one of this size scores no better than that would."""
        if self._full is None:
            return False
        *earlier, last = refits.criterion_inputs(range(len(refits.fits)))
        bound = replace(last, likelihoods=self._full.likelihoods)
        return not last.n_units and self._value(bound) > min(map(self._value, earlier), default=np.inf)

    def _adds_noise(self, refits: RefitCache, size: int) -> bool:
        """Whether the later half of the columns gained less than they cost, and no more than noise would.

        Of p columns without an effect, the k-th best gains less than 2 log(p / k).
        """
        sizes = np.array(list(map(self._problem.size, refits.supports)))
        half = np.flatnonzero(sizes <= size / 2).max(initial=0)
        before, after = refits.of_supports([refits.supports[half], refits.supports[-1]], refits.fits[half])
        noise = 2 * math.log(self._problem.n_candidates / max(before.size, 1))
        return 0 <= 2 * (after.llf_by_unit - before.llf_by_unit) < (size - before.size) * min(noise, self._cost)
