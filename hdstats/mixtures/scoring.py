"""The criteria by which supports, local maxima and numbers of components are compared."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices
from hdstats.engine import Problem, Sample
from hdstats.mixtures.components import Components
from hdstats.mixtures.em import MAX_CYCLES, ML_TOLERANCE, Ordinary, Solution
from hdstats.mixtures.search import ROWS_PER_COLUMN
from hdstats.mixtures.surcharge import distinct_shares, surcharge_of
from hdstats.tuning import CRITERIA, LikelihoodCriterion

ROUGH_TOLERANCE = 1e-5  # for fits that are only compared


@dataclass(frozen=True)
class Score:
    """What a criterion needs of one mixture. A column counts once for each component, as a candidate too."""

    llf: float
    n_parameters: float
    size: float
    candidates: int
    nobs: int
    surcharge: float

    def value(self, criterion: LikelihoodCriterion) -> float:
        return criterion.complexity(self.nobs, max(self.candidates, 1), self.size, self.n_parameters) - 2 * self.llf

    def corrected(self, criterion: LikelihoodCriterion) -> float:
        """What mixtures are ranked by."""
        return self.value(criterion) + self.surcharge


@dataclass(frozen=True)
class Comparison:
    """The numbers of components that were tried: the scores of those that have a fit, and why the others have none."""

    scores: dict[int, Score]
    failures: dict[int, str]

    @property
    def best(self) -> int:
        """By BIC, extended for selected columns and corrected: a spare component could otherwise live on noise."""
        return min(self.scores, key=lambda count: self.scores[count].corrected(CRITERIA["ebic"]))

    def frame(self) -> pd.DataFrame:
        rows = {}
        for count, score in self.scores.items():
            criteria = {name: score.value(criterion) for name, criterion in CRITERIA.items()}
            rows[count] = {"llf": score.llf, "n_parameters": score.n_parameters, **criteria}
            rows[count]["surcharge"] = score.surcharge
        tried = pd.Index(sorted([*self.scores, *self.failures]), name="n_components")
        return pd.DataFrame.from_dict(rows, orient="index").reindex(tried)


@dataclass(frozen=True)
class Refit:
    """A maximum of the likelihood on given supports."""

    model: Ordinary
    solution: Solution
    score: Score


def supports(problem: Problem, components: Components) -> list[Indices]:
    return [own[problem.penalty_weights[own] > 0] for own in components.nonzero()]


def has_too_few_rows(problem: Problem, components: Components) -> bool:
    """Whether a component has too few rows for its likelihood to say anything of its selected columns."""
    rows = components.proportions * problem.sample.nobs - len(problem.unpenalized)
    return any(
        len(support) > room / (ROWS_PER_COLUMN if problem.n_penalized > room else 2)
        for support, room in zip(supports(problem, components), rows, strict=True)
    )


class Scorer:
    """Scores mixtures of one sample, whose columns may be a part of the problem's."""

    def __init__(self, problem: Problem, sample: Sample) -> None:
        self.problem, self.sample, self.shares = problem, sample, distinct_shares(sample)

    def __call__(self, chosen: Components, fit: Solution, ranks: Floats) -> Score:
        """`chosen` has the supports, and `ranks` counts the coefficients of each component of their `fit`."""
        problem, sample, count = self.problem, self.sample, len(chosen)
        size = sum(map(problem.size, supports(problem, chosen)))
        extra = surcharge_of(fit.components, ranks, sample, self.shares)
        n_parameters = ranks.sum().item() + 2 * count - 1
        return Score(fit.llf, n_parameters, size, count * problem.n_candidates, sample.nobs, extra)

    def refit(self, start: Components, tolerance: float = ML_TOLERANCE, cycles: int = MAX_CYCLES) -> Refit:
        """The unpenalized fit of each component's support, on the problem's own sample."""
        problem = self.problem
        model = Ordinary(problem.likelihood, list(map(problem.with_unpenalized, supports(problem, start))))
        solution = model.fit(start, tolerance, cycles)
        return Refit(model, solution, self(start, solution, model.ranks))

    def eligible_score(self, refit: Refit) -> Score:
        """A refit with too few rows in a component cannot win."""
        too_few = has_too_few_rows(self.problem, refit.solution.components)
        return replace(refit.score, llf=-np.inf) if too_few else refit.score
