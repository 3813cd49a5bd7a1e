"""The numbers that a formula or a set of arrays boils down to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypedDict

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices
from hdstats.design.response import Response
from hdstats.storage import Storage


class DataOptions(TypedDict, total=False):
    unpenalized: Any
    penalty_weights: Any
    weights: Any
    freq_weights: Any
    offset: Any
    exposure: Any
    missing: str
    randomized: Any
    baseline: Any
    independent_rows: bool


class ResidualTerm(NamedTuple):
    """A covariance of each subject's errors, such as us(visit | subject)."""

    term: str
    structure: str
    visits: tuple[str, ...]  # in order; none under sp_exp
    arms: tuple[str, ...]  # each has a matrix of its own; none if all subjects share one


@dataclass(frozen=True)
class RandomDesign:
    """The random effects of one grouping factor; or the subjects of a `residual` covariance.

    Z then has a dummy for each visit, or the time; and a dummy for each arm.
    """

    factor: str
    levels: pd.Index  # the subjects' labels; every one has a row
    codes: Indices  # each row's position in `levels`
    Z: Floats  # rows x random effects
    names: tuple[str, ...]  # of Z's columns
    blocks: tuple[tuple[int, ...], ...]  # a partition of Z's columns; only those in one block may correlate
    residual: ResidualTerm | None = None


class NewEffects(NamedTuple):
    Z: Floats
    codes: Indices  # position in the training `levels`: -1 for a new level, -2 for a missing label


@dataclass(frozen=True)
class NewRows:
    """Rows to predict. A missing cell is NaN in the entries that depend on it."""

    index: pd.Index
    X: Floats  # rows x requested columns; a requested intercept is a column of ones
    offset: Floats | None
    random: tuple[NewEffects, ...] = ()  # for each grouping factor, if random effects were requested


class Part(NamedTuple):
    """One factor of the product that a column is."""

    name: str
    has_reference: bool = False  # it is categorical, and coded without one of its levels


class Encoder(Protocol):
    """Turns new data into numbers the way the training data were. Encoders pickle."""

    def new_rows(self, data: Any, columns: Indices, *, random: bool, **extras: Any) -> NewRows:
        """Encode ``columns`` (positions in ``Design.names``), reading only the variables they need."""

    def parts(self) -> list[tuple[Part, ...]]:
        """Those of each coefficient's column."""

    def new_design(self, data: Any, columns: Indices, **extras: Any) -> "Design":
        """Encode an independent sample, response included, whose ``names`` are just ``columns``."""


@dataclass(frozen=True)
class Randomization:
    """Positions among the coefficients."""

    columns: Indices  # the unpenalized terms that hold a randomized variable, and the lower terms that they build on
    baseline: Indices  # the candidates that it cannot have affected
    by_row: bool  # it was assigned within the levels of a mixed model, as to the patients of each centre

    def among(self, columns: Indices) -> "Randomization":
        """As positions among some of the coefficients."""
        own, baseline = (np.flatnonzero(np.isin(columns, each)) for each in (self.columns, self.baseline))
        return Randomization(own, baseline, self.by_row)


@dataclass(frozen=True)
class Design:
    """A model's data: float64, in the user's row order, and finite but for the gaps that `has_missing` announces."""

    response: Response
    X: Floats | Storage  # without the intercept's column; C- or F-contiguous; may be the user's own array
    intercept: bool
    names: Sequence[str]  # one per coefficient: "Intercept" if there is one, then X's columns
    terms: Sequence[str]  # the term of each coefficient
    penalty_weights: Floats  # one per coefficient; 0 where it is not penalized
    weights: Floats | None  # precision weights, positive
    freq_weights: Floats | None  # repeats of each row, positive whole numbers
    offset: Floats | None
    random: tuple[RandomDesign, ...]  # one for each grouping factor, and last that of any residual covariance
    index: pd.Index  # the user's labels of the rows that were kept
    dropped: Mapping[str, int]  # rows left out, by reason: {"no response": 3}
    notes: tuple[str, ...]  # whole sentences for the summary
    encoder: Encoder
    has_missing: bool = False  # with missing="impute": X has NaN for the missing cells, and is our own writable copy
    randomization: Randomization | None = None
    independent_rows: bool = False  # the user vouches for it, even where rows share their candidates
    clusters: Indices | None = None  # each row's, if the formula names them
    identifiers: tuple[str, ...] = ()  # the factors whose levels seem to be subjects, which a saved file must not name
    unstacked: "Design | None" = None  # the same with one name for each column, if a column has several coefficients

    @property
    def plain(self) -> "Design":
        """With one name for each column."""
        return self.unstacked or self

    @property
    def y(self) -> Floats:
        return self.response.y

    @property
    def residual(self) -> ResidualTerm | None:
        return self.random[-1].residual if self.random else None

    @property
    def subject_position(self) -> int:
        """The subjects are the factor with the most levels, but for one that has a level for each row."""
        return max(range(len(self.random)), key=lambda f: len(self.random[f].levels) % len(self.y), default=0)
