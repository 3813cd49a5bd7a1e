"""Estimates the errors' scale for a robust loss, before its path."""

from dataclasses import replace

import numpy as np

from hdstats.fitting.m_estimation import MEstimation
from hdstats.fitting.path import trace_path
from hdstats.fitting.problem import Problem
from hdstats.fitting.robust import Robust
from hdstats.losses import Tukey
from hdstats.penalties import SCAD
from hdstats.tuning.candidates import Candidates
from hdstats.tuning.criteria import EBIC


def with_yardstick(problem: Problem) -> Problem:
    """From the loss's ordinary fit of the columns that EBIC chooses on a pilot path: SCAD with the biweight."""
    likelihood = problem.likelihood
    assert isinstance(likelihood, Robust)
    pilot = Problem(MEstimation(problem.sample, None, Tukey()), SCAD(), problem.penalty_weights, True, 1e-3)
    candidates = Candidates(pilot, trace_path(pilot, largest=pilot.largest_support).fits)
    support = candidates.supports[int(np.argmin(EBIC().scores(candidates)))]
    estimate = likelihood.estimate(problem.with_unpenalized(support))
    assert estimate is not None
    return replace(problem, likelihood=replace(likelihood, yardstick=likelihood.measured_by(estimate.fit)))
