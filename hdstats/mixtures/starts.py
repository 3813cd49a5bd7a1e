"""The starts of EM on one set of rows: the search's finalists, refitted and ranked."""

from collections.abc import Callable
from contextlib import suppress

from hdstats.engine import Problem
from hdstats.mixtures.components import CollapseError, Components
from hdstats.mixtures.em import Solution
from hdstats.mixtures.scoring import ROUGH_TOLERANCE, Refit, Scorer, has_too_few_rows
from hdstats.mixtures.search import Search
from hdstats.tuning import EBIC

_FINALISTS, _CYCLES = 6, 60


class Starts:
    """Each number of components is searched for at most once."""

    def __init__(self, problem: Problem, n_starts: int, seed: int) -> None:
        self.problem, self.n_starts, self.seed = problem, n_starts, seed
        self.search, self.scorer = Search(problem, seed), Scorer(problem, problem.sample)
        self._found: dict[int, tuple[list[Refit], list[CollapseError]]] = {}

    def __call__(self, n_components: int) -> list[Components]:
        return [refit.solution.components for refit in self.refits(n_components)]

    def refits(self, n_components: int) -> list[Refit]:
        """Those that do not collapse, in the order of their corrected EBIC."""
        if n_components not in self._found:
            refits, failures = [], []
            for start in self.search.starts(n_components, self.n_starts, _FINALISTS):
                try:
                    refits.append(self.scorer.refit(start, ROUGH_TOLERANCE, _CYCLES))
                except CollapseError as error:
                    failures.append(error)
            self._found[n_components] = sorted(refits, key=self._rank), failures
        refits, failures = self._found[n_components]
        if not refits:
            raise failures[0]
        return refits

    def _rank(self, refit: Refit) -> tuple[bool, float]:
        return has_too_few_rows(self.problem, refit.solution.components), refit.score.corrected(EBIC())


def first_without_collapse(fit: Callable[[Components], Solution], starts: list[Components]) -> Solution:
    """The fit from the first start that does not collapse."""
    for start in starts[:-1]:
        with suppress(CollapseError):
            return fit(start)
    return fit(starts[-1])
