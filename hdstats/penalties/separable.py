"""Penalties that add up one function of each standardized coefficient's magnitude t."""

from abc import abstractmethod
from dataclasses import dataclass

from hdstats._checks import check_number
from hdstats._core.separable import SeparablePenalty
from hdstats._core.shapes import ElasticNetShape, MCPShape, SCADShape, Shape
from hdstats.penalties.base import Columns, Penalty


class Separable(Penalty):
    """The sum over columns of P(t; lambda w), where w is the column's penalty weight."""

    @abstractmethod
    def shape(self, response_scale: float = 1.0) -> Shape:
        """The function P."""

    @property
    def convex(self) -> bool:
        return self.shape().concavity == 0

    def compile(self, columns: Columns) -> SeparablePenalty:
        shape = self.shape(columns.response_scale)
        return SeparablePenalty(shape, columns.weights, columns.scales, columns.centres)


@dataclass(frozen=True)
class Lasso(Separable):
    """lambda t."""

    def shape(self, response_scale: float = 1.0) -> Shape:
        return ElasticNetShape(1, 0)


@dataclass(frozen=True)
class Ridge(Separable):
    """lambda t^2 / 2. It shrinks but never selects, and is tuned by cross-validation."""

    @property
    def selects(self) -> bool:
        return False

    def ridge_part(self, response_scale: float) -> float:
        return 1.0

    def shape(self, response_scale: float = 1.0) -> Shape:
        return ElasticNetShape(0, 1)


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

    def ridge_part(self, response_scale: float) -> float:
        return (1 - self.l1_ratio) / response_scale

    def shape(self, response_scale: float = 1.0) -> Shape:
        return ElasticNetShape(self.l1_ratio, self.ridge_part(response_scale))


@dataclass(frozen=True)
class SCAD(Separable):
    """The lasso up to t = lambda, levelling off to a constant at t = a lambda (Fan and Li 2001).

    Parameters
    ----------
    a : float
        Above 2.
    """

    a: float = 3.7

    def __post_init__(self) -> None:
        check_number("SCAD's a", self.a, above=2)

    def shape(self, response_scale: float = 1.0) -> Shape:
        return SCADShape(self.a)


@dataclass(frozen=True)
class MCP(Separable):
    """lambda t - t^2 / 2a up to t = a lambda, and constant beyond (Zhang 2010).

    Parameters
    ----------
    a : float
        Above 1.
    """

    a: float = 3.0

    def __post_init__(self) -> None:
        check_number("MCP's a", self.a, above=1)

    def shape(self, response_scale: float = 1.0) -> Shape:
        return MCPShape(self.a)
