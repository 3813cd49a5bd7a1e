"""The numbers of marginal means and their contrasts. Every test is the result's own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices, Mask
from hdstats.formula.grid import ReferenceGrid
from hdstats.inference.linear_functions import LinearFunctions, Tested, combine, is_estimable
from hdstats.inference.multiplicity import adjust_family
from hdstats.results.coefficient_tests import interval_columns
from hdstats.results.fitted import FittedModel
from hdstats.results.labels import Labels
from hdstats.results.means_scale import Scale

_CHUNK = 500  # functions whose joint covariance is formed at once


@dataclass(frozen=True)
class ResultTests:
    """What an ordinary fit or a refit lends to its marginal means."""

    test: Callable[[LinearFunctions, float], Tested]
    cov_params: Callable[[], pd.DataFrame]
    table_notes: Callable[[Labels], list[str]]
    allow_for_selection: bool


@dataclass(frozen=True)
class Estimates:
    """On the link scale, offsets included. One that is not estimable is NaN throughout."""

    values: Floats
    standard_errors: Floats
    df: Floats
    pvalues: Floats
    lower: Floats
    upper: Floats
    is_estimable: Mask
    is_fixed: Mask  # no coefficient bears on it, as on a difference of slopes in a model without their interaction
    alpha: float

    def shown(self, scale: Scale) -> Floats:
        """The estimates, and their lower and upper limits, as three rows."""
        values, *ends = (scale.values(each, self.values) for each in (self.values, self.lower, self.upper))
        return np.array([values, np.minimum(*ends), np.maximum(*ends)])

    def frame(self, scale: Scale, index: pd.Index, *, with_tests: bool) -> pd.DataFrame:
        values, lower, upper = self.shown(scale)
        columns = {"estimate": values, "std err": self.standard_errors * scale.slopes(self.values), "df": self.df}
        if with_tests:
            columns |= {"t": self.values / self.standard_errors, "p-value": self.pvalues}
        return pd.DataFrame(columns | interval_columns(self.alpha, (lower, upper)), index)


@dataclass(frozen=True)
class CellEstimator:
    fitted: FittedModel
    grid: ReferenceGrid
    tests: ResultTests

    @cached_property
    def columns(self) -> Indices:
        """The fit's, and any unselected that read only variables asked about: to take those as 0 begs the question."""
        fitted = self.fitted.fit.columns
        absent = np.setdiff1d(np.arange(len(self.fitted.design.names)), fitted)
        return np.union1d(fitted, absent[self.grid.is_asked(absent)])

    @cached_property
    def candidates(self) -> list[str]:
        """The penalized terms that were asked about or averaged over, and so make some tests family-wise."""
        design = self.fitted.design
        moved = self.columns[(design.penalty_weights[self.columns] > 0) & ~self.grid.is_at_mean(self.columns)]
        return list(dict.fromkeys(design.terms[j] for j in moved))

    def cells(self, alpha: float) -> Estimates:
        identity = np.eye(self.grid.size(self.grid.variables + self.grid.by))
        return self._estimates(*self._functions(identity, are_means=self.grid.slope is None), alpha)

    def differences(self, pairs: Indices, alpha: float, adjust: str | None) -> Estimates:
        """`pairs` is families x contrasts x the two cells. A contrast without a test is no part of its family."""
        identity, cells = np.eye(self.grid.size(self.grid.variables + self.grid.by)), pairs.reshape(-1, 2)
        functions, estimable = self._functions(identity[cells[:, 0]] - identity[cells[:, 1]], are_means=False)
        own = self._estimates(functions, estimable, alpha)
        if adjust is None:
            return own
        pvalues, alphas, cov_params = own.pvalues.copy(), np.full(len(cells), np.nan), cache(self.tests.cov_params)

        def covariance(weights: Floats) -> Floats:
            used = weights.any(axis=0)  # another's covariances may be NaN
            names = [self.fitted.design.names[j] for j in self.columns[used]]
            return weights[:, used] @ cov_params().reindex(index=names, columns=names).to_numpy() @ weights[:, used].T

        for family in np.arange(len(cells)).reshape(pairs.shape[:2]):
            if (rows := family[np.isfinite(own.standard_errors[family])]).size:
                n_means, of_family = len(np.unique(cells[rows])), partial(covariance, functions.weights[rows])
                adjusted = adjust_family(adjust, pvalues[rows], own.df[rows], alpha, n_means, of_family)
                pvalues[rows], alphas[rows] = adjusted
        lower, upper = own.lower.copy(), own.upper.copy()
        for level in np.unique(alphas[np.isfinite(alphas)]):
            rows = alphas == level
            wider = self._estimates(functions.take(rows), estimable[rows], level)
            lower[rows], upper[rows] = wider.lower, wider.upper
        return replace(own, pvalues=pvalues, lower=lower, upper=upper)

    @cached_property
    def _aliased(self) -> Mask:
        return ~self.fitted.bound.likelihood.span(self.columns).kept

    def _functions(self, combinations: Floats, *, are_means: bool) -> tuple[LinearFunctions, Mask]:
        """With whether each is estimable. If so, the aliased columns' coefficients may be taken as 0."""
        columns, aliased = self.columns, self._aliased
        weights, estimable = combine(combinations, self.grid.weights(columns)), np.ones(len(combinations), dtype=bool)
        if aliased.any():
            estimable = is_estimable(weights, self.fitted.sample.gather(columns), aliased)
        weights[:, aliased] = 0
        functions = LinearFunctions(columns, weights, combinations, self.grid.weights, self.grid.is_at_mean, are_means)
        return functions, estimable

    def _estimates(self, functions: LinearFunctions, estimable: Mask, alpha: float) -> Estimates:
        is_fixed = estimable & ~functions.weights.any(axis=1)
        offsets = combine(functions.combinations, self._offsets[:, None])[:, 0]
        table, tested = np.full((6, len(estimable)), np.nan), np.flatnonzero(estimable & ~is_fixed)
        for start in range(0, len(tested), _CHUNK):
            rows = tested[start : start + _CHUNK]
            wald, pvalues, limits = self.tests.test(functions.take(rows), alpha)
            table[:, rows] = wald.estimates, wald.standard_errors, wald.df, pvalues, *limits
        values, errors, df, pvalues, lower, upper = table
        values[is_fixed] = 0
        if not functions.are_means and offsets.any():
            raise ValueError(
                "These differ by an offset, which no test of the coefficients covers. Compare or take slopes in "
                "variables that are not in the offset."
            )
        values, lower, upper = values + offsets, lower + offsets, upper + offsets
        return Estimates(values, errors, df, pvalues, lower, upper, estimable, is_fixed, alpha)

    @cached_property
    def _offsets(self) -> Floats:
        """A fit on ranks has taken them from the response."""
        offsets = self.grid.offsets()
        return offsets if self.fitted.predictor.quantiles is None else np.zeros(len(offsets))
