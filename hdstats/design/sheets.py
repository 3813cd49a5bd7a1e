"""Signs that a saved spreadsheet was read with the wrong separator, header row or columns."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from hdstats.design.messages import in_formula, quote, show
from hdstats.design.text import (
    NumbersAsTextError,
    as_text,
    is_not_recorded,
    is_number,
    numbers_as_text,
    unreadable,
    visible,
)

_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "vertical bars", ",": "commas"}
_PADDING = " \t\r\n\xa0\ufeff\u200b\"'"
_HEADLESS = re.compile(r"Unnamed: \d+(\.\d+)?|_duplicated_\d+|__index_level_\d+__|\s*(\.\d+)?")
_EDGE = 20  # rows at the top in which to look for a header, and columns at the left


def tidy(name: Any) -> str:
    """A name without outer spaces, quotes or a byte order mark."""
    return str(name).removeprefix("ï»¿").strip(_PADDING)


def untidy_name(column: str) -> str:
    if column.startswith(("ï»¿", "\ufeff")):
        return f"The column {column!r} starts with a byte order mark: read the file with encoding='utf-8-sig'."
    return (
        f"The column {column!r} has spaces or quotes around its name. Remove them, as with "
        "data.columns = data.columns.str.strip(), or read the file with skipinitialspace=True."
    )


def why_absent(name: str, frame: pd.DataFrame) -> str | None:
    """How the file was misread, if that explains why there is no column ``name``."""
    columns = list(map(str, frame.columns))
    for column in columns:
        if tidy(column) == name:
            return untidy_name(column)
    if separator := _separator(name, columns):
        return (
            f"The table has it inside one column whose name holds {_SEPARATORS[separator]}: "
            f"read the file with sep={separator!r}."
        )
    top = frame.iloc[:_EDGE]
    for position, (label, cells) in enumerate(zip(top.index, top.to_numpy(dtype=object), strict=True)):
        # Under a short title, pandas puts the fields that have no heading in the index.
        labels = label if isinstance(label, tuple) else [label]
        texts = [cell for cell in (*labels, *cells) if isinstance(cell, str)]
        separator = _separator(name, texts)
        if separator or (name in map(tidy, texts) and _looks_like_header(texts, len(columns))):
            also = f" and sep={separator!r}" if separator else ""
            return (
                f"That name is in row {position} of the data, so the header seems to lie below a title or "
                f"empty rows: read the file with header={position + 1}{also}."
            )
    return None


def _separator(name: str, texts: Iterable[str]) -> str | None:
    found = (mark for text in texts for mark in _SEPARATORS if mark in text and name in map(tidy, text.split(mark)))
    return next(found, None)


def _looks_like_header(texts: Sequence[str], width: int) -> bool:
    return 2 * sum(not is_number(text) for text in texts) > width


def headless(names: Iterable[str]) -> list[str]:
    """The names that readers make up for columns without a heading."""
    return list(filter(_HEADLESS.fullmatch, names))


def refuse_swept(name: str, cells: Any) -> None:
    """Refuse a column without a heading that a sweep took in."""
    raise ValueError(
        f"The column {name!r} has no heading, and holds {quote(pd.Series(cells).dropna().iloc[:3])}: it looks like "
        f"a saved row index or notes. Leave it out with `. - {in_formula(name)}`, read the file with index_col=, "
        "or give it a name if it is a predictor."
    )


def check_shift(frame: pd.DataFrame) -> tuple[str, ...]:
    """If rows end in a separator and the header does not, pandas moves every column one place to the left.

    That leaves the first column as a nameless index, and the last one empty. Distinct labels might be a real
    index, so they get a note and not an error.
    """
    index = frame.index
    if frame.shape[1] < 3 or len(index) < 3 or any(index.names) or index.dtype.kind in "mM" or index[0] == 0:
        return ()
    if not frame.iloc[:, -1].isna().all() or 0 in index or headless([str(frame.columns[-1])]):
        return ()
    is_note = index.is_unique and index.dtype.kind != "f"
    held = "distinct labels" if is_note else quote(index.unique()[:3])  # a note is saved, so it names no row
    message = (
        f"The last column, {str(frame.columns[-1])!r}, is empty and the index holds {held}, "
        "as when rows end in an extra separator and every column is read under the wrong name. If so, read the "
        "file with index_col=False; if not, drop the empty column."
    )
    if is_note:
        return (message,)
    raise ValueError(message)


@contextmanager
def naming_stray_rows(frame: pd.DataFrame) -> Iterator[None]:
    """Where a header, units or a footer turned a column of numbers into text, add that to the error."""
    try:
        yield
    except NumbersAsTextError as error:
        names = list(map(str, frame.columns))
        if error.column not in names:
            raise
        raise with_stray_row(error, frame.iloc[:, names.index(error.column)]) from None


def with_stray_row(error: NumbersAsTextError, column: pd.Series) -> NumbersAsTextError:
    """The error for the whole column, since the cell that made it text may lie in a row that was dropped."""
    cells = column.dropna().astype(object).map(as_text)
    is_filled = np.array([bool(visible(str(cell))) for cell in cells])
    filled = cells[is_filled]
    cause = _stray_row(error.column, filled)
    if cause is None and not is_filled.all():
        cause = "Some cells hold only spaces, which makes pandas read it as text: use skipinitialspace=True."
    whole = numbers_as_text(error.column, list(dict.fromkeys(filled)), error.offer_factor)
    return NumbersAsTextError(f"{whole} {cause or ''}".strip())


def _stray_row(name: str, cells: pd.Series) -> str | None:
    texts = [visible(str(cell)) for cell in cells]
    others = [k for k, text in enumerate(texts) if not is_number(text.lstrip("<>≤≥"))]
    odd = [k for k in others if not is_not_recorded(texts[k])]
    for k in odd:
        if tidy(texts[k]) == tidy(name):
            return f"Row {show(cells.index[k])} repeats the header: remove such rows first."
    if others[:1] == [0] and len(odd) < 5 < len(texts):
        return f"Row {show(cells.index[0])} has {texts[0]!r}: if that row holds units, read the file with skiprows=[1]."
    if odd and len(texts) > 5 and odd[0] == len(texts) - len(odd):
        return (
            f"Row {show(cells.index[odd[0]])} has {texts[odd[0]]!r}: if that is a footer, "
            "read the file with skipfooter= or nrows=."
        )
    if (is_text := unreadable(cells.tolist())).any():
        return f"The first such cell is in row {show(cells.index[is_text.argmax()])}."
    return None
