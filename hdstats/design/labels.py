"""Levels of factors and labels of subjects: finding them, and recognising them again."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import repeat
from numbers import Number
from typing import Any

import numpy as np

from hdstats._typing import Indices
from hdstats.design.cells import Cells, distinct_values, is_categorical, too_long_for_floats
from hdstats.design.messages import show
from hdstats.design.text import as_text, how_to_keep, visible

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


def reading_order(labels: Sequence[Any]) -> list[int]:
    """Their positions. Text in the alphabet's order goes by its numbers instead, so that week 4 precedes week 12."""
    if not all(isinstance(label, str) for label in labels) or list(labels) != sorted(labels):
        return list(range(len(labels)))
    parts = (re.split(r"((?:(?<!\w)-)?\d+(?:\.\d+)?)", label) for label in labels)
    keys = [[float(part) if k % 2 else part for k, part in enumerate(each)] for each in parts]
    return sorted(range(len(labels)), key=keys.__getitem__)


def refuse_variant_spellings(name: str, levels: list[Any], *, in_a_formula: bool = True) -> None:
    """Refuse labels that differ only in case, spacing or Unicode form, which are most often slips of typing."""
    seen: dict[str, Any] = {}
    for label in levels:
        first = seen.setdefault(_fold(label), label)
        if first is not label:
            raise ValueError(
                f"{name!r} has both {' and '.join(_show_apart(first, label))}. If they are one, spell them alike. "
                f"If they are two, {how_to_keep(name, in_a_formula)} takes them as written."
            )


def refuse_rounded_identifiers(name: str, values: Cells) -> None:
    """A column of long identifiers with one gap is read as floats, which merges neighbours."""
    if values.dtype.kind == "f" and (rounded := too_long_for_floats(values)).any():
        raise ValueError(
            f"{name!r} holds floats such as {values[rounded][0]:.0f}, too long to have kept their last digits, so "
            "different identifiers may have become one. Read the column as text, with dtype=str, or as 'Int64'. "
            "If they are right, convert them to integers."
        )


def level_codes(name: str, levels: list[Any], values: Cells) -> Indices:
    """Each value's position in ``levels``, or UNSEEN. 1 and 1.0 are one label; a near miss is an error."""
    positions = {as_text(label): position for position, label in enumerate(levels)}
    unseen = [label for label in distinct_values(name, values) if label not in positions]
    if unseen:
        _refuse_near_misses(name, levels, unseen)
    return np.fromiter(map(positions.get, values.tolist(), repeat(UNSEEN)), np.intp, len(values))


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
            given, fitted = _show_apart(label, twin)
            raise ValueError(
                f"{name!r} has {given} where the model was fitted with {fitted}. "
                "Give the labels the spelling and type that they had in the fit."
            )


def _fold(label: Any) -> str:
    """What variant spellings have in common: Unicode's compatibility caseless form, with single spaces."""
    text = visible(str(label).removeprefix("ï»¿"))  # a byte order mark that was read as Latin-1
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return " ".join(text.split()).removesuffix(" 00:00:00")  # a date, however it is stored


def _show_apart(first: Any, second: Any) -> list[str]:
    """Two labels, with escapes if they would print alike."""
    shown = [show(first), show(second)]
    if unicodedata.normalize("NFKC", shown[0]) != unicodedata.normalize("NFKC", shown[1]):
        return shown
    return [text.encode("ascii", "backslashreplace").decode() for text in shown]


def _as_number(label: Any) -> float | None:
    try:
        return float(label)
    except (TypeError, ValueError):
        return None
