"""The fits of one number of components along the lambdas, and the rules that choose among them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from hdstats._parallel import map_fits
from hdstats._progress import counted
from hdstats._typing import Floats
from hdstats.design.row_labels import row_codes
from hdstats.engine import DegreesOfFreedom, Fit, Nuisance, Problem
from hdstats.likelihoods.gaussian.likelihood import Linear
from hdstats.likelihoods.specification import BoundModel
from hdstats.mixtures import penalized
from hdstats.mixtures.components import CollapseError, Components
from hdstats.mixtures.em import Solution
from hdstats.mixtures.scoring import ROUGH_TOLERANCE, Score, has_too_few_rows, supports
from hdstats.mixtures.starts import Starts, first_without_collapse
from hdstats.tuning import Choice, CrossValidation, LikelihoodCriterion, last_minimum, mean_loss

_REFIT_CYCLES, _FINISHING_CYCLES = 30, 200


class MixturePathSolver:
    """Every lambda is solved from the same start, so that a fit does not depend on which others were asked for."""

    def __init__(self, problem: Problem, starts: Starts, n_components: int) -> None:
        self.problem, self.seed, self.n_components, self.n_starts = problem, starts.seed, n_components, starts.n_starts
        self.starts, self.scorer = starts(n_components), starts.scorer
        self._refits: dict[tuple[bytes, ...], Score] = {}

    def solve(self, lam: float) -> Solution:
        return first_without_collapse(partial(penalized.solve, self.problem, lam), self.starts)

    @cached_property
    def rough_fits(self) -> list[Solution]:
        """Rough fits on the default grid, from one that selects nothing to the first that selects too much."""
        problem, lambdas, fits = self.problem, penalized.default_lambdas(self.problem).tolist(), []
        for lam in counted(lambdas, "lambda", len(lambdas)):
            try:
                fits.append(penalized.solve_roughly(problem, lam, self.starts[0]))
            except CollapseError:
                continue
            if problem.penalty.selects and self._is_last(fits[-1].components):
                break
        # A concave penalty holds on to strong columns long after none could enter.
        lam = lambdas[0]
        while problem.penalty.selects and lam < 1e16 * lambdas[0] and (not fits or self.size(fits[0])):
            lam *= 2
            try:
                fits.insert(0, penalized.solve_roughly(problem, lam, self.starts[0]))
            except CollapseError:
                break
        return fits or [self.solve(lambdas[0])]

    def finished(self, fits: Sequence[Solution]) -> tuple[Solution, ...]:
        """Rough fits solved in full, less those that then collapse."""
        solved = []
        for fit in fits:
            with suppress(CollapseError):
                solved.append(self._finish(fit))
        return tuple(solved)

    def _finish(self, fit: Solution) -> Solution:
        return fit if fit.converged else penalized.solve(self.problem, fit.lam, fit.components, _FINISHING_CYCLES)

    def _is_last(self, components: Components) -> bool:
        sizes = list(map(len, supports(self.problem, components)))
        too_few = has_too_few_rows(self.problem, components) and sum(sizes) > self.problem.largest_support / 2
        return too_few or min(sizes) == self.problem.n_penalized

    def size(self, fit: Solution) -> int:
        return sum(map(len, supports(self.problem, fit.components)))

    def score(self, fit: Solution, refit: bool = True) -> Score:
        """That of the refit of its supports, unless the penalty never selects. A collapsed refit cannot win."""
        problem, components = self.problem, fit.components
        if not (refit and problem.penalty.selects):
            return self._own_score(fit)
        key = tuple(sorted(support.tobytes() for support in supports(problem, components)))
        if key not in self._refits:
            try:
                refitted = self.scorer.refit(components, ROUGH_TOLERANCE, _REFIT_CYCLES)
                self._refits[key] = self.scorer.eligible_score(refitted)
            except CollapseError:
                self._refits[key] = replace(self._own_score(fit), llf=-np.inf)
        return self._refits[key]

    def _own_score(self, fit: Solution) -> Score:
        problem, components, sample = self.problem, fit.components, self.problem.sample
        if problem.penalty.selects:
            return self.scorer(components, fit, np.count_nonzero(components.coefficients, axis=1))
        df = np.zeros(len(components))  # the traces of the M step's hat matrices
        for k, membership in enumerate(components.expect(sample)[0]):
            weighted = replace(problem, likelihood=Linear(replace(sample, precision=sample.precision * membership)))
            phi = components.coefficients[k] / np.sqrt(components.variances[k])
            lam = fit.lam / np.sqrt(components.proportions[k])
            line = Fit(lam, components.columns, phi, Nuisance(), 0, True, 0, components.columns[:0])
            df[k] = DegreesOfFreedom(weighted).of(line)
        size = max(df.sum() - len(components) * len(problem.unpenalized), 0)
        return replace(self.scorer(components, fit, df), size=size)

    def scores(self, fits: list[Solution], criterion: LikelihoodCriterion) -> Floats:
        scores = np.full(len(fits), np.inf)
        for position, fit in enumerate(fits):
            if not (self.problem.penalty.selects and has_too_few_rows(self.problem, fit.components)):
                scores[position] = self.score(fit, criterion.refit).corrected(criterion)
        return scores

    def choose(
        self, fits: list[Solution], rule: LikelihoodCriterion | CrossValidation, seed: int, bound: BoundModel
    ) -> tuple[Solution, Choice]:
        """The smallest lambda with the best score, solved in full. One that then fails, or changes, is judged anew."""
        fits, errors, settled = list(fits), None, set()
        if isinstance(rule, CrossValidation):
            n_folds, scores, errors = self._cross_validate([fit.lam for fit in fits], rule, seed, bound)
            name = rule.describe(n_folds, scores)
        else:
            scores, name = self.scores(fits, rule), rule.describe(self.problem)
        while True:
            position = last_minimum(scores) if np.isfinite(scores).any() else 0
            if errors is not None and isinstance(rule, CrossValidation):
                position = rule.position(position, scores, errors)
            if fits[position].converged or position in settled:
                return fits[position], Choice(position, name, scores, errors)
            settled.add(position)
            try:
                fits[position] = self._finish(fits[position])
            except CollapseError:
                if not np.isfinite(scores).any():
                    raise
                scores[position] = np.inf
                settled.remove(position)
                continue
            if not fits[position].converged and np.count_nonzero(np.isfinite(scores)) > 1 and len(settled) < 4:
                scores[position] = np.inf
            elif isinstance(rule, LikelihoodCriterion):
                scores[position] = self.scores([fits[position]], rule)[0]

    def _cross_validate(
        self, lambdas: list[float], rule: CrossValidation, seed: int, bound: BoundModel
    ) -> tuple[int, Floats, Floats]:
        """The mean of -2 log density over held-out rows, and its standard error."""
        index, kept = bound.design.index, self.problem.sample.rows
        # The user's folds and groups label all rows, outliers included.
        groups = None if rule.groups is None else row_codes("groups", rule.groups, index)
        problem = replace(self.problem, likelihood=bound.likelihood).clustered("groups", groups)
        n_folds, folds = rule.assign(problem.sample, seed, index)
        held_out = [fold if kept is None else fold[kept] for fold in map(folds, range(n_folds))]
        held_out = list(filter(np.any, held_out))
        if (n_folds := len(held_out)) == 1:
            raise ValueError("Cross-validation needs at least two folds, but all rows except outliers are in one.")
        losses = np.array(map_fits(partial(self._held_out, lambdas), held_out, n_folds, 0, "fold"))
        if not np.isfinite(losses).all(axis=0).any():
            raise CollapseError("at every lambda, it did so in some fold of the cross-validation")
        return n_folds, *mean_loss(losses, np.sum(held_out, axis=1))

    def _held_out(self, lambdas: list[float], held_out: Floats) -> Floats:
        """Each fold has its own search: a start from all the rows would have seen those held out."""
        sample, losses = self.problem.sample, np.full(len(lambdas), np.inf)
        training = self.problem.on_part(sample.freq_weights - held_out)
        testing = replace(sample, X=training.sample.X).part(held_out)
        with suppress(CollapseError):
            start = Starts(training, self.n_starts, self.seed)(self.n_components)[0]
            for position, lam in enumerate(lambdas):
                with suppress(CollapseError):
                    fit = penalized.solve_roughly(training, lam, start)
                    losses[position] = -2 * fit.components.expect(testing)[1] / testing.nobs
        return losses
