"""Rubin's rules."""

from dataclasses import dataclass, replace

import numpy as np

from hdstats._typing import Floats
from hdstats.engine.records import Estimate, Uncertainty


@dataclass(frozen=True, kw_only=True)
class Pooled(Uncertainty):
    """The mean covariance within imputations, plus `between`: theirs, times 1 + 1/m."""

    typical: Uncertainty
    between: Floats
    imputations: int

    def degrees_of_freedom(self, contrasts: Floats) -> Floats:
        """Barnard and Rubin's (1999)."""
        total, between = (np.sum(contrasts @ each * contrasts, axis=1) for each in (self.covariance, self.between))
        lost, complete = between / np.where(total > 0, total, np.nan), self.typical.degrees_of_freedom(contrasts)
        observed = (1 - 2 / (complete + 3)) * complete * (1 - lost)
        with np.errstate(divide="ignore"):
            return 1 / (lost**2 / (self.imputations - 1) + 1 / observed)


def pooled(single: Estimate, estimates: list[Estimate | None]) -> Estimate:
    """Likelihoods stay those of the `single` imputation, which the criteria score."""
    sound = [each for each in estimates if each is not None and each.fit.converged]
    if len(sound) < len(estimates):
        separated = any(each is not None and each.fit.separated for each in estimates)
        return replace(single, fit=replace(single.fit, converged=False, separated=separated))
    coefficients, m = np.array([each.fit.coefficients for each in sound]), len(sound)
    within = np.mean([each.uncertainty.covariance for each in sound if each.uncertainty], axis=0)
    between = np.atleast_2d(np.cov(coefficients, rowvar=False)) * (1 + 1 / m)
    # Variance parameters have no meaningful mean, for their signs are arbitrary.
    typical = sorted(sound, key=lambda each: each.likelihoods.llf)[m // 2]
    assert typical.uncertainty is not None
    own = typical.uncertainty
    uncertainty = Pooled(within + between, own.df, shortfall=own.shortfall, typical=own, between=between, imputations=m)
    fit = replace(single.fit, coefficients=coefficients.mean(axis=0), nuisance=typical.fit.nuisance)
    return replace(single, fit=fit, scale=typical.scale, uncertainty=uncertainty, pooled=m)
