"""What every tuning rule offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices
from hdstats.engine import Problem, SolutionPath, solve_path
from hdstats.tuning.refits import RefitCache


@dataclass(frozen=True)
class Choice:
    """A rule's verdict on a path. Lower scores are better; one that may not win is infinite."""

    position: int
    rule: str
    scores: Floats | None = None
    standard_errors: Floats | None = None
    notes: tuple[str, ...] = ()
    clusters: Indices | None = None  # the subjects that the user named
    refits: RefitCache | None = None  # those that `position` is in, if the rule solved its own


class Rule(ABC):
    """Base of the rules that choose lambda."""

    needs_path = True

    def largest_support(self, problem: Problem) -> float:
        """The path may stop once it has selected more columns than this."""
        return np.inf

    def path(self, problem: Problem) -> SolutionPath:
        """As much of the default path as the rule needs."""
        return solve_path(problem, largest=self.largest_support(problem))

    @abstractmethod
    def choose(self, refits: RefitCache, seed: int, index: pd.Index) -> Choice:
        """Pick one of the candidates. `index` labels their rows."""


def last_minimum(scores: Floats) -> int:
    """Of tied lambdas, the smallest shrinks least."""
    return len(scores) - 1 - int(np.argmin(scores[::-1]))


def best_position(refits: RefitCache, scores: Floats) -> int:
    """The smallest lambda with the best score, among the fits that converged or that separate the outcomes.

    Any other is taken only over an empty model: it would be wrong to report that nothing matters.
    """
    if not np.isfinite(scores).any():
        return 0
    trusted = np.where([fit.converged or fit.separated for fit in refits.fits], scores, np.inf)
    position = last_minimum(trusted)
    return position if np.isfinite(trusted[position]) and len(refits.supports[position]) else last_minimum(scores)
