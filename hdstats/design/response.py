"""A model's response, and how it is read. A kind of outcome with more structure subclasses both."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from hdstats._typing import Floats, Indices, Mask
from hdstats.design.cells import Cells, as_numbers, is_numeric
from hdstats.design.messages import quote

if TYPE_CHECKING:
    from hdstats.design.subjects import Labels


@dataclass(frozen=True)
class Response:
    """One number for each row."""

    name: str
    y: Floats
    trials: Floats | None = None  # where each y is a proportion of so many outcomes

    # Whether thresholds or a baseline hazard take the intercept's place. Columns are centred and coded as beside one.
    absorbs_intercept: ClassVar[bool] = False

    @property
    def label(self) -> str:
        """What a summary calls it."""
        return self.name

    @property
    def suffixes(self) -> tuple[str, ...]:
        """If each class has its own linear predictor, what the names of their coefficients end in."""
        return ()

    @property
    def is_categorical(self) -> bool:
        """Whether each row's outcome is one of a few classes, which columns can come near to separating."""
        return False

    @property
    def keys(self) -> list[Floats]:
        """What tells one row's outcome from another's."""
        return [self.y]

    @property
    def n_absorbed(self) -> int:
        """How many dimensions of the rows are fitted without any column."""
        return int(self.absorbs_intercept)

    def unit_share(self, clusters: Indices, freq_weights: Floats) -> float:
        """The share of the evidence that is left if a cluster's outcomes only repeat each other."""
        return float((clusters.max() + 1) / freq_weights.sum())

    def take(self, rows: Indices) -> Self:
        return replace(self, y=self.y[rows], trials=None if self.trials is None else self.trials[rows])

    def effective_size(self, weights: Floats) -> float:
        """A limit below the number of rows on what they tell, such as the number of events."""
        return np.inf

    def strata(self, units: Indices) -> Indices:
        """For each unit, a class that folds should hold in equal shares."""
        return np.zeros(units.max() + 1, dtype=np.intp)

    def check_folds(self, folds: Iterable[Floats]) -> None:
        """Refuse folds, given as each row's count in them, without one of which the model could not be fitted."""


@dataclass(frozen=True)
class ResponseCoding:
    """Turns cells into a `Response`. It holds no data."""

    n_columns: ClassVar[int] = 1  # the most that the response may have
    has_trials: ClassVar[bool] = False  # whether those count outcomes, so that a row may be empty
    kind: ClassVar[type[Response]] = Response
    takes_strata: ClassVar[bool] = False  # and whether its formulas have the terms strata() and cluster()

    def stratified(self, response: Response, variables: "Sequence[Labels]") -> Response:
        """With each row's stratum, for a coding that `takes_strata`."""
        raise NotImplementedError

    def is_empty(self, cells: Floats) -> Mask:
        """The rows of a response of several columns that hold no outcome."""
        return np.zeros(len(cells), dtype=bool)

    def read(self, name: str, values: Cells) -> tuple[Response, Self]:
        """Code a response that has no missing cells. Also return the coding that treats later samples alike."""
        if name.startswith("Surv(") and not self.takes_strata:
            raise ValueError(f"The response {name!r} holds survival times. Use hd.cox.")
        if is_numeric(values) and not np.isfinite(values).all():
            raise ValueError(
                f"The response {name!r} holds {quote(np.unique(values[~np.isfinite(values)]))}. "
                "Correct those rows or leave them out."
            )
        if values.ndim == 2 and not 1 < values.shape[1] <= self.n_columns:
            raise ValueError(
                f"The response {name!r} has {values.shape[1]} columns. Give one, "
                "or successes and failures with family='binomial', or Surv(time, event) to hd.cox."
            )
        return self._code(name, values)

    def _code(self, name: str, values: Cells) -> tuple[Response, Self]:
        advice = "For a response with two classes use family='binomial'."
        return self.kind(name, as_numbers(name, values, advice).copy()), self


NUMERIC = ResponseCoding()
