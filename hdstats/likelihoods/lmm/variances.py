"""A linear mixed model's likelihood as a function of all its variances."""

from functools import partial

import numpy as np

from hdstats._core import EffectsFactor
from hdstats._typing import Floats
from hdstats.engine import Estimate
from hdstats.engine.quasi_newton import Objective
from hdstats.likelihoods.lmm.crossed import CrossedProfile
from hdstats.likelihoods.lmm.likelihood import Mixed


def variance_objective(likelihood: Mixed, estimate: Estimate) -> tuple[Objective, Floats]:
    """The negative log-likelihood by the estimate's method, at the best coefficients; and where it is least.

    Its arguments are the core's theta, and the log of the error variance over the estimate's.
    """
    sample, fit, reml = likelihood.sample, estimate.fit, estimate.method == "reml"
    errors = likelihood.errors(sample.eta(fit)) * np.sqrt(sample.weight_unit / estimate.scale)
    columns = np.asfortranarray(np.column_stack([likelihood.span(fit.columns).basis, errors]))
    theta = fit.nuisance.theta * likelihood.theta_unit
    factor = EffectsFactor(likelihood.effects.blocking, theta, sample.weights)
    profile = CrossedProfile(likelihood, factor, sample.nobs - estimate.rank * reml, reml)
    return partial(profile.with_error_variance, columns), np.append(theta, 0)
