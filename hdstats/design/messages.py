"""Phrases shared by the error messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np


def show(value: Any) -> str:
    """A value as the user would type it: ``3``, not ``np.int64(3)``."""
    return repr(value.item() if isinstance(value, np.generic) else value)


def listing(phrases: Iterable[str], limit: int = 5) -> str:
    """The first few phrases, and how many were left out."""
    phrases = list(phrases)
    rest = f" and {len(phrases) - limit:,} more" if len(phrases) > limit else ""
    return ", ".join(phrases[:limit]) + rest


def quote(values: Iterable[Any], limit: int = 5) -> str:
    return listing(map(show, values), limit)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known names nearest to ``name``, or else the first few."""
    by_folded = {option.casefold(): option for option in known}
    near = get_close_matches(name.casefold(), by_folded)
    if near:
        return f"Did you mean {' or '.join(repr(by_folded[match]) for match in near)}?"
    return f"Choose from {quote(by_folded.values(), 8)}." if by_folded else "There are none to choose from."


def in_formula(name: str) -> str:
    """A column's name as it is written in a formula."""
    return name if name.isidentifier() else f"`{name}`"
