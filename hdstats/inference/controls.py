"""Chooses the columns that a test adjusts for, whatever penalty and lambda the user fitted."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from hdstats._typing import Indices
from hdstats.fitting.path import trace_path
from hdstats.fitting.problem import NEVER_ENTERS, Problem
from hdstats.fitting.records import Estimate
from hdstats.inference.neighbours import Neighbours
from hdstats.penalties import SCAD, GroupSCAD
from hdstats.tuning import EBIC
from hdstats.tuning.candidates import Candidates

_LENIENT_GAMMA, _FORWARD_STEPS = 0.8, 3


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
    default_path: Candidates | None = None  # that of SCAD with every default, if it is at hand

    @cached_property
    def uses_all_columns(self) -> bool:
        likelihood, columns = self.problem.likelihood, np.arange(self.problem.sample.n_columns)
        if self.fixed or self.problem.n_penalized == 0:
            return True
        full = likelihood.estimate(columns) if likelihood.carries(columns) else None
        # Which of some collinear columns such a fit leaves out is arbitrary, and the others take its effect.
        collinear = full is not None and (full.aliased & (self.problem.sample.matrix().units > 0)).any()
        return full is not None and full.fit.converged and not collinear and not likelihood.diverging(columns).size

    def _path(self, problem: Problem) -> Candidates:
        penalty = SCAD() if problem.groups is None else GroupSCAD()
        wanted = replace(problem, penalty=penalty, standardize=True, tol=1e-5)
        return Candidates(wanted, trace_path(wanted, largest=EBIC(_LENIENT_GAMMA).largest_support(wanted)).fits)

    @cached_property
    def _candidates(self) -> Candidates:
        return self.default_path or self._path(self.problem)

    def _chosen(self, candidates: Candidates, gamma: float) -> Estimate:
        """The refit that EBIC chooses, among those with finite estimates."""
        problem, sample, likelihood = self.problem, self.problem.sample, self.problem.likelihood
        scores = EBIC(gamma).scores(candidates)
        if sample.clusters is not None and sample.random is None:  # at worst, a cluster is one observation
            models = candidates.evidence(range(candidates.n_eligible))
            surplus = 1 - (sample.clusters.max() + 1) / sample.nobs
            scores[: len(models)] += [2 * surplus * max(model.likelihoods.criterion_llf, -1e300) for model in models]
        supports = {candidates.supports[k].tobytes(): candidates.supports[k] for k in np.argsort(scores, kind="stable")}
        for support in [*supports.values(), problem.unpenalized]:
            columns = np.union1d(problem.unpenalized, support)
            estimate = likelihood.estimate(columns, pool=likelihood.pool(columns), reml=True, tests=True)
            if estimate is not None and (estimate.fit.converged or len(columns) == len(problem.unpenalized)):
                return estimate
        raise AssertionError("The unpenalized columns alone always have a fit.")

    @cached_property
    def base(self) -> Estimate:
        """The default fit's refit: SCAD, tuned by EBIC."""
        return self._chosen(self._candidates, 1.0)

    @cached_property
    def likely_signals(self) -> Indices:
        """The base, and a few forward steps while a score is beyond the largest that noise gives on average.

        That is too often wrong to test by.
        """
        likelihood, matrix, estimate = self.problem.likelihood, self.problem.sample.matrix(), self.base
        cutoff = -special.ndtri(0.25 / self.problem.n_penalized)
        for _ in range(_FORWARD_STEPS):
            residuals = likelihood.working_residuals(estimate.fit) * self.problem.sample.weights
            scores = np.abs(matrix.products(residuals)) * len(residuals) / np.linalg.norm(residuals)
            if scores.max() < cutoff:
                break
            larger = likelihood.estimate(np.union1d(estimate.fit.columns, [scores.argmax()]), tests=True)
            if larger is None or not larger.fit.converged:
                break
            estimate = larger
        return estimate.fit.columns

    @cached_property
    def _for_unpenalized(self) -> Indices:
        """A column that happens to resemble the treatment seldom enters beside it, and that omission is a bias.

        So the response also chooses without the unpenalized terms. With no multiplicity to pay for, a missed
        signal costs more than a false one, and both choices are a little more lenient.
        """
        problem, first = self.problem, int(self.problem.sample.intercept)
        weights, groups = problem.penalty_weights.copy(), problem.groups
        weights[problem.unpenalized[first:]] = NEVER_ENTERS
        if groups is not None:
            groups = np.where(weights == NEVER_ENTERS, groups.max() + 1, groups)
        without = replace(problem, penalty_weights=weights, groups=groups, parents=None, anchor=None)
        paths = self._candidates, self._path(without)
        chosen = np.union1d(*(self._chosen(candidates, _LENIENT_GAMMA).fit.columns for candidates in paths))
        return np.setdiff1d(chosen, self.neighbours.redundant)

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.problem, self.base.fit.nuisance, self.lower_terms)

    def beyond_base(self, columns: Indices) -> list[Indices]:
        """For each column, its neighbours and lower terms."""
        return [
            np.union1d(found, self.lower_terms[1, self.lower_terms[0] == column]) if self.lower_terms.size else found
            for column, found in zip(columns, self.neighbours.of(columns), strict=True)
        ]

    def higher_terms(self, columns: Indices) -> Indices:
        return self.lower_terms[0, np.isin(self.lower_terms[1], columns)]

    def model_for(self, tested: Indices, beyond_base: list[Indices] | None = None) -> Indices:
        """The columns of the fit that tests these."""
        if not self.uses_all_columns:
            extra = self.beyond_base(tested) if beyond_base is None else beyond_base
            base = self.base.fit.columns
            if not self.problem.penalty_weights[tested].any() and tested.max() >= self.problem.sample.intercept:
                base = np.union1d(base, np.setdiff1d(self._for_unpenalized, self.higher_terms(tested)))
            return np.unique(np.concatenate([base, tested, *extra]))
        everything = np.arange(self.problem.sample.n_columns)
        higher = self.higher_terms(tested)
        if self.fixed or higher.size == 0:
            return everything
        return np.setdiff1d(everything, np.setdiff1d(higher, np.union1d(self.base.fit.columns, tested)))
