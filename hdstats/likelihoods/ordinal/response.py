"""Ordered categories."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.design import Cells, Response, ResponseCoding, is_categorical, is_numeric, is_whole, quote
from hdstats.design.labels import find_levels, level_codes
from hdstats.likelihoods.glm.response import RareClassError

_MOST_NUMBERS = 30  # more distinct ones are probably a measurement or a count


@dataclass(frozen=True, kw_only=True)
class Ordered(Response):
    """y is the position of each row's category among the `levels`. Some rows may lack a level."""

    levels: tuple[Any, ...]
    unused: tuple[Any, ...] = ()  # declared, but in no row of the training data

    absorbs_intercept = True

    @property
    def is_categorical(self) -> bool:
        return True

    def counts(self, weights: Floats) -> Floats:
        return np.bincount(self.y.astype(np.intp), weights, len(self.levels)).astype(float)

    def effective_size(self, weights: Floats) -> float:
        """The rows outside the commonest category."""
        return float(weights.sum() - self.counts(weights).max())

    def strata(self, units: Indices) -> Indices:
        """The category nearest to each unit's mean."""
        return np.rint(np.bincount(units, self.y) / np.bincount(units)).astype(np.intp)

    def check_folds(self, folds: Iterable[Floats]) -> None:
        present = np.array([self.counts(fold) > 0 for fold in folds])
        if np.count_nonzero(present.sum(axis=0) - present, axis=1).min() < 2:
            raise RareClassError(
                f"Cross-validation needs two categories of {self.name!r} outside each fold, but one fold holds all "
                "the rows that are not in the commonest category."
            )


@dataclass(frozen=True)
class OrderedCoding(ResponseCoding):
    """Reads an ordered categorical, or whole numbers."""

    levels: tuple[Any, ...] | None = None  # those of an earlier fit

    kind = Ordered

    def _code(self, name: str, values: Cells) -> tuple[Response, Self]:
        found = find_levels(name, values)
        if len(found) == 1:
            raise ValueError(
                f"The response {name!r} has only one category ({quote(found)}). An ordinal model needs at least two."
            )
        if self.levels is None:
            _check_order(name, values, found)
        levels = self.levels or tuple(found)
        codes = level_codes(name, list(levels), values)
        if (codes < 0).any():
            raise ValueError(
                f"The response {name!r} has {quote(find_levels(name, values[codes < 0]))}, "
                f"but the model was fitted with the categories {quote(levels, 10)}. Use the same labels."
            )
        declared = values.categories.tolist() if is_categorical(values) else []
        unused = tuple(level for level in declared if level not in levels)
        return Ordered(name, codes.astype(np.float64), levels=levels, unused=unused), replace(self, levels=levels)


def _check_order(name: str, values: Cells, found: list[Any]) -> None:
    if is_categorical(values) and values.ordered:
        return
    column = name if name.isidentifier() else "y"
    if not is_numeric(values):
        raise ValueError(
            f"The response {name!r} has the labels {quote(found, 10)}, but no order for all of them. List them from "
            f"lowest to highest: write ordered({column}, levels=[...]) in a formula, or make the column a "
            "pd.Categorical(values, categories=[...], ordered=True). For classes without an order use hd.multinomial."
        )
    if len(found) > _MOST_NUMBERS or not is_whole(values.astype(np.float64)):
        raise ValueError(
            f"The response {name!r} has {len(found):,} distinct values, such as {quote(found)}, and looks like a "
            f"measurement rather than grades. Use hd.lm or hd.glm. If each value is a category, write "
            f"ordered({column}) in a formula, or pass an ordered pd.Categorical."
        )
