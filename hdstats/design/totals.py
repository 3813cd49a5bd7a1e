"""Rows of totals or means, which a fit would take for one more observation."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from hdstats._typing import Floats
from hdstats.design.cells import as_numbers, holds_numbers, is_categorical, is_whole, missing_cells
from hdstats.design.messages import show
from hdstats.design.table import Table
from hdstats.design.text import is_number

_SUMMARY = re.compile(
    r"((grand|overall|column) |sub-?)?(totals?|sum|summe|gesamt|mean|average|avg|median|s\.?d\.?|std|stdev)\s*:?",
    re.IGNORECASE,
)
_SPREAD = re.compile(r"s\.?d\.?|std", re.IGNORECASE)  # also South Dakota, Sudan, stable disease and standard care
_SUBTOTAL = re.compile(r"(.+) (total|average)", re.IGNORECASE)
_LEFT, _FOOT = 8, 10  # the columns and the last rows that are searched


def refuse_totals(table: Table, response: str) -> None:
    """Only rows with a response matter: the others are dropped."""
    if not table.frame.attrs.get("check_totals", True):
        return
    cells = table[response]
    answered = np.flatnonzero(~missing_cells(cells)).tolist()
    if len(answered) < 8:
        return
    y = as_numbers(response, cells) if holds_numbers(cells) else np.full(len(table), np.nan)
    columns = {
        name: table.at(position) for position, name in enumerate(table.names[: min(_LEFT, table.frame.shape[1])])
    }
    for row, evidence in _summaries(table, response, y, columns, answered):
        raise ValueError(
            f"Row {show(table.index[row])} looks like a row of totals or means, not an observation: {evidence}. "
            "Remove such rows, or read the file with skipfooter= or nrows=. If it is an observation, "
            "pass a pandas frame with data.attrs['check_totals'] = False."
        )


def _summaries(
    table: Table, response: str, y: Floats, columns: dict[str, Any], answered: list[int]
) -> Iterator[tuple[int, str]]:
    edge = [answered[0], *answered[-_FOOT:]]
    for name, cells in [*columns.items(), ("the index", table.index)]:
        if cells.dtype.kind in "OUT" and not is_categorical(cells):
            labels = np.asarray(cells, dtype=object).tolist()
            for row in _labelled(labels, y, edge, answered):
                yield row, f"it has {labels[row]!r} in {name}"
    numeric = [as_numbers(name, cells) for name, cells in columns.items() if name != response and holds_numbers(cells)]
    for row in edge:
        if _is_sum(y, row) and (_is_far_larger(y, row) or any(_is_sum(values, row) for values in numeric)):
            yield row, f"its {response!r}, {y[row]:g}, is the sum of the others"
        if _is_mean(y, row) and sum(_is_mean(values, row) for values in numeric) >= 2:
            yield row, f"its {response!r}, {y[row]:g}, is the mean of the others, and so it is in other columns"


def _labelled(labels: list[Any], y: Floats, edge: list[int], answered: list[int]) -> Iterator[int]:
    counts = Counter(label.strip() for label in labels if isinstance(label, str))
    subtotals = {text for text, n in counts.items() if n == 1 and (m := _SUBTOTAL.fullmatch(text)) and m[1] in counts}
    if subtotals:
        yield from (row for row in answered if str(labels[row]).strip() in subtotals)
    for row in edge:
        text = str(labels[row]).strip()
        if counts[text] != 1 or not _SUMMARY.fullmatch(text):
            continue
        # Among a factor's few levels, "Average" may be one more; then the response must agree.
        is_factor = 0 < sum(not (is_number(other) or _SUMMARY.fullmatch(other)) for other in counts) <= 20
        others = _others(y, row)
        if _SPREAD.fullmatch(text) and row != answered[-1]:
            if len(others) > 1 and np.isclose(y[row], others.std(ddof=1), rtol=0.02):
                yield row
        elif not is_factor or (len(others) and np.isclose(y[row], [others.sum(), others.mean()], rtol=2e-3).any()):
            yield row


def _others(values: Floats, row: int) -> Floats:
    """The values above a row, or below the first."""
    above = values[:row][np.isfinite(values[:row])]
    return above if len(above) else values[row + 1 :][np.isfinite(values[row + 1 :])]


def _is_sum(values: Floats, row: int) -> bool:
    others = _others(values, row)
    if np.count_nonzero(others) <= 5 or not np.isfinite(values[row]):
        return False
    return bool(abs(values[row] - others.sum()) < 1e-4 * abs(values[row]) and values[row] not in others)


def _is_far_larger(values: Floats, row: int) -> bool:
    """So far above so many others that their sum is no coincidence, nor a series that doubles."""
    others = _others(values, row)
    return bool(np.count_nonzero(others) >= 20 and abs(values[row]) > 3 * np.abs(others).max())


def _is_mean(values: Floats, row: int) -> bool:
    """Equal to the others' mean, by more than a designed centre point or a constant would explain."""
    others = _others(values, row)
    if len(others) < 6 or not np.isfinite(values[row]) or is_whole(values[row : row + 1] * 4):
        return False
    return bool(abs(values[row] - others.mean()) < 1e-5 * others.std() and values[row] not in others)
