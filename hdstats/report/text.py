"""Summaries as aligned text."""

import textwrap
import unicodedata
from collections.abc import Sequence

from hdstats.report.layout import Layout, Table

_TEXT_WIDTH = 90
_NARROWEST_NOTE = 60
_CELL_GAP = 2
_FACT_GAP = 4


def fits_one_column(fact: tuple[str, str]) -> bool:
    return _width(" ".join(fact)) <= (_TEXT_WIDTH - _FACT_GAP) // 2


def _width(text: str) -> int:
    """Count terminal cells: none for a combining accent, two for an East Asian character."""
    visible = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in visible)


def render(layout: Layout) -> str:
    width = max([_TEXT_WIDTH, *(sum(_column_widths(table)) for table in layout.tables)])
    lines = [layout.title.center(width), "=" * width]
    for label, value in layout.long_facts:
        lines += _wrap(f"{label} {value}", width, indent=_width(label) + 1)
    half = (width - _FACT_GAP) // 2
    for left_label, left_value, right_label, right_value in layout.paired_facts:
        left = left_label + _align_right(left_value, half - _width(left_label))
        right = right_label + _align_right(right_value, half - _width(right_label))
        lines.append(left + _align_right(right, width - half))
    if layout.long_facts or layout.paired_facts:
        lines.append("=" * width)
    for table in layout.tables:
        lines += ["", *_text_table(table, width)]
    if layout.notes:
        lines.append("")
    for note in layout.notes:
        lines += _wrap(note, width, indent=2)
    return "\n".join(line.rstrip() for line in lines)


def render_table(table: Table, notes: Sequence[str]) -> str:
    """One table, no wider than its cells need."""
    widths = _column_widths(table)
    width = sum(widths) + _CELL_GAP * len(widths)
    lines = _text_table(table, width)
    for note in notes:
        lines += _wrap(note, max(width, _NARROWEST_NOTE), indent=2)
    return "\n".join(line.rstrip() for line in lines)


def _text_table(table: Table, width: int) -> list[str]:
    widths = _column_widths(table)
    spare = (width - sum(widths)) // len(widths)
    value_widths = [needed + spare for needed in widths[1:]]
    if table.text_columns:  # keep the columns together, and leave the room after the text
        value_widths = [needed + min(spare, _CELL_GAP) for needed in widths[1:]]
        value_widths[table.text_columns[-1] - 1] += width - widths[0] - sum(value_widths)

    def line(cells: Sequence[str]) -> str:
        values = "".join(
            _align_left(" " * _CELL_GAP + cell, room) if is_text else _align_right(cell, room)
            for cell, room, is_text in zip(cells[1:], value_widths, table.is_text[1:], strict=True)
        )
        return cells[0] + _align_right(values, width - _width(cells[0]))

    body = [line(row) for row in table.rows] or ["(none)"]
    return [*_wrap(table.title, width), "-" * width, line(table.header), "-" * width, *body, "-" * width]


def _column_widths(table: Table) -> list[int]:
    """Measure each column, counting the gap before it."""
    names, *values = (max(map(_width, column)) for column in zip(table.header, *table.rows, strict=True))
    return [names, *(needed + _CELL_GAP for needed in values)]


def _align_right(text: str, width: int) -> str:
    return " " * (width - _width(text)) + text


def _align_left(text: str, width: int) -> str:
    return text + " " * (width - _width(text))


def _wrap(text: str, width: int, indent: int = 0) -> list[str]:
    # Long and hyphenated words are usually column names, which must stay whole.
    return textwrap.wrap(text, width, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False)
