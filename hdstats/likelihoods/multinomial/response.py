"""Classes without an order, and their predicted probabilities."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.design import Cells, Response, ResponseCoding, is_categorical, is_numeric, is_whole, quote
from hdstats.design.labels import find_levels, level_codes, refuse_variant_spellings
from hdstats.design.text import refuse_missing_markers
from hdstats.likelihoods.glm.response import RareClassError
from hdstats.likelihoods.outcome import Outcome

_MANY_CLASSES = 20


@dataclass(frozen=True)
class Classes(Outcome):
    """Each level but the reference has a linear predictor: its log odds against that one."""

    levels: tuple[Any, ...]
    reference: int

    @property
    def order(self) -> Indices:
        """The reference's position among the levels, and then those of the predictors' classes."""
        return np.append(self.reference, np.delete(np.arange(len(self.levels)), self.reference))

    @property
    def others(self) -> list[Any]:
        return [self.levels[k] for k in self.order[1:]]

    @cached_property
    def suffixes(self) -> tuple[str, ...]:
        return tuple(f"[{level}]" for level in self.others)

    def table(self, values: pd.Series, centred: bool = False) -> pd.DataFrame:
        """Numbers for whole columns' coefficients, as columns x classes. If `centred`, the reference is among them."""
        width, suffixes = len(self.others), self.suffixes
        names = [str(name).removesuffix(suffixes[0]) for name in values.index[::width]]
        if list(values.index) != [name + suffix for name in names for suffix in suffixes]:
            raise ValueError("values must hold each class's number for every column, labelled as the coefficients are.")
        cells = values.to_numpy(copy=True).reshape(-1, width)
        if not centred:
            return pd.DataFrame(cells, names, self.others)
        cells = np.insert(cells, self.reference, 0, axis=1)
        return pd.DataFrame(cells - cells.mean(axis=1, keepdims=True), names, list(self.levels))

    def linear(self, eta: Floats, index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(eta, index, self.others)

    def predictions(self, eta: Floats, variances: Floats, index: pd.Index) -> pd.DataFrame:
        probabilities = special.softmax(np.insert(eta, self.reference, 0, axis=1), axis=1)
        return pd.DataFrame(probabilities, index, list(self.levels))


@dataclass(frozen=True, kw_only=True)
class Nominal(Response):
    """y is each row's position among the levels."""

    classes: Classes
    proportions: Floats | None = None  # of Firth's augmented data, laid out as `shares`

    @cached_property
    def shares(self) -> Floats:
        """Classes x rows, with the reference first: 1 for a row's own class."""
        return (self.y == self.classes.order[:, None]).astype(float) if self.proportions is None else self.proportions

    @property
    def suffixes(self) -> tuple[str, ...]:
        return self.classes.suffixes

    @property
    def is_categorical(self) -> bool:
        """Each class is present in a row or absent."""
        return self.proportions is None

    def take(self, rows: Indices) -> Self:
        return replace(super().take(rows), proportions=None if self.proportions is None else self.proportions[:, rows])

    def effective_size(self, weights: Floats) -> float:
        """The count of the rarest class, once for each linear predictor."""
        return float((self.shares @ weights).min() * (len(self.shares) - 1))

    def strata(self, units: Indices) -> Indices:
        """A unit with several classes counts for that of the lowest code."""
        lowest = np.full(units.max() + 1, len(self.classes.levels))
        np.minimum.at(lowest, units, self.y.astype(np.intp))
        return lowest

    def check_folds(self, folds: Iterable[Floats]) -> None:
        counts = np.array([self.shares @ fold for fold in folds])
        if (lonely := np.flatnonzero(np.count_nonzero(counts, axis=0) < 2)).size:
            level, count = self.classes.levels[self.classes.order[lonely[0]]], counts[:, lonely[0]].sum()
            raise RareClassError(
                f"Cross-validation needs each class in at least two folds, but {quote([level])} lies in a single one, "
                f"with {count:g} of the rows. Merge it with another class, or leave it out."
            )


@dataclass(frozen=True)
class NominalCoding(ResponseCoding):
    reference: Any = None  # by default the first level
    classes: Classes | None = None  # those of an earlier fit

    kind = Nominal

    def _code(self, name: str, values: Cells) -> tuple[Response, Self]:
        classes = self.classes or self._find_classes(name, values)
        codes = level_codes(name, list(classes.levels), values)
        if (codes < 0).any():
            raise ValueError(
                f"The response {name!r} has {quote(find_levels(name, values[codes < 0]))}, "
                f"but the model was fitted with the classes {quote(classes.levels)}. Use the same labels."
            )
        if absent := [level for k, level in enumerate(classes.levels) if k not in codes]:
            raise ValueError(f"The response {name!r} lacks {quote(absent)}. A refit needs rows of every class.")
        return Nominal(name, codes.astype(float), classes=classes), replace(self, classes=classes)

    def _find_classes(self, name: str, values: Cells) -> Classes:
        levels = find_levels(name, values)
        is_measured = is_numeric(values) and not is_whole(values.astype(float))
        if is_measured or len(levels) > max(_MANY_CLASSES, len(values) / 2):
            raise ValueError(
                f"The response {name!r} has {len(levels):,} distinct values, such as {quote(levels[:3])}, which look "
                "like measurements or identifiers. A multinomial model needs each row's class."
            )
        if not is_categorical(values):
            refuse_missing_markers(name, levels)
            refuse_variant_spellings(name, levels)
        if len(levels) == 1:
            raise ValueError(f"The response {name!r} has only one class ({quote(levels)}). It needs two or more.")
        if self.reference is None:
            return Classes(tuple(levels), 0)
        if pd.api.types.is_list_like(self.reference) or self.reference not in levels:
            raise ValueError(
                f"reference={self.reference!r} is not among the classes that occur in {name!r}: {quote(levels)}."
            )
        return Classes(tuple(levels), list(levels).index(self.reference))
