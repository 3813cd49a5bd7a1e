"""What every penalty offers the fitting code."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from hdstats._core.penalty import Penalty as CorePenalty
from hdstats._typing import Floats


@dataclass(frozen=True)
class Columns:
    """What a penalty is told about the solver's normalized columns."""

    weights: Floats  # 0 where unpenalized
    scales: Floats  # a normalized coefficient times its scale is what is penalized
    centres: Floats | None  # given where the scales follow a mixed model's metric
    response_scale: float


class Penalty(ABC):
    """Base of all penalties. They are immutable descriptions; `compile` makes the solver's object."""

    @property
    def selects(self) -> bool:
        """Whether it sets coefficients to exactly 0."""
        return True

    @property
    def convex(self) -> bool:
        return True

    @property
    def default_rule(self) -> str:
        return "ebic" if self.selects else "cv"

    def ridge_part(self, response_scale: float) -> float:
        """The second derivative at lambda = 1 of a convex penalty, which lowers its degrees of freedom."""
        return 0.0

    @abstractmethod
    def compile(self, columns: Columns) -> CorePenalty: ...
