"""Old portfolios. They held no returns, so their risks are stored figures, and they cannot be solved again."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from hdstats.beyond.base import CovarianceModel, Solution
from hdstats.beyond.inputs import Moments
from hdstats.beyond.portfolios import results
from hdstats.beyond.portfolios.model import Portfolio
from hdstats.io.release_0_1.stored import Builder, Stored
from hdstats.io.saved import NeedsDataError
from hdstats.tuning.rule import Choice


class _WithoutReturns(Portfolio):
    def __init__(self, build: Builder, olds: Sequence[Stored]) -> None:
        names, nobs, dropped, penalty = build.get(olds[0], "_names", "nobs", "_dropped", "penalty")
        moments = Moments(names, np.empty((0, 0)), nobs, None, dropped)
        CovarianceModel.__init__(self, moments, penalty, len(names), "assets")
        self.tracks, self.by_name = build.get(olds[0], "_tracks", "_by_name")
        self.figures = {build(old.state["lam"]): build.get(old, "risk", "mean_return") for old in olds}

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NeedsDataError("That needs the returns, which a portfolio of hdstats 0.1.0 did not keep. Fit it again.")

    solutions = cross_validate = fit_path = _refuse


class PortfolioResult(results.PortfolioResult):
    _model: _WithoutReturns

    @property
    def risk(self) -> float:
        return float(self._model.figures[self.lam][0])

    @property
    def mean_return(self) -> float:
        return float(self._model.figures[self.lam][1])


class PortfolioPath(results.PortfolioPath):
    def _at(self, lam: float, position: int | None) -> PortfolioResult:
        return PortfolioResult(self._model, self._solution(lam, position), _path=self)

    def _criteria(self) -> dict[str, Any]:
        fits = [PortfolioResult(self._model, fit) for fit in self._fits]
        return {
            "clusters": [fit.pattern.abs().max() for fit in fits],
            "risk": [fit.risk for fit in fits],
            "mean_return": [fit.mean_return for fit in fits],
        }


def solution(build: Builder, old: Stored, estimate: str) -> Solution[Any]:
    return Solution(*build.get(old, "lam", estimate, "kkt_violation", "tol"))


def choice(build: Builder, old: Stored) -> Choice | None:
    """Of a graph, a portfolio or the Dantzig selector, which kept their rule's name but not its scores."""
    rule = build(old.state["chosen_by"])
    return None if rule == "the user" else Choice(0, rule)


def result(build: Builder, old: Stored) -> PortfolioResult:
    return PortfolioResult(_WithoutReturns(build, [old]), solution(build, old, "_weights"), choice(build, old))


def path(build: Builder, old: Stored) -> PortfolioPath:
    olds = old.state["_results"]
    return PortfolioPath(_WithoutReturns(build, olds), tuple(solution(build, each, "_weights") for each in olds))
