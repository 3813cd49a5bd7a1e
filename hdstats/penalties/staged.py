"""Lassos with further stages. `engine.strategies` composes the stages from the one solver."""

from dataclasses import dataclass

from hdstats._checks import check_count, check_number
from hdstats._core.penalty import Penalty as CorePenalty
from hdstats.penalties.base import Columns, Penalty
from hdstats.penalties.separable import Lasso


class Staged(Penalty):
    def compile(self, columns: Columns) -> CorePenalty:
        return Lasso().compile(columns)


@dataclass(frozen=True)
class AdaptiveLasso(Staged):
    """The lasso with weights 1 / t from an initial fit (Zou 2006).

    The initial fit is the last on the lasso's path that selects no more columns than a criterion may: nearly
    the unpenalized fit if there are few. A column that it leaves at 0 stays there.

    Parameters
    ----------
    steps : int
        Each further step takes its weights from the step before, at the same lambda.
    """

    steps: int = 1

    def __post_init__(self) -> None:
        check_count("steps", self.steps, 1)


@dataclass(frozen=True)
class RelaxedLasso(Staged):
    """The lasso selects at lambda, then fits those columns alone at phi lambda (Meinshausen 2007).

    Parameters
    ----------
    phi : float
        From 0 (no shrinkage) to 1 (the lasso).
    """

    phi: float = 0.5

    def __post_init__(self) -> None:
        check_number("phi", self.phi, at_least=0, at_most=1)


@dataclass(frozen=True)
class ThresholdedLasso(Staged):
    """The lasso at lambda, less its small coefficients, refitted without a penalty (Zhou 2010).

    Parameters
    ----------
    threshold : float
        A column is kept if its t, times the loss's curvature (1 in a linear model), exceeds this many lambdas.
    """

    threshold: float = 1.0

    def __post_init__(self) -> None:
        check_number("threshold", self.threshold, at_least=0)
