"""The interfaces of a model, samples of rows, and paths. It sees arrays alone."""

from hdstats.engine.likelihood import Likelihood, Maximum
from hdstats.engine.path import solve_path
from hdstats.engine.problem import Problem
from hdstats.engine.records import Estimate, Fit, Likelihoods, Method, Nuisance, Uncertainty
from hdstats.engine.sample import Sample
from hdstats.engine.subspace import Subspace
from hdstats.engine.tests import Sandwiches, Tests

__all__ = [
    "Estimate",
    "Fit",
    "Likelihood",
    "Likelihoods",
    "Maximum",
    "Method",
    "Nuisance",
    "Problem",
    "Sample",
    "Sandwiches",
    "Subspace",
    "Tests",
    "Uncertainty",
    "solve_path",
]
