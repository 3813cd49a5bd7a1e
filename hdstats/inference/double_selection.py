"""Chooses the columns that a test adjusts for, whatever penalty and lambda the user fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.design.records import Randomization
from hdstats.design.stacked import coefficients_of, columns_of, completed
from hdstats.engine import Estimate, Problem
from hdstats.inference.confirmation import confirmed_scores
from hdstats.inference.directions import SharedDirections
from hdstats.inference.factors import hidden_factors
from hdstats.inference.nodewise import NodewiseSelection
from hdstats.penalties import SCAD, GroupSCAD
from hdstats.tuning import EBIC, EBICR, RefitCache

_LENIENT_GAMMA, _SMALL_STUDY = 0.8, 55  # set for level and power, by benchmarks/calibration.py and treatment.py
_FORWARD_STEPS = 3
_RELATED = 3.84  # a chi-squared's 5% point


@dataclass(frozen=True)
class DoubleSelection:
    """Double selection (Belloni, Chernozhukov and Hansen 2014): a test holds if its controls explain either
    the response or the column tested. Where the sample can carry them, they are all the columns.

    `lower_terms` pairs, as two rows, each interaction with its lower terms. An interaction changes what
    they mean, so it is a control for them only if the response calls for it.

    With several linear predictors a column is a control with all its coefficients. `lower_terms` and `nodewise` then
    number the plain columns, and all else the coefficients.
    """

    problem: Problem
    lower_terms: Indices
    fixed: bool = False  # the columns were chosen on other data
    default_path: RefitCache | None = None  # that of SCAD with every default, if it is at hand
    randomization: Randomization | None = None
    confirmed: bool = True  # whether the base is EBIC's choice after `confirmed_scores`, or before

    @cached_property
    def uses_all_columns(self) -> bool:
        likelihood, columns = self.problem.likelihood, np.arange(self.problem.sample.n_columns)
        if self.fixed or self.problem.n_penalized == 0:
            return True
        full = likelihood.estimate(columns) if likelihood.tests.can_fit_full_model(columns) else None
        # Which of some collinear columns such a fit leaves out is arbitrary, and the others take its effect.
        collinear = full is not None and (full.aliased & (self.problem.sample.matrix().units > 0)).any()
        return full is not None and full.fit.converged and not collinear and not likelihood.diverging(columns).size

    def _path(self, problem: Problem) -> RefitCache:
        penalty = SCAD() if problem.groups is None else GroupSCAD()
        wanted = replace(problem, penalty=penalty, standardize=True, tol=1e-5)
        return RefitCache(wanted, EBIC(_LENIENT_GAMMA).path(wanted).fits)

    @cached_property
    def _refits(self) -> RefitCache:
        return self.default_path or self._path(self.problem)

    def _chosen(self, candidates: RefitCache, gamma: float, margin: float = 0) -> Indices:
        """The columns that EBIC chooses. They count even if their fit failed: fewer controls would flatter a test.

        A few noise columns can complete a separation, and so gain all the deviance that is left. A lenient choice
        takes such a support only if EBIC-R, which guards against that, prefers it too.
        """
        barred: list[int] = []
        while True:
            position = int(np.argmin(confirmed_scores(EBIC(gamma), candidates, margin, barred)))
            support = candidates.supports[position]
            if gamma == 1 or position in barred or not self._separates_by_chance(candidates, position):
                return np.union1d(self.problem.unpenalized, support)
            barred += [k for k, each in enumerate(candidates.supports) if np.array_equal(each, support)]

    @staticmethod
    def _separates_by_chance(candidates: RefitCache, position: int) -> bool:
        problem = candidates.problem
        if (
            not problem.sample.response.is_categorical
            or (strict := EBICR().scores(candidates))[position] == strict.min()
        ):
            return False
        return problem.likelihood.diverging(problem.with_unpenalized(candidates.supports[position])).size > 0

    @cached_property
    def base(self) -> Estimate:
        """The refit of SCAD's choice by EBIC."""
        likelihood = self.problem.likelihood.singly_imputed()
        columns = self._chosen(self._refits, 1.0) if self.confirmed else self._unconfirmed
        estimate = likelihood.tests.finite_estimate(columns, likelihood.best_method)
        assert estimate is not None  # or it would have had no score
        return estimate

    @cached_property
    def _unconfirmed(self) -> Indices:
        support = self._refits.supports[int(np.argmin(EBIC().scores(self._refits)))]
        return np.union1d(self.problem.unpenalized, support)

    @cached_property
    def doubtful(self) -> "DoubleSelection | None":
        """These controls with the columns that EBIC chose and that were not confirmed, if there are any.

        If those are noise, they hide variance. If they are real, their absence lets their proxies pass. So a candidate
        must pass both with them and without.
        """
        if self.uses_all_columns or np.array_equal(self._unconfirmed, self.base.fit.columns):
            return None
        return replace(self, default_path=self._refits, confirmed=False)

    @cached_property
    def likely_signals(self) -> Indices:
        """The base, and a few forward steps while a score is beyond the largest that noise gives on average.

        That is too often wrong to test by alone.
        """
        sample, likelihood = self.problem.sample, self.problem.likelihood.singly_imputed()
        matrix, estimate, width = sample.matrix(), self.base, sample.width
        cutoff = -special.ndtri(0.25 / self.problem.n_penalized)
        for _ in range(_FORWARD_STEPS):
            residuals = likelihood.tests.working_residuals(estimate.fit) * np.tile(sample.weights, width)
            scores = np.abs(matrix.products(residuals)) * len(residuals) / np.linalg.norm(residuals) * np.sqrt(width)
            if scores.max() < cutoff:
                break
            larger = likelihood.estimate(
                completed(np.union1d(estimate.fit.columns, [scores.argmax()]), width), tests=True
            )
            if larger is None or not larger.fit.converged:
                break
            estimate = larger
        return estimate.fit.columns

    @cached_property
    def _for_unpenalized(self) -> Indices:
        """The response chooses twice: beside the unpenalized terms, and with them as candidates like any other.

        Beside a treatment, a real column that resembles it seldom enters, and that omission is a bias. A noise column
        enters more readily if it flatters the treatment, and does more harm the fewer the subjects, so that choice
        needs a margin. With no multiplicity to pay for, a missed signal costs more than a false one: both are lenient.
        """
        problem = self.problem
        terms, path = problem.unpenalized[problem.sample.n_intercepts :], self._refits
        if terms.size:
            weights, groups = problem.penalty_weights.copy(), problem.groups
            weights[terms] = np.median(weights[weights > 0])
            if groups is not None:
                groups = groups.copy()
                groups[terms] = groups.max() + 1 + np.arange(len(terms)) // problem.sample.width
            path = self._path(replace(problem, penalty_weights=weights, groups=groups, parents=None, warm_start=None))
        size = min(problem.sample.n_subjects, problem.sample.effective_size)
        beside = self._chosen(self._refits, _LENIENT_GAMMA, (_SMALL_STUDY / max(size, 1)) ** 2)
        chosen = np.union1d(beside, self._chosen(path, _LENIENT_GAMMA))
        return np.setdiff1d(chosen, coefficients_of(self.nodewise.redundant, problem.sample.width))

    @cached_property
    def nodewise(self) -> NodewiseSelection:
        return NodewiseSelection(self.problem.by_column, self.base.fit.nuisance, self.lower_terms)

    @cached_property
    def directions(self) -> SharedDirections:
        return SharedDirections(self.problem, self.base.fit.nuisance)

    @cached_property
    def _for_randomized(self) -> Indices:
        """Those of the baseline candidates that explain the response. Only chance makes one resemble the arm."""
        problem = self.problem
        assert self.randomization is not None
        baseline = self.randomization.baseline
        if baseline.size == 0 or self.fixed:
            return problem.with_unpenalized(baseline)
        if len(baseline) == problem.n_penalized:
            return problem.with_unpenalized(np.intersect1d(self._for_unpenalized, baseline))
        columns = problem.with_unpenalized(baseline)
        among = DoubleSelection(replace(problem.on_columns(columns), parents=None), self.lower_terms[:, :0])
        return np.union1d(problem.unpenalized, columns[among._for_unpenalized])

    def is_randomized(self, tested: Indices) -> bool:
        """Whether randomization vouches for the test, which must then not adjust for what the arm may have moved."""
        if self.randomization is None or self.problem.penalty_weights[tested].any():
            return False
        return bool(np.isin(tested, self.randomization.columns).any())

    def is_planned(self, tested: Indices) -> bool:
        """Whether these are unpenalized terms. The intercept is whatever the other coefficients make it."""
        return not self.problem.penalty_weights[tested].any() and tested.max() >= self.problem.sample.n_intercepts

    @cached_property
    def found_sets(self) -> dict[tuple[float, int], Any]:
        """By level and seed, what `find_sets` has found. A refit's summary and an FDR report share it."""
        return {}

    @cached_property
    def _factors(self) -> dict[bytes, Floats]:
        return {}

    def factors_for(self, tested: Indices) -> Floats:
        """The hidden factors that go with an unpenalized term or with the response, as further controls."""
        problem, likelihood = self.problem, self.problem.likelihood
        if not self.is_planned(tested) or self.is_randomized(tested) or self.uses_all_columns:
            return np.empty((problem.sample.n_rows, 0))
        sample, width = problem.sample, problem.sample.width
        barred = np.union1d(columns_of(self.higher_terms(tested), width), self.nodewise.redundant)
        if (key := barred.tobytes()) not in self._factors:
            self._factors[key] = hidden_factors(problem.by_column, np.setdiff1d(self.nodewise.candidates, barred))
        factors, plain = self._factors[key], columns_of(tested, width)
        if factors.size == 0:
            return factors
        others = np.setdiff1d(problem.by_column.unpenalized, plain)
        scores, terms = (self.nodewise.beside(others, X) for X in (factors, sample.plain.gather(plain)))
        sizes = self.nodewise.sample_sizes(plain, np.zeros((len(plain), 1)))
        with_term = np.max((scores.T @ terms) ** 2 * sizes, axis=1)
        # The response is taken without the term, so that no factor is chosen for flattering it.
        fit, own, count = (
            self.base.fit,
            np.isin(self.base.fit.columns, completed(tested, width)),
            factors.shape[1] * width,
        )
        X = np.hstack([np.repeat(factors, width, axis=1), sample.gather(fit.columns)])
        design, residuals = likelihood.tests.linearize(sample.spread(X, np.append(np.arange(count), fit.columns)), fit)
        scores, design = np.hsplit(design, [count])
        basis = scipy.linalg.orth(design[:, ~own] / np.maximum(np.linalg.norm(design[:, ~own], axis=0), 1e-300))
        residuals = residuals + design[:, own] @ fit.coefficients[own]
        scores, residuals = (each - basis @ (basis.T @ each) for each in (scores, residuals))
        noise = np.sum(scores**2, axis=0) * (residuals @ residuals) / (sample.nobs * width)
        with_response = ((residuals @ scores) ** 2 > _RELATED * noise).reshape(-1, width).any(axis=1)
        return factors[:, (with_term > _RELATED) | with_response]

    def beyond_base(self, columns: Indices) -> list[Indices]:
        """For each column, its neighbours and lower terms, and its coefficients in any other linear predictors."""
        width = self.problem.sample.width
        plain, positions = np.unique(columns // width, return_inverse=True)
        found = [
            np.union1d(near, self.lower_terms[1, self.lower_terms[0] == column]) if self.lower_terms.size else near
            for column, near in zip(plain, self.nodewise.of(plain), strict=True)
        ]
        if width == 1:
            return [found[k] for k in positions]
        whole = [coefficients_of(np.append(near, column), width) for column, near in zip(plain, found, strict=True)]
        return [whole[k][whole[k] != column] for column, k in zip(columns, positions, strict=True)]

    def higher_terms(self, columns: Indices) -> Indices:
        width = self.problem.sample.width
        return coefficients_of(self.lower_terms[0, np.isin(self.lower_terms[1], columns // width)], width)

    def model_for(self, tested: Indices, beyond_base: list[Indices] | None = None) -> Indices:
        """The columns of the fit that tests these."""
        if self.is_randomized(tested):
            return self._for_randomized
        if not self.uses_all_columns:
            extra = self.beyond_base(tested) if beyond_base is None else beyond_base
            base = self.base.fit.columns
            if self.is_planned(tested):
                unasked = np.setdiff1d(self.higher_terms(tested), base)
                base = np.union1d(self.problem.unpenalized, np.setdiff1d(self._for_unpenalized, unasked))
            return np.unique(np.concatenate([base, tested, *extra]))
        everything = np.arange(self.problem.sample.n_columns)
        higher = self.higher_terms(tested)
        if self.fixed or higher.size == 0:
            return everything
        return np.setdiff1d(everything, np.setdiff1d(higher, np.union1d(self.base.fit.columns, tested)))
