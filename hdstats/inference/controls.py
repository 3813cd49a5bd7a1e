"""Chooses the columns that a test adjusts for, whatever penalty and lambda the user fitted."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hdstats._typing import Indices
from hdstats.fitting.path import trace_path
from hdstats.fitting.problem import Problem
from hdstats.fitting.records import Estimate
from hdstats.inference.neighbours import Neighbours
from hdstats.penalties import SCAD, GroupSCAD
from hdstats.tuning import EBIC
from hdstats.tuning.candidates import Candidates


@dataclass(frozen=True)
class Controls:
    """Double selection (Belloni, Chernozhukov and Hansen 2014): a test holds if its controls explain either
    the response or the column tested. Where the sample can carry them, they are all the columns.

    `lower_terms` pairs, as two rows, each interaction with its lower terms. An interaction changes what
    they mean, so it is a control for them only if the response calls for it.
    """

    problem: Problem
    lower_terms: Indices
    fixed: bool = False  # the columns were chosen on other data

    @cached_property
    def uses_all_columns(self) -> bool:
        likelihood, columns = self.problem.likelihood, np.arange(self.problem.sample.n_columns)
        if self.fixed or self.problem.n_penalized == 0:
            return True
        full = likelihood.estimate(columns) if likelihood.carries(columns) else None
        return full is not None and full.fit.converged and not likelihood.diverging(columns).size

    @cached_property
    def base(self) -> Estimate:
        """The refit that EBIC chooses on a SCAD path, among those with finite estimates."""
        penalty = SCAD() if self.problem.groups is None else GroupSCAD()
        problem = replace(self.problem, penalty=penalty, standardize=True, tol=1e-5)
        sample, likelihood = problem.sample, problem.likelihood
        candidates = Candidates(problem, trace_path(problem, largest=problem.largest_support).fits)
        scores = EBIC().scores(candidates)
        if sample.clusters is not None and sample.grouping is None:  # at worst, a cluster is one observation
            models = candidates.evidence(range(candidates.n_eligible))
            surplus = 1 - (sample.clusters.max() + 1) / sample.nobs
            scores[: len(models)] += [2 * surplus * max(model.likelihoods.criterion_llf, -1e300) for model in models]
        supports = {candidates.supports[k].tobytes(): candidates.supports[k] for k in np.argsort(scores, kind="stable")}
        empty = likelihood.estimate(problem.unpenalized, reml=True, tests=True)
        assert empty is not None
        for support in supports.values():
            if support.size == 0 or empty.fit.separated:
                break
            estimate = likelihood.estimate(problem.with_unpenalized(support), reml=True, tests=True)
            if estimate is not None and estimate.fit.converged:
                return estimate
        return empty

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.problem, self.base.fit.nuisance, self.lower_terms)

    def beyond_base(self, columns: Indices) -> list[Indices]:
        """For each column, its neighbours and lower terms."""
        return [
            np.union1d(found, self.lower_terms[1, self.lower_terms[0] == column]) if self.lower_terms.size else found
            for column, found in zip(columns, self.neighbours.of(columns), strict=True)
        ]

    def model_for(self, tested: Indices, beyond_base: list[Indices] | None = None) -> Indices:
        """The columns of the fit that tests these."""
        if not self.uses_all_columns:
            extra = self.beyond_base(tested) if beyond_base is None else beyond_base
            return np.unique(np.concatenate([self.base.fit.columns, tested, *extra]))
        everything = np.arange(self.problem.sample.n_columns)
        higher = self.lower_terms[0, np.isin(self.lower_terms[1], tested)]
        if self.fixed or higher.size == 0:
            return everything
        return np.setdiff1d(everything, np.setdiff1d(higher, np.union1d(self.base.fit.columns, tested)))
