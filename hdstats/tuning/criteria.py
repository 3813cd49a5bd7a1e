"""Information criteria, with n rows, p penalized columns, k of them selected and d parameters in all.

Under a group penalty, k and p count groups. In a Cox model n counts events.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from hdstats._checks import check_flag, check_number
from hdstats._typing import Floats, Indices
from hdstats.engine import Problem, SolutionPath, solve_path
from hdstats.penalties import Sorted
from hdstats.tuning.refits import CriterionInputs, RefitCache
from hdstats.tuning.rule import Choice, Rule, best_position
from hdstats.tuning.stopping import Stopping


@dataclass(frozen=True)
class Criterion(Rule):
    """Scores the maximum-likelihood refit of each support or, with ``refit=False``, the penalized fit."""

    refit: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        check_flag("refit", self.refit)

    @property
    def name(self) -> str:
        return type(self).__name__

    def largest_support(self, problem: Problem) -> float:
        return problem.largest_support if problem.penalty.selects else np.inf

    @abstractmethod
    def score(self, models: list[CriterionInputs], refits: RefitCache) -> list[float]: ...

    def scores(self, refits: RefitCache) -> Floats:
        scores = np.full(len(refits.fits), np.inf)
        models = refits.criterion_inputs(range(refits.n_eligible), self.refit)
        scores[: len(models)] = self.score(models, refits)
        return scores

    def choose(self, refits: RefitCache, seed: int, index: pd.Index) -> Choice:
        return self.choose_by(refits, self.scores(refits))

    def choose_by(self, refits: RefitCache, scores: Floats) -> Choice:
        if refits.n_eligible == 0:
            raise ValueError(
                f"Every lambda selects at least {min(map(len, refits.supports))} columns, too many for {self.name} "
                "to judge. Include larger lambdas, or use select='cv'."
            )
        position, notes = best_position(refits, scores), []
        if position == refits.n_eligible - 1 < len(scores) - 1 and len(refits.supports[position]):
            notes.append(
                f"{self.name} was still falling at the limit of what it can judge. "
                "Either many columns matter, or it is too lenient for so many candidates."
            )
        if scores.min() < scores[position]:
            notes.append(f"A fit that did not converge had a better {self.name}, and was passed over.")
        return Choice(position, self.describe(refits.problem), scores, notes=tuple(notes))

    def describe(self, problem: Problem) -> str:
        return f"{self.name} of the {'refit' if self.refit and problem.penalty.selects else 'penalized fit'}"


class LikelihoodCriterion(Criterion):
    def largest_support(self, problem: Problem) -> float:
        """Nor can a model win whose columns cost more than any fit could gain."""
        if not problem.penalty.selects or isinstance(problem.penalty, Sorted):
            return super().largest_support(problem)
        return min(
            problem.largest_support, problem.likelihood.attainable_gain(problem.unpenalized) / self._cost(problem)
        )

    def _cost(self, problem: Problem) -> float:
        return self.complexity(problem.sample.n_units, max(problem.n_candidates, 2), 1, 1)

    def path(self, problem: Problem) -> SolutionPath:
        if not (self.refit and problem.is_tall and problem.penalty.selects) or isinstance(problem.penalty, Sorted):
            return super().path(problem)
        stopping = Stopping(problem, partial(self.value, n=problem.sample.nobs), self._cost(problem))
        return solve_path(problem, largest=self.largest_support(problem), is_decided=stopping.is_decided)

    def score(self, models: list[CriterionInputs], refits: RefitCache) -> list[float]:
        problem, n = refits.problem, refits.problem.sample.nobs
        # A shrunken fit too comes to interpolate, and its likelihood then grows without limit.
        most = np.inf if problem.penalty.selects else problem.largest_shrunken
        return [self.value(model, n) if model.size <= most else np.inf for model in models]

    def value(self, model: CriterionInputs, n: int) -> float:
        d = model.df + model.likelihoods.n_nuisance
        return self.complexity(model.n_counted(n), max(model.n_candidates, 1), model.size, d) - 2 * model.llf_by_unit

    def of_least_squares(self, shares: Floats, k: Indices | int, n: int, p: int) -> Floats:
        """Its value, but for a constant, where k columns leave these shares of a normal response's squares."""
        return n * np.log(shares) + k * self.complexity(n, p, 1, 1)

    @abstractmethod
    def complexity(self, n: float, p: int, k: float, d: float) -> float: ...


@dataclass(frozen=True)
class AIC(LikelihoodCriterion):
    """-2 llf + 2d."""

    def complexity(self, n: float, p: int, k: float, d: float) -> float:
        return 2 * d


@dataclass(frozen=True)
class BIC(LikelihoodCriterion):
    """-2 llf + d log n."""

    def complexity(self, n: float, p: int, k: float, d: float) -> float:
        return d * math.log(n)


@dataclass(frozen=True)
class EBIC(LikelihoodCriterion):
    """BIC + 2 gamma k log p, the default rule of a named penalty that selects.

    Parameters
    ----------
    gamma : float
        From 0 (BIC) to 1.
    refit : bool
        False scores the penalized fit.
    """

    gamma: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("EBIC's gamma", self.gamma, at_least=0, at_most=1)

    @property
    def name(self) -> str:
        return "EBIC" if self.gamma == 1 else f"EBIC (gamma {self.gamma:g})"

    def complexity(self, n: float, p: int, k: float, d: float) -> float:
        return d * math.log(n) + 2 * self.gamma * k * math.log(p)


@dataclass(frozen=True)
class EBICR(EBIC):
    """EBIC - k log(2 pi) + (k + 2) G / n, where the selected columns lower -2 llf by G (Gohain and Jansson 2023).

    The last term grows as a fit comes to interpolate, so that even a search of all supports keeps no noise. It is the
    default rule of `hdstats.penalties.Subset` if the candidates could fit the data exactly. Parameters as for `EBIC`.
    """

    @property
    def name(self) -> str:
        return super().name.replace("EBIC", "EBIC-R")

    def complexity(self, n: float, p: int, k: float, d: float) -> float:
        return super().complexity(n, p, k, d) - k * math.log(2 * math.pi)

    def of_least_squares(self, shares: Floats, k: Indices | int, n: int, p: int) -> Floats:
        return super().of_least_squares(shares, k, n, p) - (k + 2) * np.log(shares)

    def score(self, models: list[CriterionInputs], refits: RefitCache) -> list[float]:
        n, null, scores = refits.problem.sample.nobs, refits.null, super().score(models, refits)
        gains = [2 * (model.llf_by_unit - null.llf_by_unit) / model.n_counted(n) for model in models]
        return [
            score + (model.size + 2) * max(gain, 0) for score, model, gain in zip(scores, models, gains, strict=True)
        ]


@dataclass(frozen=True)
class HBIC(LikelihoodCriterion):
    """-2 llf + k log(log n) log p."""

    def complexity(self, n: float, p: int, k: float, d: float) -> float:
        return k * math.log(math.log(max(n, 3))) * math.log(p)


CRITERIA = {"aic": AIC(), "bic": BIC(), "ebic": EBIC(), "hbic": HBIC()}


@dataclass(frozen=True)
class Cp(Criterion):
    """Mallows' RSS + 2 sigma^2 df, with the deviance for RSS in a GLM.

    sigma^2, and a mixed model's covariance, come from one reference fit: that on all columns if they are
    at most half as many as the rows, else the one that EBIC chooses.

    Parameters
    ----------
    sigma : float, optional
        The error's standard deviation, if it is known.
    refit : bool
        False scores the penalized fit.
    """

    sigma: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sigma is not None:
            check_number("sigma", self.sigma, above=0)

    def score(self, models: list[CriterionInputs], refits: RefitCache) -> list[float]:
        if not models:
            return []
        likelihood, sample = refits.problem.likelihood, refits.problem.sample
        full = likelihood.estimate(np.arange(sample.n_columns)) if sample.n_columns <= sample.nobs / 2 else None
        position = int(np.argmin(EBIC().scores(refits))) if full is None else 0
        reference = full or refits.at(position)
        fit = reference.fit
        variance = likelihood.tests.working_variance(fit, reference.scale) if self.sigma is None else self.sigma**2
        variance *= sample.nobs / sample.n_units
        return [likelihood.deviance(sample.eta(model.fit), fit.nuisance) + 2 * variance * model.df for model in models]
