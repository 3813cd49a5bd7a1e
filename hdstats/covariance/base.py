"""What fitting, tuning and tests need to know about the dependence between rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np

from hdstats._typing import Floats, Indices, Mask


class Rows(Protocol):
    """As much of a sample as a covariance sees."""

    @property
    def is_centred(self) -> bool: ...
    @property
    def nobs(self) -> int: ...
    @property
    def weights(self) -> Floats: ...
    def gather(self, columns: Indices) -> Floats: ...


class Metric(Protocol):
    """W^-1 at some theta, where the rows have the covariance W times a scale."""

    def solve(self, columns: Floats, /) -> Floats:
        """W^-1 columns."""

    def whiten(self, columns: Floats, /) -> Floats:
        """B columns, for a B with B'B = W^-1 that mixes no subjects."""

    def whiten_transposed(self, columns: Floats, /) -> Floats: ...


@dataclass(frozen=True)
class Stratum:
    """The dimensions of the response from which one variance is estimated, and the columns that use them up."""

    dimensions: int
    holds: Callable[[Indices], Mask]
    _known: dict[int, bool] = field(default_factory=dict)

    def count(self, columns: Indices) -> int:
        if new := [column for column in columns.tolist() if column not in self._known]:
            self._known.update(zip(new, self.holds(np.array(new)).tolist(), strict=True))
        return sum(self._known[column] for column in columns.tolist())


class Covariance(ABC):
    """The form of W, whose parameters are theta. A likelihood evaluates it as a `Metric`."""

    @property
    @abstractmethod
    def n_parameters(self) -> int: ...

    @property
    def is_diagonal(self) -> bool:
        """Whether W is the known inverse of the rows' weights."""
        return self.n_parameters == 0

    @property
    @abstractmethod
    def subjects(self) -> Indices | None:
        """Each row's independent unit, unless the rows are those."""

    @property
    def units(self) -> Indices | None:
        """What folds and splits keep whole."""
        return self.subjects

    @property
    @abstractmethod
    def factors(self) -> list[tuple[Indices, Floats]]:
        """The labels and the columns that W depends on, which tell apart rows that are otherwise equal."""

    @abstractmethod
    def subset(self, rows: Indices) -> Self: ...

    @abstractmethod
    def subject_level(self, sample: Rows, columns: Indices) -> Mask:
        """The columns that subjects alone inform, however many rows each has."""

    @abstractmethod
    def strata(self, sample: Rows) -> list[Stratum]:
        """Those of the variances that columns could use up long before they use up the rows."""

    @abstractmethod
    def is_identified(self, sample: Rows, with_error: bool) -> bool:
        """Whether the sample can tell the parameters from each other, and from an error variance if there is one."""


@dataclass(frozen=True)
class IndependentRows(Covariance):
    n_parameters = 0
    subjects = None

    @property
    def factors(self) -> list[tuple[Indices, Floats]]:
        return []

    def subset(self, rows: Indices) -> Self:
        return self

    def subject_level(self, sample: Rows, columns: Indices) -> Mask:
        return np.zeros(len(columns), dtype=bool)

    def strata(self, sample: Rows) -> list[Stratum]:
        return []

    def is_identified(self, sample: Rows, with_error: bool) -> bool:
        return sample.nobs > 1


INDEPENDENT = IndependentRows()


@dataclass(frozen=True)
class RowWeights:
    """The metric of independent rows."""

    weights: Floats

    def solve(self, columns: Floats) -> Floats:
        return columns * self.weights[:, None]

    def whiten(self, columns: Floats) -> Floats:
        return columns * np.sqrt(self.weights)[:, None]

    whiten_transposed = whiten
