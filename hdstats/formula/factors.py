"""The functions that make a factor, or take one apart. Those with a `_state` remember the levels of the fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS, stateful_transform

from hdstats._typing import Indices
from hdstats.design import Cells, is_categorical, is_numeric, quote, read_vector
from hdstats.design.labels import UNSEEN, find_levels, level_codes, refuse_variant_spellings
from hdstats.design.text import refuse_missing_markers, refuse_numbers_as_text


@dataclass(frozen=True)
class Categorical:
    """Values marked as a factor, with the user's choices for its coding."""

    values: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True
    keep_unused: bool = False


def C(values: Any, contrasts: Any = None, *, levels: Any = None, spans_intercept: bool = True) -> Categorical:
    """formulaic's ``C``, with the arguments kept as data so that the coding can be stored."""
    if isinstance(values, Categorical):
        values, levels = values.values, values.levels if levels is None else levels
    return Categorical(values, contrasts, None if levels is None else _as_list(levels), spans_intercept)


@stateful_transform
def factor(
    values: Any,
    contrasts: Any = None,
    *,
    levels: Any = None,
    labels: Any = None,
    ordered: bool = False,
    spans_intercept: bool = True,
    _state: Any = None,
) -> Categorical:
    """`C` with R's arguments. A plain list in second place is the levels, and an ordered factor gets polynomials."""
    if np.ndim(contrasts) == 1:
        contrasts, levels = None, contrasts
    if ordered and contrasts is None:
        contrasts = TRANSFORMS["contr"].poly
    marked = C(values, contrasts, levels=levels, spans_intercept=spans_intercept)
    if labels is None:
        return marked
    known, codes = _codes(marked, _state)
    if len(labels) != len(known):
        raise ValueError(f"there are {len(labels)} labels for the levels {quote(known, 10)}")
    return replace(marked, values=np.array(_as_list(labels), dtype=object)[codes], levels=_as_list(labels))


@stateful_transform
def ordered(values: Any, levels: Any = None, labels: Any = None, *, _state: Any = None) -> Categorical:
    return factor(values, levels=levels, labels=labels, ordered=True, _state=_state)


def hashed(values: Any, levels: int, contrasts: Any = None, *, spans_intercept: bool = False) -> Categorical:
    buckets = np.asarray(TRANSFORMS["hashed"](values, levels).__wrapped__)
    return Categorical(buckets, contrasts, range(levels), spans_intercept, keep_unused=True)


@stateful_transform
def relevel(values: Any, ref: Any, *, _state: Any = None) -> Categorical:
    """As in R, text names the new reference level, and a number counts the levels from 1."""
    levels, _ = _codes(values, _state)
    if isinstance(ref, str):
        first = _position(ref, levels)
    elif ref in range(1, len(levels) + 1):
        first = int(ref) - 1
    else:
        raise ValueError(f"ref={ref} counts the levels from 1 to {len(levels)}. To name a level, write ref='{ref}'")
    return C(values, levels=dict.fromkeys([levels[first], *levels]))


def interaction(*factors: Any, sep: str = ".", drop: bool = True) -> Categorical:
    """The combinations that occur, whatever ``drop`` says. The first factor varies fastest."""
    levels, codes = zip(*(_codes(each, {}) for each in factors), strict=True)
    combinations, rows = np.unique(np.column_stack(codes[::-1]), axis=0, return_inverse=True)
    labels = [
        sep.join(_text(known[code]) for known, code in zip(levels, combination[::-1], strict=True))
        for combination in combinations
    ]
    if len(set(labels)) < len(labels):
        raise ValueError(f"joined by {sep!r}, different combinations get one label. Choose another sep=")
    return Categorical(np.array(labels, dtype=object)[rows.ravel()], levels=labels)


@stateful_transform
def dummy(values: Any, levelsToKeep: Any = None, *, _state: Any = None) -> dict[str, np.ndarray]:
    """lme4's indicators of some levels, by default all but the first."""
    levels, codes = _codes(values, _state)
    kept = levels[1:] if levelsToKeep is None else _as_list(np.atleast_1d(levelsToKeep))
    return {_text(level): codes == _position(level, levels) for level in kept}


@stateful_transform
def as_numeric(values: Any, *, _state: Any = None) -> np.ndarray:
    """Numbers, read from text if need be. For a factor, as in R, the position of each level, from 1."""
    cells = _cells(values)
    if not _state:
        declared = isinstance(values, Categorical) or is_categorical(cells)
        _state["is_factor"] = declared or _has_labels(_name(values), cells)
    if _state["is_factor"]:
        return _codes(values, _state)[1] + 1.0
    return np.asarray(cells).astype(np.float64)


@stateful_transform
def as_integer(values: Any, *, _state: Any = None) -> np.ndarray:
    return np.trunc(as_numeric(values, _state=_state))


def as_character(values: Any) -> np.ndarray:
    return np.array([_text(label) for label in _cells(values).tolist()], dtype=object)


def is_element(values: Any, labels: Any) -> np.ndarray:
    """R's ``%in%``, for which 1 and "1" are the same."""
    return np.isin(as_character(values), [_text(label) for label in _as_list(np.atleast_1d(labels))])


@stateful_transform
def cut(
    x: Any, breaks: Any, labels: Any = None, include_lowest: bool = False, right: bool = True, *, _state: Any = None
) -> pd.Categorical | np.ndarray:
    """R's ``cut``. A single number asks for so many intervals of equal length."""
    if not _state and np.ndim(breaks) == 0:
        _state["breaks"] = pd.cut(x, int(breaks), retbins=True)[1]
        _state["breaks"][[0, -1]] = np.min(x) - np.ptp(x) / 1000, np.max(x) + np.ptp(x) / 1000
    ends = _state.setdefault("breaks", np.sort(np.ravel(breaks)).astype(np.float64))
    classes = pd.cut(np.asarray(x), ends, right=right, labels=False)
    if include_lowest:
        classes = np.where(x == ends[0], 0, np.where(x == ends[-1], len(ends) - 2, classes))
    if labels is False:
        return classes + 1
    if labels is None:
        labels = pd.IntervalIndex.from_breaks(ends, "right" if right else "left").map(_interval)
    return pd.Categorical.from_codes(np.nan_to_num(classes, nan=-1).astype(np.intp), _as_list(labels), ordered=True)


def _interval(interval: pd.Interval) -> str:
    ends = f"{interval.left:g},{interval.right:g}"
    return f"({ends}]" if interval.closed_right else f"[{ends})"


def _as_list(values: Any) -> list[Any]:
    return values.tolist() if isinstance(values, np.ndarray) else list(values)


def _name(values: Any) -> str:
    values = values.values if isinstance(values, Categorical) else values
    return getattr(values, "name", None) or "the argument"


def _cells(values: Any) -> Cells:
    values = values.values if isinstance(values, Categorical) else values
    return read_vector("Its argument", values, pd.RangeIndex(len(values)))


def _has_labels(name: str, cells: Cells) -> bool:
    """Whether the cells are the labels of a factor, and not numbers or numbers written as text."""
    if is_numeric(cells):
        return False
    if cells.dtype.kind in "mM":
        raise ValueError("dates and times have no unit of their own. Write, for example, (visit - start).dt.days")
    distinct = pd.unique(cells)
    if not np.isnan(pd.to_numeric(distinct, errors="coerce")).any():
        return False
    refuse_numbers_as_text(name, distinct.tolist(), offer_factor=False)
    refuse_missing_markers(name, distinct.tolist())
    refuse_variant_spellings(name, distinct.tolist())
    return True


def _codes(values: Any, state: dict) -> tuple[list[Any], Indices]:
    """The levels, which the state keeps, and each row's position among them."""
    name, cells = _name(values), _cells(values)
    if "levels" not in state:
        if isinstance(values, Categorical) and values.levels is not None:
            state["levels"] = list(values.levels)
        elif is_categorical(cells) and not isinstance(values, Categorical):
            state["levels"] = cells.categories.tolist()
        else:
            state["levels"] = find_levels(name, cells)
    codes = level_codes(name, state["levels"], cells)
    if (codes == UNSEEN).any():
        unseen = quote(find_levels(name, cells[codes == UNSEEN]))
        raise ValueError(f"{name!r} has {unseen}, but is a factor with the levels {quote(state['levels'], 10)}")
    return state["levels"], codes


def _text(label: Any) -> str:
    """A label as R prints it, so that 2, 2.0 and "2" agree."""
    if isinstance(label, bool):
        return str(label).upper()
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)


def _position(label: Any, levels: list[Any]) -> int:
    texts = [_text(level) for level in levels]
    if _text(label) not in texts:
        raise ValueError(f"{label!r} is not among the levels {quote(levels, 10)}")
    return texts.index(_text(label))
