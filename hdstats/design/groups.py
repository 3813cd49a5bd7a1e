"""The groups of coefficients that a penalty selects together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdstats._typing import Indices
from hdstats.design.messages import suggest
from hdstats.design.records import Design


@dataclass(frozen=True)
class Groups:
    codes: Indices  # each coefficient's position in `labels`; -1 if it is not penalized
    labels: list[Any]


def find_groups(design: Design, given: Any) -> Groups:
    """Read a penalty's ``groups``. By default each term is one."""
    penalized = np.flatnonzero(design.penalty_weights)
    if given is None:
        labels = [design.terms[column] for column in penalized.tolist()]
    elif isinstance(given, Mapping):
        labels = _by_name(design, given, penalized)
    elif len(given) == len(penalized):
        labels = list(given)
    elif len(given) == len(design.names) - design.intercept:
        labels = [given[column - design.intercept] for column in penalized]
    else:
        raise ValueError(
            f"groups has {len(given)} labels, but the model has {len(penalized)} penalized columns. "
            "Give one label for each, or a dict by the name of a column or term."
        )
    codes, distinct = pd.factorize(np.fromiter(labels, dtype=object))
    if (codes < 0).any():
        raise ValueError(f"groups has no label for the column {design.names[penalized[codes.argmin()]]!r}.")
    weights = design.penalty_weights[penalized]
    unequal = weights != weights[np.unique(codes, return_index=True)[1]][codes]
    if unequal.any():
        raise ValueError(
            f"penalty_weights differ within the group {distinct[codes[unequal.argmax()]]!r}. "
            "A group has one weight: give it to all its columns."
        )
    all_codes = np.full(len(design.names), -1, dtype=np.intp)
    all_codes[penalized] = codes
    return Groups(all_codes, list(distinct))


def _by_name(design: Design, given: Mapping[Any, Any], penalized: Indices) -> list[Any]:
    """A column that is not named stays with its term."""
    labels, known = {str(name): label for name, label in given.items()}, {*design.names, *design.terms}
    for name in labels.keys() - known:
        raise ValueError(f"groups names {name!r}, which is not in the model. {suggest(name, list(design.names))}")
    named = ((design.names[column], design.terms[column]) for column in penalized)
    return [labels.get(name, labels.get(term, term)) for name, term in named]
