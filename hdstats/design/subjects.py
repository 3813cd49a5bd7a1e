"""The grouping factor and the random-effects design."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices
from hdstats.design.cells import Cells, is_categorical
from hdstats.design.labels import UNSEEN, find_levels, level_codes, refuse_rounded_identifiers, refuse_variant_spellings
from hdstats.design.messages import quote
from hdstats.design.records import RandomDesign
from hdstats.design.text import refuse_missing_markers


class Labels(NamedTuple):
    """One variable of a grouping factor, without gaps. ``a:b`` has two."""

    name: str
    values: Cells
    as_written: bool = False


@dataclass(frozen=True)
class Subjects:
    """The subjects of a fit, kept variable by variable so that each can be matched in its own type."""

    factor: str
    levels: tuple[list[Any], ...]  # of each variable
    combinations: Indices  # subjects x variables: positions in `levels`

    @classmethod
    def find(cls, variables: Sequence[Labels]) -> tuple["Subjects", Indices]:
        """The subjects, and each row's position among them."""
        levels = tuple(subject_labels(variable) for variable in variables)
        by_variable = _codes_by_variable(levels, variables)
        codes = by_variable[:, 0]
        for more_levels, more_codes in zip(levels[1:], by_variable.T[1:], strict=True):
            codes = np.unique(codes * len(more_levels) + more_codes, return_inverse=True)[1]
        combinations = np.empty((codes.max() + 1, len(levels)), dtype=np.intp)
        combinations[codes] = by_variable
        return cls(":".join(variable.name for variable in variables), levels, combinations), codes

    def labels(self) -> pd.Index:
        if len(self.levels) == 1:
            return pd.Index(self.levels[0], name=self.factor, tupleize_cols=False)
        joined = [
            ":".join(str(levels[code]) for levels, code in zip(self.levels, codes, strict=True))
            for codes in self.combinations.tolist()
        ]
        return pd.Index(joined, name=self.factor)

    def locate(self, variables: Sequence[Labels]) -> Indices:
        """The position of each row's subject, or UNSEEN."""
        for levels, variable in zip(self.levels, variables, strict=True):
            if not isinstance(levels[0], float):
                refuse_rounded_identifiers(variable.name, variable.values)
        known = {tuple(codes): position for position, codes in enumerate(self.combinations.tolist())}
        rows = _codes_by_variable(self.levels, variables).tolist()
        return np.array([known.get(tuple(codes), UNSEEN) for codes in rows], dtype=np.intp)


def subject_labels(variable: Labels, *, in_a_formula: bool = True) -> list[Any]:
    """The distinct labels, unless there are signs that they split a subject or merge several."""
    refuse_rounded_identifiers(variable.name, variable.values)
    levels = find_levels(variable.name, variable.values)
    if not is_categorical(variable.values):
        refuse_missing_markers(variable.name, levels, as_written=variable.as_written, in_a_formula=in_a_formula)
        if not variable.as_written:
            refuse_variant_spellings(variable.name, levels, in_a_formula=in_a_formula)
    return levels


def _codes_by_variable(levels: Sequence[list[Any]], variables: Sequence[Labels]) -> Indices:
    pairs = zip(levels, variables, strict=True)
    return np.column_stack([level_codes(variable.name, known, variable.values) for known, variable in pairs])


def random_design(
    variables: Sequence[Labels], Z: Floats, names: tuple[str, ...], blocks: tuple[tuple[int, ...], ...]
) -> tuple[RandomDesign, Subjects]:
    """Find the subjects, and refuse a design whose variances cannot be told apart."""
    subjects, codes = Subjects.find(variables)
    labels = subjects.labels()
    if len(labels) == 1:
        raise ValueError(
            f"The grouping factor {subjects.factor!r} has a single subject ({quote(labels)}), so there is "
            "no variance between subjects to estimate. Fit a model without random effects."
        )
    for block in blocks:
        _refuse_collinear(Z[:, list(block)], tuple(names[a] for a in block))
    if len(blocks) > 1 and not _has_distinct_variances(Z, blocks):
        _refuse_collinear(Z, names)
    return RandomDesign(subjects.factor, labels, np.ascontiguousarray(codes), Z, names, blocks), subjects


def _has_distinct_variances(Z: Floats, blocks: tuple[tuple[int, ...], ...]) -> bool:
    """Whether the matrices z_a z_b' + z_b z_a', one for each variance and covariance, are linearly independent.

    Columns of different blocks need not be: an intercept beside independent effects for all levels of a factor is fine.
    """
    R = np.linalg.qr(Z / np.linalg.norm(Z, axis=0)).R
    pairs = [pair for block in blocks for pair in combinations_with_replacement(block, 2)]
    cells = [(np.outer(R[:, a], R[:, b]) + np.outer(R[:, b], R[:, a])).ravel() for a, b in pairs]
    return bool(np.linalg.matrix_rank(np.array(cells), tol=1e-10) == len(pairs))


def _refuse_collinear(Z: Floats, names: tuple[str, ...]) -> None:
    lengths = np.linalg.norm(Z, axis=0)
    if not lengths.all():
        raise ValueError(f"The random effect {names[lengths.argmin()]!r} is zero in every row. Remove it.")
    # R's diagonal is each unit column's distance from the span of those before it.
    distances = np.zeros(len(names))
    distances[: len(Z)] = np.abs(np.diagonal(np.linalg.qr(Z / lengths, mode="r")))
    if (distances < 1e-12).any():
        first = int(np.argmax(distances < 1e-12))
        hint = " Each bar has its own intercept unless it starts with 0, as in (0 + x | g)."
        raise ValueError(
            f"The random effect {names[first]!r} is collinear with {quote(names[:first])}, so their "
            f"variances cannot be told apart. Remove it.{hint if names[first] in names[:first] else ''}"
        )
