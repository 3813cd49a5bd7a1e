"""The tests of all features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from hdstats._typing import Floats
from hdstats.inference.sandwich import Sandwich
from hdstats.inference.wald import Wald, hotelling
from hdstats.marginal.estimates import Estimates


@dataclass(frozen=True)
class FeatureTests:
    """The blocks stay apart, so that no test copies the covariances of all features at once.

    Robust fits keep the df of their coefficients only. The `design`'s sandwich, on all rows, says how those of a
    contrast compare with them.
    """

    blocks: Sequence[Estimates]
    design: Sandwich | None

    def gathered(self, field: str) -> Floats:
        return np.concatenate([getattr(each, field) for each in self.blocks])

    @cached_property
    def reasons(self) -> dict[int, str]:
        starts = np.cumsum([0, *(len(each.df) for each in self.blocks[:-1])]).tolist()
        return {at + k: one for each, at in zip(self.blocks, starts, strict=True) for k, one in each.reasons.items()}

    def single(self, contrast: Floats) -> Wald:
        factors = self._cap_factors(contrast[None])
        estimates, errors, df = np.hstack([each.single(contrast, factors) for each in self.blocks])
        return Wald(estimates, errors, self._evened(df))

    def joint(self, contrasts: Floats) -> tuple[Floats, Floats, Floats]:
        """F, its denominator's df, and p."""
        rank, factors = len(contrasts), self._cap_factors(contrasts)
        statistics, df = np.hstack([each.joint(contrasts, factors) for each in self.blocks])
        statistics, df = (statistics, self._evened(df)) if self.design is None else hotelling(statistics, rank, df)
        pvalues = np.where(np.isinf(df), special.chdtrc(rank, rank * statistics), special.fdtrc(rank, df, statistics))
        return statistics, df, pvalues

    @cached_property
    def _design_df(self) -> Floats:
        assert self.design is not None
        return self.design.degrees_of_freedom(np.eye(self.design.basis.shape[1]))

    def _cap_factors(self, contrasts: Floats) -> Floats | float:
        return 1.0 if self.design is None else self.design.hotelling_df(contrasts) / self._design_df

    def _evened(self, df: Floats) -> Floats:
        """A fit whose random effects have a singular covariance takes it as known, so its df leap. They would give a
        comparison of a few subjects the df of all their rows. So a fit on the boundary keeps the others' df.
        """
        on_boundary, nobs = self.gathered("on_boundary") > 0, self.gathered("nobs")
        inside = np.isfinite(df) & ~on_boundary
        if not (inside.any() and on_boundary.any()):
            return df
        typical = np.median(df[inside] / nobs[inside]) * nobs
        return np.where(on_boundary, np.minimum(df, np.maximum(typical, 1)), df)
