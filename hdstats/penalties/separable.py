"""Penalties that add up one function of each standardized coefficient's magnitude t."""

from abc import abstractmethod
from dataclasses import dataclass, field

import numpy as np

from hdstats._checks import check_number
from hdstats._core import shapes
from hdstats._core.grouped import GroupPenalty
from hdstats._core.separable import SeparablePenalty
from hdstats._typing import Floats
from hdstats.penalties.base import Columns, Penalty


class Separable(Penalty):
    """The sum over columns of P(t; lambda w), where w is the column's penalty weight.

    In a multinomial model, t is the norm of a column's coefficients for all classes, about their mean.
    """

    @abstractmethod
    def shape(self, response_scale: float = 1.0) -> shapes.Shape:
        """The function P."""

    @property
    def convex(self) -> bool:
        return self.shape().concavity == 0

    @property
    def is_ridge(self) -> bool:
        """Whether P is a multiple of t^2."""
        return not self.selects

    def compile(self, columns: Columns) -> SeparablePenalty | GroupPenalty:
        shape = self.shape(columns.response_scale)
        if columns.layout is not None:  # each column has a coefficient for each class
            return GroupPenalty(shape, columns.layout, columns.layout.weights.copy(), False)
        return SeparablePenalty(shape, columns.weights, columns.scales, columns.centres, columns.curvature)


@dataclass(frozen=True)
class Lasso(Separable):
    """lambda t."""

    def shape(self, response_scale: float = 1.0) -> shapes.Shape:
        return shapes.ElasticNetShape(1, 0)


@dataclass(frozen=True)
class Ridge(Separable):
    """lambda t^2 / 2. It shrinks but never selects, and is tuned by cross-validation."""

    @property
    def selects(self) -> bool:
        return False

    def ridge_part(self, t: Floats, response_scale: float) -> Floats:
        return np.ones_like(t)

    def shape(self, response_scale: float = 1.0) -> shapes.Shape:
        return shapes.ElasticNetShape(0, 1)


@dataclass(frozen=True)
class ElasticNet(Separable):
    """lambda (r t + (1 - r) t^2 / 2s), where s is the response's standard deviation (1 in a GLM).

    Parameters
    ----------
    l1_ratio : float
        r, from 0 to 1.
    """

    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        check_number("l1_ratio", self.l1_ratio, at_least=0, at_most=1)

    @property
    def selects(self) -> bool:
        return self.l1_ratio > 0

    def ridge_part(self, t: Floats, response_scale: float) -> Floats:
        return np.full_like(t, (1 - self.l1_ratio) / response_scale)

    def shape(self, response_scale: float = 1.0) -> shapes.Shape:
        return shapes.ElasticNetShape(self.l1_ratio, (1 - self.l1_ratio) / response_scale)


@dataclass(frozen=True)
class SCAD(Separable):
    """The lasso up to t = lambda, levelling off to a constant at t = a lambda, with a > 2 (Fan and Li 2001)."""

    a: float = 3.7

    def __post_init__(self) -> None:
        check_number("SCAD's a", self.a, above=2)

    def shape(self, response_scale: float = 1.0) -> shapes.Shape:
        return shapes.SCADShape(self.a)


@dataclass(frozen=True)
class Subset(SCAD):
    """The columns that minimize the criterion, with unshrunken coefficients. It is the default.

    A search finds them, starting from SCAD's path. That path is also what ``lam=`` and cross-validation use.
    """

    a: float = field(default=3.7, repr=False)

    @property
    def default_rule(self) -> str:
        return "ebicr"


@dataclass(frozen=True)
class MCP(Separable):
    """lambda t - t^2 / 2a up to t = a lambda, and constant beyond, with a > 1 (Zhang 2010)."""

    a: float = 3.0

    def __post_init__(self) -> None:
        check_number("MCP's a", self.a, above=1)

    def shape(self, response_scale: float = 1.0) -> shapes.Shape:
        return shapes.MCPShape(self.a)


@dataclass(frozen=True)
class Bridge(Separable):
    """lambda t^q, with 0 < q <= 2 (Frank and Friedman 1993). It selects for q <= 1, and is convex for q >= 1."""

    q: float = 0.5

    def __post_init__(self) -> None:
        check_number("The bridge's q", self.q, above=0, at_most=2)

    @property
    def selects(self) -> bool:
        return self.q <= 1

    @property
    def is_ridge(self) -> bool:
        return self.q == 2

    def ridge_part(self, t: Floats, response_scale: float) -> Floats:
        return 0 * t if self.selects else self.q * (self.q - 1) * np.maximum(t, 1e-100) ** (self.q - 2)

    def shape(self, response_scale: float = 1.0) -> shapes.Shape:
        return shapes.ElasticNetShape(2 - self.q, 2 * self.q - 2) if self.q in (1, 2) else shapes.BridgeShape(self.q)


@dataclass(frozen=True)
class L0(Separable):
    """lambda for each coefficient that is not 0: hard thresholding."""

    def shape(self, response_scale: float = 1.0) -> shapes.Shape:
        return shapes.L0Shape()


@dataclass(frozen=True)
class SICA(Separable):
    """lambda (a + 1) t / (a + t / s), where s is the response's standard deviation (1 in a GLM).

    With a > 0, it runs from L0 near a = 0 to the lasso at large a (Lv and Fan 2009).
    """

    a: float = 1.0

    def __post_init__(self) -> None:
        check_number("SICA's a", self.a, above=0)

    def shape(self, response_scale: float = 1.0) -> shapes.Shape:
        return shapes.SICAShape(self.a, response_scale)


class Concave(Separable):
    """Base of a penalty written in Python: define `value` and `derivative`, for one t >= 0 at a time.

    P must start at 0, with a positive finite slope that grows with lambda, never rises with t and never
    turns negative.
    """

    @abstractmethod
    def value(self, t: float, lam: float) -> float: ...

    @abstractmethod
    def derivative(self, t: float, lam: float) -> float: ...

    def shape(self, response_scale: float = 1.0) -> shapes.Shape:
        # The solver cannot raise in the middle of a sweep, so that a mistake must show itself here.
        grid = np.append(0, np.geomspace(1e-4, 1e2, 25)).tolist()
        values, slopes = (np.array([function(t, 1.0) for t in grid]) for function in (self.value, self.derivative))
        chords, slack = np.diff(values) / np.diff(grid), 1e-6 * slopes[0]
        if not (
            values[0] == 0
            and 0 < slopes[0] < self.derivative(0.0, 2.0) < np.inf
            and slopes[-1] >= 0
            and np.all((chords <= slopes[:-1] + slack) & (chords >= slopes[1:] - slack))
        ):
            raise ValueError(
                f"{type(self).__name__}.value must be 0 at t = 0, non-decreasing and concave, and .derivative must "
                "be its slope: at t = 0 finite, positive and growing with lam."
            )
        return shapes.PythonShape(self.value, self.derivative)
