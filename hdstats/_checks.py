"""Checks of scalar arguments."""

import math
from collections.abc import Mapping
from numbers import Integral, Real


def check_number(
    name: str,
    value: object,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
) -> float:
    """Return a finite real number within the bounds, or raise an error that states them."""
    bounds = {"above": above, "at least": at_least, "below": below, "at most": at_most}
    wanted = " and ".join(f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None)
    message = f"{name} must be a finite number {wanted}".rstrip() + f", not {value!r}."
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(message)
    number = float(value)
    if (
        not math.isfinite(number)
        or (above is not None and number <= above)
        or (at_least is not None and number < at_least)
        or (below is not None and number >= below)
        or (at_most is not None and number > at_most)
    ):
        raise ValueError(message)
    return number


def check_count(name: str, value: object, at_least: int) -> int:
    message = f"{name} must be a whole number, at least {at_least}, not {value!r}."
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(message)
    if int(value) < at_least:
        raise ValueError(message)
    return int(value)


def check_flag(name: str, value: object) -> bool:
    if not (isinstance(value, bool) or getattr(value, "dtype", None) == "bool"):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def refuse_extras(extras: Mapping[str, object]) -> None:
    if extras:
        raise TypeError(f"{', '.join(extras)} can only be given with new data.")
