"""Penalties that keep or drop whole groups of columns."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_number
from hdstats._core.grouped import GroupPenalty
from hdstats._core.shapes import ElasticNetShape, MCPShape, SCADShape, Shape
from hdstats.penalties.base import Columns, Penalty


@dataclass(frozen=True)
class Grouped(Penalty):
    """A penalty on t, the root mean square of each group's part of the linear predictor.

    With ``standardize=False``, t is the Euclidean norm of the group's coefficients.

    Parameters
    ----------
    groups : array_like or dict, optional
        A label for each penalized column, or labels by the name of a column or term. By default each
        term of the formula is a group.
    """

    groups: Any = field(default=None, repr=False, hash=False)

    def __post_init__(self) -> None:
        groups = self.groups
        if isinstance(groups, pd.Series) and not pd.api.types.is_integer_dtype(groups.index):
            groups = groups.to_dict()
        if isinstance(groups, Mapping):
            object.__setattr__(self, "groups", dict(groups))
        elif groups is not None:
            ordered = pd.api.types.is_list_like(groups, allow_sets=False)
            labels = tuple(groups.tolist() if hasattr(groups, "tolist") else groups) if ordered else ()
            if not ordered or any(map(pd.api.types.is_list_like, labels)):
                raise (ValueError if ordered else TypeError)(
                    "groups must give one label for each penalized column, such as [0, 0, 1, 1], or be a dict of "
                    f"labels by name; not {groups!r:.60}."
                )
            object.__setattr__(self, "groups", labels)


class GroupSum(Grouped):
    """The sum over groups of P(t; lambda w sqrt(rank)), where w is the group's penalty weight."""

    @abstractmethod
    def shape(self) -> Shape: ...

    @property
    def convex(self) -> bool:
        return self.shape().concavity == 0

    def compile(self, columns: Columns) -> GroupPenalty:
        assert columns.layout is not None
        weights = columns.layout.weights * np.sqrt(columns.layout.ranks)
        return GroupPenalty(self.shape(), columns.layout, weights, columns.centres is not None)


@dataclass(frozen=True)
class GroupLasso(GroupSum):
    """lambda sqrt(rank) t for each group (Yuan and Lin 2006). See `Grouped` for ``groups``."""

    def shape(self) -> Shape:
        return ElasticNetShape(1, 0)


@dataclass(frozen=True)
class GroupSCAD(GroupSum):
    """SCAD, with a > 2, of each group's t. See `Grouped` for ``groups``."""

    a: float = 3.7

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("SCAD's a", self.a, above=2)

    def shape(self) -> Shape:
        return SCADShape(self.a)


@dataclass(frozen=True)
class GroupMCP(GroupSum):
    """MCP, with a > 1, of each group's t. See `Grouped` for ``groups``."""

    a: float = 3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("MCP's a", self.a, above=1)

    def shape(self) -> Shape:
        return MCPShape(self.a)
