"""Penalized fits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd

from hdstats._checks import check_count
from hdstats._parallel import computation
from hdstats._typing import Floats
from hdstats.engine import Problem, Sorting, solve_all, solve_down_to
from hdstats.inference.confirmation import confirmed_choice
from hdstats.inference.subset import best_subset
from hdstats.likelihoods.specification import BoundModel
from hdstats.penalties import Penalty, Subset
from hdstats.report import Summary, Table, frame_table, listing, number
from hdstats.results.diagnosis import Diagnosis, diagnosis
from hdstats.results.ordinary import FIRTH_NOTE
from hdstats.results.protocol import TunedResult
from hdstats.results.selection import Selection
from hdstats.tuning import EBIC, Choice, CriterionInputs, LikelihoodCriterion, RefitCache, Rule

if TYPE_CHECKING:
    from hdstats.results.path import Path


@dataclass(frozen=True, eq=False, repr=False)
class PenalizedResult(Selection, TunedResult):
    """A penalized fit. It has no p-values, because its data chose its columns: see `refit`.

    `aic`, `bic`, `ebic` and `hbic` score the maximum-likelihood refit of its columns, as the tuning rules do.
    """

    _path: "Path | None"

    @property
    def penalty(self) -> Penalty:
        return self._problem.penalty

    @property
    def llf(self) -> float:
        return self._own_inputs.likelihoods.llf

    @property
    def scale(self) -> float:
        return self._own_inputs.scale

    @property
    def df_model(self) -> float:
        """The number of coefficients in use, with a cluster of SLOPE's as one; under a ridge term, the hat's trace."""
        return self._own_inputs.df

    @property
    def penalty_weights(self) -> pd.Series:
        """The multipliers of lambda; an adaptive lasso's last ones, infinite for the columns that it ruled out."""
        weights = self._problem.penalty_weights.copy()
        if self._fit.reweighting is not None:
            weights[:] = np.inf
            weights[self._fit.reweighting[0]] = self._fit.reweighting[1]
        return self._by_coefficient(weights)

    @property
    def selected_groups(self) -> list[Any]:
        """The labels of the groups that are not zero; without a group penalty, the terms with a selected column."""
        support, groups = self._refits.supports[self._position], self._bound.groups
        if groups is None:
            return list(dict.fromkeys(self._bound.design.terms[column] for column in support))
        return [groups.labels[code] for code in np.unique(groups.codes[support // self._problem.sample.width])]

    @property
    def pattern(self) -> pd.Series:
        """SLOPE's pattern on the penalized columns: sign times the rank of the cluster, 1 for the smallest."""
        weights, sorting = self._bound.design.penalty_weights, self._sorting
        ranks = np.bincount(sorting.columns, sorting.ranks, len(weights))
        return (np.sign(self.params) * ranks).astype(int)[weights > 0]

    @property
    def clusters(self) -> list[list[str]]:
        """SLOPE's sets of columns that share one standardized magnitude, the largest first."""
        sorting = self._sorting
        return [self._names(sorting.columns[sorting.ranks == rank]) for rank in range(sorting.n_clusters, 0, -1)]

    @property
    def sequence(self) -> Floats:
        """SLOPE's weights."""
        return self._sorting.sequence.copy()

    @property
    def duality_gap(self) -> float:
        """A bound on how far SLOPE's objective is above its minimum, given a mixed model's variances.

        It is NaN in a GLM whose link is not canonical.
        """
        sorting = self._sorting
        gap = self._problem.likelihood.conjugate_gap(self._fit, sorting.dual_factor) + sorting.slackness
        return float(np.maximum(gap, 0))

    @property
    def _sorting(self) -> Sorting:
        if self._fit.sorting is None:
            raise AttributeError(
                f"Only SLOPE has a pattern, clusters, a sequence and a duality gap, not {self.penalty!r}."
            )
        return self._fit.sorting

    @cached_property
    @computation()
    def path(self) -> "Path":
        """The path that this fit lies on; for a given lambda, the default one down to it. Its plots mark `lam`."""
        from hdstats.results.path import Path  # a path makes results in turn

        if self._path is not None:
            return replace(self._path, _marked=self.lam)
        fits = solve_down_to(self._problem, self.lam).fits
        return Path(self._bound, RefitCache(self._problem, fits), _marked=self.lam)

    @computation()
    def diagnose(self, *, alpha: float = 0.05, power: float = 0.8) -> Diagnosis:
        """Check the recovery conditions on this selection, and find its stand-ins and the detectable effects.

        Parameters
        ----------
        alpha, power : float
            An effect is detectable if a test at this family-wise level finds it with this probability.
        """
        if self._problem.is_stacked:
            raise ValueError(
                "The recovery conditions are for one coefficient for each column. Use fdr() or stability()."
            )
        return diagnosis(*self._own_setting, self._fit, self.scale, alpha, power)

    def predict_interval(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refuses: intervals need an ordinary fit, or a refit on independent data."""
        raise ValueError(
            "A penalized fit has no valid intervals, because its data chose its columns. "
            "Use refit(data=independent_sample).predict_interval(...)."
        )

    def summary_frame(self) -> pd.DataFrame:
        columns = self._problem.with_unpenalized(self._refits.supports[self._position])
        penalized = self._problem.penalty_weights[columns] > 0
        return pd.DataFrame({"coef": self.params.iloc[columns], "penalized": penalized})

    def summary(self, *, max_rows: int = 100) -> Summary:
        """A table to print, or to export. It lists at most `max_rows` selected terms."""
        frame, problem, choice = self.summary_frame(), self._problem, self._choice
        free, selected = (self._coefficient_frame(frame["coef"][frame["penalized"] == each]) for each in (False, True))
        tables = [
            frame_table("Unpenalized terms", free),
            frame_table("Selected terms", selected.iloc[: check_count("max_rows", max_rows, 0)]),
        ]
        facts = [*self._penalty_facts, ("Selected", f"{len(selected)} of {self._n_penalized}")]
        notes = list(choice.notes) if choice else []
        if self._fit.firth:
            notes.append(FIRTH_NOTE)
        if self._bound.groups is not None:
            facts.append(("Groups selected", f"{len(self.selected_groups)} of {problem.n_candidates}"))
            if len(selected):
                notes.append(f"Selected groups: {listing(list(map(str, self.selected_groups)), 30)}.")
        if (sorting := self._fit.sorting) is not None:
            facts.append(("Clusters", str(sorting.n_clusters)))
            tables.append(self._cluster_table(max_rows))
        if problem.parents is not None:
            notes.append("Hierarchy: a main effect that an interaction needs is freed of its penalty if it would be 0.")
        if len(selected) > max_rows:
            notes.append(f"Only the first {max_rows} selected terms are listed; summary_frame() has them all.")
        if self.penalty.selects:
            notes.append("Zeros are hidden. Criteria score the refit of these terms; refit() also tests them.")
        if constant := self._column_names(np.flatnonzero(problem.sample.matrix().units == 0)):
            notes.append(f"Constant, and so set to 0: {listing(constant)}.")
        return self._summarize("penalized fit", facts, tables, notes)

    def _cluster_table(self, max_rows: int) -> Table:
        rows, pattern = [], self.pattern
        for k, members in enumerate(self.clusters[:max_rows]):
            signed = [f"{'+' if pattern[name] > 0 else '-'}{name}" for name in members]
            rows.append([str(k + 1), str(len(members)), number(self._sorting.magnitudes[k]), listing(signed, 6)])
        return Table("Clusters of equal standardized magnitude", ["", "size", "magnitude", "members"], rows, (3,))

    @property
    def _tuned_on(self) -> tuple[Problem, int]:
        return self._problem, self._seed

    @property
    def _scored(self) -> tuple[Floats, list[int]]:
        return self.path.lambdas, [
            len(support) // self._problem.sample.width for support in self._tuned_refits.supports
        ]

    @property
    def _size(self) -> str:
        return f"{len(self.selected)} of {self._n_penalized} columns in use, {self._label} at lambda {self.lam:.4g}"

    @property
    def _label(self) -> str:
        return repr(self.penalty).split("(")[0]

    @cached_property
    @computation()
    def _own_inputs(self) -> CriterionInputs:
        return self._refits.of_penalized(self._fit)

    @cached_property
    @computation()
    def _criterion_inputs(self) -> CriterionInputs:
        return self._refits.at(self._position)


def check_solvable(problem: Problem, smallest_lambda: float) -> None:
    sample = problem.sample
    if smallest_lambda == 0 and sample.n_columns >= sample.nobs:
        raise ValueError(
            f"lam=0 asks for an unpenalized fit, which needs more rows than coefficients, but there are "
            f"{sample.nobs} rows and {sample.n_columns} coefficients. Use a positive lam, or none."
        )


def chosen_result(bound: BoundModel, refits: RefitCache, rule: Rule, seed: int, path: "Path | None") -> PenalizedResult:
    if not (isinstance(refits.problem.penalty, Subset) and isinstance(rule, LikelihoodCriterion) and rule.refit):
        choice = (
            confirmed_choice(rule, refits) if isinstance(rule, EBIC) else rule.choose(refits, seed, bound.design.index)
        )
        return penalized_result(bound, choice.refits or refits, choice.position, seed, path, choice)
    # The path still gives the tuning curve, and the lambda at which its plots are marked.
    on_path = rule.choose_by(refits, rule.scores(refits))
    best, notes, searched = best_subset(rule, refits)
    choice = replace(
        on_path, rule=f"{rule.name}, {'by search' if searched else 'on the path'}", notes=notes, refits=refits
    )
    unshrunk = RefitCache(refits.problem, (replace(best.fit, lam=refits.fits[on_path.position].lam),), known=[best])
    return penalized_result(bound, unshrunk, 0, seed, path, choice)


def result_at(bound: BoundModel, problem: Problem, lam: float, seed: int, path: "Path | None") -> PenalizedResult:
    return penalized_result(bound, RefitCache(problem, solve_all(problem, np.array([lam])).fits), 0, seed, path)


def penalized_result(
    bound: BoundModel, refits: RefitCache, position: int, seed: int, path: "Path | None", choice: Choice | None = None
) -> PenalizedResult:
    fit = refits.fits[position]
    # The path looks only for complete separation. That of a few rows also leaves a vanishing gradient.
    if fit.converged and refits.problem.likelihood.diverging(fit.unshrunk).size:
        fit = replace(fit, converged=False, separated=True)
    if fit.separated and choice is not None:  # the rule has chosen columns, and owes the user their coefficients
        problem = refits.problem
        likelihood = problem.likelihood.singly_imputed()
        if firth := likelihood.tests.firth_estimate(problem.with_unpenalized(problem.support(fit)), "ml"):
            fit = replace(firth.fit, lam=fit.lam, sorting=fit.sorting, reweighting=fit.reweighting)
    return PenalizedResult(bound, fit, refits, position, seed, choice, path).warn_if_failed()
