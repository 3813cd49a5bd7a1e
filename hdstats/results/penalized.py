"""Penalized fits, and the paths that they lie on."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_flag, check_number
from hdstats._parallel import serial_blas
from hdstats._typing import Floats
from hdstats.fitting.path import lambdas_down_to, solve_all
from hdstats.fitting.problem import Problem
from hdstats.inference.selective import FamilyTests, refuse_reused_rows, selective_tests
from hdstats.penalties import Penalty
from hdstats.report import Summary, frame_table, listing, number
from hdstats.report.plots import plot_path
from hdstats.results.base import Result, warned
from hdstats.results.ordinary import Refit, ordinary_estimate
from hdstats.specification import Study
from hdstats.tuning import AIC, BIC, EBIC, HBIC, Cp, as_rule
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
            **{name: rule.scores(self._candidates) for name, rule in rules.items()},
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
        choice = rule.choose(self._candidates, check_count("seed", seed, 0), self._study.design.index)
        return penalized_result(self._study, self._candidates, choice.position, seed, self, choice)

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
class PenalizedResult(Result):
    """A penalized fit. It has no p-values, because its data chose its columns: see `refit`.

    `aic`, `bic`, `ebic` and `hbic` score the maximum-likelihood refit of its columns, as the tuning rules do.
    """

    _candidates: Candidates
    _position: int
    _seed: int
    _path: Path | None
    _choice: Choice | None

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
        """The number of coefficients in use; under a ridge term, the trace of the hat matrix."""
        return self._own_evidence.df

    @cached_property
    @serial_blas()
    def path(self) -> Path:
        """The path that this fit lies on; for a given lambda, the default one down to it."""
        if self._path is not None:
            return self._path
        fits = solve_all(self._problem, lambdas_down_to(self._problem, self.lam)).fits
        return Path(self._study, Candidates(self._problem, fits))

    @property
    def tuning(self) -> pd.DataFrame | None:
        """The score that the rule gave each lambda, with its standard error under cross-validation."""
        if self._choice is None:
            return None
        errors = {} if self._choice.standard_errors is None else {"std err": self._choice.standard_errors}
        return pd.DataFrame({"score": self._choice.scores, **errors}, index=self.path._index)

    @serial_blas()
    def refit(self, data: Any = None, *, reml: bool | None = None, use_t: bool = False, **extras: Any) -> Refit:
        """Fit the unpenalized and selected columns without a penalty, and test them.

        Parameters
        ----------
        data : DataFrame or array_like, optional
            An independent sample to fit and test on. By default the data that chose the columns.
        reml : bool, optional
            For a mixed model. By default as the model says, which is REML.
        use_t : bool
            Refer the textbook statistics to t, not to the normal. `pvalues` does so in any case.
        **extras
            For `data`: its weights, offsets and, for a model from arrays, ``y``, ``groups`` and ``exog_re``.
        """
        study, problem = self._study, self._problem
        columns = problem.with_unpenalized(self._candidates.supports[self._position])
        reml = study.specification.reml if reml is None else check_flag("reml", reml)
        remedy = "Refit a result that selects fewer columns."
        tests: Any
        if data is None:
            if extras:
                raise TypeError(f"{', '.join(extras)} can only be given with new data.")
            estimate = ordinary_estimate(study, columns, reml, remedy)
            tests = partial(selective_tests, problem, self._seed)
        else:
            study = study.specification.bind(study.design.encoder.new_design(data, columns, **extras))
            refuse_reused_rows(problem.sample, columns, study.likelihood.sample)
            estimate = ordinary_estimate(study, np.arange(len(columns)), reml, remedy)
            description = "this fit on independent data, with Holm's correction"
            tests = partial(FamilyTests.of, estimate, study.design.penalty_weights, description)
        return warned(Refit(study, estimate.fit, estimate, check_flag("use_t", use_t), tests))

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
        if len(selected) > max_rows:
            notes.append(f"Only the first {max_rows} selected terms are listed; summary_frame() has them all.")
        if self.penalty.selects:
            notes.append("Zeros are hidden. Criteria score the refit of these terms; refit() also tests them.")
        if constant := self._names(np.flatnonzero(problem.sample.matrix().units == 0)):
            notes.append(f"Constant, and so set to 0: {listing(constant)}.")
        return self._summarize("penalized fit", facts, tables, notes)

    @property
    def _problem(self) -> Problem:
        return self._candidates.problem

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
    return warned(PenalizedResult(study, fit, candidates, position, seed, path, choice))
