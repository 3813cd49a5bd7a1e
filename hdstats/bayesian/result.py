"""A fit by adaptive Bayesian SLOPE."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from hdstats._checks import check_count
from hdstats._parallel import computation
from hdstats._typing import Floats
from hdstats.bayesian.estimator import Solution
from hdstats.bayesian.regression import Regression
from hdstats.design import Design
from hdstats.engine import Problem
from hdstats.likelihoods.gaussian.specification import LinearSpecification
from hdstats.penalties import SLOPE
from hdstats.report import Summary, Table, frame_table, listing, number
from hdstats.results import FDRReport, Refit, Result
from hdstats.results.penalized import PenalizedResult
from hdstats.tuning import CriterionInputs, RefitCache

METHODS = {"slobe": "SLOBE", "saem": "stochastic EM"}


@dataclass(frozen=True)
class Settings:
    q: float
    method: str
    sigma: float | None
    confirm: bool
    seed: int


@dataclass(frozen=True, eq=False, repr=False)
class ABSLOPEResult(Result):
    """A fit by adaptive Bayesian SLOPE. It has no p-values, because its data chose its columns: see `refit`.

    Fitted values and predictions fill gaps from the row's other predictors, and never from the response.
    `aic`, `bic`, `ebic` and `hbic` score the least-squares refit of its columns, so filled.
    """

    _solution: Solution
    _regression: Regression
    _incomplete: Design  # as it was given, with its gaps
    _settings: Settings

    @property
    def inclusion_probabilities(self) -> pd.Series:
        """Each penalized column's probability of being a signal, given the fitted coefficients."""
        return self._by_coefficient(self._solution.inclusion)[self._incomplete.penalty_weights > 0]

    @property
    def penalty_weights(self) -> pd.Series:
        """What multiplied each magnitude in the last SLOPE step; infinite for the columns that were ruled out."""
        return self._by_coefficient(self._solution.penalty_weights)

    @property
    def row_weights(self) -> pd.Series:
        """Each row's weight in the last SLOPE step. A row counts for less if it lacks a selected column."""
        return pd.Series(self._solution.row_weights, index=self._incomplete.index, copy=True)

    @property
    def sequence(self) -> Floats:
        """SLOPE's weights, which are Benjamini and Hochberg's normal quantiles."""
        return self._solution.sequence.copy()

    @cached_property
    @computation()
    def scale(self) -> float:
        """The error variance, without what the gaps add to a row's."""
        if self._settings.sigma is not None:
            return self._settings.sigma**2
        return self._regression.error_variance(self._fit, max(self.nobs - len(self._fit.columns), 1))

    @cached_property
    @computation()
    def llf(self) -> float:
        """The log-likelihood of the response given the observed cells, with the gaps integrated out."""
        return self._regression.log_likelihood(self._fit, self.scale)

    @property
    def n_missing(self) -> pd.Series:
        """The number of gaps in each coded column."""
        return pd.Series(np.isnan(np.asarray(self._incomplete.X)).sum(axis=0), index=self._predictors)

    @property
    @computation()
    def imputed(self) -> pd.DataFrame:
        """The coded predictors, with each gap's mean given the row's other cells and its response."""
        return pd.DataFrame(self._regression.imputed(self._fit, self.scale), self._incomplete.index, self._predictors)

    def refit(self, data: Any = None, **options: Any) -> Refit:
        """Fit the unpenalized and selected columns without a penalty, and test them.

        The arguments are those of `hdstats.results.PenalizedResult.refit`. Gaps are multiply imputed.
        """
        return self._selection.refit(data, **options)

    def fdr(self, q: float | None = None, method: str | None = None, **options: Any) -> FDRReport:
        """Discoveries by tests of all the penalized columns, which do not rest on this fit's selection.

        The arguments are those of `hdstats.results.PenalizedResult.fdr`. By default q is the model's.
        """
        return self._selection.fdr(self._settings.q if q is None else q, method, **options)

    @property
    def pvalues(self) -> NoReturn:
        raise AttributeError("This fit has no tests, because its data chose its columns. Use refit() or fdr().")

    bse = zvalues = conf_int = pvalues

    def summary_frame(self) -> pd.DataFrame:
        problem, first = self._regression.problem, int(self._incomplete.intercept)
        missing = np.append(np.zeros(first, dtype=int), self.n_missing)
        table = {"coef": self.params, "inclusion probability": self._solution.inclusion, "missing": missing}
        frame = pd.DataFrame(table).assign(penalized=problem.penalty_weights > 0)
        return frame.iloc[problem.with_unpenalized(problem.support(self._fit))]

    def summary(self, *, max_rows: int = 100) -> Summary:
        """A table to print, or to export. It lists at most `max_rows` selected terms."""
        frame, settings, missing = self.summary_frame(), self._settings, np.isnan(np.asarray(self._incomplete.X))
        penalized = frame.pop("penalized")
        tables = [
            _table("Unpenalized terms", frame.loc[~penalized, ["coef", "missing"]]),
            _table("Selected terms", frame[penalized].iloc[: check_count("max_rows", max_rows, 0)]),
        ]
        facts = [
            ("Missing cells", f"{missing.sum():,} ({missing.mean():.1%})"),
            ("Rows with gaps", str(missing.any(axis=1).sum())),
            ("Method", METHODS[settings.method]),
            ("FDR level", f"{settings.q:g}"),
            ("Lambda", number(self.lam)),
            ("Selected", f"{penalized.sum()} of {self._n_penalized}"),
        ]
        level = "With confirm=False the false discovery rate can be well above its level."
        if settings.confirm:
            level = "The false discovery rate is calibrated by simulation, not guaranteed; see also fdr()."
        notes = [
            "Zeros are hidden. Criteria score the refit of these terms; refit() also tests them.",
            f"Inclusion probabilities are given the fitted coefficients, so they overstate the certainty. {level}",
        ]
        if penalized.sum() > max_rows:
            notes.append(f"Only the first {max_rows} selected terms are listed; summary_frame() has them all.")
        if settings.sigma is not None:
            notes.append("The error SD was given.")
        if incomplete := [f"{name} ({count} rows)" for name, count in self.n_missing.items() if count]:
            notes.append(f"Imputed under a Gaussian model, assuming missing at random: {listing(incomplete)}.")
        if constant := self._names(np.flatnonzero(self._regression.sample.matrix().units == 0)):
            notes.append(f"Constant, and so set to 0: {listing(constant)}.")
        return self._summarize("adaptive Bayesian SLOPE", facts, tables, notes)

    @property
    def _size(self) -> str:
        return f"{len(self.selected)} of {self._n_penalized} columns in use at q={self._settings.q:g}"

    _label = "ABSLOPE"

    @property
    def _predictors(self) -> list[str]:
        return list(self._incomplete.names[int(self._incomplete.intercept) :])

    @cached_property
    @computation()
    def _criterion_inputs(self) -> CriterionInputs:
        return RefitCache(self._regression.problem, (self._fit,)).at(0)

    @cached_property
    @computation()
    def _selection(self) -> PenalizedResult:
        """The same columns in the model of `hdstats.lm`, whose tests allow for imputation and for selection."""
        bound = LinearSpecification().bind(self._incomplete)
        problem = Problem(bound.likelihood, SLOPE(self._settings.q), bound.design.penalty_weights, True)
        return PenalizedResult(bound, self._fit, RefitCache(problem, (self._fit,)), 0, self._settings.seed, None, None)


def _table(title: str, frame: pd.DataFrame) -> Table:
    """Counts have no decimals."""
    table = frame_table(title, frame.drop(columns="missing"))
    rows = [[*row, str(count)] for row, count in zip(table.rows, frame["missing"], strict=True)]
    return Table(title, [*table.header, "missing"], rows)
