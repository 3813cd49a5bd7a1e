"""The fits of a path, with the likelihoods that criteria compare."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hdstats._parallel import stop_if_abandoned
from hdstats._progress import counted
from hdstats._typing import Floats, Indices
from hdstats.covariance.grouping import is_constant_within
from hdstats.engine import ColumnPool, DegreesOfFreedom, Estimate, Fit, Likelihoods, Problem


@dataclass(frozen=True)
class CriterionInputs:
    """What a criterion needs of one model."""

    fit: Fit
    likelihoods: Likelihoods
    scale: float
    df: float  # coefficients
    size: float  # selected columns or groups
    n_candidates: int  # and how many there were to select from
    n_units: int | None = None  # the clusters, if each counts as one observation
    within_llf: float = 0.0  # then that of the model without the selected columns that are constant in them
    unit_share: float = 1.0  # and the clusters' number over that of the outcomes

    @classmethod
    def of(cls, estimate: Estimate, size: int, n_candidates: int) -> "CriterionInputs":
        return cls(estimate.fit, estimate.likelihoods, estimate.scale, estimate.rank, size, n_candidates)

    @property
    def llf_by_unit(self) -> float:
        """Columns that are constant in clusters gain from each of a cluster's outcomes, which at worst are one."""
        llf = self.likelihoods.criterion_llf
        return self.within_llf + (llf - self.within_llf) * self.unit_share if self.n_units else llf

    def n_counted(self, nobs: int) -> float:
        """A criterion's n."""
        events = self.likelihoods.n_events
        return (self.n_units or nobs) if events is None else max(events * self.unit_share, 1)


class RefitCache:
    """Each distinct support is refitted once, and only if it is asked for."""

    def __init__(
        self,
        problem: Problem,
        fits: tuple[Fit, ...],
        on_default_grid: bool = False,
        known: Iterable[CriterionInputs] = (),
    ) -> None:
        """`known` are refits that were made elsewhere."""
        self.problem, self.fits, self.on_default_grid = problem, fits, on_default_grid
        self.df = DegreesOfFreedom(problem)
        self.corrected_gains: dict[bytes, tuple[Floats, Floats]] = {}  # by support, what confirmation has found
        self._refits = {problem.support(each.fit).tobytes(): each for each in known}
        self._within_llfs: dict[bytes, float] = {}

    @cached_property
    def supports(self) -> list[Indices]:
        return [self.problem.support(fit) for fit in self.fits]

    @cached_property
    def n_eligible(self) -> int:
        """A criterion may choose among the fits before the first that is too large."""
        too_large = list(map(self.problem.is_too_large, self.supports))
        return too_large.index(True) if any(too_large) and self.problem.penalty.selects else len(self.fits)

    def criterion_inputs(self, positions: range, refit: bool = True) -> list[CriterionInputs]:
        """A penalty that does not select leaves nothing to refit: its own fits are scored."""
        if not (refit and self.problem.penalty.selects):
            return [self.of_penalized(self.fits[position]) for position in positions]
        keys = [self.supports[position].tobytes() for position in positions]
        missing = {key: position for key, position in zip(keys, positions, strict=True) if key not in self._refits}
        if missing:
            union = np.unique(np.concatenate([self.supports[position] for position in missing.values()]))
            pool = self.problem.likelihood.pool(self.problem.with_unpenalized(union))
            for key, position in counted(missing.items(), "refit", len(missing)):
                self._refits[key] = self._of_refit(self.fits[position], self.supports[position], pool)
        return [self._refits[key] for key in keys]

    def at(self, position: int) -> CriterionInputs:
        return self.criterion_inputs(range(position, position + 1))[0]

    @cached_property
    def null(self) -> CriterionInputs:
        """The model without candidates."""
        return self.of_supports([self.problem.unpenalized[:0]], self.fits[0])[0]

    def of_supports(self, supports: list[Indices], start: Fit) -> list[CriterionInputs]:
        """Those of any supports, on the path or not."""
        if missing := [support for support in supports if support.tobytes() not in self._refits]:
            pool = self.problem.likelihood.pool(self.problem.with_unpenalized(np.unique(np.concatenate(missing))))
            self._refits |= {support.tobytes(): self._of_refit(start, support, pool) for support in missing}
        return [self._refits[support.tobytes()] for support in supports]

    def of_penalized(self, fit: Fit) -> CriterionInputs:
        problem = self.problem
        df = self.df.of(fit)
        likelihoods, scale = problem.likelihood.evaluate(problem.sample.eta(fit), fit.nuisance, df)
        size = problem.size(problem.support(fit)) if problem.penalty.selects else max(df - len(problem.unpenalized), 0)
        return self._by_unit(CriterionInputs(fit, likelihoods, scale, df, size, problem.n_candidates), fit.columns[:0])

    def _of_refit(self, fit: Fit, support: Indices, pool: ColumnPool) -> CriterionInputs:
        stop_if_abandoned()
        columns = self.problem.with_unpenalized(support)
        counts = self.problem.size(support), self.problem.n_candidates
        estimate = self.problem.likelihood.estimate(columns, pool=pool, start=fit)
        if estimate is None or not np.isfinite(estimate.likelihoods.criterion_llf):
            return CriterionInputs(fit, Likelihoods(-np.inf, -np.inf, 0), np.nan, len(columns), *counts)
        return self._by_unit(CriterionInputs.of(estimate, *counts), support)

    def _by_unit(self, inputs: CriterionInputs, support: Indices) -> CriterionInputs:
        sample = self.problem.sample
        if sample.clusters is None or sample.n_units == sample.nobs:
            return inputs
        varying = support[~is_constant_within(sample.clusters, sample.gather(support))]
        if (key := varying.tobytes()) not in self._within_llfs:
            estimate = self.problem.likelihood.estimate(self.problem.with_unpenalized(varying))
            self._within_llfs[key] = (estimate or inputs).likelihoods.criterion_llf
        share = sample.response.unit_share(sample.clusters, sample.freq_weights)
        return replace(inputs, n_units=sample.n_units, within_llf=self._within_llfs[key], unit_share=share)
