"""Penalized fits, and the paths that they lie on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_number
from hdstats._parallel import serial_blas
from hdstats._typing import Floats
from hdstats.fitting.path import solve_all, solve_down_to
from hdstats.fitting.problem import Problem
from hdstats.fitting.records import Sorting
from hdstats.penalties import Penalty
from hdstats.report import Summary, frame_table, listing, number
from hdstats.report.plots import plot_path
from hdstats.results.base import warned
from hdstats.results.clusters import cluster_members, cluster_table, signed_ranks
from hdstats.results.selection import Selection
from hdstats.specification import Study
from hdstats.tuning import AIC, BIC, EBIC, HBIC, Cp, LeaveOneOut, Rule, as_rule
from hdstats.tuning.candidates import Candidates, Evidence
from hdstats.tuning.rule import Choice


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """Fits at decreasing lambdas. `stop_reason` says why it ends before its grid does, or is None."""

    _study: Study
    _candidates: Candidates
    stop_reason: str | None = None

    @property
    def lambdas(self) -> Floats:
        return np.array([fit.lam for fit in self._candidates.fits])

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, one row for each lambda."""
        names = self._study.design.names
        dense = np.zeros((len(self), len(names)))
        for row, fit in zip(dense, self._candidates.fits, strict=True):
            row[fit.columns] = fit.coefficients
        return pd.DataFrame(dense, index=self._index, columns=list(names), copy=False)

    @property
    @serial_blas()
    def criteria(self) -> pd.DataFrame:
        """Each lambda's support size, criteria and certificate. A support too large to win scores infinity."""
        fits = self._candidates.fits
        rules = {"aic": AIC(), "bic": BIC(), "ebic": EBIC(), "hbic": HBIC(), "cp": Cp()}
        columns = {
            "n_selected": [len(support) for support in self._candidates.supports],
            "df": list(map(self._candidates.freedom.of, fits)),
            **{name: rule.scores(self._candidates) for name, rule in rules.items()},
            **({"loo": LeaveOneOut().scores(self._candidates)[0]} if self._candidates.freedom.spectrum else {}),
            "converged": [fit.converged for fit in fits],
            "kkt_violation": [fit.violation for fit in fits],
        }
        return pd.DataFrame(columns, index=self._index)

    @serial_blas()
    def at(self, lam: float) -> "PenalizedResult":
        """The fit at one lambda. One that is not on the path is solved, not interpolated."""
        matches = np.flatnonzero(np.abs(self.lambdas - check_number("lam", lam, at_least=0)) <= 1e-12 * lam)
        if matches.size:
            return penalized_result(self._study, self._candidates, int(matches[0]), 0, self)
        problem = self._candidates.problem
        check_solvable(problem, lam)
        return penalized_result(self._study, Candidates(problem, solve_all(problem, np.array([lam])).fits), 0, 0, self)

    @serial_blas()
    def select(self, rule: Any = None, *, seed: int = 0) -> "PenalizedResult":
        """The fit that a rule chooses: a name or an object of `hd.tuning`, by default the penalty's own."""
        rule = as_rule(self._candidates.problem.penalty.default_rule if rule is None else rule)
        return chosen_result(self._study, self._candidates, rule, check_count("seed", seed, 0), self)

    def plot(self, ax: Any = None) -> Any:
        """Draw the penalized coefficients against lambda, and return the matplotlib axes."""
        used = np.unique(np.concatenate(self._candidates.supports))
        return plot_path(self.params.iloc[:, used], ax)

    def __len__(self) -> int:
        return len(self._candidates.fits)

    def __repr__(self) -> str:
        lambdas, end = self.lambdas, f"; stopped because {self.stop_reason}" if self.stop_reason else ""
        return f"<Path of {len(self)} lambdas from {lambdas[0]:.4g} to {lambdas[-1]:.4g}{end}>"

    @property
    def _index(self) -> pd.Index:
        return pd.Index(self.lambdas, name="lam")


@dataclass(frozen=True, eq=False, repr=False)
class PenalizedResult(Selection):
    """A penalized fit. It has no p-values, because its data chose its columns: see `refit`.

    `aic`, `bic`, `ebic` and `hbic` score the maximum-likelihood refit of its columns, as the tuning rules do.
    """

    _path: Path | None

    @property
    def params(self) -> pd.Series:
        dense = np.zeros(len(self._study.design.names))
        dense[self._fit.columns] = self._fit.coefficients
        return pd.Series(dense, index=list(self._study.design.names))

    @property
    def penalty(self) -> Penalty:
        return self._problem.penalty

    @property
    def llf(self) -> float:
        return self._own_evidence.likelihoods.llf

    @property
    def scale(self) -> float:
        return self._own_evidence.scale

    @property
    def df_model(self) -> float:
        """The number of coefficients in use, with a cluster of SLOPE's as one; under a ridge term, the hat's trace."""
        return self._own_evidence.df

    @property
    def penalty_weights(self) -> pd.Series:
        """The multipliers of lambda; an adaptive lasso's last ones, infinite for the columns that it ruled out."""
        weights = self._problem.penalty_weights.copy()
        if self._fit.reweighting is not None:
            weights[:] = np.inf
            weights[self._fit.reweighting[0]] = self._fit.reweighting[1]
        return pd.Series(weights, index=list(self._study.design.names))

    @property
    def selected_groups(self) -> list[Any]:
        """The labels of the groups that are not zero; without a group penalty, the terms with a selected column."""
        support, groups = self._candidates.supports[self._position], self._study.groups
        if groups is None:
            return list(dict.fromkeys(self._study.design.terms[column] for column in support))
        return [groups.labels[code] for code in np.unique(groups.codes[support])]

    @property
    def pattern(self) -> pd.Series:
        """SLOPE's pattern on the penalized columns: sign times the rank of the cluster, 1 for the smallest."""
        design = self._study.design
        pattern = pd.Series(signed_ranks(self._fit, self._sorting, len(design.names)), index=list(design.names))
        return pattern[design.penalty_weights > 0]

    @property
    def clusters(self) -> list[list[str]]:
        """SLOPE's sets of columns that share one standardized magnitude, the largest first."""
        return cluster_members(self._sorting, self._study.design.names)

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
        return float(
            np.maximum(self._problem.likelihood.conjugate_gap(self._fit, sorting.dual_factor) + sorting.slackness, 0)
        )

    @property
    def _sorting(self) -> Sorting:
        if self._fit.sorting is None:
            raise AttributeError(
                f"Only SLOPE has a pattern, clusters, a sequence and a duality gap, not {self.penalty!r}."
            )
        return self._fit.sorting

    @cached_property
    @serial_blas()
    def path(self) -> Path:
        """The path that this fit lies on; for a given lambda, the default one down to it."""
        if self._path is not None:
            return self._path
        fits = solve_down_to(self._problem, self.lam).fits
        return Path(self._study, Candidates(self._problem, fits))

    @property
    def tuning(self) -> pd.DataFrame | None:
        """The score that the rule gave each lambda, with its standard error under cross-validation."""
        if self._choice is None or self._choice.scores is None:
            return None
        errors = {} if self._choice.standard_errors is None else {"std err": self._choice.standard_errors}
        return pd.DataFrame({"score": self._choice.scores, **errors}, index=self.path._index)

    def summary_frame(self) -> pd.DataFrame:
        columns = self._problem.with_unpenalized(self._candidates.supports[self._position])
        penalized = self._problem.penalty_weights[columns] > 0
        return pd.DataFrame({"coef": self.params.iloc[columns], "penalized": penalized})

    def summary(self, *, max_rows: int = 100) -> Summary:
        """A table to print, with `as_html()` and `as_latex()`. It lists at most `max_rows` selected terms."""
        frame, problem, choice = self.summary_frame(), self._problem, self._choice
        selected = frame.loc[frame["penalized"], ["coef"]]
        tables = [
            frame_table("Unpenalized terms", frame.loc[~frame["penalized"], ["coef"]]),
            frame_table("Selected terms", selected.iloc[: check_count("max_rows", max_rows, 0)]),
        ]
        facts = [
            ("Penalty", repr(self.penalty).removesuffix("()")),
            ("Lambda", number(self.lam)),
            ("Chosen by", choice.rule if choice else "the user"),
            ("Selected", f"{len(selected)} of {problem.n_penalized}"),
        ]
        notes = list(choice.notes) if choice else []
        if problem.groups is not None:
            facts.append(("Groups selected", f"{len(self.selected_groups)} of {problem.n_candidates}"))
            notes += [f"Selected groups: {listing(list(map(str, self.selected_groups)), 30)}."] * (len(selected) > 0)
        if (sorting := self._fit.sorting) is not None:
            facts.append(("Clusters", str(sorting.n_clusters)))
            tables.append(cluster_table(self.clusters[:max_rows], self.pattern, sorting.magnitudes.tolist()))
        if problem.parents is not None:
            notes.append("Hierarchy: a main effect that an interaction needs is freed of its penalty if it would be 0.")
        if len(selected) > max_rows:
            notes.append(f"Only the first {max_rows} selected terms are listed; summary_frame() has them all.")
        if self.penalty.selects:
            notes.append("Zeros are hidden. Criteria score the refit of these terms; refit() also tests them.")
        if constant := self._names(np.flatnonzero(problem.sample.matrix().units == 0)):
            notes.append(f"Constant, and so set to 0: {listing(constant)}.")
        return self._summarize("penalized fit", facts, tables, notes)

    @property
    def _label(self) -> str:
        return repr(self.penalty).split("(")[0]

    @cached_property
    @serial_blas()
    def _own_evidence(self) -> Evidence:
        return self._candidates.of_penalized(self._fit)

    @cached_property
    @serial_blas()
    def _evidence(self) -> Evidence:
        return self._candidates.evidence(range(self._position, self._position + 1))[0]


def check_solvable(problem: Problem, smallest_lambda: float) -> None:
    sample = problem.sample
    if smallest_lambda == 0 and sample.n_columns >= sample.nobs:
        raise ValueError(
            f"lam=0 asks for an unpenalized fit, which needs more rows than coefficients, but there are "
            f"{sample.nobs} rows and {sample.n_columns} coefficients. Use a positive lam, or none."
        )


def chosen_result(study: Study, candidates: Candidates, rule: Rule, seed: int, path: Path | None) -> PenalizedResult:
    choice = rule.choose(candidates, seed, study.design.index)
    return penalized_result(study, choice.candidates or candidates, choice.position, seed, path, choice)


def penalized_result(
    study: Study,
    candidates: Candidates,
    position: int,
    seed: int,
    path: Path | None,
    choice: Choice | None = None,
) -> PenalizedResult:
    fit = candidates.fits[position]
    # The path looks only for complete separation. That of a few rows also leaves a vanishing gradient.
    if fit.converged and candidates.problem.likelihood.diverging(fit.unshrunk).size:
        fit = replace(fit, converged=False, separated=True)
    return warned(PenalizedResult(study, fit, candidates, position, seed, choice, path))
