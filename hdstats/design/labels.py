"""Levels of factors and labels of subjects: finding them, and recognising them again."""

from numbers import Number
from typing import Any

import numpy as np

from hdstats._typing import Indices
from hdstats.design.cells import Cells, distinct_values, is_categorical
from hdstats.design.messages import in_formula, show

UNSEEN = -1
MISSING = -2


def find_levels(name: str, values: Cells) -> list[Any]:
    """The labels that occur, in category order or else sorted."""
    if is_categorical(values):
        return values.categories[np.unique(values.codes)].tolist()
    distinct = distinct_values(name, values)
    try:
        return sorted(distinct)
    except TypeError:
        return sorted(distinct, key=lambda label: (type(label).__name__, str(label)))


def refuse_variant_spellings(name: str, levels: list[Any]) -> None:
    """Refuse labels that differ only in case or outer spaces, which are most often slips of typing."""
    seen: dict[str, Any] = {}
    for label in levels:
        first = seen.setdefault(_fold(label), label)
        if first is not label:
            raise ValueError(
                f"{name!r} has both {show(first)} and {show(label)}. If they are one, spell them alike. "
                f"If they are two, C({in_formula(name)}) or a categorical dtype takes them as written."
            )


def level_codes(name: str, levels: list[Any], values: Cells) -> Indices:
    """Each value's position in ``levels``, or UNSEEN. 1 and 1.0 are one label; a near miss is an error."""
    positions = {label: position for position, label in enumerate(levels)}
    unseen = [label for label in distinct_values(name, values) if label not in positions]
    if unseen:
        _refuse_near_misses(name, levels, unseen)
    return np.array([positions.get(label, UNSEEN) for label in values.tolist()], dtype=np.intp)


def _refuse_near_misses(name: str, levels: list[Any], unseen: list[Any]) -> None:
    by_spelling = {_fold(level): level for level in levels}
    by_value = {_as_number(level): level for level in levels}
    for label in unseen:
        twin = by_spelling.get(_fold(label))
        if twin is None and (number := _as_number(label)) is not None:
            twin = by_value.get(number)
            if isinstance(twin, Number) == isinstance(label, Number):
                continue  # the texts "1.1" and "1.10" are different labels
        if twin is not None:
            raise ValueError(
                f"{name!r} has {show(label)} where the model was fitted with {show(twin)}. "
                "Give the labels the spelling and type that they had in the fit."
            )


def _fold(label: Any) -> str:
    return str(label).strip().casefold().removesuffix(" 00:00:00")  # a date, however it is stored


def _as_number(label: Any) -> float | None:
    try:
        return float(label)
    except (TypeError, ValueError):
        return None
