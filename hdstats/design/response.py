"""The response as numbers."""

from typing import Any, NamedTuple

import numpy as np

from hdstats._typing import Floats, Mask
from hdstats.design.cells import Cells, as_numbers, is_categorical, is_numeric, is_whole
from hdstats.design.labels import find_levels, level_codes, refuse_variant_spellings
from hdstats.design.messages import quote
from hdstats.design.text import refuse_missing_markers

Classes = tuple[Any, Any]


class Response(NamedTuple):
    name: str
    y: Floats
    trials: Floats | None = None
    classes: Classes | None = None


def has_no_trials(counts: Floats) -> Mask:
    return np.asarray((counts == 0).all(axis=1))


def code_response(name: str, values: Cells, *, binomial: bool, classes: Classes | None = None) -> Response:
    """Code a response that has no gaps. ``classes`` are those of an earlier fit, to be coded alike."""
    if is_numeric(values) and not np.isfinite(values).all():
        raise ValueError(
            f"The response {name!r} holds {quote(np.unique(values[~np.isfinite(values)]))}. "
            "Correct those rows or leave them out."
        )
    if values.ndim == 2 and not (binomial and values.shape[1] == 2):
        raise ValueError(
            f"The response {name!r} has {values.shape[1]} columns. Give one, "
            "or successes and failures with family='binomial'."
        )
    if not binomial:
        advice = "For a response with two classes use family='binomial'."
        return Response(name, as_numbers(name, values, advice).copy())

    response = _from_counts(name, values) if values.ndim == 2 else _from_outcomes(name, values, classes)
    if not response.y.any() or (response.y == 1).all():
        kind = "successes" if response.y[0] else "failures"
        found = kind if values.ndim == 2 else quote(values[:1])
        raise ValueError(f"The response {name!r} has only one class ({found}). A binomial model needs both.")
    return response


def _from_counts(name: str, counts: Floats) -> Response:
    invalid = (counts < 0) | (np.abs(counts - np.rint(counts)) > 1e-7)
    if invalid.any():
        raise ValueError(
            f"The successes and failures in {name!r} must be whole numbers, 0 or more, "
            f"but include {quote(np.unique(counts[invalid]))}."
        )
    counts = np.rint(counts)
    trials = counts.sum(axis=1)
    return Response(name, counts[:, 0] / trials, trials)


def _from_outcomes(name: str, values: Cells, classes: Classes | None) -> Response:
    if classes is None:
        if values.dtype.kind in "iuf" and values.min() >= 0 and values.max() <= 1:
            return Response(name, values.astype(np.float64))
        classes = _find_classes(name, values)
    codes = level_codes(name, list(classes), values)
    if (codes < 0).any():
        raise ValueError(
            f"The response {name!r} has {quote(find_levels(name, values[codes < 0]))}, "
            f"but the model was fitted with the classes {quote(classes)}. Use the same labels."
        )
    return Response(name, codes.astype(np.float64), classes=classes)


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
