"""What graphs and portfolios share: each is a sorted-L1 problem on a covariance matrix."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from hdstats._checks import check_count
from hdstats._typing import Floats
from hdstats.beyond.inputs import Moments
from hdstats.beyond.norms import sequence_of, sorted_penalty
from hdstats.penalties import Penalty
from hdstats.report import Summary, Table
from hdstats.results.path_protocol import BasePath, Tuned
from hdstats.results.protocol import TunedResult
from hdstats.tuning import Choice, Rule, as_rule

Estimate = TypeVar("Estimate")


@dataclass(frozen=True)
class Solution(Generic[Estimate]):
    lam: float
    estimate: Estimate
    violation: float
    tol: float

    @property
    def converged(self) -> bool:
        return bool(self.violation <= self.tol)


class CovarianceModel(ABC, Generic[Estimate]):
    """`count` things are penalized, which `what` names."""

    def __init__(self, moments: Moments, penalty: Any, count: int, what: str) -> None:
        self.moments, self.nobs, self.penalty = moments, moments.nobs, sorted_penalty(penalty)
        self.sequence = sequence_of(self.penalty, count, what, moments.nobs)

    @abstractmethod
    def solutions(self, lambdas: Iterable[float], tol: float) -> Iterator[Solution[Estimate]]: ...


@dataclass(frozen=True, eq=False, repr=False)
class CovarianceResult(TunedResult, Generic[Estimate]):
    _model: CovarianceModel[Estimate]
    _fit: Solution[Estimate]
    _choice: Choice | None = None
    _scored_lambdas: tuple[float, ...] = ()

    @property
    def penalty(self) -> Penalty:
        return self._model.penalty

    @property
    def sequence(self) -> Floats:
        """SLOPE's weights; all 1 for the lasso."""
        return self._model.sequence.copy()

    @property
    def nobs(self) -> int | None:
        """The number of rows used; None for a covariance matrix that came without it."""
        return self._model.nobs

    @property
    def tol(self) -> float:
        """The `kkt_violation` that was allowed."""
        return self._fit.tol

    _TUNING_ADVICE = "Use fit() without lam."

    @property
    def _scored(self) -> tuple[Floats, None]:
        return np.array(self._scored_lambdas), None

    @property
    def _names(self) -> tuple[str, ...]:
        return self._model.moments.names

    @property
    def _failure(self) -> str:
        return (
            f"The fit did not converge at lambda {self.lam:.4g}: its KKT violation is {self.kkt_violation:.1e}, "
            f"and tol is {self.tol:.1e}. A larger lambda is easier to solve."
        )

    def _summarize(self, title: str, facts: list[tuple[str, str]], table: Table, notes: list[str]) -> Summary:
        rows = [("Rows used", "unknown" if self.nobs is None else str(self.nobs))]
        if dropped := self._model.moments.dropped:
            rows.append(("Rows dropped", str(dropped)))
        return Summary(title, [*rows, *self._penalty_facts, *facts, *self._convergence_facts], [table], notes)


@dataclass(frozen=True, eq=False, repr=False)
class CovariancePath(BasePath[Tuned], Generic[Tuned, Estimate]):
    _model: CovarianceModel[Estimate]
    _fits: Sequence[Solution[Estimate]]
    stop_reason: str | None = None
    _marked: float | None = None

    def _solution(self, lam: float, position: int | None) -> Solution[Estimate]:
        return next(self._model.solutions([lam], self._fits[0].tol)) if position is None else self._fits[position]

    @property
    def _facts(self) -> list[tuple[str, str]]:
        penalty = repr(self._model.penalty).removesuffix("()")
        return [("Columns", str(len(self._model.moments.names))), ("Penalty", penalty)]


def check_only_rule(rule: str | Rule | None, name: str, what: str) -> None:
    if rule is not None and as_rule(rule) != as_rule(name):
        raise ValueError(f"{what}'s only rule is {name!r}, not {rule!r}.")


def first_rows(frame: pd.DataFrame, max_rows: int, attribute: str) -> tuple[pd.DataFrame, list[str]]:
    """The top of a table, and a note if there is more."""
    if len(frame) <= check_count("max_rows", max_rows, 0):
        return frame, []
    return frame.iloc[:max_rows], [f"Only the first {max_rows} are listed; {attribute} has them all."]
