"""Text that stands for a number or for a gap, and so must not become a factor."""

import re
import unicodedata
from itertools import compress, pairwise
from typing import Any

import numpy as np
import pandas as pd

from hdstats._typing import Mask
from hdstats.design.messages import in_formula, quote

_NUMBER = r"[-+−]?[$€£]?(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s*%?"
_WRITTEN_NUMBER = re.compile(_NUMBER)
_NUMBER_OR_LIMIT = re.compile(rf"[<>≤≥=~]*\s*{_NUMBER}")
_NUMBER_WITH_UNIT = re.compile(rf"[<>≤≥=~(]*\s*{_NUMBER}\D{{0,12}}")
_NOT_RECORDED = re.compile(r"[-.?*–—]+|#?n[./]?[ad]\.?|nan|null|missing|#\w+.*", re.IGNORECASE)
_MISSING_MARKER = re.compile(r"[-.?–—]+|n[./]?a\.?|n[./]d\.?|<na>|nan|null|missing", re.IGNORECASE)
_SHEET_ERROR = re.compile(r"#(N/A|(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!|NAME\?|#+)|Err:\d+")
_QUOTED = re.compile(r"""=?["'](.*?)["']?""")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([,.'’\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_TYPESET_NEGATIVE = re.compile(r"[−–][\d.,]+|\([\d.,]+\)|[\d.,]+-")
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]*,\d+([eE][-+]?\d+)?")
# A whole number, perhaps subdivided (3a); a range (3-5); or an open class (3+, >=3, 3 or more, <1).
_CLASS = re.compile(
    r"(?:[<>]=?|[≤≥])?\s*(\d+)(?:\s*(?:[-–]|to)\s*(\d+)|[a-d]|\s*\+|\s+(?:or|and)\s+[a-z]+)?", re.IGNORECASE
)
_MOST_CLASSES = 12  # 0 to 10, and one more


class NumbersAsTextError(ValueError):
    """The attributes let a caller that has the whole table look for the cause in other rows."""

    column = ""
    offer_factor = False


def as_text(label: Any) -> Any:
    """Bytes as text. Those that are not UTF-8 are kept as escapes, so that different labels stay different."""
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else label


def visible(text: str) -> str:
    """Text without outer spaces, control characters, zero-width characters or a byte order mark."""
    if not text.isprintable():
        text = "".join(char for char in text if char.isspace() or unicodedata.category(char) not in ("Cc", "Cf"))
    return text.strip()


def is_number(label: Any) -> bool:
    """Whether a person would read it as a number, in any country's notation."""
    return bool(_WRITTEN_NUMBER.fullmatch(_bare(label)))


def is_not_recorded(label: Any) -> bool:
    return bool(_NOT_RECORDED.fullmatch(_bare(label)) or _SHEET_ERROR.fullmatch(_bare(label)))


def _bare(label: Any) -> str:
    text = visible(str(label))
    return quoted[1] if (quoted := _QUOTED.fullmatch(text)) else text


def refuse_numbers_as_text(name: str, distinct: list[Any], *, cells: Any = None, offer_factor: bool = True) -> None:
    """Refuse text that is mostly numbers: as a factor it would fit without complaint, and mean nothing.

    ``cells`` are those of a would-be factor. Then a scale of classes is accepted, and a few numbers that fill nearly
    all rows are refused however many other labels there are.
    """
    texts = [_bare(value) for value in distinct if not is_not_recorded(value)]
    if cells is not None and _is_scale(texts):
        return
    # A few limits ("<65", ">=65") or doses ("5 mg", "10 mg") are the names of classes; many are measurements.
    is_many = len(texts) > 20
    numbers = list(filter((_NUMBER_WITH_UNIT if is_many else _NUMBER_OR_LIMIT).fullmatch, texts))
    if not (is_many or any(map(_WRITTEN_NUMBER.fullmatch, numbers))):
        return
    if 2 * len(numbers) <= len(texts) and not (
        cells is not None and len(numbers) > 1 and np.mean([is_number(cell) for cell in cells]) > 0.9
    ):
        return
    raise numbers_as_text(name, distinct, offer_factor)


def _is_scale(texts: list[str]) -> bool:
    """Whether the labels are a short run of whole numbers, with some pooled or split: 0, 1, 2, 3+.

    Measurements that were cut off at a limit are many or far apart, or have only a limit of detection below.
    """
    classes = [match for text in texts if (match := _CLASS.fullmatch(text))]
    if not len(classes) == len(texts) <= _MOST_CLASSES or all(text.lstrip("<≤= ").isdecimal() for text in texts):
        return False
    ends = sorted((int(match[1]), int(match[2] or match[1])) for match in classes)
    skipped = sum(max(start - end - 1, 0) for (_, end), (start, _) in pairwise(ends))
    return 2 * skipped <= len(texts)


def unreadable(values: list[Any]) -> Mask:
    """The values that would keep pandas from reading a column as numbers."""
    return pd.isna(pd.to_numeric(np.array(values, dtype=object), errors="coerce"))


def numbers_as_text(name: str, distinct: list[Any], offer_factor: bool) -> NumbersAsTextError:
    non_numbers = list(compress(distinct, unreadable(distinct))) or distinct
    factor = f" If it is a factor, write C({in_formula(name)})." if offer_factor else ""
    remedy = _remedy(non_numbers)
    error = NumbersAsTextError(f"{name!r} looks numeric but holds text: {quote(non_numbers)}. {remedy}{factor}")
    error.column, error.offer_factor = name, offer_factor
    return error


def _remedy(non_numbers: list[Any]) -> str:
    texts = [str(value).strip() for value in non_numbers]
    options = []
    grouped = [match for text in texts if (match := _THOUSANDS.fullmatch(text))]
    commas = [text for text in texts if _DECIMAL_COMMA.fullmatch(text)]
    if any(not _THOUSANDS.fullmatch(text) for text in commas):
        options.append("decimal=','")
    elif grouped and (grouped[0][1] != "." or len(grouped) == sum("." in text for text in texts)):
        mark = grouped[0][1]
        either = {",": " (or decimal=',', if that is what the commas are)", ".": " (if that is what the dots are)"}
        options.append(f"thousands={mark!r}{either.get(mark, '')}")
    if markers := [value for value in non_numbers if is_not_recorded(value)]:
        options.append(f"na_values={markers[:5]}")
    if any(map(_QUOTED.fullmatch, texts)):
        return "Strip the quotes and convert it with pandas.to_numeric, or read the file with skipinitialspace=True."
    if any(map(_TYPESET_NEGATIVE.fullmatch, texts)):
        return "If those are negative numbers, write them with a leading '-', and convert it with pandas.to_numeric."
    return f"Convert it with pandas.to_numeric, or read the file with {' and '.join(options) or 'na_values='}."


def missing_markers(levels: list[Any]) -> list[str]:
    """The labels that most likely mean "not recorded". Beside a "+", and no numbers, a "-" is a result."""
    texts = [level for level in levels if isinstance(level, str)]
    markers = [text for text in texts if _MISSING_MARKER.fullmatch(visible(text))]
    if markers and any("+" in text for text in texts) and not any(map(is_number, texts)):
        return [text for text in markers if text.strip(" -–—")]
    return markers


def how_to_keep(name: str, in_a_formula: bool) -> str:
    """What makes a model take labels as they are."""
    return f"C({in_formula(name)}) or a categorical dtype" if in_a_formula else "a categorical dtype"


def refuse_missing_markers(
    name: str, levels: list[Any], *, as_written: bool = False, in_a_formula: bool = True
) -> None:
    """Refuse a level such as "n/a" unless labels are taken as written, and a spreadsheet's error even then."""
    errors = [level for level in levels if isinstance(level, str) and _SHEET_ERROR.fullmatch(level.strip())]
    if markers := errors or ([] if as_written else missing_markers(levels)):
        remedy = how_to_keep(name, in_a_formula and not errors)
        raise ValueError(
            f"{name!r} has {quote(markers)}, which looks like a missing value. Read the file with "
            f"na_values={markers[:5]}. If it is a label, {remedy} takes it as written."
        )
