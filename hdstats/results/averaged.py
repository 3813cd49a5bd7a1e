"""The average of several penalized fits, made for prediction."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from hdstats._checks import check_count
from hdstats._parallel import computation
from hdstats._typing import Floats
from hdstats.engine import Fit, Likelihood, Likelihoods, Nuisance, Problem
from hdstats.likelihoods.specification import BoundModel
from hdstats.report import Summary, Table, frame_table, number
from hdstats.results.base import Result
from hdstats.results.path import Path
from hdstats.results.penalized import PenalizedResult
from hdstats.tuning import CrossValidation, RefitCache
from hdstats.tuning.averaging import averaged_problems, averaging_weights, coarse_path

_NO_SELECTION = "An average made for prediction is not a selection"


@dataclass(frozen=True, eq=False, repr=False)
class AveragedResult(Result):
    """One linear model whose coefficients are a weighted mean of cross-validated fits'. It is not a selection.

    `selected` lists the penalized columns in use, which with ridge are all. `lam` is NaN: each member has its own.
    `kkt_violation` is the worst of the averaged members'.
    """

    _members: tuple[PenalizedResult, ...]
    _losses: Floats
    _weights: Floats

    @property
    def members(self) -> dict[str, PenalizedResult]:
        """The tuned fits, by the names "MCP", "Lasso", "ElasticNet" and "Ridge", whatever their weights."""
        return {type(member.penalty).__name__: member for member in self._members}

    @property
    def averaging(self) -> pd.DataFrame:
        """Each member's weight, cross-validated loss, lambda, and number of penalized columns in use."""
        table = {"weight": self._weights, "CV loss": self._losses, "lam": [member.lam for member in self._members]}
        return pd.DataFrame(table | {"columns": [len(each.selected) for each in self._members]}, list(self.members))

    @cached_property
    def df_model(self) -> float:
        """The weighted mean of the members' degrees of freedom."""
        pairs = zip(self._weights, self._members, strict=True)
        return float(sum(weight * member.df_model for weight, member in pairs if weight))

    @property
    def llf(self) -> float:
        return self._evaluated[0].llf

    @property
    def scale(self) -> float:
        return self._evaluated[1]

    def summary_frame(self) -> pd.DataFrame:
        params, penalized = self.params, self._bound.design.penalty_weights > 0
        return pd.DataFrame({"coef": params, "penalized": penalized})[(params != 0) | ~penalized]

    @computation()
    def summary(self, *, max_rows: int = 20) -> Summary:
        """A table to print, or to export. It lists the `max_rows` penalized terms that move predictions most."""
        frame, fit, max_rows = self.summary_frame(), self._fit, check_count("max_rows", max_rows, 0)
        used = fit.columns[self._bound.design.penalty_weights[fit.columns] > 0]
        params, sds = self.params.iloc[used], self._bound.likelihood.sample.matrix().sds[used]
        terms = pd.DataFrame({"coef": params, "per SD": params * sds})
        rows = [
            [name, f"{weight:.2f}", number(loss), number(lam), str(columns)]
            for name, weight, loss, lam, columns in self.averaging.itertuples()
        ]
        tables = [
            Table("Averaged fits", ["", "weight", "CV loss", "lambda", "columns"], rows),
            frame_table("Unpenalized terms", frame.loc[~frame["penalized"], ["coef"]]),
            frame_table("Largest penalized terms", terms.sort_values("per SD", key=abs, ascending=False)[:max_rows]),
        ]
        facts = [
            ("Tuned by", self._members[0].chosen_by),
            ("Columns in use", f"{len(self.selected)} of {self._n_penalized}"),
        ]
        notes = [
            "This is an average made for prediction, and not a selection: a column's presence or size is no evidence "
            "that it matters. For that, use model.fit() and its fdr().",
            "The CV losses chose the lambdas and the weights, so they are optimistic. "
            "model.validate(goal='predict') measures the predictions.",
        ]
        if len(used) > max_rows:
            notes.append(f"Only {max_rows} penalized terms are listed; summary_frame() has them all.")
        if fit.firth:
            notes.append("The unpenalized terms separate the outcomes. Firth's correction for them keeps them finite.")
        return self._summarize("average for prediction", facts, tables, notes)

    def refit(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refuses, as do `fdr`, `debiased`, `stability`, `diagnose`, `outliers` and `predict_interval`."""
        raise ValueError(f"{_NO_SELECTION}, and has no tests or intervals. Call this on model.fit(), without goal=.")

    fdr = debiased = stability = diagnose = outliers = predict_interval = refit

    def scores(self, *, by_laplace: bool = False) -> NoReturn:
        """Refuses: `hdstats.compare` ranks selections."""
        raise ValueError(f"{_NO_SELECTION}, and has no criteria. Compare predictions by model.validate().")

    @property
    def pvalues(self) -> NoReturn:
        raise AttributeError(f"{_NO_SELECTION}, and has no tests. Use model.fit().refit() or model.fit().fdr().")

    bse = zvalues = conf_int = pvalues

    @property
    def path(self) -> NoReturn:
        raise AttributeError("An average has no single penalty or path. Each member has: see result.members['Lasso'].")

    penalty = tuning = plot_tuning = path

    @property
    def _criterion_inputs(self) -> NoReturn:
        raise AttributeError(f"{_NO_SELECTION}, and has no criteria. Compare predictions by model.validate().")

    def _criterion_facts(self, llf_name: str, llf: float) -> list[tuple[str, str]]:
        return [("Degrees of freedom", f"{self.df_model:.1f}")]

    @cached_property
    @computation()
    def _evaluated(self) -> tuple[Likelihoods, float]:
        likelihood = self._bound.likelihood
        return likelihood.evaluate(likelihood.sample.eta(self._fit), self._fit.nuisance, self.df_model)

    @property
    def _failure(self) -> str:
        return "A fit in this average, or its variances, did not converge, so its estimates cannot be trusted."

    @property
    def _size(self) -> str:
        return f"{len(self.selected)} of {self._n_penalized} columns in use, an average for prediction"

    @property
    def _label(self) -> str:
        return "Average"


def averaged_result(bound: BoundModel, problem: Problem, rule: CrossValidation, seed: int) -> AveragedResult:
    """The seed and the data decide the folds, so every member has the same.

    If the unpenalized terms separate the outcomes, the members are fitted to Firth's augmented data for those terms.
    """
    firth = bool(problem.likelihood.diverging(problem.unpenalized).size)
    likelihood = problem.likelihood.tests.augmented(problem.unpenalized) if firth else problem.likelihood
    members, fits, losses = [], [], []
    for observed in averaged_problems(problem):
        solved = replace(observed, likelihood=likelihood)
        solutions = coarse_path(solved)
        choice = rule.choose(RefitCache(solved, solutions.fits), seed, bound.design.index, observed)
        assert choice.scores is not None
        refits, fit = RefitCache(observed, solutions.fits), replace(solutions.fits[choice.position], firth=firth)
        path = Path(bound, refits, solutions.stop_reason)
        members.append(PenalizedResult(bound, fit, refits, choice.position, seed, choice, path).warn_if_failed())
        fits.append(fit)
        losses.append(choice.scores[choice.position])
    weights = averaging_weights(problem.likelihood, np.array(losses))
    averaged = [member for member, weight in zip(members, weights, strict=True) if weight]
    dense = weights @ np.array([member.params.to_numpy() for member in members])
    columns = np.union1d(np.flatnonzero(dense), problem.unpenalized)
    fit = replace(fits[weights.argmax()], lam=np.nan, columns=columns, coefficients=dense[columns])
    eta = problem.sample.eta(fit)
    nuisance, settled = _variances_at(problem.likelihood, eta, fit)
    converged = settled and all(member.converged for member in averaged)
    fit = replace(
        fit,
        nuisance=nuisance,
        deviance=problem.likelihood.deviance(eta, nuisance),
        converged=converged,
        violation=max(member.kkt_violation for member in averaged),
    )
    return AveragedResult(bound, fit, tuple(members), np.array(losses), weights).warn_if_failed()


def _variances_at(likelihood: Likelihood, eta: Floats, fit: Fit) -> tuple[Nuisance, bool]:
    """A mixed model's by maximum likelihood given the fixed effects, as in any penalized fit; and whether found."""
    sample = likelihood.sample
    if sample.covariance.is_diagonal:
        return fit.nuisance, True
    estimate = likelihood.on(replace(sample, intercept=False, offset=sample.offset + eta)).estimate(fit.columns[:0])
    assert estimate is not None
    return estimate.fit.nuisance, estimate.fit.converged
