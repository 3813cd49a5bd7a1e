"""Counts and binomial outcomes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hdstats._typing import Floats, Indices, Mask
from hdstats.design import Cells, Response, ResponseCoding, is_categorical, is_numeric, is_whole, quote
from hdstats.design.labels import find_levels, level_codes, refuse_variant_spellings
from hdstats.design.text import refuse_missing_markers

Classes = tuple[Any, Any]


class RareClassError(ValueError):
    """One fold holds all the rows of a class."""


class Counts(Response):
    def effective_size(self, weights: Floats) -> float:
        return float(weights @ self.y)


class CountCoding(ResponseCoding):
    kind = Counts


@dataclass(frozen=True)
class Binomial(Response):
    """y is the proportion of successes."""

    classes: Classes | None = None  # the labels coded as (0, 1), where the response had labels

    @property
    def label(self) -> str:
        return f"{self.name} = {self.classes[1]}" if self.classes else self.name

    @property
    def is_categorical(self) -> bool:
        return bool(np.all((self.y == 0) | (self.y == 1)))

    def effective_size(self, weights: Floats) -> float:
        """The count of the rarer outcome."""
        events = float(weights @ self.y)
        return min(events, float(weights.sum()) - events)

    def strata(self, units: Indices) -> Indices:
        """All failures, some of each, or all successes."""
        successes, failures = (np.bincount(units, values) > 0 for values in (self.y, 1 - self.y))
        return successes * (2 - failures)

    def check_folds(self, folds: Iterable[Floats]) -> None:
        cases = np.array([[fold @ self.y, fold @ (1 - self.y)] for fold in folds])
        if np.count_nonzero(cases, axis=0).min() < 2:
            raise RareClassError(
                "Cross-validation needs each class in at least two folds, but the classes have "
                f"{cases[:, 0].sum():g} and {cases[:, 1].sum():g} rows, and one lies in a single fold."
            )


@dataclass(frozen=True)
class BinomialCoding(ResponseCoding):
    """Reads two classes, proportions, or two columns of successes and failures."""

    classes: Classes | None = None  # those of an earlier fit

    n_columns = 2
    has_trials = True

    def is_empty(self, cells: Floats) -> Mask:
        return np.asarray((cells == 0).all(axis=1))

    def _code(self, name: str, values: Cells) -> tuple[Response, Self]:
        response = _from_counts(name, values) if values.ndim == 2 else _from_outcomes(name, values, self.classes)
        if not response.y.any() or (response.y == 1).all():
            kind = "successes" if response.y[0] else "failures"
            found = kind if values.ndim == 2 else quote(values[:1])
            raise ValueError(f"The response {name!r} has only one class ({found}). A binomial model needs both.")
        return response, replace(self, classes=response.classes)


def _from_counts(name: str, counts: Floats) -> Binomial:
    invalid = (counts < 0) | (np.abs(counts - np.rint(counts)) > 1e-7)
    if invalid.any():
        raise ValueError(
            f"The successes and failures in {name!r} must be whole numbers, 0 or more, "
            f"but include {quote(np.unique(counts[invalid]))}."
        )
    counts = np.rint(counts)
    trials = counts.sum(axis=1)
    return Binomial(name, counts[:, 0] / trials, trials)


def _from_outcomes(name: str, values: Cells, classes: Classes | None) -> Binomial:
    if classes is None:
        if values.dtype.kind in "iuf" and values.min() >= 0 and values.max() <= 1:
            return Binomial(name, values.astype(np.float64))
        classes = _find_classes(name, values)
    codes = level_codes(name, list(classes), values)
    if (codes < 0).any():
        raise ValueError(
            f"The response {name!r} has {quote(find_levels(name, values[codes < 0]))}, "
            f"but the model was fitted with the classes {quote(classes)}. Use the same labels."
        )
    return Binomial(name, codes.astype(np.float64), classes=classes)


def _find_classes(name: str, values: Cells) -> Classes:
    levels = find_levels(name, values)
    if is_numeric(values) and (len(levels) > 2 or not is_whole(values.astype(np.float64))):
        outside = [level for level in levels if not 0 <= level <= 1]
        raise ValueError(
            f"The binomial response {name!r} holds {quote(outside)} among {len(levels):,} distinct values. "
            "Give two classes, proportions between 0 and 1, or counts as cbind(successes, failures)."
        )
    if not is_categorical(values):
        refuse_missing_markers(name, levels)
        refuse_variant_spellings(name, levels)
    if len(levels) == 1:
        raise ValueError(f"The response {name!r} has only one class ({quote(levels)}). A binomial model needs both.")
    if len(levels) > 2:
        raise ValueError(
            f"The binomial response {name!r} has {len(levels):,} classes: {quote(levels)}. "
            "Merge them into two, or leave some out."
        )
    return levels[0], levels[1]
