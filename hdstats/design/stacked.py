"""Numbers the coefficients of a model with several linear predictors: column j's k-th is j * width + k."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hdstats._typing import Indices
from hdstats.design.coefficients import refuse_repeated_names
from hdstats.design.records import Design


def coefficients_of(columns: Indices, width: int) -> Indices:
    """All those of some columns."""
    return columns if width == 1 else (columns[:, None] * width + np.arange(width)).ravel()


def columns_of(coefficients: Indices, width: int) -> Indices:
    """The distinct columns of some sorted coefficients."""
    if width == 1 or coefficients.size == 0:
        return coefficients
    columns = coefficients // width
    return columns[np.append(True, columns[1:] != columns[:-1])]


def completed(coefficients: Indices, width: int) -> Indices:
    """With the other coefficients of their columns."""
    return coefficients_of(columns_of(coefficients, width), width)


def stacked_design(design: Design, suffixes: Sequence[str]) -> Design:
    """With a name, a term and a weight for each coefficient. X and the encoder stay as they are."""
    width, randomization = len(suffixes), design.randomization
    names = [name + suffix for name in design.names for suffix in suffixes]
    if any("[" in suffix[1:] for suffix in suffixes):  # otherwise a name ends in just one way
        refuse_repeated_names(names)
    if randomization is not None:
        own, baseline = (coefficients_of(each, width) for each in (randomization.columns, randomization.baseline))
        randomization = replace(randomization, columns=own, baseline=baseline)
    return replace(
        design,
        names=names,
        terms=[term for term in design.terms for _ in suffixes],
        penalty_weights=np.repeat(design.penalty_weights, width),
        randomization=randomization,
        unstacked=design,
    )
