"""Estimates the negative binomial's dispersion, which a path holds fixed.

Re-estimated along the path, alpha would fall as columns enter. That raises every gradient, and the path
would leap from too few columns to far too many.
"""

from dataclasses import replace

import numpy as np

from hdstats.engine import Estimate, Problem, solve_path
from hdstats.likelihoods.glm.likelihood import Generalized
from hdstats.penalties import Lasso
from hdstats.tuning.criteria import EBIC
from hdstats.tuning.refits import CriterionInputs, RefitCache


def with_estimated_alpha(problem: Problem, from_all_columns: bool) -> Problem:
    """alpha by maximum likelihood, in the model that EBIC chooses on a pilot lasso path."""
    likelihood = problem.likelihood
    assert isinstance(likelihood, Generalized)

    def holding(source: Estimate | CriterionInputs | None) -> Problem:
        assert source is not None
        return replace(problem, likelihood=replace(likelihood, alpha=float(source.fit.nuisance.alpha)))

    if from_all_columns:
        return holding(likelihood.estimate(np.arange(problem.sample.n_columns)))
    pilot = replace(
        holding(likelihood.estimate(problem.unpenalized)), penalty=Lasso(), tol=1e-5, groups=None, margins=None
    )
    refits = RefitCache(pilot, solve_path(pilot, largest=EBIC().largest_support(pilot)).fits)
    best = int(np.argmin(EBIC().scores(refits)))
    return holding(refits.at(best))
