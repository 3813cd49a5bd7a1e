"""The names of the coefficients, and how strongly each is penalized."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices
from hdstats.design.cells import as_numbers
from hdstats.design.messages import quote, show, suggest
from hdstats.design.records import DataOptions
from hdstats.design.table import as_array, repeated

INTERCEPT = "Intercept"


class NotInModelError(ValueError):
    """A name that is no term or coefficient. `Coefficients` adds the argument and the near matches."""


def refuse_repeated_names(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        raise ValueError(
            f"Several coefficients would be named {quote(repeated(names))}. "
            "Rename the column in the data, or leave it out."
        )


def split_intercept(columns: Indices, intercept: bool) -> tuple[bool, Indices]:
    """Whether ``columns`` start with the intercept, and the others as positions in X."""
    columns = np.asarray(columns, dtype=np.intp)
    wanted = intercept and 0 in columns[:1]
    if intercept and 0 in columns[1:]:
        raise ValueError("The intercept must come first among the columns of a design.")
    return wanted, columns[int(wanted) :] - intercept


@dataclass
class Coefficients:
    """Finds coefficients by their own name, their term's, or a fragment that ``expand`` understands."""

    names: Sequence[str]
    terms: Sequence[str]
    intercept: bool
    expand: Callable[[str], list[int]]
    by_position: bool = False

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def _by_term(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, term in enumerate(self.terms):
            positions.setdefault(term, []).append(position)
        return positions

    def position(self, name: str) -> int:
        if name not in self._by_name:
            raise NotInModelError(name)
        return self._by_name[name]

    def find(self, argument: str, label: str) -> list[int]:
        if label in self._by_name:
            return [self._by_name[label]]
        try:
            return self._by_term.get(label) or self.expand(label)
        except NotInModelError as error:
            advice = suggest(str(error), [*self.terms, *self.names])
            raise ValueError(f"{argument} names {str(error)!r}, which is not in the model. {advice}") from None
        except ValueError as error:
            advice = suggest(label, [*self.terms, *self.names])
            raise ValueError(
                f"{argument} has {label!r}, which is not a name in the model. {advice} As a formula: {error}"
            ) from None

    def penalty_weights(self, options: DataOptions, random_slopes: Iterable[int] = ()) -> Floats:
        """The user's weights, or 1, with 0 for the intercept, ``unpenalized`` and ``random_slopes``."""
        result, weights = np.ones(len(self.names)), options.get("penalty_weights")
        if isinstance(weights, Mapping | pd.Series):
            self._assign_by_name(result, weights)
        elif weights is not None:
            self._assign_in_order(result, weights)
        result[: self.intercept] = 0
        result[list(random_slopes)] = 0
        result[self.positions("unpenalized", options.get("unpenalized"))] = 0
        return result

    def positions(self, argument: str, items: Any) -> list[int]:
        """Those of the coefficients that an argument names, by one item or a list."""
        items = [] if items is None else items if pd.api.types.is_list_like(items) else [items]
        return [position for item in items for position in self._positions(argument, item)]

    def _positions(self, argument: str, item: Any) -> list[int]:
        if isinstance(item, str):
            return self.find(argument, item) if item.strip() else []
        if not self.by_position and str(item) in self._by_term:  # a column labelled by a number
            return self._by_term[str(item)]
        if not self.by_position or isinstance(item, bool) or not isinstance(item, Integral):
            expected = "names or positions of columns" if self.by_position else "a formula fragment or names"
            raise TypeError(f"{argument} takes {expected}, not {show(item)}.")
        width = len(self.names) - self.intercept
        if not 0 <= int(item) < width:
            raise ValueError(f"{argument} has position {item}, but X's columns are 0 to {width - 1}.")
        return [int(item) + self.intercept]

    def _assign_by_name(self, result: Floats, weights: Any) -> None:
        items = [(str(label), weight) for label, weight in weights.items()]
        labels = [label for label, _ in items]
        if twice := repeated(labels):
            raise ValueError(f"penalty_weights names {quote(twice)} more than once. Give each one weight.")
        values = _checked_weights(np.fromiter((weight for _, weight in items), dtype=object), labels)
        # Coefficients come last, so that a weight for one level overrides its term's.
        for label, value in sorted(zip(labels, values, strict=True), key=lambda item: item[0] in self._by_name):
            result[self.find("penalty_weights", label)] = value

    def _assign_in_order(self, result: Floats, weights: Any) -> None:
        values = as_array(weights)
        width = len(self.names) - self.intercept
        if values.shape not in ((width,), (len(self.names),)):
            raise ValueError(
                f"penalty_weights has shape {values.shape}, but the model has {width:,} columns besides any "
                "intercept. Give one weight for each, or a dict by name."
            )
        start = len(result) - len(values)
        result[start:] = _checked_weights(values, self.names[start:])


def _checked_weights(cells: np.ndarray, labels: Sequence[str]) -> Floats:
    values = as_numbers("penalty_weights", cells)
    invalid = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))
    if len(invalid):
        first = invalid[0]
        raise ValueError(f"penalty_weights must be finite and 0 or more, but {labels[first]!r} has {values[first]}.")
    return values
