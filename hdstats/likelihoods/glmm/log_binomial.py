"""The binomial mixed model with the log link, whose coefficients are log risk ratios."""

from dataclasses import dataclass, replace

import numpy as np

from hdstats._core import EffectsFactor
from hdstats._core.laplace import Laplace
from hdstats._core.quadrature import Quadrature
from hdstats._typing import Floats
from hdstats.engine import Fit, Maximum, Method, Nuisance, Subspace
from hdstats.likelihoods.glmm.likelihood import GeneralizedMixed
from hdstats.likelihoods.glmm.objective import can_integrate, rule
from hdstats.likelihoods.glmm.tests import GLMMTests

# Laplace's standard errors are about 0.85 of the integral's where the highest fitted risk is just above this, and
# 0.75 where it reaches 1.
HIGH_RISK = 0.9
_LARGEST_ODDS, _POINTS = 3.0, 21


class LogBinomialTests(GLMMTests):
    @property
    def overdispersed_model(self) -> GeneralizedMixed | None:
        """That model needs Laplace's approximation. So tests keep to quadrature, and rest on the subjects' sandwich."""
        return None if self.likelihood.uses_quadrature else self.likelihood.overdispersed_model


@dataclass(frozen=True)
class LogBinomialMixed(GeneralizedMixed):
    """A row's risk is min(exp(eta), 1), for normal effects give it some chance of passing any limit.

    Fisher's information, the odds, is infinite at that cap. So near it only quadrature is accurate.
    """

    _boundary = None  # nothing constrains the coefficients

    @property
    def tests(self) -> LogBinomialTests:
        return LogBinomialTests(self)

    def n_high_risks(self, eta: Floats, nuisance: Nuisance) -> int:
        """The rows near the cap, given their predicted effects."""
        predictor = np.asarray(self.solved(eta, nuisance)[0].rows.predictor)
        return round(self.sample.freq_weights[predictor > np.log(HIGH_RISK)].sum())

    def is_too_near_cap(self, eta: Floats, nuisance: Nuisance) -> bool:
        """For Laplace's approximation, or for a given number of points: only a rule that has converged will do."""
        return not (self.uses_quadrature and self.points is None) and self.n_high_risks(eta, nuisance) > 0

    def scored(self, eta: Floats, nuisance: Nuisance) -> Laplace:
        laplace = self.laplace(nuisance, points=_POINTS if can_integrate(self.effects) else 1)
        if isinstance(laplace, Quadrature):
            laplace.set_rule(*rule(_POINTS))
        laplace.at(eta, nuisance.theta)
        return laplace

    def expected_information(self, laplace: Laplace, nuisance: Nuisance) -> tuple[EffectsFactor, Floats]:
        """With a limit on the odds, since a row's risk is never known well enough to put it at the cap."""
        risks = np.minimum(self.family.mean(np.array(laplace.rows.predictor)), _LARGEST_ODDS / (1 + _LARGEST_ODDS))
        information = self.row_weights * risks / (1 - risks)
        return EffectsFactor(self.effects.blocking, nuisance.theta, information), information

    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        """A final fit by any other rule than the default fails near the cap."""
        found = super().maximize(subspace, start, method, tests)
        eta = subspace.basis @ found.coordinates + self.shift
        if tests and self.is_too_near_cap(eta, found.nuisance):
            return replace(found, converged=False)
        return found
