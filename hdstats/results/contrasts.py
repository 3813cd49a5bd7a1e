"""Reads linear combinations of coefficients."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_number
from hdstats._typing import Floats
from hdstats.design import suggest


def read_contrasts(contrasts: Any, names: Sequence[str]) -> pd.DataFrame:
    """One labelled row of weights for each contrast."""
    if isinstance(contrasts, pd.DataFrame):
        labelled = [(str(label), row) for label, row in contrasts.fillna(0).iterrows()]
    else:
        single = isinstance(contrasts, str | Mapping | pd.Series) or not pd.api.types.is_list_like(contrasts)
        single = single or all(np.isscalar(item) and not isinstance(item, str) for item in contrasts)
        labelled = [(item if isinstance(item, str) else "", item) for item in ([contrasts] if single else contrasts)]
    rows = [_weights(item, names) for _, item in labelled]
    labels = [label or _describe(row, names) for (label, _), row in zip(labelled, rows, strict=True)]
    return pd.DataFrame(rows, index=labels, columns=list(names))


def _weights(contrast: Any, names: Sequence[str]) -> Floats:
    if isinstance(contrast, str):
        contrast = _parse(contrast, names)
    if not isinstance(contrast, Mapping | pd.Series):
        if np.shape(contrast) != (len(names),):
            raise ValueError(
                f"A contrast needs a weight for each of the {len(names)} coefficients, not {contrast!r:.60}."
            )
        contrast = dict(zip(names, contrast, strict=True))
    weights = np.zeros(len(names))
    for name, weight in contrast.items():
        if name not in names:
            raise ValueError(f"The contrast names {name!r}, which is not in this fit. {suggest(str(name), names)}")
        weights[names.index(name)] = check_number(f"The weight of {name!r}", weight)
    if not weights.any():
        raise ValueError("A contrast needs a weight that is not 0.")
    return weights


def _parse(text: str, names: Sequence[str]) -> dict[str, float]:
    """Names may hold any character, so that the longest that fits is taken."""
    name = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    term = re.compile(rf"\s*([+-]?)\s*(?:([\d.]+(?:e[+-]?\d+)?)\s*\*\s*)?({name})\s*(?=[+-]|$)")
    weights: dict[str, float] = {}
    rest = re.sub(r"\s*=\s*0\s*$", "", text)
    while rest:
        if not (match := term.match(rest)):
            raise ValueError(
                f"Cannot read the contrast from {rest!r} on. Write a sum of this fit's coefficients, such as "
                f"'a - 0.5 * b'. {suggest(rest.strip('+- '), names)}"
            )
        weights[match[3]] = weights.get(match[3], 0) + float(match[1] + (match[2] or "1"))
        rest = rest[match.end() :]
    return weights


def _describe(weights: Floats, names: Sequence[str]) -> str:
    terms = []
    for name, weight in zip(names, weights, strict=True):
        if weight:
            factor = "" if abs(weight) == 1 else f"{abs(weight):g} * "
            terms.append(f"{'+' if weight > 0 else '-'} {factor}{name}")
    return " ".join(terms).removeprefix("+ ")
