"""What every penalty offers the fitting code."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from hdstats._core.penalty import Penalty as CorePenalty
from hdstats._typing import Floats, Indices


@dataclass(frozen=True)
class Blocks:
    """The solver's columns in blocks: block b holds members[starts[b]:starts[b + 1]].

    A block's coefficients have the norm |L' beta|, for the lower triangular L stored by rows in `roots`.
    """

    starts: Indices
    members: Indices
    block_of: Indices
    roots: Floats
    gains: Floats  # bounds on the gradient norm of a residual of root mean square 1; 0 for a column that cannot be used
    weights: Floats  # 0 where unpenalized
    ranks: Indices


@dataclass(frozen=True)
class Columns:
    """What a penalty is told about the solver's normalized columns."""

    weights: Floats  # 0 where unpenalized
    scales: Floats  # a normalized coefficient times its scale is what is penalized
    centres: Floats | None = None  # given where the scales follow a mixed model's metric
    response_scale: float = 1.0
    curvature: float = 1.0  # of the loss in a normalized column, without predictors
    layout: Blocks | None = None  # for a penalty on blocks
    sequence: Floats | None = None  # for a sorted penalty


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

    def ridge_part(self, t: Floats, response_scale: float) -> Floats:
        """A convex penalty's second derivative at lambda = 1, which lowers its degrees of freedom."""
        return 0 * t

    @abstractmethod
    def compile(self, columns: Columns) -> CorePenalty: ...
