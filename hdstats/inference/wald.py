"""Tests and intervals from one ordinary fit."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.fitting.records import Estimate


@dataclass(frozen=True)
class Wald:
    """Estimates whose errors, over their standard errors, follow t (or, at infinite df, normal) laws."""

    estimates: Floats
    standard_errors: Floats
    df: Floats

    @classmethod
    def of(cls, estimate: Estimate, use_t: bool = True) -> "Wald":
        """A fit that failed, other than by separation, gives no tests."""
        uncertainty, fit = estimate.uncertainty, estimate.fit
        assert uncertainty is not None
        errors = uncertainty.standard_errors * (1 if fit.converged or fit.separated else np.nan)
        df = uncertainty.degrees_of_freedom if use_t else np.full(len(errors), np.inf)
        return cls(fit.coefficients, errors, df)

    def take(self, positions: Indices) -> "Wald":
        return Wald(self.estimates[positions], self.standard_errors[positions], self.df[positions])

    @property
    def statistics(self) -> Floats:
        return self.estimates / self.standard_errors

    @property
    def pvalues(self) -> Floats:
        return 2 * special.stdtr(self.df, -np.abs(self.statistics))

    def intervals(self, alpha: Floats | float) -> tuple[Floats, Floats]:
        margin = -special.stdtrit(self.df, alpha / 2) * self.standard_errors
        return self.estimates - margin, self.estimates + margin
